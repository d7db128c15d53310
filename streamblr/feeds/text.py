"""A feed of text lines: working out their format, and keeping the place among them."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

from .._errors import UsageError
from .._reading import Problem
from .base import Cells, Feed, Notify, Row
from .bookmark import lines_handled, mark_text, resume
from .delimited import DELIMITERS, Table, TableReader, explain_missing_header, find_table
from .lines import FAULTS, split_lines
from .messages import is_influx, parse_influx, parse_json, parse_pairs
from .names import matches
from .transports import File, Transport

_SAMPLE_LINES = 1000
# A live source with no header after this many lines is not going to send one.
_PATIENCE_LINES = 50
_PARSERS = {"json": parse_json, "influx": parse_influx, "pairs": parse_pairs}


@dataclass(frozen=True)
class Hints:
    """What the user has said about the format."""

    target: str
    format: str | None = None
    columns: Sequence[str] = ()
    delimiter: str | None = None


class MessageReader:
    def __init__(self, parse: Callable[[str], Cells | Problem]) -> None:
        self._parse = parse

    def read(self, lines: list[str], first: int) -> Iterator[list[Row]]:
        yield [
            (number, FAULTS[line] if line in FAULTS else self._parse(line))
            for number, line in enumerate(lines, first)
            if line.strip() and not line.lstrip().startswith(("#", "//"))
        ]

    def finish(self) -> list[Row]:
        return []


class TextFeed(Feed):
    def __init__(
        self, transport: Transport, hints: Hints, position: dict[str, Any], notify: Notify
    ) -> None:
        self.name, self.live = transport.name, transport.live
        self.replayable = isinstance(transport, File)
        self._transport, self._hints, self._notify = transport, hints, notify
        # Kept: the layout, and in a file the first and the last row handled, as (line, text).
        self._place: dict[str, Any] = {
            key: position[key]
            for key in ("layout", "file_layout", "first", "last")
            if key in position
        }
        self._layout = self._place.get("layout")
        self._rows: list[Row] = []
        self._lines: list[str] = []
        self._first_line = self._cursor = 0
        self._progress = [0.0, 0.0]
        self._new_file = True

    def batches(self) -> Generator[list[Row], None, None]:
        transport, place = self._transport, self._place
        skip = resume(transport, place, self._notify) if isinstance(transport, File) else 0
        for count, segment in enumerate(transport.segments()):
            # A file that is saved by replacing it goes on where its last copy ended.
            if count and isinstance(transport, File):
                skip = lines_handled(transport.path, place)
            if skip:
                self._layout = place["file_layout"]
            yield from self._read(split_lines(segment, transport.ends_whole), skip)

    def handled(self, count: int) -> None:
        if not count:
            return
        self._cursor += count
        self._place["layout"] = self._layout
        if isinstance(self._transport, File):
            if self._new_file:
                self._place.pop("first", None)
                self._new_file = False
            self._place.setdefault("first", self._mark(self._rows[0]))
            self._place["file_layout"] = self._layout  # a pipe in between may have another
            self._place["last"] = self._mark(self._rows[self._cursor - 1])

    def position(self) -> dict[str, Any]:
        return self._place

    def progress(self) -> float | None:
        if self.live or not self.replayable:
            return None
        before, after = self._progress
        return before + (after - before) * (self._cursor / len(self._rows) if self._rows else 1)

    def look_ahead(self) -> Iterator[Row]:
        if not isinstance(self._transport, File):
            return iter(())
        position = {"layout": self._layout}
        again = TextFeed(File(self._transport.path), self._hints, position, self._notify)
        return chain.from_iterable(again.batches())

    def _mark(self, row: Row) -> list[Any]:
        index = row[0] - self._first_line
        text = self._lines[index] if 0 <= index < len(self._lines) else ""
        return [row[0], "" if text in FAULTS else mark_text(text)]

    def _read(self, groups: Iterator[list[str]], skip: int) -> Iterator[list[Row]]:
        sample: list[str] = []
        self._new_file = not skip
        if not skip:
            found, started = None, time.monotonic()
            for lines in groups:
                started = started if sample else time.monotonic()
                sample += lines
                # Rows that trickle in must not wait for a full sample.
                waited = not self.replayable and time.monotonic() - started > 0.25
                paused = waited or (not lines and (self.live or not self.replayable))
                if sample and (len(sample) >= _SAMPLE_LINES or paused):
                    final = len(sample) >= (_PATIENCE_LINES if paused else _SAMPLE_LINES)
                    if found := self._sniff(sample[:_SAMPLE_LINES], final):
                        break
                yield []
            found = found or self._sniff(sample, final=not self.live)
            if not found:
                return
            self._layout, skip = found
        reader = self._reader(started=not self._new_file)
        passed = 0
        for lines in chain([sample], groups):
            if passed < skip:
                lines, passed = lines[skip - passed :], min(skip, passed + len(lines))
            self._lines, self._first_line = lines, passed + 1
            if isinstance(self._transport, File):
                self._progress = [self._progress[1], self._transport.progress]
            for rows in reader.read(lines, passed + 1):
                yield self._offer(rows, reader)
            passed += len(lines)
        yield self._offer(reader.finish(), reader)

    def _offer(self, rows: list[Row], reader: TableReader | MessageReader) -> list[Row]:
        if isinstance(reader, TableReader):
            self.columns, self.delimiter = reader.columns, reader.table.delimiter
            self._layout = {"format": "csv", **asdict(reader.table)}
        self._rows, self._cursor = rows, 0
        return rows

    def _reader(self, started: bool) -> TableReader | MessageReader:
        layout = dict(self._layout or {})
        kind = layout.pop("format")
        self.time_column = "time" if kind == "influx" else None
        if kind == "csv":
            return TableReader(Table(**layout), self._hints.target, started)
        return MessageReader(_PARSERS[kind])

    def _sniff(self, lines: list[str], final: bool) -> tuple[dict[str, Any], int] | None:
        """The layout and how many lines precede the rows, or None while too few lines tell."""
        hints = self._hints
        content = [line.strip() for line in lines if line.strip()]
        if not content:
            return None
        kind = hints.format or (None if hints.columns else _message_format(content, hints.target))
        if kind in _PARSERS:
            return {"format": kind}, 0
        delimiters = [hints.delimiter] if hints.delimiter else DELIMITERS
        if found := find_table(lines, hints.target, hints.columns, delimiters, final):
            return {"format": "csv", **asdict(found[0])}, found[1]
        # A rotated file, or a device that we join midway, may not repeat its header.
        layout = self._layout or {}
        if layout.get("format") == "csv" and content[0].lstrip('"-')[:1].isdigit():
            delimiter, names = layout["delimiter"], layout["names"]
            if find_table(lines, hints.target, names, [delimiter], final=False):
                return layout, 0
        if final:
            raise explain_missing_header(lines, hints.target)
        return None


def _message_format(lines: list[str], target: str) -> str | None:
    if lines[0] == "[" or lines[0].startswith("[{"):
        raise UsageError("the input is one JSON array; write one object to a line instead")
    lines = [line for line in lines if line[0] != "#"] or ["#"]
    if lines[0][0] == "{" or 2 * sum(line[0] == "{" for line in lines) >= len(lines):
        return "json"
    # A logger's preamble is often pairs too, one to a line.
    pairs = [cells for cells in map(parse_pairs, lines) if isinstance(cells, dict)]
    if 2 * len(pairs) > len(lines) and any(len(c) > 1 or matches(target, list(c)) for c in pairs):
        return "pairs"
    return "influx" if 2 * sum(map(is_influx, lines)) >= len(lines) else None
