"""Times as numbers, against the standard library's."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamblr.time._text import show_time
from streamblr.time.stamps import TimeForm, stamp_of
from streamblr.time.written_dates import parse_written

ZONES = st.sampled_from([None, UTC, ZoneInfo("Europe/Paris"), ZoneInfo("Asia/Kathmandu")])


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=ZONES))
def test_a_stamp_is_shown_as_its_datetime_would_be(time):
    assert show_time(*stamp_of(time)) == time.isoformat()


@given(st.integers(0, 4 * 10**12), st.sampled_from(["Europe/Paris", "America/Sao_Paulo"]))
def test_an_instant_is_shown_on_its_zones_clock(milliseconds, zone):
    time = datetime.fromtimestamp(milliseconds / 1000, ZoneInfo(zone))
    assert TimeForm("zoned", zone).show(milliseconds / 1000) == time.isoformat()
    assert TimeForm("wall", zone).show(milliseconds / 1000) == time.replace(tzinfo=None).isoformat()


@pytest.mark.parametrize(
    "spelling",
    [
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y %I:%M %p",
        "%b %d %y %H.%M",
        "%Y %b %d %H %M",
        "%a %b %d %H:%M:%S %Y",
        "%d.%m.%y %H:%M",
    ],
)
@given(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)))
def test_written_dates_read_back(spelling, time):
    time = time.replace(second=0, microsecond=0)
    assert parse_written(time.strftime(spelling), "dmy") == time


@pytest.mark.parametrize("text", ["13 March", "mayhem 3 2024", "Jan 24", "10.2024", "32 Jan 2024"])
def test_what_lacks_a_part_is_no_date(text):
    with pytest.raises(ValueError):
        parse_written(text, "dmy")
