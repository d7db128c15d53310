"""The detector beside river's: its speed and, given STREAMBLR_DATA, its score on NAB.

A river detector gives only scores, so each gets the threshold that is best for it in hindsight, and
raises nothing within 30 rows of a score above it. streamblr's events are taken as they are.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from river import anomaly, preprocessing, time_series
from timing import duration, machine, race

from streamblr import AnomalyDetector, Monitor


def ours(y):
    detector, scores = AnomalyDetector(), []
    for value in y:
        scores.append(detector.score_one({}, value))
        detector.learn_one({}, value)
    return scores


def trees(y):
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), []
    for value in y:
        scores.append(model.score_one({"y": value}))
        model.learn_one({"y": value})
    return scores


def predictive(y):
    """With its default regression, on the last value."""
    model, scores, last = anomaly.PredictiveAnomalyDetection(n_std=10, warmup_period=100), [], y[0]
    for value in y:
        scores.append(model.score_one({"last": last}, value))
        model.learn_one({"last": last}, value)
        last = value
    return scores


def predictive_snarimax(y):
    forecaster = time_series.SNARIMAX(p=2, d=0, q=1)
    model, scores = anomaly.PredictiveAnomalyDetection(forecaster, n_std=10, warmup_period=100), []
    for value in y:
        scores.append(model.score_one(None, value))
        model.learn_one(None, value)
    return scores


RIVALS = {
    "HalfSpaceTrees": trees,
    "PredictiveAnomalyDetection": predictive,
    "the same, with SNARIMAX": predictive_snarimax,
}


def monitor(alarms):
    return Monitor("value", time="timestamp", lags=1, alarms=alarms)


def speed():
    rng, steps = np.random.default_rng(0), np.arange(200_000)
    y = 10 * np.sin(2 * np.pi * steps / 288) + rng.normal(size=len(steps))
    many, few = y[:30_000].tolist(), y[:2000].tolist()
    for name, rival in RIVALS.items():
        ratio, mine, other = race(
            (lambda: ours(many), len(many)), (lambda r=rival: r(few), len(few))
        )
        print(f"{name}: {duration(other)} a row, against {duration(mine)}: {ratio:.0f}x")
    frame = pd.DataFrame(
        {"timestamp": pd.date_range("2024", periods=len(y), freq="5min"), "value": y}
    )
    plain, alarmed = ((lambda on=on: monitor(on).process(frame), len(y)) for on in (False, True))
    ratio, without, slower = race(plain, alarmed)
    print(f"Monitor.process: {duration(slower)} with alarms, or {duration(without)}: {ratio:.2f}x")


def points(rows, length, windows):
    """NAB's standard profile, counted from no alarms at all: 2 for a window found at its start."""
    rows, total = rows[rows >= min(int(0.15 * length), 750)], 0.0
    firsts, lasts = np.array([(-1, -1), *windows]).T
    which = np.searchsorted(firsts, rows, "right") - 1
    for k in np.unique(which):
        of_window, width = rows[which == k], lasts[k] - firsts[k]
        if len(hits := of_window[of_window <= lasts[k]]):
            total += 1 + np.tanh(2.5 * (lasts[k] + 1 - hits[0]) / (width + 1)) / np.tanh(2.5)
        after = of_window[of_window > lasts[k]] - lasts[k]
        total -= 0.11 * (np.tanh(2.5 * after / width).sum() if k else len(after))
    return total


def onsets(scores, threshold):
    above = np.flatnonzero(np.asarray(scores) >= threshold)
    return above[np.diff(above, prepend=-100) > 30]


def nab(folder):
    labels, streams = json.loads((folder / "windows.json").read_text()), []
    for name in sorted(labels, key=str.lower):
        frame = pd.read_csv(folder / name, parse_dates=["timestamp"])
        ends = [frame["timestamp"].eq(end).idxmax() for pair in labels[name] for end in pair]
        streams.append((frame, np.reshape(ends, (-1, 2)).astype(int).tolist()))

    def score(found):
        pairs = list(zip(found, streams, strict=True))
        total = sum(points(rows, len(frame), windows) for rows, (frame, windows) in pairs)
        return 50 * total / sum(len(windows) for _, (_, windows) in pairs)

    def report(name, found):
        print(f"{name}: {score(found):.1f} on NAB")

    alarms = (monitor(True).process(frame)["alarm"].notna() for frame, _ in streams)
    report("streamblr", list(map(np.flatnonzero, alarms)))
    for name, rival in RIVALS.items():
        scores = [rival(frame["value"].astype(float).tolist()) for frame, _ in streams]
        thresholds = np.nanquantile(np.concatenate(scores), 1 - np.geomspace(0.1, 1e-4, 40))
        report(name, max(([onsets(stream, t) for stream in scores] for t in thresholds), key=score))


if __name__ == "__main__":
    print(machine())
    speed()
    if "STREAMBLR_DATA" in os.environ:
        nab(Path(os.environ["STREAMBLR_DATA"], "nab"))
