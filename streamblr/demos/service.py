"""`streamblr demo service`: a made-up plant's log is followed, and its faults reach a receiver on
this machine."""

from __future__ import annotations

import json
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..io.sinks.encoding import csv_lines
from ..runner.controls import Controls, stopping_on_signals
from ..service.plan import read_plan
from ..service.service import Service

_HISTORY, _ROWS = 600, 900
_CONFIG = """\
web = "127.0.0.1:0"

[defaults]
source = "plant.csv"
follow = true
time = "time"
horizon = "6h"
notify = ["json://127.0.0.1:{port}"]

[[watch]]
name = "boiler"
target = "celsius"
features = ["load"]

[[watch]]
name = "tank"
target = "level (cm)"
lags = [1]
below = 200
"""


class _Phone(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        note = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(
            f"\nnotification: {note['title']}",
            *note["message"].splitlines(),
            sep="\n    ",
            flush=True,
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def _plant() -> list[tuple[str, float, float, float]]:
    """The boiler's probe sticks, and later the tank is not refilled in time."""
    rng, steps = np.random.default_rng(0), np.arange(_ROWS)
    load = 50 + 30 * np.sin(2 * np.pi * steps / 144) + rng.normal(0, 4, _ROWS)
    celsius = 60 + 0.2 * load + rng.normal(0, 0.2, _ROWS)
    celsius[640:700] = celsius[640]
    level = 235 + 25 * np.cos(2 * np.pi * steps / 144) - 14 * (steps > 760) * (steps < 820)
    times = (
        (np.datetime64("2026-03-02T00:00") + np.timedelta64(10, "m") * steps).astype(str).tolist()
    )
    values = np.array([load, celsius, level + rng.normal(0, 0.5, _ROWS)]).round(2).tolist()
    return list(zip(times, *values, strict=True))


def play_service(speed: float | None) -> None:
    rows, controls = _plant(), Controls(speed)
    with TemporaryDirectory() as name, HTTPServer(("127.0.0.1", 0), _Phone) as phone:
        threading.Thread(target=phone.serve_forever, daemon=True).start()
        config, log = Path(name, "plant.toml"), Path(name, "plant.csv")
        config.write_text(_CONFIG.format(port=phone.server_port))
        log.write_bytes(csv_lines([("time", "load", "celsius", "level (cm)"), *rows[:_HISTORY]]))
        plan, rows = read_plan(config), rows[_HISTORY:]
        print(f"$ cat plant.toml\n{config.read_text()}\n$ streamblr serve plant.toml", flush=True)
        with stopping_on_signals(controls), closing(Service(plan.service.state)) as service:
            service.apply(plan)
            print(f"open {service.web.link()} to see it live", flush=True)
            while rows and not controls.stopped:
                count = controls.allowance(len(rows))
                with log.open("ab") as file:
                    file.write(csv_lines(rows[:count]))
                del rows[:count]
            while not controls.stopped and _rows_handled(service) < _ROWS:
                time.sleep(0.05)
            if sys.stdout.isatty():
                print(f"\nthe page stays at {service.web.link()} until Ctrl-C", flush=True)
            while sys.stdout.isatty() and not controls.stopped:
                time.sleep(0.05)
        phone.shutdown()


def _rows_handled(service: Service) -> float:
    working = (status for status in service.jobs.values() if not status.has_failed)
    return min(
        (status.job.summary.scores.rows if status.job else 0 for status in working), default=_ROWS
    )
