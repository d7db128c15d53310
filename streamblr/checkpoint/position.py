"""Where a job's source and sinks were when it was saved. Each fills in its own field."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from .._types import Json


class FileFingerprint(Struct):
    """What has been read of a file, by which it is known under any name."""

    name: str = ""  # of the source that it was read as; rotation renames the file, not this
    lines: int = 0
    first: int = 0  # the line of the first row
    settled: int = 0  # the last line whose row had a target. Those after it may be filled in
    checksums: dict[int, int] = {}  # of the lines up to each of some numbers
    quotes: dict[int, str] = {}  # the starts of some lines, where there are no checksums
    last: str = ""  # the start of the last line
    layout: Json | None = None
    inode: int = 0
    modified: int = 0  # in nanoseconds, when it was last read
    size: int | None = None  # in bytes, if it was read to its end


class TableFingerprint(NamedTuple):
    """What has been read of typed rows. An end is a count of rows and their checksum."""

    first: int  # the checksum of the first row
    handled: tuple[int, int]
    settled: tuple[int, int]  # up to the last row with a target. Those after it may be filled in


class JournalPlace(NamedTuple):
    segment: int = 0
    offset: int = 0


class JournalPosition(Struct, frozen=True):
    place: JournalPlace = JournalPlace()
    waiting: int = 0  # bytes after that place
    messages: int = 0  # that have been handled
    stream: int = 0  # the latest stream of lines, by when it began
    line: int = 0
    layout: Json | None = None

    @property
    def progress(self) -> tuple[int, int, int]:
        """Orders the positions in one journal."""
        return self.messages, self.stream, self.line


class MqttSession(Struct, frozen=True):
    address: str
    client_id: str
    owner: tuple[str, str, int] | None = None  # the host, path and lock file of its state
    subscribed: bool = True  # so the broker should still have it
    stale_filters: tuple[str, ...] = ()  # that it may still subscribe to
    elsewhere: tuple[MqttSession, ...] = ()  # at the brokers that its state had before
    topics: tuple[str, ...] = ()  # that have been seen
    recent: tuple[int, ...] = ()  # the latest messages' fingerprints
    count: int = 0  # of messages, if that is more than its journal's position shows


class OutputPosition(Struct, frozen=True):
    name: str = ""
    size: int = 0
    tail: str = ""  # what comes before that size
    row: int | None = None  # the last that was written


class EventsPosition(Struct, frozen=True):
    name: str = ""
    start: int = 0  # of the first line that may still change
    size: int = 0


class Position(Struct, frozen=True, omit_defaults=True):
    layout: Json | None = None  # of the latest lines
    files: tuple[FileFingerprint, ...] = ()
    tables: tuple[TableFingerprint, ...] = ()
    behind: tuple[str | None, ...] = ()  # keys for which the source has had only older rows
    journal: JournalPosition = JournalPosition()
    mqtt: MqttSession | None = None
    feed: str | None = None  # in a service, the file after which its journal is named
    output: OutputPosition = OutputPosition()
    events: EventsPosition = EventsPosition()
    unsent: str = ""  # records that standard output would not take
    # On Spark, each key's count of rows and the time of its latest target.
    keys: dict[str, int] = {}
