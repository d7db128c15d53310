"""Faults that come early, last or recur, and habits that are no faults."""

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor


def events_of(times, y):
    monitor = Monitor("y", lags=1, alarms=True)
    monitor.process(pd.DataFrame({"y": np.asarray(y, float)}, times))
    return monitor.events.to_frame()


def every(step, count):
    return pd.date_range("2026-01-05", periods=count, freq=step)


@pytest.mark.parametrize("row", [30, 80, 200])
def test_a_gross_fault_is_raised_early(row):
    times, y = every("min", 230), np.random.default_rng(row).uniform(4, 6, 230)
    y[row] = 41
    assert list(events_of(times, y)["start"]) == [times[row]]


def test_a_weekly_job_is_learned_and_one_at_another_time_is_not():
    times = every("10min", 144 * 70)
    is_job = (times.day_of_week == 2) & (times.hour == 22)
    y = 10 + 50 * is_job + np.random.default_rng(1).normal(size=len(times))
    y[144 * 67 + 60 :][:6] += 120
    starts = events_of(times, y)["start"]
    assert list(starts[starts > times[144 * 28]]) == [times[144 * 67 + 60]]


def test_a_freeze_that_recurs_is_raised_each_time():
    times = every("h", 24 * 200)
    y = 3 * np.sin(np.arange(len(times)) * np.pi / 12) + np.random.default_rng(2).normal(size=4800)
    for first in range(600, 4800, 600):
        y[first : first + 30] = y[first]
    assert (events_of(times, y)["cause"] == "stuck").sum() == 7


def test_an_event_is_open_while_its_fault_lasts():
    times, y = every("2s", 5000), np.random.default_rng(3).normal(80, 1, 5000)
    y[2000:3500] += 15
    (event,) = events_of(times, y).itertuples()
    assert event.start == times[2000] and event.end >= times[3495]


def test_a_switch_left_on_is_raised():
    rng = np.random.default_rng(4)
    minutes = np.c_[rng.uniform(200, 2000, 150), rng.uniform(5, 30, 150)].ravel()
    minutes[281] = 24 * 60
    times = pd.Timestamp("2026") + pd.to_timedelta(minutes.cumsum().round(), "min")
    assert list(events_of(times, np.arange(1, 301) % 2)["start"]) == [times[280]]


def test_a_floor_that_rises_beneath_bursts_is_raised():
    rng, times = np.random.default_rng(5), every("10min", 6000)
    y = rng.normal(60, 4, 6000) + (rng.random(6000) < 0.2) * rng.lognormal(6, 1, 6000)
    y[5000:] += 90
    assert events_of(times, y)["start"].between(times[4990], times[5200]).any()


def test_one_step_of_a_coarse_sensor_is_no_event():
    y = np.full(3000, 10.9)
    y[np.random.default_rng(6).integers(0, 600, 40)] = 11.0
    y[2000:2002] = 11.0
    assert "spike" not in set(events_of(every("min", 3000), y)["cause"])


def test_what_was_expected_lies_near_the_readings():
    y = np.arange(3000) // 24 % 7 + 1.0
    y[2500] = 12
    events = events_of(every("h", 3000), y)
    assert len(events) and events["expected"].between(-5, 13).all()


def test_the_spring_clock_change_is_no_silence():
    times = pd.date_range("2026-03-27", periods=5000, freq="min", tz="Europe/Paris")
    events = events_of(times.tz_localize(None), np.random.default_rng(7).normal(size=5000))
    assert "silent" not in set(events["cause"])


def test_a_bursty_stream_keeps_the_rate_of_anomalies():
    rng = np.random.default_rng(8)
    y = rng.normal(40, 5, 30_000) + (rng.random(30_000) < 0.1) * rng.lognormal(5.5, 1, 30_000)
    records = Monitor("y", lags=1).process(pd.DataFrame({"y": y}, every("10min", 30_000)))
    assert records["anomaly"].mean() < 0.003


def test_a_large_shift_ends_when_the_readings_come_back():
    times, y = every("15min", 3000), np.random.default_rng(9).normal(21, 0.2, 3000)
    y[2000:2030] += 15
    (event,) = events_of(times, y).itertuples()
    assert times[2029] <= event.end < times[2035]
