"""A burst of MQTT messages through a real mosquitto on loopback, beside a bare paho subscriber.

python benchmarks/burst.py
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from broker import mosquitto, wait_for
from paho.mqtt import client as mqtt
from paho.mqtt import publish
from timing import machine

MESSAGES = 200_000


def bare_subscriber(port, count):
    """Seconds to take and acknowledge this many messages, keeping none."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "bare", clean_session=False)
    received, subscribed = [], []
    client.on_message = lambda *_: received.append(None)
    client.on_subscribe = lambda *_: subscribed.append(None)
    start = time.perf_counter()
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("plant/#", qos=1)
    while len(received) < count or not subscribed:
        client.loop()
    client.disconnect()
    return time.perf_counter() - start


def streamblr(port, folder, count):
    """Seconds from subscribing until this many messages are journalled and in the records."""
    output = folder / "out.jsonl"
    flags = "--target", "y", "--key", "topic", "--state", folder / "state", "--output", output
    command = [sys.executable, "-m", "streamblr", "run", f"mqtt://127.0.0.1:{port}/plant/#", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        start = time.perf_counter()
        with output.open("a+b") as file:
            last = f'{{"row":{count},'.encode()
            wait_for(
                lambda: (
                    not count
                    or last in os.pread(file.fileno(), 500, max(output.stat().st_size - 500, 0))
                )
            )
        seconds = time.perf_counter() - start
        process.send_signal(signal.SIGTERM)
        process.communicate()
    return seconds


def main(folder):
    print(machine())
    with mosquitto(folder) as port:
        streamblr(port, folder, 0), bare_subscriber(port, 0)  # both sessions now queue
        payloads = (json.dumps({"x": i % 7, "y": i % 11}) for i in range(MESSAGES))
        burst = [(f"plant/{i % 100}", payload, 1) for i, payload in enumerate(payloads)]
        publish.multiple(burst, "127.0.0.1", port)
        ours, bare = streamblr(port, folder, MESSAGES), bare_subscriber(port, MESSAGES)
    print(
        f"{MESSAGES / ours:,.0f} messages a second journalled and learned (target 5,000): "
        f"{bare / ours:.2f}x a bare subscriber's {MESSAGES / bare:,.0f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
