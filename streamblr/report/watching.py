"""A device's signals through monitors: their kinds, their expected bands and their events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._types import Array
from ..checkpoint.states import EventState
from ..config.monitor import MonitorConfig
from ..detection.events import CAUSES, Narrator
from ..io._records import Column
from ..io.formats.block import BLOCK_ROWS, Table
from ..monitor.engine import Engine
from ..monitor.past import time_column
from ..signals._signal import has_code_form
from ..time.stamps import TimeForm
from .devices import Device

_KIND_ROWS = 20_000  # the latest, which tell a signal's kind
_MOST_TOGETHER, _YOUNG_ROWS = 128, 40
_RARE_CODES = 3  # so few are faults, and more are a logger's way to say that it has no reading
_SURE_CODE = 6000  # beyond this, a code that repeats is one however near the readings come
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
    codes: dict[float, int] = field(
        default_factory=dict
    )  # that stood for no reading, and how often
    band: Any = None  # the lower and the upper ends

    @property
    def title(self) -> str:
        return f"{self.key}: " * (self.key is not None) + self.name

    @property
    def varies(self) -> bool:
        return bool(np.fmin.reduce(self.values) < np.fmax.reduce(self.values))


class Watcher:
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
            Series(n, device.key, device.units[n], device.seconds, own)
            for n, own in device.values.items()
        ]
        for series in found:
            series.codes = _remove_codes(series.values)
        varying, events = [series for series in found if series.varies], []
        for series in varying:
            series.kind = self._kind_of(series)
        together = [series for series in varying if _is_plain(series)]
        starts = range(0, len(together), _MOST_TOGETHER)
        groups = [together[start : start + _MOST_TOGETHER] for start in starts]
        groups += [[series] for series in varying if not _is_plain(series)]
        for group in groups:
            events += self._events_of(group)
        for series in varying:
            known = [event for event in events if series.name in event.signals]
            events += _early_spike(series, self._form, known)
        return found, [replace(event, key=device.key) for event in _without_echoes(events)]

    def _kind_of(self, series: Series) -> str:
        engine, rows = self._engine([series], False), np.flatnonzero(~np.isnan(series.values))
        for _ in self._feed(engine, [series], rows[-_KIND_ROWS:]):
            pass
        return view.signal.kind if (view := engine.view(None)) else "sample"

    def _events_of(self, group: list[Series]) -> list[EventState]:
        engine, count = self._engine(group, True), len(group[0].values)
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

    def _engine(self, group: list[Series], has_alarms: bool) -> Engine:
        config = replace(self._config, alarms=has_alarms, target=tuple(own.name for own in group))
        if len(group) == 1:
            kind = group[0].kind if has_alarms else None
            config = replace(
                config, target=group[0].name, lags=(1,), kind=kind, unit=group[0].unit or None
            )
        return Engine.empty(config)

    def _feed(self, engine: Engine, group: list[Series], rows: Any) -> Iterator[tuple[Any, Array]]:
        if not self._config.time:  # so that events have the file's own rows
            rows = np.arange(rows[0] * (not engine.config.alarms), len(group[0].values))
        for start in range(0, len(rows), BLOCK_ROWS):
            part = rows[start : start + BLOCK_ROWS]
            times: Any = group[0].seconds[part]
            times = time_column(times, self._form.offsets(times))
            block = Table({_TIME: times} | {own.name: own.values[part] for own in group}, len(part))
            engine.study(block)
            yield part, engine.handle(block).batch.numbers


def _early_spike(series: Series, form: TimeForm, known: list[EventState]) -> list[EventState]:
    """A monitor cannot judge its first readings, but a gross fault there shows in hindsight."""
    rows = np.flatnonzero(~np.isnan(series.values))[:_KIND_ROWS]
    if len(rows) < 8 or series.kind == "counter":
        return []
    values, usual = series.values[rows], float(np.median(series.values[rows]))
    worst = int(np.argmax(np.abs(values[:_YOUNG_ROWS] - usual)))
    when, spread = float(series.seconds[rows[worst]]), np.ptp(np.delete(values, worst))
    if not 0 < 8 * spread < abs(values[worst] - usual) or any(own.start <= when for own in known):
        return []
    facts = {"cause": CAUSES.index("spike"), "start": when, "end": when, "lasting": False}
    facts |= {"peak": 100.0, "expected": usual, "observed": float(values[worst])}
    return [Narrator(None, series.name, series.unit, form, None).event(0, facts, True, when)]


def _is_plain(series: Series) -> bool:
    """One that mostly rests, as rainfall does, has no spread for the others to explain."""
    low, high = np.quantile(series.values[~np.isnan(series.values)][-_KIND_ROWS:], [0.1, 0.9])
    return series.kind in ("sample", "amount") and low < high


def _remove_codes(values: Array) -> dict[float, int]:
    """Such as -200 or 999.9, far from any real reading."""
    codes = {}
    for extreme in np.fmin, np.fmax:
        if (value := float(extreme.reduce(values))) != value or not has_code_form(value):
            continue
        is_code = values == value
        others = values[~is_code & ~np.isnan(values)]
        if len(others):
            low, high = np.quantile(others, [0.01, 0.99])
            is_far = (
                np.abs(others - value).min()
                > ((high - low) if value > 0 else (high - low) / 20)
                > 0
            )
        if is_code.sum() > _RARE_CODES and (not len(others) or is_far or abs(value) > _SURE_CODE):
            values[is_code], codes[value] = np.nan, int(is_code.sum())
    return codes


def _without_echoes(events: list[EventState]) -> Iterator[EventState]:
    """A gap in the logger is one silence, however many monitors missed its rows."""
    starts: set[float] = set()
    for event in events:
        if event.cause != "silent" or event.start not in starts:
            yield event
        if event.cause == "silent":
            starts.add(event.start)
