"""Events on their way to people: through restarts, files, flags, figures and the dashboard."""

import json
import pickle
import signal
import time
from collections import Counter

import matplotlib.pyplot as plt
import msgspec
import pandas as pd
import polars as pl
import pytest
from rich.console import Console

from streamblr import Monitor
from streamblr.io.sinks.events import read_events
from streamblr.runner.controls import Controls
from streamblr.tui.dashboard import Dashboard
from tests.detection.test_events import DELAYS, watch, with_fault
from tests.support.command import records_in, wait_for

FLAGS = "--target", "y", "--time", "time", "--lag", "1"


def fleet(keys=3):
    frames = [with_fault(cause, k)[0].assign(k=f"={k}") for k, cause in enumerate([*DELAYS][:keys])]
    return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)


def test_step_process_a_restart_and_a_key_alone_agree(tmp_path):
    frame = fleet(6)
    whole, records = watch(frame, key="k")
    opened = records["alarm"].dropna().index
    monitor, scores = Monitor("y", time="time", lags=1, key="k", alarms=True), []
    for i, row in enumerate(frame.to_dict("records")):
        scores.append(monitor.step(row).score)
        if i - 10 in opened or i + 10 in opened:
            monitor.save(tmp_path / "state")
            monitor = pickle.loads(pickle.dumps(Monitor.load(tmp_path / "state")))
    assert scores == records["score"].tolist() and monitor.events == whole.events
    assert monitor.scores.events == Counter(event.cause for event in whole.events)
    assert watch(pl.DataFrame(frame.to_dict("list")), key="k")[0].events == whole.events
    alone = watch(frame[frame["k"] == "=3"], key="k")[0].events
    assert alone == [event for event in whole.events if event.key == "=3"] != []
    pd.testing.assert_frame_equal(records.iloc[:, :12], watch(frame, key="k", alarms=False)[1])


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_a_run_keeps_one_line_for_each_event_across_restarts(cli, tmp_path, name):
    frame, feed, state = fleet(6), tmp_path / "feed.csv", tmp_path / "state"
    monitor, records = watch(frame, key="k")
    flags = *FLAGS, "--key", "k", "--state", state, "--events", tmp_path / name
    for end in [*records["alarm"].dropna().index + 20, len(frame)]:
        frame[:end].to_csv(feed, index=False)
        former = state.read_bytes() if state.exists() else None
        assert cli("run", feed, *flags).status == 0
        if former:  # as if it had been killed before it could save
            state.write_bytes(former)
        result = cli("run", feed, *flags)
    written = list(read_events(tmp_path / name))
    if name.endswith("csv"):
        assert len(pd.read_csv(tmp_path / name)) == len(written)
    assert [(e.key, e.cause, e.start, e.end, e.message) for e in written] == [
        (e.key, e.cause, e.start, e.end, e.message) for e in monitor.events
    ]
    assert "events: " in result.err and "1 stuck" in result.err
    assert json.loads(cli("inspect", state, "--json").out)["events"] == msgspec.to_builtins(
        monitor.events
    )
    assert "give --alarms" in cli("run", feed, *flags[:-2]).err


def test_on_a_live_feed_the_clock_raises_a_silence(start, tmp_path):
    feed, events, output = (tmp_path / name for name in ("feed.csv", "events.jsonl", "out.jsonl"))

    def rows(key, first, count):
        return "".join(
            f"{1.7e9 + 0.1 * i:.1f},{key},{i % 7}\n" for i in range(first, first + count)
        )

    feed.write_text("time,k,y\n" + rows("a", 0, 200))
    flags = *FLAGS, "--key", "k", "--follow", "--events", events, "--output", output
    running = start(feed, *flags, "--state", tmp_path / "state")
    wait_for(lambda: events.exists() and records_in(events))
    running.process.send_signal(signal.SIGTERM)
    assert running.process.wait() == 0
    (event,) = records_in(events)
    assert (event["cause"], event["end"]) == ("silent", None) and "a: no y for" in event["message"]

    start(feed, *flags, "--state", tmp_path / "state")
    time.sleep(0.2)
    with feed.open("a") as file:
        file.write(rows("a", 900, 1))
    wait_for(lambda: len(records_in(output)) == 201 and records_in(events)[0]["end"])
    assert records_in(output)[-1]["alarm"] is None
    assert records_in(events)[0]["observed"] == pytest.approx(70.1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--event-rate 0.5", "--event-rate must lie above 0 and at most at 0.01"),
        ("--above 1 --below 2", "--below is 2, which is not under the upper limit, 1"),
        ("--above nan", "--above must be a finite number"),
    ],
)
def test_flags_that_make_no_sense(run, flags, cause):
    result = run("y\n1\n", "--target", "y", *flags.split())
    assert result.status == 2 and cause in result.err


@pytest.mark.parametrize("with_events", [False, True])
def test_a_figure_shades_and_labels_events(cli, tmp_path, monkeypatch, with_events):
    monkeypatch.chdir(tmp_path)
    fleet(2).to_csv("feed.csv", index=False)
    cli("run", "feed.csv", *FLAGS, "--key", "k", "--output", "out.csv", "--events", "events.csv")
    with plt.rc_context({"svg.fonttype": "none"}):
        more = ["--events", "events.csv"] * with_events
        assert cli("plot", "out.csv", "--output", "figure.svg", *more).status == 0
    drawn = (tmp_path / "figure.svg").read_text()
    assert drawn.count("spike<") == drawn.count("shift<") == 1


def test_the_dashboard_shades_and_lists_events():
    frame, at = with_fault("stuck", 0)
    monitor = Monitor("y", time="time", lags=1, alarms=True)
    dashboard, console = (
        Dashboard("feed", monitor._engine, Controls(), lambda: None),
        Console(width=80),
    )
    dashboard.add([monitor.step(row) for row in frame[: at + 18].to_dict("records")])
    with console.capture() as captured:
        console.print(dashboard.draw(80, 24), height=24)
    lines = captured.get().splitlines()
    assert any(line.startswith("▌stuck    y stuck at") for line in lines)
    assert 35 < min(line.find("╱") for line in lines[2:] if "╱" in line) < 50
