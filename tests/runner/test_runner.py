"""The runner on its own, with a source and a sink that it has never met."""

from unittest.mock import Mock

import pytest

import streamblr
from streamblr._errors import as_argument
from streamblr.checkpoint.position import Position
from streamblr.config.job import JobConfig
from streamblr.io.sinks.base import Sink
from streamblr.io.sources.journalled import JournalledSource, Transport
from streamblr.io.sources.pipe import LineStream
from streamblr.runner.building import build_job
from streamblr.runner.controls import Controls
from streamblr.runner.runner import Runner
from streamblr.runner.throttle import Throttle


class Script(Transport):
    name = "script"

    def __init__(self, lines):
        self.lines, self.connection = lines, LineStream(None)

    def receive(self):
        line, *self.lines = self.lines
        self.ended = not self.lines
        return self.connection.frame([line], last=self.ended)

    def close(self):
        return None


class Collected(list, Sink):
    def write(self, batch):
        self.extend(batch.records)


def test_monitors_share_a_source_and_each_has_its_own_sink_and_state(tmp_path):
    rows = [{"a": i % 5, "b": i * i % 7} for i in range(20)]
    lines = ["a,b", *(f"{row['a']},{row['b']}" for row in rows)]
    jobs = [
        build_job(JobConfig.of({"target": n, "state": tmp_path / n}), as_argument) for n in "ab"
    ]
    for job in jobs:
        job.sinks.append(Collected())
    Runner(JournalledSource(Script(lines), None, Position()), jobs, Controls()).run()
    for name, job in zip("ab", jobs, strict=True):
        alone = streamblr.Monitor(name)
        assert job.sinks[0] == [alone.step(row) for row in rows]
        assert streamblr.Monitor.load(tmp_path / name).scores.learned == 20


def test_a_thread_rests_for_the_others_share_of_each_turn(monkeypatch):
    clock, hurry = Mock(return_value=0.0), Mock()
    monkeypatch.setattr("streamblr.runner.throttle.time", Mock(thread_time=clock))
    throttle = Throttle(0.2, hurry)
    for now in 0.001, 0.01, 0.011, 0.03:
        clock.return_value = now
        throttle.give_way()
    assert [call.args[0] for call in hurry.wait.mock_calls] == pytest.approx([0.04, 0.08])
