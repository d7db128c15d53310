"""Finding the columns that give each row's time, when nobody has named them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import Any

from ..._errors import CellError
from ...time.durations import DAY
from ...time.reading import TimeReader, are_compact_dates, may_be_days, time_text
from .block import HIDDEN, Block, Table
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
    r"_?((unix|epoch|elapsed|date)?time(stamp)?|t|ts|epoch|date|elapsed|seconds|millis|uptime)(\W.*|m?s)?"
)
_TIME_OF_DAY = re.compile(r"\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_SAMPLE_ROWS, _MOST_COLUMNS = 200, 500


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
        tuple(parts)
        if len(parts) >= fewest and _are_dates([" ".join(cells) for cells in rows])
        else ()
    )


def find_time(block: Block, counters: bool = True) -> tuple[str, ...]:
    """The column whose values read as dates and advance, with any that give its times of day. With
    `counters`, a count such as elapsed seconds will do, if its name says so. A column that has no
    name goes by its number."""
    if block.time_column:
        return (block.time_column,)
    names = block.names()[:_MOST_COLUMNS]
    names = names if isinstance(block, Table) else visible(names)
    texts = {name: _texts(block, name) for name in names}
    dates = [name for name in names if _are_times(texts[name], is_named=_is_named(name))]
    if dates:
        date = max(dates, key=lambda name: (_advances(texts[name]), len(set(texts[name]))))
        found = date, *_time_of_day(texts, date)
        # One date in every row is when the file was made, unless there is nothing else.
        if len(found) > 1 or len(set(texts[date])) > 1 or not date_parts(block):
            return tuple(str(names.index(n) + 1) if n.startswith(HIDDEN) else n for n in found)
    counted = [name for name in names if _is_named(name) and _counts_up_or_down(texts[name])]
    counted = [name for name in counted if counters or are_serial_days(block, [name])]
    return date_parts(block, 2 if counters else 3) or tuple(counted[:1])


def reads_as_times(cells: Sequence[Any]) -> bool:
    texts = [time_text(cell) for cell in cells if cell is not None]
    return _are_times(texts, is_named=False)


def _is_named(name: str) -> bool:
    return bool(_NAMED.fullmatch(normal(name)))


def _are_times(texts: list[str], is_named: bool) -> bool:
    """A large number is Unix time if its name says so, or if it keeps a steady pace."""
    if not texts or not _mostly(texts[:5], r".*\d.*"):
        return False
    if _is_dotted(texts) or not _mostly(texts, r"[-+\d.,eE]+"):
        return _are_dates(texts)
    if are_compact_dates(texts):
        return len(set(texts)) > 1 or is_named or len(texts[0]) == 8
    if not _mostly(texts, r"[1-4]\d{9}(\d{3}){0,3}([.,]\d+)?|\d{9}") or not _are_dates(texts):
        return False
    steps = Counter(round(step, 3) for step in _steps(texts))
    return is_named or (bool(steps) and max(steps.values()) > steps.total() / 2)


def _seconds(texts: list[str]) -> list[float]:
    """Those that are dates, in whichever order of day and month fits more."""
    found: list[list[float]] = []
    for reader in map(TimeReader, ["dmy", "mdy"]):
        found.append([])
        for text in texts:
            with suppress(CellError):
                found[-1].append(reader.read(text)[0])
        if len(found[-1]) == len(texts):
            break
    return [seconds for seconds in max(found, key=len) if -3e9 < seconds < 7e9]


def _steps(texts: list[str]) -> list[float]:
    return [b - a for a, b in pairwise(_seconds(texts)) if a != b]


def _advances(texts: list[str]) -> bool:
    return _go_one_way(_steps(texts))


def _go_one_way(steps: list[float]) -> bool:
    rises = sum(step > 0 for step in steps)
    return max(rises, len(steps) - rises) > 0.9 * len(steps)


def are_serial_days(block: Block, names: Sequence[str]) -> bool:
    """A spreadsheet's, with the time of day as a fraction."""
    texts = _texts(block, names[0]) if len(names) == 1 and names[0] in block.names() else []
    return bool(texts) and all(map(may_be_days, texts)) and _mostly(texts[1:9], r".*[.,]\d{3,}|.*5")


def _time_of_day(texts: dict[str, list[str]], date: str) -> list[str]:
    """The columns that a date with no time of its own needs."""
    if any(seconds % DAY for seconds in _seconds(texts[date])):
        return []
    others = {name: cells for name, cells in texts.items() if name != date}
    clocks = [name for name in others if _mostly(others[name], _TIME_OF_DAY.pattern)]
    # 10.30 may as well be a reading, unless it runs on as a clock does.
    clocks = [n for n in clocks if _mostly(others[n], r".*:.*|.*\..*\..*") or _run_on(others[n])]
    if clocks:
        return clocks[:1]
    named = _next_parts(list(others), [*_PARTS[3:], _SECONDS])
    return named or [name for name in others if _are_hours(others[name], texts[date])][:1]


def _run_on(texts: list[str]) -> bool:
    return _mostly(texts, r"([01]?\d|2[0-4])\.[0-5]\d") and _counts_up_or_down(texts)


def _are_hours(texts: list[str], dates: list[str]) -> bool:
    """Whether they are whole numbers up to 24 that run through each date."""
    if len(texts) != len(dates) or not all(re.fullmatch(r"[01]?[0-9]|2[0-4]", t) for t in texts):
        return False
    rows = pairwise(zip(dates, map(int, texts), strict=True))
    steps = [b - a for (date, a), (next_date, b) in rows if date == next_date and a != b]
    return max(map(int, texts)) >= 18 and _go_one_way([*map(float, steps)])


def _texts(block: Block, name: str) -> list[str]:
    cells = as_list(block.part(0, _SAMPLE_ROWS).column(name, lambda _: None))
    texts = (time_text(cell).removesuffix(".0") for cell in cells)
    return [text for text in texts if not looks_missing(text)]


def _mostly(texts: list[str], pattern: str) -> bool:
    return sum(bool(re.fullmatch(pattern, text, re.I)) for text in texts) > 0.8 * len(texts)


def _is_dotted(texts: list[str]) -> bool:
    return _mostly(texts, r"\d+[-.]\d+[-.]\d+|\d{4}-\d\d")


def _are_dates(texts: list[str]) -> bool:
    return len(_seconds(texts[:5])) > 0 and len(_seconds(texts)) > 0.8 * len(texts)


def _counts_up_or_down(texts: list[str]) -> bool:
    """Which tells a column t of times from one of temperatures."""
    with suppress(ValueError):
        values = [float(text.replace(",", ".")) for text in texts]
        return _go_one_way([b - a for a, b in pairwise(values) if a != b])
    return False
