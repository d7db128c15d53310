"""The pipeline on its own, with a source and a sink that it has never met."""

from unittest.mock import Mock

import pytest

import streamblr
from streamblr.io.formats.reader import Hints
from streamblr.io.sinks.base import Sink
from streamblr.io.sources.journalled import JournalledSource, Transport
from streamblr.io.sources.pipe import Connection
from streamblr.runner.job import Watch
from streamblr.runner.runner import Pipeline
from streamblr.runner.throttle import Turns


class Script(Transport):
    name = "script"

    def __init__(self, lines):
        self.lines, self.connection = lines, Connection(None)

    def receive(self):
        line, *self.lines = self.lines
        self.ended = not self.lines
        return self.connection.frame([line], last=self.ended)

    def close(self):
        return None


class Collected(list, Sink):
    def write(self, records):
        self.extend(records)


def test_monitors_share_a_source_and_each_has_its_own_sink_and_state(tmp_path):
    rows = [{"a": i % 5, "b": i * i % 7} for i in range(20)]
    lines = ["a,b", *(f"{row['a']},{row['b']}" for row in rows)]
    watches = [
        Watch(streamblr.Monitor(name)._core, [Collected()], tmp_path / name) for name in "ab"
    ]
    Pipeline(JournalledSource(Script(lines), None, {}, print), Hints("a"), watches).run()
    for name, watch in zip("ab", watches, strict=True):
        alone = streamblr.Monitor(name)
        assert watch.sinks[0] == [alone.step(row) for row in rows]
        assert streamblr.Monitor.load(tmp_path / name).scores.learned == 20


def test_a_thread_rests_for_the_others_share_of_each_turn(monkeypatch):
    clock, hurry = Mock(return_value=0.0), Mock()
    monkeypatch.setattr("streamblr.runner.throttle.time", Mock(thread_time=clock))
    turns = Turns(0.2, hurry)
    for now in 0.001, 0.01, 0.011, 0.03:
        clock.return_value = now
        turns.give_way()
    assert [call.args[0] for call in hurry.wait.mock_calls] == pytest.approx([0.04, 0.08])
