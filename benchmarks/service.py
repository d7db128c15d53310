"""`streamblr serve` with 10 watches over 1,000 devices, through a real mosquitto on loopback.

python benchmarks/service.py [pace] [latency] [memory] [save]

Every message has all ten signals, so it makes ten records. Each watch has a feature, a lag, alarms,
an output file and MQTT out; metrics are scraped every five seconds. The broker and the publisher
share the machine.
"""

import gc
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from broker import mosquitto, wait_for
from burst import bare_subscriber
from paho.mqtt import client as mqtt
from timing import machine

import streamblr
from streamblr._errors import as_argument
from streamblr.cli.serving import _FULL_COLLECTION_AFTER
from streamblr.config.job import JobConfig
from streamblr.runner.building import build_job

WATCHES, DEVICES, SAVE_SECONDS = 10, 1000, 30
WATCH = """
[[watch]]
name = "s{k}"
source = "mqtt://127.0.0.1:{port}/plant/#"
target = "s{k}"
features = ["load"]
lags = [1]
time = "time"
key = "topic"
alarms = true
output = "s{k}.jsonl"
publish = "mqtt://127.0.0.1:{port}/streamblr"
"""


def messages(first, count):
    rng = np.random.default_rng(first)
    loads = rng.uniform(size=count)
    signals = (20 + 3 * loads[:, None] + rng.normal(0, 0.2, (count, WATCHES))).round(3).tolist()
    for i, load, values in zip(range(first, first + count), loads.tolist(), signals, strict=True):
        row = {"time": 1_800_000_000 + 60 * (i // DEVICES), "load": round(load, 3)}
        row |= {f"s{k}": value for k, value in enumerate(values)}
        yield f"plant/{i % DEVICES}", json.dumps(row)


class Plant:
    def __init__(self, folder, port):
        self.folder, self.port, self.sent = folder, port, 0
        watches = "".join(WATCH.format(k=k, port=port) for k in range(WATCHES))
        top = f'metrics = "127.0.0.1:0"\nsave_every = {SAVE_SECONDS}\n'
        (folder / "plant.toml").write_text(top + watches)
        # The watches take each batch in turn, so a message is done when the last has its record.
        self.last_output, self.done = (folder / f"s{WATCHES - 1}.jsonl").open("a+b"), 0

    @contextmanager
    def serving(self):
        log, stopping = self.folder / "log", threading.Event()
        command = [sys.executable, "-m", "streamblr", "serve", self.folder / "plant.toml"]
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as self.process:
            try:
                wait_for(lambda: "subscribed" in log.read_text())
                url = re.search(r"metrics at (\S+)", log.read_text())[1]
                scraper = threading.Thread(target=scrape, args=(url, stopping))
                scraper.start()
                yield
            finally:
                stopping.set()
                time.sleep(0.5)
                self.process.send_signal(signal.SIGTERM)

    def count_done(self):
        self.done += self.last_output.read().count(b"\n")
        return self.done

    def publish(self, count, rate=None):
        """Returns each message's seconds from being due until all its records are in the files."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.max_inflight_messages, unacknowledged = 1000, set()
        client.on_publish = lambda _client, _data, number, *_: unacknowledged.remove(number)
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        first, start = self.sent, time.perf_counter()
        pending, done, seen = messages(first, count), np.zeros(count), 0
        while self.sent < first + count or (rate and seen < count):
            due = (time.perf_counter() - start) * rate if rate else self.sent - first + 100
            for _ in range(self.sent - first, min(int(due), count, self.sent - first + 100)):
                unacknowledged.add(client.publish(*next(pending), qos=1).mid)
                self.sent += 1
            client.loop(0.002)
            # paho drops a message whose 16-bit number is still in use.
            while len(unacknowledged) > (1000 if rate else 0):
                client.loop()
            if rate and (now := self.count_done() - first) > seen:
                done[seen:now], seen = time.perf_counter(), now
        client.disconnect()
        return done - start - np.arange(1, count + 1) / (rate or np.inf)

    def drain(self):
        wait_for(lambda: self.count_done() >= self.sent, 3000)

    def megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1000


def scrape(url, stopping):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not stopping.wait(5):
        opener.open(url).read()


def pace(plant):
    count = 300_000
    bare_subscriber(plant.port, 0)
    plant.publish(count)
    bare = bare_subscriber(plant.port, count)
    with plant.serving():
        start = time.perf_counter()
        plant.drain()
        ours = time.perf_counter() - start
    print(
        f"a backlog: {count / ours:,.0f} messages a second, "
        f"{bare / ours:.2f}x a bare subscriber's {count / bare:,.0f}"
    )


def latency(plant):
    with plant.serving():
        for rate, seconds in (1000, 70), (5000, 40):
            waits = 1000 * plant.publish(rate * seconds, rate)
            median, most, longest = np.percentile(waits, [50, 99, 100])
            print(
                f"{rate:,} a second for {seconds} s: median {median:.0f} ms, 99% within "
                f"{most:.0f} ms{' (target 75)' * (rate == 1000)}, longest {longest:.0f} ms"
            )


def memory(plant):
    with plant.serving():
        for count in 100_000, 900_000:
            plant.publish(count, 4000)
            print(f"{plant.megabytes():.0f} MB after {plant.sent:,} messages")


def save(folder):
    import pandas as pd

    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_AFTER)  # as `serve` does
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400_000, 5)), columns=[*"abcd", "y"])
    monitor = streamblr.Monitor("y", key="id")
    monitor.process(frame.assign(id=frame.index % 10_000))
    config = JobConfig.of({"target": "y", "key": "id", "state": folder / "keys.state"})
    job, times = build_job(config, as_argument, monitor), []
    for _ in range(7):
        start = time.perf_counter()
        job.save(lambda position: position)
        middle = time.perf_counter()
        saving = job.save(lambda position: position, in_background=True)
        waits = [time.perf_counter() - middle]
        while saving.is_alive():
            before = time.perf_counter()
            monitor.step({"id": len(waits) % 10_000, "y": 0.0} | dict.fromkeys("abcd", 0.5))
            waits.append(time.perf_counter() - before)
        times.append((middle - start, max(waits)))
    plain, held = 1000 * np.median(times, axis=0)
    print(
        f"saving 10,000 keys holds a feed up for {held:.0f} ms (target 75), and at worst "
        f"{1000 * np.max(times, axis=0)[1]:.0f} ms; saving in its place takes {plain:.0f} ms"
    )


def main(chosen):
    print(machine())
    for measure in pace, latency, memory, save:
        if chosen and measure.__name__ not in chosen:
            continue
        with tempfile.TemporaryDirectory() as name, mosquitto(Path(name)) as port:
            if measure is save:
                save(Path(name))
                continue
            plant = Plant(Path(name), port)
            with plant.serving():  # every device has its models, past their warm-up
                plant.publish(40 * DEVICES)
                plant.drain()
            measure(plant)


if __name__ == "__main__":
    main(sys.argv[1:])
