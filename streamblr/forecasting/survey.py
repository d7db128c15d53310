"""What a series's history shows of it: which components it gets, and what its values are like."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from ..time.durations import DAY, WEEK, shown_duration
from ..time.holidays import Holidays
from .components import Component, HolidayEffects, MonthEnd, Season
from .config import YEAR, in_months
from .periods import forecast_share, strong_period

_NAMES = {DAY: "day", WEEK: "week", YEAR: "year"}
_SURE_STEPS = 31  # a season up to this long, beside a longer one, is not doubted


class Calendar(NamedTuple):
    """A series's steps, and the seasons that they were given or have by default."""

    every: float | None  # in seconds, if the steps have times
    phase: float
    periods: tuple[float, ...]
    is_default: bool
    holidays: Holidays | None

    def name_of(self, period: float) -> str:
        if not self.every:
            return f"{period:g} steps"
        seconds = period * self.every
        near = (name for length, name in _NAMES.items() if abs(seconds / length - 1) < 1e-3)
        return next(near, shown_duration(float(f"{seconds:.4g}")))

    def all_periods(self) -> list[float]:
        """The default has the year too."""
        if self.is_default and self.every and self.every >= DAY and not in_months(self.every):
            return [*self.periods, *[YEAR / self.every] * (self.every <= YEAR / 2)]
        return list(self.periods)

    def of_cycles(self, cycle: float) -> "Calendar":
        """For the means of cycles of this many steps."""
        longer = tuple(period / cycle for period in self.periods if period >= 2 * cycle)
        return self._replace(every=self.every and self.every * cycle, phase=0, periods=longer)


class Survey(NamedTuple):
    """What a series' steps so far show, which decides its components."""

    centre: float
    scale: float
    has_zeros: bool  # so many that they are no outliers
    is_sparse: bool  # mostly 0, at times that no season tells
    size: float  # of the values that are not 0
    dispersion: float  # their variance from step to step, over their mean
    found: float | None  # a period of its own

    @classmethod
    def of(cls, y: Array, calendar: Calendar) -> "Survey":
        if not len(read := y[~np.isnan(y)]):
            return cls(0.0, 1.0, False, False, 0.0, 0.0, None)
        centre, zeros = float(np.median(read)), float(np.mean(read == 0))
        scale = float(np.abs(read - centre).mean()) or abs(centre) or 1.0
        periods = calendar.all_periods()
        is_zero = np.where(np.isnan(y), np.nan, y == 0)
        is_sparse = zeros > 0.5 and all(forecast_share(is_zero, p) < 0.4 for p in periods)
        # Within months and quarters, a second cycle takes decades to show.
        may_hide = calendar.is_default and not (
            in_months(calendar.every) and periods and len(y) < 400
        )
        found = strong_period((y - centre) / scale, periods) if may_hide else None
        size = float(np.abs(read).mean()) / (1 - zeros) if zeros < 1 else 0.0
        moves = np.diff(read / scale, prepend=read[0] / scale)
        dispersion = scale * float(np.mean(moves**2) / 2 / max(np.mean(read / scale), 1e-9))
        return cls(centre, scale, zeros > 0.1, is_sparse and not found, size, dispersion, found)

    def components(self, calendar: Calendar, clocks: range) -> list[Component]:
        periods, every = calendar.all_periods(), calendar.every
        found: list[Component] = [
            Season(calendar.name_of(period), period, period < min(max(periods), _SURE_STEPS + 1))
            for period in periods
            if period < 2 * len(clocks) + 16  # or it cannot be told from a trend
        ]
        if self.found:
            found.append(Season(calendar.name_of(self.found), self.found, True))
        if every == DAY and calendar.is_default and abs(clocks.stop) < 1e6:
            found.append(MonthEnd())
        if calendar.holidays and every and every % DAY == 0 and every <= 2 * WEEK:
            days = int(every // DAY), int(calendar.phase // DAY)
            found.append(HolidayEffects.of(calendar.holidays, clocks, *days))
        return found
