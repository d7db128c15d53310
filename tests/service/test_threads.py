"""The publisher and the dashboard read a monitor while a feed changes it."""

import sys
import threading
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from streamblr import Monitor
from streamblr.config.job import JobConfig
from streamblr.io.formats.frames import read_frame
from streamblr.io.formats.schema import SourceTraits
from streamblr.io.sources.base import Stream
from streamblr.service.overview import Overview
from streamblr.service.publisher import Publisher
from streamblr.service.status import JobStatus
from streamblr.service.store import Store

ROWS, HORIZON = 2500, 6
OPTIONS = {"target": "y", "time": "t", "lags": 1, "horizon": HORIZON, "every": 60}


@pytest.fixture(autouse=True)
def quick_switches():
    former = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(former)


def test_each_published_forecast_is_that_of_one_moment(tmp_path, monkeypatch):
    y = np.random.default_rng(0).normal(size=ROWS).cumsum()
    frame = pd.DataFrame({"t": 60.0 * np.arange(ROWS), "y": y})
    alone, expected = Monitor(**OPTIONS), {}
    for row in frame.to_dict("records"):
        alone.step(row)
        expected[row["t"] + 60] = alone.forecast().mean.tolist()

    published = []

    def send(topic, payload, **_):
        published.extend([payload] if topic.endswith("/horizon") else [])

    connection = mock.Mock(send=send, settle=set)
    monkeypatch.setattr("streamblr.service.publisher.Connection", lambda *_: connection)
    monkeypatch.setattr("streamblr.service.publisher.POLL_SECONDS", 1e-6)
    monkeypatch.setattr("streamblr.service.publisher._SHARE_OF_TIME", 1)
    config = JobConfig.of(OPTIONS | {"source": "-", "name": "a", "publish": "mqtt://localhost/out"})
    store = Store.peek(tmp_path)
    status = JobStatus(config.changed({"state": tmp_path / "a.state"}), store, None)
    job, table, stream = status.start(), read_frame(frame)[1], Stream()
    publisher = Publisher(status.broker, store, Overview(dict, store, list), mock.Mock())
    publisher.jobs = [status]
    publisher.thread.start()
    job.study(table, stream, SourceTraits())
    for start in range(0, ROWS, 5):
        job.handle(table.part(start, start + 5), range(start, start + 5))
        time.sleep(1e-4)  # as a feed waits for its source
    publisher.stop()
    publisher.thread.join()
    assert len(published) > 20
    for forecast in published:
        assert forecast["mean"] == expected[forecast["time"][0]]


def test_a_save_beside_a_learning_thread_holds_one_moment(tmp_path):
    monitor, done = Monitor("y", key="id", lags=1, alarms=True), threading.Event()

    def feed():
        while not done.is_set():
            monitor.process(pd.DataFrame({"id": np.arange(200) % 50, "y": np.arange(200.0) % 7}))

    (thread := threading.Thread(target=feed)).start()
    try:
        for _ in range(10):
            monitor.save(tmp_path / "state")
            saved = Monitor.load(tmp_path / "state")
            assert (
                sum(saved._engine.view(key).learned for key in saved.models) == saved.scores.learned
            )
    finally:
        done.set()
        thread.join()
