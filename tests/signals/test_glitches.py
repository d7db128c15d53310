"""Codes that recur, values out of bounds, and far values that are real."""

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression, Monitor

from .test_kinds import forecast, watch

TIMES = pd.date_range("2026-01-05", periods=2000, freq="h")
WAVE = 21 + 2 * np.sin(np.arange(2024) * np.pi / 12)


def room(seed=0):
    return (WAVE[:2000] + np.random.default_rng(seed).normal(0, 0.1, 2000)).round(2)


PATTERNS = {
    "now and then": lambda rng: rng.random(2000) < 0.03,
    "each night": lambda rng: TIMES.hour == 3,
    "for days": lambda rng: np.arange(2000) // 100 % 5 == 3,
    "from the start": lambda rng: np.arange(2000) < 50,
    "mostly": lambda rng: rng.random(2000) < 0.6,
}


@pytest.mark.parametrize("code", [85, -127, 65535, -9999, 6553.5, 999.9, -200, 2**31 - 1, 3.4e38])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_code_is_never_learned(code, pattern):
    is_code = PATTERNS[pattern](np.random.default_rng(1))
    made = forecast(TIMES, np.where(is_code, code, room()), 24, every="1h")
    assert np.nanmax(np.abs(made.mean - WAVE[2000:])) < 0.3 and np.isnan(made.mean).sum() <= 1


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("pattern", ["now and then", "for days", "from the start"])
def test_a_code_is_reported_and_leaves_least_squares_alone(column, pattern):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": room(1), "y": room(2)})
    is_code = PATTERNS[pattern](rng)
    monitor = Monitor("y", model=BayesianLinearRegression())
    records = monitor.process(frame.assign(**{column: frame[column].mask(is_code, -9999)}))
    slope = np.polyfit(frame["x"][~is_code], frame["y"][~is_code], 1)[0]
    assert monitor.models[None].posterior.coefficients["x"] == pytest.approx(slope, rel=1e-9)
    assert set(records["reason"][100:][is_code[100:]]) <= {f"{column} is a glitch: -9999"}


def test_a_zero_that_recurs_far_from_all_else_is_not_learned():
    pressure = 992 + room() * (np.random.default_rng(3).random(2000) > 0.04)
    made = forecast(TIMES, np.where(pressure == 992, 0, pressure), 24)
    assert np.abs(made.mean - 992 - WAVE[2000:]).max() < 0.3


def test_a_zero_that_keeps_a_routine_is_real():
    days = pd.date_range("2025-01-06", periods=700)
    sales = (1000 + 5 * np.random.default_rng(0).normal(size=700)) * (days.day_of_week < 6)
    assert forecast(days, sales, 7).mean == pytest.approx([1000] * 6 + [0], abs=15)


def test_far_values_that_agree_with_a_feature_are_real():
    x = np.random.default_rng(0).normal(size=300)
    x[200] = 500
    monitor = Monitor("y", model=BayesianLinearRegression())
    monitor.process(pd.DataFrame({"x": x, "y": 3 * x + room()[:300]}))
    assert monitor.models[None].posterior.n == 300


def test_a_new_level_loses_no_row():
    y = room() + 1000 * (np.arange(2000) >= 1000)
    monitor = Monitor("y", features=[], model=BayesianLinearRegression())
    monitor.process(pd.DataFrame({"y": y}))
    assert monitor.models[None].posterior.mean[0] == pytest.approx(y.mean(), rel=1e-12)


def test_only_a_value_far_outside_its_bounds_is_a_glitch():
    y = 4 * room()
    y[[500, 700, 900]] = 103, 4321, -2
    records = watch(TIMES, y, bounds=(0, 100))[1]
    assert list(records["reason"].dropna()[1:]) == ["y is a glitch: 4321"]
    assert records["anomaly"][700] and records["alarm"][700] == "spike"


def test_a_code_that_keeps_coming_is_one_event():
    y = room()
    y[600::37] = 85
    (event,) = watch(TIMES, y)[0].events
    assert event.cause == "spike" and event.observed == 85
