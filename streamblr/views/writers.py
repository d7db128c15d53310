"""Records as JSON Lines or CSV, and reading them back."""

from __future__ import annotations

import csv
import io
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from .._text import printable
from ..monitor.records import Record

_JSON = msgspec.json.Encoder()


def _is_csv(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".csv"


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        text = printable(value)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return str(value).lower() if isinstance(value, bool) else value


def _csv_lines(rows: Any) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()


class RecordWriter:
    """Writes to `path`, or to standard output, and flushes every batch.

    `keep` is how many bytes of an existing file stay; None keeps all its whole lines.
    """

    def __init__(self, path: Path | None, keep: int | None = 0) -> None:
        self.path = path
        self._file = open(path or sys.stdout.fileno(), "ab", buffering=0, closefd=bool(path))  # noqa: SIM115
        self._regular = bool(path) and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        if path and self._regular:
            size = path.stat().st_size
            self._file.truncate(keep if keep is not None and keep <= size else _whole(path, size))
        if _is_csv(path) and not self.size():
            self._send(_csv_lines([Record.__struct_fields__]))

    def write(self, records: list[Record]) -> None:
        if _is_csv(self.path):
            self._send(_csv_lines(map(_cell, msgspec.structs.astuple(r)) for r in records))
        else:
            self._send(_JSON.encode_lines(records))

    def _send(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path or "stdout")) from None

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._regular else 0

    def sync(self) -> None:
        if self._regular:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _whole(path: Path, size: int) -> int:
    """The file's size without a last line that was cut short."""
    with path.open("rb") as file:
        start = file.seek(max(size - (1 << 16), 0))
        return start + file.read().rfind(b"\n") + 1


def read_records(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        number = 0
        try:
            if file.read(1) == "{":
                file.seek(0)
                for number, line in enumerate(file, 1):  # noqa: B007
                    if line.strip() and (line.endswith("\n") or line.endswith("}")):
                        yield msgspec.json.decode(line, type=Record)
                return
            file.seek(0)
            for number, row in enumerate(csv.DictReader(file), 2):  # noqa: B007
                cells = {name: text.removeprefix("'") or None for name, text in row.items()}
                yield msgspec.convert(cells, Record, strict=False)
        except (msgspec.MsgspecError, AttributeError, csv.Error) as error:
            raise ValueError(
                f"{path}, line {number}, is not a record from 'streamblr run': {error}"
            ) from None
