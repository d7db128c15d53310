"""One wrong stamp or one glitch, at any row, changes no more than leaving that row out."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from streamblr import AnomalyDetector, BayesianLinearRegression, Forecaster, Monitor

START, HOUR, DAY, ROWS = 1772409600.0, 3600.0, 86400.0, 900
FAULTS = 500, 800
PLACES = [*range(10), 15, 16, 31, 32, 33, 100, 300, 450, 700, 890]
STAMPS = {
    "2099": lambda t: 4070908800.0,
    "1970": lambda t: 7.0,
    "months ahead": lambda t: t + 60 * DAY,
    "hours ahead": lambda t: t + 11.3 * HOUR,
    "hours behind": lambda t: t - 13 * HOUR,
}
GLITCHES = 0.0, 65535.0, -9999.0, 9.9e37, 31415.9


def stream(seed):
    """A barometer with a feature, a spike and a shift."""
    rng, k = np.random.default_rng(seed), np.arange(ROWS)
    x = 400 + rng.normal(size=ROWS)
    y = 213 + 2 * x + 5 * np.sin(k * np.pi / 12) + rng.normal(0, 0.5, ROWS)
    y[FAULTS[0]] += 15
    y[FAULTS[1] :] += 12
    return pd.DataFrame({"t": START + HOUR * k, "x": x, "y": y})


def monitored(frame):
    """The last records' forecasts, the forecast with features, and the events' starts."""
    monitor = Monitor("y", features="x", lags=1, time="t", time_format="s", horizon=6, alarms=True)
    records = monitor.process(frame)[["mean", "upper", "ahead_mean", "ahead_upper"]]
    forecast = monitor.forecast(future=[{"x": 401}] * 6)
    starts = {pd.Timestamp(event.start).timestamp() for event in monitor.events}
    return np.r_[records.to_numpy()[-5:].ravel(), forecast.mean], starts


def forecast(frame):
    model = Forecaster(6)
    model.learn_many(frame["y"].to_numpy(), frame[["x"]], frame["t"].to_numpy())
    return np.r_[model.forecast(), model.forecast(xs=[{"x": 401}] * 6)], set()


def forecast_row_by_row(frame):
    model = Forecaster(6)
    for t, x, y in frame.to_numpy().tolist():
        model.learn_one(y, {"x": x}, t)
    return np.r_[model.forecast(), model.forecast(xs=[{"x": 401}] * 6)], set()


def scored(frame):
    model, scores = AnomalyDetector(), []
    for t, x, y in frame.to_numpy().tolist():
        scores.append(model.score_one({"x": x}, y, t))
        model.learn_one({"x": x}, y, t)
    return np.array(scores[-5:]), set()


def regressed(frame):
    results = []
    for params in {"window": timedelta(days=7)}, {"half_life": timedelta(days=3)}:
        model = BayesianLinearRegression(**params)
        model.learn_many(frame[["x"]], frame["y"], t=frame["t"].to_numpy())
        results.append(model.predict_one({"x": 401}))
    return np.array(results), set()


def check(run, clean, spoiled, places):
    """Each figure must be as near to one of the two as they are to each other."""
    (ours, events), (whole, _), (without, expected) = (
        run(frame) for frame in (spoiled, clean, clean.drop(places))
    )
    change = np.abs(without - whole).max()
    nearest = np.minimum(np.abs(ours - whole), np.abs(ours - without)).max()
    assert nearest <= change + 1e-4, (places, nearest, change)
    assert events - {*clean["t"][places]} in (expected, run(clean)[1]), places


@pytest.mark.parametrize("run", [monitored, forecast, forecast_row_by_row, scored, regressed])
@pytest.mark.parametrize("stamp", STAMPS)
def test_a_wrong_stamp(run, stamp):
    for place in PLACES[:: 1 if run in (forecast, regressed) else 2]:
        spoiled = (clean := stream(place)).copy()
        spoiled.loc[place, "t"] = STAMPS[stamp](clean["t"][place])
        check(run, clean, spoiled, [place])


@pytest.mark.parametrize("run", [monitored, forecast, forecast_row_by_row, scored, regressed])
@pytest.mark.parametrize("first", [0, 3, 40, 400])
@pytest.mark.parametrize("offset", [-START, 73 * 365 * DAY, 30 * DAY])
def test_a_short_run_of_wrong_stamps(run, first, offset):
    for length in 3, 12:
        spoiled, places = (clean := stream(length)).copy(), list(range(first, first + length))
        spoiled.loc[places, "t"] += offset
        check(run, clean, spoiled, places)


@pytest.mark.parametrize("run", [monitored, forecast, scored])
@pytest.mark.parametrize("column", ["y", "x"])
@pytest.mark.parametrize("glitch", GLITCHES)
def test_a_glitch(run, column, glitch):
    for place in PLACES[:: 1 if run is forecast else 3]:
        spoiled = (clean := stream(place)).copy()
        spoiled.loc[place, column] = glitch
        check(run, clean, spoiled, [place])
