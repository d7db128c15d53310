"""A forecaster's arguments, and the step and the seasons that they come to."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._errors import SpecError
from .._types import Array
from ..time.durations import (
    DAY,
    WEEK,
    Bounds,
    duration,
    is_real,
    shown_duration,
    steps_or_time,
    value_range,
)
from ..time.zones import ZoneName, zone_name

LONGEST_HORIZON = 10_080  # steps: a week of minutes
MONTH = 30.436875 * DAY
_SEASONS_IN_ROWS = 24, 168
_ROUND_STEPS = [
    *(k * 10.0**power for power in range(-6, 0) for k in (1, 2, 5)),
    *(k * unit for unit in (1, 60) for k in (1, 2, 5, 10, 15, 20, 30)),
    *(k * 3600 for k in (1, 2, 3, 4, 6, 8, 12, 24, 168)),
    *(k * MONTH for k in (1, 3, 6, 12)),
]


def in_months(every: float | None) -> bool:
    return every is not None and every >= MONTH and every in _ROUND_STEPS


def shown_step(every: float) -> str:
    if not in_months(every):
        return shown_duration(every)
    return f"{every / MONTH:.0f} month{'s' * (every > MONTH)}"


class Settings(NamedTuple):
    """A horizon or a season that is text is a duration, and one that is a number counts steps."""

    horizon: int | str
    every: float | None
    seasons: tuple[float | str, ...] | None
    tz: ZoneName | None
    bounds: Bounds | None

    def periods(self, every: float | None) -> list[float]:
        """The seasons in steps, the shorter first. `every` is None for rows with no times."""
        if self.seasons is None:
            lengths = [DAY / every, WEEK / every] if every else _SEASONS_IN_ROWS
            lengths = [round(12 * MONTH / every)] if every and in_months(every) else lengths
            return [length for length in lengths if length >= 2]
        periods = sorted({_in_steps("seasons", season, every) for season in self.seasons})
        if periods and periods[0] < 2:
            step = f" of {shown_duration(every)}" if every else ""
            raise SpecError("seasons", f"must each be two steps{step} or more")
        return [round(period) if in_months(every) else period for period in periods]


def make_settings(horizon: Any, every: Any, seasons: Any, tz: Any, bounds: Any) -> Settings:
    settings = Settings(
        steps_or_time("horizon", horizon, LONGEST_HORIZON),
        None if every is None else duration("every", every),
        None if seasons is None else _seasons(seasons),
        None if tz is None else zone_name("tz", tz),
        None if bounds is None else value_range("bounds", bounds),
    )
    if settings.every:
        count_steps(settings.horizon, settings.every)
        settings.periods(settings.every)
    return settings


def _seasons(given: Any) -> tuple[float | str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    seasons: list[float | str] = []
    for season in given if several else [given]:
        if is_real(season) and not 2 <= season <= 1e9:
            raise SpecError("seasons", f"must each be two steps or more; got {season!r}")
        is_count = is_real(season)
        seasons.append(float(season) if is_count else shown_duration(duration("seasons", season)))
    if len(set(seasons)) > 2:
        raise SpecError("seasons", f"takes at most two for a forecast; got {len(seasons)}")
    return tuple(seasons)


def _in_steps(argument: str, span: float | str, every: float | None) -> float:
    if not isinstance(span, str):
        return span
    if every is None:
        raise SpecError(argument, f"is a time, {span}, but the readings have no times or step")
    return duration(argument, span) / every


def count_steps(horizon: int | str, every: float | None) -> int:
    """A duration is rounded up to whole steps."""
    steps = _in_steps("horizon", horizon, every)
    step = shown_step(every or 1)
    if steps < 1 - 1e-9:
        problem = f"is {horizon}, which is shorter than one step of {step}"
        raise SpecError("horizon", f"{problem}; a bare number counts steps")
    if (count := math.ceil(steps - (0.05 if in_months(every) else 1e-9))) > LONGEST_HORIZON:
        raise SpecError(
            "horizon",
            f"is {horizon}, which is {count:,} steps of {step}; the most is {LONGEST_HORIZON:,}, "
            "so choose a longer step",
        )
    return count


def usual_step(times: Array) -> float | None:
    """The pace of regular times, even if some are missing, or a round step that uneven ones will
    mostly fill. None until two differ."""
    gaps = np.sort(np.diff(np.unique(times)))
    if not len(gaps):
        return None
    long = gaps[int(0.7 * len(gaps))]
    for gap in gaps[long <= 4.4 * gaps]:
        alike = gaps[np.abs(gaps / gap - 1) <= 0.11]
        step = float(np.median(alike))
        multiples = np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) <= 0.15
        if 4 * len(alike) >= len(gaps) and multiples.mean() >= 0.8:
            nearest = min(_ROUND_STEPS, key=lambda known: abs(known / step - 1))
            tolerance = 0.09 if in_months(nearest) else 0.05
            return nearest if abs(step / nearest - 1) <= tolerance else float(f"{step:.6g}")
    least = float(max(np.minimum(gaps, 3 * long).mean(), long))
    return next((known for known in _ROUND_STEPS if known >= 0.95 * least), float(round(least)))
