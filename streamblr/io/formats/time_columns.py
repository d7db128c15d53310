"""Finding the columns that give each row's time, when nobody has named them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from ..._errors import CellError
from ...time.reading import TimeReader, may_be_days, time_text
from .block import Block
from .frames import as_list
from .names import normal, visible
from .numbers import looks_missing

_PARTS = (
    "#?(yy|yr|yyyy|year)",
    "mm|mo|mon|mnth|month",
    "dd|dy|day",
    "hh|hr|hour",
    "mm|mn|min|minute",
)
_SECONDS = "ss|sec|second"
_NAMED = re.compile(
    r"_?((unix|epoch|elapsed|date)?time(stamp)?|t|ts|epoch|date|seconds|millis|uptime)(\W.*|m?s)?"
)
_TIME_OF_DAY = re.compile(r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_SAMPLE_ROWS = 200


def _next_parts(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """A column for each pattern, as far as there are any. A name with two meanings, as mm has, is
    taken in the columns' order."""
    left, found = list(names), []
    for pattern in patterns:
        name = next((n for n in left if re.fullmatch(rf"({pattern})(#\d+)?", normal(n))), "")
        found.append(name)
        left = [other for other in left if other != name]
    return list(takewhile(bool, found))


def date_parts(block: Block, fewest: int = 3) -> tuple[str, ...]:
    """Columns for the year, the month, the day and any finer parts, if they give dates."""
    parts = _next_parts(visible(block.names()), [*_PARTS, _SECONDS])
    rows = zip(*(_texts(block, name) for name in parts), strict=False)
    return (
        tuple(parts) if len(parts) >= fewest and _are_dates([" ".join(own) for own in rows]) else ()
    )


def find_time(block: Block) -> tuple[str, ...]:
    if block.time_column:
        return (block.time_column,)
    texts = {name: _texts(block, name) for name in visible(block.names())[:500]}
    written = [n for n, own in texts.items() if not _mostly(own, r"[-+\d.,eE]+") or _is_dotted(own)]
    dates = [name for name in written if _are_dates(texts[name])]
    if dates:
        date = max(dates, key=lambda name: len(set(texts[name])))
        return date, *_time_of_day(texts, date)
    named = [name for name in texts if _NAMED.fullmatch(normal(name))]
    counted = [name for name in named if _counts_up_or_down(texts[name])]
    return date_parts(block, 2) or tuple(counted[:1])


def are_serial_days(block: Block, names: Sequence[str]) -> bool:
    """A spreadsheet's, with the time of day as a fraction."""
    texts = _texts(block, names[0]) if len(names) == 1 and names[0] in block.names() else []
    return bool(texts) and all(map(may_be_days, texts)) and _mostly(texts[1:9], r".*[.,]\d{3,}|.*5")


def _time_of_day(texts: dict[str, list[str]], date: str) -> list[str]:
    """The columns that a date with no time of its own needs."""
    if not _mostly(texts[date], r"[^:_]{6,20}( 00:00:00)?") or _mostly(
        texts[date], r".* \d+\.\d+.*"
    ):
        return []
    clocks = [name for name in texts if _mostly(texts[name], _TIME_OF_DAY.pattern) and name != date]
    clocks = [
        n for n in clocks if _mostly(texts[n], r".*[:.].*[:.].*|.*:.*") or _NAMED.match(normal(n))
    ]
    return clocks[:1] or _next_parts(list(texts), [*_PARTS[3:], _SECONDS])


def _texts(block: Block, name: str) -> list[str]:
    cells = as_list(block.part(0, _SAMPLE_ROWS).column(name, lambda _: None))
    texts = (
        time_text(cell).removesuffix(".0") for cell in cells if isinstance(cell, str | float | int)
    )
    return [text for text in texts if not looks_missing(text)]


def _mostly(texts: list[str], pattern: str) -> bool:
    return sum(bool(re.fullmatch(pattern, text, re.I)) for text in texts) > 0.8 * len(texts)


def _is_dotted(texts: list[str]) -> bool:
    return _mostly(texts, r"\d+[-.]\d+[-.]\d+|\d{4}-\d\d")


def _are_dates(texts: list[str]) -> bool:
    count = 0
    for text in texts:
        for order in "dmy", "mdy":
            with suppress(CellError):
                count += 0 < TimeReader(order=order).read(text)[0] + 3e9 < 1e10
                break
    return count > 0.8 * len(texts)


def _counts_up_or_down(texts: list[str]) -> bool:
    """Which tells a column t of times from one of temperatures."""
    with suppress(ValueError):
        values = [float(text.replace(",", ".")) for text in texts]
        steps = [b - a for a, b in zip(values, values[1:], strict=False) if a != b]  # noqa: RUF007
        rises = sum(step > 0 for step in steps)
        return bool(values) and (
            min(values) > 1e9 or max(rises, len(steps) - rises) > 0.95 * len(steps)
        )
    return False
