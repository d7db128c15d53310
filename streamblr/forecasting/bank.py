"""The bank of Kalman filters that learns a series's components from its history.

It catches up when a forecast is asked for. All that it knows follows from the history, so it is
not saved, and it gives the same answer whenever it was last asked.
"""

import copy
from bisect import bisect_right
from typing import NamedTuple, Self

import numpy as np

from .._kernel.series import KNOT_SCORES, BankCore
from .._types import Array
from ._steps import History
from .components import Component, Features
from .members import DYNAMICS, variances_of, weights_of
from .survey import Calendar, Survey

_FEWEST_STEPS = 5
_SURVEYS = [*range(8), *(int(8 * 1.5**k) for k in range(20))]  # lengths of the history
_ROWS_AHEAD = 64  # whose terms are worked out at once
_LEAST_WEIGHT, _MOST_DF, _WIDEST_LOG = 1e-3, 15, 3.0
_NARROWING = 0.95  # a variance with heavy tails in it overstates the middle
_MOST_HORIZONS = 1000  # steps of losses that the kernel remembers


class BankForecast(NamedTuple):
    knots: Array
    parts: dict[str, Array]


class Bank:
    """A history's components, as far as they have been learned."""

    _survey: Survey

    def __init__(self, calendar: Calendar, horizon: int, has_features: bool = False) -> None:
        self.calendar, self._horizon, self._has_features = calendar, horizon, has_features
        self._surveyed: tuple[float, ...] = ()
        self.core: BankCore | None = None
        self._components: list[Component] = []
        self._span = 0, 0  # the steps for which the survey holds
        self._known_terms: list[tuple[int, Array]] = []
        self._tried: tuple[int, bytes, BankCore] | None = None  # with the newest step
        self._first = self._learned = self._offset = 0

    @property
    def nbytes(self) -> int:
        return 2 * self.core.nbytes if self.core else 0

    def copy(self) -> Self:
        other = copy.copy(self)
        other.core, other._tried = self.core and self.core.copy(), None
        return other

    def survey(self, history: History, seen: dict[str, float]) -> Survey:
        """It is made again as the history grows. Once that is full, half of it is let go."""
        if self._span[0] <= seen["newest"] < self._span[1] and seen["edits"] == self._surveyed[2]:
            return self._survey
        half = history.size // 2
        count = int(seen["newest"] - seen["first"])
        dropped = max(count // half - 1, 0) * half
        first, count = int(seen["first"]) + dropped, count - dropped
        place = bisect_right(_SURVEYS, count)
        count, end = (half, 2 * half) if dropped else _SURVEYS[place - 1 : place + 1]
        self._span = first + count, first + min(end, 2 * half)
        if (first, count, seen["edits"]) != self._surveyed:
            self._survey = Survey.of(history.rows(first, first + count)[:, 0], self.calendar)
            self._surveyed, self._first, self.core = (first, count, seen["edits"]), first, None
        return self._survey

    def _start(self, history: History, offset: int) -> BankCore:
        first, count = self._first, int(self._surveyed[1])
        self._offset, self._learned, self._known_terms, self._tried = offset, first, [], None
        clocks = range(first + offset, first + offset + count)
        self._components = self._survey.components(self.calendar, clocks)
        if self._has_features:
            self._components.append(self._features(history))
        blocks = [own.variances() for own in self._components]
        self._ends = 3 + np.cumsum([0, *(len(block.shape) for block in blocks)])
        places = (k for k, own in enumerate(self._components) if own.name == "holidays")
        marks = next(((self._ends[k] - 3, self._ends[k + 1] - 3) for k in places), (0, 0))
        is_robust = not self._survey.has_zeros
        return BankCore(DYNAMICS, *variances_of(blocks), self._horizon, is_robust, marks)

    def _features(self, history: History) -> Features:
        x = history.rows(self._first, history.seen["newest"] + 1)[:, 1:]
        parts = np.split(x, [int(self._surveyed[1])])
        surveyed, later = (own[~np.isnan(own).any(axis=1)] for own in parts)
        return Features.of(surveyed, later if len(surveyed) + len(later) else np.zeros_like(x[:1]))

    def _terms(self, first: int, x: Array) -> Array:
        """A live feed asks for a step or two at a time, of the present and at the horizon."""
        if self._has_features or len(x) > _ROWS_AHEAD:
            return self._new_terms(first, x if self._has_features else x[:, :0])
        for start, terms in self._known_terms:
            if start <= first <= start + len(terms) - len(x):
                return terms[first - start :][: len(x)]
        terms = self._new_terms(first, np.empty((_ROWS_AHEAD, 0)))
        self._known_terms = [(first, terms), *self._known_terms[:2]]
        return terms[: len(x)]

    def _new_terms(self, first: int, x: Array) -> Array:
        clocks = first + self._offset + np.arange(float(len(x)))
        return np.concatenate([x[:, :0], *(own.terms(clocks, x) for own in self._components)], 1)

    def _learn(self, core: BankCore, history: History, end: int) -> None:
        if end <= self._learned:
            return
        rows, (centre, scale, *_) = history.rows(self._learned, end), self._survey
        y, x = rows[:, 0], rows[:, 1:]
        y[np.isnan(x).any(axis=1) & self._has_features] = np.nan
        with np.errstate(all="ignore"):
            logs = np.where((y > 0) & (centre > 0), np.log(y / centre), np.nan)
            # Both scales have the same slope at the centre, so their evidence can be compared.
            scaled = (y - centre) / (centre if centre > 0 else scale)
        targets = np.column_stack([scaled.clip(-1e30, 1e30), logs.clip(-70, 70)])
        core.learn(
            np.ascontiguousarray(self._terms(self._learned, np.where(x == x, x, 0))), targets
        )

    def forecast(
        self, history: History, offset: int, is_early: bool, first: int, x: Array
    ) -> BankForecast | None:
        """From the lead `first`, for each row of features. A step plus `offset` is its clock. If
        it `is_early`, the newest step is not over."""
        survey, newest = self.survey(history, seen := history.seen), int(seen["newest"])
        if newest - seen["first"] < _FEWEST_STEPS - 1:
            return None
        if self._has_features and self.core:
            before, now = self._components[-1], self._features(history)
            self.core = self.core if np.array_equal(before[1], now.scales) else None  # type: ignore[index]
        core = self.core = self.core or self._start(history, offset)
        step, row, tried = self._tried or (newest, b"", core)
        if step < newest and row == history.rows(step, step + 1).tobytes():
            core, self._learned = tried, step + 1
        self._learn(core, history, newest)
        self.core, self._learned, self._tried = core, newest, None
        if not is_early:  # more readings may yet change the newest step, so a copy learns it
            self._learn(core := core.copy(), history, newest + 1)
            self._tried = newest, history.rows(newest, newest + 1).tobytes(), core
        count, scored, costs, losses = core.scores()
        if count < _FEWEST_STEPS:
            return None
        # An absolute error would favour the median, which for a sparse series is 0.
        horizons = min(scored / 3, _MOST_HORIZONS) / self._horizon * (not survey.is_sparse)
        weights = np.zeros((2, DYNAMICS.shape[1]))
        weights[: len(costs)] = weights_of(costs, losses, horizons, survey.is_sparse)
        shares = weights.sum(axis=1)
        weights /= np.maximum(shares, 1e-300)[:, None]
        terms = np.ascontiguousarray(self._terms(newest + first, x))
        parts, variances = core.forecast(first + is_early, terms, weights)
        return self._in_units(survey, parts, np.sqrt(variances), shares, min(count - 2, _MOST_DF))

    def _in_units(
        self, survey: Survey, parts: Array, deviations: Array, shares: Array, df: float
    ) -> BankForecast:
        """The two scales' quantiles are averaged."""
        unit = survey.centre if survey.centre > 0 else survey.scale
        offsets = (
            deviations[:, :, None]
            * _NARROWING
            * KNOT_SCORES
            * (1 + (KNOT_SCORES**2 + 1) / (4 * df))
        )
        means = parts.sum(axis=2)
        knots, own = means[:, :1] + offsets[:, 0], parts[:, 0]
        if shares[1] > _LEAST_WEIGHT:
            logs, level = means[:, 1:].clip(-70, 70), parts[:, 1, :1].clip(-70, 70)
            grown = np.expm1(logs + offsets[:, 1].clip(max=_WIDEST_LOG))
            # What the factors add to the level is shared out by their logs.
            rest = np.where(logs == level, 1e-12, logs - level)
            added = parts[:, 1] * np.exp(level) * np.expm1(rest) / rest
            added[:, :1] = np.expm1(level)
            knots, own = knots + shares[1] * (grown - knots), own + shares[1] * (added - own)
        named = {"level": survey.centre + unit * own[:, 0], "trend": unit * own[:, 1]}
        for component, start, end in zip(
            self._components, self._ends, self._ends[1:], strict=False
        ):
            named[component.name] = unit * own[:, start:end].sum(axis=1)
        return BankForecast((survey.centre + unit * knots).clip(-1e150, 1e150), named)
