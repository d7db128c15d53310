"""Recognising a file by the lines that have been read from it.

A fingerprint holds running checksums of the lines: at the last handled line, and at widening
intervals from the start. The checksums show where another file begins to differ.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from ...checkpoint.position import FileFingerprint
from .base import Handled, Stream

_QUOTED = 200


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


class FingerprintedStream(Stream):
    """Keeps a fingerprint up to date as a file's lines are handled."""

    def __init__(self, fingerprint: FileFingerprint) -> None:
        self.fingerprint, self.layout = fingerprint, fingerprint.layout
        self.unhandled: list[str] = []
        self._checksum = _Checksum()

    def handled(self, handled: Handled) -> None:
        fingerprint, line = self.fingerprint, handled.line
        count = line - fingerprint.lines
        if count <= 0:
            return
        lines, self.unhandled = self.unhandled[:count], self.unhandled[count:]
        fingerprint.first = fingerprint.first or handled.first_row or 0
        fingerprint.settled = handled.last_target or fingerprint.settled
        stops = [*_steps(fingerprint.lines, line), fingerprint.first, fingerprint.settled, line - 1]
        found = fingerprint.checksums | self._checksum.advance(lines, stops, fingerprint.first)
        kept = {*_steps(0, line), fingerprint.first, fingerprint.settled, line - 1, line}
        fingerprint.checksums = {number: found[number] for number in found.keys() & kept}
        fingerprint.lines, fingerprint.last = line, _quote(lines[-1])
        fingerprint.layout = handled.layout or fingerprint.layout


class Comparison:
    """What a file has in common with a fingerprint."""

    def __init__(self, fingerprint: FileFingerprint) -> None:
        self.fingerprint = fingerprint
        self.agrees = 0  # the lines up to here are known to be the same
        self.differs: int | None = None  # and some line up to here is not
        self.last_at: int | None = None  # where it has the fingerprint's last line
        self.last_grew = False  # that line is longer now
        self.length = 0

    def look(self, lines: list[str], checksums: dict[int, int]) -> None:
        fingerprint, start = self.fingerprint, self.length
        self.length += len(lines)
        expected: dict[int, Any] = fingerprint.checksums
        if fingerprint.quotes:
            expected = dict.fromkeys(fingerprint.quotes, True)
            checksums = {
                number: _quote(lines[number - start - 1]).startswith(text)
                for number, text in fingerprint.quotes.items()
                if start < number <= self.length
            }
        for number in sorted(expected.keys() & checksums.keys()):
            if self.differs is None and checksums[number] == expected[number]:
                self.agrees = number
            elif self.differs is None:
                self.differs = number
        if start < fingerprint.lines <= self.length:
            line = _quote(lines[fingerprint.lines - start - 1])
            self.last_grew = line != fingerprint.last and line.startswith(fingerprint.last or "\0")
            self.last_at = fingerprint.lines if line == fingerprint.last else self.last_at
        if self.last_at is None and fingerprint.last and fingerprint.last in lines:
            self.last_at = start + lines.index(fingerprint.last) + 1

    @property
    def is_decided(self) -> bool:
        return self.differs is not None or self.length >= self.fingerprint.lines

    @property
    def half_written(self) -> bool:
        """Its last row was learned before the writer had finished the line."""
        fingerprint = self.fingerprint
        return (
            self.last_grew
            and fingerprint.settled == fingerprint.lines
            and self.agrees >= fingerprint.lines - 1
        )

    def resume_after(self) -> int:
        """How many of the file's lines have been handled; 0 if it is another file."""
        fingerprint = self.fingerprint
        if self.agrees == fingerprint.lines or self.half_written:
            return fingerprint.lines
        return fingerprint.settled if self.agrees >= fingerprint.settled else 0


def compare(
    batches: Iterable[list[str]], fingerprints: list[FileFingerprint], whole: bool
) -> list[Comparison]:
    """Reads no further than it takes to decide, unless the `whole` file is wanted."""
    comparisons, running = (
        list(map(Comparison, fingerprints)),
        {m.first: _Checksum() for m in fingerprints},
    )
    stops = {number for fingerprint in fingerprints for number in fingerprint.checksums}
    for lines in batches:
        if not whole and all(comparison.is_decided for comparison in comparisons):
            break
        found = {first: search.advance(lines, stops, first) for first, search in running.items()}
        for comparison in comparisons:
            comparison.look(lines, found[comparison.fingerprint.first])
    return comparisons
