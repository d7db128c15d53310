"""A row's time as seconds since 1970, and as records show it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from ..._errors import UsageError
from ..._types import Array
from ._cells import read_numbers, read_times
from .labels import as_seen, label

# What a column's bare numbers are. One reading holds for all of them.
COUNTER, UNIX, COMPACT = "counter", "unix", "compact"

_EPOCH = datetime(1970, 1, 1)
_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LEAST_UNIX = 1e8
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:[.,]?(\d{3}|\d{6}))?)?)?)?", re.ASCII
)
# As C's ctime and the date command write it, with the year last.
_CTIME = re.compile(r"[a-z]{3} ([a-z]{3} +\d+) ([\d:]+)( utc| gmt)? (\d{4})")
_MONTH = re.compile(r"^(?:(\d{4})[-/](\d\d?)|(\d\d?|[a-z]{3,9})[-/ ](\d{4}))$", re.ASCII)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.ASCII | re.IGNORECASE)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WRITTEN = re.compile(
    r"""(?:[a-z]+day,?\s+|(?:mon|tue|wed|thu|fri|sat|sun),?\s+)?
    (\d{1,4}|[a-z]{3,9})([-/.\s])\s*(\d{1,2}|[a-z]{3,9})[-/.,\s]+(\d{1,4})\.?
    (?:[-t_,\s]+(\d{1,2})(?:[-:.\s](\d{1,2})(?:[-:.\s](\d{1,2}(?:[.,]\d+)?))?)?)?
    \s*(?:([ap])\.?m\.?)?\s*(?:(?:utc|gmt)(?=[-+]))?(z|utc|gmt|[-+]\d\d:?\d\d)?""",
    re.VERBOSE | re.ASCII,
)
_ORDERS = ("dmy", "mdy", "ymd")


def _written(text: str, order: str | None) -> datetime:
    """Raises LookupError if the date needs an order and has none."""
    text = _CTIME.sub(r"\1 \4 \2\3", as_seen(text).lower())
    match = _WRITTEN.fullmatch(_MONTH.sub(r"\1\4-\2\3-01", text))
    if not match:
        raise ValueError
    first, _, second, third, hour, minute, seconds, half, zone = match.groups()
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    elif order is None:
        raise LookupError
    parts = dict(zip(order, (first, second, third), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) != 4:
        if len(parts["y"]) != 2:
            raise ValueError
        year += 2000 if year < 69 else 1900
    month = _MONTHS.index(parts["m"][:3]) + 1 if parts["m"].isalpha() else int(parts["m"])
    hours = int(hour or 0) % 12 + 12 * (half == "p") if half else int(hour or 0)
    minutes, rest = int(minute or 0), float((seconds or "0").replace(",", "."))
    if hours > 24 or minutes > 59 or rest >= 61:
        raise ValueError
    tzinfo = None if not zone else UTC if zone.isalpha() else datetime.strptime(zone, "%z").tzinfo
    day = datetime(year, month, int(parts["d"]), tzinfo=tzinfo)
    return day + timedelta(hours=hours, minutes=minutes, seconds=rest)


def _compact(text: str) -> datetime:
    """2024010105, with as much of the time of day as there is."""
    if not (match := _COMPACT.fullmatch(text)):
        raise ValueError
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    if hour > 24 or (hour == 24 and minute + second):
        raise ValueError
    fraction = float(f"0.{match[7] or 0}")
    return datetime(year, month, day, 0, minute, second) + timedelta(hours=hour, seconds=fraction)


def _fits(parse: Any, texts: Iterable[str]) -> float:
    """The share of the texts that it takes."""
    fitting = []
    for text in texts:
        fitting.append(False)
        with suppress(ValueError):
            fitting[-1] = bool(parse(text))
    return sum(fitting) / len(fitting)


def is_format(format: str) -> bool:
    return "%" in format or format in (*_UNITS, *_ORDERS, "excel")


def time_text(cell: Any) -> str:
    if isinstance(cell, np.timedelta64):
        return label(cell / np.timedelta64(1, "s"))
    return label(cell.total_seconds() if isinstance(cell, timedelta) else cell)


def digits_kind(texts: list[str], former: str | None) -> str | None:
    """What a column's bare numbers are, by its first cells and by what they were before."""
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    if 2 * len(numbers) <= len(texts):
        return None if texts else former
    # A stray cell must not decide. Under 1 in 4 Unix times of the 2030s reads as an hour.
    if former != COUNTER and _fits(_compact, numbers) >= 0.9:
        return COMPACT
    sizes = [abs(float(text.replace(",", "."))) for text in numbers]
    # A counter may be about to pass for Unix time, while a clock that is not yet set leaps.
    counts = sizes[0] < _LEAST_UNIX and sizes[len(sizes) // 2] < 5 * _LEAST_UNIX
    return COUNTER if counts or (former == COUNTER and sizes[0] < 1e12) else UNIX


def may_be_days(text: str) -> bool:
    """As a spreadsheet counts them, from 1982 to 2064."""
    return bool(re.fullmatch(r"[345]\d{4}([.,]\d*)?", text))


def refuse_unclear_digits(texts: list[str], needed: bool) -> None:
    """For first times that could be either of two things. `needed`: their unit matters."""
    if needed and may_be_days(texts[0]):
        raise UsageError(
            f"the time {texts[0]!r} may be seconds or a spreadsheet's days; "
            "give --time-format s or --time-format excel"
        )
    length = len(texts[0])
    # As Unix time these would lie decades ahead, or in the 1970s.
    short_year = length in (10, 12) and texts[0][:2] > "20" and texts[0][0] == "2"
    if (short_year or (needed and length == 6)) and _fits(_compact, ("20" + t for t in texts)) == 1:
        raise UsageError(
            f"the time {texts[0]!r} may be a count or a date with a two-digit year; give "
            f"--time-format {'ms' if length == 12 else 's'} or "
            f"--time-format {'%y%m%d%H%M%S'[:length]}"
        )


class Clock:
    """`format` is a strptime format, a date order such as dmy, or a unit of Unix time."""

    def __init__(
        self, format: str | None = None, order: str | None = None, digits: str | None = None
    ) -> None:
        self.order = format if format in _ORDERS else order
        self.format = None if format in _ORDERS else format
        self.digits = None if self.format else digits
        self._per_second = _UNITS.get(self.format or "", 0)

    def read_plain(self, cells: list[Any], seconds: Array) -> list[Any]:
        """The times as records show them, or None for those that `read` must look at."""
        if self.digits == COUNTER:
            read_numbers(cells, seconds, False)
            return [None if math.isnan(value) else value for value in seconds.tolist()]
        unix = bool(self._per_second) or self.digits == UNIX
        return read_times(cells, seconds, "%" not in (self.format or ""), unix, self._per_second)

    def read(self, cell: Any) -> tuple[float, str | float]:
        """A time with no zone counts as UTC, so it has no daylight saving."""
        seconds = np.empty(1)
        is_typed = isinstance(cell, date | np.datetime64)
        text = time_text(cell)
        if is_typed and (shown := read_times([text], seconds, True, False, 0)[0]):
            return float(seconds[0]), shown
        try:
            time = datetime.fromisoformat(text) if is_typed else self._parse(text)
        except (ValueError, OverflowError, OSError):
            raise ValueError(self._misfit(text)) from None
        except LookupError:
            raise ValueError("may be day or month first (give --time-format dmy or mdy)") from None
        if isinstance(time, tuple):
            return time
        since = time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()
        return since, time.isoformat()

    def _misfit(self, text: str) -> str:
        if self.format:
            return f"does not fit --time-format {self.format}"
        if _NUMBER.fullmatch(text) or self.digits == COUNTER:
            return "is not written like the column's other times (see --time-format)"
        if _TIME_OF_DAY.fullmatch(text):
            return "has no date (give the date's column as a --time too, or see --time-format)"
        return "has no known format (see --time-format)"

    def _parse(self, text: str) -> datetime | tuple[float, str | float]:
        if self.format and "%" in self.format:
            return datetime.strptime(text, self.format)
        text = text.removeprefix("'")  # how a spreadsheet keeps a cell as text
        if not _NUMBER.fullmatch(text):
            if self.digits == COUNTER:
                raise ValueError
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                return _written(text, self.order)
        if self.digits == COMPACT:
            return _compact(text)
        text = text.replace(",", ".")
        if self.format == "excel":
            return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400, 3))
        seconds = np.empty(1)
        if self.digits == COUNTER:
            shown = self.read_plain([text], seconds)[0]
        elif not (self.format or self.digits) and _fits(_compact, [text]):
            return _compact(text)
        else:  # devices on one feed may send Unix time among others' dates
            shown = read_times([text], seconds, False, True, self._per_second)[0]
        if shown is None:
            raise ValueError
        return float(seconds[0]), shown

    def needs_order(self, text: str) -> bool:
        try:
            self._parse(text)
        except LookupError:
            return True
        except (ValueError, OverflowError, OSError):
            pass
        return False

    def find_order(self, texts: Iterable[str]) -> str:
        """Find the order of day and month, reading no further than it takes."""
        spans: dict[str, list[float]] = {order: [] for order in _ORDERS}
        example = ""
        for text in filter(self.needs_order, texts):
            fitting = {}
            for order, span in spans.items():
                with suppress(ValueError):
                    seconds = [*span, Clock(order=order).read(text)[0]]
                    fitting[order] = [min(seconds), max(seconds)]
            spans, example = fitting or spans, example or text
            # Nearly any date with a two-digit year also reads year first. If that is wrong,
            # each new day seems to be a new year.
            if len(spans) > 1 and spans.get("ymd"):
                lengths = {order: high - low for order, (low, high) in spans.items()}
                year_first = lengths.pop("ymd")
                if year_first > 100 * 86400 + min(lengths.values()):
                    del spans["ymd"]
                elif min(lengths.values()) > 100 * 86400 + year_first:
                    spans = {"ymd": spans["ymd"]}
            if len(spans) == 1:
                break
        if len(spans) > 1:
            spans.pop("ymd", None)
        if len(spans) > 1 and not re.match(r"\d+\.\d", example):  # dots are always day first
            raise UsageError(
                f"the date {example!r} may be day first or month first; "
                "give --time-format dmy or --time-format mdy"
            )
        return next(iter(spans))


def shown_arrivals(arrivals: Iterable[float], seconds: Array) -> list[Any]:
    return read_times(list(arrivals), seconds, False, True, 1)
