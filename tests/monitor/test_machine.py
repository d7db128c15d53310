"""Several sensors watched as one."""

import pickle
from shutil import copy

import numpy as np
import pandas as pd
import pytest

import streamblr
from streamblr import Monitor, MultiTargetRegression
from tests.support.command import call

NAMES = ["flow", "pressure", "current", "speed", "heat", "shake"]
LOADINGS = np.random.default_rng(5).normal(size=(2, 6)) * 3
# Of each sensor, given the others.
DEVIATIONS = np.diag(np.linalg.inv(LOADINGS.T @ LOADINGS + np.eye(6))) ** -0.5


def healthy(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    values = 50 + rng.normal(size=(rows, 2)) @ LOADINGS + rng.normal(size=(rows, 6))
    return pd.DataFrame(values, pd.date_range("2026", periods=rows, freq="min", name="t"), NAMES)


def events_of(frame, **options):
    monitor = Monitor(list(frame), alarms=True, **options)
    monitor.process(frame)
    return monitor.events


def biased(name="current"):
    frame = healthy()
    frame.iloc[1500:1700, NAMES.index(name)] += 8 * DEVIATIONS[NAMES.index(name)]
    return frame


def test_each_mean_is_the_gaussians_given_the_others():
    frame = healthy(3000)
    records = Monitor(NAMES).process(frame)[1500:]
    precision = np.linalg.inv(LOADINGS.T @ LOADINGS + np.eye(6))
    values = frame[1500:].to_numpy()
    truth = values - (values - 50) @ precision / np.diag(precision)
    for k, name in enumerate(NAMES):
        assert np.std(records[f"mean_{name}"] - truth[:, k]) < 0.2 * DEVIATIONS[k]
        inside = records[f"y_{name}"].between(records[f"lower_{name}"], records[f"upper_{name}"])
        assert inside.mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("rows", [3, 30])
def test_a_gross_fault_ends_when_the_readings_are_back(rows):
    frame = healthy()
    frame.iloc[1500 : 1500 + rows, 0] += 100 * DEVIATIONS[0]
    (event,) = events_of(frame)
    late = pd.Timestamp(event.end) - frame.index[1499 + rows]
    assert pd.Timedelta(0) <= late <= pd.Timedelta(minutes=2), "its two lags may still show it"


@pytest.mark.parametrize("k", range(6))
@pytest.mark.parametrize("kind", ["shift", "drift", "noise", "stuck"])
def test_a_fault_in_one_sensor_is_one_event_that_blames_it(kind, k):
    frame, size = healthy(seed=k), 5 * DEVIATIONS[k]
    y, noise = frame.iloc[1500:1700, k].to_numpy(), np.random.default_rng(9).normal(size=200)
    faults = {"shift": y + size, "drift": y + size * np.arange(200) / 200, "stuck": y[0]}
    frame.iloc[1500:1700, k] = faults.get(kind, y + size * noise)
    (event,) = events_of(frame)
    assert event.signals[0] == NAMES[k] and event.message.startswith(NAMES[k])
    assert frame.index[1500] <= pd.Timestamp(event.opened) < frame.index[1650]
    assert pd.Timestamp(event.end) >= frame.index[1690], "it is open while the fault lasts"


@pytest.mark.parametrize("size", [15, 300, 1e6])
def test_a_spike_is_over_at_once(size):
    frame = healthy()
    frame.iloc[1500, 3] += size * DEVIATIONS[3]
    (event,) = events_of(frame)
    assert (event.cause, event.end, event.signals[0]) == ("spike", event.start, "speed")
    assert event.observed == frame.iloc[1500, 3]


def test_an_event_ends_with_its_fault():
    frame = healthy()
    frame.iloc[1500:1540, 3] += 30 * DEVIATIONS[3]
    (event,) = events_of(frame)
    assert frame.index[1539] <= pd.Timestamp(event.end) < frame.index[1552]
    assert event.observed - event.expected == pytest.approx(30 * DEVIATIONS[3], rel=0.2)


def test_a_healthy_machine_keeps_its_rate():
    assert sum(len(events_of(healthy(10_000, seed))) for seed in range(3)) <= 6


def test_slow_constant_copied_and_absent_sensors_hide_nothing():
    frame = biased().assign(constant=7.0, copy=healthy()["flow"])
    frame.loc[np.arange(2000) % 10 > 0, "heat"] = np.nan
    frame.iloc[900:1100, NAMES.index("shake")] = np.nan
    assert [event.signals[0] for event in events_of(frame)] == ["current"]


def test_a_gap_in_the_logger_is_one_silence_and_a_dead_sensor_is_named():
    frame = healthy(3000)
    assert [e.cause for e in events_of(pd.concat([frame[:1000], frame[1300:]]))] == ["silent"]
    frame.iloc[1500:, 1] = np.nan
    assert [(e.cause, list(e.signals)) for e in events_of(frame)] == [("silent", ["pressure"])]


@pytest.mark.parametrize("row", [0, 10, 30, 700])
def test_one_glitch_does_not_blind_it(row):
    frame = biased()
    frame.iloc[row, 2] = 65535
    assert events_of(frame)[-1].start == frame.index[1500].isoformat()


def test_a_new_state_becomes_normal_and_says_so():
    frame = healthy(8000)
    frame.iloc[4000:, 0] += 10
    (event,) = events_of(frame)
    assert event.message.endswith("this is now taken as normal")
    assert pd.Timestamp(event.end) - frame.index[4000] > pd.Timedelta("47h")


@pytest.mark.parametrize("cut", [5, 600, 1520])
def test_it_goes_on_from_a_pickle_as_it_would_have(cut):
    frame, whole, first = biased(), Monitor(NAMES, alarms=True), Monitor(NAMES, alarms=True)
    expected = whole.process(frame)[cut:]
    first.process(frame[:cut])
    second = pickle.loads(pickle.dumps(first))
    pd.testing.assert_frame_equal(second.process(frame[cut:]), expected)
    assert second.events == whole.events


def test_a_record_has_each_sensor_and_pickles():
    record = Monitor(["a b", "c"]).step({"a b": 1, "c": 2})
    assert (getattr(record, "y_a b"), record.y_c) == (1, 2)
    assert pickle.loads(pickle.dumps(record)) == record
    assert "y_a b=1.0, mean_a b=None" in repr(record)


def test_a_given_model_forecasts_the_targets_from_the_features():
    frame = healthy(300)
    monitor = Monitor(NAMES[:2], features=NAMES[2:], model=MultiTargetRegression())
    last = monitor.process(frame).iloc[-1]
    x = np.c_[np.ones(300), frame[NAMES[2:]]]
    expected = x[-1] @ np.linalg.lstsq(x[:-1], frame[NAMES[:2]][:-1])[0]
    assert [last["mean_flow"], last["mean_pressure"]] == pytest.approx(expected)


def test_a_features_own_fault_is_blamed_on_it():
    for name in "flow", "pressure":
        frame = healthy()
        frame.iloc[1500:1600, NAMES.index(name)] += 40
        monitor = Monitor("flow", features=NAMES[1:], alarms=True)
        monitor.process(frame)
        assert [event.signals[0] for event in monitor.events] == [name]


def test_a_rate_in_time_follows_the_streams_pace():
    detector = streamblr.AnomalyDetector(event_rate="1/30d")
    for k, y in enumerate(np.random.default_rng(0).normal(size=200)):
        detector.learn_one({}, y, t=1.7e9 + 600 * k)
    assert detector.threshold == pytest.approx(np.log(30 * 144), abs=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": [f"s{k}" for k in range(257)]}, "at most 256"),
        ({"target": NAMES, "above": 3}, "above is for a single target"),
        ({"target": NAMES, "event_rate": "1/soon"}, "1/30d"),
        ({"target": "flow", "all": True}, "takes the place of target"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        Monitor(**options)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_the_command_line_watches_all_resumes_and_plots(capfd, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    frame = biased().reset_index().assign(label=0).rename_axis("No")
    flags = f"--all --time t --state s --events e.jsonl --output r.{suffix}".split()
    for rows in 1000, 2000:
        frame[:rows].to_csv("pump.csv")
        assert call(capfd, "run", "pump.csv", *flags).status == 0
    assert Monitor.load("s").events == events_of(biased())
    assert "machine of 6 sensors" in call(capfd, "inspect", "s").out
    assert (
        call(capfd, "plot", f"r.{suffix}", "--events", "e.jsonl", "--output", "p.svg").status == 0
    )
    assert "current (to blame)" in (tmp_path / "p.svg").read_text()
    assert "cannot be merged" in call(capfd, "merge", "s", copy("s", "t"), "--output", "m").err
