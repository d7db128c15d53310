"""A tabular model in a monitor, and behind the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import streamblr
from streamblr import Monitor, TabularRegression
from tests.support.command import call
from tests.tabular.tables import shops

ROWS, Y, _ = shops(600)
TABLE = pd.DataFrame(ROWS).assign(y=Y)
FLAGS = "--target", "y", "--model", "tabular"


def test_a_monitor_gives_it_the_raw_rows():
    monitor = Monitor("y", features=list(ROWS[0]), model=TabularRegression())
    found = [monitor.step(x | {"y": y}).mean for x, y in zip(ROWS, Y, strict=True)]
    expected = TabularRegression().predict_learn_many(pd.DataFrame(ROWS), Y).mean
    np.testing.assert_allclose(found[5:], expected[5:], atol=1e-9)


def test_each_key_gets_its_own():
    monitor = Monitor("y", features=["size", "age"], key="kind", model=TabularRegression())
    monitor.process(TABLE)
    x = {"size": 0, "age": 1.5}
    found = {key: model.predict_one(x) for key, model in monitor.models.items()}
    assert found == pytest.approx({"bakery": 1, "garage": 1.5, "florist": 0}, abs=0.3)


def test_a_run_in_two_goes_is_the_run_in_one(capfd, tmp_path):
    feed, state = tmp_path / "shops.csv", tmp_path / "state"
    TABLE.to_csv(feed, index=False)
    whole = call(capfd, "run", feed, *FLAGS).out.splitlines()
    lines = feed.read_text().splitlines(True)
    found = []
    for stop in 400, None:
        feed.write_text("".join(lines[:stop]))
        found += call(capfd, "run", feed, *FLAGS, "--state", state).out.splitlines()
    assert found == whole
    means = np.array([json.loads(line)["mean"] for line in whole[300:]])
    assert np.std(means - Y[300:]) < 0.4
    assert isinstance(streamblr.load(state), TabularRegression)
    assert "kind" in call(capfd, "inspect", state).out
