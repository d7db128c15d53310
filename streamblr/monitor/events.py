"""A monitor's log of events, and the sequence that users get of it."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .._types import Json
from ..checkpoint.states import EventState, Scores
from ..config.monitor import MonitorConfig
from ..detection.events import Event, EventUpdate, Narrator, show_event
from ..signals.signal import facts_of
from ..time.frames import frame_of
from ..time.stamps import WALL, TimeForm, as_datetimes
from ..time.zones import ZoneName
from ._loop import KeyState, Screening

MOST_EVENTS, _MOST_SHOWN = 10_000, 20
_TEXTS = "key", "cause", "message"


class EventLog:
    """The latest events, and all that are open. Nothing in it is ever handed out, only copies."""

    def __init__(self, config: MonitorConfig) -> None:
        self._config = config
        self._log: deque[EventState] = deque(maxlen=MOST_EVENTS)
        self.open: dict[tuple[str | None, int], EventState] = {}  # by key and slot
        self._noted: list[EventUpdate] = []

    def _narrator(self, state: KeyState, form: TimeForm, facts: Json) -> Narrator:
        target, zone = self._config.target_name, self._config.tz
        if (blamed := facts.get("subject", target)) != target:
            return Narrator(state.key, blamed, "", form, zone, is_of_several=True)
        screening = state.part(Screening)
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
    ) -> None:
        event = self._narrator(state, form, facts).event(slot, facts, is_over, now)
        self._noted.append(EventUpdate(row, event))

    def settle(self, scores: Scores) -> list[EventUpdate]:
        """Log and count what has been noted, in the rows' order."""
        if not self._noted:
            return []
        noted, self._noted, updates = self._noted, [], []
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
        older = (event for event in self.open.values() if id(event) not in logged)
        return list(map(copy, [*older, *self._log]))

    def load(self, events: Iterable[EventState]) -> None:
        for event in map(copy, events):
            event.signals = event.signals or self._config.targets[:1]
            self._log.append(event)
            if event.end is None:
                self.open[event.key, event.slot] = event


def _update(known: EventState, newer: EventState) -> None:
    for name in EventState.__struct_fields__:
        if name != "opened":
            setattr(known, name, getattr(newer, name))


class Frames(NamedTuple):
    """What a frame of events needs, to join to the latest frame of records."""

    library: str | None = None
    has_numbered_keys: bool = False

    @classmethod
    def like(cls, frame: Any, keys: Any) -> "Frames":
        library = "polars" if frame.implementation.is_polars() else None
        return cls(library, keys is not None and keys.dtype.is_numeric())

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
        from ..pages.rendering import counted, render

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
