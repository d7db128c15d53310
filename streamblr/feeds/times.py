"""A row's time as seconds since 1970, and as records show it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from .._errors import UsageError

# In place of a date order: the times began as small numbers, and stay numbers as they grow.
COUNTER = "counter"

_EPOCH = datetime(1970, 1, 1)
_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WRITTEN = re.compile(
    r"""(?:[a-z]+day,?\s+|(?:mon|tue|wed|thu|fri|sat|sun),?\s+)?
    (\d{1,4}|[a-z]{3,9})([-/.\s])\s*(\d{1,2}|[a-z]{3,9})[-/.,\s]+(\d{1,4})
    (?:[t_,\s]+(\d{1,2})(?:[:.\s](\d{1,2})(?:[:.\s](\d{1,2}(?:[.,]\d+)?))?)?)?
    \s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt|[-+]\d\d:?\d\d)?""",
    re.VERBOSE | re.ASCII,
)
_ORDERS = ("dmy", "mdy", "ymd")


def _written(text: str, order: str | None) -> datetime:
    """Raises LookupError if the date needs an order and has none."""
    match = _WRITTEN.fullmatch(text.lower())
    if not match:
        raise ValueError
    first, _, second, third, hour, minute, seconds, half, zone = match.groups()
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    elif order is None or order == COUNTER:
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


def shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Clock:
    """`format` is a strptime format, a date order such as dmy, or a unit of Unix time."""

    def __init__(self, format: str | None = None, order: str | None = None) -> None:
        if format and "%" not in format and format not in (*_UNITS, *_ORDERS, "excel"):
            raise UsageError(
                "--time-format is dmy, mdy or ymd; s, ms, us or ns for Unix time; excel; "
                f"or a format such as '%d.%m.%Y %H:%M'. Got {format!r}"
            )
        self.order = format if format in _ORDERS else order
        self._format = None if format in _ORDERS else format

    def read(self, text: str) -> tuple[float, str | float]:
        """A time with no zone counts as UTC, so it has no daylight saving."""
        try:
            time = self._parse(text)
        except (ValueError, OverflowError, OSError):
            fits = f"does not fit --time-format {self._format}"
            raise ValueError(
                fits if self._format else "has no known format (see --time-format)"
            ) from None
        except LookupError:
            raise ValueError("may be day or month first (give --time-format dmy or mdy)") from None
        if isinstance(time, float):
            return time, time
        seconds = time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()
        return seconds, time.isoformat()

    def _parse(self, text: str) -> datetime | float:
        if self._format and "%" in self._format:
            return datetime.strptime(text, self._format)
        if not _NUMBER.fullmatch(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                return _written(text, self.order)
        if not self._format and _COMPACT.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
        number = float(text.replace(",", "."))
        if self._format == "excel":
            return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86400, 3))
        if not self._format and abs(number) < (
            1e12 if self.order == COUNTER else 1e8
        ):  # a counter, or seconds since the start
            return number
        # Each unit's plausible dates are a thousandfold apart.
        unit = next((unit for unit in _UNITS.values() if abs(number) < 1e11 * unit), 1)
        return datetime.fromtimestamp(number / _UNITS.get(self._format or "", unit), UTC)

    def counts(self, text: str) -> bool:
        with suppress(ValueError):
            return isinstance(self.read(text)[1], float)
        return False

    def refuse_day_numbers(self, text: str) -> None:
        """For a first time that could count a spreadsheet's days as well as seconds."""
        if not self._format and re.fullmatch(r"[345]\d{4}([.,]\d*)?", text):
            raise UsageError(
                f"the time {text!r} may be seconds or a spreadsheet's days; "
                "give --time-format s or --time-format excel"
            )

    def needs_order(self, text: str) -> bool:
        try:
            self._parse(text)
        except LookupError:
            return True
        except (ValueError, OverflowError, OSError):
            pass
        return False

    def settle(self, texts: Iterable[str]) -> None:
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
        self.order = next(iter(spans))
