"""Times as Python code gives them to a model: one by one, as a column, or in an index."""

import re
import sys
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from .._errors import CellError, Phrase
from .._text import label
from .._types import Array, Json, is_null, is_real
from ._moments import unix_unit
from .reading import UNIX, TimeReader, digits_kind, time_text
from .stamps import NUMBERS, OFFSET, ROWS, SECONDS, UNIX_UNITS, Stamp, TimeForm, form_of
from .zones import name_of, zone_of, zone_that_fits

_SAMPLE_TIMES = 100  # that settle what a column's numbers are


class GivenTimes:
    """Reads one model's times as a monitor reads a column, and remembers what the first showed."""

    def __init__(
        self,
        format: str | None = None,
        order: str | None = None,
        digits: str | None = None,
        per_second: int = 0,
    ) -> None:
        self._format = format
        self.reader = TimeReader(format, order, digits)
        self._unix = NUMBERS._replace(per_second=per_second or UNIX_UNITS.get(format or "", 0))

    def state(self) -> Json:
        """The arguments that make it again, other than `format`."""
        reader = self.reader
        return {"order": reader.order, "digits": reader.digits, "per_second": self._unix.per_second}

    def one(self, t: Any) -> tuple[float, TimeForm]:
        """Its seconds, and its form. With no time, rows are counted."""
        if t is None:
            return 0.0, ROWS
        stamp = self.reader.read_plain(t)
        if stamp is None:
            t = _plain(t)
            self._settle([t])
            stamp = self.reader.read_plain(t) or self._read(t)
        return stamp[SECONDS], self._form_of(t, stamp)

    def many(self, t: Any, rows: int) -> tuple[Array, TimeForm]:
        """Their seconds, and the form of the first."""
        if t is None or not (rows or len(t)):
            return np.zeros(rows), ROWS
        if "period" in str(getattr(t, "dtype", "")):
            t = t.dt.to_timestamp() if hasattr(t, "dt") else t.to_timestamp()
        if np.ndim(t) != 1 or len(t) != rows:
            raise ValueError(f"t must have one time for each of the {rows:,} readings")
        # Iterating over a pandas column would make objects of its first 10,000 times.
        first = t.array[0] if hasattr(t, "array") else next(iter(t))
        # pandas would make an object of each time that has a zone; this gives them in UTC.
        is_zoned = hasattr(getattr(t, "dtype", None), "tz")
        cells = t.to_numpy("datetime64[us]") if is_zoned else np.asarray(t)
        if cells.dtype.kind == "M":
            seconds = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        elif cells.dtype.kind == "m" or hasattr(first, "to_timestamp"):
            seconds = self._read_all(list(map(_plain, cells)))
        else:
            seconds = self._read_all(cells.tolist())
        if np.isnan(seconds).any():
            raise ValueError(f"row {np.argmax(np.isnan(seconds))} has no time")
        return seconds, self.one(first)[1]

    def _read_all(self, cells: list[Any]) -> Array:
        self._settle(cells)
        times = np.empty((3, len(cells)))
        for i in self.reader.read_all_plain(cells, times):
            if not is_null(cells[i]):
                times[:, i] = self._read(_plain(cells[i]))
        return np.asarray(times[SECONDS])

    def _settle(self, cells: list[Any]) -> None:
        reader = self.reader
        if reader.format or isinstance(cells[0], date | np.datetime64):
            return
        sample = [cell for cell in cells[:_SAMPLE_TIMES] if not is_null(cell)]
        texts = list(map(time_text, sample))
        digits = reader.digits or digits_kind(texts, None)
        if digits == UNIX and not self._unix.per_second and all(map(is_real, sample)):
            self._unix = NUMBERS._replace(per_second=unix_unit(float(np.median(sample))))
        order = reader.order
        if not order and any(map(reader.needs_order, texts)):
            order = reader.find_order(map(time_text, cells))
        if (order, digits) != (reader.order, reader.digits):
            self.reader = TimeReader(self._format, order, digits)

    def _read(self, t: Any) -> Stamp:
        if not (is_real(t) or isinstance(t, str | date | np.datetime64)):
            raise TypeError(f"the time t must be a number, a date or text; got {t!r}")
        try:
            return self.reader.read(t)
        except CellError as error:
            # A clock that has not been set counts from 0. The signal then leaves its rows out.
            if self._unix.per_second and is_real(t) and abs(t) < 1e18:
                return t / self._unix.per_second, 0.0, 0.0
            advice = Phrase("; {}", error.advice) if error.advice else ""
            raise ValueError(Phrase("the time {} {}{}", repr(label(t)), error, advice)) from None

    def _form_of(self, t: Any, stamp: Stamp) -> TimeForm:
        form = form_of(stamp[SECONDS], stamp[OFFSET])
        if form.kind != "zoned":
            return form
        if isinstance(t, datetime) and t.tzinfo:
            return form._replace(zone=name_of(t.tzinfo) or form.zone)
        return form if isinstance(t, str) else self._unix


def _plain(t: Any) -> Any:
    """A duration counts seconds, and numpy's numbers are Python's."""
    if isinstance(t, timedelta):
        return t.total_seconds()
    if isinstance(t, np.timedelta64):
        return float(t / np.timedelta64(1, "s"))
    if hasattr(t, "to_timestamp"):  # a pandas period
        return t.to_timestamp()
    return t.item() if isinstance(t, np.number) else t


def dates_of(values: Any) -> Any:
    """A pandas object's index, if that holds dates. They may be ISO text."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(values, pandas.Series | pandas.DataFrame)):
        return None
    index = values.index
    if str(index.dtype).startswith(("datetime", "period")):
        return index
    if not (len(index) and isinstance(index[0], str) and re.match(r"\d{4}-\d\d\b", index[0])):
        return None
    reader, cells = TimeReader(), index.tolist()
    times = np.empty((3, len(cells)))
    try:
        for i in reader.read_all_plain(cells, times):
            times[:, i] = np.nan if is_null(cells[i]) else reader.read(cells[i])
    except CellError:
        return None
    seconds, offsets = times[SECONDS], times[OFFSET]
    dates = pandas.to_datetime(np.round(seconds * 1e6), unit="us").rename(index.name)
    if np.isnan(offsets[0]):
        return dates
    is_dated = ~np.isnan(seconds)
    zone = zone_that_fits(seconds[is_dated], np.nan_to_num(offsets[is_dated]))
    return dates.tz_localize("UTC").tz_convert(zone_of(zone))
