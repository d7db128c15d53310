"""Whatever the stream and the fault, all that an event says is so."""

import re

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor
from tests.detection.test_events import clean, frame_of, watch
from tests.monitor.test_machine import DEVIATIONS, NAMES, events_of, healthy

SHAPES = "gaussian", "quantised", "solar", "poisson", "heavy tails"


def faulty_streams(seed):
    """A frame of one to four sensors, with its decimals and its fault's sensor, rows and sign."""
    rng, decimals = np.random.default_rng(seed), seed % 3
    shapes = rng.choice(SHAPES, rng.integers(1, 5))
    values = np.column_stack([clean(shape, 3000, [seed, k]) for k, shape in enumerate(shapes)])
    first, rows, sign = rng.integers(900, 2400), rng.choice([1, 2, 12, 80]), rng.choice([-1, 1])
    rows = min(rows, 2) if shapes[0] == "solar" else rows  # whose shifted nights are also stuck
    values[first : first + rows, 0] += sign * rng.uniform(3, 30) * np.ptp(values[:, 0])
    times = pd.date_range("2026-01-05", periods=3000, freq="5min")
    frame = pd.DataFrame(values.round(decimals), times).add_prefix("s")
    return frame, decimals, times[first], times[first + rows - 1], sign


@pytest.mark.parametrize("seed", range(60))
def test_every_figure_is_true(seed):
    frame, decimals, first, last, sign = faulty_streams(seed)
    monitor = Monitor(list(frame) if frame.shape[1] > 1 else "s0", alarms=True, event_rate=1e-3)
    monitor.process(frame)
    events = monitor.events.to_frame()
    for event in events[events["cause"] != "noise"].itertuples():
        readings = frame[event.signals[0]]
        during = readings[event.start : None if pd.isna(event.end) else event.end]
        assert event.observed in during.to_numpy()
        assert readings.min() <= event.expected <= readings.max()
        assert event.expected == round(event.expected, decimals)
        assert max(map(len, re.findall(r"\.(\d+)", event.message)), default=0) <= decimals
        if way := re.search(" (up|down|above|below) ", event.message):
            is_up = way[1] in ("up", "above")
            assert event.observed == event.expected or is_up == (event.observed > event.expected)
        for shown, when in re.findall(r"(?:read|to) ([-\d,.]+) at ([-\d]+ [\d:]+)", event.message):
            assert readings[when] == float(shown.replace(",", ""))
    after_first_days = events[events["start"] > frame.index[880]]
    worst = events.loc[after_first_days["severity"].idxmax()]
    assert (worst["start"], worst["end"], worst["signals"]) == (first, last, ["s0"])
    assert re.match(f"s0 (spiked|shifted) {'up' if sign > 0 else 'down'}", worst["message"])


@pytest.mark.parametrize("seed", range(6))
def test_a_fault_that_stays_open_hides_no_other(seed):
    frame = healthy(2400, seed)
    frame.iloc[1500:, 0] += 15
    frame.iloc[1800:1830, 3] += 50
    frame.iloc[2100, 0] += 90
    found = [(event.signals[0], event.start[11:16]) for event in events_of(frame)]
    assert found == [("flow", "01:00"), ("speed", "06:00"), ("flow", "11:00")]


def test_spikes_that_keep_coming_do_not_raise_the_bar():
    rng, times = np.random.default_rng(0), pd.date_range("2026-03-02", periods=36_000, freq="min")
    y = 10 * np.sin(np.arange(36_000) * np.pi / 720) + rng.standard_t(5, 36_000)
    rows = 4000 + 2500 * np.arange(12) + rng.integers(0, 2000, 12)
    y[rows] += 1.3 * np.r_[40, 35, 30, rng.uniform(12, 20, 9)]
    alarms = watch(pd.DataFrame({"time": times, "y": y}))[1]["alarm"]
    assert sum(alarms[row : row + 10].notna().any() for row in rows) >= 11


def test_a_frozen_logger_is_one_event_for_all_its_sensors():
    frame = healthy()
    frame.iloc[1500:1560] = frame.iloc[1500].to_numpy()
    (event,) = events_of(frame)
    assert (event.cause, sorted(event.signals)) == ("stuck", sorted(NAMES))
    assert pd.Timestamp(event.end) == frame.index[1559]


def test_sensors_that_fail_together_are_all_named_and_no_other():
    frame = healthy()
    frame.iloc[1500:1540, [1, 4]] += [200, -45]
    (event,) = events_of(frame)
    assert sorted(event.signals) == ["heat", "pressure"]


@pytest.mark.parametrize("seed", range(10))
def test_a_drift_between_twins_names_the_one_at_fault(seed):
    frame = healthy(seed=seed)
    frame["twin"] = frame["flow"] + np.random.default_rng(seed).normal(0, 0.1, 2000)
    frame.iloc[1500:, -1] += np.arange(500) / 200
    event = events_of(frame)[0]
    assert sorted(event.signals[:2]) == ["flow", "twin"] and "nearly copy" in event.message


def test_severity_orders_faults_across_sensors_and_causes():
    frame = healthy(3000)
    frame["heat"] *= 1e4
    frame.iloc[1200:1300, 4] += 1e4 * 8 * DEVIATIONS[4]
    frame.iloc[1800, 2] += 3000
    frame.iloc[2400:2403, 1] += 80
    ranked = sorted(events_of(frame), key=lambda event: -event.severity)
    assert [event.signals[0] for event in ranked] == ["current", "pressure", "heat"]


@pytest.mark.parametrize("levels", [(0, 1), (5.5, 7), (200, 0)])
def test_a_flat_metric_that_steps_is_one_shift_which_closes(levels):
    (event,) = watch(frame_of(np.repeat(np.array(levels, float), 1500)))[0].events
    assert (event.cause, event.expected, event.observed) == ("shift", *levels) and event.end


def test_a_lamp_is_only_expected_to_be_off_or_on():
    rows = np.arange(3000)
    monitor = watch(frame_of(np.where((rows > 500) & (rows % 288 < 120), 200.0, 0)))[0]
    assert all(0 <= event.expected <= 200 for event in monitor.events)


def after_fine(first, second):
    """The causes that a second fault raises, once a first has been said to be fine."""
    y = clean("gaussian", 4000, 3)
    for start, (rows, size) in zip((2000, 3000), (first, second), strict=True):
        y[start : start + rows] += size
    frame = frame_of(y)
    monitor = watch(frame[:2010])[0]
    monitor._engine.excuse(monitor._engine.events()[-1])
    for start in range(2010, 4000, 10):
        monitor.process(frame[start : start + 10])
    return [event.cause for event in monitor.events[1:]]


@pytest.mark.parametrize(
    ("first", "second", "raised"),
    [
        ((40, 12), (40, 12), []),
        ((40, 6), (40, 6), []),
        ((40, 12), (1, 12), []),
        ((1, 12), (2, 12), []),
        ((1, 12), (200, 12), ["shift"]),
        ((40, 12), (200, 12), ["shift"]),
        ((40, 12), (40, 40), ["shift"]),
        ((40, 12), (40, -12), ["shift"]),
    ],
)
def test_fine_excuses_the_like_and_nothing_larger_or_longer(first, second, raised):
    assert after_fine(first, second) == raised


@pytest.mark.parametrize("lag", [10, 40, 100])
def test_a_second_sensor_that_leaps_gets_its_own_event_for_as_long_as_it_is_off(lag):
    frame = healthy()
    frame.iloc[1400:1600, 0] += 100
    frame.iloc[1400 + lag : 1800, 4] += 400
    found = [(e.signals, pd.Timestamp(e.start), pd.Timestamp(e.end)) for e in events_of(frame)]
    times = frame.index
    assert found == [
        (["flow"], times[1400], times[1599]),
        (["heat"], times[1400 + lag], times[1799]),
    ]


@pytest.mark.parametrize("code", [-127, 65535])
def test_a_sensor_that_gives_a_code_is_stuck_for_as_long_as_it_does(code):
    frame = healthy()
    frame.iloc[1400:1700, 2] = code
    (event,) = events_of(frame)
    assert (event.cause, event.signals, event.observed) == ("stuck", ["current"], code)
    assert pd.Timestamp(event.end) == frame.index[1699] and event.severity > 1


@pytest.mark.parametrize("seed", range(4))
def test_a_load_that_has_wandered_during_a_gap_is_no_fault(seed):
    rng = np.random.default_rng(seed)
    load = 10 * np.sin(np.arange(3000) / 40)
    frame = healthy(3000, seed) * 0.02 + np.outer(load, rng.uniform(1, 2, 6))
    assert [e.cause for e in events_of(frame.drop(frame.index[2000:2060]))] == ["silent"]


def test_a_larger_spike_hides_no_gross_shift_in_a_young_stream():
    y = clean("gaussian", 900, 0)
    y[520] += 25
    y[620:680] += 18
    assert [event.cause for event in watch(frame_of(y))[0].events] == ["spike", "shift"]
