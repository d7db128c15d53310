"""Delimited text as loggers and spreadsheets write it: finding the table, then reading it."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._errors import UsageError
from .._reading import Problem
from .base import Row
from .cells import looks_missing, looks_numeric
from .lines import FAULTS
from .names import matches, no_such_column, normal

DELIMITERS = ",", ";", "\t", "|", " "  # the last is any run of white space
# The most lines that one quoted cell may span.
_MAX_CELL_LINES = 20
_MAX_UNIT_ROWS = 10
_NUMERALS = frozenset("-0123456789")
_SUMMARY = re.compile(
    r"\s*((grand |sub)?totals?|sum|av(era)?ge?|mean|median|min|max|std ?dev)\W*", re.IGNORECASE
)


@dataclass(frozen=True)
class Table:
    delimiter: str
    names: list[str]  # as in the header, so some may be empty or repeated
    row_names: bool = False  # R writes a first field that has no name
    least: int | None = None  # fields in a whole row, where empty last cells are left off
    labelled: bool = False  # rows start with a word, so "Total" may be a device

    def columns(self) -> list[str]:
        counts = Counter(self.names)
        return [""] * self.row_names + [
            f"{name}#{index + 1}" if name and counts[name] > 1 else name
            for index, name in enumerate(self.names)
        ]


def split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    try:
        line = line.strip() if delimiter == " " else line
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def _is_comment(line: str) -> bool:
    # A spreadsheet's error values start with # too.
    return line.lstrip().startswith(("#", "//")) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def _has_data(cells: Sequence[str]) -> bool:
    """Not a title, and not a row of units."""
    cells = [cell.strip() for cell in cells]
    return any(looks_numeric(cell) or re.match(r"\d+[-/.:_]\d", cell) for cell in cells)


def _header(line: str, delimiter: str) -> list[str]:
    uncommented = re.sub(r"^\s*(#+|//)(?![,;\t|])\s*", "", line)
    return [name.strip() for name in split(uncommented, delimiter)]


def _fit(table: Table, body: list[str], headed: bool) -> tuple[Table, list[list[str]]]:
    """The table adjusted to the lines below its header, and those of them that fit it."""
    rows = [split(line, table.delimiter) for line in body]
    data = [cells for cells in rows if _has_data(cells)]
    usual = Counter(map(len, data)).most_common(1)[0][0] if data else len(table.names)
    firsts = [cells[0] for cells in data if len(cells) == usual and cells[-1].strip()]
    if usual == len(table.names) + 1 and firsts and len(set(firsts)) == len(firsts):
        counting = firsts == [str(row + 1) for row in range(len(firsts))] and len(table.names) > 1
        table = replace(table, row_names=headed and (counting or body[-1].startswith('"')))
    elif 1 < usual < len(table.names) and table.delimiter != " ":  # spaces hide which is empty
        table = replace(table, least=usual)
    table = replace(table, labelled=bool(data) and not _has_data(data[0][:1]))
    columns = table.columns()
    return table, [cells for cells in rows if not _misfit(table, columns, cells)]


def _misfit(table: Table, columns: list[str], cells: list[str]) -> bool:
    if len(cells) >= len(columns):
        return bool("".join(cells[len(columns) :]).strip())
    return len(cells) < (table.least or len(columns)) and any(columns[len(cells) :])


def _below(lines: list[str], start: int) -> list[str]:
    body = (line for line in lines[start : start + 200] if re.search(r"\w", line))
    return [line for line in body if not _is_comment(line) and line not in FAULTS][:50]


def find_table(
    lines: list[str], target: str, names: Sequence[str], delimiters: Sequence[str], final: bool
) -> tuple[Table, int] | None:
    """The table and how many lines come before its body, or None while too few lines tell.

    Unless `names` are given, the header is a line that has the target as a whole field.
    Titles and notes can have that too, so the one with the most values below it wins.
    """
    best, best_score = None, (0, 0, 0)
    for start, table in _candidates(lines, target, names, delimiters):
        table, rows = _fit(table, _below(lines, start), headed=not names)
        index = table.names.index(matches(target, table.names)[0]) + table.row_names
        values = [cells[index].strip() for cells in rows if len(cells) > index]
        numeric = sum(map(looks_numeric, values))
        missing = sum(map(looks_missing, values)) * any(map(_has_data, rows))
        # A lone name is also what a wrong delimiter makes of a header.
        score = (numeric + missing) * (2 - bool(table.least)), len(table.names), len(rows)
        if best is None or score > best_score:
            best, best_score = (table, start), score
    return best if best_score[0] or final else None


def _candidates(
    lines: list[str], target: str, names: Sequence[str], delimiters: Sequence[str]
) -> Iterator[tuple[int, Table]]:
    if names:
        if not matches(target, names):
            raise UsageError(no_such_column(target, names))
        yield from ((0, Table(delimiter, list(names))) for delimiter in delimiters)
        return
    found = 0
    for index, line in enumerate(lines):
        for delimiter in delimiters:
            header = _header(line, delimiter)
            other = delimiter == " " and any(mark in line for mark in ",;|")
            if not other and matches(target, header) and not all(map(looks_numeric, header)):
                found += 1
                yield index + 1, Table(delimiter, header)
        if found > 50 or (found and re.match(r'"?-?\d', line) and index > 200):
            return


def explain_missing_header(lines: list[str], target: str) -> Exception:
    """Name the columns of whatever looks most like a table."""
    if faults := [FAULTS[line] for line in lines[:1] if line in FAULTS]:
        return ValueError(f"line 1 is {faults[0].kind}: {faults[0].detail}")
    if any("\0" in line and line not in FAULTS for line in lines):
        return ValueError("the input is not UTF-8, UTF-16 or Windows text")
    headers = [
        (header, sum(len(cells) - len(header) in (0, 1) and _has_data(cells) for cells in rows))
        for index, line in enumerate(lines[:100])
        for delimiter in DELIMITERS
        if any(header := _header(line, delimiter)) and not _has_data(header)
        for rows in [[split(below, delimiter) for below in _below(lines, index + 1)[:10]]]
    ]
    # Unit rows repeat themselves; names do not.
    header, rows = max(
        headers, key=lambda found: (found[1] > 0, len(set(found[0]))), default=([], 0)
    )
    if rows or (header and len(lines) == 1):
        return UsageError(no_such_column(target, header))
    return UsageError(
        f"found no header line with a column {target!r}. "
        "If the input has no header, name its columns with --columns a,b,c"
    )


class TableReader:
    def __init__(self, table: Table, target: str, started: bool = False) -> None:
        self.table, self.columns = table, table.columns()
        self._target = matches(target, table.names)[0]
        self._cue = re.split(r"[\s_]", self._target.casefold())[0]  # cheap to look for
        self._started, self._unit_rows = started, 0
        self._open: list[tuple[int, str]] = []  # lines of a quoted cell that has not closed

    def read(self, lines: list[str], first: int) -> Iterator[list[Row]]:
        """The rows, in a new batch wherever a header appears again."""
        rows: list[Row] = []
        for number, line in enumerate(lines, first):
            if self._open or ('"' in line and line.count('"') % 2):
                for joined in self._join(number, line):
                    self._add(*joined, rows)
                continue
            cells, columns = split(line, self.table.delimiter), self.columns
            if len(cells) == len(columns) and self._started and line[:1] in _NUMERALS:
                rows.append((number, dict(zip(columns, cells))))  # noqa: B905
            elif self._cue in line.casefold() and self._is_header(line):
                yield rows
                rows = []
                names = _header(line, self.table.delimiter)
                self.table = replace(self.table, names=names)
                self.columns, self._started = self.table.columns(), False
                self._unit_rows = 0
            else:
                self._add(number, line, rows)
        yield rows

    def finish(self) -> list[Row]:
        rows: list[Row] = []
        for number, line in self._open:
            self._add(number, line, rows)
        return rows

    def _is_header(self, line: str) -> bool:
        names = _header(line, self.table.delimiter)
        if _is_comment(line):
            return names == self.table.names
        if normal(self._target) not in map(normal, names) or len(names) < min(len(self.columns), 2):
            return False
        blank = any(map(looks_missing, filter(None, names))) or names[1:2] == [""]
        return names == self.table.names or not (_has_data(names) or blank)

    def _is_note(self, line: str, cells: list[str]) -> bool:
        """A comment, unless it is the row of a device with a name like #1."""
        named = self.table.labelled and re.match(r"#\w", line) and len(cells) == len(self.columns)
        return _is_comment(line) and not (named and _has_data(cells))

    def _join(self, number: int, line: str) -> list[tuple[int, str]]:
        """Whole records, once a quote closes. A stray quote costs only its own line."""
        delimiter = self.table.delimiter
        fits = len(split(line, delimiter)) == len(self.columns)
        if not self._open and (_is_comment(line) or not re.search(rf'(^|[{delimiter}]) *"', line)):
            return [(number, line)]
        self._open.append((number, line))
        if len(self._open) == 1:
            return []
        record = "\n".join(text for _, text in self._open)
        if line.count('"') % 2 and len(split(record, delimiter)) == len(self.columns):
            self._open = []
            return [(number, record)]
        if fits or len(self._open) > _MAX_CELL_LINES:
            apart, self._open = self._open, []
            return apart
        return []

    def _add(self, number: int, line: str, rows: list[Row]) -> None:
        if line in FAULTS:
            rows.append((number, FAULTS[line]))
            return
        cells = split(line, self.table.delimiter)
        if self._is_note(line, cells) or not ("".join(cells).strip() or line == '""'):
            return
        # Before the data, words and dashes are units. A row of NA is a row all the same.
        wordy = (cell.strip() == "-" or not looks_missing(cell.strip()) for cell in cells)
        if not self._started and not _has_data(cells) and any(wordy):
            self._unit_rows += 1
            if self._unit_rows <= _MAX_UNIT_ROWS:
                return
        self._started = True
        if _SUMMARY.fullmatch(cells[0]) and not self.table.labelled:
            rows.append((number, Problem("a summary row")))
        elif _misfit(self.table, self.columns, cells):
            detail = f"{len(cells)} where there are {len(self.columns)} names (see --columns)"
            rows.append((number, Problem("wrong number of fields", detail)))
        elif line.count('"') % 2 and '"' not in "".join(cells):
            rows.append((number, Problem("a quote is never closed")))
        else:
            rows.append((number, dict(zip(self.columns, cells, strict=False))))
