"""What people have said of notices: the events that they know of, and the keys that are muted."""

import time

import msgspec

from ..checkpoint.states import EventState
from .outbox import Outbox

_LONGEST = 3e8  # seconds, which stand for ever


class Marks:
    """Each lasts until a time, and is on disk before it counts."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        with outbox.transaction() as database:
            rows = database.execute("SELECT subject, until FROM marks").fetchall()
        self._until = {tuple(msgspec.json.decode(subject)): until for subject, until in rows}

    def _put(self, subject: tuple[object, ...], until: float) -> None:
        with self._outbox.transaction() as database:
            database.execute("DELETE FROM marks WHERE until < ?", [time.time()])
            database.execute(
                "REPLACE INTO marks VALUES (?, ?)", [msgspec.json.encode(subject), until]
            )
        self._until[subject] = until

    def mute(self, watch: str, key: str | None, seconds: float) -> None:
        """With no key, the whole watch."""
        self._put((watch, key), time.time() + min(seconds, _LONGEST))

    def muted_until(self, watch: str, key: str | None) -> float | None:
        until = max(self._until.get((watch, own), 0) for own in (key, None))
        return until if until > time.time() else None

    def take_ended_mutes(self) -> list[tuple[str, str | None]]:
        now = time.time()
        ended = [own for own, until in list(self._until.items()) if until < now and len(own) == 2]
        for subject in ended:
            self._until.pop(subject, None)
        return ended

    def acknowledge(self, watch: str, event: EventState) -> None:
        self._put((watch, event.key, event.slot, event.opened), time.time() + _LONGEST)

    def is_known(self, watch: str, event: EventState) -> bool:
        return (watch, event.key, event.slot, event.opened) in self._until
