"""Receivers and brokers that refuse things, and a disk that fills."""

import json
import resource
import signal
import sys

import pytest

from streamblr.io.sources.mqtt_session import parse_address
from streamblr.service.connection import Connection
from tests.support.command import wait_for
from tests.support.servers import Subscriber
from tests.support.service import QUIET, metric, readings, reload, send, watch

OPEN = "allow_anonymous true"


def publishing(broker, name="a", **keys):
    settings = {"publish": f"mqtt://{broker.address}/out", "time": "t", "lags": [1], "above": 25}
    return watch(name, broker, **settings | keys)


def retained(broker):
    """All that a new subscriber gets."""
    late = Subscriber(broker)
    broker.send(("end", "end"))
    wait_for(lambda: late.on("end"))
    late.client.disconnect()
    return {topic: text for topic, text in late.messages if topic != "end"}


def test_a_long_digest_is_cut_and_a_target_that_is_down_waits(broker, receiver, config, serve):
    broker.start()
    receiver.longest, url = 500, receiver.url.replace("json", "ntfy") + "/good/bad?mode=private"
    config(watch("a", broker, key="topic", features=[], above=25, notify=url))
    running = serve()
    broker.send(*((f"plant/{k}", '{"y": 30}') for k in range(30)))
    running.says("cannot notify target 1 of receiver 1 of a")
    wait_for(lambda: receiver.notes)
    running.stop(signal.SIGTERM)
    receiver.refused_topic = "another"
    serve()
    wait_for(lambda: len(receiver.notes) > 1)
    told = [(note["topic"], note["title"]) for note in receiver.notes]
    assert told == [("good", "a: 30 limit"), ("bad", "a: 30 limit")]


def test_a_dead_devices_problem_shows_after_a_restart(broker, subscriber, config, serve, tmp_path):
    config(publishing(broker))
    running = serve()
    send(broker, [20, 30])
    wait_for(lambda: subscriber.on("out/a/event"))
    running.stop(signal.SIGTERM)
    broker.send(("out/a/forecast", '{"open": []}'), retain=True)
    serve()
    wait_for(lambda: json.loads(retained(broker)["out/a/forecast"])["open"] == ["limit"])


def test_a_refusal_to_publish_is_reported(broker, config, serve, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite plant/#\n")
    broker.start(OPEN, f"acl_file {tmp_path}/acl")
    config(publishing(broker), metrics=0)
    running = serve()
    running.says("Not authorized")
    wait_for(lambda: metric(running, "up") == 0)


def test_a_brokers_limits_cost_only_what_passes_them(broker, config, serve):
    limits = "max_packet_size 2000", "retain_available false", "clientid_prefixes mine"
    broker.start(OPEN, *limits)
    subscriber = Subscriber(broker, client_id="mine-test")
    config(publishing(broker, horizon=200))
    running = serve(STREAMBLR_MQTT_CLIENT_ID="mine")
    running.says("forbids retained")
    for k, y in enumerate([*QUIET[:40], 30]):
        subscriber.client.publish("plant/a", json.dumps({"t": 1.8e9 + 60 * k, "y": y}), 1)
    running.says("up to 2,000 bytes, so out/a/horizon is not sent")
    wait_for(lambda: subscriber.on("out/a/event") and subscriber.on("out/a/forecast"))
    assert subscriber.on("out/availability") in ([], ["online"])
    subscriber.client.disconnect()


def test_a_removed_watch_leaves_nothing_at_the_broker(broker, subscriber, config, serve):
    other = watch("b", broker, source=f"mqtt://{broker.address}/other/#")
    config(publishing(broker), other)
    running = serve()
    running.says("subscribed", 2)
    send(broker, QUIET[:5])
    wait_for(lambda: subscriber.on("out/a/forecast"))
    config(other)
    reload(running)
    running.says("has been ended")
    assert list(retained(broker)) == ["out/availability"]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")
def test_a_full_disk_is_told_and_outlived(receiver, config, serve, tmp_path):
    (feed := tmp_path / "in.csv").write_text("y\n1\n2\n")
    settings = {"name": "a", "source": "in.csv", "follow": True, "target": "y", "lags": [1]}
    config(settings | {"output": "a.jsonl", "notify": receiver.url})
    running = serve("serving")
    readings(tmp_path, "a", 2)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    with feed.open("a") as file:
        file.write("3\n")
    wait_for(lambda: receiver.notes)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: len(receiver.notes) == 2)
    assert [note["title"] for note in receiver.notes] == ["a: failed", "a: working again"]
    assert readings(tmp_path, "a", 3) == [1, 2, 3]


def test_a_receiver_that_hangs_does_not_hold_up_a_stop(broker, receiver, config, serve):
    broker.start()
    receiver.awake.clear()
    config(watch("a", broker, features=[], above=25, notify=receiver.url + "?rto=600"))
    running = serve()
    send(broker, [30])
    wait_for(lambda: receiver.tries)
    assert running.stop(signal.SIGTERM) == 0


@pytest.mark.parametrize("limit", ["max_inflight_messages 3", "max_qos 0"])
def test_a_storm_keeps_within_what_the_broker_takes(broker, config, serve, tmp_path, limit):
    broker.start(OPEN, limit)
    subscriber = Subscriber(broker, "out/#")
    (tmp_path / "in.csv").write_text("id,y\n" + "".join(f"d{k},99\n" for k in range(40)))
    columns = {"source": "in.csv", "follow": True, "target": "y", "key": "id", "features": []}
    config(columns | {"name": "a", "above": 90, "publish": f"mqtt://{broker.address}/out"})
    running = serve("publishing to")
    wait_for(
        lambda: len(subscriber.on("out/a/+/event")) == len(subscriber.on("out/a/+/forecast")) == 40
    )
    assert "cannot publish" not in running.log.read_text()
    subscriber.client.disconnect()


def test_no_more_messages_await_an_answer_than_the_broker_allows(broker):
    broker.start(OPEN, "max_inflight_messages 3")
    connection = Connection(parse_address(f"mqtt://{broker.address}/out"), "will", print)
    connection.open()
    waiting = []
    for number in range(30):
        connection.send("out/event", number, qos=1)
        waiting.append(len(connection._unanswered))
    assert max(waiting) == 3 and not connection.settle()
    connection.close()


def test_entities_that_are_turned_off_leave_home_assistant(broker, subscriber, config, serve):
    config(publishing(broker, buttons=True, horizon=5))
    running = serve()
    send(broker, QUIET[:5])
    wait_for(lambda: subscriber.on("homeassistant/button/#"))
    running.stop(signal.SIGTERM)
    config(publishing(broker, horizon=5))
    running = serve()
    wait_for(lambda: not any("/button/" in topic for topic in retained(broker)))
    assert any("/sensor/" in topic for topic in retained(broker))
    config(publishing(broker, horizon=5, discovery=False))
    reload(running)
    wait_for(lambda: not any(topic.startswith("homeassistant") for topic in retained(broker)))
