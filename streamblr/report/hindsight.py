"""The events of a file's first rows, judged by a monitor that has come to them from later ones."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from ..checkpoint.states import EventState
from ..detection.events import CAUSES
from ..detection.narrator import Narrator

BACKWARD_ROWS = 2000
_YOUNG_ROWS = 500  # after which the monitor that went forwards knows enough
_NEAR_ROWS = 5  # by which two accounts of one fault may differ
_LEAD_IN_ROWS = 64


class FirstRows:
    """The start of some signals, which is played backwards and then put into true time again."""

    def __init__(self, seconds: Array, readings: dict[str, Array]) -> None:
        self._seconds, self._readings = seconds, readings
        self._order = np.maximum.accumulate(seconds)
        self._lead_in = _LEAD_IN_ROWS if 3 < len(seconds) < _LEAD_IN_ROWS else 0
        self._young = len(seconds) if self._lead_in else min(_YOUNG_ROWS, len(seconds) // 2)

    def backwards(self) -> tuple[Array, dict[str, Array]]:
        """A file too short to learn from gets a lead-in, from all but its extreme readings."""
        seconds, count, rng = self._seconds, self._lead_in, np.random.default_rng(0)
        earlier = (
            seconds[0] - np.median(np.diff(seconds)) * np.arange(count, 0, -1) if count else []
        )
        columns = {}
        for name, values in self._readings.items():
            middle = np.sort(values)[1 : max(np.isfinite(values).sum() - 1, 2)]
            columns[name] = np.append(rng.choice(middle, count) if count else [], values[::-1])
        return np.append(earlier, (seconds[0] + seconds[-1] - seconds)[::-1]), columns

    def _row_at(self, seconds: float) -> int:
        return int(self._order.searchsorted(seconds - 1e-4))

    def faults(
        self, backward: list[EventState], narrator: Callable[[str], Narrator], counts_rows: bool
    ) -> list[EventState]:
        """The early ones among the events of `backwards`, in true time."""
        turn = self._seconds[0] + self._seconds[-1] + self._lead_in * counts_rows
        found = []
        # What drifts as it nears the first row is a machine that is warming up.
        for event in (event for event in backward if event.cause not in ("silent", "drift")):
            first, last = (
                self._row_at(turn - event.start - event.lasted),
                self._row_at(turn - event.start),
            )
            if last < self._young:
                name, rows = event.signals[0], slice(first, last + 1)
                values = self._readings[name][rows]
                found.append(_turned(event, self._seconds[rows], values, narrator(name)))
        return found

    def overrules(self, event: EventState, early: list[EventState]) -> bool:
        """For an early spike that later rows show to be ordinary, and for the gap that an early
        fault has left."""
        row = self._row_at(event.start)
        if event.cause == "silent":
            return any(abs(self._row_at(fault.start) - row) <= _NEAR_ROWS for fault in early)
        return event.cause == "spike" and row < self._young * 2 // 3


def without(faults: list[EventState], name: str, seconds: Array, values: Array) -> Array:
    for fault in (fault for fault in faults if name in fault.signals):
        is_during = (fault.start <= seconds) & (seconds <= fault.start + fault.lasted)
        values = np.where(is_during, np.nan, values)
    return values


def _turned(event: EventState, seconds: Array, values: Array, narrator: Narrator) -> EventState:
    facts = {name: getattr(event, name) for name in ("peak", "expected", "observed", "severity")}
    facts |= {"cause": CAUSES.index(event.cause), "signals": event.signals, "lasting": False}
    facts |= {"start": float(seconds[0]), "end": float(seconds[-1]), "size": event.size}
    facts["observed_at"] = float(seconds[np.argmax(values == event.observed)])
    facts["quantum"] = float(np.diff(np.unique(values[~np.isnan(values)])).min(initial=1))
    return narrator.event(event.slot, facts, True, facts["start"])
