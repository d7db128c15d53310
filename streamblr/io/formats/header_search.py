"""Finding the table in delimited text, as loggers and spreadsheets write it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..._errors import UsageError
from ...signals.units import as_unit
from ..sources.lines import FAULTS
from .block import MAX_COLUMNS
from .delimited import (
    BODY_CHARACTERS,
    BODY_LINES,
    are_names,
    are_times_of_day,
    has_data,
    is_comment,
    is_datum,
    opens_quote,
    read_names,
    records_from,
    split,
    too_wide,
)
from .header import Header, fitted_to_rows, with_line_above
from .names import matches, no_such_column
from .numbers import looks_missing, looks_numeric

_MOST_CANDIDATES, _SURE_ROWS = 50, 10


def find_header(
    lines: list[str], target: str, names: Sequence[str], delimiters: Sequence[str], final: bool
) -> tuple[Header, int] | None:
    """The header and how many lines come before the body, or None while too few lines tell.

    Unless `names` are given, it is a line that has the target as a whole field. Titles and
    notes can have that too, so the one with the most values below it wins. With no target, it is
    found by the shape of the rows.
    """
    if not (target or names):
        return _header_by_shape(lines, delimiters, final)
    best, best_score = None, (0, 0, 0)
    for start, header in _candidates(lines, target, names, delimiters):
        # Where exports were pasted together, a later header must not cost the rows above it.
        if best and target and start > best[1] and best_score[0] >= 2 * _SURE_ROWS:
            break
        header, rows = fitted_to_rows(header, lines, start)
        index = header.place_of(target)
        values = [cells[index].strip() for cells in rows if len(cells) > index]
        numeric = sum(map(looks_numeric, values))
        missing = sum(map(looks_missing, values)) * any(map(has_data, rows))
        # Ties go to more columns, since a wrong delimiter turns a header into a single name.
        score = (numeric + missing) * (2 - bool(header.least)), len(header.names), len(rows)
        if not target:
            score = sum(map(has_data, rows)), len(rows), 0
        if best is None or score > best_score:
            best, best_score = (header, start), score
    return best if best_score[0] or final else None


def _candidates(
    lines: list[str], target: str, names: Sequence[str], delimiters: Sequence[str]
) -> Iterator[tuple[int, Header]]:
    if names:
        if target and not matches(target, names):
            raise UsageError(no_such_column(target, names))
        yield from ((0, Header(delimiter, list(names))) for delimiter in delimiters)
        return
    found = 0
    for index, line in enumerate(lines):
        for delimiter in delimiters:
            if too_wide(line, delimiter):
                if found:
                    continue
                raise ValueError(f"line {index + 1:,} has more than {MAX_COLUMNS:,} columns")
            if delimiter == " " and any(mark in line for mark in ",;|"):
                continue
            for end, record in records_from(lines, index, delimiter):
                header = read_names(record, delimiter)
                if matches(target, header) and not all(map(looks_numeric, header)):
                    found += 1
                    yield end, Header(delimiter, header)
                    break
        if found > _MOST_CANDIDATES or (found and re.match(r'"?-?\d', line) and index > 200):
            return
        if found and len(line) > BODY_CHARACTERS // BODY_LINES:  # wide rows are dear to try
            return


class _Body(NamedTuple):
    """The first long run of lines that have the commonest shape."""

    start: int
    rows: int  # of that shape, in all
    first_row: list[str]


def _shape(cells: list[str]) -> tuple[int, int] | None:
    """Of a row: its width, and the place of its first number, time or gap."""
    if not has_data(cells) or (len(cells) > 2 and are_names(cells)) or are_times_of_day(cells):
        return None
    is_value = (is_datum(cell) or looks_missing(cell.strip()) for cell in cells)
    return len(cells), next(place for place, found in enumerate(is_value) if found)


def _find_body(lines: list[str], delimiter: str) -> _Body | None:
    shapes, size = {}, 0
    for index, line in enumerate(lines):
        if line.strip() and not is_comment(line) and line not in FAULTS:
            is_split = not (delimiter == " " and re.search(r"[;|]|\D,|,\D", line))
            shapes[index] = _shape(split(line, delimiter)) if is_split else None
            size += len(line)
        if size > BODY_CHARACTERS and len(shapes) > _SURE_ROWS:
            break
    if not (counts := Counter(filter(None, shapes.values()))):
        return None
    usual, rows = counts.most_common(1)[0]
    groups = groupby(shapes, key=lambda index: shapes[index] == usual)
    runs = [list(run) for is_usual, run in groups if is_usual]
    long = min(_SURE_ROWS, max(map(len, runs)))
    start = next(run[0] for run in runs if len(run) >= long)
    return _Body(start, rows, split(lines[start], delimiter))


def _header_by_shape(
    lines: list[str], delimiters: Sequence[str], final: bool
) -> tuple[Header, int] | None:
    """Of the lines above the body, the lowest that fits it and has the most different names."""
    best, best_score = None, None
    for delimiter in delimiters:
        _check_width(lines, delimiter)
        if not (body := _find_body(lines, delimiter)):
            continue
        width = len(body.first_row)
        for end, names in _lines_of_names(lines, body, delimiter):
            is_whole = len(names) == width or (len(names) == width - 1 and not body.first_row[-1])
            header, rows = fitted_to_rows(Header(delimiter, names), lines, end)
            has_a_name_each = len(names) + header.row_names == width
            if delimiter == " " and (not has_a_name_each or re.search("[,;|]", "".join(names))):
                continue
            is_unsplit_row = len(names) == 1 and has_data(re.split("[,;|\t]", names[0])[1:])
            if is_unsplit_row or not any(map(has_data, rows)):
                continue
            joined = with_line_above(header, lines, end, "").names
            different = len({name for name in joined if name and not _is_unit(name)})
            is_table = (is_whole or header.row_names) and width > 1
            score = (
                is_table,
                delimiter != " " and width > 1,
                is_whole,
                different,
                joined == names,
                body.rows,
                end,
            )
            if best_score is None or score > best_score:
                # Where exports were pasted together, the first one counts too.
                start = lines.index(lines[end - 1]) + 1
                header = fitted_to_rows(Header(delimiter, names), lines, start)[0]
                best, best_score = (header, start), score
    if best or not final:
        return best
    named = (Header(d, read_names(line, d)) for line in lines[:1] for d in delimiters)
    alone = [header for header in named if are_names(header.names) and len(header.names) > 1]
    has_body = any(_find_body(lines, header.delimiter) for header in alone)
    return (alone[0], 1) if alone and not has_body else None


def _check_width(lines: list[str], delimiter: str) -> None:
    for index, line in enumerate(lines[:2]):
        if too_wide(line, delimiter):
            raise ValueError(f"line {index + 1:,} has more than {MAX_COLUMNS:,} columns")


def _lines_of_names(
    lines: list[str], body: _Body, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Each with the index of the line after it."""
    found = 0
    for index in reversed(range(body.start)):
        if lines[index].count('"') % 2 and not opens_quote(lines[index], delimiter):
            continue  # the end of a name that began on an earlier line
        end, record = next(records_from(lines, index, delimiter))
        names = read_names(record, delimiter)
        if are_names(names) or (end == body.start and _names_by_numbers(names, body.first_row)):
            found += 1
            yield end, names
        if found > _MOST_CANDIDATES:
            return


def _names_by_numbers(names: list[str], row: list[str]) -> bool:
    """Columns may be named by numbers or by times of day, if a word heads another's values."""
    if not len(set(names)) == len(names) == len(row):
        return False
    above_values = (name for name, cell in zip(names, row, strict=True) if is_datum(cell))
    first = next(above_values, "0")
    return are_times_of_day(names) or not (is_datum(first) or looks_missing(first))


def _is_unit(name: str) -> bool:
    """A single letter is as likely a name."""
    is_bracketed = name[0] + name[-1] in ("()", "[]")
    return is_bracketed or looks_missing(name) or (len(name) > 1 and bool(as_unit(name)))


def numbered_header(lines: list[str], delimiters: Sequence[str]) -> tuple[Header, int] | None:
    """For a table that has no line of names."""
    bodies = {d: body for d in delimiters if (body := _find_body(lines, d))}

    def merit(delimiter: str) -> tuple[bool, bool, int]:
        cells = bodies[delimiter].first_row
        return _are_mostly_data(cells), delimiter != " " and len(cells) > 1, len(cells)

    if not bodies or not merit(delimiter := max(bodies, key=merit))[0]:
        return None
    body = bodies[delimiter]
    rows = (k for k, line in enumerate(lines) if len(split(line, delimiter)) == len(body.first_row))
    start = next(
        k for k in rows if has_data(split(lines[k], delimiter)) and not is_comment(lines[k])
    )
    header = Header(delimiter, [f"column {k + 1}" for k in range(len(body.first_row))])
    return fitted_to_rows(header, lines, start)[0], start


def _are_mostly_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not looks_missing(cell.strip())]
    return 2 * sum(is_datum(cell) and bool(re.search(r"\d", cell)) for cell in filled) >= len(
        filled
    )
