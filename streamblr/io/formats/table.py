"""The rows of delimited text below its header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from ..._errors import Phrase
from ...signals.units import as_unit
from ..sources.lines import FAULTS
from ._cells import Grid
from .block import BLOCK_ROWS, Problem, Table
from .delimited import (
    MAX_CELL_LINES,
    has_data,
    is_comment,
    is_datum,
    opens_quote,
    read_names,
    split,
)
from .header import Header
from .names import matches, normal
from .numbers import looks_missing
from .parser import Parsed

_MAX_UNIT_ROWS = 10
# Rows that are short or empty still take a cell in every column.
_MOST_CELLS = 2_000_000
_SUMMARY = re.compile(
    r"\s*((grand |sub)?totals?|sum|av(era)?ge?|mean|median|min|max|std ?dev)\W*", re.IGNORECASE
)


class TableParser:
    """Tells rows from titles, units, comments and repeated headers, and joins quoted lines."""

    def __init__(
        self, header: Header, target: str, started: bool, sample: Sequence[list[str]] = ()
    ) -> None:
        """`sample` holds the cells of the first lines, which tell units from rows with gaps."""
        self._target, self._started = target, started
        self._use(header)
        data = [cells for cells in sample if has_data(cells)]
        self._data_columns = {k for cells in data for k, cell in enumerate(cells) if is_datum(cell)}
        self._labels = {cells[0] for cells in data if header.labelled}
        self._open: list[tuple[int, str]] = []  # lines of a quoted cell that has not closed

    def _use(self, header: Header) -> None:
        self._header, self._names = header, header.columns()
        self._layout = {"format": "csv", **asdict(header)}
        self._place = header.place_of(self._target if matches(self._target, header.names) else "")
        # A later header has the target's name or, if it is another table's, the first column's.
        known = header.names[self._place - header.row_names], next(filter(None, header.names))
        self._known_names = set(map(normal, known))
        starts = (re.split(r"[\s_]", name.casefold())[0] for name in known)
        self._cues = re.compile("|".join(map(re.escape, starts)))  # cheap to look for
        self._unit_rows, self._units = 0, dict[str, str]()
        self._begin_block()

    def _begin_block(self) -> None:
        self._grid = Grid(len(self._names))
        self._lines: list[int] = []
        self._headings: list[int] = []
        self._problems: dict[int, Problem] = {}

    def _end_block(self, end: int) -> Parsed:
        block = Table(dict(zip(self._names, self._grid.columns(), strict=True)), len(self._lines))
        block.problems, block.delimiter = self._problems, self._header.delimiter
        block.units = self._units
        parsed = Parsed(block, self._lines, end, self._headings, self._layout)
        self._begin_block()
        return parsed

    def read(self, lines: list[str], first: int, last: bool) -> Iterator[Parsed]:
        step = min(_MOST_CELLS // len(self._names), BLOCK_ROWS)
        for start in range(0, len(lines) or 1, step):
            part = lines[start : start + step]
            yield from self._read(part, first + start)
            if last and start + step >= len(lines):
                apart, self._open = self._open, []
                for number, line in apart:
                    self._add(number, line)
            yield self._end_block(
                self._open[0][0] - 1 if self._open else first + start + len(part) - 1
            )

    def _read(self, lines: list[str], first: int) -> Iterator[Parsed]:
        """Yields the block so far wherever a header appears again."""
        index = 0
        while index < len(lines):
            if self._started and not self._open:
                header, start = self._header, index
                least = header.least or len(self._names)
                index = self._grid.split(
                    lines, start, header.delimiter, least, self._place, header.labelled
                )
                self._lines += range(first + start, first + index)
                if index == len(lines):
                    return
            for number, record in self._join(first + index, lines[index]):
                if self._cues.search(record.casefold()) and self._is_header(record):
                    yield self._end_block(number - 1 - record.count("\n"))
                    names = read_names(record, self._header.delimiter)
                    if names != self._header.names:
                        self._data_columns = set()
                    self._use(replace(self._header, names=names))
                    self._started = False
                    self._headings.append(number)
                else:
                    self._add(number, record)
            index += 1

    def _is_header(self, line: str) -> bool:
        names = read_names(line, self._header.delimiter)
        if is_comment(line) or names == self._header.names:
            return names == self._header.names
        if self._known_names.isdisjoint(map(normal, names)) or len(names) < min(
            len(self._names), 2
        ):
            return False
        blank = any(map(looks_missing, filter(None, names))) or names[1:2] == [""]
        return not (has_data(names) or blank)

    def _is_note(self, line: str, cells: list[str]) -> bool:
        """A comment, unless it is the row of a device with a name like #1."""
        named = self._header.labelled and re.match(r"#\w", line) and len(cells) == len(self._names)
        return is_comment(line) and not (named and has_data(cells))

    def _is_units(self, cells: list[str]) -> bool:
        """Before the data: words or dashes where the data has numbers. Gaps are a row's."""
        if has_data(cells) or cells[0] in self._labels:
            return False
        numeric = self._data_columns or range(self._header.labelled, len(cells))
        texts = [cell.strip() for k, cell in enumerate(cells) if k in numeric]
        return any(text == "-" or not looks_missing(text) for text in texts)

    def _join(self, number: int, line: str) -> list[tuple[int, str]]:
        """Whole records, once a quote closes. A stray quote costs only its own line."""
        delimiter, width = self._header.delimiter, len(self._names)
        if not self._open and not ('"' in line and opens_quote(line, delimiter)):
            return [(number, line)]
        self._open.append((number, line))
        if len(self._open) == 1:
            return []
        record = "\n".join(text for _, text in self._open)
        if record.count('"') % 2 == 0 and self._header.fits(split(record, delimiter)):
            self._open = []
            return [(number, record)]
        is_row = '"' not in line or line.count('"') % 2 == 0
        is_row = (
            is_row and len(split(line, delimiter)) == width and has_data(split(line, delimiter))
        )
        if is_row or len(self._open) > MAX_CELL_LINES:
            apart, self._open = self._open, []
            return apart
        return []

    def _add(self, number: int, line: str) -> None:
        if line in FAULTS:
            self._append(number, [], Problem(*FAULTS[line]))
            return
        if not line.strip(" \x1a"):
            return
        cells = split(line, self._header.delimiter)
        if not self._started and not has_data(cells):
            self._note_units(read_names(line, self._header.delimiter))
        if self._is_note(line, cells) or not ("".join(cells).strip() or line == '""'):
            self._headings.append(number)
            return
        if not self._started and self._unit_rows < _MAX_UNIT_ROWS and self._is_units(cells):
            self._unit_rows += 1
            self._headings.append(number)
            return
        self._started = True
        if _SUMMARY.fullmatch(cells[0]) and not self._header.labelled:
            self._append(number, [], Problem("a summary row"))
        elif not self._header.fits(cells):
            detail = Phrase(
                "{} where there are {} names (see {columns})", len(cells), len(self._names)
            )
            self._append(number, [], Problem("wrong number of fields", detail))
        elif line.count('"') % 2 and '"' not in "".join(cells):
            self._append(number, [], Problem("a quote is never closed"))
        else:
            self._append(number, cells)

    def _note_units(self, cells: list[str]) -> None:
        if len(cells) == len(self._names):
            units = zip(self._names, (as_unit(cell.strip("()[]")) for cell in cells), strict=True)
            self._units = {name: unit for name, unit in units if unit} | self._units

    def _append(self, number: int, cells: list[str], problem: Problem | None = None) -> None:
        if problem:
            self._problems[len(self._lines)] = problem
        self._lines.append(number)
        self._grid.append(cells)
