"""What a series's history shows of it: which components it gets, and what its values are like."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..time.durations import DAY, WEEK, shown_duration
from ..time.holidays import Holidays
from ._steps import History
from .components import ForecastComponent, HolidayEffects, MonthEnd, Season
from .config import YEAR, in_months
from .periods import forecast_share, strong_period

_NAMES = {DAY: "day", WEEK: "week", YEAR: "year"}
# A season up to this long, beside a longer one, is not doubted once it has had so many cycles.
_SURE_STEPS, _SURE_CYCLES = 31, 6
_TWO_MONTHS = 60
_ROUND_RATIO = 1024.0
_FAR_BELOW = 0.7  # a level this share of another shows how the noise goes with it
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
        for length, name in _NAMES.items():
            if abs(seconds / length - 1) < 1e-3:
                return name
        return shown_duration(float(f"{seconds:.4g}"))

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
    """What a series' steps so far show, which decides its components.

    The bank's answer does not depend on its centre and unit. They are chosen to stay the same from
    one survey to the next, so that it need not start again.
    """

    centre: float
    unit: float
    has_zeros: bool  # so many that they are no outliers
    is_sparse: bool  # mostly 0, at times that no season tells
    size: float  # of the values that are not 0
    dispersion: float  # their variance from step to step, over their mean
    found: float | None  # a period of its own
    ignores_zero: bool = False  # its noise does not shrink as it nears 0, so it may pass that
    first: int = 0  # step that it is of
    length: int = 0
    edits: float = 0  # of the history by then

    @classmethod
    def of(cls, y: Array, calendar: Calendar) -> "Survey":
        if not len(read := y[~np.isnan(y)]):
            return cls(0.0, 1.0, False, False, 0.0, 0.0, None)
        median, zeros = _median(read), 1 - int(np.count_nonzero(read)) / len(read)
        scale = _mean(np.abs(read - median)) or abs(median) or 1.0
        periods = calendar.all_periods()
        is_sparse = zeros > 0.5 and all(
            forecast_share(np.abs(np.sign(y)), p) < 0.4 for p in periods
        )
        # Within months and quarters, a second cycle takes decades to show.
        may_hide = calendar.is_default and not (
            in_months(calendar.every) and periods and len(y) < 400
        )
        found = strong_period((y - median) / scale, periods) if may_hide else None
        scaled = read / scale
        moves = scaled[1:] - scaled[:-1]
        centre = float(read[0]) if _is_alike(read[0], median) else median
        return cls(
            centre,
            unit=centre if centre > 0 else _ROUND_RATIO ** round(math.log(scale, _ROUND_RATIO)),
            has_zeros=zeros > 0.1,
            is_sparse=is_sparse and not found,
            size=_mean(np.abs(read)) / (1 - zeros) if zeros < 1 else 0.0,
            dispersion=scale * float(moves @ moves) / len(read) / 2 / max(_mean(scaled), 1e-9),
            found=found,
            ignores_zero=_ignores_zero(scaled) and bool((read % 1).any()),
        )

    def components(self, calendar: Calendar, clocks: range) -> list[ForecastComponent]:
        periods, every = calendar.all_periods(), calendar.every
        longest_sure = min(max(periods, default=0), _SURE_STEPS + 1, len(clocks) / _SURE_CYCLES)
        found: list[ForecastComponent] = [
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


def _mean(values: Array) -> float:
    """numpy's own takes several times as long, and a young series is surveyed often."""
    return float(values.sum()) / len(values)


def _median(values: Array) -> float:
    ordered, count = np.sort(values), len(values)
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2


def _is_alike(value: float, median: float) -> bool:
    return abs(median) / _ROUND_RATIO <= abs(value) <= abs(median) * _ROUND_RATIO


def _ignores_zero(y: Array) -> bool:
    """The noise of an amount shrinks at least as the root of its level."""
    if len(y) < 48 or not 0 < y.min() < _FAR_BELOW * y.max():
        return False
    bends, order = np.abs(np.diff(y, 2)), np.argsort(y[:-2] + y[1:-1] + y[2:])
    low, high = order[: len(y) // 4], order[-(len(y) // 4) :]
    ratio = _mean(y[low + 1]) / _mean(y[high + 1])
    if ratio >= _FAR_BELOW or not _median(bends[low]):
        return False
    return bool(_mean(bends[low]) > ratio**0.3 * _mean(bends[high]))


class Surveyor:
    """Surveys a history again as that grows. Once it is full, half of it is let go."""

    latest: Survey

    def __init__(self, calendar: Calendar, of_swings: bool = False) -> None:
        self._calendar, self._of_swings = calendar, of_swings
        self.span = 0, 0  # the steps for which the latest survey holds

    def survey(self, history: History) -> Survey:
        if self.span[0] <= history.newest < self.span[1] and history.edits == self.latest.edits:
            return self.latest
        half, count = history.size // 2, int(history.newest - history.first)
        dropped = max(count // half - 1, 0) * half
        first, count = int(history.first) + dropped, count - dropped
        place = bisect_right(_SURVEYS, count)
        count, end = (half, 2 * half) if dropped else _SURVEYS[place - 1 : place + 1]
        self.span = first + count, first + min(end, 2 * half)
        survey = Survey.of(history.values(first, first + count, self._of_swings), self._calendar)
        self.latest = survey._replace(first=first, length=count, edits=history.edits)
        return self.latest
