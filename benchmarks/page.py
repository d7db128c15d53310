"""The live page of a busy service, and the check of a large plan.

python benchmarks/page.py

The service runs in a process of its own, and follows a log of a fleet. Each request is timed while
the service is idle, while 1,000 rows come a second, and while it reads a backlog at full speed.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from broker import wait_for
from timing import machine

TOKEN, RATE, SECONDS, TARGET_MS = "a token for the benchmark", 1000, 10, 300
WATCH = '[[watch]]\nname = "w{0}"\nsource = "{0}.csv"\ntarget = "y"\nalarms = true\n'
FLEET = 'web = 0\n{}key = "id"\ntime = "t"\nfeatures = []\nfollow = true\nabove = 40\n'
SERVE = sys.executable, "-m", "streamblr", "serve"


class Fleet:
    """Hourly readings, of which one in 2,000 is over the limit."""

    def __init__(self, folder, devices, settings):
        self.folder, self.devices, self.rows = folder, devices, 0
        self.rng = np.random.default_rng(0)
        (folder / "0.csv").write_text("id,t,y\n")
        (folder / "plan.toml").write_text(FLEET.format(WATCH.format(0)) + settings)

    def write(self, count):
        hours, keys = np.divmod(self.rows + np.arange(count), self.devices)
        y = 20 + 3 * np.sin(hours * np.pi / 12) + self.rng.normal(0, 0.3, count)
        y += 30 * (self.rng.random(count) < 1 / 2000)
        rows = zip(keys.tolist(), (1_800_000_000 + 3600 * hours).tolist(), y.tolist(), strict=True)
        with (self.folder / "0.csv").open("a") as log:
            log.write("".join(f"pump{key},{t},{value:.2f}\n" for key, t, value in rows))
        self.rows += count

    def get(self, path):
        request = urllib.request.Request(
            self.url + path, None, {"Authorization": f"Bearer {TOKEN}"}
        )
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()

    def rows_read(self):
        watch = self.get("front").decode().rpartition("<td>w0")[2]
        return int(re.search(r'"figure">([\d,]+)', watch)[1].replace(",", ""))

    @contextmanager
    def serving(self):
        log, variables = self.folder / "log", os.environ | {"STREAMBLR_WEB_TOKEN": TOKEN}
        with log.open("w") as stderr:
            process = subprocess.Popen(
                [*SERVE, self.folder / "plan.toml"], stderr=stderr, env=variables
            )
        try:
            wait_for(lambda: "serving" in log.read_text())
            self.url = re.search(r"http://[^/]+/", log.read_text())[0]
            yield
        finally:
            process.kill()
            process.wait()


def milliseconds(fleet, paths, goes_on):
    """Of each request, about ten times a second."""
    times = {name: [] for name in paths}
    while goes_on():
        for name, path in paths.items():
            began = time.perf_counter()
            fleet.get(path.format(key=f"watch=w0&key=pump{fleet.rng.integers(fleet.devices)}"))
            times[name].append(1000 * (time.perf_counter() - began))
            time.sleep(0.1)
    return times


def feed_steadily(fleet):
    for _ in range(10 * SECONDS):
        fleet.write(RATE // 10)
        time.sleep(0.1)


def measure(fleet, history, backlog, forecasts):
    fleet.write(history * fleet.devices)
    with fleet.serving():
        while fleet.rows_read() < fleet.rows:
            time.sleep(1)
        event = json.loads(fleet.get("status"))["ended"][0]["id"]
        paths = {
            "the front page": "front",
            "a search": "front?search=pump99",
            "a device's page": "front?{key}",
            "its chart": "chart?{key}",
            "an event's chart": f"chart?event={event}",
        }
        paths |= {"its forecast": "chart?{key}&forecast=true"} if forecasts else {}
        until = time.monotonic() + 2
        idle = milliseconds(fleet, paths, lambda: time.monotonic() < until)
        (feeder := threading.Thread(target=feed_steadily, args=[fleet])).start()
        steady = milliseconds(fleet, paths, feeder.is_alive)
        fleet.write(backlog)
        until = time.monotonic() + SECONDS
        busy = milliseconds(
            fleet, paths, lambda: time.monotonic() < until and fleet.rows_read() < fleet.rows
        )
    print(f"{'ms, median / longest':22}{'idle':>12}{f'{RATE:,} a second':>16}{'a backlog':>12}")
    for name in paths:
        cells = [
            f"{np.median(run[name]):.0f} / {max(run[name]):.0f}" for run in (idle, steady, busy)
        ]
        print(f"{name:22}{cells[0]:>12}{cells[1]:>16}{cells[2]:>12}")


def check_a_large_plan(folder):
    (folder / "0.csv").write_text("id,t,y\n")
    (plan := folder / "large.toml").write_text("".join(map(WATCH.format, range(1000))))
    began = time.perf_counter()
    subprocess.run([*SERVE, plan, "--check"], capture_output=True, check=True)
    print(f"1,000 watches are checked in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    print(machine())
    with TemporaryDirectory() as name:
        print(f"1,000 devices that forecast a day ahead (target {TARGET_MS} ms)")
        measure(Fleet(Path(name), 1000, 'horizon = "1d"\n'), 400, 500_000, forecasts=True)
    with TemporaryDirectory() as name:
        print("10,000 devices")
        measure(Fleet(Path(name), 10_000, ""), 100, 2_000_000, forecasts=False)
    with TemporaryDirectory() as name:
        check_a_large_plan(Path(name))
