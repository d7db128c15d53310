"""The store's events, open and ended, with what people have answered."""

import hashlib
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from ..._text import printable
from ...checkpoint.states import EventState
from ...detection.events import SILENT_SLOT
from ...monitor.events import without_fine_mark
from .database import Database, as_json, insert

MOST_ENDED = 50_000  # of each watch
# In sampling intervals: what a chart shows before and after an event, and of a long one's onset.
_BEFORE, _AFTER, _ONSET = 60, 30, 240

Answered: TypeAlias = Literal["", "ack", "fine"]


class StoredEvent(msgspec.Struct, frozen=True):
    """Its times are by the wall clock, unlike those of its `state`."""

    id: int
    watch: str
    life: int  # how many times the watch had started afresh
    state: EventState
    interval: float  # between its key's readings
    as_of: int  # the watch's last row, when it was so
    raised: float
    changed: float  # when it was raised, or else when it ended
    answer: Answered = ""
    is_superseded: bool = False  # its fault was raised anew, so the next write deletes it

    @property
    def is_open(self) -> bool:
        return self.state.end is None

    @property
    def words(self) -> str:
        """What a search goes by. The message has the key."""
        return printable(f"{self.watch} {self.state.cause} {self.state.message}").casefold()

    def window(self) -> tuple[float, float]:
        """Of the readings that its chart shows."""
        first, end = self.onset()[0], self.state.end
        return first, math.inf if end is None else end + _AFTER * self.interval

    def onset(self) -> tuple[float, float]:
        """The part of that window in which it was raised."""
        state, reach = self.state, _ONSET * self.interval
        is_silence = state.cause == "silent"
        first = state.start if is_silence else max(state.start, state.opened - reach)
        last = min(math.inf if state.end is None else state.end, state.opened + reach)
        return first - _BEFORE * self.interval, last + _AFTER * self.interval

    def ending(self) -> tuple[float, float]:
        """The part in which it ended, which is empty until then."""
        last = self.window()[1]
        return last - 2 * _AFTER * self.interval, last


OpenEvents: TypeAlias = dict[str | None, dict[int, StoredEvent]]  # by key, and then by id

_decode = msgspec.msgpack.Decoder(StoredEvent).decode


class EventTable:
    """The open events are also in memory, as are changes that have yet to be written.

    After a crash, the rows since the last save raise their events again. Those have the same ids,
    and change nothing until the rows have caught up with what was stored.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.RLock()
        self._lives: dict[str, int] = dict(database.rows("SELECT watch, life FROM watches"))
        self._new_lives: dict[str, int] = {}
        self._unwritten: dict[int, StoredEvent] = {}
        self._open: dict[str, OpenEvents] = {}
        self._current: dict[int, StoredEvent] = {}  # open, or ended after the watch's saved row
        for event in self._read("is_open"):
            self._hold(event)

    def _read(self, condition: str, *values: object) -> list[StoredEvent]:
        query = f"SELECT body FROM events WHERE {condition}"
        return list(map(_decode, self._database.bodies(query, *values)))

    def _hold(self, event: StoredEvent) -> None:
        """A key's dict is replaced and never changed, so other threads may read it."""
        by_key, key = self._open.setdefault(event.watch, {}), event.state.key
        events = by_key.get(key, {}) | {event.id: event}
        if not event.is_open:
            del events[event.id]
        if events:
            by_key[key] = events
        else:
            by_key.pop(key, None)
        self._current[event.id] = event

    def _put(self, event: StoredEvent) -> None:
        self._hold(event)
        self._unwritten[event.id] = event

    # What a watch tells it.

    def knows(self, watch: str) -> bool:
        return watch in self._lives

    def begin_life(self, watch: str) -> None:
        """The watch starts afresh, so its rows are numbered from 1 again."""
        with self._lock:
            self.close_lost(watch, lambda _: True, "its watch started afresh")
            self._lives[watch] = self._new_lives[watch] = self._lives.get(watch, 0) + 1

    def resume(self, watch: str, last_row: int) -> None:
        """The watch goes on from this row."""
        condition = "watch = ? AND NOT is_open AND life = ? AND as_of >= ?"
        with self._lock:
            for event in self._read(condition, watch, self._lives[watch], last_row):
                self._current.setdefault(event.id, event)

    def id_of(self, watch: str, state: EventState) -> int:
        """It fits a JavaScript number. Either the clock or the next row may raise a silence."""
        when = (state.start,) if state.slot == SILENT_SLOT else (state.opened, state.row)
        identity = watch, self._lives[watch], state.key, state.slot, *map(float, when)
        return int.from_bytes(hashlib.sha256(msgspec.json.encode(identity)).digest()[:8]) >> 11

    def note(
        self,
        watch: str,
        states: Iterable[EventState],
        as_of: int,
        interval_of: Callable[[EventState], float],
        now: float | None = None,
    ) -> None:
        now = time.time() if now is None else now
        for state in states:
            number = self.id_of(watch, state)
            interval = interval_of(state)
            with self._lock:
                if not (known := self._current.get(number)):
                    life = self._lives[watch]
                    self._put(StoredEvent(number, watch, life, state, interval, as_of, now, now))
                elif as_of >= known.as_of and state != known.state:
                    changed = known.changed if known.is_open == (state.end is None) else now
                    fresh = {"interval": interval, "as_of": as_of, "changed": changed}
                    self._put(replace(known, state=state, **fresh))

    def close_lost(self, watch: str, is_lost: Callable[[StoredEvent], bool], why: str) -> None:
        """Close open events that the watch no longer tracks."""
        for event in self.all_open([watch]):
            if is_lost(event):
                state = event.state
                end = max(state.opened, state.start + state.lasted)
                state = replace(state, end=end, message=f"{state.message}; {why}")
                with self._lock:
                    self._put(replace(event, state=state, changed=time.time()))

    def answer(self, events: Iterable[StoredEvent], answer: Answered) -> None:
        with self._lock:
            for event in events:
                self._put(replace(self._current.get(event.id, event), answer=answer))

    def take_back_fine(self, events: Iterable[StoredEvent]) -> None:
        for event in events:
            self._take_back_fine(event)

    def _take_back_fine(self, event: StoredEvent) -> None:
        """If its fault goes on, that has just been raised again, and takes its place."""
        with self._lock:
            event = self._current.get(event.id, event)
            state = event.state
            is_superseded = any(
                other.state.slot == state.slot and other.state.start <= (state.end or math.inf)
                for other in self.open_of(event.watch).get(state.key, {}).values()
            )
            state = replace(state, message=without_fine_mark(state.message))
            self._put(replace(event, state=state, answer="", is_superseded=is_superseded))

    # Writing.

    def unwritten(self) -> tuple[dict[str, int], list[StoredEvent]]:
        with self._lock:
            return dict(self._new_lives), list(self._unwritten.values())

    def write(
        self, connection: sqlite3.Connection, lives: Mapping[str, int], events: list[StoredEvent]
    ) -> None:
        insert(connection, "REPLACE INTO watches", list(lives.items()), ())
        insert(connection, "REPLACE INTO events", list(map(_row_of, events)), [11])
        superseded = [[event.id] for event in events if event.is_superseded]
        connection.executemany("DELETE FROM events WHERE id = ?", superseded)

    def written(self, lives: Mapping[str, int], events: list[StoredEvent]) -> None:
        with self._lock:
            for watch, life in lives.items():
                if self._new_lives.get(watch) == life:
                    del self._new_lives[watch]
            for event in events:
                if self._unwritten.get(event.id) is event:
                    del self._unwritten[event.id]

    def prune(self, watch: str, saved_row: int) -> None:
        """The watch will not go back before this row."""
        with self._lock:
            settled = [
                number
                for number, event in self._current.items()
                if event.watch == watch and not event.is_open and number not in self._unwritten
                if event.as_of < saved_row or event.life != self._lives[watch]
            ]
            for number in settled:
                del self._current[number]
        if settled:
            with self._database.transaction() as connection:
                connection.execute(
                    "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE watch = ? AND "
                    "is_open = 0 ORDER BY changed DESC LIMIT -1 OFFSET ?)",
                    [watch, MOST_ENDED],
                )

    # Questions.

    def open_of(self, watch: str) -> OpenEvents:
        """The feed changes it, so take a list of it before a loop."""
        return self._open.get(watch, {})

    def all_open(self, watches: Iterable[str]) -> list[StoredEvent]:
        by_key = (events for watch in watches for events in list(self.open_of(watch).values()))
        return [event for events in by_key for event in events.values()]

    def find(self, ids: Sequence[int]) -> list[StoredEvent]:
        found = {number: event for number in ids if (event := self._current.get(number))}
        if others := [number for number in ids if number not in found]:
            stored = self._read("id IN (SELECT value FROM json_each(?))", as_json(others))
            found |= {event.id: event for event in stored}
        return [found[number] for number in dict.fromkeys(ids) if number in found]

    def ended(
        self, watches: Collection[str], since: float, words: Sequence[str], skip: int, most: int
    ) -> tuple[list[StoredEvent], int]:
        """So many of those that have each word, worst first; and how many there are."""
        condition = "watch IN (SELECT value FROM json_each(?)) AND is_open = 0 AND changed >= ?"
        condition += " AND instr(words, ?)" * len(words)
        values = as_json(list(watches)), since, *words
        ((count,),) = self._database.rows(f"SELECT count(*) FROM events WHERE {condition}", *values)
        chosen = f"SELECT id FROM events WHERE {condition} ORDER BY severity DESC, changed DESC, id"
        events = self._read(f"id IN ({chosen} LIMIT ? OFFSET ?)", *values, most, skip)
        events.sort(key=lambda event: (-event.state.severity, -event.changed, event.id))
        return events, count

    def of_key(self, watch: str, key: str | None, most: int) -> list[StoredEvent]:
        """The open ones, and then the latest."""
        condition = "watch = ? AND key = ? AND NOT is_open ORDER BY changed DESC, last DESC LIMIT ?"
        ended = self._read(condition, watch, printable(key or ""), most)
        ended.sort(key=lambda event: (-event.changed, -event.state.start))
        still_open = self.open_of(watch).get(key, {})
        return [*still_open.values(), *(event for event in ended if event.id not in still_open)]

    def between(self, watch: str, first: float, last: float) -> list[StoredEvent]:
        """Those whose charts show any of this time."""
        return self._read("watch = ? AND first <= ? AND (is_open OR last >= ?)", watch, last, first)


def _row_of(event: StoredEvent) -> tuple[object, ...]:
    state = event.state
    return (
        *(event.id, event.watch, printable(state.key or ""), event.is_open, state.severity),
        *(event.changed, event.life, event.as_of, *event.window()),
        event.words,
        msgspec.msgpack.encode(event),
    )
