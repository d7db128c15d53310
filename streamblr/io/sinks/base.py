"""What every sink offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from ...monitor.alarms import Change
from ...monitor.records import Record


class Sink(ABC):
    reader_left = False  # nobody wants more, so the run ends quietly
    shows_figures = False  # of open events, so it is told their latest before each save

    def open(self) -> None:  # noqa: B027
        """Not before the first rows have shown that the spec fits, so a typo costs no file."""

    @abstractmethod
    def write(self, records: list[Record]) -> None:
        """A sink that already holds other records with these row numbers renumbers them."""

    def report(self, changes: list[Change]) -> None:  # noqa: B027
        """What has become of events."""

    def position(self) -> dict[str, Any]:
        """JSON from which a new sink carries on."""
        return {}

    def sync(self) -> None:  # noqa: B027
        """Put what was written on disk. It may be called from another thread."""

    def is_moved(self) -> bool:
        """Whether its file has been rotated away."""
        return False

    def close(self) -> None:  # noqa: B027
        pass
