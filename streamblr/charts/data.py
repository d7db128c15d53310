"""All that a chart of one signal shows, whatever draws it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array
from .axis import TimeAxis

_GAP_WAITS = 10  # a wait this many times the usual one breaks the line


class Span(NamedTuple):
    """An event, as it is shaded. One that is still open ends at infinity."""

    start: float
    end: float
    label: str


class Fan(NamedTuple):
    """A forecast's steps."""

    x: Array
    mean: Array
    intervals: dict[float, tuple[Array, Array]]  # by level

    @property
    def widest(self) -> tuple[Array, Array]:
        return self.intervals[max(self.intervals)]


@dataclass(frozen=True)
class ChartData:
    """Readings in the order of their times, each with what was expected of it. NaN is unknown."""

    axis: TimeAxis
    x: Array
    y: Array
    expected: Array
    lower: Array
    upper: Array
    is_anomaly: Any
    spans: Sequence[Span] = ()
    fan: Fan | None = None
    limits: Sequence[float] = ()  # that the user has set
    unit: str = ""
    is_held: bool = False  # each value lasts until the next

    @classmethod
    def of(
        cls,
        axis: TimeAxis,
        x: Array,
        y: Array,
        lower: Any = np.nan,
        upper: Any = np.nan,
        expected: Any = np.nan,
        is_anomaly: Any = False,
        **details: Any,
    ) -> Self:
        """From rows in any order. Those with no time, or with nothing to show, are left out."""
        columns = np.array(np.broadcast_arrays(x, y, expected, lower, upper, is_anomaly), float)
        columns[3:5, ~np.isfinite(columns[3] + columns[4])] = np.nan
        columns = columns[:, ~np.isnan(columns[0]) & ~np.isnan(columns[1:3]).all(axis=0)]
        x, y, expected, lower, upper, anomalies = columns[:, np.argsort(columns[0], kind="stable")]
        return cls(axis, x, y, expected, lower, upper, anomalies > 0, **details)

    @classmethod
    def of_records(cls, axis: TimeAxis, records: Sequence[Any], **details: Any) -> Self:
        by_row = axis.form.kind == "rows"
        x = axis.places([record.row if by_row else record.time for record in records])
        fields = [(r.y, r.lower, r.upper, r.mean, r.anomaly) for r in records]
        y, lower, upper, mean, is_anomaly = np.array(fields, float).reshape(-1, 5).T
        # A forecast with no interval is only a first guess.
        mean = np.where(np.isnan(upper) & ~np.isnan(y), np.nan, mean)
        return cls.of(axis, x, y, lower, upper, mean, is_anomaly, **details)

    def with_spans(self, spans: Sequence[Span]) -> Self:
        """Those that touch the readings, cut to them."""
        if not len(self.x):
            return self
        first, last = self.x[0], self.x[-1]
        touching = (span for span in spans if span.start <= last and span.end >= first)
        cut = [Span(max(start, first), min(end, last), label) for start, end, label in touching]
        return replace(self, spans=cut)

    def gaps(self) -> Any:
        """The places of the readings that a long wait follows."""
        return np.empty(0, int) if self.is_held else gaps_after(self.x)

    def usual_range(self) -> tuple[float, float]:
        """Of the values, so that neither a spike nor a young model's band flattens the rest."""
        values = np.where(np.isnan(self.y), self.expected, self.y)
        values = values[~self.is_anomaly | self.is_anomaly.all()]
        low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
        if len(widths := (self.upper - self.lower)[~np.isnan(self.upper)]):
            margin = min(np.median(widths) / 2, (high - low) or np.inf)
            low, high = low - margin, high + margin
        if self.fan:
            lower, upper = self.fan.widest
            low, high = np.fmin.reduce([low, *lower]), np.fmax.reduce([high, *upper])
        return (float(low), float(high)) if low <= high else (0.0, 0.0)


def spans_of(events: Iterable[Any], axis: TimeAxis) -> list[Span]:
    """Of events as users get them."""
    return [
        Span(
            axis.place(event.start),
            np.inf if event.end is None else axis.place(event.end),
            event.cause,
        )
        for event in events
    ]


def gaps_after(times: Array) -> Any:
    waits = np.diff(times)
    if not waits.any():
        return np.empty(0, int)
    return np.flatnonzero(waits > _GAP_WAITS * np.quantile(waits[waits > 0], 0.75))
