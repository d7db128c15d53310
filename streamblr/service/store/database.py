"""The store's connections.

Python lets go of the GIL for each step of a statement, and a busy feed then keeps it for a
millisecond. So many rows go in, and come out, in a single step.
"""

import errno
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

TABLES = """
CREATE TABLE IF NOT EXISTS watches (watch TEXT PRIMARY KEY, life INTEGER);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, watch TEXT, key TEXT, is_open INTEGER, severity REAL, changed REAL,
    life INTEGER, as_of INTEGER, first REAL, last REAL, words TEXT, body BLOB
);
CREATE INDEX IF NOT EXISTS events_by_change ON events (watch, is_open, changed);
CREATE INDEX IF NOT EXISTS events_by_key ON events (watch, key);
CREATE TABLE IF NOT EXISTS readings (
    id INTEGER PRIMARY KEY, watch TEXT, is_excerpt INTEGER, shelf INTEGER, first REAL, last REAL,
    size INTEGER, body BLOB
);
CREATE INDEX IF NOT EXISTS readings_by_shelf
    ON readings (watch, is_excerpt, shelf, last, first, size);
CREATE TABLE IF NOT EXISTS mutes (subject BLOB PRIMARY KEY, until REAL);
CREATE TABLE IF NOT EXISTS notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, watch TEXT, identity BLOB, body BLOB,
    UNIQUE (watch, identity)
);
CREATE INDEX IF NOT EXISTS in_order ON notices (watch, id);
CREATE TABLE IF NOT EXISTS places (
    receiver TEXT, watch TEXT, delivered INTEGER, PRIMARY KEY (receiver, watch)
);
CREATE TABLE IF NOT EXISTS retained (
    broker TEXT, watch TEXT, topic TEXT, PRIMARY KEY (broker, watch, topic)
);
"""


class Database:
    """With a `reader`, the page does not wait for what is being written."""

    def __init__(
        self, name: str, writer: sqlite3.Connection, reader: sqlite3.Connection | None = None
    ) -> None:
        self._name = name
        self._writer, self._write_lock = writer, threading.RLock()
        self._reader = reader or writer
        self._read_lock = threading.RLock() if reader else self._write_lock

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise OSError(errno.EIO, str(error), self._name) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._naming_errors(), self._write_lock, self._writer:
            yield self._writer

    def rows(self, query: str, *values: Any) -> list[Any]:
        """For a few rows."""
        with self._naming_errors(), self._read_lock:
            return self._reader.execute(query, values).fetchall()

    def bodies(self, query: str, *values: Any) -> list[bytes]:
        """The column `body` of any number of rows, in no set order."""
        ((joined,),) = self.rows(f"SELECT group_concat(hex(body)) FROM ({query})", *values)
        return list(map(bytes.fromhex, joined.split(","))) if joined else []

    def close(self) -> None:
        with self._read_lock, self._write_lock:
            self._reader.close()
            self._writer.close()


def insert(
    connection: sqlite3.Connection, into: str, rows: Sequence[Sequence[Any]], blobs: Collection[int]
) -> None:
    """`into` is the statement up to its values, and `blobs` are the columns that hold bytes."""
    if not rows:
        return
    pool, listed = bytearray(), list(map(list, rows))
    for row in listed:
        for column in blobs:
            if (blob := row[column]) is not None:
                row[column] = len(pool) + 1, len(blob)
                pool += blob
    cells = (
        f"substr(?1, json_extract(value, '$[{k}][0]'), json_extract(value, '$[{k}][1]'))"
        if k in blobs
        else f"json_extract(value, '$[{k}]')"
        for k in range(len(rows[0]))
    )
    query = f"{into} SELECT {', '.join(cells)} FROM json_each(?2) ORDER BY key"
    connection.execute(query, [pool, as_json(listed)])


def as_json(value: Any) -> str:
    """For `json_each`."""
    return msgspec.json.encode(value).decode()
