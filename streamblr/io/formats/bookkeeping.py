"""Numeric columns that measure nothing: row numbers, labels and the parts of a date."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from .names import normal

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
VALUE = re.compile(r"(?i)state|_?value|val|reading")


def is_bookkeeping(name: str, cells: Sequence[Any]) -> bool:
    """By its name, or because it counts the rows."""
    if _NAMES.fullmatch(normal(name)) or re.search(r"(?i)[ _.]id$", name):
        return True
    with suppress(TypeError, ValueError):
        first = [float(cell) for cell in cells[:200]]
        return len(first) >= 5 and all(b - a == 1 for a, b in pairwise(first))
    return False
