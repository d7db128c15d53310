"""A forecaster's arguments, and the step and the seasons that they come to."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import OptionError
from .._types import Array, Bounds, is_real, open_ended
from ..config.declaring import Config, Option, Rule
from ..config.monitor import MonitorConfig
from ..config.rules import LONGEST_HORIZON, TOMORROW, each
from ..time.durations import DAY, WEEK, duration, shown_duration
from ..time.stamps import as_datetimes
from ..time.zones import ZoneName

MONTH = 30.436875 * DAY
YEAR = 12 * MONTH
_SEASONS_IN_ROWS = 24, 168
_MOST_SEASONS = 12
_FAR_BELOW_ZERO = -1e100
_TWO_LONG_DAYS = 49 * 3600.0
_MOST_CHOSEN_STEPS = 1500  # in a horizon, where any step would do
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


def month_starts(seconds: Array) -> Array:
    """For steps that each start within days of a month's first."""
    months = as_datetimes(seconds + 15 * DAY).astype("datetime64[M]")
    starts: Array = months.astype("datetime64[s]").astype(float)
    return starts


def _season(name: str, value: Any) -> float | str:
    if is_real(value) and not 2 <= value <= 1e9:
        raise OptionError(name, f"must each be two steps or more; got {value!r}")
    return float(value) if is_real(value) else shown_duration(duration(name, value))


_SHARED: dict[str, Any] = MonitorConfig.declared
_SEASONS: Any = Option(each(Rule(_season)), "Cycles, as times or counts of steps.")


class ForecastConfig(Config, frozen=True):
    """A horizon or a season that is text is a duration, and one that is a number counts steps."""

    horizon: int | str = _SHARED["horizon"]._replace(default=24)
    every: float | None = _SHARED["every"]
    seasons: tuple[float | str, ...] | None = _SEASONS
    tz: ZoneName | None = _SHARED["tz"]
    bounds: Bounds | None = _SHARED["bounds"]
    kind: str | None = _SHARED["kind"]
    unit: str | None = _SHARED["unit"]
    holidays: tuple[str, ...] = _SHARED["holidays"]
    time_format: str | None = _SHARED["time_format"]

    @classmethod
    def of_monitor(cls, config: MonitorConfig) -> ForecastConfig:
        seasons = list(map(shown_duration, config.seasons)) or None
        overrides: dict[str, Any] = {"seasons": seasons}
        # A forecast stops at 0 unless something shows that the readings need not.
        low, high = open_ended(config.bounds)
        limits = dict(config.below).values() if isinstance(config.below, tuple) else [config.below]
        is_expected = any(limit is not None and limit <= 0 for limit in limits)
        if low == -np.inf and is_expected:
            overrides["bounds"] = _FAR_BELOW_ZERO, high
        return cls.of({name: getattr(config, name) for name in cls.declared} | overrides)

    def _check(self) -> None:
        if (count := len(self.seasons or ())) > _MOST_SEASONS:
            raise OptionError(
                "seasons", f"takes at most {_MOST_SEASONS} for a forecast; got {count}"
            )
        if self.every:
            count_steps(self.horizon, self.every)
            self.periods(self.every)

    def periods(self, every: float | None) -> list[float]:
        """The seasons in steps, the shorter first. `every` is None for rows with no times."""
        if self.seasons is None:
            lengths = [DAY / every, WEEK / every] if every else _SEASONS_IN_ROWS
            lengths = [round(12 * MONTH / every)] if every and in_months(every) else lengths
            return [length for length in lengths if length >= 2]
        periods = sorted({_in_steps("seasons", season, every) for season in self.seasons})
        if periods and periods[0] < 2:
            step = f" of {shown_duration(every)}" if every else ""
            raise OptionError("seasons", f"must each be two steps{step} or more")
        return [round(period) if in_months(every) else period for period in periods]


def _in_steps(argument: str, span: float | str, every: float | None) -> float:
    if not isinstance(span, str):
        return span
    if every is None:
        raise OptionError(argument, f"is a time, {span}, but the readings have no times or step")
    return _seconds(span) / every


def _seconds(span: str) -> float:
    return _TWO_LONG_DAYS if span == TOMORROW else duration("", span)


def count_steps(horizon: int | str, every: float | None) -> int:
    """A duration is rounded up to whole steps."""
    if horizon == TOMORROW and (every or 0) > DAY:
        raise OptionError("horizon", f"is tomorrow, but a step is {shown_step(every or 1)}")
    steps = _in_steps("horizon", horizon, every)
    if steps < 1 - 1e-9:
        problem = f"is {horizon}, which is shorter than one step of {shown_step(every or 1)}"
        raise OptionError("horizon", f"{problem}; a bare number counts steps")
    if (count := math.ceil(steps - (0.05 if in_months(every) else 1e-9))) > LONGEST_HORIZON:
        step = shown_step(every or 1)
        raise OptionError(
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
    if gaps[0] == gaps[-1] and gaps[0] in _ROUND_STEPS:
        return float(gaps[0])
    long = gaps[int(0.7 * len(gaps))]
    for gap in gaps[long <= 4.4 * gaps]:
        alike = gaps[np.abs(gaps / gap - 1) <= 0.11]
        step = float(np.median(alike))
        multiples = np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) <= 0.15
        if 4 * len(alike) >= len(gaps) and multiples.mean() >= 0.8:
            nearest = min(_ROUND_STEPS, key=lambda known: abs(known / step - 1))
            tolerance = 0.09 if in_months(nearest) else 0.05
            return nearest if abs(step / nearest - 1) <= tolerance else float(f"{step:.6g}")
    return _round_step(float(max(np.minimum(gaps, 3 * long).mean(), long)))


def step_for(times: Array, horizon: int | str, is_filled: bool) -> float | None:
    """The times' usual step, unless they are uneven and another suits the horizon better. Readings
    that are `is_filled` give every step a value, however short it is."""
    if not (step := usual_step(times)):
        return None
    if not is_filled and not isinstance(horizon, str):
        return step
    gaps = np.diff(np.unique(times))
    is_uneven = gaps.max() > 3 * gaps.min() and not in_months(step)
    if is_filled and is_uneven:
        step = _round_step(min(gaps.mean(), 3600 if isinstance(horizon, str) else DAY))
    if isinstance(horizon, str) and (is_uneven or horizon == TOMORROW):
        most = _MOST_CHOSEN_STEPS if is_filled else LONGEST_HORIZON
        return step if _seconds(horizon) <= most * step else _round_step(_seconds(horizon) / 1440)
    return step


def _round_step(least: float) -> float:
    return next((known for known in _ROUND_STEPS if known >= 0.95 * least), float(round(least)))
