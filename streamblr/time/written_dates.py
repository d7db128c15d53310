"""Times as people and loggers write them: 13.03.24 18:05, or March 13th, 2024 6:05 pm.

dateutil reads a day that has words in it. It would guess the order of bare numbers, and it knows
few of loggers' clocks, so those are read here.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from .._text import as_seen

# As C's ctime and the date command write it, with the year last.
_CTIME = re.compile(r"([a-z]{3} [a-z]{3} +\d+) (\d+:[\d:]+(?: [ap]m)?(?: [-+\w]+)?) (\d{4})")
_COMPACT_DAY = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d) ")
_INTERVAL = re.compile(r"^(.{6,30} \d\d?:[\d:]+) - \d[\d ./:-]*:[\d:]+$")  # is known by its start
_DAY_WORDS = str.maketrans("年月日", "-- ")
# The abbreviations that have one meaning.
_ZONES = {"cet": "+0100", "cest": "+0200", "eet": "+0200", "eest": "+0300", "wet": "+0000"}
_ZONES |= {"west": "+0100", "mez": "+0100", "mesz": "+0200", "jst": "+0900", "kst": "+0900"}
_ZONES |= {"est": "-0500", "edt": "-0400", "mst": "-0700", "mdt": "-0600", "pdt": "-0700"}
_ZONES |= {"pst": "-0800", "aest": "+1000", "aedt": "+1100", "nzst": "+1200", "nzdt": "+1300"}
_ZONES |= {"akst": "-0900", "akdt": "-0800", "hst": "-1000", "sgt": "+0800", "npt": "+0545"}
_ZONES |= {"bst": "+0100", "msk": "+0300", "sast": "+0200", "hkt": "+0800", "awst": "+0800"}
_ZONES |= {"acst": "+0930", "acdt": "+1030", "pkt": "+0500", "wib": "+0700", "eat": "+0300"}
# These name several zones, so such a time is taken as a wall clock's.
_ZONES |= dict.fromkeys(["cst", "cdt", "ist", "ast", "adt"], "")
_FIELD = r"(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})"
_WRITTEN = re.compile(
    rf"""(?:(?:[a-z]+day|mon|tue|wed|thu|fri|sat|sun),?\s+)?
    ({_FIELD}[-/.\s]\s*{_FIELD}(?:[-/.,\s]+\d{{1,4}}|$))\.?
    (?:[-t_,\s]+(\d\d?)(?:[-:.\s](\d\d?)(?:[-:.\s](\d\d?(?:[.,]\d+)?))?)?)?
    \s*(?:([ap])\.?m\.?)?\s*(?:(?:utc|gmt)(?=[-+]))?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?""",
    re.VERBOSE | re.ASCII,
)


def parse_written(text: str, order: str | None) -> datetime:
    """Raises LookupError if the date needs an order and has none."""
    text = _CTIME.sub(r"\1 \3 \2", as_seen(text).lower().translate(_DAY_WORDS).strip())
    text = _INTERVAL.sub(r"\1", text)
    text = _COMPACT_DAY.sub(r"\1-\2-\3 ", text)
    head, _, last = text.rpartition(" ")
    if not (match := _WRITTEN.fullmatch(f"{head} {_ZONES[last]}" if last in _ZONES else text)):
        raise ValueError
    day, hour, minute, seconds, half, zone = match.groups()
    hours = int(hour or 0) % 12 + 12 * (half == "p") if half else int(hour or 0)
    minutes, rest = int(minute or 0), float((seconds or "0").replace(",", "."))
    if hours > 24 or minutes > 59 or rest >= 61:
        raise ValueError
    time = _midnight(day, order) + timedelta(hours=hours, minutes=minutes, seconds=rest)
    if not zone:
        return time
    if zone.isalpha():
        return time.replace(tzinfo=UTC)
    return time.replace(tzinfo=datetime.strptime(zone.ljust(5, "0"), "%z").tzinfo)


@lru_cache(maxsize=4096)
def _midnight(text: str, order: str | None) -> datetime:
    """A month alone needs its year in full, and stands for its first day."""
    fields, has_year = re.findall(r"\w+", text), re.search(r"\d{4}", text)
    if len(fields) == 2 and not (has_year and "." not in text):
        raise ValueError
    if not all(map(str.isdigit, fields)):
        from dateutil.parser import parse

        is_year_first = text[:4].isdigit() or (order == "ymd" and not has_year)
        day: datetime = parse(
            text, default=datetime(1, 1, 1), dayfirst=not is_year_first, yearfirst=is_year_first
        )
        if day.year == 1 or not any(map(str.isalpha, fields)):
            raise ValueError
        return day if has_year else day.replace(year=_full_year(day.year % 100))
    if len(fields) == 2:
        fields, order = [*sorted(fields, key=len, reverse=True), "1"], "ymd"
    if not (order := "ymd" if len(fields[0]) == 4 else order):
        raise LookupError
    year, month, number = (fields[order.index(part)] for part in "ymd")
    if len(year) not in (2, 4):
        raise ValueError
    return datetime(int(year) if len(year) == 4 else _full_year(int(year)), int(month), int(number))


def _full_year(year: int) -> int:
    return year + (2000 if year < 69 else 1900)
