"""A block's cells as typed columns: the target, features, key and time."""

from __future__ import annotations

import math
import time
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._types import Array
from ...time.zones import ZoneName, offsets_at, shown_offset
from ._cells import convert_each, read_named_numbers, read_numbers
from .block import ABSENT, Block, Messages, Problem
from .frames import TimeColumn, as_list
from .inference import SchemaInference
from .labels import join_key, label, quoted
from .numbers import LARGEST, MULTIPLIERS, looks_missing
from .schema import Schema
from .times import shown_arrivals, time_text

# Rows of `Readings.values`.
TARGET, SECONDS, FIRST_FEATURE = range(3)
# A feature whose first cells are text is taken for categories after this many.
_SURE_CELLS = 5
_MOST_LABELS = 50_000


class Readings:
    """Typed rows. What is missing is NaN in `values`, and None elsewhere."""

    __slots__ = (
        "_block",
        "_inference",
        "arrived",
        "aside",
        "keys",
        "labels",
        "offsets",
        "problems",
        "size",
        "times",
        "units",
        "values",
    )

    def __init__(self, block: Block, inference: SchemaInference, features: int) -> None:
        self._block, self._inference, self.size = block, inference, block.size
        self.values = np.empty((FIRST_FEATURE + features, block.size))
        self.labels: list[list[str | None] | None] = [None] * features  # where it has categories
        self.keys: list[str | None] | None = None
        self.times: list[Any] | None = None  # as records show them
        self.offsets: Array | None = None  # of a zone's clock from each row's seconds
        self.arrived: range | set[int] = range(0)  # rows whose time is that of their arrival
        self.problems = dict(block.problems)
        self.units: dict[int, list[tuple[str, str]]] = {}  # by row: columns and their units
        self.aside: set[int] = set()  # messages about something else, and no row of the target's

    def use_zone(self, zone: ZoneName) -> None:
        """A time with no zone is on that clock already."""
        if self.times:
            zoned = [type(t) is str and shown_offset(t) is not None for t in self.times]
            self.offsets = offsets_at(self.values[SECONDS], zone) * zoned

    def time_is_unsure(self, row: int) -> bool:
        return self._block.backlog and row in self.arrived

    def identity(self, row: int) -> tuple[str | None, float | None]:
        """What a row sent again with its target would share with this one, and its own time.

        That is its time or else its other cells. With neither, no other row is the same.
        """
        if self.times and self.times[row] is not None and row not in self.arrived:
            return str(self.times[row]), float(self.values[SECONDS, row])
        selection, usual = self._inference.selection, self._inference.spellings.usual
        named = [selection.target, *selection.key]
        left_out = {*named, *map(usual.get, named), "topic"}
        texts = []
        for name, cell in self._block.row(row).items():
            if name not in left_out and not self._inference.numbers.is_missing(cell):
                with suppress(ValueError):
                    cell = self._inference.numbers.read(cell)[0]
                texts.append(f"{name}={label(cell)}")
        digest = zlib.crc32("\n".join(sorted(texts)).encode(errors="replace"))
        return (f"#{digest:x}" if texts else None), None


class ColumnReader:
    def __init__(self, inference: SchemaInference) -> None:
        self.inference = inference
        self.text_cells: dict[str, int] = {}  # counted for each feature whose kind is still open
        self._keys: dict[Any, str] = {}
        self._categories: dict[Any, str | None] = {}
        self._plain_for: Schema | None = None
        self._plain_names: list[str | None] = []
        self._latest: float | None = -math.inf  # None once a step back has been reported

    def read(self, block: Block) -> Readings:
        inference = self.inference
        schema, selection = inference.schema, inference.selection
        column, features = inference.spellings.column, schema.features or ()
        readings = Readings(block, inference, len(features))
        for known in self._keys, self._categories:
            if len(known) > _MOST_LABELS:
                known.clear()
        if schema.features is None:
            waiting = Problem(f"no {selection.target} yet")
            readings.problems = dict.fromkeys(range(block.size), waiting) | readings.problems
        is_plain = isinstance(block, Messages) and self._read_plain(readings, block)
        targets = None if is_plain else column(block, selection.target)
        if not is_plain:
            self._read_numbers(readings, TARGET, selection.target, targets)
        for k, name in enumerate(features):
            is_text = schema.is_text.get(name)
            if is_text is False:
                if not is_plain:
                    self._read_numbers(readings, FIRST_FEATURE + k, name, column(block, name))
            elif is_text:
                readings.values[FIRST_FEATURE + k] = math.nan
                cells = as_list(column(block, name))
                readings.labels[k] = convert_each(cells, self._categories, self._category)
            else:
                self._read_undecided(readings, k, name, as_list(column(block, name)))
        if type(targets) is list and (isinstance(block, Messages) or targets[0] is ABSENT):
            self._set_aside(readings, targets)
        if selection.key:
            self._read_keys(readings, block)
        self._read_times(readings, block)
        return readings

    def _read_plain(self, readings: Readings, block: Messages) -> bool:
        """All numbers in one call, if every row has them all. A single row gains the most."""
        inference, numbers = self.inference, self.inference.numbers
        schema, usual = inference.schema, inference.spellings.usual
        if self._plain_for is not schema:
            features = (
                n if schema.is_text.get(n) is False else None for n in schema.features or ()
            )
            names = [inference.selection.target, None, *features]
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
                    raise ValueError("has a suffix that may be a unit or a multiplier")
                if unit:
                    readings.units.setdefault(i, []).append((name, unit))
            except ValueError as error:
                values[i] = math.nan
                readings.problems.setdefault(i, Problem(f"{name} {error}", quoted(cells[i])))

    def _category(self, cell: Any) -> str | None:
        numbers = self.inference.numbers
        text = label(cell)
        return None if numbers.is_missing(text) else text

    def _read_undecided(self, readings: Readings, k: int, name: str, cells: list[Any]) -> None:
        """One word as a live feed starts must not turn its numbers into categories for good."""
        inference, is_text = self.inference, None
        labels: list[str | None] = [None] * len(cells)
        for i, cell in enumerate(cells):
            if is_text is None and (is_number := inference.is_number(cell)) is not None:
                self.text_cells[name] = count = self.text_cells.get(name, 0) + 1
                labels[i] = None if is_number else label(cell)
                is_text = False if is_number else True if count >= _SURE_CELLS else None
            elif is_text:
                labels[i] = self._category(cell)
        numeric = [None if text else cell for cell, text in zip(cells, labels, strict=True)]
        self._read_numbers(readings, FIRST_FEATURE + k, name, numeric)
        readings.labels[k] = labels
        if is_text is not None:
            del self.text_cells[name]
            schema = inference.schema
            inference.adopt(replace(schema, is_text=schema.is_text | {name: is_text}))
            if is_text:
                inference.note_text(name)

    @staticmethod
    def _set_aside(readings: Readings, targets: list[Any]) -> None:
        for i, cell in enumerate(targets):
            if cell is ABSENT and i not in readings._block.problems:
                has_number = any(value == value for value in readings.values[FIRST_FEATURE:, i])
                if not has_number and not any(labels and labels[i] for labels in readings.labels):
                    readings.aside.add(i)

    def _read_keys(self, readings: Readings, block: Block) -> None:
        names, column = self.inference.selection.key, self.inference.spellings.column
        parts = [convert_each(as_list(column(block, name)), self._keys, label) for name in names]
        keys: list[Any] = parts[0]
        if len(parts) > 1:  # radios of different makes leave out different parts
            rows = list(zip(*parts, strict=True))
            joined = {row: join_key(row) if any(row) else "" for row in set(rows)}
            keys = [joined[row] for row in rows]
        if not all(keys):
            for i in (i for i, key in enumerate(keys) if not key):
                keys[i] = None
                readings.problems[i] = block.problems.get(i) or Problem(f"{names[0]} is missing")
        readings.keys = keys

    def _read_times(self, readings: Readings, block: Block) -> None:
        inference, seconds = self.inference, readings.values[SECONDS]
        stamps_arrivals = inference.origin.live or inference.selection.needs_time
        if not inference.time_columns:
            if stamps_arrivals:
                readings.arrived = range(block.size)
                readings.times = shown_arrivals(_arrivals(block), seconds)
            else:
                seconds.fill(math.nan)
            return
        cells = inference.time_cells(block)
        if isinstance(cells, TimeColumn):
            readings.times = shown = cells.read(seconds)
        else:
            readings.times = shown = inference.clock.read_plain(cells := as_list(cells), seconds)
        if None in shown:
            # Line protocol leaves the time of a line that has none to its receiver.
            is_stored = inference.origin.look_ahead and not inference.origin.live
            may_arrive = not inference.selection.time and not is_stored
            readings.arrived = arrived = set[int]()
            for i in (i for i in range(block.size) if shown[i] is None and i not in block.problems):
                if may_arrive and cells[i] is ABSENT:
                    shown[i] = shown_arrivals(_arrivals(block)[i : i + 1], seconds[i:])[0]
                    arrived.add(i)
                elif looks_missing(time_text(cells[i])):
                    readings.problems.setdefault(i, Problem("no time"))
                else:
                    try:
                        seconds[i], shown[i] = inference.clock.read(cells[i])
                    except ValueError as error:
                        problem = Problem(f"the time {error}", quoted(cells[i]))
                        readings.problems.setdefault(i, problem)
        if self._latest is not None and inference.origin.notify and inference.expects_order:
            self._note_step_back(seconds, shown, self._latest)

    def _note_step_back(self, seconds: Array, shown: list[Any], latest: float) -> None:
        reached = np.fmax.accumulate(np.append(latest, seconds))
        self._latest = float(reached[-1])
        for i in np.flatnonzero(seconds < reached[:-1])[:1]:
            self.inference.notify(f"time steps back at {shown[i]}; rows are taken as they come")
            self._latest = None


def _arrivals(block: Block) -> Any:
    return block.arrivals or [time.time()] * block.size
