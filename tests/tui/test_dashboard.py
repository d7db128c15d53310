"""The terminal views."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
import threading
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console

from streamblr import AdaptiveRegression, BayesianLinearRegression, Monitor
from streamblr.runner.controls import Controls
from streamblr.tui.dashboard import Dashboard
from streamblr.tui.terminal import full_screen
from tests.support.command import wait_for


def screen(model, rows, size=(80, 24), target="flow", **spec):
    monitor = Monitor(target, model=model, **spec)
    dashboard = Dashboard("feed.csv", monitor._engine, Controls(), lambda: 0.5)
    dashboard.add([monitor.step(row) for row in rows])
    console = Console(width=size[0], height=size[1], color_system=None)
    with console.capture() as captured:
        console.print(dashboard.draw(*size))
    lines = captured.get().splitlines()
    assert len(lines) <= size[1] and max(map(cell_len, lines)) <= size[0]
    return captured.get()


def sensor(name="pressure", keys=(None,), target="flow"):
    noise = np.random.default_rng(0).normal(size=200) + 40 * (np.arange(200) == 190)
    return [
        {
            target: 3.0 * (i % 5) + noise[i],
            name: i % 5 if i != 180 else None,
            "id": keys[i % len(keys)],
            "t": f"2024-03-01T{i // 60:02}:{i % 60:02}:00",
        }
        for i in range(200)
    ]


@pytest.mark.parametrize("model", [AdaptiveRegression(), BayesianLinearRegression()], ids=str)
def test_everything_shows_at_80_by_24(model):
    text = screen(model, sensor(), time="t")
    for part in "flow", "50%", "░", "coverage", "mean error", "rows a second", "03:0", "q quit":
        assert part in text
    assert text.count("✖") >= 2 and "skipped pressure is missing" in text
    mean, lower, upper = map(float, re.search(r"\npressure +(\S+) +(\S+) +(\S+)", text).groups())
    assert 2 < lower < mean < upper < 4


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_names_stay_text(size):
    rows = sensor("[/b]\x07", ["[red]a", "\x1b[2J"], "[/x]")
    text = screen(AdaptiveRegression(), rows, size, "[/x]", key="id", time="t")
    assert all(name in text for name in ("[/x] of [red]a", r"\x1b[2J", r"[/b]\x07"))
    assert "\x1b" not in text and "\x07" not in text


@pytest.mark.parametrize("size", [(80, 24), (30, 10), (5, 3), (250, 70)])
@pytest.mark.parametrize(
    "targets",
    [[], [1.0], [None] * 3, [5.0] * 50, [0.0] * 50, [1e150, -1e150] * 20, [1e-300, 0.0] * 20],
)
def test_any_values_at_any_size(size, targets):
    readings = [{"flow": y} for y in targets]
    assert screen(BayesianLinearRegression(), readings, size).strip()


def sees_on(master, shown, text):
    while select.select([master], [], [], 0)[0]:
        shown.extend(os.read(master, 1 << 16))
    return text.encode() in shown


def test_keys_resizing_and_the_terminals_return(start, tmp_path):
    (tmp_path / "feed.csv").write_text(
        "x,y\n" + "".join(f"{i % 7},{i % 11}\n" for i in range(9000))
    )
    master, terminal = os.openpty()
    before, shown = termios.tcgetattr(terminal), bytearray()

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    sees = partial(sees_on, master, shown)
    resize(24, 80)
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")
    }
    running = start(
        *(tmp_path / "feed.csv", "--target", "y", "--speed", 50),
        stdin=terminal,
        stdout=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        env=inherited | {"TERM": "xterm-256color", "NO_COLOR": "1", "PYTHONUTF8": "1"},
    )
    wait_for(lambda: sees("(50/s)"))
    for key, text in ("+", "(100/s)"), (" ", "PAUSED"):
        os.write(master, key.encode())
        wait_for(lambda: sees(text))  # noqa: B023
    resize(40, 130)
    running.process.send_signal(signal.SIGWINCH)
    wait_for(lambda: sees("─" * 110))
    os.write(master, b"q")
    wait_for(lambda: sees("\x1b[?1049l") and running.process.poll() is not None)
    assert running.process.returncode == 0 and termios.tcgetattr(terminal) == before
    assert sees("\x1b[?25h") and not sees("38;5;")


def test_the_feed_waits_for_a_frame_but_never_for_the_terminal(monkeypatch):
    drawing, drawn, writing, written = (threading.Event() for _ in range(4))
    shown = []

    def stuck_terminal(picture, height):
        writing.set()
        written.wait()
        shown.append(picture)

    def draw(width, height):
        drawing.set()
        drawn.wait()
        return "the frame"

    monkeypatch.setattr("streamblr.tui.terminal.painting", lambda: nullcontext(stuck_terminal))
    monkeypatch.setattr("streamblr.tui.terminal._keyboard", nullcontext)
    with full_screen(draw, print) as give_way:
        feed = threading.Thread(target=give_way)
        try:
            wait_for(drawing.is_set)
            feed.start()
            feed.join(0.05)
            assert feed.is_alive()
            drawn.set()
            wait_for(lambda: writing.is_set() and not feed.is_alive())
        finally:
            drawn.set()
            written.set()
    assert set(shown) == {"the frame"}


@pytest.mark.parametrize("demo", ["water", "tomorrow", "fault", "drift", "cubic", "line", "sine"])
def test_every_demo_is_painted_and_a_kill_gives_the_screen_back(start, demo):
    master, terminal = os.openpty()
    size = {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30", "PYTHONUTF8": "1"}
    running = start(
        demo, command="demo", stdout=terminal, start_new_session=True, env=os.environ | size
    )
    shown = bytearray()
    wait_for(lambda: sees_on(master, shown, "─" * 20))
    running.stop(signal.SIGKILL)
    wait_for(lambda: sees_on(master, shown, "\x1b[?1049l"))
    os.close(terminal)
    os.close(master)
