"""The service as a process, with a real broker, a receiver of notifications and promtool."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from unittest import mock

import pytest

import streamblr
from streamblr.config.job import JobConfig
from streamblr.io.sinks.encoding import read_records
from streamblr.service.status import JobStatus
from tests.support.command import records_in, wait_for
from tests.support.service import QUIET, SECRET, metric, readings, reload, scrape, send, watch


def test_a_fault_is_told_once_by_each_way_through_kills(
    broker, subscriber, receiver, config, serve, tmp_path
):
    ways = {"publish": f"mqtt://{broker.address}/streamblr", "notify": [receiver.url + "/${TOKEN}"]}
    settings = {"source": f"mqtt://{broker.address}/#", "time": "t", "key": "topic", "lags": [1]}
    config(
        watch("boiler", broker, horizon="30m", above=25, **settings | ways), metrics="127.0.0.1:0"
    )
    values = QUIET[:700]
    running = serve()
    send(broker, values[:400])
    readings(tmp_path, "boiler", 100)
    running.stop(signal.SIGKILL)
    send(broker, values[400:], 400)
    running = serve()
    readings(tmp_path, "boiler", 700)
    assert metric(running, "open_events", watch="boiler", cause="stuck") == 0

    send(broker, [20.05] * 20, 700)
    wait_for(lambda: receiver.notes and metric(running, "undelivered_events") == 0)
    running.stop(signal.SIGKILL)  # it has not saved, so the fault will be raised again
    running = serve()
    wait_for(lambda: metric(running, "open_events", watch="boiler", cause="stuck") == 1)
    wait_for(lambda: metric(running, "value", key="plant/boiler") == 20.05)
    assert metric(running, "rows_total", status="skipped") == 1  # none is its own output
    assert 0.9 < metric(running, "coverage_ratio") < 1
    text = scrape(running)
    if promtool := shutil.which("promtool"):
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    device = "streamblr/boiler/plant%2Fboiler"
    wait_for(lambda: subscriber.on(f"{device}/forecast")[-1]["open"] == ["stuck"])
    assert running.stop(signal.SIGTERM) == 0

    assert [note["title"] for note in receiver.notes] == ["boiler: stuck"]
    assert receiver.notes[0]["path"] == f"/{SECRET}"
    assert [event["event_type"] for event in subscriber.on(f"{device}/event")] == ["stuck"]
    assert readings(tmp_path, "boiler", 0) == values + [20.05] * 20
    wait_for(lambda: subscriber.on("streamblr/availability") == ["online", "offline"] * 3)
    saved = streamblr.Monitor.load(tmp_path / "state/boiler.state")
    last, total = subscriber.on(f"{device}/forecast")[-1], saved.forecast().total()
    assert (last["total"], last["total_lower"]) == pytest.approx((total.mean, total.interval()[0]))
    assert subscriber.on(f"{device}/horizon")[-1]["mean"] == pytest.approx(saved.forecast().mean)
    assert last.items() >= records_in(tmp_path / "boiler.jsonl")[-1].items()

    running = serve()
    send(broker, QUIET[700:740], 720)
    wait_for(lambda: len(receiver.notes) == len(subscriber.on(f"{device}/event")) == 2)
    assert running.stop(signal.SIGTERM) == 0
    assert receiver.notes[1]["title"] == "boiler: stuck is over"
    assert subscriber.on(f"{device}/event")[1]["event_type"] == "over"
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in data for data in [*kept, text.encode()])


def test_discovery_points_at_what_is_published(broker, subscriber, config, serve):
    publish = f"mqtt://{broker.address}/out"
    keys = {"key": "id", "time": "t", "lags": [1], "horizon": 3, "alarms": True, "listed_keys": 2}
    config(watch("hot #1", broker, publish=publish, **keys), metrics=0)
    names = ['a/+"#\n\x00', "{{ 7 * 7 }} é", "third"]
    running = serve()
    rows = ({"id": n, "t": k, "y": f"{y} °C"} for k, y in enumerate(QUIET[:40]) for n in names)
    broker.send(*(("plant/x", json.dumps(row)) for row in rows))
    wait_for(lambda: sum(m["time"] == 39 for m in subscriber.on("out/+/+/forecast")) == 3)
    configs = {t: text for t, text in subscriber.messages if t.endswith("/config")}
    configs = {t: json.loads(text) for t, text in configs.items() if text}
    assert len(configs) == len({entity["unique_id"] for entity in configs.values()}) == 2 * 7, (
        "a temperature has no total"
    )
    for topic, entity in configs.items():
        assert re.fullmatch(
            r"homeassistant/(binary_sensor|sensor|event)(/[\w-]+){2}/config", topic, re.A
        )
        assert all(
            subscriber.on(status["topic"])[-1] == "online" for status in entity["availability"]
        )
        for field in re.findall(r"value_json\.(\w+)", entity.get("value_template", "")):
            assert subscriber.on(entity["state_topic"])[-1][field] is not None
        assert entity["name"] != "Forecast" or (
            entity["unit_of_measurement"],
            entity["device_class"],
        ) == (
            "°C",
            "temperature",
        )
        assert "state_class" not in entity
    assert metric(running, "keys", watch="hot #1") == 3
    assert scrape(running).count("streamblr_value{") == 2


def test_a_dead_receiver_holds_nothing_up_and_a_storm_waits_as_one_digest(
    broker, receiver, config, serve, tmp_path
):
    broker.start()
    receiver.status = 500
    receiver.awake.clear()
    keys = {"key": "topic", "time": "t", "features": [], "above": 25, "notify": receiver.url}
    config(watch("a", broker, **keys), watch("b", broker, **keys), metrics=0)
    running = serve()
    broker.send(*((f"plant/@everyone{k}", '{"t": 1800000000, "y": 30}') for k in range(200)))
    wait_for(lambda: receiver.tries)
    send(broker, QUIET[:50])
    readings(tmp_path, "b", 250)  # while the receiver hangs
    receiver.awake.set()
    running.says("cannot notify")
    assert metric(running, "undelivered_events", watch="a") == 200
    running.stop(signal.SIGKILL)
    receiver.status = 200
    running = serve()
    wait_for(lambda: receiver.notes)
    assert running.stop(signal.SIGTERM) == 0
    (note,) = receiver.notes
    assert note["title"] == "2 watches: 400 limit" and note["message"].endswith("and 390 more")
    assert "@everyone" not in note["message"]


def test_an_outage_is_not_blamed_on_a_sensor(broker, config, serve, tmp_path):
    broker.start()
    config(watch("a", broker, time="t", events="events.jsonl"))
    running = serve()
    rows = ({"t": 1_800_000_000 + k / 10, "y": y} for k, y in enumerate(QUIET[:200]))
    broker.send(*(("plant/a", json.dumps(row)) for row in rows))
    readings(tmp_path, "a", 200)
    broker.stop()
    running.says("reconnecting")
    time.sleep(3)
    assert not records_in(tmp_path / "events.jsonl")


def test_receivers_hear_of_a_watch_that_gets_nothing(broker, receiver, config, serve, monkeypatch):
    broker.start()
    config(watch("a", broker, target="misspelt", notify=receiver.url))
    serve()
    send(broker, QUIET[:600])
    assert "no row has had all its columns" in wait_for(lambda: receiver.notes)[0]["message"]

    outbox, clock = mock.Mock(), [0.0]
    monkeypatch.setattr("streamblr.service.status.time", mock.Mock(monotonic=lambda: clock[0]))
    served = JobStatus(JobConfig.of({"source": "-", "target": "y"}), mock.Mock(outbox=outbox), None)
    for clock[0], served.runner in (
        (59, None),
        (61, None),
        (70, None),
        (80, mock.Mock(**{"source.outage.return_value": None})),
    ):
        served.tell_of_trouble()
    told = [call.args[1].split(";")[0] for call in outbox.add_message.call_args_list]
    assert told == ["its source cannot be reached", "it is working again"]


def test_a_failed_watch_stops_no_other_and_catches_up(broker, config, serve, tmp_path):
    broker.start()
    missing = {"name": "gone", "source": "gone.csv", "target": "y"}
    good, bad = watch("good", broker), watch("bad", broker)
    config(good, bad, missing, metrics=0, save_every=0.05)
    running = serve()
    send(broker, QUIET[:100])
    readings(tmp_path, "bad", 100)
    assert running.stop(signal.SIGTERM) == 0

    config(good, bad | {"output": "/dev/full"}, missing, metrics=0, save_every=0.05)
    for first in 100, 200:  # the journal keeps its rows through saves and a restart
        running = serve("serving")
        send(broker, QUIET[first : first + 100], first)
        running.says("bad has failed")
        readings(tmp_path, "good", first + 100)
        ups = [metric(running, "up", watch=name) for name in ("good", "bad", "gone")]
        assert ups == [1, 0, 0]
        assert first == 200 or running.stop(signal.SIGTERM) == 0
    config(good, bad, metrics=0, save_every=0.05)
    reload(running)
    send(broker, QUIET[300:400], 300)
    assert readings(tmp_path, "bad", 400) == readings(tmp_path, "good", 400) == QUIET[:400]
    assert running.stop(signal.SIGTERM) == 0
    assert records_in(tmp_path / "bad.jsonl") == records_in(tmp_path / "good.jsonl")
    assert not list((tmp_path / "state").glob("*.journal"))


def test_a_reload_adds_watches_and_features_on_the_same_connection(broker, config, serve, tmp_path):
    broker.start()
    first = watch("first", broker, lags=[1], model="exact")
    config(first)
    running = serve()
    send(broker, QUIET[:100])
    readings(tmp_path, "first", 100)
    config(first | {"features": ["x"]}, watch("second", broker, features=["x"]))
    reload(running)
    wait_for((tmp_path / "state/second.state").exists)
    send(broker, QUIET[100:200], 100)
    assert readings(tmp_path, "second", 100) == QUIET[100:200]
    for times, change in enumerate([{"lags": [2]}, {"target": "z"}, {"level": 2}], 1):
        config(first | {"features": ["x"]} | change)
        running.process.send_signal(signal.SIGHUP)
        running.says("not reloaded", times)
        assert re.search(
            rf"'first'.*{next(iter(change))}", running.log.read_text().splitlines()[-1]
        )
    send(broker, QUIET[200:210], 200)
    readings(tmp_path, "second", 110)
    assert running.stop(signal.SIGTERM) == 0
    assert running.log.read_text().count("subscribed") == 1
    posterior = streamblr.load(tmp_path / "state/first.state").posterior
    assert (posterior.n, posterior.names) == (209, ("intercept", "y_lag1", "x"))


def test_kills_among_frequent_saves_cost_no_watch_a_reading(broker, config, serve, tmp_path):
    broker.start()
    config(
        *(watch(name, broker, time="t", lags=[1], alarms=True) for name in "abc"), save_every=0.01
    )
    for first in range(0, 1500, 500):
        running = serve()
        send(broker, QUIET[first : first + 500], first)
        readings(tmp_path, "a", first + 1)
        running.stop(signal.SIGKILL)
    running = serve()
    assert all(readings(tmp_path, name, 1500) == QUIET[:1500] for name in "abc")
    assert running.stop(signal.SIGTERM) == 0
    assert streamblr.Monitor.load(tmp_path / "state/c.state").scores.rows == 1500


def test_it_waits_for_a_broker_that_wants_a_password(broker, config, serve, tmp_path):
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "ann", SECRET], check=True)
    address = f"mqtt://ann:${{TOKEN}}@{broker.address}"
    config(watch("a", broker, source=f"{address}/plant/#", publish=f"{address}/out"))
    running = serve("will keep trying")
    broker.start(f"password_file {passwords}")
    running.says("subscribed")
    running.says("publishing to")
    broker.send(("plant/y", "1.5"), auth={"username": "ann", "password": SECRET})
    assert readings(tmp_path, "a", 1) == [1.5]
    assert running.stop(signal.SIGTERM) == 0
    kept = [running.log, *(path for path in (tmp_path / "state").rglob("*") if path.is_file())]
    assert not any(SECRET.encode() in path.read_bytes() for path in kept)


def test_watches_with_and_without_keys_share_bare_values(broker, config, serve, tmp_path):
    broker.start()
    config(watch("each", broker, key="topic"), watch("one", broker, target="plant/b/y"))
    running = serve()
    broker.send(("plant/a/y", "1"), ("plant/b/y", "2"))
    assert readings(tmp_path, "each", 2) == [1, 2] and readings(tmp_path, "one", 2) == [None, 2]
    assert running.stop(signal.SIGTERM) == 0
    assert list(streamblr.load(tmp_path / "state/each.state")) == ["plant/a", "plant/b"]


def test_a_renamed_watch_wipes_no_file_and_strands_no_notice(
    broker, receiver, config, serve, tmp_path
):
    broker.start()
    receiver.status = 500
    old = watch("a", broker, time="t", above=25, notify=receiver.url)
    config(old)
    running = serve()
    send(broker, [30])
    running.says("cannot notify receiver 1 of a")
    config(old | {"name": "b"})
    reload(running)
    running.says("starts afresh")
    receiver.status = 200
    assert wait_for(lambda: receiver.notes)[0]["title"] == "a: limit"
    assert readings(tmp_path, "a.old1", 1) == [30]


def test_rotated_files_stay_whole_through_a_reload_and_a_kill(broker, config, serve, tmp_path):
    broker.start()
    records, events = tmp_path / "a.csv", tmp_path / "events.jsonl"
    config(watch("a", broker, time="t", above=25, output=records.name, events=events.name))

    def rows_after(values, first):
        send(broker, values, first)
        wait_for(lambda: records.exists() and f"\n{first + len(values)}," in records.read_text())
        return [record.row for record in read_records(records)]

    running = serve()
    rows_after([30, *QUIET[:19]], 0)
    records.rename(tmp_path / "a.1.csv")
    reload(running)
    wait_for(records.exists)
    assert rows_after(QUIET[:5], 20) == list(range(21, 26))
    for path in records, events:
        os.truncate(path, 0)
    assert rows_after([31, 31], 25) == [26, 27]
    assert [event["observed"] for event in wait_for(lambda: records_in(events))] == [31]
    running.stop(signal.SIGKILL)
    running = serve()
    assert rows_after([31], 27) == [26, 27, 28] and "not come again" not in running.log.read_text()
