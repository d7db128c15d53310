"""Timing two pieces of work against each other in one run."""

import gc
import platform
import statistics
import time
from pathlib import Path

import numpy as np


def seconds(work):
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(ours, theirs, rounds=9):
    """Each side is (work, rows). Returns the median ratio, and the median seconds a row of each.

    The sides take turns, so a busy machine slows both.
    """
    sides = (ours, theirs)
    for work, _ in sides:
        work()
    times = [[seconds(work) / rows for work, rows in sides] for _ in range(rounds)]
    mine, others = zip(*times, strict=True)
    ratio = statistics.median(other / ours for ours, other in times)
    return ratio, statistics.median(mine), statistics.median(others)


def stream(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    return x, x @ rng.normal(size=features) + rng.normal(size=rows)


def dict_stream(rows, features):
    x, y = stream(rows, features)
    names = [f"x{i}" for i in range(features)]
    return [
        (dict(zip(names, row, strict=True)), t)
        for row, t in zip(x.tolist(), y.tolist(), strict=True)
    ]


def sparse_stream(rows, signal=1.0, is_skewed=False, is_binary=False, names=100_000, each=20):
    """A linear truth with unit noise. Skewed names are as common as Zipf's law makes words."""
    rng, words = np.random.default_rng(0), [f"w{k}" for k in range(names)]
    slopes = dict(zip(words, rng.normal(0, signal, names).tolist(), strict=True))
    odds = 1 / np.arange(1, names + 1) ** is_skewed
    picks = rng.choice(names, (rows, each), p=odds / odds.sum()).tolist()
    values = np.ones((rows, each)) if is_binary else rng.normal(size=(rows, each))
    xs = [
        {words[k]: value for k, value in zip(picked, sizes, strict=True)}
        for picked, sizes in zip(picks, values.tolist(), strict=True)
    ]
    return [
        (x, 2 + noise + sum(slopes[name] * value for name, value in x.items()))
        for x, noise in zip(xs, rng.normal(size=rows).tolist(), strict=True)
    ]


def duration(value):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def machine():
    from streamblr._kernel.core import engines

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    return f"{name}, {engines()[0]} loops, Python {platform.python_version()}"
