"""A record's forecast comes by a quick way, which must agree with one made afresh."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor

ROWS, HORIZON = 260, 9


def eventful(rng):
    """A series that turns, at some row each, into counts, zeros, negatives or a new level."""
    y = 20 + 5 * np.sin(np.arange(ROWS) * np.pi / 12) + rng.normal(size=ROWS)
    turns = [
        np.round,
        lambda rest: rest.round() * (rng.random(len(rest)) < 0.2),
        lambda rest: rest + rng.normal(size=len(rest)),
        lambda rest: rest - 22,
        lambda rest: rest * 2,
    ]
    for start in [0, *np.sort(rng.integers(0, ROWS, 2))]:
        y[start:] = turns[rng.integers(len(turns))](y[start:])
    y[rng.integers(0, ROWS, 3)] = rng.choice([np.nan, 1e4, -9999], 3)
    return y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", ["15min", "h", "4h", "D", "B", "W", "ME", None])
def test_each_records_forecast_is_that_of_a_monitor_that_has_just_been_opened(step, seed):
    rng = np.random.default_rng([seed, len(step or "")])
    frame = pd.DataFrame({"y": eventful(rng)})
    if step:
        frame["t"] = pd.date_range("2001-03-01", periods=ROWS, freq=step, tz="Europe/Paris")
        repeats = rng.choice(3, ROWS, p=[0.03, 0.94, 0.03]) if seed else 1
        frame = frame.loc[frame.index.repeat(repeats)]
    monitor = Monitor("y", time=step and "t", horizon=HORIZON)
    monitor.process(frame[:3])
    compared = 0
    for start in range(3, len(frame), 3):
        record = monitor.process(frame[start : start + 3]).iloc[-1]
        if not np.isnan(record["ahead_mean"]):
            afresh = pickle.loads(pickle.dumps(monitor)).forecast()
            wanted = [afresh.mean[-1], *(end[-1] for end in afresh.interval())]
            figures = record[["ahead_mean", "ahead_lower", "ahead_upper"]].tolist()
            assert figures == pytest.approx(wanted, rel=1e-9, abs=1e-9), start
            compared += 1
    assert compared > 70
