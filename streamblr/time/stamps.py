"""Times as numbers, and the forms in which they came and go back.

A row's time is three numbers: seconds since 1970, the offset of its zone, and the nanoseconds
within its second, for which a double has no room. A column of times is an array of three rows.
"""

import math
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._types import Array
from ._text import show_time
from .zones import ZoneName, local_time, offset_at, offsets_at

SECONDS, OFFSET, NANOSECONDS = range(3)
# The offset of a time with no zone, whose seconds count as UTC's; and of a number that is no date.
NO_ZONE, NO_DATE = math.nan, math.inf

UNIX_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DATE_ORDERS = "dmy", "mdy", "ymd"

Stamp: TypeAlias = tuple[float, float, float]

_EPOCH = datetime(1970, 1, 1)


class TimeForm(NamedTuple):
    """Rows with no times; bare numbers; times on a wall clock; or times with a zone."""

    kind: Literal["rows", "numbers", "wall", "zoned"]
    zone: ZoneName | None = None
    per_second: int = 0  # for numbers that are Unix time, and go back in its unit

    @property
    def has_dates(self) -> bool:
        return self.kind in ("wall", "zoned")

    @property
    def offset(self) -> float:
        """What a stamp has in place of an offset, or else any offset."""
        if self.kind == "wall":
            return NO_ZONE
        return 0.0 if self.kind == "zoned" or self.per_second else NO_DATE

    def stamp(self, seconds: float) -> Stamp:
        """Of an instant. Rows count from 1."""
        kind, zone, per_second = self
        if kind == "rows":
            return seconds + 1, NO_DATE, 0
        if kind == "numbers":
            return seconds * (per_second or 1), NO_DATE, 0
        offset = offset_at(seconds, zone) if zone else 0.0
        fraction = round(seconds % 1 * 1e6) % 10**6 if seconds % 1 else 0
        if kind == "wall":
            return seconds + offset, NO_ZONE, 1000 * fraction
        return seconds, offset, 1000 * fraction

    def offsets(self, seconds: Array) -> Array:
        if self.kind == "zoned":
            return offsets_at(seconds, self.zone or 0.0)
        return np.full(len(seconds), NO_ZONE if self.has_dates else NO_DATE)

    def show(self, seconds: float) -> Any:
        """As records show it."""
        return show_time(*self.stamp(seconds))

    def array(self, seconds: Array) -> Any:
        """numpy's times have no zone, so those that came with one are in UTC."""
        if self.kind == "rows":
            return seconds.astype(int)
        if self.kind == "numbers":
            return seconds * (self.per_second or 1)
        on_wall = self.kind == "wall" and self.zone is not None
        return as_datetimes(seconds + offsets_at(seconds, self.zone or 0.0) if on_wall else seconds)

    def in_words(self, seconds: float, zone: ZoneName | None = None) -> str:
        """For a message, on this zone's clock if it has one."""
        if not self.has_dates:
            return f"{'row' if self.kind == 'rows' else 'time'} {seconds:,.15g}"
        is_zoned = self.kind == "zoned"
        time = local_time(seconds, (zone or self.zone or 0.0) if is_zoned else 0.0)
        return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00") + f" {time:%Z}" * is_zoned


ROWS, NUMBERS, WALL = TimeForm("rows"), TimeForm("numbers"), TimeForm("wall")


def form_of(seconds: float, offset: float) -> TimeForm:
    if math.isnan(seconds):
        return ROWS
    return (
        WALL if math.isnan(offset) else NUMBERS if offset == NO_DATE else TimeForm("zoned", offset)
    )


def stamp_of(time: datetime) -> Stamp:
    if (offset := time.utcoffset()) is None:
        return (time - _EPOCH).total_seconds(), NO_ZONE, 1000 * time.microsecond
    return time.timestamp(), offset.total_seconds(), 1000 * time.microsecond


def show_times(times: Array) -> list[Any]:
    return list(map(show_time, *times.tolist()))


def as_datetimes(seconds: Array) -> Any:
    return np.round(seconds * 1e6).astype("datetime64[us]")
