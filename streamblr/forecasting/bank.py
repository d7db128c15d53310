"""The bank of Kalman filters that learns a series's components from its history.

It catches up when a forecast is asked for. All that it knows follows from the history, so it is
not saved, and it gives the same answer whenever it was last asked.
"""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from .._kernel.series import KNOT_SCORES, BankCore
from .._types import Array
from ._steps import History, Steps
from .components import Component, Features
from .members import MEMBERS, Members, powers_of
from .predicted import Predicted, as_counts, errors_by_growth, has_small_counts
from .survey import Calendar, Survey, means_in

_FEWEST_STEPS = 5
_ROWS_AHEAD = 32  # whose terms are worked out at once
_MOST_HORIZONS = 1000  # steps of losses that the kernel remembers
_WIDEST_SHARE = 0.3  # of the level, that the doubt of so few steps grows to, unless they move more
_UNSEEN_MOVE = 0.2  # with no move seen, that of one step is taken to be this share of the level


class Bank:
    """A history's components, as far as they have been learned."""

    def __init__(
        self,
        calendar: Calendar,
        horizon: int,
        has_features: bool = False,
        values: Callable[[Array], Array] = means_in,
        members: Members = MEMBERS,
    ) -> None:
        """`values` takes them from the history's rows."""
        self.calendar, self._horizon, self._has_features = calendar, horizon, has_features
        self._values, self._members = values, members
        self._surveyed: tuple[float, ...] = ()
        self.core: BankCore | None = None
        self._components: list[Component] = []
        self._known_terms: list[tuple[int, Array]] = []
        self._last_row = b""  # that it has learned
        self._learned = self._offset = 0

    @property
    def nbytes(self) -> int:
        return self.core.nbytes if self.core else 0

    def copy(self) -> Self:
        other = copy.copy(self)
        other.core = self.core and self.core.copy()
        return other

    def _start(self, history: History, survey: Survey, offset: int) -> BankCore:
        self._offset, self._learned, self._known_terms = offset, survey.first, []
        clocks = range(survey.first + offset, survey.first + offset + survey.length)
        self._components = survey.components(self.calendar, clocks)
        if self._has_features:
            self._components.append(_features(history, survey))
        blocks = [component.variances() for component in self._components]
        self._ends = 3 + np.cumsum([0, *(len(block.shape) for block in blocks)])
        places = (k for k, component in enumerate(self._components) if component.name == "holidays")
        marks = next(((self._ends[k] - 3, self._ends[k + 1] - 3) for k in places), (0, 0))
        arrays = self._members.dynamics, *self._members.variances(blocks)
        return BankCore(*arrays, self._horizon, not survey.has_zeros, marks)

    def _terms(self, first: int, count: int, x: Array | None) -> Array:
        """A live feed asks for a step or two at a time, of the present and at the horizon."""
        if x is not None or count > _ROWS_AHEAD:
            return self._new_terms(first, np.empty((count, 0)) if x is None else x)
        for start, terms in self._known_terms:
            if start <= first <= start + _ROWS_AHEAD - count:
                return terms[first - start : first - start + count]
        terms = self._new_terms(first, np.empty((_ROWS_AHEAD, 0)))
        self._known_terms = [(first, terms), *self._known_terms[:2]]
        return terms[:count]

    def _new_terms(self, first: int, x: Array) -> Array:
        clocks = first + self._offset + np.arange(float(len(x)))
        blocks = (component.terms(clocks, x) for component in self._components)
        return np.ascontiguousarray(np.concatenate([x[:, :0], *blocks], 1))

    def _learn(self, core: BankCore, history: History, survey: Survey, end: int) -> bytes:
        """Returns the last of the rows."""
        rows, x = history.rows(self._learned, end), None
        last, y = rows[-1].tobytes(), self._values(rows)
        if self._has_features:
            y[np.isnan(rows).any(axis=1)], x = np.nan, np.nan_to_num(rows[:, 1:])
        core.learn(self._terms(self._learned, len(y), x), y, survey.centre, survey.unit)
        return bytes(last)

    def _is_stale(self, history: History, survey: Survey, end: int) -> bool:
        if self._surveyed != (survey.first, survey.length, survey.edits) or self._learned > end:
            return True
        if self._has_features:
            before, now = self._components[-1], _features(history, survey)
            if not np.array_equal(before[1], now.scales):  # type: ignore[index]
                return True
        has_learned = self._learned > survey.first
        return (
            has_learned
            and history.rows(self._learned - 1, self._learned).tobytes() != self._last_row
        )

    def caught_up(
        self, history: History, survey: Survey, offset: int, is_early: bool, is_final: bool = True
    ) -> BankCore:
        """A step plus `offset` is its clock. If it `is_early`, the newest step is not over. Unless
        it `is_final`, more readings may yet change that step, so a copy learns it."""
        newest = int(history.newest)
        end = newest + (is_final and not is_early)
        if self.core is None or self._is_stale(history, survey, end):
            self._surveyed = survey.first, survey.length, survey.edits
            self.core = self._start(history, survey, offset)
        core = self.core
        if self._learned < end:
            self._last_row, self._learned = self._learn(core, history, survey, end), end
        if not (is_early or is_final):
            self._learn(core := core.copy(), history, survey, newest + 1)
        return core

    def powers(self, core: BankCore, survey: Survey) -> tuple[float, float]:
        # An absolute error would favour the median, which for a sparse series is 0.
        horizons = min(core.scored / 3, _MOST_HORIZONS) / self._horizon
        return powers_of(0 if survey.is_sparse else horizons)

    def forecast(
        self,
        core: BankCore,
        survey: Survey,
        step: int,
        lead: int,
        count: int,
        x: Array | None = None,
        with_parts: bool = False,
        priors: Array | None = None,
    ) -> tuple[Array, dict[str, Array]]:
        """Knots and parts for so many steps from this one, which is at this lead from the core."""
        terms, powers = self._terms(step, count, x), self.powers(core, survey)
        priors = self._members.log_priors(survey.is_sparse) if priors is None else priors
        knots, parts = core.forecast(
            lead, terms, priors, powers, survey.centre, survey.unit, with_parts
        )
        if parts is None:
            return knots, {}
        named = {"level": survey.centre + parts[:, 0], "trend": parts[:, 1]}
        for component, start, end in zip(
            self._components, self._ends, self._ends[1:], strict=False
        ):
            named[component.name] = parts[:, start:end].sum(axis=1)
        return knots, named


def _features(history: History, survey: Survey) -> Features:
    x = history.rows(survey.first, history.newest + 1)[:, 1:]
    surveyed, later = (part[~np.isnan(part).any(axis=1)] for part in np.split(x, [survey.length]))
    return Features.of(surveyed, later if len(surveyed) + len(later) else np.zeros_like(x[:1]))


def from_few(values: Array, leads: Array) -> tuple[Array, dict[str, Array]]:
    """Too few steps for any model: the latest value, and a doubt that grows with the lead."""
    read = values[values == values] if (values == values).any() else np.zeros(1)
    level, moves = read[-1], np.abs(np.diff(read))
    unseen = _UNSEEN_MOVE * (abs(level) or 1) / len(read) ** 4
    move = moves.mean() * (1 + 4 / len(read)) if moves.any() else unseen
    widest = max(_WIDEST_SHARE * abs(level), 1.5 * move)
    knots = level + np.outer(
        np.minimum(move * leads**0.7, widest), KNOT_SCORES * (1 + KNOT_SCORES**2 / 8)
    )
    return knots, {"level": np.full(len(leads), level)}


class BankEngine:
    def __init__(self, calendar: Calendar, horizon: int) -> None:
        self._banks = [Bank(calendar, horizon), Bank(calendar, horizon, has_features=True)]

    @property
    def nbytes(self) -> int:
        return self._banks[0].nbytes + self._banks[1].nbytes

    def copy(self) -> Self:
        other = copy.copy(self)
        other._banks = [bank.copy() for bank in self._banks]
        return other

    def forecast(
        self, steps: Steps, survey: Survey, first: int, count: int, x: Array | None, in_full: bool
    ) -> Predicted:
        history, bank, is_early = steps.history, self._banks[x is not None], steps.is_early()
        offset = int(steps.clock_of(history.first) - history.first)
        core = bank.caught_up(history, survey, offset, is_early, steps.has_single_readings)
        if core.seen >= _FEWEST_STEPS:
            step = int(history.newest) + first
            knots, parts = bank.forecast(core, survey, step, first + is_early, count, x, in_full)
            knots = as_counts(knots, history, survey)
        else:
            knots, parts = from_few(history.past(history.size), first + np.arange(float(count)))
        errors = errors_by_growth(knots, survey.is_sparse) if in_full else None
        return Predicted(knots, parts, has_small_counts(history, survey), errors)
