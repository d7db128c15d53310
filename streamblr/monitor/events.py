"""A monitor's log of events, and the sequence that users get of it."""

import math
from collections import deque
from collections.abc import Container, Iterable
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._text import counted
from .._types import Json
from ..checkpoint.states import EventState, Scores
from ..config.monitor import MonitorConfig
from ..detection.events import LIMIT_SLOT, SILENT_SLOT, Event, EventUpdate, show_event
from ..detection.narrator import Narrator
from ..signals.signal import facts_of
from ..time.frames import frame_of
from ..time.stamps import WALL, TimeForm, as_datetimes
from ..time.zones import ZoneName
from ._loop import KeyState

MOST_EVENTS, _MOST_SHOWN = 10_000, 20
MARKED_FINE = "it was marked as fine"
_MOST_ANSWERED = 50  # for each key
_LARGER = 1.5  # the ratio of sizes, and of lengths, that is still excused
_LONGEST_HISTORY = 3e8  # seconds. A time from before that is a clock that has been reset
_TEXTS = "key", "cause", "message"


class EventLog:
    """The latest events, and all that are open. Nothing in it is ever handed out, only copies."""

    def __init__(self, config: MonitorConfig) -> None:
        self._config = config
        self._log: deque[EventState] = deque(maxlen=MOST_EVENTS)
        self.open: dict[tuple[str | None, int], EventState] = {}  # by key and slot
        self.noted: list[EventUpdate] = []
        self._answered: dict[str | None, list[EventState]] = {}  # by key
        self.excused: set[tuple[str | None, int]] = set()  # ongoing events that are suppressed
        self.unwatched: tuple[float, ...] = ()
        self.history_end = -math.inf  # rows up to this time may be resent, and raise no event

    def _narrator(self, state: KeyState, form: TimeForm, facts: Json) -> Narrator:
        target, zone = self._config.target_name, self._config.tz
        if (blamed := facts.get("subject", target)) != target:
            return Narrator(state.key, blamed, "", form, zone, is_of_several=True)
        screening = state.screening
        is_count = facts_of(screening.signal, "").kind == "counter"
        return Narrator(state.key, target, screening.unit, form, zone, is_count)

    def note(
        self,
        state: KeyState,
        form: TimeForm,
        row: int,
        now: float,
        slot: int,
        facts: Json,
        is_over: bool,
    ) -> bool:
        """Returns whether it counts as an event."""
        event = self._narrator(state, form, facts).event(slot, facts, is_over, now)
        event.row = row
        place = event.key, slot
        self.excused.discard(place)
        if place not in self.open and not self._is_noted(place):
            if (
                event.cause == "silent"
                and row
                and any(event.start <= t < now for t in self.unwatched)
            ):
                return False
            is_old = self.history_end - _LONGEST_HISTORY < facts["end"] <= self.history_end
            answered = self._answered.get(event.key, ())
            for known in answered:  # it was still going on when it was said to be fine
                if (known.slot, known.start) == (slot, event.start) and known.cause != "spike":
                    known.lasted = max(known.lasted, event.lasted)
            if (row and is_old and slot != SILENT_SLOT) or any(
                _excuses(excused, event, facts["end"]) for excused in answered
            ):
                self.excused |= set() if is_over else {place}
                return False
        self.noted.append(EventUpdate(row, event))
        return True

    def _is_noted(self, place: tuple[str | None, int]) -> bool:
        if not (self._answered or self.unwatched):
            return True
        of_slot = [e for _, e, _ in self.noted[-1000:] if (e.key, e.slot) == place]
        return bool(of_slot) and of_slot[-1].end is None

    def of_keys(self, keys: Container[str | None]) -> list[EventState]:
        """Those in the log, and the older ones that are open or answered."""
        every = chain(self._log, self.open.values(), *self._answered.values())
        return list({id(event): event for event in every if event.key in keys}.values())

    def close(self, event: EventState, now: float, why: str) -> list[EventUpdate]:
        if self.open.pop((event.key, event.slot), None) is None:
            return []
        event.end, event.message = max(event.opened, now), f"{event.message}; {why}"
        return [EventUpdate(None, copy(event))]

    def excuse(self, event: EventState) -> None:
        """Suppress similar events from now on, unless they are much larger or last much longer."""
        event.answer = event.answer or "fine"
        answered = self._answered.setdefault(event.key, [])
        answered[:] = [
            *(other for other in answered[-_MOST_ANSWERED:] if other is not event),
            event,
        ]
        self.excused.add((event.key, event.slot))

    def unexcuse(self, event: EventState) -> None:
        """Take back that answer. If the fault goes on, the next review raises it."""
        answered = self._answered.get(event.key, [])
        for known in [known for known in answered if is_same(known, event)]:
            answered.remove(known)
            known.answer, known.message = "", without_fine_mark(known.message)

    def forget(self, key: str | None) -> None:
        for event in self._answered.pop(key, ()):
            event.answer = ""

    def settle(self, scores: Scores) -> list[EventUpdate]:
        """Log and count what has been noted, in the rows' order."""
        if not self.noted:
            return []
        noted, self.noted, updates = self.noted, [], []
        for row, event, _ in sorted(noted, key=lambda update: update.row or 0):
            place = event.key, event.slot
            if known := self.open.pop(place, None):
                scores.events[known.cause] = scores.events.get(known.cause, 1) - 1
                _update(known, event)
            else:
                self._log.append(event)
            scores.events[event.cause] = scores.events.get(event.cause, 0) + 1
            if event.end is None:
                self.open[place] = known or event
            updates.append(EventUpdate(row, copy(known or event), not known))
        scores.events = {cause: count for cause, count in scores.events.items() if count}
        return updates

    def refresh(self, state: KeyState, slot: int, facts: Json) -> None:
        """Give an open event its latest figures."""
        known = self.open[state.key, slot]
        _update(
            known, self._narrator(state, known.form, facts).event(slot, facts, False, known.opened)
        )

    def dump(self) -> list[EventState]:
        """Oldest first."""
        logged = set(map(id, self._log))
        kept = chain(*self._answered.values(), self.open.values())
        older = (event for event in kept if id(event) not in logged)
        return list(map(copy, [*older, *self._log]))

    def load(self, events: Iterable[EventState]) -> None:
        for event in map(copy, events):
            event.signals = event.signals or self._config.targets[:1]
            self._log.append(event)
            if event.end is None:
                self.open[event.key, event.slot] = event
            elif event.answer:
                self.excuse(event)


def without_fine_mark(message: str) -> str:
    return message.removesuffix(f"; {MARKED_FINE}")


def is_same(event: EventState, other: EventState) -> bool:
    """Whether they are one event, perhaps at two moments."""
    return (event.key, event.slot, event.opened) == (other.key, other.slot, other.opened)


def _excuses(known: EventState, event: EventState, latest: float) -> bool:
    if (known.slot, known.start) == (event.slot, event.start) and known.answer == "past":
        return event.slot != LIMIT_SLOT or latest <= (known.end or 0)  # unless it is still exceeded
    if known.answer != "fine" or known.signals[0] != event.signals[0]:
        return False
    if (known.cause == "silent") != (event.cause == "silent") or event.slot == LIMIT_SLOT:
        return False
    if event.cause == "stuck":
        is_alike = (known.cause, known.observed) == ("stuck", event.observed)
    else:
        ratio = event.size / (known.size or math.inf)
        is_alike = 0 < (abs(ratio) if "noise" in (known.cause, event.cause) else ratio) <= _LARGER
    is_brief = event.cause in ("spike", "silent")  # a silence's length is its size
    return is_alike and (is_brief or event.lasted <= _LARGER * known.lasted)


def _update(known: EventState, newer: EventState) -> None:
    for name in EventState.__struct_fields__:
        if name not in ("opened", "row"):
            setattr(known, name, getattr(newer, name))


class Frames(NamedTuple):
    """What a frame of events needs, to join to the latest frame of records."""

    library: str | None = None
    has_numbered_keys: bool = False

    @classmethod
    def like(cls, frame: Any, keys: Any) -> "Frames":
        library = "polars" if frame.implementation.is_polars() else None
        return cls(library, keys is not None and keys.dtype.is_numeric())

    def key_of(self, key: str | None) -> Any:
        return int(key) if self.has_numbered_keys and key and key.lstrip("-").isdigit() else key

    def of(self, columns: dict[str, Any], form: TimeForm) -> Any:
        with suppress(ValueError, OverflowError, TypeError):
            if self.has_numbered_keys:
                columns = columns | {"key": columns["key"].astype(np.int64)}
        return frame_of(columns, form, self.library)


class Events(list[Event]):
    """A list of events, oldest first."""

    def __init__(self, states: list[EventState], zone: ZoneName | None, frames: Frames) -> None:
        super().__init__(map(show_event, states))
        self._states, self._zone, self._frames = list(zip(self, states, strict=True)), zone, frames

    def _table(self) -> tuple[list[str], list[Any]]:
        rows = [(e.start, e.end or "open", e.cause, e.message) for e in self[-_MOST_SHOWN:]]
        return ["start", "end", "cause", "message"], rows

    def _repr_html_(self) -> str:
        from ..pages.rendering import render

        title = counted(len(self), "event") + f"; the last {_MOST_SHOWN}" * (
            len(self) > _MOST_SHOWN
        )
        return render("notebook.html", title=title, tables=[self._table()])

    def to_frame(self) -> Any:
        """A row for each, with real times. It is in polars if the monitor's latest frame was, or
        if pandas is not there."""
        known = {id(event): state for event, state in self._states}
        states = [known[id(event)] for event in self]
        form, columns = states[-1].form if states else WALL, {}
        for name in Event.__struct_fields__:
            values = [getattr(state, name) for state in states]
            if name == "signals":
                columns[name] = np.fromiter(map(list, values), object, len(values))
                continue
            columns[name] = np.array(values, object if name in _TEXTS else float)
            if name in ("start", "end", "opened") and form.has_dates:
                columns[name] = as_datetimes(columns[name])
        return self._frames.of(columns, form._replace(zone=self._zone or form.zone))
