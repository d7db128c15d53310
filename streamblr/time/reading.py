"""A cell as a time, however it is written."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from .._errors import CellError, Phrase, UsageError, option
from .._text import label
from ._moments import PlainReader
from .stamps import DATE_ORDERS, NO_DATE, UNIX_UNITS, Stamp, stamp_of
from .written_dates import parse_written

# What a column's bare numbers are. One reading holds for all of them.
COUNTER, UNIX, COMPACT = "counter", "unix", "compact"

_LEAST_UNIX = 1e8
_LARGEST_COUNT = 1e150
_ISO = PlainReader(iso=True)
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:[.,]?(\d{3}|\d{6}))?)?)?)?", re.ASCII
)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.ASCII | re.IGNORECASE)
_SEE_FORMAT = Phrase("see {time_format}")
_GIVE_ORDER = Phrase("give {time_format:dmy} or {time_format:mdy}")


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


def are_compact_dates(texts: list[str]) -> bool:
    """Such as 20240101 or 2024010105. A stray cell must not decide. Under 1 in 4 Unix times of the
    2030s reads as an hour."""
    return bool(texts) and _fits(_compact, texts) >= 0.9


def time_text(cell: Any) -> str:
    if isinstance(cell, np.timedelta64):
        return label(cell / np.timedelta64(1, "s"))
    return label(cell.total_seconds() if isinstance(cell, timedelta) else cell)


def digits_kind(texts: list[str], former: str | None) -> str | None:
    """What a column's bare numbers are, by its first cells and by what they were before."""
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    if 2 * len(numbers) <= len(texts):
        return None if texts else former
    if former != COUNTER and are_compact_dates(numbers):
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
        doubt = f"the time {texts[0]!r} may be seconds or a spreadsheet's days"
        raise UsageError(Phrase("{}; give {time_format:s} or {time_format:excel}", doubt))
    length = len(texts[0])
    # As Unix time these would lie decades ahead, or in the 1970s.
    short_year = length in (10, 12) and texts[0][:2] > "20" and texts[0][0] == "2"
    if (short_year or (needed and length == 6)) and _fits(_compact, ("20" + t for t in texts)) == 1:
        doubt = f"the time {texts[0]!r} may be a count or a date with a two-digit year"
        formats = "ms" if length == 12 else "s", "%y%m%d%H%M%S"[:length]
        raise UsageError(
            Phrase("{}; give {} or {}", doubt, *(option("time_format", f) for f in formats))
        )


class TimeReader(PlainReader):
    """Reads one column's times. `format` is a strptime format, a date order such as dmy, or a unit
    of Unix time. `order` and `digits` are what its first cells have shown."""

    def __init__(
        self, format: str | None = None, order: str | None = None, digits: str | None = None
    ) -> None:
        self.order = format if format in DATE_ORDERS else order
        self.format = None if format in DATE_ORDERS else format
        self.digits = None if self.format else digits
        per_second = UNIX_UNITS.get(self.format or "", 0)
        is_count = self.digits == COUNTER
        is_iso = not is_count and "%" not in (self.format or "")
        super().__init__(is_count, is_iso, bool(per_second) or self.digits == UNIX, per_second)
        self._unix = PlainReader(unix=True, per_second=per_second)

    def read(self, cell: Any) -> Stamp:
        """A time with no zone counts as UTC, so it has no daylight saving."""
        text = time_text(cell)
        try:
            if isinstance(cell, date | np.datetime64):
                return _ISO.read_plain(text) or stamp_of(datetime.fromisoformat(text))
            time = self._parse(text)
        except (ValueError, OverflowError, OSError):
            raise self._misfit(text) from None
        except LookupError:
            raise CellError("may be day or month first", _GIVE_ORDER) from None
        return time if isinstance(time, tuple) else stamp_of(time)

    def _misfit(self, text: str) -> CellError:
        if self.format:
            return CellError(f"does not fit {self.format}", _SEE_FORMAT)
        if _NUMBER.fullmatch(text) or self.digits == COUNTER:
            return CellError("is not written like the column's other times", _SEE_FORMAT)
        if _TIME_OF_DAY.fullmatch(text):
            return CellError("has no date", Phrase("give the date's column in {time} too"))
        return CellError("has no known format", _SEE_FORMAT)

    def _parse(self, text: str) -> datetime | Stamp:
        if self.format and "%" in self.format:
            return datetime.strptime(text, self.format)
        text = text.removeprefix("'")  # how a spreadsheet keeps a cell as text
        if not _NUMBER.fullmatch(text):
            if self.digits == COUNTER:
                raise ValueError
            # In ISO 8601, 10.30 would be a fraction.
            with suppress(ValueError):
                if not re.search(r"[ T]\d\d\.\d", text):
                    return datetime.fromisoformat(text)
            return parse_written(text, self.order)
        if self.digits == COMPACT:
            return _compact(text)
        text = text.replace(",", ".")
        if self.format == "excel":
            return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400, 3))
        if self.digits == COUNTER and abs(float(text)) <= _LARGEST_COUNT:
            return float(text), NO_DATE, 0
        if not (self.format or self.digits) and _fits(_compact, [text]):
            return _compact(text)
        # Devices on one feed may send Unix time among others' dates.
        if stamp := self._unix.read_plain(text) or self._unix.read_plain(float(text)):
            return stamp
        raise ValueError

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
        spans: dict[str, list[float]] = {order: [] for order in DATE_ORDERS}
        example = ""
        for text in filter(self.needs_order, texts):
            fitting = {}
            for order, span in spans.items():
                with suppress(ValueError):
                    seconds = [*span, TimeReader(order=order).read(text)[0]]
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
            doubt = f"the date {example!r} may be day first or month first"
            raise UsageError(Phrase("{}; {}", doubt, _GIVE_ORDER))
        return next(iter(spans))
