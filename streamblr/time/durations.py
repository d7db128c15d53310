"""Arguments that are amounts: durations, counts of steps, and ranges of values."""

from __future__ import annotations

import math
import numbers
import re
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np

from .._errors import SpecError

DAY, WEEK = 86400, 604800
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": DAY, "w": WEEK, "y": 31557600}

Bounds: TypeAlias = tuple[float | None, float | None]


def is_real(value: Any) -> bool:
    if type(value) in (float, int):
        return True
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)


def amount(value: Any, units: dict[str, Any]) -> float:
    """A number, or text of one with a unit. NaN for anything else."""
    if isinstance(value, str):
        pattern = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(units)})?"
        match = re.fullmatch(pattern, value.strip())
        return float(match[1]) * units.get(match[2], 1) if match else math.nan
    return float(value) if is_real(value) else math.nan


def duration(argument: str, value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    seconds = seconds / np.timedelta64(1, "s") if isinstance(seconds, np.timedelta64) else seconds
    if not 0 < (seconds := amount(seconds, _SECONDS)) < 1e18:
        raise SpecError(
            argument, f"takes a time such as 500ms, 30s, 5m, 12h, 1d or 1w; got {value!r}"
        )
    return float(seconds)


def shown_duration(seconds: float) -> str:
    """In the largest unit that leaves no fraction, as `duration` reads it."""
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return np.format_float_positional(seconds / _SECONDS[unit], 9, trim="-") + unit


def steps_or_time(argument: str, value: Any, most: int, unit: str = "steps") -> int | str:
    """A bare number counts. A duration comes back as text."""
    if not (is_real(value) or (isinstance(value, str) and re.fullmatch(r"[-+\d. ]+", value))):
        try:
            return shown_duration(duration(argument, value))
        except SpecError:
            pass
    elif 1 <= (count := amount(value, _SECONDS)) <= most and count.is_integer():
        return int(count)
    raise SpecError(
        argument,
        f"must be a count of {unit}, from 1 to {most:,}, or a time such as 6h or 1d; got {value!r}",
    )


def event_rate_of(argument: str, value: Any) -> float:
    if not is_real(value) or not 0 < value <= 0.01:
        raise SpecError(
            argument, f"must lie above 0 and at most at 0.01, such as 1e-4; got {value!r}"
        )
    return float(value)


def value_range(argument: str, value: Any) -> Bounds:
    ends = list(value) if isinstance(value, tuple | list | np.ndarray) else []
    if len(ends) == 2 and all(end is None or is_real(end) for end in ends):
        low, high = open_ended((ends[0], ends[1]))
        if low < high:
            return (low if low > -math.inf else None), (high if high < math.inf else None)
    raise SpecError(
        argument, f"must be a lower end below an upper end, such as (0, None); got {value!r}"
    )


def open_ended(bounds: Bounds | None) -> tuple[float, float]:
    low, high = bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)
