"""Giving each cell its type. Only text is parsed, and each part's text in its own way."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..._errors import CellError
from ..._text import label
from ..._types import ABSENT
from ...config.monitor import MonitorConfig
from ...signals.units import as_unit, conversion, unit_in_name
from ..formats._cells import GridColumn, convert_each, read_numbers
from ..formats.block import HIDDEN, Block
from ..formats.bookkeeping import DEVICE, VALUE
from ..formats.frames import TimeColumn, as_list
from ..formats.kinds import holds_readings
from ..formats.names import matches, normal
from ..formats.numbers import (
    Ambiguous,
    AmbiguousNumber,
    Numbers,
    Quantity,
    decimal_mark,
    mark_beside,
)

_EXACT_WHOLE = 2**53  # a float holds any whole number up to here
_MOST_SHARED_TEXTS = 50_000
_PROVING_CELLS = 50


class FileColumns:
    """What the parts have in common: each column's name, its unit, and whether it holds text."""

    def __init__(self, config: MonitorConfig) -> None:
        self.config = config
        self.units: dict[str, str] = {}  # for every column so far
        self.is_text: dict[str, bool] = {}  # for those that have shown it
        self.mark: str | None = None  # the decimal mark of the latest part that had one
        self._by_identity: dict[str, str] = {}
        self._texts: dict[Any, Any] = {}

    def names_of(self, block: Block) -> dict[str, str]:
        """By the block's own names. Power (W) in one file is Power (kW) of another."""
        names = {name: name for name in block.names()}
        taken = set(names)
        for name in names:
            if name in self.units:
                continue
            unit = block.units.get(name) or unit_in_name(name)
            known = self._by_identity.setdefault(_identity(name), name)
            if known not in taken and _is_convertible(unit, self.units[known]):
                names[name] = known
                taken.add(known)
            else:
                self.units[name] = unit
        return names

    def holds_text(self, name: str, cells: Any, numbers: Numbers) -> bool:
        if name not in self.is_text and (is_text := self._kind(name, cells, numbers)) is not None:
            self.is_text[name] = is_text
        return self.is_text.get(name, False)

    def _kind(self, name: str, cells: Any, numbers: Numbers) -> bool | None:
        config = self.config

        def is_among(given: Sequence[str]) -> bool:
            return any(matches(wanted, [name]) for wanted in given)

        if is_among([*config.key, *config.categories]) or isinstance(cells, TimeColumn):
            return True
        if is_among(config.targets) or VALUE.fullmatch(name):
            return False
        if name.startswith(HIDDEN) and not isinstance(cells, np.ndarray):
            return True
        if (DEVICE.fullmatch(name) or _are_long_numbers(cells)) and not is_among(
            config.features or ()
        ):
            return True
        is_numeric = holds_readings(cells, numbers)
        return None if is_numeric is None else not is_numeric

    def texts(self, cells: Any) -> Any:
        """Rows with the same text share it."""
        if len(self._texts) > _MOST_SHARED_TEXTS:
            self._texts.clear()
        cells = cells if type(cells) is GridColumn else as_list(cells)
        return np.fromiter(convert_each(cells, self._texts, _as_text), object, len(cells))


def _as_text(cell: Any) -> Any:
    return cell if cell is ABSENT or isinstance(cell, str) else label(cell)


@lru_cache(maxsize=4096)
def _identity(name: str) -> str:
    """Without its case, its spacing and its unit."""
    head, unit, tail = normal(name).rpartition(normal(unit_in_name(name)) or "\n")
    return f"{head}\n{tail}" if unit and head else normal(name)


def _is_convertible(unit: str, wanted: str) -> bool:
    return unit == wanted or not (unit and wanted) or bool(conversion(unit, wanted))


def _are_long_numbers(cells: Any) -> bool:
    """Identifiers, which would lose digits as floats."""
    texts = [str(cell).strip() for cell in as_list(cells[:5])]
    return all(
        text.isascii() and text.isdigit() and int(text[:20]) > _EXACT_WHOLE for text in texts
    )


class CellReader:
    """Types the columns of one part."""

    def __init__(self, columns: FileColumns, sample: Block) -> None:
        self._columns, self._sample = columns, sample
        self._numbers: dict[str, Numbers] = {}
        self._doubts_points: set[str] = set()  # columns in which 1.234 may be a thousand and more
        columns.mark = self._mark = mark_beside(sample) or (
            columns.mark if sample.delimiter else None
        )

    def read(self, name: str, cells: Any, unit: str) -> Any:
        columns = self._columns
        numbers = self._numbers.get(name) or self._settle(name, cells)
        if columns.holds_text(name, cells, numbers):
            return columns.texts(cells)
        values = self._values(name, cells, numbers)
        if unit and columns.units[name] not in ("", unit):
            cells = values.tolist()
            measured = (Quantity(c, unit) if type(c) is float and c == c else c for c in cells)
            return np.fromiter(measured, object, len(cells))
        return values

    def _settle(self, name: str, cells: Any) -> Numbers:
        config = self._columns.config
        if isinstance(cells, np.ndarray | TimeColumn):
            return Numbers(config.missing)
        first = as_list(cells[:1000])
        # Only a cell that is no plain number can prove a comma.
        odd = [first[i] for i in read_numbers(first, np.empty(len(first)), False)]
        with_commas = [cell for cell in odd if isinstance(cell, str) and "," in cell]
        proven = decimal_mark([*first[:_PROVING_CELLS], *with_commas[: 4 * _PROVING_CELLS]])
        numbers = Numbers(config.missing, config.decimal or proven or self._mark)
        if self._sample.delimiter == ";" and numbers.first_ambiguous(first, points_too=True):
            self._doubts_points.add(name)
        if numbers.mark or name in self._doubts_points:  # or else a later block may prove one
            self._numbers[name] = numbers
        return numbers

    def _values(self, name: str, cells: Any, numbers: Numbers) -> Any:
        if isinstance(cells, np.ndarray):
            return cells.astype(float, copy=False)
        if name in self._doubts_points:
            cells = [Ambiguous(c) if numbers.is_ambiguous(c) else c for c in as_list(cells)]
        cells = cells.tolist() if isinstance(cells, TimeColumn) else cells
        values = np.empty(len(cells))
        if not (odd := read_numbers(cells, values, numbers.mark == ",")):
            return values
        cells = as_list(cells)
        read = convert_each([cells[i] for i in odd], {}, lambda cell: _typed(cell, numbers))
        if any(type(cell) is not float for cell in read):
            values = values.astype(object)
        values[odd] = np.fromiter(read, values.dtype, len(read))
        return values


def _typed(cell: Any, numbers: Numbers) -> Any:
    """What is no number stays as it is, for whoever uses the column to say what is wrong."""
    if cell is ABSENT:
        return cell
    if hasattr(cell, "total_seconds"):
        return float(cell.total_seconds())
    try:
        value, unit = numbers.read(cell)
    except AmbiguousNumber:
        return Ambiguous(cell)
    except CellError:
        return cell
    return Quantity(value, as_unit(unit) or unit) if unit and not math.isnan(value) else value
