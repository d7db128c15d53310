"""A serial port, which may be unplugged and come back."""

import errno
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..._errors import require
from ..._log import log
from ..backoff import Backoff
from .base import POLL_SECONDS
from .journal import Frame
from .journalled import Transport
from .lines import CUT_SHORT
from .pipe import CHUNK, LineStream

_RETRY_SECONDS = 0.5


def _shape(line: str) -> str:
    return re.sub(r"[-+.\d]+", "0", line)


class SerialPort(Transport):
    """Gives whole lines only: one that opening or unplugging cut is marked as cut short."""

    live = True

    def __init__(self, device: str, baud: int, encoding: str | None) -> None:
        self._serial = require("serial", "serial")
        self.name, self._baud = device, baud
        self._encoding = encoding or "utf-8"
        self._port: Any = None
        self._connection = LineStream(self._encoding)
        self._backoff = Backoff(_RETRY_SECONDS, _RETRY_SECONDS)
        self._under_way = False  # the next line began before the port was open
        self._cut = self._whole = ""  # the line that unplugging cut, and the last one before it

    def open(self, unhandled: Iterable[Frame]) -> None:
        try:
            self._connect()
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EBUSY):
                raise OSError(f"{self.name} is in use by another program") from None
            raise

    def _connect(self) -> None:
        port = self._serial.Serial(self.name, self._baud, timeout=POLL_SECONDS, exclusive=True)
        try:
            # A device that is already talking is in the middle of a line, such as "3.5" of "23.5".
            self._under_way = port.read(1) not in b"\r\n"
        except OSError:
            port.close()
            raise
        self._port, self._connection = port, LineStream(self._encoding)
        log.info(f"listening to {self.name} at {self._baud} baud")

    def is_connected(self) -> bool:
        return self._port is not None

    def receive(self) -> Frame | None:
        if self._port is None:
            time.sleep(POLL_SECONDS)
            if self._backoff.is_due():
                self._backoff.fail()
                with suppress(OSError):
                    self._connect()
            return None
        try:
            data = self._port.read(min(self._port.in_waiting, CHUNK) or 1)
        except OSError as error:
            log.info(f"lost {self.name} ({error}); waiting for it to come back")
            self._cut = self._connection.splitter.rest
            return self.close()
        if lines := self._connection.splitter.feed(data):
            if self._under_way or self._completes_cut_line(lines[0]):
                lines[0] = CUT_SHORT
            self._under_way, self._cut = False, ""
            self._whole = self._whole if lines[-1] == CUT_SHORT else lines[-1]
        return self._connection.frame(lines)

    def _completes_cut_line(self, line: str) -> bool:
        """The device went on after a pause, and the two halves make a line like the others."""
        return bool(self._cut and line) and _shape(self._cut + line) == _shape(self._whole or line)

    def close(self) -> Frame | None:
        if self._port is None:
            return None
        with suppress(OSError):
            self._port.close()
        self._port = None
        return self._connection.end(whole=False)
