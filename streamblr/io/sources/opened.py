"""An open file, plain or gzip, which may still be growing."""

import gzip
import os
import signal
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from ..._errors import OptionError
from ...time.durations import DAY
from .lines import MAX_LINE, LineSplitter

CHUNK = MAX_LINE  # many rows of each key, in a fleet
# Readings shrink about tenfold. Past both of these, a small file would take hours to read.
MOST_EXPANSION, FREE_BYTES = 300, 64 << 20
_WATCHED_BYTES = 1024
_FRESH_SECONDS = 600  # a logger's buffer may take this long to fill
_NOT_TEXT = b"PK\3\4", b"PAR1", b"\xd0\xcf\x11\xe0"


class Truncated(Exception):
    """What was read is no longer there."""


class OpenFile:
    """Gives whole lines, and raises `Truncated` if what it has given is no longer there."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self._encoding = path, encoding
        self._file = path.open("rb", buffering=0)
        self.modified = self.status().st_mtime_ns  # no later than what has been read
        self._head = self._read_at(0, _WATCHED_BYTES)
        self.is_gzip = self._head[:2] == b"\x1f\x8b"
        self.rewind()
        if self._head.startswith(_NOT_TEXT):
            self.close()
            raise ValueError(f"{path} is a workbook, zip or Parquet file, which cannot be followed")

    def rewind(self) -> None:
        self.splitter, self.offset, self._tail = LineSplitter(self._encoding), 0, b""
        self._file.seek(0)
        self._gzip = gzip.GzipFile(fileobj=self._file) if self.is_gzip else None

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def is_half_written(self) -> bool:
        """Whether what has been read ends within a line that a writer has yet to finish."""
        if not self.splitter.mid_line:
            return False
        age, has_writer = time.time() - self.status().st_mtime, self._has_writer()
        # A network file system may refuse every lease, so an old file counts as finished.
        is_open = age < _FRESH_SECONDS if has_writer is None else has_writer and age < DAY
        return is_open or self.status().st_size > self.offset

    def _has_writer(self) -> bool | None:
        """Linux refuses a lease on a file that is open for writing. It tells only the owner, and
        anywhere else this is None."""
        if sys.platform != "linux":
            return None
        import fcntl

        try:
            # A writer that came during the lease would raise SIGIO, which ends the process.
            fcntl.fcntl(self._file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return True if isinstance(error, BlockingIOError) else None
        return False

    def _read_at(self, offset: int, count: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(count)

    def read(self) -> list[str] | None:
        """The next whole lines, or None at what is the end for now."""
        modified = self.status().st_mtime_ns
        chunk = self._inflate(self._gzip) if self._gzip else self._read_on()
        self.modified = modified
        return self.splitter.feed(chunk) if chunk else None

    def _read_on(self) -> bytes:
        """A file that was emptied may have outgrown our place already, so its bytes are checked."""
        known = len(self._tail)
        data = self._read_at(self.offset - known, known + CHUNK)
        head = self._read_at(0, _WATCHED_BYTES)
        if not (data.startswith(self._tail) and head.startswith(self._head)):
            raise Truncated
        if not self.offset and head[:2] == b"\x1f\x8b":
            raise OptionError("follow", "cannot read a gzip file")
        self.offset += len(data) - known
        self._head, self._tail = head, data[-_WATCHED_BYTES:]
        return data[known:]

    def _inflate(self, stream: gzip.GzipFile) -> bytes:
        try:
            chunk = stream.read(CHUNK)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.path} is a damaged gzip file: {error}") from None
        self.offset = self._file.tell()
        if stream.tell() > max(FREE_BYTES, MOST_EXPANSION * self.offset):
            raise ValueError(
                f"{self.path} expands more than {MOST_EXPANSION} times, which is the limit; "
                "if it does hold readings, unpack it first"
            )
        return chunk

    def scan(self, whole: bool = True) -> Iterator[list[str]]:
        """All lines from the start. `whole` trusts a last line with no line end."""
        self.rewind()
        while (lines := self.read()) is not None:
            yield lines
        yield self.splitter.finish(whole)

    def close(self) -> None:
        self._file.close()
