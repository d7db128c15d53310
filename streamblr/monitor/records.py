"""What the monitor says of each row, and of all of them."""

from __future__ import annotations

import math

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


class AheadRecord(Record, gc=False):
    """With the forecast for the horizon's end, made after the row."""

    ahead_time: str | float | None = None
    ahead_mean: float | None = None
    ahead_lower: float | None = None
    ahead_upper: float | None = None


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

    @property
    def mean_error(self) -> float:
        return self.absolute_error / self.scored if self.scored else math.nan

    @property
    def coverage(self) -> float:
        return self.covered / self.scored if self.scored else math.nan


def commonest_reasons(scores: Scores) -> list[tuple[str, int]]:
    return sorted(scores.skipped.copy().items(), key=lambda item: -item[1])
