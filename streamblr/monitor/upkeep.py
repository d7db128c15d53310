"""What becomes of a monitor's events between rows."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from ..checkpoint.states import EventState
from ..detection.events import FORECAST_SLOT, LIMIT_SLOT, STALL_SLOT, EventUpdate
from ._loop import Counts, Detector, KeyState, Machine, Watcher
from .components import ForecastAlarm
from .events import MARKED_FINE, EventLog, is_same
from .fleet import Fleet
from .stalls import Stalls

_MOST_REFRESHED = 500  # open events; refreshing more would slow the feed


def watcher_of(state: KeyState | None) -> Watcher | None:
    """The part that raises events from the key's readings."""
    return (state.part(Detector) or state.part(Machine)) if state else None


class EventUpkeep:
    """Keeps the log of events in step with the keys' models. The engine's lock must be held."""

    def __init__(self, log: EventLog, fleet: Fleet) -> None:
        self._log = log
        self._fleet = fleet
        self._stalls = Stalls(log)
        self._unrefreshed: list[tuple[str | None, int]] = []

    def review_excused(self, row: int) -> None:
        """Raise a suppressed event if it has outgrown the event that was marked as fine."""
        for key, slot in list(self._log.excused):
            self._log.excused.discard((key, slot))
            state = self._fleet.states.get(key)
            watcher = watcher_of(state)
            if not (state and watcher) or slot in (FORECAST_SLOT, STALL_SLOT):
                continue
            if watcher.is_open(slot) and (key, slot) not in self._log.open:
                facts = watcher.facts(slot)
                self._log.note(state, watcher.form, row, facts["end"], slot, facts, False)

    def raise_silences(self, awake_since: float, row: int, rows_have_times: bool) -> None:
        """By the wall clock. Time before `awake_since` does not count, since the source was not
        being read."""
        now = time.monotonic()
        for state in self._fleet.states.values():
            if watcher := watcher_of(state):
                watcher.wait(state, now - max(state.last_seen, awake_since))
                if not rows_have_times:
                    self._stalls.look(state, now, awake_since, row)

    def refreshed(self, unless_many: bool = False) -> list[EventUpdate]:
        """The open events, with their latest figures."""
        if unless_many and len(self._log.open) > _MOST_REFRESHED:
            return []
        return self._refresh(list(self._log.open))

    def refreshed_in_turn(self) -> list[EventUpdate]:
        """The same for the next few, so that any number of them is kept fresh."""
        self._unrefreshed = self._unrefreshed or list(self._log.open)
        turn = self._unrefreshed[:_MOST_REFRESHED]
        del self._unrefreshed[:_MOST_REFRESHED]
        return self._refresh([place for place in turn if place in self._log.open])

    def _refresh(self, places: list[tuple[str | None, int]]) -> list[EventUpdate]:
        for key, slot in places:
            state = self._fleet.states.get(key)
            if not state or slot == STALL_SLOT:
                continue
            tracker = state.part(ForecastAlarm) if slot == FORECAST_SLOT else watcher_of(state)
            facts = tracker and tracker.facts(slot)
            if facts and facts["cause"]:
                self._log.refresh(state, slot, facts)
        return [EventUpdate(None, replace(self._log.open[place])) for place in places]

    def close_orphans(self) -> list[EventUpdate]:
        """Close the open events that the models no longer track, as after relearning."""
        closed = []
        for (key, slot), event in list(self._log.open.items()):
            if not self._is_tracked(self._fleet.states.get(key), slot):
                closed += self._log.close(event, event.opened, "its settings have changed")
        return closed

    def _is_tracked(self, state: KeyState | None, slot: int) -> bool:
        if slot == STALL_SLOT or (state and state.is_parked):
            return True
        if slot == LIMIT_SLOT and not state:
            return self._fleet.overflow is not None
        if slot == FORECAST_SLOT:
            alarm = state and state.part(ForecastAlarm)
            return bool(alarm and alarm.facts(slot))
        watcher = watcher_of(state)
        return bool(watcher and watcher.is_open(slot))

    def excuse(self, events: Sequence[EventState]) -> list[EventUpdate]:
        """Mark the events as fine: close them, and suppress similar ones."""
        self._refresh([(e.key, e.slot) for e in events if (e.key, e.slot) in self._log.open])
        logged: dict[str | None, list[EventState]] = {event.key: [] for event in events}
        for known in self._log.of_keys(logged):
            logged[known.key].append(known)
        updates = []
        for event in events:
            # One that is older than the log still shows what is fine.
            known = next((e for e in logged[event.key] if is_same(e, event)), replace(event))
            if known is self._log.open.get((known.key, known.slot)):
                latest = self._fleet.states[known.key][Counts].seconds
                updates += self._log.close(known, latest, MARKED_FINE)
            known.answer = "fine"
            self._log.excuse(known)
        return updates

    def forget(self, key: str | None, now: float) -> list[EventUpdate]:
        """Close the key's events and drop its answers, because its part was replaced."""
        updates = []
        for event in self._log.of_keys({key}):
            updates += self._log.close(event, now, "the part was replaced")
        self._log.forget(key)
        return updates
