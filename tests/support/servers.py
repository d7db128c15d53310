"""A real mosquitto, a subscriber to it and a receiver of notifications, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt import client, publish

from tests.support.command import wait_for

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


class Broker:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.process = folder, None
        self.address = f"127.0.0.1:{self.port}"

    def start(self, *settings):
        config = self.folder / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
        lines += [
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 0",
        ]
        lines += ["user root"] * (os.getuid() == 0)
        config.write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([MOSQUITTO, "-c", config], stderr=subprocess.DEVNULL)
        wait_for(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def send(self, *messages, retain=False, **options):
        batch = [(topic, payload, 1, retain) for topic, payload in messages]
        publish.multiple(batch, "127.0.0.1", self.port, **options)

    def count(self, values):
        self.send(*(("site/a/reading", json.dumps({"v": {"y": y}})) for y in values))


class Subscriber:
    def __init__(self, broker, topic="#", client_id=""):
        self.messages, subscribed = [], threading.Event()
        self.client = connection = client.Client(client.CallbackAPIVersion.VERSION2, client_id)
        connection.on_connect = lambda *_: connection.subscribe(topic, qos=1)
        connection.on_subscribe = lambda *_: subscribed.set()
        connection.on_message = lambda _, __, m: self.messages.append((m.topic, m.payload.decode()))
        connection.connect("127.0.0.1", broker.port)
        connection.loop_start()
        assert subscribed.wait(30)

    def on(self, topic):
        texts = [
            text for name, text in list(self.messages) if client.topic_matches_sub(topic, name)
        ]
        return [json.loads(text) if text.startswith("{") else text for text in texts]


class Receiver(ThreadingHTTPServer):
    """Takes apprise's json:// notifications, unless its `status` says otherwise or it hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notes, self.status, self.tries, self.awake = [], 200, 0, threading.Event()
        self.awake.set()
        self.longest, self.refused_topic = 10**6, "bad"
        self.url = f"json://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        note = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_refused = len(note["message"]) > self.server.longest
        is_refused |= note.get("topic") == self.server.refused_topic
        status = 400 if is_refused else self.server.status
        self.server.tries += 1
        self.server.awake.wait()
        if status == 200:
            self.server.notes.append(note | {"path": self.path})
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
