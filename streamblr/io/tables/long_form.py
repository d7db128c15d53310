"""A table with a row for each signal's reading, made wide for a monitor."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...signals.units import unit_in_name
from ..formats.block import BLOCK_ROWS
from ..formats.bookkeeping import NAMING, UNIT, VALUE, is_bookkeeping
from ..formats.names import find, matches
from .layouts import are_read_together, pivot, value_column
from .order import Keys, Numbering
from .reader import TableReader
from .rows import Rows, joined
from .sorting import SortedRows

_MOST_NAMES = 20_000
_SIGNAL, _READING = "\1signal", "\1reading"


class LongForm(NamedTuple):
    naming: str  # the column that says which signal a row is of
    value: str
    signals: list[str]  # as that column has them
    is_split: bool = False  # each signal is a column, but no one part has them all


def find_long_form(reader: TableReader) -> LongForm | None:
    """If the targets are no columns, but values of one; or if they must be joined with their
    features by time, as the readings of such a table are."""
    config, names = reader.config, reader.names()
    if not (reader.time and (config.targets or config.all)):
        return None
    if any(matches(target, names) for target in config.targets):
        wanted = {find(name, names) for name in [*config.targets, *(config.features or ())]}
        if config.hold or None in wanted or any(map(wanted.issubset, reader.names_by_part())):
            return None
        return LongForm(_SIGNAL, _READING, [name for name in names if name in wanted], True)
    first, keys = next(reader.rows()), reader.key_columns()
    texts = [name for name in names if reader.columns.is_text.get(name) and name not in keys]
    numeric = [name for name in names if name not in texts and name not in keys]
    value = value_column(
        n for n in numeric if not is_bookkeeping(n, first.column(n)[:200].tolist())
    )
    value = next(filter(VALUE.fullmatch, numeric), value)
    if config.all:
        texts = [name for name in texts if NAMING.fullmatch(name) and VALUE.fullmatch(value or "")]
    if not (value and texts):
        return None
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for rows in reader.rows(only=texts):
        for name in (name for name in texts if len(found[name]) <= _MOST_NAMES):
            found[name] |= dict.fromkeys(c for c in rows.column(name) if isinstance(c, str) and c)

    def targets_in(name: str) -> int:
        return sum(bool(matches(target, list(found[name]))) for target in config.targets)

    naming = max(texts, key=targets_in)
    return (
        LongForm(naming, value, list(found[naming])) if config.all or targets_in(naming) else None
    )


class WideRows:
    """A row for each time of a target, with the latest reading of each feature. If no features
    are named, they are the signals that are read with the target."""

    def __init__(self, reader: TableReader, form: LongForm) -> None:
        self._reader, self._form, config = reader, form, reader.config
        self._targets = self._among(config.targets) or form.signals
        chosen = config.named_features
        wanted = form.signals if chosen is None else [*self._targets, *self._among(chosen)]
        keys = reader.key_columns()
        ordered = SortedRows(reader, self._of_signals(wanted), [*keys, form.naming], True)
        self.remarks = ordered.order.remarks()
        pieces = [rows for rows, _ in ordered.blocks()]
        ordered.close()
        self._readings, self._places = joined(pieces), ordered.order.places
        numbering = Numbering()
        signals = numbering.of(self._readings.columns[form.naming])
        self._names = numbering.texts
        leads = [name in self._targets for name in self._names]
        self._pivot = pivot(Keys(keys).of(self._readings), signals, self._places, leads)
        self._kept = [
            signal
            for signal in range(len(leads))
            if leads[signal] or chosen is not None or self._is_read_with_target(signal)
        ]
        self._kept.sort(key=lambda signal: form.signals.index(self._names[signal]))
        self.units = self._units(signals)
        named = (name for name in reader.names() if any(matches(c, [name]) for c in chosen or ()))
        self._beside = [*keys, *(name for name in named if name not in self._names)]

    def _among(self, given: Any) -> list[str]:
        return list(filter(None, (find(name, self._form.signals) for name in given)))

    def _of_signals(self, wanted: list[str]) -> Iterator[Rows]:
        is_wanted = set(wanted).__contains__
        for rows in self._stacked(wanted) if self._form.is_split else self._reader.rows():
            kept = np.fromiter(map(is_wanted, rows.column(self._form.naming)), bool, len(rows))
            if kept.any():
                yield rows.taken(kept)

    def _stacked(self, signals: list[str]) -> Iterator[Rows]:
        keys = self._reader.key_columns()
        for rows in self._reader.rows(only=[*keys, *signals]):
            for name in (name for name in signals if name in rows.columns):
                reading = {_SIGNAL: np.full(len(rows), name, object), _READING: rows.columns[name]}
                yield replace(rows, columns={key: rows.column(key) for key in keys} | reading)

    def _is_read_with_target(self, signal: int) -> bool:
        sources, leaders = self._pivot.sources[signal], self._pivot.leaders
        together = (sources >= 0) & (self._places[sources] == self._places[leaders])
        return are_read_together(len(leaders), 1, int(together.sum()))

    def _units(self, signals: Any) -> dict[str, str]:
        column = next(filter(UNIT.fullmatch, self._readings.columns), None)
        firsts = np.unique(signals, return_index=True)[1]
        written = self._readings.columns[column][firsts] if column else [""] * len(firsts)
        if self._form.is_split:
            return self._reader.columns.units
        usual = self._reader.columns.units.get(self._form.value, "")
        pairs = zip(self._names, written, strict=True)
        return {
            name: unit_in_name(f"({unit})") or unit_in_name(name) or usual for name, unit in pairs
        }

    @property
    def names(self) -> list[str]:
        return [*self._beside, *(self._names[signal] for signal in self._kept)]

    def __len__(self) -> int:
        return len(self._pivot.leaders)

    def blocks(self) -> Iterator[tuple[Rows, Any]]:
        """With the rows' places in time. Their lines count as in a file of the wide table."""
        readings = self._readings
        for start in range(0, len(self), BLOCK_ROWS):
            part = self._pivot.part(slice(start, start + BLOCK_ROWS))
            rows = readings.taken(part.leaders)
            rows.columns = {name: rows.column(name) for name in self._beside}
            for signal in self._kept:
                rows.columns[self._names[signal]] = part.column(
                    signal, readings.columns[self._form.value]
                )
            rows.lines, rows.are_messages = np.arange(len(rows)) + start + 2, False
            yield rows, self._places[part.leaders]
