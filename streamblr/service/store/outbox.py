"""Events waiting to be sent to people and brokers, kept on disk with each receiver's position.

After a crash, the rows since the last save raise their events again. The outbox recognises those
events, and does not add them twice.
"""

from collections import deque
from collections.abc import Callable, Container, Sequence
from contextlib import suppress

import msgspec

from ..._log import log
from ...detection.events import SILENT_SLOT, Event, EventUpdate, show_event
from .database import Database, as_json, insert

# Delivered notices are remembered until this many later ones have come, and a save has followed.
_REMEMBERED = 20_000
MOST_WAITING = 200_000  # of each watch, for a receiver that stays down
_WAITING = "places p JOIN notices n ON n.watch = p.watch AND n.id > p.delivered"


class Notice(msgspec.Struct):
    """An event has opened or is over. With no event, `message` is about the watch itself."""

    watch: str
    message: str
    event: Event | None = None
    is_new: bool = True
    is_muted: bool = False  # so it goes only to brokers
    is_reminder: bool = False  # so it goes only to people
    told: list[str] = []  # the receivers that had it before it could be written


class Outbox:
    """The notices of all jobs, and how far each receiver has got.

    Adding never touches the disk, so it cannot hold up a feed.
    """

    def __init__(self, database: Database) -> None:
        self.transaction = database.transaction
        self._added: deque[tuple[object, Notice]] = deque()
        self._places: dict[str, int] = {}  # that a full disk may have kept from the database
        self._watches: dict[str, Sequence[str]] = {}  # with their receivers

    def add_events(
        self,
        watch: str,
        updates: Sequence[EventUpdate],
        is_muted: Callable[[str | None], object] = lambda _: False,
    ) -> None:
        for row, state, is_new in updates:
            if is_new or state.end is not None:
                event, slot = show_event(state), state.slot
                # Either the clock or the next row may raise a silence.
                when = event.start if slot == SILENT_SLOT or not row else row
                identity = event.key, slot, when, event.end is None
                self._added.append(
                    (
                        identity,
                        Notice(watch, event.message, event, is_new, bool(is_muted(event.key))),
                    )
                )

    def add_message(self, watch: str, message: str, is_new: bool = True) -> None:
        self._added.append((None, Notice(watch, message, None, is_new)))

    def add_reminder(self, watch: str, event: Event) -> None:
        self._added.append((None, Notice(watch, event.message, event, is_reminder=True)))

    def unwritten(self, receiver: str) -> list[Notice]:
        """The receiver's notices that are only in memory, as when the disk is full. After sending
        them, the caller adds the receiver to each notice's `told`."""
        waiting = (n for _, n in list(self._added) if receiver in self._watches.get(n.watch, ()))
        return [notice for notice in waiting if receiver not in notice.told]

    def flush(self) -> None:
        """What has been added is on disk when this returns."""
        if not self._added:
            return
        with self.transaction() as database:
            encode, added = msgspec.json.encode, list(self._added)
            rows = [(n.watch, identity and encode(identity), encode(n)) for identity, n in added]
            insert(database, "INSERT OR IGNORE INTO notices (watch, identity, body)", rows, [1, 2])
            database.commit()
            for _ in added:
                self._added.popleft()

    def address(self, watch: str, receivers: Sequence[str]) -> None:
        """These are the watch's receivers from now on. Each is a kind, a colon and a name. One
        that replaces another of its kind, as a corrected address does, gets what waited."""
        self._watches[watch] = receivers
        self.flush()
        with self.transaction() as database:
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
        """For watches that are not `kept`, drop the receivers that are not `in_use`. Returns how
        many notices each watch loses."""
        self.flush()
        before = self.counts_by_watch()
        with self.transaction() as database:
            places = database.execute("SELECT receiver, watch FROM places").fetchall()
            gone = [place for place in places if not (place[0] in in_use or place[1] in kept)]
            database.executemany("DELETE FROM places WHERE receiver = ? AND watch = ?", gone)
        left = self.counts_by_watch()
        return {watch: before[watch] for _, watch in gone if watch in before.keys() - left}

    def forget(self, watch: str) -> None:
        """It starts afresh, so its events are new even if they look like old ones."""
        with self.transaction() as database:
            database.execute("UPDATE notices SET identity = NULL WHERE watch = ?", [watch])

    def waiting(self, receiver: str, most: int) -> dict[int, Notice]:
        """The oldest, by number."""
        with suppress(OSError):
            self.flush()
        with self.transaction() as database:
            query = (
                f"SELECT id, body FROM {_WAITING} WHERE receiver = ? AND id > ? ORDER BY id LIMIT ?"
            )
            rows = database.execute(
                query, [receiver, self._places.get(receiver, 0), most]
            ).fetchall()
        return {number: msgspec.json.decode(body, type=Notice) for number, body in rows}

    def count_for(self, receiver: str) -> int:
        with suppress(OSError):
            self.flush()
        with self.transaction() as database:
            query = f"SELECT count(*) FROM {_WAITING} WHERE receiver = ? AND id > ?"
            count = database.execute(query, [receiver, self._places.get(receiver, 0)]).fetchone()[0]
        return int(count) + len(self.unwritten(receiver))

    def counts_by_watch(self) -> dict[str, int]:
        """Of the notices that some receiver lacks."""
        with self.transaction() as database:
            query = f"SELECT p.watch, count(DISTINCT id) FROM {_WAITING} GROUP BY p.watch"
            return dict(database.execute(query))

    def delivered(self, receiver: str, number: int) -> None:
        self._places[receiver] = number
        with suppress(OSError), self.transaction() as database:
            query = "UPDATE places SET delivered = max(delivered, ?) WHERE receiver = ?"
            database.execute(query, [number, receiver])

    def prune(self, watch: str) -> None:
        """As the watch is saved."""
        with self.transaction() as database:
            database.execute(
                "DELETE FROM notices WHERE watch = ?1 AND id <= (SELECT max(id) - ?2 FROM notices) "
                "AND id <= coalesce((SELECT min(delivered) FROM places WHERE watch = ?1), id)",
                [watch, _REMEMBERED],
            )
            dropped = database.execute(
                "DELETE FROM notices WHERE watch = ?1 AND id <= "
                "(SELECT id FROM notices WHERE watch = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
                [watch, MOST_WAITING],
            ).rowcount
        if dropped:
            log.info(f"over {MOST_WAITING:,} notices of {watch} wait, so {dropped:,} are dropped")

    def note_retained(self, broker: str, watch: str, topics: Sequence[str]) -> None:
        with suppress(OSError), self.transaction() as database:
            rows = [(broker, watch, topic) for topic in topics]
            insert(database, "REPLACE INTO retained", rows, ())

    def retained(self) -> list[tuple[str, str]]:
        """Each `publish` address that has messages retained, with their watch."""
        with self.transaction() as database:
            return database.execute("SELECT DISTINCT broker, watch FROM retained").fetchall()

    def retained_topics(self, broker: str, watch: str) -> list[str]:
        with self.transaction() as database:
            query = "SELECT json_group_array(topic) FROM retained WHERE broker = ? AND watch = ?"
            topics = database.execute(query, [broker, watch]).fetchone()[0]
        return msgspec.json.decode(topics, type=list[str])

    def forget_retained(self, broker: str, watch: str, topics: Sequence[str]) -> None:
        with self.transaction() as database:
            database.execute(
                "DELETE FROM retained WHERE broker = ? AND watch = ? AND topic IN "
                "(SELECT value FROM json_each(?))",
                [broker, watch, as_json(topics)],
            )
