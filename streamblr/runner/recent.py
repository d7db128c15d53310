"""A watch's latest readings, kept on disk so that it can learn them again after a change."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from ..checkpoint.files import naming, private
from ..io._records import Column
from ..io.formats.readings import FIRST_FEATURE, OFFSET, SECONDS, TARGET
from ..monitor.past import Past
from ..monitor.results import Handled

_PART_BYTES = 32 << 20  # of each of two files
_LENGTH = struct.Struct("<I")
_JOINED_ROWS = 10_000


class _Frame(msgspec.Struct, array_like=True):
    first: int  # the number of its first row
    names: list[str]  # the target's, which a machine leaves empty, and the features'
    keys: list[str | None] | None
    values: bytes  # as in `Readings`
    labels: list[list[str | None] | None]


class Recent:
    """After a crash, rows come again under the same numbers, and replace the first copies."""

    def __init__(self, state: Path) -> None:
        self._paths = [state.with_suffix(suffix) for suffix in (".earlier", ".recent")]
        self._file: IO[bytes] | None = None

    def add(self, handled: Handled, names: list[str]) -> None:
        batch, readings = handled.batch, handled.readings
        values = readings.values[:, : len(batch)].astype("<f8").tobytes()
        first = int(batch.numbers[0, Column.ROW])
        body = msgspec.msgpack.encode(_Frame(first, names, batch.keys, values, readings.labels))
        with naming(self._paths[1]):
            if self._file and self._file.tell() > _PART_BYTES:
                self.close()
                self._paths[1].replace(self._paths[0])
            self._file = self._file or self._opened()
            self._file.write(_LENGTH.pack(len(body)) + body)

    def _opened(self) -> IO[bytes]:
        """Without a frame that a crash has torn."""
        whole = sum(_LENGTH.size + len(body) for body in _bodies(self._paths[1]))
        file = open(self._paths[1], "ab", opener=private)  # noqa: SIM115
        file.truncate(whole)
        file.seek(0, os.SEEK_END)
        return file

    def flush(self) -> None:
        if self._file:
            with naming(self._paths[1]):
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()

    def clear(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)

    def read(self, last_row: int) -> Iterator[tuple[Any, Past]]:
        """Up to this row, with their numbers."""
        self.flush()
        frames, end = list[tuple[_Frame, Any]](), last_row + 1
        for body in reversed([body for path in self._paths for body in _bodies(path)]):
            with suppress(msgspec.DecodeError, ValueError):
                frame = msgspec.msgpack.decode(body, type=_Frame)
                values = np.frombuffer(frame.values, "<f8").reshape(
                    FIRST_FEATURE + len(frame.labels), -1
                )
                if frame.first < end:
                    frames.append((frame, values[:, : end - frame.first]))
                    end = frame.first
        while frames:
            alike, size = [frames.pop()], 0
            while frames and frames[-1][0].names == alike[0][0].names and size < _JOINED_ROWS:
                alike.append(frames.pop())
                size += alike[-1][1].shape[1]
            yield _joined(alike)


def _bodies(path: Path) -> Iterator[bytes]:
    data, at = path.read_bytes() if path.exists() else b"", _LENGTH.size
    while at < len(data) >= at + (size := _LENGTH.unpack_from(data, at - _LENGTH.size)[0]) and size:
        yield data[at : at + size]
        at += size + _LENGTH.size


def _joined(frames: list[tuple[_Frame, Any]]) -> tuple[Any, Past]:
    (target, *features), values = frames[0][0].names, np.hstack([own for _, own in frames])
    rows = np.concatenate([frame.first + np.arange(own.shape[1]) for frame, own in frames])
    columns: dict[str, Any] = {target: values[TARGET]} if target else {}
    for k, name in enumerate(features):
        columns[name] = values[FIRST_FEATURE + k]
        if any(any(frame.labels[k] or ()) for frame, _ in frames):
            parts = (
                (frame.labels[k] or [None] * own.shape[1])[: own.shape[1]] for frame, own in frames
            )
            columns[name] = [label for part in parts for label in part]
    keys = [key for frame, own in frames for key in (frame.keys or ())[: own.shape[1]]]
    return rows, Past(values[SECONDS], values[OFFSET], keys or None, columns)
