"""MQTT, against a real mosquitto on loopback."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import pytest

import streamblr
from tests.support.command import records_in, wait_for


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


def learned(out, last):
    wait_for(lambda: last in [record["y"] for record in records_in(out)])
    return [record["y"] for record in records_in(out) if record["status"] == "learned"]


def test_no_message_is_lost_or_repeated_across_restarts(broker, start, out, tmp_path):
    broker.start()
    flags = [f"mqtt://{broker.address}/site/+/#", "--target", "v.y", "--output", out]
    flags += ["--state", tmp_path / "state"]
    running = start(*flags)
    running.says("subscribed")
    flood = threading.Thread(target=broker.count, args=(range(1500),))
    flood.start()
    learned(out, 50)
    assert running.stop(signal.SIGTERM) == 0  # in mid-flow
    flood.join()
    broker.count(range(1500, 1600))  # while streamblr is down

    running = start(*flags, "--speed", 1000)
    learned(out, records_in(out)[-1]["y"] + 100)
    broker.stop()  # with messages in flight
    running.says("reconnecting")
    broker.start()
    broker.count(range(1600, 1700))
    assert learned(out, 1699) == list(range(1700))
    assert running.stop(signal.SIGINT) == 0


def test_a_retained_message_is_learned_once(broker, start, out, tmp_path):
    broker.start()
    broker.send(("home/temp", "20.5"), retain=True)
    flags = [f"mqtt://{broker.address}/home/#", "--target", "temp", "--output", out]
    for value in 21, 22:
        running = start(*flags, "--state", tmp_path / "state")
        running.says("subscribed")
        broker.send(("home/temp", str(value)))
        found = learned(out, value)
        assert running.stop(signal.SIGTERM) == 0
    assert found == [20.5, 21, 22]


def test_bare_values_are_joined_by_device(broker, start, out):
    broker.start()
    flags = "--target temp --feature heater --key topic --hold 1m --model exact"
    running = start(f"mqtt://{broker.address}/home/#", *flags.split(), "--output", out)
    running.says("subscribed")
    broker.send(
        ("home/attic/temp", "5"), ("home/hall/temp", b"\xff"), ("home/hall/temp", "unavailable")
    )
    for step in range(8):
        on = step % 2
        for room, base in ("hall", 18), ("attic", 5):
            broker.send(
                (f"home/{room}/heater", "ON" if on else "OFF"),
                (f"home/{room}/temp", str(base + 3 * on)),
            )
    wait_for(lambda: len(records_in(out)) == 35)
    last = {record["key"]: record["mean"] for record in records_in(out)}
    assert last == pytest.approx({"home/hall": 21, "home/attic": 8}, abs=1e-4)
    assert records_in(out)[0]["reason"] == "message 1: heater is missing"


def self_signed(folder):
    key, certificate = folder / "key", folder / "certificate"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return key, certificate


def test_tls_and_a_password_that_is_never_shown(broker, start, cli, out, tmp_path):
    (key, certificate), passwords = self_signed(tmp_path), tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "meter", "s3cret"], check=True)
    broker.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}")
    flags = [f"mqtts://meter@{broker.address}/t", "--target", "t", "--output", out]
    flags += ["--state", tmp_path / "state"]
    trusting = os.environ | {"SSL_CERT_FILE": str(certificate)}
    start(*flags).says("SSL_CERT_FILE")
    start(*flags, env=trusting | {"STREAMBLR_MQTT_PASSWORD": "wrong"}).says("Not authorized")

    running = start(*flags, env=trusting | {"STREAMBLR_MQTT_PASSWORD": "s3cret"})
    running.says("subscribed")
    login = {"username": "meter", "password": "s3cret"}
    broker.send(("t", "1.5"), auth=login, tls={"ca_certs": str(certificate)})
    assert learned(out, 1.5) == [1.5] and running.stop(signal.SIGTERM) == 0
    refused = cli("run", f"mqtts://meter:s3cret@{broker.address}/t", "--target", "t")
    assert refused.status == 2 and "STREAMBLR_MQTT_PASSWORD" in refused.err
    for text in running.log.read_bytes(), (tmp_path / "state").read_bytes(), refused.err.encode():
        assert b"s3cret" not in text


def test_no_broker_is_an_error(broker, cli):
    result = cli("run", f"mqtt://{broker.address}/t", "--target", "t")
    assert result.status == 1 and f"cannot connect to mqtt://{broker.address}/t" in result.err


def test_twenty_kills_cost_no_message_and_repeat_none(broker, start, out, tmp_path):
    broker.start()
    state, rng = tmp_path / "state", random.Random(0)
    flags = [f"mqtt://{broker.address}/site/#", "--target", "v.y", "--model", "exact"]
    flags += ["--output", out, "--state", state]
    for turn in range(20):
        running = start(*flags, "--save-every", rng.choice([0.02, 30]))
        running.says("subscribed")
        flood = threading.Thread(target=broker.count, args=(range(500 * turn, 500 * turn + 500),))
        flood.start()
        time.sleep(rng.uniform(0, 0.15))
        running.stop(signal.SIGKILL)
        flood.join()
    running = start(*flags)
    running.says("subscribed")
    assert learned(out, 9999) == list(range(10_000)) and running.stop(signal.SIGTERM) == 0
    assert [record["row"] for record in records_in(out)] == list(range(1, 10_001))
    posterior = streamblr.load(state).posterior
    assert posterior.n == 10_000 and posterior.mean[0] == pytest.approx(4999.5, rel=1e-12)


def test_a_backlog_is_no_duplicate_but_a_radios_repeat_is(broker, start, out, tmp_path):
    broker.start()
    flags = [f"mqtt://{broker.address}/site/#", "--target", "v.y", "--dedupe", "5s"]
    flags += ["--output", out, "--state", tmp_path / "state"]
    running = start(*flags)
    running.says("subscribed")
    broker.count([1, 1, 2])
    assert learned(out, 2) == [1, 2] and running.stop(signal.SIGTERM) == 0
    broker.count([2] * 50 + [3])
    start(*flags)
    assert learned(out, 3) == [1, *[2] * 51, 3]


def test_each_state_has_one_session(broker, start, out, tmp_path):
    broker.start()
    state, twin = tmp_path / "state", tmp_path / "twin"

    def subscriber(topic, state, output=out):
        flags = "--target", "y", "--output", output, *(("--state", state) if state else ())
        running = start(f"mqtt://{broker.address}/{topic}", *flags)
        running.says("subscribed")
        return running

    def send(topic, y):
        broker.send((topic, json.dumps({"y": y})))

    running = subscriber("why?/a", state)
    send("why?/a", 1)
    assert learned(out, 1) == [1] and running.stop(signal.SIGTERM) == 0
    send("why?/a", 2)
    shutil.copy(state, twin)
    copied = subscriber("why?/a", twin, tmp_path / "twin.jsonl")
    assert "is a copy" in copied.log.read_text()
    running = subscriber("why?/a", state)
    assert learned(out, 2) == [1, 2] and running.stop(signal.SIGTERM) == 0

    send("why?/a", 3)
    running = subscriber("b", state)
    send("why?/a", 4)
    send("b", 5)
    assert learned(out, 5) == [1, 2, 5] and running.stop(signal.SIGTERM) == 0
    assert "dropping what was queued for why?/a" in running.log.read_text()

    subscriber("stateless", None, tmp_path / "other.jsonl").stop(signal.SIGKILL)
    copied.stop(signal.SIGTERM)
    broker.stop()
    assert b"stateless" not in (tmp_path / "mosquitto.db").read_bytes()
    (tmp_path / "mosquitto.db").unlink()
    broker.start("allow_anonymous true", "max_qos 0")
    messages = subscriber("b", state).log.read_text()
    assert "has lost our session" in messages and "only QoS 0" in messages


def test_a_full_disk_ends_the_run_and_leaves_the_rest_with_the_broker(broker, start, out, tmp_path):
    broker.start()
    flags = [f"mqtt://{broker.address}/site/#", "--target", "v.y", "--model", "exact"]
    flags += ["--state", tmp_path / "state"]
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    running = start(*flags, "--output", os.devnull, preexec_fn=full)
    running.says("subscribed")
    broker.count(range(1000))
    assert running.process.wait(30) == 1 and "state.journal" in running.log.read_text()
    running = start(*flags, "--output", out)
    learned(out, 999)
    running.stop(signal.SIGTERM)
    assert streamblr.load(tmp_path / "state").posterior.n == 1000


def test_a_client_certificate(broker, start, tmp_path):
    key, certificate = self_signed(tmp_path)
    files = f"certfile {certificate}", f"keyfile {key}", f"cafile {certificate}"
    broker.start(*files, "require_certificate true", "allow_anonymous true")
    flags = f"mqtts://{broker.address}/t", "--target", "t"
    trusting = os.environ | {"SSL_CERT_FILE": str(certificate)}
    start(*flags, env=trusting).says("certificate")
    identity = {"STREAMBLR_MQTT_CERT": str(certificate), "STREAMBLR_MQTT_KEY": str(key)}
    start(*flags, env=trusting | identity).says("subscribed")
