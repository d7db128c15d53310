"""Records join to the frame that they came from, and events make a frame with real times."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamblr import Monitor

TIMES = pd.date_range("2026-03-20", periods=1200, freq="15min", tz="Europe/Paris")


def readings(times=TIMES):
    """The level shifts at row 900, by too little to be raised at once."""
    y = np.random.default_rng(0).normal(20, 1, len(times)) + 6 * (np.arange(len(times)) >= 900)
    return pd.DataFrame({"t": times, "id": np.int32(7), "y": y})


SPELLINGS = {
    "zoned": TIMES,
    "wall": TIMES.tz_localize(None).as_unit("s"),
    "nanoseconds": TIMES.as_unit("ns") + pd.Timedelta(1, "ns"),
    "text": TIMES.strftime("%d.%m.%Y %H:%M"),
    "unix": TIMES.as_unit("ms").asi8,
    "counter": np.arange(len(TIMES)),
}


@pytest.mark.parametrize("times", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_records_join_on_their_time_and_key(times, library):
    frame = library(readings(times)[:100])
    records = pl.DataFrame(Monitor("y", time="t", key="id", horizon=4).process(frame))
    frame = pl.DataFrame(frame)
    joined = records.join(frame, left_on=["time", "key"], right_on=["t", "id"])
    assert len(joined) == 100 and joined["y"].equals(joined["y_right"])
    if frame["t"].dtype != pl.String:
        ahead, later = records["ahead_time"][50:-4].to_numpy(), frame["t"][54:].to_numpy()
        assert np.abs((ahead - later).astype(float)).max() <= 1


@pytest.mark.parametrize("name", [None, "stamp"])
def test_an_index_of_dates_is_the_time(name):
    options = {"seasons": "1d", "lags": "1h", "alarms": True, "horizon": "2h", "features": ()}
    frame = readings()
    expected = Monitor("y", time="t", **options).process(frame)
    indexed = frame.set_index("t").rename_axis(name)
    for monitor in Monitor("y", **options), Monitor("y", time=name or "t", **options):
        first = monitor.process(indexed[:500])
        records = pd.concat([first, pickle.loads(pickle.dumps(monitor)).process(indexed[500:])])
        assert records.index.equals(indexed.index)
        pd.testing.assert_frame_equal(records.reset_index(drop=True), expected)


def test_a_step_after_an_index_gives_the_time_by_its_name():
    indexed = readings().set_index("t")[["y"]]
    plain, watching = Monitor("y", lags=1), Monitor("y", lags=1, alarms=True)
    for monitor in plain, watching:
        monitor.process(indexed[:-1])
    assert plain.step({"y": 26}).status == "learned"
    with pytest.raises(ValueError, match=r"needs each row's time.* as 't'"):
        watching.step({"y": 26})
    assert watching.step({"y": 26, "t": TIMES[-1]}).time == TIMES[-1].isoformat()


def test_rows_with_no_time_are_refused_where_one_is_needed():
    with pytest.raises(
        ValueError, match="seasons needs each row's time; name its column with time"
    ):
        Monitor("y", seasons="1d").process(readings())
    with pytest.raises(ValueError, match="hold needs each row's time"):
        Monitor("y", hold="1h").step({"y": 1})


@pytest.mark.parametrize("times", [TIMES, TIMES.tz_localize(None), 60.0 * np.arange(1200), None])
def test_an_event_opens_at_the_row_that_raised_it(times):
    frame = readings(TIMES if times is None else times)
    monitor = Monitor("y", time=None if times is None else "t", lags=1, alarms=True)
    records = monitor.process(frame)
    stamps = records["row" if times is None else "time"]
    raised = records["alarm"].last_valid_index()
    event = pickle.loads(pickle.dumps(monitor)).events.to_frame().iloc[-1]
    assert raised > 900 and event["opened"] == stamps[raised] and event["start"] == stamps[900]
    assert str(event["start"]) in (str(stamps[900]), f"{stamps[900]}.0")  # in the same zone
    assert event["message"] == monitor.events[-1].message and event["cause"] == "shift"


def test_an_open_event_has_no_end_and_no_events_make_an_empty_frame():
    monitor = Monitor("y", time="t", key="id", above=30)
    assert monitor.events == [] and monitor.events.to_frame().shape == (0, 11)
    monitor.process(readings()[:20].assign(y=31))
    (event,) = monitor.events.to_frame().itertuples()
    assert event.start == TIMES[0] and event.end is pd.NaT and event.key == 7
    assert monitor.events[0].opened == TIMES[0].isoformat()


def test_a_misspelt_time_is_not_taken_for_the_index():
    frame = readings().set_index(TIMES + pd.Timedelta("600h"))
    for indexed in frame, frame.rename_axis("stamp"):
        with pytest.raises(ValueError, match="no column 'tt'"):
            Monitor("y", lags=1, time="tt").process(indexed)


def test_an_index_binds_later_rows_only_where_the_time_matters():
    indexed, plain = readings().set_index("t").rename_axis(None)[["y"]], Monitor("y", lags=1)
    plain.process(indexed[:50])
    assert set(plain.process(readings()[50:60].assign(time="night"))["status"]) == {"learned"}
    plain.process(indexed[60:61].assign(y=np.nan))
    assert plain.step({"y": 20}).status == "learned"  # the row that was asked about
    failed = Monitor("y", features="z", alarms=True)
    with pytest.raises(ValueError, match="no column 'z'"):
        failed.process(indexed)
    assert failed.step({"z": 1, "y": 2}).status == "learned"


def test_an_index_that_is_also_a_column_keeps_its_name():
    monitor = Monitor("y", lags=1, alarms=True)
    monitor.process(readings()[:50].set_index("t", drop=False))
    assert monitor.step({"y": 20, "t": TIMES[50]}).time == TIMES[50].isoformat()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_events_join_to_their_records(library):
    monitor = Monitor("y", time="t", key="id", lags=1, alarms=True, above=28)
    records, events = monitor.process(library(readings())), monitor.events
    del events[1:]
    assert type(events.to_frame()) is type(records)
    records, found = (pl.DataFrame(table).to_pandas() for table in (records, events.to_frame()))
    joined = records.merge(found, left_on=["key", "time"], right_on=["key", "opened"])
    assert joined["alarm"].notna().tolist() == [True]


def test_a_forecast_for_durations_is_at_a_duration():
    frame = readings(pd.to_timedelta(np.arange(40), "min"))
    records = Monitor("y", time="t", lags=1, horizon=2).process(frame)
    assert records["ahead_time"].iloc[-1] == pd.Timedelta("41min")
