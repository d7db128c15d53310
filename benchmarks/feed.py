"""`streamblr run` end to end: its pace beside a plain river script and under the dashboard,
and its peak memory.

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
from timing import machine, stream

ROWS = 1_000_000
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


def write(path, columns, values, copies=1):
    np.savetxt(path, values, "%.6g", ",")
    body = path.read_bytes()
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        file.writelines([body] * copies)


def main(folder):
    print(machine())
    feed, output = folder / "feed.csv", folder / "out.jsonl"
    run = "-m", "streamblr", "run", feed, "--target", "y"
    columns, values = [*"abcdefgh", "y"], np.column_stack(stream(ROWS, 8))
    write(feed, columns, values)
    script = Path(__file__).with_name("river_job.py")
    saved = *run, "--output", output
    rounds = [(measure(*saved), measure(script, feed, output)) for _ in range(3)]
    ours, theirs = (ROWS / statistics.median(r[side][0] for r in rounds) for side in (0, 1))
    ratio = statistics.median(river[0] / own[0] for own, river in rounds)
    print(f"rows a second: {ours:,.0f} against river's {theirs:,.0f}: {ratio:.1f}x (target 3x)")

    share = statistics.median(measure(*saved)[0] / on_a_terminal(*saved) for _ in range(7))
    print(f"under the dashboard: {share:.0%} of that pace")

    write(feed, columns, values, copies=10)
    small, large = rounds[0][0][1], measure(*run)[1]
    print(f"peak memory: {small:.0f} MB, and {large:.0f} MB at ten times the rows (target: +10%)")

    keys = np.arange(400_000) % 10_000
    write(feed, [*"abcd", "y", "id"], np.column_stack([*stream(len(keys), 4), keys]))
    keyed = *run, "--key", "id", "--state", folder / "state"
    fresh, resumed = measure(*keyed)[1], measure(*keyed)[1]
    size = (folder / "state").stat().st_size / 1e6
    print(f"10,000 keys of 4 features: {fresh:.0f} MB, {resumed:.0f} MB to resume (target 500)")
    print(f"their state file: {size:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
