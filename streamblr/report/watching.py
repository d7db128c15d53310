"""A device's signals through monitors: their kinds, their expected bands and their events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._types import Array
from ..checkpoint.states import EventState
from ..config.monitor import MonitorConfig
from ..detection.narrator import Narrator
from ..io._records import Column
from ..io.formats.block import BLOCK_ROWS, Table
from ..io.tables.devices import Device
from ..monitor.engine import Engine
from ..monitor.past import time_column
from ..signals._signal import find_glitches, has_code_form
from ..signals.signal import facts_of, new_signal
from ..time.stamps import TimeForm
from .hindsight import BACKWARD_ROWS, FirstRows, without
from .joining import joined
from .words import worded_events

_LATEST_ROWS = 20_000  # which tell whether a signal mostly rests
_MOST_TOGETHER = 128
_MOST_COMPANIONS = 32  # whose cost goes by the square
_RARE_CODES = 3  # so few are faults, and more are a logger's way to say that it has no reading
_TIME = "\1time"


@dataclass
class Series:
    """One signal. NaN is a row with no reading of it."""

    name: str
    key: str | None
    unit: str
    seconds: Array
    values: Array
    kind: str = "sample"
    interval: float = 0.0
    codes: dict[float, int] = field(default_factory=dict)  # for no reading, and how often each came
    coded: list[tuple[float, str]] = field(default_factory=list)  # the times of runs of those
    band: Any = None  # the lower and the upper ends

    @property
    def title(self) -> str:
        return f"{self.key}: " * (self.key is not None) + self.name

    @property
    def varies(self) -> bool:
        return bool(np.fmin.reduce(self.values) < np.fmax.reduce(self.values))


class RecordingWatcher:
    """`on_readings` is told how many more have been dealt with."""

    def __init__(
        self, config: MonitorConfig, form: TimeForm, on_readings: Callable[[int], None]
    ) -> None:
        shared = {name: getattr(config, name) for name in ("event_rate", "holidays")}
        shared["tz"] = form.zone if isinstance(form.zone, str) else config.tz
        self._config = replace(MonitorConfig(), time=(_TIME,) * (form.kind != "rows"), **shared)
        self._form, self._on_readings = form, on_readings

    def watch(self, device: Device) -> tuple[list[Series], list[EventState]]:
        """Plain signals are one machine. Any other kind is watched alone, as that kind."""
        found = [
            Series(name, device.key, device.units[name], device.seconds, values)
            for name, values in device.values.items()
        ]
        for series in found:
            _screen(series, found, self._form)
        varying = [series for series in found if series.varies]
        events = []
        together = [series for series in varying if _is_plain(series)]
        starts = range(0, len(together), _MOST_TOGETHER)
        groups = [together[start : start + _MOST_TOGETHER] for start in starts]
        groups += [[series] for series in varying if not _is_plain(series)]
        for group in groups:
            events += self._in_hindsight(group)
        words = device.words | {
            s.name: sorted([*device.words.get(s.name, ()), *s.coded]) for s in found
        }
        events += worded_events(replace_fields(device, words=words), self._form, self._config.tz)
        pace = float(np.median(np.diff(device.seconds))) if len(device.seconds) > 1 else 0.0
        events = joined(events, pace, {series.name for series in found if series.kind == "counter"})
        return found, [replace(event, key=device.key) for event in events]

    def _events_of(self, group: list[Series]) -> list[EventState]:
        engine, count = self._engine(group), len(group[0].values)
        rows = np.flatnonzero(~np.isnan(group[0].values)) if len(group) == 1 else np.arange(count)
        for series in group:
            series.band = np.full((2, count), np.nan, np.float32)
        for part, numbers in self._feed(engine, group, rows):
            for k, series in enumerate(group):
                lower = Column.LOWER if len(group) == 1 else Column.COLUMNS + 4 * k + 2
                # As differences, which need few digits.
                ends = numbers[:, lower : lower + 2].T - series.values[part]
                series.band[:, part] = ends.clip(-1e30, 1e30)
            self._on_readings(len(part) * len(group))
        return engine.events()

    def _in_hindsight(self, group: list[Series]) -> list[EventState]:
        """A young monitor knows little, so the first rows are watched backwards first. The faults
        that this finds are then kept from the monitor that goes forwards."""
        if group[0].kind == "counter":
            return self._events_of(group)
        is_read = ~np.isnan(group[0].values) | (len(group) > 1) | (not self._config.time)
        rows = np.flatnonzero(is_read)[:BACKWARD_ROWS]
        first_rows = FirstRows(group[0].seconds[rows], {s.name: s.values[rows] for s in group})
        mirrored, columns = first_rows.backwards()
        backwards = [replace_fields(s, seconds=mirrored, values=columns[s.name]) for s in group]
        backward_events = self._only_events(backwards, np.arange(len(mirrored)))
        units = {series.name: series.unit for series in group}

        def narrator(name: str) -> Narrator:
            return Narrator(None, name, units[name], self._form, self._config.tz)

        early = first_rows.faults(backward_events, narrator, self._form.kind == "rows")
        spared = [
            replace_fields(s, values=without(early, s.name, s.seconds, s.values)) for s in group
        ]
        later = self._events_of(spared)
        for series, watched in zip(group, spared, strict=True):
            series.band = watched.band
        later = [event for event in later if not first_rows.overrules(event, early)]
        if early and len(group) == 1:
            # The gaps that those faults left would pass for usual waits, and hide real silences.
            unspared = self._only_events(group, np.flatnonzero(~np.isnan(group[0].values)))
            later = [event for event in later if event.cause != "silent"]
            later += [event for event in unspared if event.cause == "silent"]
        return [*early, *later]

    def _only_events(self, group: list[Series], rows: Any) -> list[EventState]:
        """From a pass over these rows that keeps no bands."""
        engine = self._engine(group)
        for _ in self._feed(engine, group, rows):
            pass
        return engine.events()

    def _engine(self, group: list[Series]) -> Engine:
        config = replace(self._config, alarms=True, target=tuple(series.name for series in group))
        if len(group) == 1:
            (series,) = group
            config = replace(
                config, target=series.name, lags=(1,), kind=series.kind, unit=series.unit or None
            )
        return Engine.empty(config)

    def _feed(self, engine: Engine, group: list[Series], rows: Any) -> Iterator[tuple[Any, Array]]:
        if not self._config.time:  # so that events have the file's own rows
            rows = np.arange(len(group[0].values))
        for start in range(0, len(rows), BLOCK_ROWS):
            part = rows[start : start + BLOCK_ROWS]
            times: Any = group[0].seconds[part]
            times = time_column(times, self._form.offsets(times))
            columns = {series.name: series.values[part] for series in group}
            block = Table({_TIME: times} | columns, len(part))
            engine.study(block)
            yield part, engine.handle(block).batch.numbers


def _screen(series: Series, device: list[Series], form: TimeForm) -> None:
    """Take all its readings through a signal, to learn its kind and to blank its codes."""
    signal = new_signal(None, series.unit)
    rows = np.flatnonzero(~np.isnan(series.values))
    values = series.values[rows]
    seconds = np.full(len(rows), np.nan) if form.kind == "rows" else series.seconds[rows]
    is_dropped = find_glitches(signal, seconds, form.offset, values, np.empty((len(rows), 0)))
    others = [other.values for other in device[:_MOST_COMPANIONS] if other is not series]
    if others and is_dropped.sum() > _RARE_CODES:  # another signal may show that they are real
        beside = np.column_stack([column[rows] for column in others])
        is_dropped &= find_glitches(
            new_signal(None, series.unit), seconds, form.offset, values, beside
        )
    facts = facts_of(signal, series.unit)
    series.kind, series.interval = facts.kind, facts.interval
    is_constant = len(rows) and values.min() == values.max()
    for code in filter(has_code_form, np.unique(values if is_constant else values[is_dropped])):
        places = np.flatnonzero(values == code)
        # The screen's last word on a value counts, since it has then seen how that behaves.
        if len(places) > _RARE_CODES and (is_constant or is_dropped[places[-1]]):
            series.codes[float(code)] = len(places)
            series.values[rows[places]] = np.nan
            runs = np.split(rows[places], np.flatnonzero(np.diff(places) > 1) + 1)
            lasting = (row for run in runs if len(run) > _RARE_CODES for row in run)
            series.coded += [(float(series.seconds[row]), f"{code:g}") for row in lasting]


def _is_plain(series: Series) -> bool:
    """One that mostly rests, as rainfall does, has no spread for the others to explain."""
    low, high = np.quantile(series.values[~np.isnan(series.values)][-_LATEST_ROWS:], [0.1, 0.9])
    return series.kind in ("sample", "amount") and low < high
