"""Finding the table in delimited text, as loggers and spreadsheets write it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from ..._errors import Phrase, UsageError
from ...signals.units import as_unit
from ..sources.lines import FAULTS
from .block import HIDDEN, MAX_COLUMNS
from .names import matches, no_such_column
from .numbers import looks_missing, looks_numeric

DELIMITERS = ",", ";", "\t", "|", " "  # the last is any run of white space
# The most lines that one quoted cell may span.
MAX_CELL_LINES = 20
_MOST_CANDIDATES = 50
_BODY_LINES, _SURE_ROWS = 50, 10
_BODY_CHARACTERS = 1 << 18
_TIME_OF_DAY = re.compile(
    r"(?i)(\d\d?)(?::(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?( ?(-|–|to) ?\d[\d: apm.]*)?", re.ASCII
)


class NoHeader(ValueError):
    """The lines hold no table at all, as opposed to one without the target."""


class _NoColumns(NoHeader, UsageError):
    pass


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]  # as written, so some may be empty or repeated
    row_names: bool = False  # R writes a first field that has no name
    least: int | None = None  # fields in a whole row, where empty last cells are left off
    labelled: bool = False  # rows start with a word, so "Total" may be a device

    def columns(self) -> list[str]:
        counts = Counter(self.names)
        return [HIDDEN] * self.row_names + [
            name if name and counts[name] == 1 else f"{name or HIDDEN}#{index + 1}"
            for index, name in enumerate(self.names)
        ]

    def place_of(self, target: str) -> int:
        """With no target, the last named column stands in."""
        named = matches(target, self.names) if target else [n for n in self.names if n][-1:]
        return self.names.index(named[0]) + self.row_names

    def fits(self, cells: list[str]) -> bool:
        width = len(self.names) + self.row_names
        if len(cells) >= width:
            return not "".join(cells[width:]).strip()
        return len(cells) >= (self.least or width) or not any(
            self.names[len(cells) - self.row_names :]
        )


def split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    try:
        line = line.strip() if delimiter == " " else line
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def opens_quote(line: str, delimiter: str) -> bool:
    """Whether a quoted cell may go on in the next line."""
    starts_cell = rf'(^|{re.escape(delimiter)}) *"'
    return bool(line.count('"') % 2 and not is_comment(line) and re.search(starts_cell, line))


def is_comment(line: str) -> bool:
    # A spreadsheet's error values start with # too.
    return line.lstrip().startswith(("#", "//")) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def is_datum(cell: str) -> bool:
    """A number or a time."""
    cell = cell.strip()
    return looks_numeric(cell) or bool(re.match(r"\d+[-/.:_]\d", cell))


def has_data(cells: Sequence[str]) -> bool:
    """Not a title, and not a row of units."""
    return any(map(is_datum, cells))


def _are_names(cells: Sequence[str]) -> bool:
    """A column may be called No, though in a row that would be a value."""
    return any(cells) and not has_data([cell for cell in cells if not cell.isalpha()])


def read_names(line: str, delimiter: str) -> list[str]:
    uncommented = re.sub(r"^\s*(#+|//)(?![,;\t|])\s*", "", line)
    return [" ".join(name.strip().split("\n")) for name in split(uncommented, delimiter)]


def body_rows(lines: list[str], start: int, delimiter: str) -> list[list[str]]:
    """The cells of some lines from `start` on."""
    rows, size = [], 0
    for line in lines[start : start + 4 * _BODY_LINES]:
        if re.search(r"\w", line) and not is_comment(line) and line not in FAULTS:
            rows.append(split(line, delimiter))
            size += len(line)
        if len(rows) == _BODY_LINES or size > _BODY_CHARACTERS:
            break
    return rows


def _fit(header: Header, lines: list[str], start: int) -> tuple[Header, list[list[str]]]:
    """The header adjusted to the lines below it, and those of them that fit it."""
    rows, width = body_rows(lines, start, header.delimiter), len(header.names)
    data = [cells for cells in rows if has_data(cells)]
    usual = Counter(map(len, data)).most_common(1)[0][0] if data else width
    firsts = [cells[0] for cells in data if len(cells) == usual and cells[-1].strip()]
    if usual == width + 1 and firsts and len(set(firsts)) == len(firsts):
        counting = firsts == [str(row + 1) for row in range(len(firsts))] and width > 1
        quoted = any(line.startswith(f'"{firsts[0]}"') for line in lines[start:][:_BODY_LINES])
        header = replace(header, row_names=start > 0 and (counting or quoted))
    elif 1 < usual < width and header.delimiter != " ":  # spaces hide which is empty
        header = replace(header, least=usual)
    header = replace(header, labelled=bool(data) and not has_data(data[0][:1]))
    return header, [cells for cells in rows if header.fits(cells)]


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
        header, rows = _fit(header, lines, start)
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


class _Body(NamedTuple):
    """The first long run of lines that have the commonest shape."""

    start: int
    rows: int  # of that shape, in all
    first_row: list[str]


def _shape(cells: list[str]) -> tuple[int, int] | None:
    """Of a row: its width, and the place of its first number, time or gap."""
    if not has_data(cells) or (len(cells) > 2 and _are_names(cells)) or _are_times_of_day(cells):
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
        if size > _BODY_CHARACTERS and len(shapes) > _SURE_ROWS:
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
            header, rows = _fit(Header(delimiter, names), lines, end)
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
                best, best_score = (_fit(Header(delimiter, names), lines, start)[0], start), score
    if best or not final:
        return best
    named = (Header(d, read_names(line, d)) for line in lines[:1] for d in delimiters)
    alone = [header for header in named if _are_names(header.names) and len(header.names) > 1]
    has_body = any(_find_body(lines, header.delimiter) for header in alone)
    return (alone[0], 1) if alone and not has_body else None


def _check_width(lines: list[str], delimiter: str) -> None:
    for index, line in enumerate(lines[:2]):
        if _too_wide(line, delimiter):
            raise ValueError(f"line {index + 1:,} has more than {MAX_COLUMNS:,} columns")


def _lines_of_names(
    lines: list[str], body: _Body, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Each with the index of the line after it."""
    found = 0
    for index in reversed(range(body.start)):
        if lines[index].count('"') % 2 and not opens_quote(lines[index], delimiter):
            continue  # the end of a name that began on an earlier line
        end, record = next(_records_from(lines, index, delimiter))
        names = read_names(record, delimiter)
        if _are_names(names) or (end == body.start and _names_by_numbers(names, body.first_row)):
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
    return _are_times_of_day(names) or not (is_datum(first) or looks_missing(first))


def _is_unit(name: str) -> bool:
    """A single letter is as likely a name."""
    is_bracketed = name[0] + name[-1] in ("()", "[]")
    return is_bracketed or looks_missing(name) or (len(name) > 1 and bool(as_unit(name)))


def time_of_day(name: str) -> float | None:
    """The seconds after midnight that a column's name gives, such as 00:30, or 1 AM - 2 AM."""
    if not (match := _TIME_OF_DAY.fullmatch(name)) or not (match[2] or match[3]):
        return None
    hour, minute, half = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
    hour = hour % 12 + 12 * (half == "p") if half else hour
    return 3600.0 * hour + 60 * minute if hour <= 24 and minute < 60 else None


def _are_times_of_day(cells: list[str]) -> bool:
    return len(cells) > 4 and all(
        time_of_day(cell.strip()) is not None for cell in cells[len(cells) // 2 :][:3]
    )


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
    return _fit(header, lines, start)[0], start


def _are_mostly_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not looks_missing(cell.strip())]
    return 2 * sum(is_datum(cell) and bool(re.search(r"\d", cell)) for cell in filled) >= len(
        filled
    )


def with_line_above(header: Header, lines: list[str], start: int, target: str) -> Header:
    """A header of two lines: the upper names the columns that the lower leaves blank, and tells
    apart those that it names alike. A group's name holds until the next."""
    names, counts = header.names, Counter(header.names)
    upper = read_names(lines[start - 2], header.delimiter) if start > 1 else []
    if len(upper) != len(names) or not _are_names(upper) or header.delimiter == " ":
        return header
    groups: list[str] = upper[:1]
    for name in upper[1:]:
        groups.append(name or groups[-1])
    joined = [
        f"{group} {name}".strip() if name and counts[name] > 1 else name or above
        for name, above, group in zip(names, upper, groups, strict=True)
    ]
    is_better = len(set(filter(None, joined))) == len(list(filter(None, joined)))
    keeps_target = not target or counts[matches(target, names)[0]] == 1
    return (
        replace(header, names=joined)
        if is_better and keeps_target and len(set(groups)) > 1
        else header
    )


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
            if _too_wide(line, delimiter):
                if found:
                    continue
                raise ValueError(f"line {index + 1:,} has more than {MAX_COLUMNS:,} columns")
            if delimiter == " " and any(mark in line for mark in ",;|"):
                continue
            for end, record in _records_from(lines, index, delimiter):
                header = read_names(record, delimiter)
                if matches(target, header) and not all(map(looks_numeric, header)):
                    found += 1
                    yield end, Header(delimiter, header)
                    break
        if found > _MOST_CANDIDATES or (found and re.match(r'"?-?\d', line) and index > 200):
            return
        if found and len(line) > _BODY_CHARACTERS // _BODY_LINES:  # wide rows are dear to try
            return


def _too_wide(line: str, delimiter: str) -> bool:
    return len(line) > MAX_COLUMNS and len(split(line, delimiter)) > MAX_COLUMNS


def _records_from(lines: list[str], index: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """Candidate records at `index`: first the line with its quoted continuation lines, then the
    line alone. Each comes with the index of the line after it."""
    if opens_quote(lines[index], delimiter):
        for end in range(index + 2, min(index + MAX_CELL_LINES, len(lines)) + 1):
            if (record := "\n".join(lines[index:end])).count('"') % 2 == 0:
                yield end, record
                break
    yield index + 1, lines[index]


def explain_missing_header(lines: list[str], target: str) -> Exception:
    """Name the columns of whatever looks most like a table."""
    if faults := [FAULTS[line] for line in lines[:1] if line in FAULTS]:
        return ValueError(f"line 1 is {': '.join(faults[0])}")
    if any("\0" in line and line not in FAULTS for line in lines):
        return NoHeader(Phrase("the input is not UTF-8, UTF-16 or Windows text; see {encoding}"))
    lines = [line[:10_000] for line in lines[:120]]
    headers = [
        (header, sum(len(cells) - len(header) in (0, 1) and has_data(cells) for cells in rows))
        for index in range(min(len(lines), 100))
        for delimiter in DELIMITERS
        for end, record in _records_from(lines, index, delimiter)
        if _are_names(header := read_names(record, delimiter))
        for rows in [body_rows(lines[: end + 20], end, delimiter)[:10]]
    ]
    # Unit rows repeat themselves; names do not.
    header, rows = max(
        headers, key=lambda found: (found[1] > 0, len(set(found[0]))), default=([], 0)
    )
    if not target:
        return _NoColumns(
            Phrase("found no table with a header; name its columns with {columns:a,b,c}")
        )
    if rows or (header and len(lines) == 1):
        return UsageError(no_such_column(target, header))
    return _NoColumns(
        Phrase(
            "found no header line with a column {}. If the input has no header, name its "
            "columns with {columns:a,b,c}; if it is in another encoding, give {encoding}",
            repr(target),
        )
    )
