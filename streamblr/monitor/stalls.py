"""Silences on an open pipe whose rows have no times. Only the clock can show them."""

import math
from dataclasses import dataclass

from .._types import Json
from ..detection.events import CAUSES, STALL_SLOT
from ..time.stamps import ROWS
from ._loop import Counts, KeyState
from .events import EventLog

_FEWEST_ROWS, _FEWEST_ARRIVALS = 10, 2
_LONGEST_WAITS, _USUAL_WAITS = 4, 10


@dataclass
class _Pace:
    """As far as the clock has seen it."""

    first: float
    rows_before: int
    latest: float
    arrivals: int = 0
    longest: float = 0.0


class Stalls:
    def __init__(self, events: EventLog) -> None:
        self._events, self._paces = events, dict[str | None, _Pace]()

    def look(self, state: KeyState, now: float, awake_since: float, row: int) -> None:
        """`now` is by the same clock as the key's `last_seen`. `row` is the latest of any key."""
        rows, seen = state[Counts].learned, state.last_seen
        if seen < 0:
            return
        pace = self._paces.setdefault(state.key, _Pace(seen, rows, seen))
        known, is_back = self._events.open.get((state.key, STALL_SLOT)), seen > pace.latest
        if known and (is_back or not pace.arrivals):
            waited = max(seen - pace.latest, known.observed)
            self._note(state, row, _facts(known.start, row, known.expected, waited), True)
        if is_back:
            pace.arrivals, pace.longest = pace.arrivals + 1, max(pace.longest, seen - pace.latest)
            pace.latest = seen
        elif not known and pace.arrivals >= _FEWEST_ARRIVALS and rows > _FEWEST_ROWS:
            usual = (seen - pace.first) / max(rows - pace.rows_before, 1)
            if now - max(seen, awake_since) > max(
                _LONGEST_WAITS * pace.longest, _USUAL_WAITS * usual
            ):
                self._note(state, row, _facts(row, row, usual, now - seen), False)

    def _note(self, state: KeyState, row: int, facts: Json, is_over: bool) -> None:
        self._events.note(state, ROWS, 0, row, STALL_SLOT, facts, is_over)


def _facts(start: float, end: float, usual: float, waited: float) -> Json:
    times = {"start": start, "end": end, "expected": usual, "observed": waited}
    severity = math.log10(1 + math.sqrt(waited / (usual or waited) / _USUAL_WAITS * _LONGEST_WAITS))
    sizes = {"peak": 9.21, "size": waited, "severity": severity}
    return times | sizes | {"cause": CAUSES.index("silent"), "lasting": False}
