"""The store gives back what it was given, within its bounds; and a watch learns again from it."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor
from streamblr.config.job import JobConfig
from streamblr.io.formats.frames import read_frame
from streamblr.io.formats.schema import SourceTraits
from streamblr.io.sources.base import Stream
from streamblr.service.answers import Answer, Answerer
from streamblr.service.overview import Overview
from streamblr.service.status import JobStatus
from streamblr.service.store import Store, events, readings
from tests.support import stored_cases
from tests.support.command import STREAMBLR
from tests.support.servers import Receiver


class Fed:
    """A watch with no source, whose rows are given by hand."""

    def __init__(self, folder, **options):
        columns = {"name": "a", "source": "-", "target": "y", "time": "t", "key": "id"}
        config = JobConfig.of(columns | options).changed({"state": folder / "a.state"})
        self.store = Store.open(folder)
        self.status = JobStatus(config, self.store, None)
        self.job, self._stream = self.status.start(), Stream()
        self.overview = Overview(lambda: {"a": self.status}, self.store, list)

    def feed(self, frame, at_once=1000):
        table = read_frame(frame)[1]
        self.job.study(table, self._stream, SourceTraits())
        self.job.open()
        for start in range(0, table.size, at_once):
            self.job.handle(table.part(start, start + at_once), range(start, start + at_once))
            self.store.write(["a"])

    def save(self):
        self.job.save(lambda position: position)


def fleet(keys, rounds, seed=0):
    rows = np.arange(keys * rounds)
    y = np.random.default_rng(seed).normal(20, 1, len(rows)).round(2)
    return pd.DataFrame(
        {"t": 1.8e9 + 60 * (rows // keys), "id": [f"d{k}" for k in rows % keys], "y": y}
    )


def values_of(parts):
    return np.concatenate([rows.signal(None)[1] for rows in parts]).tolist()


def test_an_events_chart_outlives_its_readings_in_a_fleet_and_the_size_is_bounded(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(readings, "MOST_LATEST", 1_600_000)
    frame = fleet(300, 400)
    frame.loc[(frame["id"] == "d7") & (frame.index // 300 == 100), "y"] = 99
    fed = Fed(tmp_path, features=[], above=90)
    fed.feed(frame)
    fed.save()
    fed.store.close()
    with closing(Store.peek(tmp_path, checks=True)) as store:
        found = store.events.ended(["a"], 0, ["d7:", "limit"], 0, 10)[0]
        wanted = frame["y"][frame["id"] == "d7"].tolist()
        assert values_of(store.readings.around(*found)) == wanted[40:131]
        latest = values_of(store.readings.latest("a", "d7"))
        assert 30 < len(latest) < 150 and latest == wanted[-len(latest) :]
    assert (tmp_path / "store.sqlite").stat().st_size < 2_500_000


def test_only_the_latest_ended_events_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MOST_ENDED", 5)
    fed, frame = Fed(tmp_path, features=[], above=90), fleet(1, 250)
    frame.loc[::20, "y"] = 99
    for start in range(0, 250, 20):
        fed.feed(frame[start : start + 20])
        fed.save()
    fed.save()
    kept = fed.store.events.ended(["a"], 0, [], 0, 100)[0]
    assert sorted(event.state.start for event in kept) == frame["t"][::20].tolist()[-6:-1]


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_come_again_after_a_crash_change_nothing(tmp_path, seed):
    rng, frame = np.random.default_rng(seed), fleet(5, 200, seed)
    frame["kind"] = rng.choice(["a", "b"], len(frame))
    frame.loc[rng.integers(0, len(frame), 25), "y"] = 99
    options = {"features": [], "categories": ["kind"], "above": 90}
    saved, crashed = np.sort(rng.integers(1, len(frame), 2))

    def outcome(fed):
        found = fed.store.events.ended(["a"], 0, [], 0, 1000)[0] + fed.overview.open_events()
        pasts = [rows.past() for rows in fed.store.readings.up_to("a", len(frame))]
        limits = sorted(
            (e.id, e.state.key, e.state.start, e.is_open) for e in found if e.state.cause == "limit"
        )
        return limits, [list(np.concatenate([p.columns[n] for p in pasts])) for n in ("y", "kind")]

    for name in "whole", "broken":
        (tmp_path / name).mkdir()
    whole, broken = Fed(tmp_path / "whole", **options), Fed(tmp_path / "broken", **options)
    whole.feed(frame)
    broken.feed(frame[:saved], 37)
    broken.save()
    broken.feed(frame[saved:crashed], 37)
    known = {event.id for event in broken.overview.open_events()}
    broken.store.close()
    broken = Fed(tmp_path / "broken", **options)
    broken.job.open()
    assert {event.id for event in broken.overview.open_events()} == known
    broken.feed(frame[saved:], 53)
    assert outcome(broken) == outcome(whole)
    assert outcome(broken)[1] == [frame["y"].tolist(), frame["kind"].tolist()]


def test_a_thousand_events_are_acknowledged_in_one_transaction(tmp_path):
    fed, statements = Fed(tmp_path, features=[], above=0), []
    fed.feed(fleet(1000, 1))
    with fed.store._database.transaction() as connection:
        connection.set_trace_callback(lambda statement: statements.append(statement[:6]))
    Answerer(fed.overview, fed.store).answer(Answer("ack", "a"))
    assert statements == ["BEGIN ", "REPLAC", "COMMIT"]
    fed.store.close()
    assert [e.answer for e in Store.peek(tmp_path).events.all_open(["a"])] == ["ack"] * 1000


def test_learning_again_loses_no_key(tmp_path, monkeypatch):
    """One has a slash in a part, and the readings of another are no longer stored."""
    monkeypatch.setattr(readings, "MOST_LATEST", 2_000_000)
    frame = pd.concat([fleet(1, 50).assign(id="gone", y=99.0), fleet(12, 2500)], ignore_index=True)
    frame = frame.assign(site="plant/east", x=frame.index % 7, z=frame.index % 5)
    options = {"key": ["site", "id"], "above": 90}
    fed = Fed(tmp_path, features=["x", "z"], **options)
    fed.feed(frame)
    fed.save()
    keys = fed.status.keys
    fed.store.close()
    for _ in range(2):
        fed = Fed(tmp_path, features=["x"], **options)
        assert fed.status.keys == keys
        fed.feed(frame[-12:].assign(t=frame["t"].max() + 60))
        fed.save()
        assert [event.state.key for event in fed.overview.open_events()] == ["plant/east/gone"]
        fed.store.close()
    assert list(Monitor.load(tmp_path / "a.state").models) == keys


def test_an_older_folder_keeps_its_events_answers_and_readings(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v3/service", folder := tmp_path / "state")
    with closing(sqlite3.connect(folder / "outbox.sqlite")) as outbox, outbox:
        marks = [(b'["boiler",null]', 4e9), (b'["boiler",null,2,540.0]', 4e9)]
        outbox.executemany("INSERT INTO marks VALUES (?, ?)", marks)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    for opening in Store.peek, Store.open, Store.open:
        with closing(opening(folder)) as store:
            (event,) = store.events.all_open(["boiler"])
            assert (event.state.cause, event.answer) == ("limit", "ack")
            assert store.mutes.until("boiler", None)
            y = values_of(store.readings.latest("boiler", None))
            assert y == [stored_cases.Y[k] + 5000 * (k == 9) for k in range(12)]
        if opening == Store.peek:
            assert before == {path.name: path.read_bytes() for path in folder.iterdir()}
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["boiler.state", "store.sqlite"]


def test_a_damaged_store_is_named(tmp_path):
    with Receiver() as receiver:
        stored_cases.serve(tmp_path, receiver.url, 5)
        receiver.shutdown()
    (tmp_path / "state/store.sqlite").write_bytes(b"nonsense" * 1000)
    for flags in [], ["--check"]:
        command = [*STREAMBLR, "serve", "plant.toml", *flags]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode and "store.sqlite is damaged" in result.stderr
