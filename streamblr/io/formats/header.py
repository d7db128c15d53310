"""The names of a table's columns, and how they fit the lines around them."""

from collections import Counter
from dataclasses import dataclass, replace

from ..._errors import Phrase, UsageError
from ..sources.lines import FAULTS
from .block import HIDDEN
from .delimited import (
    BODY_LINES,
    DELIMITERS,
    are_names,
    body_rows,
    has_data,
    read_names,
    records_from,
)
from .names import matches, no_such_column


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


def fitted_to_rows(header: Header, lines: list[str], start: int) -> tuple[Header, list[list[str]]]:
    """The header adjusted to the lines below it, and those of them that fit it."""
    rows, width = body_rows(lines, start, header.delimiter), len(header.names)
    data = [cells for cells in rows if has_data(cells)]
    usual = Counter(map(len, data)).most_common(1)[0][0] if data else width
    firsts = [cells[0] for cells in data if len(cells) == usual and cells[-1].strip()]
    if usual == width + 1 and firsts and len(set(firsts)) == len(firsts):
        counting = firsts == [str(row + 1) for row in range(len(firsts))] and width > 1
        quoted = any(line.startswith(f'"{firsts[0]}"') for line in lines[start:][:BODY_LINES])
        header = replace(header, row_names=start > 0 and (counting or quoted))
    elif 1 < usual < width and header.delimiter != " ":  # spaces hide which is empty
        header = replace(header, least=usual)
    header = replace(header, labelled=bool(data) and not has_data(data[0][:1]))
    return header, [cells for cells in rows if header.fits(cells)]


def with_line_above(header: Header, lines: list[str], start: int, target: str) -> Header:
    """A header of two lines: the upper names the columns that the lower leaves blank, and tells
    apart those that it names alike. A group's name holds until the next."""
    names, counts = header.names, Counter(header.names)
    upper = read_names(lines[start - 2], header.delimiter) if start > 1 else []
    if len(upper) != len(names) or not are_names(upper) or header.delimiter == " ":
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
        for end, record in records_from(lines, index, delimiter)
        if are_names(header := read_names(record, delimiter))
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
