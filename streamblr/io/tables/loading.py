"""A whole table in memory, with its columns sorted into readings and labels."""

from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._errors import Phrase, UsageError
from ..._text import label
from ..._types import ABSENT, Array
from ...signals.units import conversion
from ...time.stamps import OFFSET, ROWS, TimeForm, form_of
from ...time.zones import ZoneName, zone_that_fits
from ..formats.block import HIDDEN
from ..formats.bookkeeping import VALUE, bookkeeping_role
from ..formats.names import matches, no_such_column
from ..formats.numbers import LARGEST, MULTIPLIERS, Ambiguous, Numbers, Quantity, refusal
from .order import Census, Numbering
from .reader import TableReader
from .rows import Rows

_MOST_LABELS, _MOST_SIGNALS, _MOST_CELLS = 20_000, 2000, 500_000_000
_MOST_WORDS = 20_000


class Labels:
    """A column of text, as a number for each row's text."""

    def __init__(self, earlier_rows: int) -> None:
        self._numbering = Numbering()
        self._codes = array("i", bytes(4 * earlier_rows))
        self._numbering.of(np.array([""], object))

    @property
    def texts(self) -> list[str]:
        return self._numbering.texts

    @property
    def codes(self) -> Any:
        return np.asarray(self._codes)

    def add(self, cells: Any) -> None:
        self._codes.frombytes(self._numbering.of(cells).tobytes())


class Values:
    """A column of readings in one unit. A cell that is no number costs only itself."""

    def __init__(self, name: str, unit: str, earlier_rows: int) -> None:
        self.name, self.unit = name, unit
        self._values = array("d", [np.nan]) * earlier_rows
        self._has_bare_numbers = False
        self.unread = Counter[str]()  # by what is wrong
        self.examples: dict[str, str] = {}
        self.words: dict[int, str] = {}  # the first cells that hold no number, by row

    @property
    def values(self) -> Array:
        return np.asarray(self._values)

    def add(self, cells: Any, missing: list[float]) -> None:
        if cells.dtype == object:
            self._has_bare_numbers |= any(type(c) is float and c == c for c in cells)
            self._note_words(cells)
            cells = np.array([c if type(c) is float else self._of(c, missing) for c in cells])
        is_wild = np.abs(cells) > LARGEST
        for cell in cells[is_wild]:
            self._count("too large", cell)
        self._values.frombytes(np.where(is_wild | np.isin(cells, missing), np.nan, cells).tobytes())

    def _note_words(self, cells: Any) -> None:
        if len(self.words) < _MOST_WORDS:
            rows = enumerate(cells, len(self._values))
            self.words |= {row: cell[:40] for row, cell in rows if type(cell) is str}

    def _of(self, cell: Any, missing: list[float]) -> float:
        if isinstance(cell, Ambiguous):
            raise refusal(self.name, cell)
        if not isinstance(cell, Quantity):
            return np.nan if cell is ABSENT else self._count("no number", cell)
        if cell.unit in MULTIPLIERS and self._has_bare_numbers and cell.unit != self.unit:
            return self._count("with a unit or else a multiplier", cell)
        self.unit = self.unit or cell.unit
        if not (found := conversion(cell.unit, self.unit)):
            return self._count("in another unit", cell)
        return np.nan if cell.value in missing else found[0] * cell.value + found[1]

    def _count(self, fault: str, cell: Any) -> float:
        self.unread[fault] += 1
        self.examples.setdefault(fault, label(cell)[:40])
        return np.nan


@dataclass
class LoadedTable:
    """All the rows, as the files have them."""

    census: Census
    form: TimeForm = ROWS
    values: dict[str, Values] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)  # why each other column is no signal
    problems: Counter[str] = field(default_factory=Counter)  # of whole rows, by their kind
    is_broken: Any = None  # for each row


def load(reader: TableReader, on_progress: Callable[[float], None]) -> LoadedTable:
    config, table = reader.config, LoadedTable(reader.new_census())
    for name in () if reader.time or not reader.parts else config.time:
        raise UsageError(no_such_column(name, reader.names()))
    census, offsets, broken = table.census, array("d"), array("b")
    missing = Numbers(config.missing).missing_values
    for rows in reader.rows():
        _sort_new_columns(table, reader, rows, len(census))
        for name, values in table.values.items():
            values.add(rows.column(name), missing)
        for name, labels in list(table.labels.items()):
            labels.add(rows.column(name))
            if len(labels.texts) > _MOST_LABELS:
                del table.labels[name]
                table.others[name] = "text"
        census.add(rows)
        offsets.frombytes(rows.times[OFFSET].tobytes())
        broken.frombytes(rows.problems.astype(bool).tobytes())
        table.problems.update(problem.kind for problem in rows.problems[rows.problems.astype(bool)])
        _check_size(len(table.values), len(census))
        on_progress(reader.progress)
    if not len(census):
        raise reader.left_out.in_error("there are no rows")
    table.is_broken = np.asarray(broken).astype(bool)
    table.form = _form(census.seconds, np.asarray(offsets), config.tz)
    return table


def _check_size(signals: int, rows: int) -> None:
    if signals > _MOST_SIGNALS or signals * rows > _MOST_CELLS:
        limits = f"{_MOST_SIGNALS:,} columns and {_MOST_CELLS:,} cells"
        raise ValueError(Phrase("a report takes up to {}; choose some with {target}", limits))


def _sort_new_columns(table: LoadedTable, reader: TableReader, rows: Rows, earlier: int) -> None:
    config = reader.config
    named = [*config.targets, *(config.features or ())]
    chosen = {found for name in named for found in matches(name, list(rows.columns))}
    are_columns = bool(config.targets and chosen)  # or else they may be a long table's signals
    for name, cells in rows.columns.items():
        if name in table.values or name in table.labels or name in table.others:
            continue
        if name.startswith(HIDDEN):
            if name.startswith(f"{HIDDEN}#") and any(map(label, cells[:200])):
                table.others[f"column {name[2:]}"] = "no name"
        elif reader.columns.is_text.get(name) or name == reader.origin_key:
            table.labels[name] = Labels(earlier)
        elif name not in chosen and are_columns:
            table.others[name] = "not chosen"
        elif name in chosen or VALUE.fullmatch(name):
            table.values[name] = Values(name, reader.columns.units.get(name, ""), earlier)
        elif role := bookkeeping_role(name, cells[:200].tolist()):
            table.others[name] = role
        else:
            table.values[name] = Values(name, reader.columns.units.get(name, ""), earlier)
        _check_size(len(table.values), 0)


def _form(seconds: Array, offsets: Array, zone: ZoneName | None) -> TimeForm:
    """That of the last time. Times that have offsets get one zone, whose clock the page shows."""
    if not len(dated := np.flatnonzero(~np.isnan(seconds))):
        return ROWS
    if (form := form_of(seconds[dated[-1]], offsets[dated[-1]])).kind != "zoned":
        return form
    zoned = dated[np.isfinite(offsets[dated])]
    return form._replace(zone=zone or zone_that_fits(seconds[zoned], offsets[zoned]))
