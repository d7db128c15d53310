"""The store's readings: each watch's latest, and an excerpt of older ones for each event.

A watch's keys are dealt among a few shelves. A write then adds one row for each shelf, however many
keys there are, and a chart reads only its key's shelf.
"""

import math
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ..._types import Array
from ...io.formats.readings import Readings
from ...io.records import RecordBatch
from .database import Database, insert
from .events import EventTable, StoredEvent
from .rows import StoredRows, decoded, in_order, joined

# In bytes for each watch: of its latest readings, and of the excerpts.
MOST_LATEST, MOST_EXCERPTS = 64_000_000, 32_000_000
_SHELVES = 64
_ROW_BYTES = 100  # that SQLite adds to a chunk, with its index
_PRUNED_SHARE = 1 / 16
_CHART_BYTES = 2_000_000  # that one chart reads
_LONGEST_EXCERPT = 600
_DUE_BYTES = 2_000_000
_MOST_UNWRITTEN = 32_000_000  # as when the disk is full. Older ones are then let go


@lru_cache(1 << 16)
def _shelf_of(key: str | None) -> int:
    return zlib.crc32((key or "").encode()) % _SHELVES


class _Unwritten:
    """A watch's readings since its last write. The feed only appends to them."""

    def __init__(self) -> None:
        self.batches: list[tuple[RecordBatch, Array, Any, list[str]]] = []
        self.rows: list[StoredRows] = []
        self.size = 0


class ReadingTable:
    """Readings wait in memory for the next write. Questions are answered from both places."""

    def __init__(self, database: Database, events: EventTable) -> None:
        self._database, self._events = database, events
        self._lock, self._gathering = threading.Lock(), threading.Lock()
        self._unwritten: dict[str, _Unwritten] = {}
        self._sizes: dict[tuple[str, bool], int] = {}  # by watch, and whether they are excerpts

    def add(self, watch: str, batch: RecordBatch, readings: Readings, names: list[str]) -> None:
        """It never touches the disk, so it cannot hold up a feed."""
        with self._lock:
            waiting = self._unwritten.get(watch) or self._unwritten.setdefault(watch, _Unwritten())
            waiting.batches.append((batch, readings.values, readings.labels, names))
            waiting.size += batch.numbers.nbytes + readings.values.nbytes

    def due(self) -> list[str]:
        """The watches that have too much in memory to wait for their next save."""
        with self._lock:
            return [
                watch for watch, waiting in self._unwritten.items() if waiting.size > _DUE_BYTES
            ]

    def unwritten(self, watch: str) -> list[StoredRows]:
        with self._gathering:
            with self._lock:
                waiting = self._unwritten.setdefault(watch, _Unwritten())
                batches, waiting.batches = waiting.batches, []
            waiting.rows += joined(StoredRows.of_batch(*batch) for batch in batches)
            while sum(rows.numbers.nbytes for rows in waiting.rows[1:]) > _MOST_UNWRITTEN:
                del waiting.rows[0]
            return list(waiting.rows)

    def write(self, connection: sqlite3.Connection, watch: str, parts: list[StoredRows]) -> None:
        chunks = []
        for rows in joined(parts):
            shelves = np.fromiter(map(_shelf_of, rows.keys.tolist()), np.uint8, len(rows.keys))
            order = np.argsort(shelves, kind="stable")
            for places in np.split(order, np.flatnonzero(np.diff(shelves[order])) + 1):
                chunks.append((int(shelves[places[0]]), rows.taken(places)))
        self._insert(connection, watch, False, chunks)

    def written(self, watch: str, parts: list[StoredRows]) -> None:
        done = set(map(id, parts))
        with self._gathering, self._lock:
            waiting = self._unwritten[watch]
            waiting.rows = [rows for rows in waiting.rows if id(rows) not in done]
            waiting.size = sum(batch[0].numbers.nbytes for batch in waiting.batches)

    def _size(self, watch: str, of_excerpts: bool) -> int:
        if (watch, of_excerpts) not in self._sizes:
            query = "SELECT total(size) FROM readings WHERE watch = ? AND is_excerpt = ?"
            self._sizes[watch, of_excerpts] = int(
                self._database.rows(query, watch, of_excerpts)[0][0]
            )
        return self._sizes[watch, of_excerpts]

    def _insert(
        self,
        connection: sqlite3.Connection,
        watch: str,
        are_excerpts: bool,
        chunks: list[tuple[int, StoredRows]],
    ) -> None:
        """An excerpt's shelf is its event's id."""
        table, size = [], self._size(watch, are_excerpts)
        for shelf, rows in chunks:
            body, places = rows.encoded(), rows.places
            span = float(places.min()), float(places.max())
            table.append((None, watch, are_excerpts, shelf, *span, len(body) + _ROW_BYTES, body))
            size += len(body) + _ROW_BYTES
        insert(connection, "INSERT INTO readings", table, [7])
        self._sizes[watch, are_excerpts] = size

    def prune(self, watch: str, most: int | None = None) -> None:
        """Let go of the oldest beyond so many bytes, but for what the events' charts show."""
        most = MOST_LATEST if most is None else most
        with self._database.transaction() as connection:
            if self._size(watch, False) > most:
                oldest = self._oldest(watch, False, most)
                for rows in decoded(self._database.bodies(f"SELECT body {_UP_TO}", *oldest)):
                    self._insert(connection, watch, True, list(self._excerpts(watch, rows)))
                self._delete(connection, oldest)
        with self._database.transaction() as connection:
            if self._size(watch, True) > MOST_EXCERPTS:
                self._delete(connection, self._oldest(watch, True, MOST_EXCERPTS))

    def _oldest(self, watch: str, of_excerpts: bool, most: int) -> tuple[str, bool, int]:
        """The values for `_UP_TO` that leave somewhat under so many bytes."""
        query = (
            "SELECT max(id) FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS later FROM "
            "readings WHERE watch = ? AND is_excerpt = ?) WHERE later > ?"
        )
        ((last,),) = self._database.rows(query, watch, of_excerpts, most * (1 - _PRUNED_SHARE))
        return watch, of_excerpts, last or 0

    def _delete(self, connection: sqlite3.Connection, oldest: tuple[str, bool, int]) -> None:
        connection.execute(f"DELETE {_UP_TO}", oldest)
        del self._sizes[oldest[:2]]

    def _excerpts(self, watch: str, rows: StoredRows) -> Iterator[tuple[int, StoredRows]]:
        places = rows.places
        events = self._events.between(watch, float(places.min()), float(places.max()))
        by_key: dict[str | None, list[int]] = {event.state.key: [] for event in events}
        for row, key in enumerate(rows.keys.tolist() if events else ()):
            if key in by_key:
                by_key[key].append(row)
        arrays = {key: np.array(found, int) for key, found in by_key.items()}
        for event in events:
            found = arrays[event.state.key]
            is_shown = _within(places[found], event.onset()) | _within(
                places[found], event.ending()
            )
            if is_shown.any():
                # The interval may have been a guess, so those nearest to its ends are chosen.
                ends = event.state.opened, event.state.end or event.state.opened
                found = found[is_shown]
                distances = np.abs(places[found, None] - ends).min(axis=1)
                yield event.id, rows.taken(np.sort(found[distances.argsort()[:_LONGEST_EXCERPT]]))

    def clear(self, watch: str) -> None:
        """The watch starts afresh."""
        with self._gathering, self._lock:
            self._unwritten[watch] = _Unwritten()
        self.prune(watch, most=0)

    # Questions.

    def _on_shelf(
        self, watch: str, are_excerpts: bool, shelf: int, span: tuple[float, float]
    ) -> list[bytes]:
        """The latest chunks that touch the span."""
        query = (
            "SELECT body FROM readings WHERE id IN (SELECT id FROM (SELECT id, sum(size) OVER "
            "(ORDER BY id DESC) - size AS later FROM readings WHERE watch = ? AND is_excerpt = ? "
            "AND shelf = ? AND last >= ? AND first <= ?) WHERE later < ?)"
        )
        return self._database.bodies(query, watch, are_excerpts, shelf, *span, _CHART_BYTES)

    def _of_key(
        self, key: str | None, bodies: list[bytes], unwritten: list[StoredRows]
    ) -> list[StoredRows]:
        parts = (rows.taken(rows.keys == key) for rows in [*decoded(bodies), *unwritten])
        return in_order(joined(parts))

    def latest(self, watch: str, key: str | None) -> list[StoredRows]:
        unwritten = self.unwritten(watch)  # first, or some could be in neither
        bodies = self._on_shelf(watch, False, _shelf_of(key), (-math.inf, math.inf))
        return self._of_key(key, bodies, unwritten)

    def around(self, event: StoredEvent) -> list[StoredRows]:
        watch, key, unwritten = event.watch, event.state.key, self.unwritten(event.watch)
        bodies = self._on_shelf(watch, False, _shelf_of(key), event.window())
        if event.onset()[1] < event.window()[1]:
            bodies += self._on_shelf(watch, False, _shelf_of(key), event.onset())
        bodies += self._on_shelf(watch, True, event.id, event.window())
        parts = self._of_key(key, list(dict.fromkeys(bodies)), unwritten)
        return [rows.taken(_within(rows.places, event.window())) for rows in parts]

    def up_to(self, watch: str, last_row: int, *only_key: str | None) -> list[StoredRows]:
        """All that it has for learning again, of all keys or of one."""
        unwritten, parts = self.unwritten(watch), list[StoredRows]()
        query = "SELECT body FROM readings WHERE watch = ? AND is_excerpt = 0 AND shelf = ?"
        for shelf in map(_shelf_of, only_key) if only_key else range(_SHELVES):
            parts += decoded(self._database.bodies(query, watch, shelf))
        parts.sort(key=lambda rows: (len(rows.names), rows.names, rows.bands.shape))
        parts = [rows.taken(rows.row_numbers <= last_row) for rows in joined(parts + unwritten)]
        return in_order(
            [rows.taken(rows.keys == only_key[0]) for rows in parts] if only_key else parts
        )


_UP_TO = "FROM readings WHERE watch = ? AND is_excerpt = ? AND id <= ?"


def _within(places: Array, span: tuple[float, float]) -> Any:
    return (span[0] <= places) & (places <= span[1])
