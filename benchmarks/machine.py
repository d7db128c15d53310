"""A machine's speed beside river's HalfSpaceTrees and, given STREAMBLR_DATA, its blame and its
false events on healthy real runs."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from faults import faulty
from river import anomaly, preprocessing
from timing import duration, machine, race

from streamblr import Monitor

HEALTHY = {"pump healthy.csv.gz": "1s", "eastman-history.csv.gz": "3min"}
BEFORE, LENGTH, TRIALS = 1200, 200, 50


def watch(frame):
    monitor = Monitor(list(frame), alarms=True)
    monitor.process(frame)
    return monitor


def trees(rows):
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for row in rows:
        model.score_one(row)
        model.learn_one(row)


def speed():
    for sensors in 13, 52, 208:
        rng = np.random.default_rng(0)
        values = rng.normal(size=(30_000, 5)) @ rng.normal(size=(5, sensors))
        frame = pd.DataFrame(values + rng.normal(size=values.shape)).add_prefix("s")
        rows = frame[:1500].to_dict("records")
        ratio, ours, theirs = race(
            (lambda f=frame: watch(f), len(frame)), (lambda r=rows: trees(r), len(rows))
        )
        size = len(watch(frame).__getstate__()) / 1e6
        print(
            f"{sensors}: {duration(ours)} against {duration(theirs)}, {ratio:.1f}x; {size:.2f} MB"
        )


def blame(frame, kind, rng):
    """Whether the right sensor is first, for a fault of 5 deviations given the others; or None."""
    start, k = rng.integers(len(frame) - BEFORE - LENGTH), rng.integers(frame.shape[1])
    run = frame[start : start + BEFORE + LENGTH].copy()
    size = rng.choice([-5, 5]) / np.sqrt(np.linalg.inv(run[:BEFORE].cov())[k, k])
    size *= 4 if kind == "noise" else 1
    run.iloc[BEFORE:, k] = faulty(run.iloc[BEFORE:, k].to_numpy(), kind, size, rng)
    events = watch(run).events.to_frame()
    events = events[events["opened"] >= run.index[BEFORE]]
    return events["signals"].iloc[0][0] == run.columns[k] if len(events) else None


def healthy(folder):
    for name, step in HEALTHY.items():
        frame = pd.read_csv(folder / name).drop(columns=["time", "fault"], errors="ignore")
        frame.index = pd.date_range("2024", periods=len(frame), freq=step)
        print(f"{name}: {len(watch(frame).events)} events in {len(frame):,} rows")
        for kind in "bias", "drift", "noise", "freeze":
            rng = np.random.default_rng(1)
            got = [blame(frame.astype(float), kind, rng) for _ in range(TRIALS)]
            print(f"  {kind}: right {got.count(True)}, wrong {got.count(False)}, of {TRIALS}")


if __name__ == "__main__":
    print(machine())
    speed()
    if "STREAMBLR_DATA" in os.environ:
        healthy(Path(os.environ["STREAMBLR_DATA"], "plants"))
