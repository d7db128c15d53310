"""The live page at 10,000 keys: its search, and its cost to the feed. Also a large plan's check."""

import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamblr.service.plan import read_plan
from streamblr.service.service import Service

KEYS, ROUNDS, PAGE_SECONDS = 10_000, 120, 3
WATCH = '[[watch]]\nname = "w{0}"\nsource = "{0}.csv"\ntarget = "y"\nlags = [1]\nalarms = true\n'


def seconds_for(url):
    began = time.perf_counter()
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    return time.perf_counter() - began


def serve(folder, name, is_looked_at):
    plan = folder / "plan.toml"
    plan.write_text(f'web = 0\nstate = "{name}"\n{WATCH.format(0)}key = "id"\ntime = "t"\n')
    with closing(Service(folder / name)) as service:
        service.apply(read_plan(plan))
        status, done = service.jobs["w0"], threading.Event()

        def look():
            while not done.wait(PAGE_SECONDS):
                seconds_for(f"{service.web.url}keys")
                seconds_for(f"{service.web.url}key?watch=w0&key=pump7")

        def time_at(rows):
            while not status.job or status.job.summary.scores.rows < rows:
                time.sleep(0.01)
            return time.perf_counter()

        began = time_at(5 * KEYS)
        if is_looked_at:
            threading.Thread(target=look).start()
        spent = time_at(ROUNDS * KEYS) - began
        done.set()
        while service.jobs["w0"].runner:
            time.sleep(0.1)
        return spent, seconds_for(f"{service.web.url}keys?search=pump9999")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        folder, y = Path(name), np.random.default_rng(0).normal(size=ROUNDS * KEYS).round(3)
        rows = (f"pump{k % KEYS},{1.8e9 + 60 * (k // KEYS):.0f},{own}\n" for k, own in enumerate(y))
        (folder / "0.csv").write_text("id,t,y\n" + "".join(rows))
        spent, searches = np.array([serve(folder, f"state{k}", k % 2) for k in range(6)]).T
        ratio = np.median(spent[1::2]) / np.median(spent[::2])
        print(
            f"with a page open: {ratio:.2f}x the time; a search: {1e3 * np.median(searches):.0f} ms"
        )
        (plan := folder / "large.toml").write_text("".join(map(WATCH.format, range(1000))))
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "streamblr", "serve", plan, "--check"],
            capture_output=True,
            check=True,
        )
        print(f"1,000 watches are checked in {time.perf_counter() - began:.1f} s")
