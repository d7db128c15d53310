"""An append-only log of what a source has sent, from which it can be read again.

It is a folder of segments, named by rising numbers. Each holds frames: a length, a checksum, and
that many bytes of MessagePack. A run starts a segment of its own, so a frame that a crash tore
can only be a segment's last.
"""

import os
import re
import struct
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from ..._log import log
from ...checkpoint.files import RECEIPT, naming, private, sync_folder
from ...checkpoint.position import JournalPlace
from .base import Message

_PREFIX = struct.Struct("<II")
_SEGMENT_BYTES = 16 << 20
_FRAME_START = b"\x97"  # MessagePack for a `Frame`'s seven fields


class Frame(msgspec.Struct, array_like=True):
    """Lines of a stream, or else messages."""

    first: int
    stream: int = 0  # when it began, in nanoseconds
    lines: list[str] = []
    messages: list[Message] = []
    arrival: float = 0.0
    last: bool = False
    backlog: bool = False

    def halves(self) -> tuple["Frame", "Frame"]:
        middle = len(self.lines) // 2
        return (
            msgspec.structs.replace(self, lines=self.lines[:middle], last=False),
            msgspec.structs.replace(self, lines=self.lines[middle:], first=self.first + middle),
        )


def _body_at(file: IO[bytes], offset: int, size: int) -> bytes | None:
    """If a whole frame starts there."""
    file.seek(offset)
    length, checksum = _PREFIX.unpack(file.read(_PREFIX.size).ljust(_PREFIX.size, b"\0"))
    body = file.read(length) if offset + _PREFIX.size + length <= size else b""
    return body if body and zlib.crc32(body) == checksum else None


def _next_frame(file: IO[bytes], offset: int, size: int) -> tuple[int, bool]:
    """The offset of the next good frame after a bad frame. Also whether the bad frame is just the
    segment's last, which a crash may have left incomplete."""
    file.seek(offset)
    rest = file.read(size - offset)
    for found in re.finditer(_FRAME_START, rest[_PREFIX.size + 1 :]):
        if _body_at(file, offset + found.start() + 1, size):
            return offset + found.start() + 1, False
    length = int.from_bytes(rest[:4], "little")
    return size, not length or _PREFIX.size + length >= len(rest)


class Journal:
    """The segments of one folder. One thread may append while another reads and trims.
    With no folder it is temporary."""

    def __init__(self, folder: Path | None, start: JournalPlace) -> None:
        self.folder = folder
        found = sorted(folder.glob("[0-9]*.log")) if folder else []
        self._sizes = {int(path.stem): path.stat().st_size for path in found}  # that are synced
        self._files: dict[int, IO[bytes]] = {}
        self._lock = threading.Lock()
        # Numbers are times, so what a later run left is never taken for something handled.
        self._latest = self._inherited = max([start.segment, *self._sizes])
        self.is_temporary = folder is None
        self._writing: int | None = None
        self._decode = msgspec.msgpack.Decoder(Frame).decode
        if self._sizes:
            self._sizes[max(self._sizes)] = self._whole_size(max(self._sizes))
        self.trim(start)

    def _whole_size(self, segment: int) -> int:
        """Without a last frame that a crash or a full disk has torn."""
        file, size, offset = self._file(segment), self._sizes[segment], 0
        while offset < size:
            if _body_at(file, offset, size):
                offset = file.tell()
                continue
            resumed, is_torn = _next_frame(file, offset, size)
            if is_torn:
                break
            offset = resumed
        return offset

    def _path(self, segment: int) -> Path:
        return (self.folder or Path(tempfile.gettempdir())) / f"{segment}.log"

    def _file(self, segment: int) -> IO[bytes]:
        if segment not in self._files:
            self._files[segment] = self._path(segment).open("rb")
        return self._files[segment]

    def _begin_segment(self) -> int:
        self._latest = segment = max(self._latest + 1, time.time_ns())
        if self.folder:
            self.folder.mkdir(exist_ok=True, mode=0o700)
            self._files[segment] = open(self._path(segment), "x+b", 0, opener=private)  # noqa: SIM115
            sync_folder(self.folder)
            sync_folder(self.folder.parent)
        else:
            self._files[segment] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._sizes[segment], self._writing = 0, segment
        return segment

    def append(self, frame: Frame) -> None:
        """Returns once the frame is on disk."""
        body = msgspec.msgpack.encode(frame)
        data = _PREFIX.pack(len(body), zlib.crc32(body)) + body
        with naming(self.folder or tempfile.gettempdir()):
            with self._lock:
                segment = self._writing
                if segment is None or self._sizes[segment] >= _SEGMENT_BYTES:
                    segment = self._begin_segment()
                file, size, written = self._files[segment], self._sizes[segment], 0
                file.seek(size)
                try:
                    while written < len(data):
                        written += file.write(data[written:])
                except OSError:
                    # The limit may be on the size of a file, so a new one is tried next.
                    file.truncate(size)
                    self._writing = None if size else segment
                    raise
            if self.folder:
                os.fsync(file.fileno())
        self._sizes[segment] = size + written

    def read(self, place: JournalPlace, quiet: bool = False) -> tuple[Frame, JournalPlace] | None:
        """The first frame from this place on, and the place after it."""
        with self._lock:
            while True:
                if (size := self._sizes.get(place.segment, 0)) <= place.offset:
                    later = [segment for segment in self._sizes if segment > place.segment]
                    if not later:
                        return None
                    place = JournalPlace(min(later))
                    continue
                file = self._file(place.segment)
                if body := _body_at(file, place.offset, size):
                    return self._decode(body), JournalPlace(place.segment, file.tell())
                resumed, is_torn = _next_frame(file, place.offset, size)
                if not (is_torn or quiet):
                    log.info(
                        f"{self._path(place.segment)} is damaged at byte {place.offset:,}; the "
                        f"{resumed - place.offset:,} bytes from there are missed"
                    )
                place = JournalPlace(place.segment, resumed)

    def frames(self, place: JournalPlace) -> Iterator[Frame]:
        while found := self.read(place, quiet=True):
            frame, place = found
            yield frame

    def bytes_after(self, place: JournalPlace) -> int:
        sizes = dict(self._sizes)
        later = sum(size for segment, size in sizes.items() if segment > place.segment)
        return later + max(sizes.get(place.segment, 0) - place.offset, 0)

    def trim(self, place: JournalPlace) -> None:
        """Drop the segments that lie wholly before this place."""
        with self._lock:
            for segment, size in list(self._sizes.items()):
                if JournalPlace(segment, size) <= place and segment != self._writing:
                    self._drop(segment)

    def _drop(self, segment: int) -> None:
        del self._sizes[segment]
        if file := self._files.pop(segment, None):
            file.close()
        if self.folder:
            self._path(segment).unlink(missing_ok=True)

    def discard_own(self) -> None:
        """Drop what this run appended."""
        with self._lock:
            self._writing = None
            for segment in [segment for segment in self._sizes if self.is_own(segment)]:
                self._drop(segment)

    def is_own(self, segment: int) -> bool:
        return segment > self._inherited

    def seal(self) -> None:
        """No more is appended, so the last segment can go too once it is handled."""
        self._writing = None

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        self._files.clear()
        if self.folder and not self._sizes:
            with suppress(OSError):
                (self.folder / RECEIPT).unlink(missing_ok=True)
                self.folder.rmdir()
