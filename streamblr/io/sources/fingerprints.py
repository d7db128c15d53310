"""Knowing a file by all that has been read of it.

A mark holds running checksums of a file's lines: at the last one handled, and at ever wider
steps before it, which show where another file parts from it.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from .base import Handled, Json, Stream

_QUOTED = 200


class Mark(msgspec.Struct):
    name: str = ""  # of the source that it was read as; rotation renames the file, not this
    lines: int = 0
    first: int = 0  # the line of the first row
    settled: int = 0  # the last line whose row had a target. Those after it may be filled in
    checksums: dict[int, int] = {}  # of the lines up to each of some numbers
    last: str = ""  # the start of the last line
    layout: Json | None = None
    inode: int = 0
    modified: int = 0  # in nanoseconds, when it was last read
    size: int | None = None  # in bytes, if it was read to its end
    ends: list[tuple[int, str]] | None = None  # format version 1 kept only the first and last row


def _comparable(text: str) -> bytes:
    """What stays the same when a file is saved in another encoding, or its JSON array grows."""
    if "\\x" in text:
        text = re.sub(r"\\x..", "", text)
    if "}" in text:
        text = re.sub(r"\}[,\] ]+\n", "}\n", text)
    return text.encode("ascii", "ignore")


def _quote(line: str) -> str:
    return _comparable(line[: 5 * _QUOTED]).decode()[:_QUOTED]


def _steps(after: int, until: int) -> Iterator[int]:
    """Every number to 16, then eight in each doubling."""
    while (after := (after | (1 << max(after.bit_length() - 4, 0)) - 1) + 1) <= until:
        yield after


class _Checksum:
    def __init__(self) -> None:
        self.lines = self.value = 0

    def advance(self, lines: list[str], stops: Iterable[int], first: int) -> dict[int, int]:
        """Take in the next lines. Returns the checksum at each of these numbers among them.

        Lines above the `first` row do not count: a title may say when the file was exported.
        """
        start, end, found = self.lines, self.lines + len(lines), {}
        for stop in sorted({*(stop for stop in stops if start < stop < end), end} - {start}):
            if 0 < first <= stop:
                text = "\n".join(lines[max(self.lines, first - 1) - start : stop - start]) + "\n"
                self.value = zlib.crc32(_comparable(text), self.value)
            self.lines, found[stop] = stop, self.value
        return found


class MarkedStream(Stream):
    """Keeps a mark up to date as a file's lines are handled."""

    def __init__(self, mark: Mark) -> None:
        self.mark, self.layout = mark, mark.layout
        self.unhandled: list[str] = []
        self._checksum = _Checksum()

    def handled(self, handled: Handled) -> None:
        mark, line = self.mark, handled.line
        count = line - mark.lines
        if count <= 0:
            return
        lines, self.unhandled = self.unhandled[:count], self.unhandled[count:]
        mark.first = mark.first or handled.first_row or 0
        mark.settled = handled.last_target or mark.settled
        stops = [*_steps(mark.lines, line), mark.first, mark.settled, line - 1]
        found = mark.checksums | self._checksum.advance(lines, stops, mark.first)
        kept = {*_steps(0, line), mark.first, mark.settled, line - 1, line}
        mark.checksums = {number: found[number] for number in found.keys() & kept}
        mark.lines, mark.last = line, _quote(lines[-1])
        mark.layout = handled.layout or mark.layout


class Comparison:
    """What a file has in common with a mark."""

    def __init__(self, mark: Mark) -> None:
        self.mark = mark
        self.agrees = 0  # the lines up to here are known to be the same
        self.differs: int | None = None  # and some line up to here is not
        self.last_at: int | None = None  # where it has the mark's last line
        self.last_grew = False  # that line is longer now
        self.length = 0

    def look(self, lines: list[str], checksums: dict[int, int]) -> None:
        mark, start = self.mark, self.length
        self.length += len(lines)
        expected: dict[int, Any] = mark.checksums
        if mark.ends:
            expected = {number: True for number, _ in mark.ends}
            checksums = {
                number: _quote(lines[number - start - 1]).startswith(text)
                for number, text in mark.ends
                if start < number <= self.length
            }
        for number in sorted(expected.keys() & checksums.keys()):
            if self.differs is None and checksums[number] == expected[number]:
                self.agrees = number
            elif self.differs is None:
                self.differs = number
        if start < mark.lines <= self.length:
            line = _quote(lines[mark.lines - start - 1])
            self.last_grew = line != mark.last and line.startswith(mark.last or "\0")
            self.last_at = mark.lines if line == mark.last else self.last_at
        if self.last_at is None and mark.last and mark.last in lines:
            self.last_at = start + lines.index(mark.last) + 1

    @property
    def is_decided(self) -> bool:
        return self.differs is not None or self.length >= self.mark.lines

    @property
    def half_written(self) -> bool:
        """Its last row was learned before the writer had finished the line."""
        mark = self.mark
        return self.last_grew and mark.settled == mark.lines and self.agrees >= mark.lines - 1

    def resume_after(self) -> int:
        """How many of the file's lines have been handled; 0 if it is another file."""
        mark = self.mark
        if self.agrees == mark.lines or self.half_written:
            return mark.lines
        return mark.settled if self.agrees >= mark.settled else 0


def compare(batches: Iterable[list[str]], marks: list[Mark], whole: bool) -> list[Comparison]:
    """Reads no further than it takes to decide, unless the `whole` file is wanted."""
    comparisons, running = list(map(Comparison, marks)), {m.first: _Checksum() for m in marks}
    stops = {number for mark in marks for number in mark.checksums}
    for lines in batches:
        if not whole and all(comparison.is_decided for comparison in comparisons):
            break
        found = {first: own.advance(lines, stops, first) for first, own in running.items()}
        for comparison in comparisons:
            comparison.look(lines, found[comparison.mark.first])
    return comparisons
