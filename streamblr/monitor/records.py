"""What the monitor says of each row, and of all of them."""

from __future__ import annotations

import math
from typing import Any

import msgspec


class Record(msgspec.Struct, gc=False):
    """One input row. The forecast was made before the row was learned."""

    row: int
    time: str | float | None
    key: str | None
    y: float | None
    mean: float | None = None
    std: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    anomaly: bool = False
    status: str = "skipped"
    reason: str | None = None


class AlarmRecord(Record, gc=False):
    """`alarm` is the cause of the event that the row opens."""

    score: float | None = None
    alarm: str | None = None


# The forecast for the horizon's end, made after the row.
_AHEAD: list[Any] = [("ahead_time", str | float | None, None)]
_AHEAD += [(f"ahead_{name}", float | None, None) for name in ("mean", "lower", "upper")]
AheadRecord: Any = msgspec.defstruct("AheadRecord", _AHEAD, bases=(Record,), module=__name__)
FullRecord: Any = msgspec.defstruct("FullRecord", _AHEAD, bases=(AlarmRecord,), module=__name__)


class Scores(msgspec.Struct):
    """Counts over all keys, since the first row."""

    rows: int = 0
    learned: int = 0
    predicted: int = 0
    anomalies: int = 0
    # Over learned rows whose forecast was bounded.
    scored: int = 0
    covered: int = 0
    absolute_error: float = 0.0
    skipped: dict[str, int] = {}  # by kind of problem
    headings: int = 0  # lines of a source that were titles, names, units or comments
    events: dict[str, int] = {}  # by cause

    @property
    def mean_error(self) -> float:
        return self.absolute_error / self.scored if self.scored else math.nan

    @property
    def coverage(self) -> float:
        return self.covered / self.scored if self.scored else math.nan


def commonest_reasons(scores: Scores) -> list[tuple[str, int]]:
    return sorted(scores.skipped.copy().items(), key=lambda item: -item[1])
