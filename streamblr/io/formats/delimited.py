"""A line of delimited text: its cells, and whether those are names or data."""

import csv
import re
from collections.abc import Iterator, Sequence

from ..sources.lines import FAULTS
from .block import MAX_COLUMNS
from .numbers import looks_numeric

DELIMITERS = ",", ";", "\t", "|", " "  # the last is any run of white space
# The most lines that one quoted cell may span.
MAX_CELL_LINES = 20
BODY_LINES, BODY_CHARACTERS = 50, 1 << 18  # enough to show what a table's rows are like
_TIME_OF_DAY = re.compile(
    r"(?i)(\d\d?)(?::(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?( ?(-|–|to) ?\d[\d: apm.]*)?", re.ASCII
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


def records_from(lines: list[str], index: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """Candidate records at `index`: first the line with its quoted continuation lines, then the
    line alone. Each comes with the index of the line after it."""
    if opens_quote(lines[index], delimiter):
        for end in range(index + 2, min(index + MAX_CELL_LINES, len(lines)) + 1):
            if (record := "\n".join(lines[index:end])).count('"') % 2 == 0:
                yield end, record
                break
    yield index + 1, lines[index]


def too_wide(line: str, delimiter: str) -> bool:
    return len(line) > MAX_COLUMNS and len(split(line, delimiter)) > MAX_COLUMNS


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


def are_names(cells: Sequence[str]) -> bool:
    """A column may be called No, though in a row that would be a value."""
    return any(cells) and not has_data([cell for cell in cells if not cell.isalpha()])


def read_names(line: str, delimiter: str) -> list[str]:
    uncommented = re.sub(r"^\s*(#+|//)(?![,;\t|])\s*", "", line)
    return [" ".join(name.strip().split("\n")) for name in split(uncommented, delimiter)]


def body_rows(lines: list[str], start: int, delimiter: str) -> list[list[str]]:
    """The cells of some lines from `start` on."""
    rows, size = [], 0
    for line in lines[start : start + 4 * BODY_LINES]:
        if re.search(r"\w", line) and not is_comment(line) and line not in FAULTS:
            rows.append(split(line, delimiter))
            size += len(line)
        if len(rows) == BODY_LINES or size > BODY_CHARACTERS:
            break
    return rows


def time_of_day(name: str) -> float | None:
    """The seconds after midnight that a column's name gives, such as 00:30, or 1 AM - 2 AM."""
    if not (match := _TIME_OF_DAY.fullmatch(name)) or not (match[2] or match[3]):
        return None
    hour, minute, half = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
    hour = hour % 12 + 12 * (half == "p") if half else hour
    return 3600.0 * hour + 60 * minute if hour <= 24 and minute < 60 else None


def are_times_of_day(cells: list[str]) -> bool:
    return len(cells) > 4 and all(
        time_of_day(cell.strip()) is not None for cell in cells[len(cells) // 2 :][:3]
    )
