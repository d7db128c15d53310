"""`step` has a quick way for plain dicts. Any other mapping takes the general one."""

from datetime import datetime, timedelta
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor

START = datetime(2024, 1, 1)
TIMES = {
    "text": lambda k: (START + timedelta(hours=k)).isoformat(),
    "datetimes": lambda k: START + timedelta(hours=k),
    "Unix": lambda k: 1_698_000_000 + 3600 * k,
    "counts": lambda k: 3600.0 * k,
}
JOBS = {
    "plain": {"features": ["x"]},
    "every column": {"time": "t", "key": "id"},
    "lags": {"time": "t", "key": "id", "features": ["x", "sky"], "lags": [1], "seasons": ["1d"]},
    "alarms": {"time": "t", "features": ["x"], "alarms": True, "above": 8, "dedupe": "1s"},
    "horizon": {"time": "t", "features": [], "horizon": "6h"},
    "two keys": {"time": "t", "key": ["id", "sky"], "features": ["x"]},
    "a zone": {"time": "t", "features": ["x"], "seasons": ["1d"], "tz": "Europe/Paris"},
    "a machine": {"target": ["x", "y"], "time": "t", "key": "id"},
}
ODD_CELLS = [None, np.nan, "", "jam", "1.5", 7, True, 9999.0, 1e300, np.float32(2), [1], {"a": 1}]


def rows(time_of, seed):
    rng = np.random.default_rng(seed)
    for k in range(500):
        x, sky = rng.normal(), ["sun", "rain"][rng.integers(2)]
        row = {"t": time_of(k), "id": [1, "b"][rng.integers(2)], "x": x, "sky": sky}
        row["y"] = 2 * x + rng.normal() + 10 * (400 < k < 420)
        name, chance = list(row)[rng.integers(5)], rng.random() if k > 10 else 1
        if chance < 0.1:
            row[name] = ODD_CELLS[rng.integers(len(ODD_CELLS))]
        elif chance < 0.15:
            del row[name]
        elif chance < 0.18:
            row[name.upper()] = row.pop(name)
        yield row


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("job", JOBS)
def test_both_ways_give_the_same(job, time, monkeypatch):
    quick, general = (Monitor(**{"target": "y"} | JOBS[job]) for _ in range(2))
    calls, of_row = [], quick._engine._intake.of_row
    monkeypatch.setattr(
        quick._engine._intake, "of_row", lambda row: calls.append(row) or of_row(row)
    )
    for row in rows(TIMES[time], len(job + time)):
        assert quick.step(row) == general.step(MappingProxyType(row))
    assert quick.scores == general.scores and list(quick.events) == list(general.events)
    assert len(calls) < 120


def test_frames_and_steps_may_take_turns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["x", "y"])
    monitor, means = Monitor("y"), []
    for start in range(0, 120, 20):
        means += [monitor.step(row).mean for row in frame[start : start + 10].to_dict("records")]
        means += monitor.process(frame[start + 10 : start + 20])["mean"].tolist()
    assert means[1:] == Monitor("y").process(frame)["mean"].tolist()[1:]


def test_a_row_with_no_time_is_not_learned_when_the_first_rows_are_replayed():
    monitor = Monitor("y", time="t", features=[], seasons=["1d"])
    for k in range(40):
        y = 9999.0 if k == 0 else 20 + np.sin(k)
        monitor.step({"t": "soon" if k == 3 else TIMES["text"](k), "y": y})
    assert monitor.models[None].trust.n == 38
