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


class Scores(msgspec.Struct):
    rows: int = 0
    learned: int = 0
    predicted: int = 0
    anomalies: int = 0
    # Over learned rows whose forecast was bounded.
    scored: int = 0
    covered: int = 0
    absolute_error: float = 0.0
    skipped: dict[str, int] = {}  # by kind of problem

    @property
    def mean_error(self) -> float:
        return self.absolute_error / self.scored if self.scored else math.nan

    @property
    def coverage(self) -> float:
        return self.covered / self.scored if self.scored else math.nan

    def restart_scoring(self) -> None:
        self.scored, self.covered, self.absolute_error = 0, 0, 0.0

    def reasons(self) -> list[tuple[str, int]]:
        """The commonest first."""
        return sorted(self.skipped.copy().items(), key=lambda item: -item[1])
