"""Times as users give them, and a forecast's times in the same form."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._kernel.core import as_seconds
from .._types import Array
from ..regression.arrays import as_times, is_pandas
from ..time.zones import ZoneName, local_time, name_of, offsets_at, shown_offset

# Rows with no times; bare numbers; times on a wall clock; times with a zone.
TimeKind: TypeAlias = Literal["rows", "numbers", "wall", "zoned"]


class TimeForm(NamedTuple):
    kind: TimeKind
    zone: ZoneName | None = None


ROWS, NUMBERS, WALL = TimeForm("rows"), TimeForm("numbers"), TimeForm("wall")


def form_of(t: Any) -> TimeForm:
    if isinstance(t, str):
        raise TypeError(f"the time {t!r} is text; parse it first, as pandas.to_datetime does")
    if isinstance(t, datetime) and t.tzinfo and (offset := t.utcoffset()) is not None:
        return TimeForm("zoned", name_of(t.tzinfo) or offset.total_seconds())
    return WALL if isinstance(t, date | np.datetime64) else NUMBERS


def read_time(t: Any) -> tuple[float, TimeForm]:
    if t is None:
        return 0.0, ROWS
    form = form_of(t)
    return as_seconds(t), form


def read_times(t: Any, rows: int) -> tuple[Array, TimeForm]:
    if t is None:
        return np.zeros(rows), ROWS
    if "period" in str(getattr(t, "dtype", "")):
        t = t.dt.to_timestamp() if hasattr(t, "dt") else t.to_timestamp()
    if np.ndim(t) != 1 or len(t) != rows:
        raise ValueError(f"t must have one time for each of the {rows:,} readings")
    form = form_of(next(iter(t), None))
    # pandas would make an object of each time that has a zone; this gives them in UTC.
    in_utc = t.to_numpy("datetime64[us]") if form.kind == "zoned" and is_pandas(t) else t
    seconds = as_times(in_utc, rows, lenient=True)
    for row in np.flatnonzero(np.isnan(seconds))[:1]:
        raise ValueError(f"row {row} has no time")
    return seconds, form


def dates_of(values: Any) -> Any:
    """A pandas object's index, if that holds dates."""
    has_dates = is_pandas(values) and str(values.index.dtype).startswith(("datetime", "period"))
    return values.index if has_dates else None


def in_order(seconds: Array) -> Any:
    """The rows by their times. A stray date or two, so far ahead that all the others would be
    long past, are left out, unless they came last."""
    order = np.argsort(seconds, kind="stable")
    for count in (1, 2) if len(order) > 4 else ():
        last, stray = seconds[order[[-count - 1, -count]]]
        if stray - last > last - seconds[order[0]] and len(order) - 1 not in order[-count:]:
            return order[:-count] if 0 not in order[-count:] else order
    return order


def as_datetimes(seconds: Array) -> Any:
    return np.round(seconds * 1e6).astype("datetime64[us]")


def shown_times(seconds: Array, form: TimeForm) -> Any:
    """numpy's times have no zone, so those that came with one are in UTC."""
    if form.kind in ("rows", "numbers"):
        return seconds.astype(int) if form.kind == "rows" else seconds
    on_wall = form.kind == "wall" and form.zone is not None
    return as_datetimes(seconds + offsets_at(seconds, form.zone or 0.0) if on_wall else seconds)


def month_starts(seconds: Array) -> Array:
    """For steps that each start within days of a month's first."""
    months = as_datetimes(seconds + 15 * 86400).astype("datetime64[M]")
    starts: Array = months.astype("datetime64[s]").astype(float)
    return starts


def shown_form(shown: str | float | None) -> TimeForm:
    """Of a time as records show it."""
    if not isinstance(shown, str):
        return ROWS if shown is None else NUMBERS
    offset = shown_offset(shown)
    return WALL if offset is None else TimeForm("zoned", offset)


def shown_time(seconds: float, form: TimeForm) -> str | float:
    if form.kind in ("rows", "numbers"):
        return seconds + (form.kind == "rows")  # as rows count, from 1
    time = local_time(seconds, form.zone or 0.0)
    return (time.replace(tzinfo=None) if form.kind == "wall" else time).isoformat()
