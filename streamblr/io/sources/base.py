"""What every source offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeAlias

import msgspec

from ..._types import Json
from ...checkpoint.position import Position
from ..formats.parser import Parsed

# How long a live source is waited for before the caller gets its turn.
POLL_SECONDS = 0.05


class Handled(NamedTuple):
    """All of a stream up to `line` has been dealt with."""

    line: int
    first_row: int | None = None  # among the lines that this adds
    last_target: int | None = None  # the last of them whose row had one
    layout: Json | None = None


class Stream:
    """One file, pipe or connection, whose lines or messages are numbered from 1."""

    layout: Json | None = None  # if it is resumed below its header
    is_leftover = False  # from an earlier run, so it cannot be sent again in another form
    may_repeat = False  # it may have rows that the state has had from somewhere else
    goes_on = False  # from where the state's last run stopped

    def handled(self, handled: Handled) -> None:
        """Its place moves on."""


class Lines(NamedTuple):
    stream: Stream
    first: int
    lines: list[str]
    last: bool = False  # the stream ends with them
    arrival: float = 0.0
    backlog: bool = False  # they waited somewhere before they arrived
    may_wait: bool = True  # no more are ready


class Message(msgspec.Struct, array_like=True, gc=False):
    topic: str
    payload: bytes
    arrival: float
    fingerprint: int = 0  # by which its redelivery is known


class Delivery(NamedTuple):
    stream: Stream
    first: int
    messages: Sequence[Message]
    backlog: bool


class Typed(NamedTuple):
    """Rows that need no parsing."""

    stream: Stream
    parsed: Parsed


Batch: TypeAlias = Lines | Delivery | Typed


class Source(ABC):
    """Gives lines or messages, and is told through their `Stream` which have been handled."""

    name: str  # for display; never holds a password
    live = False  # has no end
    time: tuple[str, ...] = ()  # the columns that give its rows' times, if it knows them
    date_order: str | None = None  # of those times, if it has read them itself
    has_leftovers = False  # it starts with what an earlier run received

    @abstractmethod
    def read(self) -> Generator[Batch | None, None, None]:
        """Yield batches as they are ready. While idle, keep yielding None or an empty batch."""

    @abstractmethod
    def position(self, others: Position) -> Position:
        """`others`, updated with the position just after what has been handled."""

    def saved(self, positions: Sequence[Position]) -> None:  # noqa: B027
        """Called once the jobs' states are on disk, with their saved positions."""

    def is_behind(self, position: Position) -> bool:
        """Whether a job saved at `position` has handled rows that this source has yet to reach."""
        return False

    def first_after(self, position: Position, stream: Stream) -> float:
        """The number of the stream's first line or message that such a job has not handled."""
        return 0

    def keep_from(self, position: Position) -> None:  # noqa: B027
        """Keep the input from `position` on, for a failed job that will resume there."""

    def is_connected(self) -> bool:
        return True

    def outage(self) -> str | None:
        """Why no row can come at the moment, if so."""
        return None if self.is_connected() else f"{self.name} is not connected"

    def abandon(self) -> None:  # noqa: B027
        """The run has failed on its input, which will be sent again if it can be."""

    def close(self) -> None:  # noqa: B027
        """After the last save."""

    def again(self) -> Source | None:
        """All of it from the start, if it can be read twice."""
        return None

    def progress(self) -> float | None:
        """The share of it that has been read, up to the end of the latest batch."""
        return None
