"""Records on standard output, whose reader may stall or leave."""

import os
import select
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...checkpoint.files import naming
from ...checkpoint.position import Position
from ..readiness import WRITE, ready
from ..records import Record, RecordBatch
from .base import Sink
from .encoding import decode, encode

_POLL_SECONDS = 0.25


class StandardOutput(Sink):
    """What cannot be sent before a stop is kept in the position, and sent first next time."""

    def __init__(self, unsent: str, is_stopping: Callable[[], bool], receipt: Path | None) -> None:
        """`receipt` notes the last row sent, so that a replayed journal does not repeat it."""
        self._descriptor, self._is_stopping = sys.stdout.fileno(), is_stopping
        self._unsent = unsent.encode()
        mode = os.fstat(self._descriptor).st_mode
        # A pipe that has room takes this much at once, and never blocks on it.
        is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._most = getattr(select, "PIPE_BUF", None) if is_pipe else None
        self._receipt_path, self._receipt, self._delivered = receipt, -1, 0
        with suppress(OSError, ValueError):
            self._delivered = int(receipt.read_text()) if receipt else 0

    def open(self) -> None:
        if self._delivered:  # a run since the last save has sent these
            lines = self._unsent.splitlines(keepends=True)
            self._unsent = b"".join(n for n in lines if decode(n, False).row > self._delivered)
        self._send([])

    def write(self, batch: RecordBatch) -> None:
        self._send(batch.records)

    def _send(self, records: list[Record]) -> None:
        if records and records[0].row <= self._delivered:
            records = [record for record in records if record.row > self._delivered]
        data, sent = self._unsent + encode(records), 0
        try:
            while sent < len(data) and not self.reader_left:
                end = len(data)
                if self._most:
                    if not ready(self._descriptor, WRITE, _POLL_SECONDS):
                        if self._is_stopping():
                            break
                        continue
                    end = data.rfind(b"\n", sent, sent + self._most) + 1 or sent + self._most
                with naming("stdout"):
                    sent += os.write(self._descriptor, data[sent:end])
                if self._receipt_path and data[sent - 1 : sent] == b"\n":
                    self._note(data[data.rfind(b"\n", 0, sent - 1) + 1 : sent], self._receipt_path)
        except BrokenPipeError:
            self.reader_left = True
        self._unsent = data[data.rfind(b"\n", 0, sent) + 1 :]

    def _note(self, line: bytes, receipt: Path) -> None:
        with suppress(FileNotFoundError):  # there is no journal
            if self._receipt < 0:
                self._receipt = os.open(receipt, os.O_WRONLY | os.O_CREAT, 0o600)
            os.lseek(self._receipt, 0, os.SEEK_SET)
            os.write(self._receipt, b"%20d" % decode(line, False).row)

    def position(self, others: Position) -> Position:
        return replace(others, unsent=self._unsent.decode())

    def close(self) -> None:
        if self._receipt >= 0:
            os.close(self._receipt)
