"""Standard input, or a named pipe."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from ..readiness import READ, ready
from .base import POLL_SECONDS
from .journal import Frame
from .journalled import Transport
from .lines import LineSplitter

CHUNK = 1 << 18


class LineStream:
    """Numbers the lines of one stream of bytes."""

    def __init__(self, encoding: str | None) -> None:
        self.splitter = LineSplitter(encoding)
        self._began, self._line = time.time_ns(), 0

    def frame(self, lines: list[str], last: bool = False) -> Frame | None:
        if not lines and not (last and self._line):
            return None
        first, self._line = self._line + 1, self._line + len(lines)
        return Frame(first, self._began, lines, arrival=time.time(), last=last)

    def end(self, whole: bool) -> Frame | None:
        return self.frame(self.splitter.finish(whole), last=True)


class Pipe(Transport):
    def __init__(self, path: Path | None, encoding: str | None) -> None:
        self._path, self.name = path, str(path or "stdin")
        self._connection, self._descriptor = LineStream(encoding), -1

    def open(self, unhandled: Iterable[Frame]) -> None:
        # Opening a named pipe would otherwise wait for its writer, deaf to signals.
        flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)
        self._descriptor = os.open(self._path, flags) if self._path else os.dup(0)

    def receive(self) -> Frame | None:
        """All that is ready, since each frame costs a sync."""
        data, wait, splitter = b"", POLL_SECONDS, self._connection.splitter
        while len(data) < CHUNK and self._has_input(wait, data):
            if not (chunk := os.read(self._descriptor, CHUNK)):
                self.ended = True
                lines = splitter.feed(data) + splitter.finish(whole=True)
                return self._connection.frame(lines, last=True)
            data, wait = data + chunk, 0
        return self._connection.frame(splitter.feed(data))

    def _has_input(self, wait: float, data: bytes) -> bool:
        """Windows cannot wait for a pipe, so there each frame is one read."""
        return bool(ready(self._descriptor, READ, wait)) if os.name == "posix" else not data

    def close(self) -> Frame | None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        return self._connection.end(whole=False) if self._connection.splitter.mid_line else None
