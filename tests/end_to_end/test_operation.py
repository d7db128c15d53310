"""Restarts, limits, damage and forks."""

import json
import multiprocessing
import os
import resource
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

import streamblr
from streamblr.checkpoint.position import JournalPlace
from streamblr.io.readiness import READ, ready
from streamblr.io.sources.journal import Frame, Journal
from tests.support.command import records_in, wait_for


def test_time_when_nobody_listened_is_no_silence(broker, start, tmp_path):
    broker.start()
    output, events = tmp_path / "out.jsonl", tmp_path / "events.jsonl"
    flags = "--target", "y", "--time", "t", "--lag", 1, "--output", output, "--events", events
    for count, begins in (40, lambda: time.time() - 9000), (80, lambda: time.time() + 1):
        running = start(f"mqtt://{broker.address}/a", *flags, "--state", tmp_path / "state")
        running.says("subscribed")
        times = begins() + 10 * np.arange(40)
        broker.send(*(("a", json.dumps({"t": t, "y": np.sin(t)})) for t in times))
        wait_for(lambda: len(records_in(output)) == count)  # noqa: B023
        running.stop(signal.SIGTERM)
    assert not records_in(events)


def test_an_open_pipe_with_no_times_raises_a_silence_and_ends_it(start, tmp_path):
    output, events = tmp_path / "out.jsonl", tmp_path / "events.jsonl"
    flags = "--target", "y", "--lag", 1, "--output", output, "--events", events
    pipe = start("-", *flags, stdin=subprocess.PIPE).process.stdin
    while len(records_in(output)) < 80:
        os.write(pipe.fileno(), b'{"y": %f}\n' % time.time())
        time.sleep(0.05)
    assert wait_for(lambda: records_in(events))[0]["cause"] == "silent"
    os.write(pipe.fileno(), b'{"y": %f}\n' % time.time())
    wait_for(lambda: records_in(events)[0]["end"])


def test_forecasters_that_turn_out_large_keep_within_the_memory(tmp_path):
    monitor = streamblr.Monitor("y", key="k", time="t", lags=1, horizon="24h", max_memory="20MB")
    for minute, y in enumerate(np.random.default_rng(0).random((20, 40))):
        records = monitor.process(pd.DataFrame({"k": range(40), "t": 1.8e9 + 60 * minute, "y": y}))
    assert len(monitor.__getstate__()) < 22e6
    assert records["ahead_mean"].notna().any() and set(records["status"]) == {"learned"}


@pytest.mark.parametrize("byte", [0, 2, 5, 12])
def test_damage_in_a_journal_costs_one_frame_and_is_told(tmp_path, caplog, byte):
    journal = Journal(tmp_path, JournalPlace())
    for k in range(5):
        journal.append(Frame(k, lines=["a line"]))
    journal.close()
    (segment,) = tmp_path.glob("*.log")
    data = bytearray(segment.read_bytes())
    data[len(data) // 5 + byte] ^= 64
    segment.write_bytes(data)
    journal, place, firsts = Journal(tmp_path, JournalPlace()), JournalPlace(), []
    with caplog.at_level("INFO", "streamblr"):
        while found := journal.read(place):
            firsts, place = [*firsts, found[0].first], found[1]
    journal.close()
    assert firsts == [0, 2, 3, 4] and "is damaged" in caplog.text


@pytest.mark.parametrize("lost", [1, 5, 12])
def test_a_torn_last_frame_is_not_counted_and_the_journal_goes_on(tmp_path, lost):
    journal = Journal(tmp_path, JournalPlace())
    for k in range(3):
        journal.append(Frame(k, lines=["a line"]))
    journal.close()
    (segment,) = tmp_path.glob("*.log")
    segment.write_bytes(segment.read_bytes()[:-lost])
    journal, place, firsts = Journal(tmp_path, JournalPlace()), JournalPlace(), []
    journal.append(Frame(3, lines=["a line"]))
    while found := journal.read(place):
        firsts, place = [*firsts, found[0].first], found[1]
    journal.close()
    assert firsts == [0, 1, 3]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_in_the_middle_of_a_change_is_an_error_and_no_hang():
    def use():
        with pytest.raises(RuntimeError, match="forked"):
            model.learn_one(1.0)

    with (model := streamblr.Forecaster())._lock:
        (child := multiprocessing.get_context("fork").Process(target=use, daemon=True)).start()
    child.join(30)
    assert child.exitcode == 0


def test_a_high_descriptor_can_be_waited_for():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] <= 2000:
        pytest.skip("needs more descriptors")
    near, far = os.pipe()
    os.write(far, b"x")
    assert ready(os.dup2(near, 2000), READ, 0)
    for descriptor in near, far, 2000:
        os.close(descriptor)
