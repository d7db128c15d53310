"""The keys and the watches whose notices people have turned off for a time."""

import time
from collections.abc import Collection
from typing import TypeAlias

import msgspec

from .database import Database, insert

Subject: TypeAlias = tuple[str, str | None]  # a watch and a key. With no key, the whole watch
_LONGEST = 3e8  # seconds, which stand for ever


class Mutes:
    """Each is on disk before it counts."""

    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.rows("SELECT subject, until FROM mutes")
        self._until = {msgspec.json.decode(subject, type=Subject): until for subject, until in rows}

    def set(self, subjects: Collection[Subject], seconds: float) -> None:
        """For less than no time, they are unmuted."""
        until = time.time() + min(seconds, _LONGEST)
        rows = [(msgspec.json.encode(subject), until) for subject in subjects]
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM mutes WHERE until < ?", [time.time()])
            insert(connection, "REPLACE INTO mutes", rows, [0])
        self._until |= dict.fromkeys(subjects, until)

    def until(self, watch: str, key: str | None) -> float | None:
        if not self._until:
            return None
        until = max(self._until.get((watch, key), 0), self._until.get((watch, None), 0))
        return until if until > time.time() else None

    def current(self) -> dict[Subject, float]:
        now = time.time()
        return {subject: until for subject, until in list(self._until.items()) if until > now}

    def take_ended(self) -> list[Subject]:
        now = time.time()
        ended = [subject for subject, until in list(self._until.items()) if until < now]
        for subject in ended:
            self._until.pop(subject, None)
        return ended
