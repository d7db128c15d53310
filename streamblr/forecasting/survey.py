"""What a series's history shows of it: which components it gets, and what its values are like."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..time.durations import DAY, WEEK, shown_duration
from ..time.holidays import Holidays
from ._steps import History
from .components import Component, HolidayEffects, MonthEnd, Season
from .config import YEAR, in_months
from .periods import forecast_share, strong_period

_NAMES = {DAY: "day", WEEK: "week", YEAR: "year"}
# A season up to this long, beside a longer one, is not doubted once it has had so many cycles.
_SURE_STEPS, _SURE_CYCLES = 31, 6
_TWO_MONTHS = 60
_SURVEYS = [0, 2, 4, *(int(8 * 1.5**k) for k in range(24))]  # lengths of the history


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
    ignores_zero: bool = False  # its noise does not shrink as it nears 0, so it may pass that
    first: int = 0  # step that it is of
    length: int = 0
    edits: float = 0  # of the history by then

    @property
    def unit(self) -> float:
        return self.centre if self.centre > 0 else self.scale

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
        shape = zeros > 0.1, is_sparse and not found, size, dispersion, found
        return cls(centre, scale, *shape, bool((read % 1).any()) and _ignores_zero(read / scale))

    def components(self, calendar: Calendar, clocks: range) -> list[Component]:
        periods, every = calendar.all_periods(), calendar.every
        longest_sure = min(max(periods, default=0), _SURE_STEPS + 1, len(clocks) / _SURE_CYCLES)
        found: list[Component] = [
            Season(calendar.name_of(period), period, period < longest_sure)
            for period in periods
            if period < 2 * len(clocks) + 16  # or it cannot be told from a trend
        ]
        if self.found:
            found.append(Season(calendar.name_of(self.found), self.found, True))
        if (
            every == DAY
            and calendar.is_default
            and len(clocks) >= _TWO_MONTHS
            and abs(clocks.stop) < 1e6
        ):
            found.append(MonthEnd())
        if calendar.holidays and every and every % DAY == 0 and every <= 2 * WEEK:
            days = int(every // DAY), int(calendar.phase // DAY)
            found.append(HolidayEffects.of(calendar.holidays, clocks, *days))
        return found


def _ignores_zero(y: Array) -> bool:
    """The noise of an amount shrinks at least as the root of its level."""
    if len(y) < 48 or y.min() <= 0:
        return False
    bends, order = np.abs(np.diff(y, 2)), np.argsort(y[:-2] + y[1:-1] + y[2:])
    low, high = order[: len(y) // 4], order[-(len(y) // 4) :]
    ratio = y[low + 1].mean() / y[high + 1].mean()
    is_noisy = np.median(bends[low]) > 0
    return bool(is_noisy and ratio < 0.7 and bends[low].mean() > ratio**0.3 * bends[high].mean())


def means_in(rows: Array) -> Array:
    """Of a history's rows."""
    return rows[:, 0]


class Surveyor:
    """Surveys a history again as that grows. Once it is full, half of it is let go."""

    _survey: Survey

    def __init__(self, calendar: Calendar, values: Callable[[Array], Array] = means_in) -> None:
        """`values` takes them from the history's rows."""
        self._calendar, self.values = calendar, values
        self._span = 0, 0  # the steps for which the survey holds

    def survey(self, history: History) -> Survey:
        if self._span[0] <= history.newest < self._span[1] and history.edits == self._survey.edits:
            return self._survey
        half, count = history.size // 2, int(history.newest - history.first)
        dropped = max(count // half - 1, 0) * half
        first, count = int(history.first) + dropped, count - dropped
        place = bisect_right(_SURVEYS, count)
        count, end = (half, 2 * half) if dropped else _SURVEYS[place - 1 : place + 1]
        self._span = first + count, first + min(end, 2 * half)
        survey = Survey.of(self.values(history.rows(first, first + count)), self._calendar)
        self._survey = survey._replace(first=first, length=count, edits=history.edits)
        return self._survey
