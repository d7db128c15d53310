"""A block's cells as typed columns: the target, features, key and time."""

import math
import time
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._errors import CellError
from ..._text import label
from ..._types import ABSENT, Array
from ...checkpoint.states import Schema
from ...signals.units import as_unit, unit_in_name
from ...time._moments import PlainReader
from ...time.reading import time_text
from ...time.stamps import NO_DATE
from ...time.zones import ZoneName, offsets_at
from ._cells import (
    GridColumn,
    RowReader,
    convert_each,
    read_named_numbers,
    read_numbers,
    read_times,
)
from .block import MAX_COLUMNS, Block, Messages, Problem, Table
from .frames import TimeColumn, as_list
from .inference import SchemaInference
from .labels import join_key, quoted
from .late_columns import settled_names
from .numbers import LARGEST, MULTIPLIERS, looks_missing

# Rows of `Readings.values`. The time takes three; see time/stamps.py.
TARGET, SECONDS, OFFSET, NANOSECONDS, FIRST_FEATURE = range(5)
# A feature whose first cells are text is taken for categories after this many.
_SURE_CELLS = 5
_MOST_LABELS = 50_000
_ARRIVALS = PlainReader(unix=True, per_second=1)


class Readings:
    """Typed rows. What is missing is NaN in `values`, and None elsewhere."""

    def __init__(self, block: Block, inference: SchemaInference, features: int) -> None:
        self.block, self._inference, self.size = block, inference, block.size
        self.values = np.empty((FIRST_FEATURE + features, block.size))
        self.labels: list[list[str | None] | None] = [None] * features  # where it has categories
        self.keys: list[str | None] | None = None
        self.is_timed = False  # its rows should each have a time
        self.arrived: range | set[int] = range(0)  # rows whose time is that of their arrival
        self.problems = dict(block.problems)
        self.block_units: dict[str, str] | None = None  # that the header gives, by column
        self.cell_units: dict[int, list[tuple[str, str]]] = {}  # by row: columns and their units
        self.aside: set[int] = set()  # messages about something else, and no row of the target's

    def clock_offsets(self, zone: ZoneName) -> Array:
        """Of the zone's clock from each row's seconds. A time with no zone is on it already."""
        return np.asarray(offsets_at(self.values[SECONDS], zone) * np.isfinite(self.values[OFFSET]))

    def time_is_unsure(self, row: int) -> bool:
        return self.block.backlog and row in self.arrived

    def identity(self, row: int) -> tuple[str | None, float | None]:
        """What a row sent again with its target would share with this one, and its own time.

        That is its time or else its other cells. With neither, no other row is the same.
        """
        if not math.isnan(seconds := float(self.values[SECONDS, row])) and row not in self.arrived:
            return repr(seconds), seconds
        config, usual = self._inference.config, self._inference.spellings.usual
        named = [config.target_name, *config.key]
        left_out = {*named, *map(usual.get, named), "topic"}
        texts = []
        for name, cell in self.block.row(row).items():
            if name not in left_out and not self._inference.numbers.is_missing(cell):
                with suppress(ValueError):
                    cell = self._inference.numbers.read(cell)[0]
                texts.append(f"{name}={label(cell)}")
        digest = zlib.crc32("\n".join(sorted(texts)).encode(errors="replace"))
        return (f"#{digest:x}" if texts else None), None


class ColumnReader:
    """Types whole columns in compiled code. A cell that is not plain costs only itself."""

    def __init__(self, inference: SchemaInference) -> None:
        self.inference = inference
        self._keys: dict[Any, str] = {}
        self._joined_keys: dict[tuple[str, ...], str] = {}
        self._categories: dict[Any, str | None] = {}
        self._header_units: dict[str, str] = {}
        self._plain_for: Schema | None = None
        self._plain_names: list[str | None] = []

    def read(self, block: Block) -> Readings:
        inference = self.inference
        schema, config = inference.schema, inference.config
        column, features = inference.spellings.column, schema.features or ()
        readings = Readings(block, inference, len(features))
        for known in self._keys, self._joined_keys, self._categories:
            if len(known) > _MOST_LABELS:
                known.clear()
        if schema.features is None:
            waiting = Problem(f"no {config.target_name or 'sensor'} yet")
            readings.problems = dict.fromkeys(range(block.size), waiting) | readings.problems
        is_plain = isinstance(block, Messages) and self._read_plain(readings, block)
        targets = None if is_plain or config.is_machine else column(block, config.target_name)
        if targets is not None:
            self._read_numbers(readings, TARGET, config.target_name, targets)
        for k, name in enumerate(features):
            is_text = schema.is_text.get(name)
            if is_text is False:
                if not is_plain:
                    self._read_numbers(readings, FIRST_FEATURE + k, name, column(block, name))
            elif is_text:
                readings.values[FIRST_FEATURE + k] = math.nan
                cells = _as_texts(column(block, name))
                readings.labels[k] = convert_each(cells, self._categories, self._category)
            else:
                self._read_undecided(readings, k, name, as_list(column(block, name)))
        if type(targets) is list and (isinstance(block, Messages) or targets[0] is ABSENT):
            self._set_aside(readings, targets)
        if config.is_machine:  # one sensor's bad cell must not cost the others their row
            is_blank = np.asarray(np.isnan(readings.values[FIRST_FEATURE:]).all(axis=0))
            readings.values[TARGET] = np.where(is_blank, np.nan, 0)
            readings.problems = {
                i: problem for i, problem in readings.problems.items() if is_blank[i]
            }
            for i in np.flatnonzero(is_blank).tolist():
                readings.problems.setdefault(i, Problem("no sensor has a reading"))
        if config.key:
            self._read_keys(readings, block)
        self._read_times(readings, block)
        readings.block_units = self._units_in_header(block)
        return readings

    def _units_in_header(self, block: Block) -> dict[str, str] | None:
        """Blocks that have the same units get the same dict, so a key checks them only once."""
        inference, units = self.inference, {}
        schema, spellings = inference.schema, inference.spellings
        for name in inference.config.target_name, *(schema.features or ()):
            if not name or schema.is_text.get(name):
                continue
            if not isinstance(block, Table):
                units[name] = unit_in_name(spellings.usual.get(name) or name)
            elif column := spellings.find(block, name):
                units[name] = block.units.get(column) or unit_in_name(column)
        units = {name: unit for name, unit in units.items() if unit}
        if units != self._header_units:
            self._header_units = units
        return self._header_units or None

    def read_times(self, block: Block) -> Readings:
        """Only each row's time."""
        readings = Readings(block, self.inference, 0)
        self._read_times(readings, block)
        return readings

    def for_single_rows(self) -> RowReader | None:
        """The quickest way for mappings like those so far, if their columns allow it."""
        inference, block = self.inference, Messages([{}])
        schema, config, usual = inference.schema, inference.config, inference.spellings.usual
        features, times = schema.features or (), inference.time_columns
        if len(times) > 1 or inference.numbers.missing_values:
            return None
        if not (inference.is_settled and schema.is_text.keys() >= set(features)):
            return None
        readings = Readings(block, inference, len(features))
        readings.values.fill(math.nan)
        readings.labels = [[None] if schema.is_text[name] else None for name in features]
        readings.block_units = self._units_in_header(block)
        readings.keys, readings.is_timed = [None] if config.key else None, bool(times)
        named = *(times or [""]), config.target_name, "", "", "", *features
        time, *names = (usual.get(name, name) or None for name in named)
        key_names = tuple(usual.get(name, name) for name in config.key)
        known = self._keys, self._joined_keys, self._categories
        settled = settled_names(inference) if schema.passed_over is not None else None
        return RowReader(
            readings,
            block.rows,
            names,
            key_names,
            time,
            known,
            inference.times,
            inference.numbers.mark == ",",
            SECONDS,
            MAX_COLUMNS,
            settled,
            len(schema.late),
        )

    def _read_plain(self, readings: Readings, block: Messages) -> bool:
        """All numbers in one call, if every row has them all. A single row gains the most."""
        inference, numbers = self.inference, self.inference.numbers
        schema, usual = inference.schema, inference.spellings.usual
        if self._plain_for is not schema:
            features = (
                n if schema.is_text.get(n) is False else None for n in schema.features or ()
            )
            names = [inference.config.target_name or None, None, None, None, *features]
            self._plain_for, self._plain_names = schema, [n and usual.get(n, n) for n in names]
        return not numbers.missing_values and read_named_numbers(
            block.rows, self._plain_names, readings.values, numbers.mark == ","
        )

    def _read_numbers(self, readings: Readings, row: int, name: str, cells: Any) -> None:
        numbers, values = self.inference.numbers, readings.values[row]
        if isinstance(cells, np.ndarray):
            values[:] = cells
            odd = np.flatnonzero(np.abs(values) > LARGEST).tolist()
        else:
            cells = cells.tolist() if isinstance(cells, TimeColumn) else cells
            odd = read_numbers(cells, values, numbers.mark == ",")
        for missing in numbers.missing_values:
            values[values == missing] = math.nan
        for i in odd:
            try:
                values[i], unit = numbers.read(cells[i])
                if unit in MULTIPLIERS and name not in self.inference.schema.multipliers:
                    raise CellError("has a suffix that may be a unit or a multiplier")
                if unit:
                    readings.cell_units.setdefault(i, []).append((name, as_unit(unit) or unit))
            except CellError as error:
                values[i] = math.nan
                readings.problems.setdefault(i, Problem.of_cell(error, name, quoted(cells[i])))

    def _category(self, cell: Any) -> str | None:
        numbers = self.inference.numbers
        text = label(cell)
        return None if numbers.is_missing(text) else text

    def _read_undecided(self, readings: Readings, k: int, name: str, cells: list[Any]) -> None:
        """One word as a live feed starts must not turn its numbers into categories for good."""
        inference, is_text = self.inference, None
        counts = dict(inference.schema.text_cells)
        labels: list[str | None] = [None] * len(cells)
        for i, cell in enumerate(cells):
            if is_text is None and (is_number := inference.is_number(cell)) is not None:
                counts[name] = count = counts.get(name, 0) + 1
                labels[i] = None if is_number else label(cell)
                is_text = False if is_number else True if count >= _SURE_CELLS else None
            elif is_text:
                labels[i] = self._category(cell)
        numeric = [None if text else cell for cell, text in zip(cells, labels, strict=True)]
        self._read_numbers(readings, FIRST_FEATURE + k, name, numeric)
        readings.labels[k] = labels
        kinds = inference.schema.is_text
        if is_text is not None:
            kinds = kinds | {name: is_text}
            del counts[name]
        if (kinds, counts) != (inference.schema.is_text, inference.schema.text_cells):
            inference.adopt(replace(inference.schema, is_text=kinds, text_cells=counts))
        if is_text:
            inference.note_text(name)

    @staticmethod
    def _set_aside(readings: Readings, targets: list[Any]) -> None:
        for i, cell in enumerate(targets):
            if cell is ABSENT and i not in readings.block.problems:
                has_number = any(value == value for value in readings.values[FIRST_FEATURE:, i])
                if not has_number and not any(labels and labels[i] for labels in readings.labels):
                    readings.aside.add(i)

    def _read_keys(self, readings: Readings, block: Block) -> None:
        names, column = self.inference.config.key, self.inference.spellings.column
        parts = [convert_each(_as_texts(column(block, name)), self._keys, label) for name in names]
        keys: list[Any] = parts[0]
        if len(parts) > 1:  # radios of different makes leave out different parts
            rows = list(zip(*parts, strict=True))
            joined = self._joined_keys
            for row in set(rows).difference(joined):
                joined[row] = join_key(row) if any(row) else ""
            keys = [joined[row] for row in rows]
        if not all(keys):
            for i in (i for i, key in enumerate(keys) if not key):
                keys[i] = None
                readings.problems[i] = block.problems.get(i) or Problem(f"{names[0]} is missing")
        readings.keys = keys

    def _read_times(self, readings: Readings, block: Block) -> None:
        inference, times = self.inference, readings.values[SECONDS:FIRST_FEATURE]
        source = inference.source
        readings.is_timed = bool(inference.time_columns or source.live or inference.needs_time)
        if not inference.time_columns:
            if readings.is_timed:
                readings.arrived = range(block.size)
                _ARRIVALS.read_all_plain(_arrivals(block), times)
            else:
                times.fill(math.nan)
            return
        if block.placing and block.placing.times is not None:
            times[:] = block.placing.times
            return
        cells = inference.time_cells(block)
        cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
        if odd := _read_plain_times(cells, times, inference.times):
            # Line protocol leaves the time of a line that has none to its receiver.
            may_arrive = source.attended and not (inference.config.time or source.is_finished_file)
            readings.arrived = arrived = set[int]()
            for i in (i for i in odd if i not in block.problems):
                if may_arrive and cells[i] is ABSENT:
                    _ARRIVALS.read_all_plain(_arrivals(block)[i : i + 1], times[:, i:])
                    arrived.add(i)
                elif looks_missing(time_text(cell := cells[i])):
                    readings.problems.setdefault(i, Problem("no time"))
                else:
                    try:
                        times[0, i], times[1, i], times[2, i] = inference.times.read(cell)
                    except CellError as error:
                        readings.problems.setdefault(
                            i, Problem.of_cell(error, "the time", quoted(cell))
                        )


def _read_plain_times(cells: Any, times: Array, reader: PlainReader) -> list[int]:
    """Fill `times` in compiled code. Returns the places of the cells that need a closer look."""
    if isinstance(cells, TimeColumn):
        return cells.read(times)
    if reader.takes_counts:
        read_numbers(cells, times[0], False)
        times[1], times[2] = NO_DATE, 0
        return np.flatnonzero(np.isnan(times[0])).tolist()
    if type(cells) is GridColumn:
        return read_times(cells, times, reader)
    return reader.read_all_plain(cells, times)


def _as_texts(cells: Any) -> Any:
    return cells if type(cells) is GridColumn else as_list(cells)


def _arrivals(block: Block) -> Any:
    return list(block.arrivals or ()) or [time.time()] * block.size
