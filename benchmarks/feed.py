"""`streamblr run` end to end: its pace beside a plain river script and under the dashboard,
and its peak memory. Also `Monitor.process` beside the bare kernel.

python benchmarks/feed.py
"""

import os
import pty
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import duration, machine, race, seconds, stream

import streamblr

ROWS = 1_000_000
RUN = "-m", "streamblr", "run", "--target", "y", "--time", "time", "--key", "id"
# A child's peak memory starts from its parent's, so the parent must be a small one.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
"""


def measure(*arguments):
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURED, sys.executable, *arguments])
    return time.perf_counter() - start, float(peak)


def on_a_terminal(*arguments):
    """Seconds, with the dashboard drawn at 120 × 40."""
    screen, terminal = pty.openpty()
    size = {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], stdout=terminal, stderr=terminal, env=os.environ | size
    )
    os.close(terminal)
    with suppress(OSError):  # how Linux says that the child has gone
        while os.read(screen, 1 << 16):
            pass
    os.close(screen)
    if child.wait():
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return time.perf_counter() - start


def readings(rows, features, keys):
    x, y = stream(rows, features)
    times = pd.date_range("2024-01-01", periods=rows, freq="s")
    ids = [f"device{k}" for k in np.arange(rows) % keys]
    return pd.DataFrame(
        {"time": times, "id": ids, **dict(zip("abcdefgh", x.T, strict=False)), "y": y}
    )


def write(path, frame, copies=1, is_in_order=True):
    """In order, each copy is a year later than the last."""
    header, body = frame.to_csv(index=False, float_format="%.6g").encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        for copy in range(copies):
            file.write(body.replace(b"2024-", b"%d-" % (2024 + copy * is_in_order)))


def in_python():
    frame = readings(ROWS // 4, 8, 1)
    x, y = frame[list("abcdefgh")], frame["y"]
    kernel = lambda: streamblr.AdaptiveRegression().predict_learn_many(x, y)  # noqa: E731
    for library, table in ("pandas", frame), ("polars", pl.DataFrame(frame.to_dict("list"))):
        process = lambda: streamblr.Monitor("y", time="time", key="id").process(table)  # noqa: B023, E731
        ratio = race((kernel, 1), (process, 1))[0]
        print(f"process, {library}: {ratio:.2f}x the time of predict_learn_many (target 2.5x)")
    print(f"the kernel alone: {duration(seconds(kernel) / len(frame))} a row")


def beside_river(feed, output):
    """Each side writes a new file, since a file system takes long to empty a large one."""

    def anew(*arguments):
        output.unlink(missing_ok=True)
        return measure(*arguments)

    script = Path(__file__).with_name("river_job.py")
    rounds = [(anew(*RUN, feed, "--output", output), anew(script, feed, output)) for _ in range(3)]
    ours, theirs = (ROWS / statistics.median(r[side][0] for r in rounds) for side in (0, 1))
    ratio = statistics.median(river[0] / ours[0] for ours, river in rounds)
    return (
        f"{ours:,.0f} rows a second against river's {theirs:,.0f}: {ratio:.1f}x, "
        f"in {rounds[0][0][1]:.0f} MB"
    )


def main(folder):
    print(machine())
    feed, output = folder / "feed.csv", folder / "out.jsonl"
    run, lines = (*RUN, feed), folder / "feed.jsonl"
    saved = *run, "--output", output
    for keys in 1000, 1:
        write(feed, frame := readings(ROWS, 8, keys))
        print(f"CSV, {keys:,} keys (target 25x): {beside_river(feed, output)}", flush=True)
    frame.to_json(lines, orient="records", lines=True, date_format="iso", double_precision=6)
    print(f"JSON Lines, one key: {beside_river(lines, output)}", flush=True)

    share = statistics.median(measure(*saved)[0] / on_a_terminal(*saved) for _ in range(7))
    print(f"under the dashboard: {share:.0%} of that pace")

    for is_in_order, told in (True, "in order (target 250)"), (False, "to be sorted"):
        write(feed, frame, 10, is_in_order)
        print(f"peak memory at ten times the rows, {told}: {measure(*run)[1]:.0f} MB")

    write(feed, readings(400_000, 4, 10_000))
    keyed = *run, "--state", folder / "state"
    fresh, resumed = measure(*keyed)[1], measure(*keyed)[1]
    size = (folder / "state").stat().st_size / 1e6
    print(f"10,000 keys of 4 features: {fresh:.0f} MB, {resumed:.0f} MB to resume (target 500)")
    print(f"their state file: {size:.0f} MB")
    in_python()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
