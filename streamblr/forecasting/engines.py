"""The three ways to forecast, and the choice of one for a series.

direct    regressions for each band of leads, for short steps with a cycle
bank      Kalman filters of components, for any other series, and for a young one
cycles    banks of the cycles' means and swings, for a horizon of many cycles
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from .._types import Array
from ..signals._signal import Signal
from ..time.durations import DAY
from ._steps import Lookout, Steps
from .bank import FEWEST_STEPS, BankEngine
from .cycles import MONTH_CYCLES, CycleEngine
from .periods import forecast_share
from .predicted import Predicted, as_counts, has_counts, has_small_counts
from .survey import Calendar, Survey, Surveyor

_SHORTEST_CYCLE = 20  # in steps, unless it is the day
# Until then only the bank finds a trend. Rows with no times wait longer: they may be months.
_YOUNG_STEPS, _YOUNG_ROWS = 48, 72
_HOLIDAY_PART, _FEATURE_PART = 3, 4  # as in _kernel/series.h
_MANY_CYCLES = 8
_FEWEST_CYCLES = 7


class ForecastEngine(Protocol):
    def forecast(
        self, steps: Steps, survey: Survey, first: int, count: int, x: Array | None, in_full: bool
    ) -> Predicted:
        """So many leads from `first`. Unless `in_full`, it may leave out the parts and errors."""


class _LazyParts(Mapping[str, Array]):
    """A table's columns by name. They are cut out only if a forecast's parts are wanted."""

    def __init__(self, table: Array, columns: dict[str, int]) -> None:
        self._table, self._columns = table, columns

    def __getitem__(self, name: str) -> Array:
        return self._table[:, self._columns[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class DirectEngine:
    """Its regressions are in the steps, which teach them as they go."""

    def __init__(self, calendar: Calendar) -> None:
        names = ["level", *map(calendar.name_of, calendar.periods)]
        self._columns = {name: column for column, name in enumerate(names)}
        if calendar.holidays:
            self._columns["holidays"] = _HOLIDAY_PART

    def forecast(
        self, steps: Steps, survey: Survey, first: int, count: int, x: Array | None, in_full: bool
    ) -> Predicted:
        knots, parts = steps.quantiles(first, count, x)
        is_whole = has_small_counts(steps.history, survey)
        if not in_full:
            return Predicted(knots, {}, is_whole)
        if x is None:
            return Predicted(
                knots, _LazyParts(parts, self._columns), is_whole, steps.plain.errors()
            )
        named = _LazyParts(parts, self._columns | {"features": _FEATURE_PART})
        return Predicted(knots, named, is_whole, steps.featured.errors())


class Engines:
    """Chooses the engine for a series, as its history shows what it is like."""

    def __init__(self, calendar: Calendar, horizon: int) -> None:
        self.calendar, self._horizon, periods = calendar, horizon, calendar.periods
        every = calendar.every or 0
        is_daily = bool(periods) and abs(periods[0] * every - DAY) < 1
        has_cycle = (
            every < DAY and 0 < len(periods) <= 2 and (periods[0] >= _SHORTEST_CYCLE or is_daily)
        )
        self.cycle = periods[0] if has_cycle else 0.0
        self.is_by_cycles = has_cycle and horizon > _MANY_CYCLES * self.cycle
        self._surveyor = Surveyor(calendar)
        self._direct = DirectEngine(calendar)
        self._other: BankEngine | CycleEngine | None = None

    @property
    def nbytes(self) -> int:
        return self._other.nbytes if self._other else 0

    def copy(self) -> Self:
        other = copy.copy(self)
        other._surveyor, other._other = (
            copy.copy(self._surveyor),
            self._other and self._other.copy(),
        )
        return other

    def survey(self, steps: Steps) -> Survey:
        survey = self._surveyor.survey(steps.history)
        if survey.is_sparse and not steps.history.has_many_zeros():
            return survey._replace(is_sparse=False)
        return survey

    def forecast(
        self, steps: Steps, first: int, count: int, x: Array | None = None, in_full: bool = True
    ) -> Predicted:
        survey = self.survey(steps)
        engine = self._choose(steps, survey, x is not None)
        return engine.forecast(steps, survey, first, count, x, in_full)

    def lookout(self, steps: Steps, signal: Signal, **wanted: Any) -> Lookout | None:
        """For the rows after the one that has just been forecast from, if its engine has a quick
        way. `wanted` has the rest of a lookout's arguments."""
        history, survey = steps.history, self.survey(steps)
        engine = self._choose(steps, survey, has_features=False)
        bank = engine.plain if isinstance(engine, BankEngine) else None
        if self.is_by_cycles or (bank and not (bank.run and bank.run.core.seen >= FEWEST_STEPS)):
            return None
        to_counts = partial(as_counts, history=history, survey=survey)
        return Lookout(
            steps,
            signal,
            horizon=self._horizon,
            is_whole=has_small_counts(history, survey),
            span=self._surveyor.span,
            young_steps=_young_steps(steps),
            was_sparse=self._surveyor.latest.is_sparse,
            is_sparse=survey.is_sparse,
            run=bank.run if bank else None,
            log_priors=bank.log_priors(survey) if bank else None,
            as_counts=to_counts if has_counts(history, survey) else None,
            **wanted,
        )

    def _choose(self, steps: Steps, survey: Survey, has_features: bool) -> ForecastEngine:
        """Only the one that is chosen keeps its memory."""
        age = steps.history.newest - steps.history.first
        is_young = steps.history.steps <= _young_steps(steps)
        is_young = is_young or (self.is_by_cycles and age < _FEWEST_CYCLES * self.cycle)
        # A period that divides the cycle is part of that cycle's shape.
        has_period = survey.found and abs(math.remainder(self.cycle, survey.found)) > 0.01
        if not self.cycle or is_young or has_period or survey.is_sparse:
            if not isinstance(self._other, BankEngine):
                self._other = BankEngine(self.calendar, self._horizon)
            return self._other
        # Features explain the coming weeks better than the year does, but not the coming months.
        has_years = (
            self._horizon > MONTH_CYCLES * self.cycle and age > 12 * MONTH_CYCLES * self.cycle
        )
        if self.is_by_cycles and (has_years or not has_features):
            if not isinstance(self._other, CycleEngine):
                self._other = CycleEngine(self.calendar, self.cycle, self._horizon)
            return self._other
        self._other = self._other if isinstance(self._other, CycleEngine) else None
        return self._direct

    def seasons(self, steps: Steps) -> list[str]:
        """The names of those that have been of use."""
        found = self.survey(steps).found
        periods = sorted([*self.calendar.all_periods(), *([found] if found else [])])
        history, names = steps.history, []
        if self.cycle:  # a longer season is judged by the means of the cycles
            calendar = self.calendar.of_cycles(self.cycle)
            names = _useful(
                _cycle_means(steps, round(self.cycle)), calendar.all_periods(), calendar
            )
            periods = [period for period in periods if period in (self.cycle, found)]
        return _useful(history.past(history.size), periods, self.calendar) + names


def _young_steps(steps: Steps) -> int:
    return _YOUNG_ROWS if steps.counts_rows else _YOUNG_STEPS


def _cycle_means(steps: Steps, cycle: int) -> Array:
    if steps.cycles:
        return steps.cycles.past(steps.cycles.size)
    values = steps.history.past(steps.history.size // cycle * cycle).reshape(-1, cycle)
    read = (values == values).sum(1)
    return np.asarray(np.nansum(values, 1) / np.where(read, read, np.nan))


def _useful(y: Array, periods: Sequence[float], calendar: Calendar) -> list[str]:
    y = y[np.argmax(y == y) :] / (np.nanmax(np.abs(y), initial=0) or 1)
    return [calendar.name_of(period) for period in periods if forecast_share(y, period) > 0.05]
