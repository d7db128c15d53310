"""A report's events as its first screen shows them: on a timeline, and with repeats grouped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._text import counted
from ..charts.axis import TimeAxis
from ..checkpoint.states import EventState
from ..detection.events import grade_of
from ..detection.narrator import Narrator
from .findings import Findings
from .watching import Series

_MOST_LANES, _LANE_CELLS = 8, 400
# A burst is so many widths outside the band, and is so many rows from the next.
_FAR_WIDTHS, _BURST_ROWS = 3, 24


class Listed(NamedTuple):
    """An event in words. `chart` is the number of the one that shows it, or 0."""

    subject: str
    sentence: str
    cause: str
    lasted: str
    severity: str
    grade: str
    start: float
    end: float
    chart: int


class EventGroup(NamedTuple):
    """Events of one signal, with one cause and one direction."""

    rank: int
    worst: Listed
    events: list[Listed]  # in the order of time
    repeats: str


class Mark(NamedTuple):
    """In percent of the timeline."""

    left: float
    width: float
    event: Listed


class Lane(NamedTuple):
    title: str
    marks: list[Mark]


def blames(event: EventState, series: Series) -> bool:
    """A silence is of all its signals, and any other event is of its first."""
    blamed = event.signals if event.cause == "silent" else event.signals[:1]
    return event.key == series.key and series.name in blamed


def unraised_bursts(series: Series, events: Sequence[EventState]) -> int:
    """The alarms take what a signal often does for normal, but its reader may not."""
    if series.band is None or np.isnan(series.band).all():
        return 0
    lower, upper = series.band
    rows = np.flatnonzero(np.fmax(lower, -upper) > _FAR_WIDTHS * np.nanmedian(upper - lower))
    bursts = np.split(rows, np.flatnonzero(np.diff(rows) > _BURST_ROWS) + 1) if len(rows) else []
    spans = [(e.start, np.inf if e.end is None else e.end) for e in events if e.key == series.key]
    starts, ends = np.reshape(spans, (-1, 2)).T
    # The onset of a fault, and the return from it, are part of its event.
    edges = ([burst[0] - _BURST_ROWS, burst[-1] + _BURST_ROWS] for burst in bursts)
    times = (series.seconds.take(rows, mode="clip") for rows in edges)
    return sum(not ((starts <= last) & (first <= ends)).any() for first, last in times)


def told(event: EventState) -> str:
    return f"{event.key}: " * (event.key is not None) + event.message


class EventList:
    """The events of a file, as its report lists them and lays them out in time."""

    def __init__(self, findings: Findings, axis: TimeAxis) -> None:
        self._findings, self._axis = findings, axis
        devices = findings.recording.devices
        self.first = float(min(device.seconds[0] for device in devices))
        self.last = float(max(device.seconds[-1] for device in devices))
        self._ends = {device.key: float(device.seconds[-1]) for device in devices}
        self._span = Narrator(None, "", "", axis.form, None).span
        self._listed = list(map(self._in_words, findings.events))
        kinds = [(e.key, e.signals[0], e.cause, _direction(e)) for e in findings.events]
        ranks = {kind: rank for rank, kind in enumerate(dict.fromkeys(kinds), 1)}
        self.ranks = [ranks[kind] for kind in kinds]  # of each event's group

    def _in_words(self, event: EventState) -> Listed:
        if event.end is None:
            lasted = ", and still going"
        elif self._axis.form.kind == "rows":
            lasted = f", {counted(int(event.end - event.start) + 1, 'row')}"
        else:
            lasted = f", {self._span(event.end - event.start)}" * (event.end > event.start)
        charted = enumerate(self._findings.charted, 1)
        is_of_all = event.cause == "silent" and len(event.signals) > 1
        name = "several signals" if is_of_all else event.signals[0]
        return Listed(
            subject=f"{event.key}: " * (event.key is not None) + name,
            sentence=f"{told(event)}.",
            cause=event.cause.capitalize(),
            lasted=lasted,
            severity=f"{event.severity:.1f}",
            grade=grade_of(event.severity),
            start=float(event.start),
            end=self._ends[event.key] if event.end is None else float(event.end),
            chart=next((number for number, (series, _) in charted if blames(event, series)), 0),
        )

    def groups(self, most: int) -> list[EventGroup]:
        """Of so many of the worst events, worst first."""
        members: dict[int, list[Listed]] = {}
        for rank, event in zip(self.ranks[:most], self._listed, strict=False):
            members.setdefault(rank, []).append(event)
        return [self._group(rank, events) for rank, events in members.items()]

    def _group(self, rank: int, events: list[Listed]) -> EventGroup:
        in_order = sorted(events, key=lambda event: event.start)
        first, last = (self._axis.in_words(in_order[k].start) for k in (0, -1))
        repeats = f"The worst of {len(events):,} like it, from {first} to {last}"
        return EventGroup(rank, events[0], in_order, repeats)

    def lanes(self) -> list[Lane]:
        """One for each of the signals with the worst events, and one for all the others."""
        subjects = list(dict.fromkeys(event.subject for event in self._listed))
        shown = subjects if len(subjects) <= _MOST_LANES else subjects[: _MOST_LANES - 1]
        by_subject: dict[str | None, list[Listed]] = {subject: [] for subject in shown}
        for event in self._listed:
            by_subject.setdefault(event.subject if event.subject in shown else None, []).append(
                event
            )
        others = counted(len(subjects) - len(shown), "other signal")
        return [Lane(name or others, self._marks(events)) for name, events in by_subject.items()]

    def _marks(self, events: Sequence[Listed]) -> list[Mark]:
        """The worst come last, so that they lie on top. One that would be hidden is left out."""
        marks, is_covered = [], np.zeros(_LANE_CELLS + 1, bool)
        for event in events:
            shares = (np.array([event.start, event.end]) - self.first) / (
                self.last - self.first or 1
            )
            left, right = shares.clip(0, 1).tolist()
            cells = slice(round(left * _LANE_CELLS), round(right * _LANE_CELLS) + 1)
            if not is_covered[cells].all():
                is_covered[cells] = True
                marks.append(Mark(round(100 * left, 2), round(100 * (right - left), 2), event))
        return marks[::-1]


def _direction(event: EventState) -> bool:
    return event.cause in ("spike", "shift", "drift") and event.observed > event.expected
