"""Every key's state, within the limits on keys and memory."""

import math
import pickle
import sqlite3
import threading
import time
from collections.abc import Sequence
from typing import Any, TypeVar

from .._errors import Phrase
from .._text import label
from ..checkpoint.model import MODEL, ModelState
from ..checkpoint.states import KeyCheckpoint
from ..io.formats.block import Problem
from ..io.formats.labels import distinct_key, join_key, key_identity, key_text, plain_key, quoted
from ..io.formats.names import listed
from ..signals.signal import SIGNAL
from ._loop import Component, Counts, KeyState, Overflow
from .results import Shortage
from .shared import Shared

MAX_KEY = 200
# When memory runs short, the models of keys that have been idle this long go to disk.
IDLE_SECONDS = 3600.0
_SEARCH_SECONDS = 60.0
_Part = TypeVar("_Part", bound=Component)
_LONG_KEY = Problem(f"a key longer than {MAX_KEY} characters")


class Fleet:
    """Finds each row's key, makes the new ones, and counts the memory that they take."""

    def __init__(self, shared: Shared, components: Sequence[type[Component]]) -> None:
        self._shared, self._config = shared, shared.config
        self._kinds = [kind for kind in components if kind.is_wanted(shared.config)]
        self.states: dict[str | None, KeyState] = {}  # by key as records show it, in order
        self.by_text: dict[str | None, KeyState] = {}  # as rows spell it
        self._by_identity: dict[str | None, KeyState] = {}
        # Keys with held values but no target yet. They have no model, and count for no limit.
        self.candidates: dict[str | None, KeyState] = {}
        self.memory, self._searched = 0, -math.inf
        self.snapshot: Any = None  # one that is being taken
        self._parking = _Parking()
        self.overflow = Overflow(shared) if shared.config.has_limits else None
        self.shortage: Shortage | None = None  # the latest
        self.new_key_bytes = self._new(None, None).size()
        self._too_many = Problem(
            f"more than {self._config.max_keys:,} keys", Phrase("check {key}, or raise {max_keys}")
        )
        self.too_large = Problem(
            f"the models need more than {self._config.max_memory / 1e6:,.0f} MB",
            Phrase("check {key} and {categories}, or raise {max_memory}"),
        )

    def _new(self, key: str | None, text: str | None) -> KeyState:
        return KeyState(key, text, [kind(self._shared) for kind in self._kinds])

    def is_limit(self, problem: Problem) -> bool:
        return problem in (self._too_many, self.too_large)

    def find(self, key: str | None, has_target: bool) -> tuple[KeyState | None, Problem | None]:
        """The state for a row's key, or why there is none. A new key gets a model only once a row
        has a target."""
        config = self._config
        if key is None and config.key:
            return None, None
        shown = plain_key(key) if key and len(config.key) > 1 else key
        if len(shown or "") > MAX_KEY:
            return None, _LONG_KEY
        identity = key and key_identity(key)
        state = self.by_text.get(key) or self._by_identity.get(identity) or self._claim(key, shown)
        if state:
            if len(self.by_text) < 4 * len(self.states):
                self.by_text[key] = state
            problem = self.wake(state)
            return None if problem else state, problem
        if not self._shared.learns:
            return None, Problem("no model for the key", quoted(shown or ""))
        state, problem = self.candidates.pop(identity, None) or self._new(shown, key), None
        if state.key in self.states:
            state.key = distinct_key(key or "", self.states)
        if has_target:
            problem = (
                self._short_of(self._too_many) if len(self.states) >= config.max_keys else None
            )
            if not (problem := problem or self.make_room(state.size(), state)):
                self._enter(state)
                return state, None
        if config.hold:
            self.candidates[identity] = state
            if len(self.candidates) > max(config.max_keys, 1000):
                del self.candidates[next(iter(self.candidates))]
        return None if problem else state, problem

    def unserved(self, key: str | None) -> tuple[str | None, KeyState | None]:
        """For a row's key that there is no room for: as records show it, and any parked state."""
        if parked := self.by_text.get(key) or self._by_identity.get(key and key_identity(key)):
            return parked.key, parked
        return plain_key(key) if key and len(self._config.key) > 1 else key, None

    def known(self, key: Any) -> KeyState:
        """For a key as records show it, or as its parts."""
        parts = list(map(label, key)) if isinstance(key, tuple | list) else None
        text = join_key(parts) if parts else key_text(key)
        if key is None and len(self.states) == 1:
            return next(iter(self.states.values()))
        if found := self.states.get(text) or self._by_identity.get(text and key_identity(text)):
            return found
        if not self.states:
            raise ValueError("there is no reading to forecast from")
        if not self._config.key:
            raise ValueError(f"the monitor has no keys, so leave out the key {key!r}")
        asked = "say which key" if key is None else f"there is no key {key!r}"
        raise ValueError(
            f"{asked}; the keys are {listed([str(key_name) for key_name in self.states])}"
        )

    def _claim(self, key: str | None, shown: str | None) -> KeyState | None:
        """Match a row's key to a saved key whose parts are unknown. The saved key a/b/c could be
        (a, b/c) or (a/b, c), and goes to whichever arrives first."""
        state = self.states.get(shown)
        if not key or not state or state.text is not None:
            return None
        state.text = key
        self._enter(state)
        return state

    def _enter(self, state: KeyState) -> None:
        self.states[state.key] = state
        if (text := state.text) or not self._config.key:
            self.by_text[text] = state
            self._by_identity.setdefault(text and key_identity(text), state)
        self.recount(state)

    def add(self, saved: KeyCheckpoint) -> None:
        """Restore a saved key. If that passes the memory limit, its models are parked on disk."""
        key, columns = key_text(saved.key), len(self._config.key)
        is_clear = columns < 2 or (key or "").count("/") < columns
        state = self._new(key, saved.text or (key if is_clear else None))
        for part in state.parts:
            if part.name in saved.parts:
                part.load(saved.parts[part.name])
        if SIGNAL not in saved.parts:  # its model was saved alone
            state.screening.load(ModelState(SIGNAL, {}))
        if not saved.parts.keys() & {MODEL, Counts.name}:
            self.candidates[state.text and key_identity(state.text)] = state
            return
        self._enter(state)
        if self.memory > self._config.max_memory:
            self._park(state)

    def renew(self, state: KeyState) -> None:
        """The key starts afresh."""
        self.before_change(state)
        self.memory, new = self.memory - state.counted, self._new(state.key, state.text)
        for known in self.by_text, self._by_identity:
            known.update({name: new for name, holder in known.items() if holder is state})
        self._enter(new)

    def saved(self, state: KeyState, place: int) -> KeyCheckpoint:
        parts = self._parking.get(state) if state.is_parked else {}
        parts |= {part.name: saved for part in state.parts if part and (saved := part.state())}
        return KeyCheckpoint(state.key, parts, state.text, place)

    def part(self, state: KeyState, kind: type[_Part]) -> _Part:
        """The key's component of this kind. If parked, it is read from disk and stays parked."""
        if (part := state.part(kind)) is None:
            part = kind(self._shared)
            if saved := self._parking.get(state).get(kind.name):
                part.load(saved)
        return part

    def recount(self, state: KeyState) -> None:
        """Update the memory count, even past the limit. Only `make_room` enforces the limit."""
        self.memory += (size := state.size()) - state.counted
        state.counted = size

    def make_room(self, more: int, wanting: KeyState) -> Problem | None:
        if self.memory + more > self._config.max_memory:
            self._park_idle(more, wanting)
        is_full = self.memory + more > self._config.max_memory
        return self._short_of(self.too_large) if is_full else None

    def _short_of(self, limit: Problem) -> Problem:
        self.shortage = Shortage(limit.reason(), time.monotonic())
        return limit

    def _park_idle(self, needed: int, wanting: KeyState) -> None:
        now = time.monotonic()
        if now - self._searched < min(_SEARCH_SECONDS, IDLE_SECONDS):
            return
        for state in sorted(self.states.values(), key=lambda state: state.last_seen):
            # Free 10% extra, so that the next new key needs no search.
            if self.memory + needed <= 0.9 * self._config.max_memory:
                return
            if now - state.last_seen < IDLE_SECONDS:
                break
            if not state.is_parked and state is not wanting:
                self._park(state)
        self._searched = now

    def _park(self, state: KeyState) -> None:
        self.before_change(state)
        leaving = [part for part in state.parts if part.may_park]
        self._parking.put(state, {part.name: saved for part in leaving if (saved := part.state())})
        state.parts, state.is_parked = [None if p in leaving else p for p in state.parts], True
        self.recount(state)

    def wake(self, state: KeyState) -> Problem | None:
        if not state.is_parked:
            return None
        parts = [self.part(state, kind) for kind in self._kinds]
        if problem := self.make_room(KeyState(None, None, parts).size() - state.counted, state):
            return problem
        self.before_change(state)
        state.parts, state.is_parked = parts, False
        self.recount(state)
        return None

    def before_change(self, state: KeyState) -> None:
        """A thread that is saving the monitor must never read a key while it changes."""
        if snapshot := self.snapshot:
            snapshot.copy(state)


class _Parking:
    """Components in a temporary database, which a saving thread reads too."""

    def __init__(self) -> None:
        self._database: Any = None
        self._lock = threading.Lock()

    def put(self, state: KeyState, parts: dict[str, ModelState]) -> None:
        plain = {name: part._replace(fields=dict(part.fields)) for name, part in parts.items()}
        with self._lock:
            if not self._database:
                self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                self._database.execute("CREATE TABLE parked (id INTEGER PRIMARY KEY, parts BLOB)")
            self._database.execute(
                "REPLACE INTO parked VALUES (?, ?)", [id(state), pickle.dumps(plain)]
            )

    def get(self, state: KeyState) -> dict[str, ModelState]:
        with self._lock:
            found = self._database.execute("SELECT parts FROM parked WHERE id = ?", [id(state)])
            parts: dict[str, ModelState] = pickle.loads(found.fetchone()[0])
        return parts
