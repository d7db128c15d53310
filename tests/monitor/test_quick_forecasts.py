"""A record's forecast comes by a quick way, which must agree with one made afresh."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamblr import Forecaster, Monitor, backtest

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


def test_single_steps_follow_their_times_own_zone_as_a_frame_does():
    times = pd.date_range("2026-03-15", periods=400, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"t": times, "y": times.hour + np.random.default_rng(0).normal(size=400)})
    stepped, processed = (Monitor("y", time="t", horizon=24) for _ in range(2))
    records = [stepped.step(row) for row in frame.to_dict("records")]
    assert records[-1].ahead_time.endswith("+02:00")
    assert records[-1].ahead_mean == processed.process(frame)["ahead_mean"].iloc[-1]


def with_a_feature(seed, rows):
    rng = np.random.default_rng(seed)
    x, wave = rng.normal(size=rows), 10 * np.sin(np.arange(rows) * np.pi / 12)
    times = pd.date_range("2026-01-05", periods=rows, freq="h")
    return pd.DataFrame({"t": times, "x": x, "y": 50 + wave + 5 * x + rng.normal(size=rows)})


def test_a_features_first_rows_give_it_no_wild_effect():
    for seed in range(30):
        frame = with_a_feature(seed, 230)
        monitor = Monitor("y", time="t", horizon=24, features="x", future=frame[["t", "x"]])
        records = monitor.process(frame.assign(x=frame["x"].mask(frame.index <= 150)))
        assert (records["ahead_mean"] - frame["y"].shift(-24))[170:190].abs().max() < 25, seed


def test_a_backtest_keeps_the_features_of_a_row_with_no_target():
    frame = with_a_feature(0, 500)
    frame.loc[400, "y"] = np.nan
    monitor = Monitor("y", features=["x"], time="t", horizon=24)
    alone = backtest(Forecaster(24), frame["y"], frame[["x"]], t=frame["t"])
    assert backtest(monitor, frame).mae == pytest.approx(alone.mae, rel=0.01)
    with pytest.raises(TypeError, match="takes a frame"):
        backtest(monitor, frame["y"])


@pytest.mark.parametrize("minutes", [1, 2, 5])
def test_a_daily_edge_is_foreseen_from_just_before_it(minutes):
    times = pd.date_range("2026-01-05", "2026-01-19 07:59", freq=f"{minutes}min")
    y = (
        20
        + 30 * times.hour.isin(range(8, 17))
        + np.random.default_rng(0).normal(0, 0.3, len(times))
    )
    model = Forecaster("1h")
    model.learn_many(y, t=times)
    ahead = model.forecast()
    assert ahead[0] > 33 and ahead[4] == pytest.approx(50, abs=3)
