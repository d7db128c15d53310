"""A file with one line for each event. A line is written when its event opens, with room to
spare, and is written over as the event goes on, so that a reader who follows the file sees it once.
"""

import csv
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...checkpoint.position import EventsPosition, Position
from ...detection.events import Event, EventUpdate, show_event
from .appended import FileSink
from .encoding import csv_lines

_SPARE_BYTES, _BETWEEN = 400, "; "  # the last parts the signals in CSV
_OWN_SLOT = "silent", "limit", "forecast"


def _identity(event: Event) -> tuple[Any, ...]:
    """A spike may turn out to be a shift, and is then the same event."""
    return event.key, str(event.start), event.cause in _OWN_SLOT and event.cause


def _cells(line: bytes) -> list[str]:
    return next(csv.reader([line.decode("utf-8-sig", "replace")]), [])


def _decode(line: bytes, header: Sequence[str] | None) -> Event:
    """A line of CSV under this header, or else of JSON."""
    try:
        if header is None:
            fields = msgspec.json.decode(line, type=dict)
        else:
            row = (cell.removeprefix("'").rstrip() or None for cell in _cells(line))
            fields = dict(zip(header, row, strict=True))
            fields["signals"] = list(filter(None, (fields.get("signals") or "").split(_BETWEEN)))
        return msgspec.convert({"opened": fields.get("start")} | fields, Event, strict=False)
    except (msgspec.MsgspecError, csv.Error) as error:
        raise ValueError(error) from None


def read_events(path: Path) -> Iterator[Event]:
    lines = path.read_bytes().splitlines()
    header = _cells(lines.pop(0)) if lines and path.suffix.lower() == ".csv" else None
    for number, line in enumerate(lines, 1 + bool(header)):
        try:
            yield from [_decode(line, header)] if line.strip() else ()
        except ValueError as error:
            raise ValueError(f"{path}, line {number}, is not an event: {error}") from None


class EventFile(FileSink):
    """A pipe gets another line for each change. A CSV file keeps the columns that it has."""

    shows_figures = True

    def __init__(self, path: Path, saved: EventsPosition | None) -> None:
        """With no `saved` position the file starts afresh."""
        super().__init__(path)
        self._resumes, self._saved = saved is not None, saved or EventsPosition()
        self._header: Sequence[str] = Event.__struct_fields__
        self._replayed = self._saved.size  # lines from here on will be raised again
        self._size = 0
        self._open: dict[tuple[str | None, int], tuple[int, int]] = {}  # each line's place and size
        # Lines that an earlier run left open, or wrote after its last save.
        self._unclaimed: dict[tuple[Any, ...], deque[tuple[int, int]]] = defaultdict(deque)

    def open(self) -> None:
        self._take(file := os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0))
        self._begin(
            file.truncate(self._find_lines() if self._resumes else 0) if self._status else 0
        )

    def _begin(self, size: int) -> None:
        self._size = size
        if self._as_csv and not size:
            self._append(csv_lines([self._header]))

    def _find_lines(self) -> int:
        """Returns where the last whole line ends."""
        with self._path.open("rb") as file:
            if "message" in (names := _cells(file.readline()) if self._as_csv else ()):
                self._header = names
            header = self._header if self._as_csv else None
            start = self._saved.start if self._saved.name == self._path.name else 0
            file.seek(max(start - 1, 0))
            place = file.seek(start if file.read(1) == b"\n" else 0)
            for line in (line for line in file if line.endswith(b"\n")):
                with suppress(ValueError):
                    self._unclaimed[_identity(_decode(line, header))].append((place, len(line)))
                place += len(line)
        return place

    def _line(self, event: Event, size: int | None) -> bytes:
        """Of exactly this size, if one is given."""
        if self._as_csv:
            cells = [getattr(event, name, None) for name in self._header]
            cells = [_BETWEEN.join(cell) if type(cell) is list else cell for cell in cells]
            place = self._header.index("message")
            # The padding goes inside the message's quotes, which its comma brings about.
            head = csv_lines([[*cells[:place], f"{event.message},"]])[:-3]
            tail = b'"' + csv_lines([["x", *cells[place + 1 :]]])[1:]
        else:
            head, tail = msgspec.json.encode(event), b"\n"
        if size and len(head + tail) > size and len(event.signals) > 1:
            return self._line(replace(event, signals=event.signals[:-1]), size)
        if size and len(head + tail) > size and event.message:
            return self._line(replace(event, message=event.message[:-10]), size)
        return head.ljust((size or 0) - len(tail)) + tail

    def _append(self, line: bytes) -> tuple[int, int]:
        place, self._size = self._size, self._size + len(line)
        self._put(place, line)
        return place, len(line)

    def _put(self, place: int, line: bytes) -> None:
        assert self._file
        if self._status:
            self._file.seek(place)
        self._send(line)

    def report(self, updates: list[EventUpdate]) -> None:
        if self._status and self._size_now() < self._size:  # a rotation has emptied it
            self._open.clear()
            self._unclaimed.clear()
            self._begin(self._size_now())
        for row, state, _ in updates:
            event, slot = show_event(state), state.slot
            if not self._status:
                if row is not None:
                    self._append(self._line(event, None))
                continue
            earlier = self._unclaimed.get(_identity(event))
            found = self._open.pop((event.key, slot), None) or (earlier and earlier.popleft())
            if found:
                self._put(found[0], self._line(event, found[1]))
            else:
                spare = _SPARE_BYTES * (event.end is None)
                found = self._append(self._line(event, len(self._line(event, None)) + spare))
            if event.end is None:
                self._open[event.key, slot] = found

    def position(self, others: Position) -> Position:
        if not self._status:
            return others
        unclaimed = [line for lines in self._unclaimed.values() for line in lines]
        size = min((place for place, _ in unclaimed if place >= self._replayed), default=self._size)
        first = min([size, *(place for place, _ in self._open.values())])
        return replace(others, events=EventsPosition(self._path.name, first, size))
