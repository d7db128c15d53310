"""A file of records, which a resumed run goes on with.

After a crash the file holds records from beyond the last save. They stay: as their rows come
again they are passed over, and if other rows come instead, those are numbered after them.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..._errors import UsageError
from ...monitor.records import Record
from .appended import FileSink
from .encoding import csv_header, decode, encode

_TAIL_BYTES = 200
_LONGEST_RECORD = 1 << 16


class RecordFile(FileSink):
    def __init__(
        self,
        path: Path,
        position: dict[str, Any] | None,
        dated: bool,
        kind: type[Record],
        notify: Callable[[str], None],
    ) -> None:
        """With no `position` the file starts afresh. `dated`: rows carry their own times."""
        super().__init__(path)
        self._dated, self._notify = dated, notify
        self._header = csv_header(kind)
        self._resumes, self._saved = position is not None, (position or {}).get("output") or {}
        self._ahead: IO[bytes] | None = None  # at the first record that has not come again
        self._rotated_before = 0  # rows below this went with a rotation
        self._last_row: int = self._saved.get("row", 0)

    def open(self) -> None:
        if self._as_csv and self._resumes and self._path.is_file():
            with self._path.open("rb") as former:
                header = former.readline(_LONGEST_RECORD)
            if header.startswith(csv_header(Record)[:-1]) and not self._header.startswith(header):
                raise UsageError(
                    f"{self._path} has other columns than these flags give; use another --output"
                )
        self._take(file := self._path.open("ab", buffering=0))
        if self._status:
            size = file.truncate(self._last_line()[1] if self._resumes else 0)
            if self._saved.get("name") == self._path.name:
                self._find_ahead(size)
        if self._as_csv and not (self._status and self._size_now()):
            self._send(self._header)

    def _find_ahead(self, size: int) -> None:
        """The file may have been emptied by a rotation since the save, and begin later."""
        saved, ahead = self._saved, self._path.open("rb")
        top = len(ahead.readline()) if self._as_csv else 0
        with suppress(ValueError):
            first = decode(ahead.readline(_LONGEST_RECORD), self._as_csv).row
            self._rotated_before = first if first > saved.get("row", first) else 0
        if self._rotated_before or (
            saved["size"] < size and saved["tail"] == self._tail(saved["size"])
        ):
            self._ahead = ahead
            ahead.seek(top if self._rotated_before else saved["size"])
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

    def write(self, records: list[Record]) -> None:
        last = records[-1]
        if self._ahead:
            records = [record for record in records if record.row >= self._rotated_before]
            records = records[self._pass_over(self._ahead, records) :]
        is_emptied = self._as_csv and self._status and not self._size_now()
        self._send(self._header * bool(is_emptied) + encode(records, self._as_csv))
        self._last_row = last.row

    def _pass_over(self, ahead: IO[bytes], records: list[Record]) -> int:
        """How many of these records the file has already."""
        for count, record in enumerate(records):
            line = ahead.readline()
            if line and self._is_same_row(line, encode([record], self._as_csv)):
                continue
            if line:
                self._renumber(records[count:])
            ahead.close()
            self._ahead = None
            return count
        return len(records)

    def _is_same_row(self, written: bytes, again: bytes) -> bool:
        """A row that is timed by its arrival gets another time and interval the second time."""
        if written == again:
            return True
        with suppress(ValueError):
            rows = [decode(line, self._as_csv) for line in (written, again)]
            facts = {(r.row, r.key, r.y, r.status, self._dated and r.time) for r in rows}
            return len(facts) < 2
        return False

    def _renumber(self, records: list[Record]) -> None:
        with suppress(ValueError):
            first, last = records[0].row, decode(self._last_line()[0], self._as_csv).row
            if last >= first:
                self._notify(
                    f"rows {first:,} to {last:,} are in {self._path} but have not come again, so "
                    "the saved models lack them; new rows are numbered after them"
                )
                for row, record in enumerate(records, last + 1):
                    record.row = row

    def position(self) -> dict[str, Any]:
        if not self._status:
            return {}
        size = self._ahead.tell() if self._ahead else self._size_now()
        tail = ""
        with suppress(FileNotFoundError):  # it has been moved away, and is still written to
            tail = self._tail(size)
        place = {"name": self._path.name, "size": size, "tail": tail, "row": self._last_row}
        return {"output": place}

    def close(self) -> None:
        super().close()
        if self._ahead:
            self._ahead.close()
