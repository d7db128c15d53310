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


def _lead_in(rows: int) -> int:
    return _LEAD_IN_ROWS if 3 < rows < _LEAD_IN_ROWS else 0


def played_backwards(seconds: Array, readings: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """A file too short to learn from gets a lead-in, drawn from all but its extreme readings."""
    count, rng = _lead_in(len(seconds)), np.random.default_rng(0)
    earlier = seconds[0] - np.median(np.diff(seconds)) * np.arange(count, 0, -1) if count else []
    columns = {}
    for name, values in readings.items():
        middle = np.sort(values)[1 : max(np.isfinite(values).sum() - 1, 2)]
        columns[name] = np.append(rng.choice(middle, count) if count else [], values[::-1])
    return np.append(earlier, (seconds[0] + seconds[-1] - seconds)[::-1]), columns


def reconciled(
    forward: list[EventState],
    backward: list[EventState],
    seconds: Array,
    readings: dict[str, Array],
    narrator: Callable[[str], Narrator],
    counts_rows: bool,
) -> list[EventState]:
    """`backward` has the events of these rows in mirrored time. It adds the early faults that
    `forward` missed, and takes away early spikes that later rows show to be ordinary."""
    lead_in, order = _lead_in(len(seconds)), np.maximum.accumulate(seconds)
    young = len(seconds) if lead_in else min(_YOUNG_ROWS, len(seconds) // 2)

    def rows_of(start: float, end: float | None) -> tuple[int, int]:
        last = len(order) if end is None else order.searchsorted(end - 1e-4)
        return int(order.searchsorted(start - 1e-4)), int(last)

    def meet(one: tuple[int, int], other: tuple[int, int]) -> bool:
        return one[0] - _NEAR_ROWS <= other[1] and other[0] - _NEAR_ROWS <= one[1]

    turn = seconds[0] + seconds[-1] + lead_in * counts_rows
    faults = [e for e in backward if e.cause != "silent" and turn - e.start <= order[-1] + 1e-4]
    spans = [rows_of(turn - (e.start + e.lasted), turn - e.start) for e in faults]
    kept = []
    for event in forward:
        rows = rows_of(event.start, event.end)
        is_doubted = event.cause == "spike" and rows[0] < young * 2 // 3
        if not is_doubted or any(meet(rows, span) for span in spans):
            kept.append(event)
    told = [(rows_of(e.start, e.end), e.signals) for e in kept if e.cause != "silent"]
    for event, span in zip(faults, spans, strict=True):
        name = event.signals[0]
        is_told = any(name in signals and meet(span, rows) for rows, signals in told)
        # What drifts as it nears the first row is a machine that is warming up.
        if span[1] < young and not is_told and event.cause != "drift":
            rows = slice(span[0], span[1] + 1)
            kept.append(_turned(event, seconds[rows], readings[name][rows], narrator(name)))
    return kept


def _turned(event: EventState, seconds: Array, values: Array, narrator: Narrator) -> EventState:
    facts = {name: getattr(event, name) for name in ("peak", "expected", "observed", "severity")}
    facts |= {"cause": CAUSES.index(event.cause), "signals": event.signals, "lasting": False}
    facts |= {"start": float(seconds[0]), "end": float(seconds[-1]), "size": event.size}
    facts["observed_at"] = float(seconds[np.argmax(values == event.observed)])
    facts["quantum"] = float(np.diff(np.unique(values[~np.isnan(values)])).min(initial=1))
    return narrator.event(event.slot, facts, True, facts["start"])
