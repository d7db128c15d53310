"""Feeding a service, and looking at it."""

import json
import re
import signal
import urllib.error
import urllib.request

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import records_in, wait_for

SECRET = "hunter2-s3cret"
QUIET = np.random.default_rng(0).normal(20, 0.1, 2000).round(3).tolist()


def watch(name, broker, **keys):
    source = f"mqtt://{broker.address}/plant/#"
    return {"name": name, "source": source, "target": "y", "output": f"{name}.jsonl"} | keys


def send(broker, values, first=0, topic="plant/boiler"):
    rows = ({"t": 1_800_000_000 + 60 * k, "y": y, "x": k % 7} for k, y in enumerate(values, first))
    broker.send(*((topic, json.dumps(row)) for row in rows))


def readings(folder, name, count):
    path = folder / f"{name}.jsonl"
    wait_for(lambda: len(records_in(path)) >= count)
    return [record["y"] for record in records_in(path)]


def scrape(running):
    url = re.findall(r"metrics at (\S+)", running.log.read_text())[-1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


def metric(running, name, **labels):
    samples = (s for f in text_string_to_metric_families(scrape(running)) for s in f.samples)
    wanted = (s for s in samples if s.name == f"streamblr_{name}")
    return next((s.value for s in wanted if labels.items() <= s.labels.items()), None)


def reload(running, times=1):
    running.process.send_signal(signal.SIGHUP)
    running.says("reloaded", times)


def page_of(running):
    return re.findall(r"the page is at ([^\s;]+)", running.log.read_text())[-1]


def fetch(url, body=None, **headers):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def as_owner(folder):
    """The headers of a script that can read the service's own token."""
    token = (folder / "state/web.token").read_text().strip()
    return {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
