"""Opening the store, and writing its tables together."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

import numpy as np

from ...checkpoint import archive
from ...checkpoint.files import holding, private, sync_folder
from ...checkpoint.migrations import version3_service as older
from ...checkpoint.model import VERSION, check_version
from ...checkpoint.states import EventState
from .database import TABLES, Database
from .events import EventTable
from .mutes import Mutes
from .outbox import Outbox
from .readings import ReadingTable
from .rows import StoredRows

STORE = "store.sqlite"
_WRITE_SECONDS = 0.2
_EVENT_READINGS_SECONDS = 2.0  # between writes of the readings that new events need
_LOG_BYTES = 8_000_000  # that SQLite's log keeps once it has been applied
_UNKNOWN_INTERVAL = 3600.0


def has_run(folder: Path) -> bool:
    return (folder / STORE).exists() or (folder / older.OUTBOX).exists()


def _connect(path: Path | str, mode: str = "rw") -> sqlite3.Connection:
    name = path if isinstance(path, str) else f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(name, uri=True, check_same_thread=False)


class Store:
    """A feed only adds to memory. A thread writes that soon after, and each save waits for it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.events, self.mutes = EventTable(database), Mutes(database)
        self.readings, self.outbox = ReadingTable(database, self.events), Outbox(database)
        self.failure: OSError | None = None  # of the latest write
        self._writing, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._eventful: set[str] = set()  # watches with new events, whose readings are unwritten

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The caller holds the folder's lock."""
        path = folder / STORE
        try:
            if not path.exists():
                cls._create(folder)
            writer = _connect(path)
            check_version(writer.execute("PRAGMA user_version").fetchone()[0], str(path))
            writer.execute("PRAGMA journal_mode = WAL")
            writer.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
            store = cls(Database(str(path), writer, _connect(path)))
        except sqlite3.Error as error:
            raise _damage(folder, error) from None
        older.remove(folder)
        store._thread.start()
        return store

    @classmethod
    def peek(cls, folder: Path, checks: bool = False) -> Self:
        """To read one that a service may be using. It changes nothing."""
        path = folder / STORE
        try:
            if not path.exists():
                return cls._filled(folder, _connect(":memory:"))
            reader = _connect(path)
            reader.execute("PRAGMA query_only = ON")
            check_version(reader.execute("PRAGMA user_version").fetchone()[0], str(path))
            if checks and (found := reader.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(found)
            return cls(Database(str(path), reader))
        except sqlite3.Error as error:
            raise _damage(folder, error) from None

    @classmethod
    def _create(cls, folder: Path) -> None:
        """It takes its name only once it is whole."""
        draft = folder / f".{STORE}.00000000.tmp"
        os.close(private(str(draft), os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
        with ExitStack() as held:
            if (folder / older.OUTBOX).exists():  # an earlier release may still be running
                held.enter_context(holding(folder / older.OUTBOX))
            connection = held.enter_context(closing(_connect(draft)))
            connection.execute("PRAGMA journal_mode = OFF")
            cls._filled(folder, connection)
        draft.replace(folder / STORE)
        sync_folder(folder)

    @classmethod
    def _filled(cls, folder: Path, connection: sqlite3.Connection) -> Self:
        """An empty database gets its tables, and what an earlier release kept in the folder."""
        is_older = (folder / older.OUTBOX).exists()
        marks = older.copy_outbox(folder, connection) if is_older else []
        connection.executescript(f"{TABLES} PRAGMA user_version = {VERSION};")
        store = cls(Database(str(folder / STORE), connection))
        for (watch, key, *event), until in marks:
            if not event:
                store.mutes.set([(watch, key)], until - time.time())
        acknowledged = {tuple(subject) for subject, _ in marks}
        for state in sorted(folder.glob("*.state")) if is_older else ():
            store._take_older(state, acknowledged)
        return store

    def _take_older(self, state: Path, acknowledged: set[tuple[object, ...]]) -> None:
        watch, parts = older.watch_of(state), []
        for first, names, keys, values, labels in older.frames_of(state):
            rows, no_bands = (
                first + np.arange(values.shape[1]),
                np.empty((values.shape[1], 0, 2), "<f4"),
            )
            parts.append(StoredRows.of(names, keys, values, labels, rows, values[0], no_bands))
        with suppress(OSError, ValueError):  # a damaged state fails its own watch alone
            if monitor := archive.read(state).monitor:
                self.adopt(watch, monitor.events, monitor.last_row)
        known = [
            event
            for event in self.events.all_open([watch])
            if (watch, event.state.key, event.state.slot, event.state.opened) in acknowledged
        ]
        self.events.answer(known, "ack")
        self.write()
        with self._database.transaction() as connection:
            self.readings.write(connection, watch, parts)

    def adopt(self, watch: str, events: Iterable[EventState], last_row: int) -> None:
        """Take the events of a state that the store has not seen, as of their own times."""
        self.events.begin_life(watch)
        for state in events:
            latest = state.opened if state.end is None else state.end
            when = min(latest, time.time()) if state.form.has_dates else None
            self.events.note(watch, [state], last_row, lambda _: _UNKNOWN_INTERVAL, when)
            if state.answer == "fine":
                self.events.answer(self.events.find([self.events.id_of(watch, state)]), "fine")

    def begin_afresh(self, watch: str) -> None:
        """Its ended events stay, with their charts."""
        self.outbox.forget(watch)
        self.events.begin_life(watch)
        self.write([watch])
        self.readings.clear(watch)

    def write(self, watches: Iterable[str] = ()) -> None:
        """The events and the notices so far, and these watches' readings, are then on disk."""
        with self._writing:
            try:
                self._write(set(watches))
                self.failure = None
            except OSError as error:
                self.failure = error
                raise

    def _write(self, watches: set[str]) -> None:
        lives, events = self.events.unwritten()
        readings = {watch: parts for watch in watches if (parts := self.readings.unwritten(watch))}
        if lives or events or readings:
            with self._database.transaction() as connection:
                self.events.write(connection, lives, events)
                for watch, parts in readings.items():
                    self.readings.write(connection, watch, parts)
            self.events.written(lives, events)
        self._eventful |= {event.watch for event in events if event.raised == event.changed}
        self._eventful -= watches
        for watch, parts in readings.items():
            self.readings.written(watch, parts)
            self.readings.prune(watch)
        self.outbox.flush()

    def _keep_writing(self) -> None:
        eventful_at = 0.0
        while not self._closing.wait(_WRITE_SECONDS):
            watches = self.readings.due()
            if self._eventful and time.monotonic() - eventful_at > _EVENT_READINGS_SECONDS:
                watches, eventful_at = [*watches, *self._eventful], time.monotonic()
            with suppress(OSError):  # `failure` tells of it
                self.write(watches)

    def close(self) -> None:
        self._closing.set()
        with closing(self._database):
            if self._thread.is_alive():
                self._thread.join()
                self.write()


def _damage(folder: Path, error: sqlite3.Error) -> Exception:
    path = folder / STORE if (folder / STORE).exists() else folder / older.OUTBOX
    if isinstance(error, sqlite3.OperationalError):  # as when the disk is full
        return OSError(f"{path} cannot be opened: {error}")
    loss = "its ended events, answers, waiting notices and readings"
    return ValueError(f"{path} is damaged: {error}. Remove it to go on without {loss}")
