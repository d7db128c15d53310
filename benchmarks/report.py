"""The time, the memory and the page of a report on 20 signals: python report.py [ROWS]."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

PART = 100_000


def write(path, rows):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for k in np.arange(rows).reshape(-1, PART):
            day, times = np.sin(k * 2 * np.pi / 8640), np.datetime64("2026", "ms") + 10_000 * k
            signals = {f"s{i}": (50 + i * day + rng.normal(size=PART)).round(3) for i in range(20)}
            pl.DataFrame({"time": times} | signals).write_csv(file, include_header=not k[0])


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        write(Path(folder, "in.csv"), int(sys.argv[1]) if sys.argv[1:] else 10 * PART)
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "streamblr", "report", "in.csv"], cwd=folder, check=True
        )
        memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
        size = Path(folder, "report.html").stat().st_size / 1e6
        print(f"{time.monotonic() - began:.0f} s, {memory:,.0f} MB, a page of {size:.1f} MB")
