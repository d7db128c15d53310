"""Times as users give them to a forecaster."""

from datetime import date, datetime
from typing import Any

import numpy as np

from .._kernel.core import as_seconds
from .._types import Array
from ..regression.arrays import as_times, is_pandas
from ..time.stamps import NUMBERS, ROWS, WALL, TimeForm
from ..time.zones import name_of


def _form_of(t: Any) -> TimeForm:
    if isinstance(t, str):
        raise TypeError(f"the time {t!r} is text; parse it first, as pandas.to_datetime does")
    if isinstance(t, datetime) and t.tzinfo and (offset := t.utcoffset()) is not None:
        return TimeForm("zoned", name_of(t.tzinfo) or offset.total_seconds())
    return WALL if isinstance(t, date | np.datetime64) else NUMBERS


def read_time(t: Any) -> tuple[float, TimeForm]:
    if t is None:
        return 0.0, ROWS
    form = _form_of(t)
    return as_seconds(t), form


def read_times(t: Any, rows: int) -> tuple[Array, TimeForm]:
    if t is None:
        return np.zeros(rows), ROWS
    if "period" in str(getattr(t, "dtype", "")):
        t = t.dt.to_timestamp() if hasattr(t, "dt") else t.to_timestamp()
    if np.ndim(t) != 1 or len(t) != rows:
        raise ValueError(f"t must have one time for each of the {rows:,} readings")
    form = _form_of(next(iter(t), None))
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
