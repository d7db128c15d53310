"""A monitor's events: those that its keys' detectors raise, and those that forecasts do."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .._kernel.series import DetectorCore
from ..checkpoint.model import Json
from ..detection.events import CAUSES, Event, Wording
from ..forecasting.times import shown_form
from ..time.durations import DAY, open_ended
from ._loop import FORECAST_SLOT, LIMIT_SLOT, SILENT_SLOT, Series
from .fleet import Fleet
from .records import Scores
from .spec import Spec

MOST_EVENTS, _MOST_REFRESHED = 10_000, 500
# A forecast event opens at the first chance of passing a limit, and closes at the second.
_LIKELY, _UNLIKELY = 0.5, 0.2
_FORECAST_PATHS, _FORECASTS_A_HORIZON = 200, 24


class Change(NamedTuple):
    """An event has opened, closed, or been found to have another cause."""

    row: int | None  # None if only its figures are newer
    slot: int  # a key has at most one open event in each
    event: Event
    is_new: bool = False  # it is the event's first


class Alarms:
    def __init__(self, spec: Spec, fleet: Fleet) -> None:
        self._spec, self._fleet = spec, fleet
        self._limits = open_ended((spec.below, spec.above))
        self._log: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._open: dict[tuple[str | None, int], Event] = {}
        self._foreseen: dict[str | None, Json] = {}  # the facts of open forecast events
        self._changes: list[Change] = []

    def new_detector(self) -> DetectorCore:
        detector = DetectorCore()
        period = self._spec.seasons[0] if self._spec.seasons else DAY
        detector._configure(period, self._spec.event_rate, *self._limits)
        return detector

    def _wording(self, series: Series) -> Wording:
        spec = self._spec
        unit = series.history.unit_of(spec.target)
        return Wording(series.key, spec.target, unit, shown_form(series.last_time), spec.tz)

    def note(self, series: Series, slot: int, facts: Json, is_over: bool, row: int) -> None:
        self._changes.append(Change(row, slot, self._wording(series).event(facts, is_over)))

    def settle(self, scores: Scores) -> list[Change]:
        """Log and count what has been noted, in the rows' order."""
        changes, self._changes = sorted(self._changes, key=lambda change: change.row or 0), []
        for k, (_, slot, event, _) in enumerate(changes):
            place = event.key, slot
            if known := self._open.pop(place, None):
                scores.events[known.cause] = scores.events.get(known.cause, 1) - 1
                _copy(event, known)
            else:
                self._log.append(known := msgspec.structs.replace(event))
                changes[k] = changes[k]._replace(is_new=True)
            scores.events[event.cause] = scores.events.get(event.cause, 0) + 1
            if event.end is None:
                self._open[place] = known
        if changes:
            scores.events = {cause: count for cause, count in scores.events.items() if count}
        return changes

    def still_open(self) -> list[Change]:
        """With their latest figures."""
        for (key, slot), event in list(self._open.items()):
            series = self._fleet.series[key]
            facts = self._foreseen[key] if slot == FORECAST_SLOT else series.detector._event(slot)
            _copy(self._wording(series).event(facts, False), event)
        return [Change(None, slot, event) for (_, slot), event in self._open.items()]

    def latest(self) -> list[Event]:
        """Oldest first, as they were when last brought up to date."""
        return list(self._log)

    def wait(self, now: float, awake_since: float) -> None:
        """Raise the silences that the clock shows. Time that was not spent listening is none."""
        for series in self._fleet.series.values():
            waited = now - max(series.last_seen, awake_since)
            if isinstance(series.last_time, str) and series.detector._wait(waited):
                self.note(series, SILENT_SLOT, series.detector._event(SILENT_SLOT), False, 0)

    def foresee(self, series: Series, stamp: float, row: int) -> bool:
        """After a step's first row. Returns whether a forecast event opens."""
        own, (low, high) = series.forecaster, self._limits
        # A limit that has been passed is no forecast, and a young forecaster's fan is all doubt.
        is_passed = bool(series.detector._event(LIMIT_SLOT)["cause"])
        known = self._foreseen.get(series.key)
        if not own or not own.is_seasoned() or own.step() % -(-own.length // _FORECASTS_A_HORIZON):
            return False
        chance, facts = 0.0, known
        if not is_passed and not own.misfit():
            forecast = own.forecast(own.length, None)
            lower, upper = forecast.interval(0.99)
            if lower.min() < low or upper.max() > high:
                paths = forecast.sample(_FORECAST_PATHS, seed=0)
                above, below = paths > high, paths < low
                crossed = np.logical_or.accumulate(above | below, axis=1).mean(axis=0)
                chance = float(crossed[-1])
        if chance >= _LIKELY and not known:
            is_above = above.any(axis=1).sum() >= below.any(axis=1).sum()
            extreme = np.median(paths.max(axis=1) if is_above else paths.min(axis=1))
            lead = int(np.argmax(crossed >= _LIKELY)) + 1
            ahead = own.starts(lead, 1)[0] - own.starts(0, 1)[0]
            facts = self._foreseen[series.key] = {
                "cause": CAUSES.index("forecast"),
                "start": stamp,
                "peak": 0.0,
                "expected": high if is_above else low,
                "observed": float(extreme),
                "lasting": False,
                "chance": chance,
                "by": stamp + float(ahead),
            }
        if not facts:
            return False
        facts["end"], facts["peak"] = stamp, max(facts["peak"], chance)
        if is_over := chance < _UNLIKELY:
            del self._foreseen[series.key]
        if is_over or not known:
            self.note(series, FORECAST_SLOT, facts, is_over, row)
        return not known

    def refreshed(self) -> list[Change]:
        """`still_open`, unless there are so many that a feed would feel it."""
        return self.still_open() if len(self._open) <= _MOST_REFRESHED else []

    def dump(self) -> Json:
        self.refreshed()
        slots = {id(event): slot for (_, slot), event in self._open.items()}
        logged = set(map(id, self._log))
        events = [*(event for event in self._open.values() if id(event) not in logged), *self._log]
        return {
            "events": [[slots.get(id(event)), msgspec.to_builtins(event)] for event in events],
            "foreseen": [[key, dict(facts)] for key, facts in self._foreseen.items()],
        }

    def load(self, saved: Json) -> None:
        for slot, fields in saved.get("events", ()):
            self._log.append(event := Event(**fields))
            if slot is not None:
                self._open[event.key, int(slot)] = event
        self._foreseen = {key: dict(facts) for key, facts in saved.get("foreseen", ())}


def _copy(source: Event, target: Any) -> None:
    for name in Event.__struct_fields__:
        setattr(target, name, getattr(source, name))
