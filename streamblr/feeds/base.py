"""What every feed offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeAlias

from .._reading import Problem

Cells: TypeAlias = dict[str, Any]
Row: TypeAlias = tuple[int, Cells | Problem]  # with its line number
Notify: TypeAlias = Callable[[str], None]

MAX_LINE = 1 << 20
TOO_LONG = Problem("too long", f"more than {MAX_LINE:,} characters")
# How long a live source is waited for before the caller gets its turn.
POLL_SECONDS = 0.05


class Feed(ABC):
    name: str  # for display; never holds a password
    live = False  # has no end
    replayable = False
    unit = "line"
    columns: list[str] | None = None  # for formats that declare them
    delimiter: str | None = None
    time_column: str | None = None  # for formats that have one of their own

    @abstractmethod
    def batches(self) -> Generator[list[Row], None, None]:
        """The rows that are ready; while none are, an empty list now and then."""

    @abstractmethod
    def handled(self, count: int) -> None:
        """The next `count` rows of the last batch have been dealt with."""

    @abstractmethod
    def position(self) -> dict[str, Any]:
        """JSON from which a new feed carries on after the rows handled."""

    def look_ahead(self) -> Iterator[Row]:
        """All rows, where the source can be read twice."""
        return iter(())

    def progress(self) -> float | None:
        return None
