"""`Monitor`: its state survives saving, copying, threads and leaving memory."""

import copy
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamblr
from streamblr import BayesianLinearRegression, Monitor
from streamblr.checkpoint import archive
from tests.support import stored_cases
from tests.support.command import records_in
from tests.support.monitor_jobs import JOBS, as_csv, as_dicts, messy_rows, numbers_of, without_lines
from tests.support.oracle import Batch, close, linear_data


def test_a_state_goes_from_the_command_line_to_python_and_back(run, tmp_path):
    (spec, flags), rows, state = JOBS["lags"], messy_rows(1), tmp_path / "state"
    flags = "--target", "y", *flags.split(), "--state", state
    found = without_lines(run(as_csv(rows[:50]), *flags).records)
    monitor = Monitor.load(state)
    found += as_dicts(monitor.process(pd.DataFrame(rows[50:100])))
    monitor.save(state)
    assert run(as_csv(rows[:50]), *flags).records == []  # it still knows the first file
    found += without_lines(run(as_csv(rows[100:]), *flags, name="next.csv").records)
    assert numbers_of(found) == numbers_of(Monitor("y", **spec).process(pd.DataFrame(rows)))
    assert set(streamblr.load(state)) == set(monitor.models) >= {"a", "b"}


def test_models_that_were_saved_alone_become_a_monitor(tmp_path):
    x, y = linear_data(40, 2)
    frame, model = pd.DataFrame(x).add_prefix("x"), BayesianLinearRegression(alpha=0.1)
    model.learn_many(frame[:30], y[:30])
    model.save(tmp_path / "state")
    monitor = Monitor.load(tmp_path / "state", target="y")
    monitor.process(frame.assign(y=y, other=1)[30:])
    close(monitor.models[None].posterior.mean, Batch(x, y, alpha=0.1).mean)


def test_a_version_1_run_opens_as_a_monitor(tmp_path):
    folder = Path(__file__).parents[1] / "fixtures/v1/runs"
    state, (content, stop, _) = (
        shutil.copy(folder / "held.state", tmp_path),
        stored_cases.RUNS["held"],
    )
    rows = [json.loads(line) for line in content.splitlines()[stop:]]
    with pytest.raises(ValueError, match="time="):
        Monitor.load(state).step(rows[0])
    monitor = Monitor.load(state, time="t", hold="1m", dedupe="1s")
    found = np.array([monitor.step(row).mean for row in rows], float)
    expected = np.array([record["mean"] for record in records_in(folder / "held.jsonl")], float)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_threads_may_share_a_monitor_and_a_copy_shares_nothing():
    monitor = Monitor("y", key="id", lags=1)

    def feed(key):
        for i in range(300):
            monitor.step({"id": key, "y": i % 7})

    threads = [threading.Thread(target=feed, args=(key,)) for key in "abc"]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    twin = copy.deepcopy(monitor)
    feed("a")
    assert (twin.scores.learned, twin.models["a"].trust.n) == (897, 299)


def test_idle_models_leave_memory_and_come_back_as_they_were(monkeypatch, tmp_path):
    x, y = linear_data(900, 3)
    frame = pd.DataFrame(x).assign(y=y, id=np.arange(900) // 3 % 100)
    expected = as_dicts(Monitor("y", key="id").process(frame))
    busy = Monitor("y", key="id", max_memory="1MB").process(frame)
    assert busy["reason"].str.contains("more than 1 MB").sum() > 400
    monkeypatch.setattr("streamblr.monitor.fleet.IDLE_SECONDS", 0)
    monitor = Monitor("y", key="id", max_memory="1MB")
    found = [
        record for i in range(0, 450, 30) for record in as_dicts(monitor.process(frame[i : i + 30]))
    ]
    monitor.save(tmp_path / "state")
    monitor = Monitor.load(tmp_path / "state")
    found += [
        record
        for i in range(450, 900, 30)
        for record in as_dicts(monitor.process(frame[i : i + 30]))
    ]
    assert found == expected and len(monitor.models) == 100
    assert sum(not state.is_parked for state in monitor._engine._fleet.states.values()) < 50


def test_a_snapshot_holds_the_moment_it_was_made_while_rows_go_on(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": np.arange(6000) * 60 + 18 * 10**8, "x": rng.normal(size=6000)})
    frame = frame.assign(
        y=frame.x + rng.normal(size=6000), id=rng.integers(0, 50, 6000) + frame.index // 200
    )
    monitor = streamblr.Monitor(
        "y", lags=1, features="x", time="t", key="id", horizon=3, every="1h", alarms=True
    )
    monitor.process(frame[:3000])
    order, snapshot = list(monitor.models), monitor._engine.snapshot()
    later = monitor.process(frame[3000:3030])
    writer = threading.Thread(
        target=archive.write, args=(tmp_path / "state", snapshot, snapshot.monitor)
    )
    writer.start()
    later = pd.concat([later, monitor.process(frame[3030:])])
    writer.join()
    loaded = streamblr.Monitor.load(tmp_path / "state")
    assert list(loaded.models) == order
    assert loaded.process(frame[3000:]).compare(later).empty
