"""What options may be. Each rule takes a value from Python, from TOML or from a flag."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._errors import OptionError
from .._types import Bounds, is_real, is_whole, open_ended
from ..time.durations import amount, duration, steps_or_time
from ..time.holidays import holiday_names
from ..time.stamps import DATE_ORDERS, UNIX_UNITS
from ..time.zones import zone_name
from .declaring import Rule

LONGEST_HORIZON = 10_080  # steps: a week of minutes
TOMORROW = "tomorrow"
KINDS = "sample", "held", "amount", "counter", "state"  # by the numbers in signals/
MOST_SENSORS = 256  # of a machine, as in the kernel
LONGEST_LAG = 1_000_000  # rows
_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def rule(
    wanted: str, fits: Callable[[Any], object], keep: Any = str, flag_type: Any = None
) -> Rule:
    """A rule that accepts a value if `fits(value)`, and stores `keep(value)`. `wanted` is the
    error's text."""

    def check(name: str, value: Any) -> Any:
        if not fits(value):
            raise OptionError(name, f"{wanted}; got {value!r}")
        return keep(value)

    return Rule(check, flag_type or (keep if isinstance(keep, type) else str))


def each(one: Rule, order: Callable[[Any], Any] | None = None) -> Rule:
    """For one value or several. Repeats count once."""

    def check(name: str, values: Any) -> tuple[Any, ...]:
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        checked = dict.fromkeys(one.check(name, v) for v in (values if several else [values]))
        return tuple(sorted(checked, key=order) if order else checked)

    return Rule(check, list[str])


def one_of(*choices: str) -> Rule:
    wanted = f"is {', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    return rule(wanted, lambda value: value in choices, str, Literal[choices])


def count_from(least: int, most: float = math.inf) -> Rule:
    wanted = f"must be a whole number, {least} or more" + f", up to {most:,}" * (most < math.inf)
    return rule(wanted, lambda value: is_whole(value) and least <= value <= most, int)


def chance(example: float) -> Rule:
    wanted = f"must lie between 0 and 1, such as {example}"
    return rule(wanted, lambda value: is_real(value) and 0 < value < 1, float)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _is_encoding(value: Any) -> bool:
    with suppress(LookupError, TypeError):
        return b"a".decode(value, "ignore") is not None
    return False


def _bytes(value: Any) -> float:
    return amount(value.lower() if isinstance(value, str) else value, _BYTES)


def _token(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _bounds(name: str, value: Any) -> Bounds:
    ends = list(value) if isinstance(value, tuple | list | np.ndarray) else []
    if len(ends) == 2 and all(end is None or is_real(end) for end in ends):
        low, high = open_ended((ends[0], ends[1]))
        if low < high:
            return (low if low > -math.inf else None), (high if high < math.inf else None)
    raise OptionError(
        name, f"must be a lower end below an upper end, such as (0, None); got {value!r}"
    )


def _path(name: str, value: Any) -> Path:
    if not (isinstance(value, str | os.PathLike) and value):
        raise OptionError(name, f"takes a path; got {value!r}")
    if os.fspath(value) == "-":
        raise OptionError(name, "takes a path, not -; records are piped when no file is named")
    return Path(value)


def _names(name: str, value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(item, str) for item in names):
        raise OptionError(name, f"takes names such as time,temp,humidity; got {value!r}")
    return tuple(item.strip() for item in names)


def _horizon(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.strip().casefold() == TOMORROW:
        return TOMORROW
    return steps_or_time(name, value, LONGEST_HORIZON)


def _event_rate(name: str, value: Any) -> float | str:
    with suppress(ValueError):
        if isinstance(value, str) and "/" in value and rate_of(value)[1] > 0:
            return value
        value = float(value) if isinstance(value, str) else value
    if is_real(value) and 0 < value <= 0.01:
        return float(value)
    wanted = "must lie above 0 and at most at 0.01, such as 1e-4, or be a count in a time, 1/30d"
    raise OptionError(name, f"{wanted}; got {value!r}")


def rate_of(event_rate: float | str) -> tuple[float, float]:
    """The false events allowed per row, and the seconds between false events. The seconds are 0
    unless the rate is given in time, such as "1/30d"."""
    if not isinstance(event_rate, str):
        return event_rate, 0.0
    count, _, span = (part.strip() for part in event_rate.partition("/"))
    if not 0 < float(count) < math.inf:
        raise ValueError(count)
    return 1e-4, duration("event_rate", span if span[:1].isdigit() else f"1{span}") / float(count)


def _limit(name: str, value: Any) -> Any:
    """A number, or one for each pattern of keys."""
    if not isinstance(value, dict | tuple):
        return NUMBER.check(name, value)
    return (
        tuple((str(key), NUMBER.check(name, limit)) for key, limit in dict(value).items()) or None
    )


def _entities(name: str, value: Any) -> tuple[tuple[str, str], ...]:
    if not (isinstance(value, dict) and all(isinstance(item, str) for item in value.values())):
        raise OptionError(name, 'is a table such as { "sensor.hall" = "home/hall" }')
    return tuple(value.items())


def _targets(name: str, value: Any) -> str | tuple[str, ...]:
    names = () if isinstance(value, str) and not value else COLUMNS.check(name, value)
    if len(names) > MOST_SENSORS:
        raise OptionError(name, f"has {len(names):,} columns; a machine has at most {MOST_SENSORS}")
    return names if len(names) > 1 else "".join(names)


def _is_unit(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value.strip()) <= 40 and value.isprintable()


def _window(name: str, value: Any) -> int | timedelta:
    if is_whole(value) or (isinstance(value, str) and value.isdecimal()):
        return int(value)
    return timedelta(seconds=duration(name, value))


def _drift(name: str, value: Any) -> float | dict[str, float]:
    with suppress(TypeError, ValueError):
        if isinstance(value, list):  # of flags
            pairs = [text.rpartition("=")[::2] for text in value]
            value = dict(pairs) if all(feature for feature, _ in pairs) else " ".join(value)
        if isinstance(value, Mapping):
            return {feature: float(variance) for feature, variance in value.items()}
        return float(value)
    raise OptionError(name, f"takes one number, or NAME=NUMBER each time; got {value!r}")


def _is_topic(value: Any) -> bool:
    is_plain = _is_text(value) and value.isprintable() and not re.search(r"[+#]|^\$", value)
    return is_plain and bool(value.strip("/"))


def _address(name: str, value: Any) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[(.+)\]:|([^:/]*):)?(\d{1,5})", str(value))
    if not found or int(found[3]) > 65535:
        raise OptionError(name, f'is an address such as "127.0.0.1:9108"; got {value!r}')
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _secret(name: str, value: Any) -> str:
    if not _is_text(value):  # the error must not quote it
        raise OptionError(name, "takes an address, as text")
    return str(value)


SWITCH = rule("is true or false", lambda value: value in (True, False), bool)
NUMBER = rule("must be a finite number", lambda v: is_real(v) and abs(v) <= 1e150, float)
POSITIVE = rule("must be a positive number", lambda v: is_real(v) and 0 < v < math.inf, float)
EVENT_RATE = Rule(_event_rate)
LIMIT = Rule(_limit, NUMBER.flag_type)
ENTITIES = Rule(_entities)
SIZE = rule(
    "takes a size of 1MB or more, such as 4GB",
    lambda value: _BYTES["mb"] <= _bytes(value) < 1e18,
    lambda value: int(_bytes(value)),
)
BOUNDS = Rule(_bounds, float)
DRIFT = Rule(_drift, list[str])

TEXT = rule("takes text", _is_text)
URL = Rule(_secret)
PATH = Rule(_path, Path)
COLUMN = rule(
    "needs the name of a column",
    lambda value: (isinstance(value, str) or is_whole(value)) and str(value).strip(),
)
COLUMNS = each(COLUMN)
TARGETS = Rule(_targets, list[str])
HEADER = Rule(_names)
TOKENS = each(Rule(lambda _, value: _token(value)))
ENCODING = rule("is unknown, so try utf-8 or cp1252", _is_encoding)
DELIMITER = rule(
    "is one character, tab or space",
    lambda value: _is_text(value) and len(_DELIMITERS.get(value, value)) == 1 and value != '"',
    lambda value: _DELIMITERS.get(value, value),
)
TOPIC = rule(
    "needs a plain topic to publish under, with no wildcard", _is_topic, lambda t: t.rstrip("/")
)
TOPIC_OR_SWITCH = Rule(lambda name, v: v if isinstance(v, bool) else TOPIC.check(name, v))
ADDRESS = Rule(_address)

DURATION = Rule(duration)
ZONE = Rule(zone_name)
HOLIDAYS = Rule(holiday_names, list[str])
HORIZON = Rule(_horizon)
KIND = one_of(*KINDS)
UNIT = rule("must be a short text, such as kWh", _is_unit, str.strip, str)
WINDOW = Rule(_window)
LAGS = each(
    Rule(partial(steps_or_time, most=LONGEST_LAG, unit="rows")),
    lambda lag: (isinstance(lag, str), duration("lags", lag)),
)
TIME_FORMAT = rule(
    "is dmy, mdy or ymd; s, ms, us or ns for Unix time; excel; or a format like '%d.%m.%Y %H:%M'",
    lambda value: (
        _is_text(value) and ("%" in value or value in (*UNIX_UNITS, *DATE_ORDERS, "excel"))
    ),
)
