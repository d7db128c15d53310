"""An event, as users and sinks get it."""

from typing import NamedTuple

import msgspec

from ..checkpoint.states import EventState

# By the kernel's numbers.
CAUSES = None, "spike", "shift", "drift", "noise", "stuck", "silent", "limit", "forecast"
SILENT_SLOT, LIMIT_SLOT, FORECAST_SLOT, STALL_SLOT = 1, 2, 3, 4  # as in series.h
NOW_NORMAL = "; this is now taken as normal"


class Event(msgspec.Struct):
    """One fault. Its times are as records show them. For rows with no time, they are row numbers.

    Attributes
    ----------
    key
        The device, or None.
    cause
        "spike", "shift", "drift", "noise", "stuck", "silent", "limit" or "forecast".
    start, end
        Its first and last strange rows. `end` is None while it is open.
    opened
        The row that raised it.
    peak
        Its highest score. For a forecast, its highest probability.
    expected, observed
        What the reading should have been, and what it was.
    signals
        The columns to blame, worst first.
    severity
        How bad it is, on one scale for all signals and causes. A fault of ten times the largest
        ordinary error has about 1, and a hundred times about 2. A long one has somewhat more.
    message
        All of this in a sentence.
    """

    key: str | None
    cause: str
    start: str | float
    end: str | float | None  # None while it is open
    peak: float
    expected: float
    observed: float
    message: str
    opened: str | float | None = None  # the time of the row that raised it
    signals: list[str] = []  # the columns to blame, worst first
    severity: float = 0.0


def show_event(state: EventState) -> Event:
    show = int if state.form.kind == "rows" else state.form.show
    start, end = show(state.start), None if state.end is None else show(state.end)
    figures = state.peak, state.expected, state.observed, state.message, show(state.opened)
    return Event(state.key, state.cause, start, end, *figures, list(state.signals), state.severity)


class EventUpdate(NamedTuple):
    """An event has opened, closed, or been found to have another cause."""

    row: int | None  # None if only its figures are newer
    state: EventState
    is_new: bool = False  # it is the event's first


def grade_of(severity: float) -> str:
    """How a page colours it."""
    return "grave" if severity >= 1.5 else "clear" if severity >= 0.8 else "mild"
