"""A mosquitto on loopback that queues without limit."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

SETTINGS = "allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n"


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def mosquitto(folder):
    """Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\n{SETTINGS}")
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    command = ["mosquitto", "-c", config]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=path) as broker:
        try:
            wait_for(lambda: is_listening(port))
            yield port
        finally:
            broker.terminate()
