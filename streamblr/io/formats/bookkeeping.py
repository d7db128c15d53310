"""Numeric columns that measure nothing: row numbers, labels and the parts of a date."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ..._text import label
from ...time.reading import are_compact_dates
from .names import normal

_SAMPLE_CELLS = 200
_NAMES = re.compile(
    r"#|#?(yy|yr|yyyy|year|mnth|month|day|dd|hh|hr|hour|minute|second|week|season|quarter)"
    r"|week-?day|dayof(week|year|month)|dow|doy|(is)?(holiday|work(ing)?day|weekend)"
    r"|no\.?|nr\.?|id|idx|index|row|record|instant|sample|seq(uence)?|line|unnamed.*|channel"
    r"|label|class|fault|anomaly|changepoint|(date)?time(stamp)?|date|epoch|unixtime|ts"
)
# In an export with a row for each reading: the column that names the sensor, and its value.
NAMING = re.compile(
    r"(?i)(entity|statistic|sensor|tag|point)([ _]?(id|name))?|name|metric|variable|_field"
)
DEVICE = re.compile(
    rf"{NAMING.pattern}|id|topic|model|channel|(device|station|meter|host|machine|site"
    r"|node|room|location|asset|store|turbine|pump|inverter|serial|source)([ _]?(id|name|no|key))?"
)
UNIT = re.compile(r"(?i)units?([ _]of[ _]measure(ment)?)?|uom")
VALUE = re.compile(r"(?i)state|_?value|val|reading")


def is_bookkeeping(name: str, cells: Sequence[Any]) -> bool:
    return bool(bookkeeping_role(name, cells))


def bookkeeping_role(name: str, cells: Sequence[Any]) -> str | None:
    """What the column does, if it measures nothing. `cells` are its first."""
    if counts_rows(cells):
        return "it counts the rows"
    if _NAMES.fullmatch(normal(name)) or re.search(r"(?i)[ _.]id$", name):
        return "by its name, a label or a part of the time"
    if _is_identifier(cells):
        return "an identifier"
    return "a time" if are_compact_dates([label(cell) for cell in cells[:_SAMPLE_CELLS]]) else None


def counts_rows(cells: Sequence[Any]) -> bool:
    with suppress(TypeError, ValueError):
        first = [float(cell) for cell in cells[:_SAMPLE_CELLS]]
        return len(first) >= 5 and {b - a for a, b in pairwise(first)} in ({1}, {-1})
    return False


def _is_identifier(cells: Sequence[Any]) -> bool:
    """A long whole number that stays the same. A meter's count is seldom so long, or so still."""
    texts = {label(cell) for cell in cells}
    return len(cells) >= 5 and len(texts) == 1 and bool(re.fullmatch(r"[0-9]{10,}", texts.pop()))
