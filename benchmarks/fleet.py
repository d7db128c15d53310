"""Forecasts for many series: a monitor beside a loop of forecasters, and beside AutoETS.

    fleet.py [SERIES]     by default, 1,000

Times are of the processor, so a peer gains nothing by using more cores. AutoETS needs the `rivals`
extra, and is timed on a few of the series.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from timing import duration, machine

from streamblr import Forecaster, Monitor

# The step, the rows of a series, its season and its horizon.
FLEETS = {"daily": ("D", 730, 7, 14), "hourly": ("h", 672, 24, 24), "monthly": ("MS", 96, 12, 12)}
RIVAL_SERIES = 20


def fleet(count, step, rows, season):
    """A long frame, one series after another. Each has a season, a wandering level and noise."""
    rng = np.random.default_rng(0)
    waves = np.sin(2 * np.pi * (np.arange(rows) / season + rng.random((count, 1))))
    levels = 100 + rng.normal(0, 0.3, (count, rows)).cumsum(axis=1)
    values = levels + 10 * waves + rng.normal(0, 2, (count, rows))
    times = pd.date_range("2015-01-01", periods=rows, freq=step)
    keys = np.repeat([f"s{k}" for k in range(count)], rows)
    return pd.DataFrame({"unique_id": keys, "ds": np.tile(times, count), "y": values.ravel()})


def by_monitor(frame, horizon, season):
    monitor = Monitor("y", key="unique_id", time="ds", horizon=horizon)
    monitor.process(frame)
    return monitor.forecast_frame()


def by_loop(frame, horizon, season):
    frames = {}
    for key, series in frame.groupby("unique_id"):
        model = Forecaster(horizon)
        model.learn_many(series["y"], t=series["ds"])
        frames[key] = model.forecast_dist().to_frame()
    return pd.concat(frames)


def by_ets(frame, horizon, season):
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    step = pd.infer_freq(frame["ds"][:12])
    return StatsForecast([AutoETS(season)], step).forecast(df=frame, h=horizon, level=[95])


def seconds_a_series(work, frame, horizon, season):
    """After a run on one series, which pays for imports."""
    count = frame["unique_id"].nunique()
    work(frame[: len(frame) // count], horizon, season)
    start = time.process_time()
    work(frame, horizon, season)
    return (time.process_time() - start) / count


def live_row(frame, horizon):
    """Seconds for a row that comes by itself, with its forecast, once its series is a year old."""
    rows = frame.sort_values("ds").to_dict("records")
    monitor = Monitor("y", key="unique_id", time="ds", horizon=horizon)
    for row in rows[: len(rows) // 2]:
        monitor.step(row)
    start = time.process_time()
    for row in rows[len(rows) // 2 :]:
        monitor.step(row)
    return 2 * (time.process_time() - start) / len(rows)


def main(count=1000):
    print(machine())
    print("\n| series | a monitor, for each | to a loop | AutoETS to it | a live row |")
    print("|---" * 5 + "|")
    for name, (step, rows, season, horizon) in FLEETS.items():
        frame = fleet(count, step, rows, season)
        few = frame[: RIVAL_SERIES * rows]
        ours = seconds_a_series(by_monitor, frame, horizon, season)
        loop = seconds_a_series(by_loop, frame, horizon, season)
        rival = "not installed"
        if find_spec("statsforecast"):
            rival = f"{seconds_a_series(by_ets, few, horizon, season) / ours:.1f}x"
        cells = name, duration(ours), f"{ours / loop:.2f}", rival, duration(live_row(few, horizon))
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
