"""A value's form makes it a suspect, and its behaviour clears it or leaves it out."""

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression, Forecaster, Monitor

from .test_glitches import TIMES, room
from .test_kinds import forecast

SET_POINTS = [(-500, 0, 3), (-2000, 0, 3), (85, 40, 1), (99, 20, 1), (255, 20, 2)]


@pytest.mark.parametrize(("set_point", "level", "noise"), SET_POINTS)
@pytest.mark.parametrize("days", [range(7), range(5)], ids=["daily", "on weekdays"])
def test_a_set_point_that_keeps_a_routine_is_learned(set_point, level, noise, days):
    is_on = TIMES.hour.isin(range(18, 22)) & TIMES.day_of_week.isin(days)
    truth = np.where(is_on, set_point, level)
    y = truth + ~is_on * np.random.default_rng(0).normal(0, noise, len(TIMES)).round(1)
    end = 24 * 78  # the start of a Tuesday
    total = forecast(TIMES[:end], y[:end], 24).mean.sum()
    assert total == pytest.approx(truth[end : end + 24].sum(), abs=0.6 * abs(set_point - level))


@pytest.mark.parametrize("seed", range(5))
def test_a_set_point_that_another_column_moves_with_is_learned(seed):
    rng = np.random.default_rng(seed)
    is_on = np.repeat(rng.random(500) < 0.1, 4) & (np.arange(2000) > 100)
    power = np.where(is_on, -500, rng.normal(0, 3, 2000).round(1))
    frame = pd.DataFrame({"power": power, "y": 0.02 * power + rng.normal(0, 0.05, 2000)})
    monitor = Monitor("y", model=BayesianLinearRegression())
    assert (monitor.process(frame)["status"] == "skipped").sum() <= 8
    assert monitor.models[None].posterior.coefficients["power"] == pytest.approx(0.02, rel=0.01)


def test_luck_seldom_clears_a_code():
    cleared = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        is_code = np.repeat(rng.random(1000) < 0.02, 2) & (np.arange(2000) > 100)
        frame = pd.DataFrame({"t": TIMES, "x": room(seed + 1), "y": room(seed)})
        frame.loc[is_code, "y"] = 85
        records = Monitor("y", time="t").process(frame)
        cleared += (records["status"][is_code] == "learned").any()
    assert cleared <= 3


@pytest.mark.parametrize("code", [85, 255, 65535])
def test_a_limit_sees_a_code(code):
    y = room()
    y[900:1000] = code
    monitor = Monitor("y", time="t", above=80)
    monitor.process(pd.DataFrame({"t": TIMES, "y": y}))
    (event,) = (event for event in monitor.events if event.cause == "limit")
    assert pd.Timestamp(event.start) == TIMES[900] and event.observed == code


def test_a_value_within_the_bounds_is_no_code():
    y = room()
    y[-40:] = 85
    assert forecast(TIMES, y, 3, bounds=(0, 100)).mean.min() > 70
    assert forecast(TIMES, y, 3).mean.max() < 30


@pytest.mark.parametrize("code", [-9999, 65535, 3.4e38])
@pytest.mark.parametrize("rows", [1, 60, 600])
def test_a_code_at_start_up_does_not_blind_a_machine(code, rows):
    rng, times = np.random.default_rng(0), pd.date_range("2026-01-05", periods=4000, freq="min")
    a = rng.normal(20, 0.2, 4000)
    frame = pd.DataFrame({"a": a, "b": rng.normal(2 * a, 0.1), "c": rng.normal(5, 1, 4000)}, times)
    frame.iloc[:rows, 0] = code
    frame.iloc[3000:3300, 0] += 1
    monitor = Monitor(["a", "b", "c"], alarms=True)
    monitor.process(frame)
    assert any(times[3000] <= pd.Timestamp(event.start) <= times[3005] for event in monitor.events)


@pytest.mark.parametrize("seconds", [45, 300, 420, 900])
@pytest.mark.parametrize("jitter", [0, 0.9])
def test_a_solar_sensor_that_is_silent_at_night_is_forecast_dark(seconds, jitter):
    rng = np.random.default_rng(0)
    t = np.arange(0, 7.5 * 86400, seconds)
    sun = np.sin((t / 3600 - 6) * np.pi / 12).clip(0)
    y = (4000 * sun * rng.uniform(0.8, 1, len(t))).round()
    has_changed = np.diff(y, prepend=1) != 0
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(
        t + rng.uniform(0, jitter * seconds, len(t)), "s"
    )
    model = Forecaster("24h")
    model.learn_many(y[has_changed], t=times[has_changed])
    made = model.forecast_dist()
    night = pd.Series(made.mean, made.times).between_time("18:05", "05:50")
    assert night.fillna(0).max() < 300
