"""Events on their way to people and brokers. They wait on disk, each receiver at its own place.

After a crash, the rows since the last save raise their events again. The outbox knows them, and
takes none twice.
"""

import sqlite3
import threading
from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ..checkpoint.migrations.upgrades import upgrade_outbox
from ..checkpoint.model import VERSION, check_version
from ..detection.events import SILENT_SLOT, Event, EventUpdate, show_event

# Delivered notices are remembered until this many later ones have come, and a save has followed.
_REMEMBERED = 20_000
_TABLES = """
CREATE TABLE IF NOT EXISTS notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, watch TEXT, identity BLOB, body BLOB,
    UNIQUE (watch, identity)
);
CREATE INDEX IF NOT EXISTS in_order ON notices (watch, id);
CREATE TABLE IF NOT EXISTS places (
    receiver TEXT, watch TEXT, delivered INTEGER, PRIMARY KEY (receiver, watch)
);
"""
_WAITING = "places p JOIN notices n ON n.watch = p.watch AND n.id > p.delivered"


class Notice(msgspec.Struct):
    """An event has opened or is over. With no event, `message` is about the watch itself."""

    watch: str
    message: str
    event: Event | None = None
    is_new: bool = True


class Outbox:
    """The notices of all jobs, and how far each receiver has got.

    Adding never touches the disk, so it cannot hold up a feed.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._added: deque[tuple[object, Notice]] = deque()
        self._database = sqlite3.connect(path, check_same_thread=False)
        with self._transaction() as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            check_version(version or VERSION, str(path))
            upgrade_outbox(database, version)
            database.executescript(f"{_TABLES} PRAGMA user_version = {VERSION};")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            raise OSError(f"{self._path}: {error}") from None

    def add_events(self, watch: str, updates: Sequence[EventUpdate]) -> None:
        for row, state, is_new in updates:
            if is_new or state.end is not None:
                event, slot = show_event(state), state.slot
                # Either the clock or the next row may raise a silence.
                when = event.start if slot == SILENT_SLOT else row
                identity = event.key, slot, when, event.end is None
                self._added.append((identity, Notice(watch, event.message, event, is_new)))

    def add_message(self, watch: str, message: str, is_new: bool = True) -> None:
        self._added.append((None, Notice(watch, message, None, is_new)))

    def flush(self) -> None:
        """What has been added is on disk when this returns."""
        with self._transaction() as database:
            encode, added = msgspec.json.encode, list(self._added)
            rows = [(n.watch, identity and encode(identity), encode(n)) for identity, n in added]
            database.executemany("INSERT OR IGNORE INTO notices VALUES (NULL, ?, ?, ?)", rows)
            database.commit()
            for _ in added:
                self._added.popleft()

    def address(self, watch: str, receivers: Sequence[str]) -> None:
        """These are the watch's receivers from now on. Each is a kind, a colon and a name. One
        that replaces another of its kind, as a corrected address does, gets what waited."""
        self.flush()
        with self._transaction() as database:
            query = "SELECT receiver, delivered FROM places WHERE watch = ?"
            places = dict(database.execute(query, [watch]))
            latest = database.execute("SELECT coalesce(max(id), 0) FROM notices").fetchone()[0]
            database.execute("DELETE FROM places WHERE watch = ?", [watch])
            for receiver in receivers:
                kind = receiver.partition(":")[0]
                left = (places[r] for r in places.keys() - receivers if r.startswith(f"{kind}:"))
                place = places.get(receiver, min(left, default=latest))
                database.execute("INSERT INTO places VALUES (?, ?, ?)", [receiver, watch, place])

    def drop_watches(self, kept: Container[str], in_use: Container[str]) -> dict[str, int]:
        """Other watches keep only the receivers in use. Returns how many notices each loses."""
        self.flush()
        before = self.counts_by_watch()
        with self._transaction() as database:
            places = database.execute("SELECT receiver, watch FROM places").fetchall()
            gone = [place for place in places if not (place[0] in in_use or place[1] in kept)]
            database.executemany("DELETE FROM places WHERE receiver = ? AND watch = ?", gone)
        left = self.counts_by_watch()
        return {watch: before[watch] for _, watch in gone if watch in before.keys() - left}

    def forget(self, watch: str) -> None:
        """It starts afresh, so its events are new even if they look like old ones."""
        with self._transaction() as database:
            database.execute("UPDATE notices SET identity = NULL WHERE watch = ?", [watch])

    def waiting(self, receiver: str, most: int) -> dict[int, Notice]:
        """The oldest, by number."""
        self.flush()
        with self._transaction() as database:
            query = f"SELECT id, body FROM {_WAITING} WHERE receiver = ? ORDER BY id LIMIT ?"
            rows = database.execute(query, [receiver, most]).fetchall()
        return {number: msgspec.json.decode(body, type=Notice) for number, body in rows}

    def count_for(self, receiver: str) -> int:
        self.flush()
        with self._transaction() as database:
            query = f"SELECT count(*) FROM {_WAITING} WHERE receiver = ?"
            return int(database.execute(query, [receiver]).fetchone()[0])

    def counts_by_watch(self) -> dict[str, int]:
        """Of the notices that some receiver lacks."""
        with self._transaction() as database:
            query = f"SELECT p.watch, count(DISTINCT id) FROM {_WAITING} GROUP BY p.watch"
            return dict(database.execute(query))

    def delivered(self, receiver: str, number: int) -> None:
        with self._transaction() as database:
            query = "UPDATE places SET delivered = max(delivered, ?) WHERE receiver = ?"
            database.execute(query, [number, receiver])

    def prune(self, watch: str) -> None:
        """As the watch is saved."""
        with self._transaction() as database:
            database.execute(
                "DELETE FROM notices WHERE watch = ?1 AND id <= (SELECT max(id) - ?2 FROM notices) "
                "AND id <= coalesce((SELECT min(delivered) FROM places WHERE watch = ?1), id)",
                [watch, _REMEMBERED],
            )
