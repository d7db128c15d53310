"""The components of a forecast beside its level and trend. Each is a block of regression terms.

To add one, write a class like these, and name it in `survey.py`.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._types import Array
from ..time.holidays import Holidays

_MOST_HARMONICS, _MOST_NAMES = 14, 20
_SHARED_TERMS, _NEAR_DAYS = 9, 3  # of holidays


class Variances(NamedTuple):
    """Of a block's coefficients, relative to the variance of a step's error."""

    shape: Array  # one for each term, which multiplies the two below
    prior: float | None  # None leaves it to each member of the bank
    drift: float = 0.0  # over that of the member's seasons


class ForecastComponent(Protocol):
    @property
    def name(self) -> str: ...

    def variances(self) -> Variances: ...

    def terms(self, clocks: Array, x: Array) -> Array:
        """A row for each step. `clocks` count steps from 1970, and `x` has their features."""


class Season(NamedTuple):
    """Waves of a period, in steps. Finer waves are expected to be weaker."""

    name: str
    period: float
    is_sure: bool  # it has cycles enough that there is no need to doubt it

    @property
    def _harmonics(self) -> Array:
        """One for each cosine, and then for each sine."""
        most = 2 * _MOST_HARMONICS if self.is_sure else _MOST_HARMONICS if self.period < 200 else 10
        harmonics = np.arange(1.0, min(self.period // 2, most) + 1)
        return np.concatenate([harmonics, harmonics[2 * harmonics != self.period]])

    def variances(self) -> Variances:
        if self.is_sure:
            return Variances(1 / self._harmonics, 2.0, 0.1)
        smoothness = min(1 + max(np.log(self.period / 12), 0) / np.log(30), 2)
        return Variances(self._harmonics**-smoothness, None, min(12 / self.period, 1) ** 1.5)

    def terms(self, clocks: Array, x: Array) -> Array:
        harmonics = self._harmonics
        is_sine = np.arange(len(harmonics)) > harmonics.argmax()
        turns = np.outer(clocks % self.period / self.period, harmonics) - is_sine / 4
        return np.cos(2 * np.pi * turns)


class MonthEnd(NamedTuple):
    """For steps of a day: a month's last day, its last weekday, its first day and its middle."""

    name: str = "month"

    def variances(self) -> Variances:
        return Variances(np.array([300, 300, 300, 100, 0.01, 0.01]), 1.0)

    def terms(self, clocks: Array, x: Array) -> Array:
        days = clocks.astype("int64").astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        first = months.astype("datetime64[D]")
        last = months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
        into = (days - first).astype(float)
        angle = 2 * np.pi * into / ((last - first).astype(float) + 1)
        payday = np.busday_offset(last, 0, roll="backward")
        marks = days == last, days == payday, into == 0, into == 14
        return np.column_stack([*marks, np.cos(angle), np.sin(angle)])


class HolidayEffects(NamedTuple):
    """What all holidays share, and what each of the commonest adds: on the day, on the day before
    and the day after, and in the run-up. A step of several days has the effects of them all."""

    holidays: Holidays
    names: tuple[str, ...]
    days: int  # in a step
    first_day: int  # of step 0
    name: str = "holidays"

    @classmethod
    def of(cls, holidays: Holidays, clocks: range, days: int, first_day: int) -> "HolidayEffects":
        spanned = range(first_day + days * clocks.start, first_day + days * clocks.stop + 366)
        counts = Counter(filter(None, map(holidays.name_of, spanned)))
        names = (name for name, count in counts.most_common(_MOST_NAMES) if count > 1)
        return cls(holidays, tuple(sorted(names)), days, first_day)

    def variances(self) -> Variances:
        """In the order of `_marks`."""
        of_each = np.tile([30, 0.5, 0.5, 0.5], len(self.names))
        return Variances(np.r_[100, 10, 1, 1, 3, 0.3, 0.3, 1, 1, of_each], 1.0, 0.3)

    def _marks(self, day: int, name: str) -> Iterator[tuple[int, int, float]]:
        """A holiday's days, terms and sizes. Only the first and last of several have neighbours."""
        weekday = (day + 3) % 7
        first_term = _SHARED_TERMS + 4 * self.names.index(name) if name in self.names else None
        yield day, 0 if weekday < 5 else 1, 1
        if weekday in (1, 3):  # a bridge to the weekend
            yield day + weekday - 2, 4, 1
        if first_term:
            yield day, first_term, 1 if weekday < 5 else 0.3
        for side, way in enumerate((-1, 1)):
            if self.holidays(day + way):
                continue
            is_workday = (weekday + way) % 7 < 5
            yield day + way, (2 if is_workday else 7) + side, 1
            if first_term:
                yield day + way, first_term + 1 + side, 1 if is_workday else 0.3
            for near in range(day + way, day + way * (_NEAR_DAYS + 1), way):
                yield near, 5 + side, 1
                if first_term and way < 0:
                    yield near, first_term + 3, 1

    def terms(self, clocks: Array, x: Array) -> Array:
        first, count = self.first_day + self.days * int(clocks[0]), self.days * len(clocks)
        rows = np.zeros((count, _SHARED_TERMS + 4 * len(self.names)))
        for day in range(first - _NEAR_DAYS, first + count + _NEAR_DAYS):
            for marked, term, size in (
                self._marks(day, name) if (name := self.holidays.name_of(day)) else ()
            ):
                if 0 <= marked - first < count and (marked == day or not self.holidays(marked)):
                    rows[marked - first, term] = size
        summed: Array = rows.reshape(len(clocks), self.days, -1).sum(axis=1)
        return summed


class Features(NamedTuple):
    """A slope for each feature and, unless it has only two values, a bend at its mean."""

    centres: Array
    scales: Array
    bends: Any  # the places of those that have one
    name: str = "features"

    @classmethod
    def of(cls, surveyed: Array, later: Array) -> "Features":
        """One that did not move in the surveyed steps is scaled by its first move."""
        rows = np.concatenate([surveyed, later])
        moves = rows - rows[0]
        first_moves = np.abs(moves[(moves != 0).argmax(axis=0), np.arange(rows.shape[1])])
        surveyed = surveyed if len(surveyed) else rows[:1]
        low, high = surveyed.min(axis=0), surveyed.max(axis=0)
        is_flag = ((surveyed == low) | (surveyed == high)).all(axis=0)
        scales = np.where(high > low, (high - low) / np.where(is_flag, 1, 4), first_moves)
        centres = np.where(is_flag, np.median(surveyed, axis=0), surveyed.mean(axis=0))
        return cls(centres, np.where(scales > 0, scales, 1), np.flatnonzero(~is_flag))

    def variances(self) -> Variances:
        return Variances(np.r_[np.full(len(self.scales), 1e3), np.ones(len(self.bends))], 1.0)

    def terms(self, clocks: Array, x: Array) -> Array:
        scaled = ((x - self.centres) / self.scales).clip(-1e3, 1e3)
        return np.column_stack([scaled, np.abs(scaled[:, self.bends])])
