"""Files as columns of numbers, with no names given: it finds the time and the signals itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._errors import Phrase, UsageError
from .._text import label
from .._types import ABSENT, Array
from ..checkpoint.states import Schema
from ..config.job import JobConfig, SourceConfig
from ..config.monitor import MonitorConfig
from ..io.exports.containers import Text
from ..io.exports.joining import Texts
from ..io.formats._cells import convert_each
from ..io.formats.block import Block
from ..io.formats.bookkeeping import DEVICE, VALUE, is_bookkeeping
from ..io.formats.frames import as_list
from ..io.formats.header import DELIMITERS, is_comment, is_datum, split
from ..io.formats.inference import SAMPLE_ROWS, SchemaInference
from ..io.formats.names import find, no_such_column, visible
from ..io.formats.numbers import looks_missing
from ..io.formats.readings import FIRST_FEATURE, OFFSET, SECONDS, ColumnReader, Readings
from ..io.formats.schema import SourceTraits
from ..io.formats.time_columns import are_serial_days, find_time
from ..io.sources.opened import OpenFile
from ..signals.units import conversion, unit_in_name
from ..time.stamps import ROWS, TimeForm, form_of
from ..time.zones import ZoneName, zone_that_fits

ORIGIN = "file or sheet"
_MOST_LABELS, _MOST_SIGNALS, _MOST_CELLS = 20_000, 2000, 500_000_000


@dataclass
class Labels:
    """A column of text, as numbers for its values."""

    numbers: dict[str, int] = field(default_factory=lambda: {"": 0})
    parts: dict[int, Any] = field(default_factory=dict)  # by first row

    def add(self, row: int, cells: list[Any]) -> None:
        def number_of(cell: Any) -> int:
            return self.numbers.setdefault("" if cell is ABSENT else label(cell), len(self.numbers))

        if len(self.numbers) <= _MOST_LABELS:
            self.parts[row] = np.array(convert_each(cells, {}, number_of), np.int32)


@dataclass
class Columns:
    """All the rows, as the files have them."""

    seconds: Array
    form: TimeForm
    time: tuple[str, ...]
    values: dict[str, Array]
    units: dict[str, str]
    labels: dict[str, tuple[Any, list[str]]]  # each row's number, and the texts of those
    left_out: list[str]  # the other columns
    problems: Counter[str]


class Loader:
    """Sorts each column, when it first shows, into times, signals, labels and the rest."""

    def __init__(self, files: Sequence[Text], config: JobConfig) -> None:
        source = replace(
            config.input, columns=config.input.columns or _numbered(files[0], config.input)
        )
        self.texts, self._config = Texts(files, source, [""]), config.monitor
        self._origins = Labels()  # each row's file or sheet
        self._time, self._rows = config.monitor.time, 0
        self._seconds, self._offsets = dict[int, Array](), dict[int, Array]()
        self._problems = Counter[str]()
        self._values: dict[str, dict[int, Array]] = {}
        self._labels: dict[str, Labels] = defaultdict(Labels)
        self._seen: dict[str, None] = {}
        self._units: dict[str, str] = {}
        self._reader = self._new_reader(Schema())

    def load(self, on_progress: Callable[[float], None]) -> Columns:
        for block in self.texts.blocks():
            self._add(block)
            on_progress(self.texts.progress)
        if not self._rows:
            raise ValueError("there are no rows")
        for name in self._config.key:
            if not find(name, list(self._seen)):
                raise UsageError(no_such_column(name, list(self._seen)))
        values = {name: self._joined(parts, np.nan) for name, parts in self._values.items()}
        labels = {
            name: (self._joined(own.parts, 0), list(own.numbers))
            for name, own in self._labels.items()
            if len(own.numbers) <= _MOST_LABELS
        }
        if len(self._origins.numbers) > 2:
            labels[ORIGIN] = self._joined(self._origins.parts, 0), list(self._origins.numbers)
        used = {*values, *(find(name, list(self._seen)) for name in self._time)}
        left_out = [name for name in self._seen if name not in used]
        seconds = self._joined(self._seconds, np.nan)
        form = _form(seconds, self._joined(self._offsets, np.nan), self._config.tz)
        return Columns(
            seconds, form, self._time, values, self._units, labels, left_out, self._problems
        )

    def _joined(self, parts: dict[int, Any], missing: float) -> Any:
        whole = np.full(self._rows, missing)
        while parts:
            row, part = parts.popitem()
            whole[row : row + len(part)] = part
        return whole

    def _new_reader(self, former: Schema) -> ColumnReader:
        """It reads signals as a machine's sensors, so that a bad cell costs only itself."""
        given, names = self._config, tuple(self._values)
        config = MonitorConfig(names, time=self._time, time_format=given.time_format)
        config = replace(config, missing=given.missing, decimal=given.decimal)
        inference = SchemaInference(config, Schema(date_order=former.date_order))
        inference.optional = set(names)
        inference.begin(SourceTraits(False, True, self.texts.blocks))
        return ColumnReader(inference)

    def _add(self, block: Block) -> None:
        self._origins.add(self._rows, [self.texts.name.split(" in ")[0]] * block.size)
        if not self._rows:
            self._time = self._time or find_time(block)
            if not self._config.time_format and are_serial_days(block, self._time):
                self._config = replace(self._config, time_format="excel")
        if new := [name for name in visible(block.names()) if name not in self._seen]:
            self._seen |= dict.fromkeys(new)
            for name in new:
                self._sort_column(name, block)
            self._reader = self._new_reader(self._reader.inference.schema)
        if len(self._values) > _MOST_SIGNALS or len(self._values) * self._rows > _MOST_CELLS:
            limits = f"{_MOST_SIGNALS:,} columns and {_MOST_CELLS:,} cells"
            raise ValueError(Phrase("a report takes up to {}; choose some with {target}", limits))
        self._reader.inference.infer_schema(block)
        readings, row = self._reader.read(block), self._rows
        for k, (name, parts) in enumerate(self._values.items()):
            parts[row] = self._in_one_unit(name, readings.values[FIRST_FEATURE + k], readings)
        for name, labels in self._labels.items():
            labels.add(row, as_list(block.column(name, lambda _: None)))
        self._seconds[row] = readings.values[SECONDS].copy()
        self._offsets[row] = readings.values[OFFSET].copy()
        for i, problem in readings.problems.items():
            if i in block.problems or "time" in problem.kind.split():
                self._problems[problem.kind] += 1
        self._rows += block.size

    def _in_one_unit(self, name: str, values: Array, readings: Readings) -> Array:
        rows_by_unit = defaultdict(list)
        for row, units in readings.cell_units.items():
            rows_by_unit[dict(units).get(name)].append(row)
        rows_by_unit.pop(None, None)
        converted = self._converted(name, values, (readings.block_units or {}).get(name))
        for unit, rows in rows_by_unit.items():
            converted[rows] = self._converted(name, values[rows], unit)
        return converted

    def _converted(self, name: str, values: Array, unit: str | None) -> Array:
        if not (unit and self._units[name]):
            return values.copy()
        if found := conversion(unit, self._units[name]):
            return found[0] * values + found[1]
        self._problems[f"{name} mixes units"] += int(np.isfinite(values).sum())
        return np.full(len(values), np.nan)

    def _sort_column(self, name: str, block: Block) -> None:
        def is_among(given: Sequence[str]) -> bool:
            return any(find(own, block.names()) == name for own in given)

        if is_among(self._time):
            return
        inference, targets = self._reader.inference, self._config.targets
        cells = as_list(block.column(name, lambda _: None))
        cells = [cell for cell in cells if cell is not ABSENT][:SAMPLE_ROWS]
        kinds = list(map(inference.is_number, cells))
        is_numeric = kinds.count(True) >= kinds.count(False) or VALUE.fullmatch(name)
        if (
            is_among(self._config.key)
            or not is_numeric
            or (DEVICE.fullmatch(name) and not is_among(targets))
        ):
            self._labels[name] = Labels()
        elif (
            is_among(targets)
            or VALUE.fullmatch(name)
            or not (targets or is_bookkeeping(name, cells))
        ):
            self._values[name], written = {}, ""
            with suppress(ValueError):
                written = inference.numbers.read(cells[kinds.index(True)])[1]
            self._units[name] = written or block.units.get(name) or unit_in_name(name)


def _form(seconds: Array, offsets: Array, zone: ZoneName | None) -> TimeForm:
    """That of the last time. Times that have offsets get one zone, whose clock the page shows."""
    if not len(dated := np.flatnonzero(~np.isnan(seconds))):
        return ROWS
    if (form := form_of(seconds[dated[-1]], offsets[dated[-1]])).kind != "zoned":
        return form
    zoned = dated[np.isfinite(offsets[dated])]
    return form._replace(zone=zone or zone_that_fits(seconds[zoned], offsets[zoned]))


def _numbered(file: Text, source: SourceConfig) -> tuple[str, ...]:
    """Names for a table that starts with its first row."""
    with closing(OpenFile(file.path, source.encoding)) as opened:
        lines = next((own for own in opened.scan() if own), [])[:20]
    lines = [line for line in lines if line.strip()]
    if source.format not in (None, "csv") or not lines or is_comment(lines[0]):
        return ()
    for delimiter in [source.delimiter] if source.delimiter else DELIMITERS:
        rows = [split(line, delimiter) for line in lines]
        is_table = len(rows[0]) == len(rows[len(rows) // 2]) and (
            len(rows[0]) > 1 or delimiter == " "
        )
        filled = [[cell for cell in row if not looks_missing(cell)] for row in rows[:2]]
        counts = [
            sum(is_datum(cell) and bool(re.search(r"\d", cell)) for cell in row) for row in filled
        ]
        if is_table and 0 < 2 * counts[0] >= len(filled[0]) and counts[0] >= counts[-1]:
            return tuple(f"column {k + 1}" for k in range(len(rows[0])))
    return ()
