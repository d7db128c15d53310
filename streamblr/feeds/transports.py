"""Sources of bytes: files, growing files, pipes and serial ports."""

from __future__ import annotations

import gzip
import os
import select
import stat
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import UsageError, require
from .base import POLL_SECONDS, Notify

CHUNK = 1 << 16


class Transport(ABC):
    name: str
    live = False
    ends_whole = True

    @abstractmethod
    def segments(self) -> Iterator[Iterator[bytes]]:
        """Each file or connection in turn. A chunk is empty while there is nothing to read."""


class File(Transport):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self.progress = 0.0

    def segments(self) -> Iterator[Iterator[bytes]]:
        with self.path.open("rb") as file:
            yield self._chunks(file)

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        status = os.fstat(file.fileno())
        start = file.read(4)
        file.seek(0)
        if start in (b"PK\3\4", b"PAR1", b"\xd0\xcf\x11\xe0"):
            raise ValueError(f"{self.name} is a spreadsheet, zip or Parquet file; export it as CSV")
        stream = gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file
        try:
            while chunk := stream.read(CHUNK):
                self.progress = file.tell() / max(status.st_size, file.tell())
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.name} is a damaged gzip file: {error}") from None


class GrowingFile(File):
    live = True
    ends_whole = False

    def __init__(self, path: Path, notify: Notify) -> None:
        super().__init__(path)
        self._notify = notify
        self.unfinished: Path | None = None  # rotated away while nobody followed it

    def segments(self) -> Iterator[Iterator[bytes]]:
        if self.unfinished:
            with self.unfinished.open("rb") as file:
                yield self._chunks(file)
        while True:
            with self.path.open("rb", buffering=0) as file:
                yield self._follow(file)

    def _follow(self, file: BinaryIO) -> Iterator[bytes]:
        inode, start = os.fstat(file.fileno()).st_ino, b""
        while True:
            # A file that was emptied may have outgrown our place already; its start tells.
            now = os.pread(file.fileno(), 1024, 0)
            if now[:2] == b"\x1f\x8b":
                raise UsageError("--follow cannot read a gzip file")
            if os.fstat(file.fileno()).st_size < file.tell() or not now.startswith(start):
                self._notify(f"{self.name} was truncated; reading it from the start")
                return
            start, replaced = now, self._is_replaced(inode)
            chunk = file.read(CHUNK)
            if not chunk and replaced:
                self._notify(f"{self.name} was replaced; going on with the new file")
                return
            yield chunk
            if not chunk:
                time.sleep(POLL_SECONDS)

    def _is_replaced(self, inode: int) -> bool:
        """A logger goes on with the old file until it has written to the new one."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino != inode and status.st_size > 0


class Pipe(Transport):
    """Standard input, or the named pipe at `path`."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self.name = path, str(path or "stdin")

    def segments(self) -> Iterator[Iterator[bytes]]:
        # Opening a named pipe would otherwise wait for its writer, deaf to signals.
        descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK) if self._path else os.dup(0)
        try:
            yield self._chunks(descriptor)
        finally:
            os.close(descriptor)

    @staticmethod
    def _chunks(descriptor: int) -> Iterator[bytes]:
        while True:
            if not select.select([descriptor], [], [], POLL_SECONDS)[0]:
                yield b""
            elif chunk := os.read(descriptor, CHUNK):
                yield chunk
            else:
                return


class SerialPort(Transport):
    live = True
    ends_whole = False

    def __init__(self, device: str, baud: int, notify: Notify) -> None:
        self._serial = require("serial", "serial")
        self.name, self._baud, self._notify = device, baud, notify

    def _open(self) -> Any:
        return self._serial.Serial(self.name, self._baud, timeout=POLL_SECONDS)

    def segments(self) -> Iterator[Iterator[bytes]]:
        port = self._open()
        while True:
            self._notify(f"listening to {self.name} at {self._baud} baud")
            with port:
                yield self._chunks(port)
            port = None
            while port is None:
                yield self._pause()
                try:
                    port = self._open()
                except OSError:
                    continue

    def _chunks(self, port: Any) -> Iterator[bytes]:
        try:
            # A device that is already talking is in the middle of a line, such as "3.5" of "23.5".
            byte = port.read(1)
            while byte and byte not in b"\r\n":
                yield b""
                byte = port.read(1)
            while True:
                yield port.read(min(port.in_waiting, CHUNK) or 1)
        except OSError as error:
            self._notify(f"lost {self.name} ({error}); waiting for it to come back")

    @staticmethod
    def _pause() -> Iterator[bytes]:
        for _ in range(10):
            time.sleep(POLL_SECONDS)
            yield b""


def open_transport(source: str, follow: bool, baud: int, notify: Notify) -> Transport:
    if source == "-":
        return Pipe()
    if source.startswith("serial://"):
        return SerialPort(source.removeprefix("serial://"), baud, notify)
    if "://" in source:
        raise UsageError(
            f"cannot read {source.split('://')[0]}://; use mqtt://, mqtts:// or a file"
        )
    path = Path(source)
    mode = path.stat().st_mode
    if stat.S_ISCHR(mode) and path.resolve().name.startswith(
        ("tty", "cu.", "rfcomm", *"0123456789")
    ):
        return SerialPort(source, baud, notify)
    if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
        return Pipe(path)
    return GrowingFile(path, notify) if follow else File(path)
