"""One event for one fault, however many of a device's monitors have seen it."""

import math

from msgspec.structs import replace

from ..checkpoint.states import EventState
from ..detection.events import LIMIT_SLOT

_NEAR_STEPS = 2.5


def joined(events: list[EventState], interval: float, counters: set[str]) -> list[EventState]:
    """Silences, or freezes, that begin and end together become one that names all their signals."""
    near = _NEAR_STEPS * interval
    kept: list[EventState] = []
    # A run of text says more than the silence that it leaves.
    for event in sorted(
        events, key=lambda event: (event.slot != LIMIT_SLOT, event.cause == "spike")
    ):
        is_same = (
            _catches_up if event.cause == "spike" and event.signals[0] in counters else _coincide
        )
        place = next((k for k, other in enumerate(kept) if is_same(event, other, near)), None)
        if place is None:
            kept.append(event)
        elif more := [name for name in event.signals if name not in kept[place].signals]:
            first = kept[place]
            message = f"{first.message}; the same for {', '.join(more[:3])}"
            kept[place] = replace(first, signals=(*first.signals, *more), message=message)
    return kept


def _end(event: EventState) -> float:
    return math.inf if event.end is None else event.end


def _coincide(one: EventState, other: EventState, near: float) -> bool:
    if one.cause not in ("silent", "stuck"):
        return False
    is_near = math.isclose(_end(one), _end(other), abs_tol=near, rel_tol=0)
    return one.cause == other.cause and is_near and abs(one.start - other.start) <= near


def _catches_up(event: EventState, freeze: EventState, near: float) -> bool:
    """A counter leaps when its logger comes back."""
    is_of_logger = freeze.cause == "stuck" and len(freeze.signals) > 1
    return is_of_logger and 0 < event.start - _end(freeze) <= near
