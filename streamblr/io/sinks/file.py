"""A file of records, which a resumed run appends to.

After a crash, the file holds records written since the last save. They are kept. If the same rows
come again, they are not written twice. Different rows are numbered after the kept records.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase, UsageError
from ..._log import log
from ...checkpoint.position import OutputPosition, Position
from .._records import Column
from ..formats.names import listed
from ..records import SENSOR_PARTS, AlarmRecord, Record, RecordBatch, machine_record
from .appended import FileSink
from .encoding import csv_header, decode, encode
from .writer import RecordWriter

_TAIL_BYTES = 200
_LONGEST_RECORD = 1 << 16


class RecordFile(FileSink):
    """With no `saved` position the file starts afresh. `dated`: rows carry their own times."""

    def __init__(
        self, path: Path, saved: OutputPosition | None, dated: bool, kind: type[Record] | None
    ) -> None:
        """With no `kind`, the first records bring the header."""
        super().__init__(path)
        self._dated, self._header = dated, csv_header(kind) if kind else b""
        self._resumes, self._saved = saved is not None, saved or OutputPosition()
        self._ahead: IO[bytes] | None = None  # at the first record that has not come again
        self._known_before = 0  # earlier rows are already written, perhaps to a rotated file
        self._last_row = self._saved.row or 0
        self._record_writer: RecordWriter | None = None
        self._fitted: tuple[Any, Any] = None, None  # a kind of record, and the header's kind

    def expect_many(self) -> None:
        path = self._path.resolve()  # in another process, /dev/stdout is another file
        if path.is_file() or not self._path.exists():
            self._record_writer = RecordWriter(path, self._as_csv)

    def open(self) -> None:
        if self._as_csv and self._resumes and self._path.is_file():
            with self._path.open("rb") as former:
                header = former.readline(_LONGEST_RECORD)
            self._header = self._header or header
            if header.startswith(csv_header(Record)[:-1]) and not self._header.startswith(header):
                raise UsageError(
                    Phrase(
                        "{} has other columns than this job gives; use another {output}", self._path
                    )
                )
        self._take(file := self._path.open("ab", buffering=0))
        if self._status:
            is_kept = self._resumes or self._path == Path("/dev/stdout")  # the shell may append
            size = file.truncate(self._last_line()[1] if is_kept else 0)
            if self._saved.name == self._path.name:
                self._find_ahead(size)
        if self._as_csv and not (self._status and self._size_now()):
            self._send(self._header)

    def _find_ahead(self, size: int) -> None:
        """The file may have been emptied by a rotation since the save, and begin later."""
        saved, ahead = self._saved, self._path.open("rb")
        top = len(ahead.readline()) if self._as_csv else 0
        with suppress(ValueError):
            first = decode(ahead.readline(_LONGEST_RECORD), self._as_csv).row
            self._known_before = first if saved.row is not None and first > saved.row else 0
        if self._known_before or (saved.size < size and saved.tail == self._tail(saved.size)):
            self._ahead = ahead
            ahead.seek(top if self._known_before else saved.size)
        else:
            ahead.close()

    def _last_line(self) -> tuple[bytes, int]:
        """The last whole line, and where it ends."""
        with self._path.open("rb") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - 2 * _LONGEST_RECORD, 0))
            whole, end, _ = file.read().rpartition(b"\n")
        return whole.rpartition(b"\n")[2], start + len(whole + end)

    def _tail(self, size: int) -> str:
        """What comes before this position, to tell our own file from another in its place."""
        with self._path.open("rb") as file:
            start = file.seek(max(size - _TAIL_BYTES, 0))
            return file.read(size - start).decode(errors="replace")

    def first_clash(self, batch: RecordBatch) -> tuple[int, int] | None:
        """It passes over the records that it has already."""
        for place, record in enumerate(batch.records if self._ahead else ()):
            assert self._ahead
            if record.row < self._known_before:
                continue
            line = self._ahead.readline()
            if line and self._is_same_row(line, encode([record], self._as_csv)):
                self._known_before = record.row + 1
                continue
            self._ahead.close()
            self._ahead = None
            with suppress(ValueError):
                if line and (last := decode(self._last_line()[0], self._as_csv).row) >= record.row:
                    return place, last + 1
            break
        return None

    def write(self, batch: RecordBatch) -> None:
        if self._as_csv and self._header and hasattr(batch.kind, "sensors"):
            batch = self._within_header(batch)
        first, self._last_row = map(int, batch.numbers[[0, -1], Column.ROW])
        if self._record_writer and self._status and first >= self._known_before:
            return self._record_writer.write(batch)
        records = batch.records
        if first < self._known_before:
            records = [record for record in records if record.row >= self._known_before]
        is_emptied = self._as_csv and (not self._size_now() if self._status else not self._header)
        self._header = self._header or csv_header(batch.kind)
        self._send(self._header * bool(is_emptied) + encode(records, self._as_csv))

    def _within_header(self, batch: RecordBatch) -> RecordBatch:
        """A machine may gain sensors, but a CSV file keeps its columns."""
        if self._fitted[0] is not batch.kind:
            kind: Any = batch.kind
            has_alarms = issubclass(kind, AlarmRecord)
            shorter = (kind.sensors[:count] for count in range(len(kind.sensors), 0, -1))
            kinds = (machine_record(sensors, has_alarms) for sensors in shorter)
            self._fitted = kind, next((k for k in kinds if csv_header(k) == self._header), kind)
            if left_out := kind.sensors[len(self._fitted[1].sensors) :]:
                log.info(
                    f"{self._path} has no columns for {listed(left_out)}; events still name them"
                )
        width = Column.COLUMNS + len(SENSOR_PARTS) * len(self._fitted[1].sensors)
        numbers = np.ascontiguousarray(batch.numbers[:, :width])
        return RecordBatch(self._fitted[1], numbers, batch.keys, batch.reasons)

    def _is_same_row(self, written: bytes, again: bytes) -> bool:
        """A row that is timed by its arrival gets another time and interval the second time."""
        if written == again:
            return True
        with suppress(ValueError):
            rows = [decode(line, self._as_csv) for line in (written, again)]
            facts = {(r.row, r.key, r.y, r.status, self._dated and r.time) for r in rows}
            return len(facts) < 2
        return False

    def position(self, others: Position) -> Position:
        if not self._status:
            return others
        if self._record_writer:
            self._record_writer.wait()
        size = self._ahead.tell() if self._ahead else self._size_now()
        tail = ""
        with suppress(FileNotFoundError):  # it has been moved away, and is still written to
            tail = self._tail(size)
        return replace(others, output=OutputPosition(self._path.name, size, tail, self._last_row))

    def close(self) -> None:
        super().close()
        if self._ahead:
            self._ahead.close()
        if self._record_writer:
            self._record_writer.close()
