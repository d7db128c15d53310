"""Running the command line: in this process for speed, or as a process for signals."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from unittest import mock

import pytest

from streamblr.cli import main

STREAMBLR = [sys.executable, "-m", "streamblr"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def column(self, name):
        return [record[name] for record in self.records]


def call(capfd, *arguments):
    capfd.readouterr()
    with (
        mock.patch.object(sys, "argv", ["streamblr", *map(str, arguments)]),
        mock.patch.dict(os.environ, STREAMBLR_DEBUG="1"),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Result(stop.value.code, *capfd.readouterr())


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


def records_in(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


class Process:
    """A command, by default `run`, with its messages in a file."""

    def __init__(self, log, *arguments, command="run", **options):
        self.log = log
        with log.open("w") as stderr:
            words = [*STREAMBLR, command, *map(str, arguments)]
            self.process = subprocess.Popen(words, stderr=stderr, **options)

    def says(self, text, times=1):
        wait_for(lambda: self.log.read_text().count(text) >= times)

    def stop(self, signal):
        self.process.send_signal(signal)
        status = self.process.wait(30)
        assert "Traceback" not in self.log.read_text()
        return status
