"""Events, against streams whose faults are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import anomaly, base, checks, preprocessing

import streamblr
from streamblr import AnomalyDetector, Monitor


def clean(shape, rows, seed):
    """Five-minute readings of a daily cycle."""
    rng = np.random.default_rng(seed)
    steps = np.arange(rows) + rng.integers(288)
    wave, noise = np.sin(2 * np.pi * steps / 288), rng.normal(size=rows)
    return {
        "gaussian": lambda: 50 + 10 * wave + noise,
        "quantised": lambda: np.round(20 + 3 * wave + 0.3 * noise),
        "solar": lambda: np.maximum(wave, 0) * (100 + 5 * noise),
        "poisson": lambda: rng.poisson(5 + 4 * wave),
        "on and off": lambda: 100 * (np.cumsum(rng.random(rows) < 0.04) % 2) + noise,
        "heavy tails": lambda: 10 * wave + rng.standard_t(3, rows),
    }[shape]().astype(float)


def frame_of(y, **columns):
    time = pd.date_range("2024-01-01", periods=len(y), freq="5min")
    return pd.DataFrame({"time": time, "y": y, **columns})


def watch(frame, **settings):
    monitor = Monitor("y", **{"time": "time", "lags": 1, "alarms": True} | settings)
    return monitor, monitor.process(frame)


def with_fault(cause, seed):
    """A frame, and the row at which its fault begins."""
    rng = np.random.default_rng([seed, 1])
    at, sign = int(rng.integers(1500, 3000)), rng.choice([-1, 1])
    y = clean("gaussian", at + 800, seed)
    if cause == "spike":
        y[at] += 10 * sign
    elif cause == "shift":
        y[at:] += 5 * sign
    elif cause == "drift":
        y[at:] += 0.01 * sign * np.arange(800)
    elif cause == "noise":
        y[at:] += 15**0.5 * rng.normal(size=800)
    elif cause == "stuck":
        y[at : at + 200] = y[at]
    frame = frame_of(y)
    return frame.drop(range(at, at + 72)) if cause == "silent" else frame, at


DELAYS = {"spike": 0, "shift": 20, "drift": 600, "noise": 50, "stuck": 30, "silent": 12}


@pytest.mark.parametrize("cause", DELAYS)
def test_each_fault_is_one_event_in_time_with_its_cause(cause):
    delays, right, finally_right, counts = [], [], [], []
    for seed in range(100):
        frame, at = with_fault(cause, seed)
        monitor, records = watch(frame)
        alarms = records["alarm"][at:].reset_index(drop=True).dropna()
        events = [e for e in monitor.events if e.start >= frame["time"].iloc[at - 1].isoformat()]
        delays.append(alarms.index[0]), right.append(alarms.iloc[0] == cause)
        finally_right.append(events[0].cause == cause), counts.append(len(events))
        assert len(events) == len(alarms)
    print(cause, np.median(delays), max(delays), np.mean([right, finally_right, counts], axis=1))
    assert np.mean(np.array(delays) <= DELAYS[cause]) >= (0.98 if cause == "spike" else 1)
    # Noise often opens with one large error, which is told of at once as a spike.
    assert np.mean(right) >= (0.5 if cause == "noise" else 0.8)
    assert np.mean(finally_right) >= 0.9
    # A drift that goes on for a day after it was taken as normal may be raised again.
    assert np.mean(counts) < (1.6 if cause == "drift" else 1.25)


@pytest.mark.parametrize("shape", ["gaussian", "quantised", "solar", "poisson", "on and off"])
def test_clean_streams_raise_at_most_two_events_in_ten_thousand_rows(shape):
    young = [len(watch(frame_of(clean(shape, 10_000, seed)))[0].events) for seed in range(10)]
    assert np.mean(young) <= 2


@pytest.mark.parametrize(
    "shape", ["gaussian", "quantised", "solar", "poisson", "on and off", "heavy tails"]
)
def test_the_rate_is_about_what_was_asked_or_less(shape):
    frame, found = frame_of(clean(shape, 110_000, 0)), []
    for rate in 1e-5, 1e-4, 1e-3:
        alarms = watch(frame, event_rate=rate)[1]["alarm"].notna()
        found.append(alarms[10_000:].sum() / 10)
        assert found[-1] <= 1e4 * (4 if shape == "heavy tails" else 2.5) * rate + 1
    print(shape, found)
    assert found == sorted(found) and (found[-1] >= 1 or shape not in ("solar", "heavy tails"))


@pytest.mark.parametrize("sensors", [1, 3])
def test_ordinary_rows_keep_no_event_open_at_the_highest_rate(sensors):
    columns = {f"y{k}": clean("gaussian", 20_000, 0) for k in range(sensors)}
    frame = pd.DataFrame(columns) + np.random.default_rng(1).normal(size=(20_000, sensors))
    monitor = Monitor([*columns] if sensors > 1 else "y0", event_rate=0.01)
    monitor.process(frame)
    lengths = [(event.end or len(frame)) - event.start for event in monitor.events]
    assert 0 < len(lengths) < 3 * 0.01 * len(frame) and max(lengths) < 600


def test_a_sensor_that_reports_only_on_change_is_neither_stuck_nor_silent():
    frame = frame_of(clean("quantised", 100_000, 0))
    changes = frame[frame["y"].diff() != 0]
    assert len(watch(changes)[0].events) <= 2e-4 * len(changes)


def test_a_lasting_change_becomes_normal_and_its_end_is_no_second_event():
    y = clean("gaussian", 6000, 1)
    y[2000:3000] += 30
    y[[2600, 4000]] += 12
    events = watch(frame_of(y))[0].events
    assert [event.cause for event in events] == ["shift", "spike", "spike"]
    assert events[0].message.endswith("this is now taken as normal")
    assert events[0].start == "2024-01-07T22:40:00"
    assert "2024-01-08T22" < events[0].end < "2024-01-09", "it stays open for a season"
    assert events[0].observed - events[0].expected == pytest.approx(30, abs=4)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("pace", ["1min", "1s"])
def test_quicker_streams(seed, pace):
    time = pd.date_range("2024", periods=9000, freq=pace)
    day = np.sin(2 * np.pi * np.asarray((time - time[0]) / pd.Timedelta("1D")))
    y = 20 + 3 * day + np.random.default_rng(seed).normal(0, 0.2, 9000)
    y[5000:] += 3
    y[7000] += 30
    y[8000:] = 0
    events = watch(pd.DataFrame({"time": time, "y": y}))[0].events
    causes = {event.start: event.cause for event in events}
    assert [causes.get(time[row].isoformat()) for row in (5000, 7000, 8000)] == [
        "shift",
        "spike",
        "stuck",
    ]
    assert len(events) <= 5


def test_a_fault_that_has_passed_is_not_taken_as_normal():
    y = clean("gaussian", 3000, 0)
    y[2000:2060] += 20
    (event,) = watch(frame_of(y))[0].events
    assert event.cause == "shift" and "it lasted until" in event.message


def test_a_value_that_sticks_during_a_drift_is_another_fault():
    y = clean("gaussian", 2500, 0) + 0.01 * np.maximum(np.arange(2500) - 2000, 0)
    y[2300:] = y[2300]
    assert [event.cause for event in watch(frame_of(y))[0].events] == ["drift", "stuck"]


def test_earlier_faults_hide_no_later_spike():
    y, rows = clean("gaussian", 5000, 0), [1000, 1700, 2400, 3100, 3800]
    y[rows] += [100, 50, -30, 12, 11]
    assert list(watch(frame_of(y))[1]["alarm"].dropna().index) == rows


def test_noise_that_has_passed_leaves_it_no_duller():
    y = clean("gaussian", 5000, 0)
    y[2000:2600] += 6 * np.random.default_rng(1).normal(size=600)
    y[4000] += 11
    noise, spike = watch(frame_of(y))[0].events
    assert (noise.cause, spike.cause) == ("noise", "spike") and noise.observed > 2 * noise.expected


@pytest.mark.parametrize("code", [9999, 9.9e37, -1e150])
@pytest.mark.parametrize("rows", [1, 12, 500])
def test_an_overrange_code_is_one_event_and_blinds_nothing(code, rows):
    y = clean("gaussian", 4500, 0)
    y[2000 : 2000 + rows], y[4000] = code, y[4000] + 15
    monitor, records = watch(frame_of(y))
    assert list(records["alarm"].dropna().index) == [2000, 4000]
    assert monitor.events[0].cause == ("spike" if rows == 1 else "stuck")


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    frame, _ = with_fault("shift", 0)
    plain, scaled = watch(frame)[1], watch(frame.assign(y=(frame["y"] + 1000) * scale))[1]
    np.testing.assert_allclose(scaled["score"], plain["score"], atol=0.02)


def test_what_features_explain_is_no_fault_but_a_drift_from_them_is():
    rng = np.random.default_rng(0)
    load, mode = rng.normal(size=6000), rng.choice(["eco", "full"], 6000)
    load[2000:2500] += 15
    load[3000] -= 40
    y = 1e5 + 3 * load + 20 * (mode == "full") + rng.normal(size=6000)
    y[5000:] += 0.01 * np.arange(1000)
    frame = frame_of(y, load=1e-6 * load, mode=mode)
    monitor, records = watch(frame, features=["load", "mode"])
    assert monitor.events[0].cause == "drift" and 5000 < records["alarm"].first_valid_index() < 5300
    assert watch(frame)[1]["alarm"].first_valid_index() < 2020


def test_a_message_has_the_key_the_units_and_the_zone():
    frame, at = with_fault("spike", 0)
    frame["time"], start = frame["time"].dt.tz_localize("UTC"), frame["time"][at]
    frame["y"], frame["site"] = frame["y"].map("{:.1f} °C".format), "hall\x1b[2J"
    monitor, records = watch(frame, key="site", tz="Europe/Paris")
    (event,) = monitor.events
    local = start + pd.Timedelta("1h")
    assert event.message.startswith("hall\\x1b[2J: y spiked ")
    assert f"to {records['y'][at]:.1f} °C at {local:%Y-%m-%d %H:%M} CET, where" in event.message
    assert event.start == event.end == records["time"][at].isoformat()
    assert event.peak == records["score"][at]
    assert event.observed == records["y"][at] and abs(event.observed - event.expected) > 7
    assert list(records)[12:] == ["score", "alarm"] and monitor.scores.events == {"spike": 1}


def test_a_limit_is_one_event_from_the_first_row_on():
    y = np.array([1, 9, 7.9, 8.5, 12, *[1] * 12, -3, 1.0])
    monitor = Monitor("y", above=8, below=0)
    assert list(monitor.process(pd.DataFrame({"y": y}))["alarm"].dropna().index) == [1, 17]
    high, low = monitor.events
    assert (high.cause, high.start, high.end, high.expected, high.observed) == (
        "limit",
        2,
        5,
        8,
        12,
    )
    assert (
        low.end is None and low.message == "y went below its limit of 0 at row 18, and reached -3"
    )


@pytest.mark.parametrize("rows", [1, 20, 300])
@pytest.mark.parametrize("seed", range(4))
def test_the_return_from_a_limit_is_no_second_event(rows, seed):
    y = clean("gaussian", 2000, seed)
    y[900 : 900 + rows] += 150
    assert [event.cause for event in watch(frame_of(y), above=100)[0].events] == ["limit"]


def test_a_second_leak_is_told_by_a_sensor_that_reports_only_on_change():
    minutes = pd.to_timedelta([0, 100, 105, 106, 110, 5000, 5003], unit="min")
    frame = pd.DataFrame({"time": pd.Timestamp(0) + minutes, "y": [0, 1, 0, 1, 0, 1, 0]})
    records = watch(frame, above=0.5)[1]
    assert records.index[records["alarm"] == "limit"].tolist() == [1, 5]


def test_a_forecast_warns_before_the_limit_is_passed():
    y = clean("gaussian", 2600, 0) * 0.05 + np.maximum(np.arange(2600) - 2000, 0) * 0.05
    monitor, records = watch(frame_of(y), horizon="2h", above=20)
    warned, passed = (records["alarm"].eq(cause).idxmax() for cause in ("forecast", "limit"))
    assert passed == np.argmax(y > 20) and 5 < passed - warned < 60
    (warning,) = (event for event in monitor.events if event.cause == "forecast")
    assert "is likely (" in warning.message and warning.end is not None and warning.expected == 20
    assert list(records)[12:15] == ["score", "alarm", "ahead_time"]


def test_the_river_detector_is_the_monitors(engine, tmp_path):
    frame, _ = with_fault("shift", 0)
    frame["x"] = np.random.default_rng(0).normal(size=len(frame))
    detector, scores = AnomalyDetector(), []
    for i, (t, y, x) in enumerate(frame.itertuples(index=False)):
        detector.score_one({"x": 5.0, "unseen": 1}, 0, t=t)
        scores.append(detector.score_one({"x": x}, y, t=t))
        detector.learn_one({"x": x, "when": t}, y)
        if i % 1000 == 3:
            detector.save(tmp_path / "state")
            detector = pickle.loads(pickle.dumps(streamblr.load(tmp_path / "state")))
            detector = detector.clone(include_attributes=True)
    assert scores == watch(frame, features="x")[1]["score"].tolist()
    assert max(scores) > detector.threshold == pytest.approx(9.21, abs=0.01)


def test_it_passes_rivers_checks_and_works_in_its_pipelines():
    assert isinstance(AnomalyDetector(), base.SupervisedAnomalyDetector)
    checks.check_estimator(AnomalyDetector())
    rng = np.random.default_rng(0)
    pipeline = preprocessing.StandardScaler() | AnomalyDetector()
    guarded = anomaly.ThresholdFilter(AnomalyDetector(season=24), AnomalyDetector().threshold)
    for i in range(3000):
        x, y = {"load": (load := rng.normal())}, 3 * load + rng.normal()
        pipeline.learn_one(x, y)
        guarded.learn_one({}, 10 * np.sin(i * np.pi / 12) + rng.normal())
    assert (
        pipeline.score_one({"load": 1}, y=3) < 9.2 and pipeline.score_one({"load": 1}, y=-7) > 9.3
    )
    assert [guarded.classify(guarded.score_one({}, y)) for y in (0, 9)] == [False, True]
    for call, cause in ({"a": np.nan}, 1), ({}, "x"), ([1], 1):
        with pytest.raises((ValueError, TypeError), match=r"finite|real number|maps"):
            AnomalyDetector().learn_one(call, cause)


@pytest.mark.parametrize("seed", range(20))
def test_any_readings_give_finite_scores_and_a_state_that_loads(seed):
    rng, n = np.random.default_rng(seed), 3000
    sizes = rng.choice([0, 1e-300, 1e-9, 1, 1e9, 1e150], size=(2, 10)).repeat(n // 10, axis=1)
    y, x = sizes * rng.uniform(-1, 1, (2, n)) * (rng.random((2, n)) < rng.random())
    frame = pd.DataFrame({"time": np.cumsum(rng.choice([0, 1, 1, 1, 50, -40], n)), "y": y, "x": x})
    monitor = Monitor("y", time="time", features=["x"] * (seed % 2), lags=1, above=1e140)
    for start in range(0, n, 250):
        scores = monitor.process(frame[start : start + 250])["score"]
        assert np.isfinite(scores).all() and (scores >= 0).all()
        monitor = pickle.loads(pickle.dumps(monitor))
    assert all(np.isfinite([e.peak, e.expected, e.observed]).all() for e in monitor.events)
