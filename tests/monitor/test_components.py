"""A new part of a key's state is one component, which everything else then knows."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression, Monitor
from streamblr.checkpoint import archive
from streamblr.checkpoint.model import ModelState
from streamblr.checkpoint.states import Checkpoint
from streamblr.monitor._loop import Component
from streamblr.monitor.components import COMPONENTS
from streamblr.monitor.engine import Engine

BYTES = 100_000


class Total(Component):
    """The sum of a key's readings."""

    name, may_park = "total", True

    def __init__(self, shared):
        self.sum = 0.0

    @staticmethod
    def merge(states, respell):
        return states[0]._replace(values=sum(state.values for state in states))

    def update(self, row):
        self.sum += row.given if row.is_present else 0

    def size(self):
        return BYTES

    def state(self):
        return ModelState(self.name, {}, [], {"sum": 1}, np.array([self.sum]))

    def load(self, state):
        self.sum = state.values[0]


@pytest.fixture(autouse=True)
def registered():
    COMPONENTS.append(Total)
    yield
    COMPONENTS.remove(Total)


def fed(keys, **options):
    monitor = Monitor("y", key="id", model=BayesianLinearRegression(), **options)
    monitor.process(pd.DataFrame({"id": list(keys), "y": np.arange(len(keys))}))
    return monitor


def totals(monitor):
    return {
        saved_key.key: saved_key.parts["total"].values[0]
        for saved_key in monitor._engine.checkpoint().keys
    }


def test_it_is_saved_and_pickled(tmp_path):
    fed("abab").save(tmp_path / "state")
    monitor = pickle.loads(pickle.dumps(Monitor.load(tmp_path / "state")))
    monitor.step({"id": "a", "y": 10})
    assert totals(monitor) == {"a": 12, "b": 4}


def test_it_is_merged(cli, tmp_path):
    fed("abab").save(tmp_path / "one")
    fed("cbb").save(tmp_path / "two")
    assert (
        cli("merge", tmp_path / "one", tmp_path / "two", "--output", tmp_path / "all").status == 0
    )
    assert totals(Monitor.load(tmp_path / "all")) == {"a": 2, "b": 7, "c": 0}


def test_it_is_split_and_joined_as_on_spark():
    monitor = fed("abcdabcd")
    parts = monitor._engine.checkpoint().split(lambda saved_key: ord(saved_key.key) % 3)
    stored = [archive.read("part", archive.to_bytes(part)) for part in parts.values()]
    joined = Monitor._over(Engine(Checkpoint.join(stored, "all")))
    assert totals(joined) == totals(monitor) and joined.scores == monitor.scores


def test_it_counts_towards_the_memory_and_is_parked(monkeypatch):
    keys = "abcdefghijklmnop"
    assert len(fed(keys, max_memory=10 * BYTES).models) == 9
    monkeypatch.setattr("streamblr.monitor.fleet.IDLE_SECONDS", 0)
    assert totals(fed(2 * keys, max_memory=10 * BYTES)) == {
        k: 2 * i + 16 for i, k in enumerate(keys)
    }


def test_a_merge_keeps_the_forecaster_of_a_key_that_one_file_has(cli, tmp_path):
    one, two = fed("ab" * 30, horizon=2), fed("bc" * 30, horizon=2)
    one.save(tmp_path / "one")
    two.save(tmp_path / "two")
    result = cli("merge", tmp_path / "one", tmp_path / "two", "--output", tmp_path / "all")
    assert "the forecaster of 1 key starts afresh" in result.err
    merged = Monitor.load(tmp_path / "all")
    assert merged.forecast("c").mean.tolist() == two.forecast("c").mean.tolist()
