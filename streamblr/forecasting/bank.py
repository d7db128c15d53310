"""The bank of Kalman filters that learns a series's components from its history.

It catches up when a forecast is asked for. All that it knows follows from the history, so it is
not saved, and it gives the same answer whenever it was last asked.
"""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from .._kernel.series import KNOT_SCORES, BankCore
from .._types import Array
from ._steps import BLOCK_STEPS, BankRun, History, Steps
from .components import Features, ForecastComponent
from .members import MEMBERS, Members
from .predicted import Predicted, as_counts, errors_by_growth, has_small_counts
from .survey import Calendar, Survey

FEWEST_STEPS = 5
_WIDEST_SHARE = 0.3  # of the level, that the doubt of so few steps grows to, unless they move more
_UNSEEN_MOVE = 0.2  # with no move seen, that of one step is taken to be this share of the level


class Design(NamedTuple):
    """What a bank's filters are made for. They carry on for as long as it stays the same."""

    components: tuple[ForecastComponent, ...]  # but for the features
    features: Features | None
    centre: float
    unit: float
    is_robust: bool
    of_swings: bool
    first: int  # step that it learns
    offset: int  # from a step to its clock
    edits: float  # of the history

    def is_same(self, other: Self) -> bool:
        if self._replace(features=None) != other._replace(features=None):
            return False
        return all(map(np.array_equal, self.features or (), other.features or ()))

    def all_components(self) -> Sequence[ForecastComponent]:
        return (*self.components, self.features) if self.features else self.components

    def places(self) -> dict[str, slice]:
        """Of each component's terms, after those of the level, the slope and the echo."""
        places, start = {}, 0
        for component in self.all_components():
            end = start + len(component.variances().shape)
            places[component.name], start = slice(start, end), end
        return places

    def new_core(self, members: Members, horizon: int) -> BankCore:
        prior, drift = members.variances([each.variances() for each in self.all_components()])
        has_holidays = any(component.name == "holidays" for component in self.components)
        marks = self.places()["holidays"] if has_holidays else slice(0, 0)
        scale, marked = (self.centre, self.unit), (marks.start, marks.stop)
        return BankCore(members.dynamics, prior, drift, horizon, self.is_robust, *scale, marked)

    def block(self, number: int) -> Array:
        return _block(self.components, number)  # type: ignore[arg-type]

    def terms(self, first: int, count: int, x: Array | None = None) -> Array:
        """A row for each of so many steps."""
        number, into = divmod(first + self.offset, BLOCK_STEPS)
        if x is None and into + count <= 2 * BLOCK_STEPS:
            return np.concatenate([self.block(number), self.block(number + 1)])[into : into + count]
        x = np.empty((count, 0)) if x is None else x
        return _terms(self.all_components(), first + self.offset, x)

    def lessons(self, history: History, first: int, end: int) -> tuple[Array, Array]:
        """These steps' terms and values. A step that lacks a feature is a gap."""
        values, x = history.values(first, end, self.of_swings), None
        if self.features:
            x = history.rows(first, end)[:, 1:]
            values[np.isnan(x).any(axis=1)] = np.nan
            x = np.nan_to_num(x)
        return self.terms(first, end - first, x), values


def _terms(components: Sequence[ForecastComponent], first_clock: int, x: Array) -> Array:
    clocks = first_clock + np.arange(float(len(x)))
    blocks = (component.terms(clocks, x) for component in components)
    return np.ascontiguousarray(np.concatenate([x[:, :0], *blocks], 1))


@lru_cache(256)
def _block(components: tuple[ForecastComponent, ...], number: int) -> Array:
    """The series of a fleet mostly have the same calendar, and so share these."""
    return _terms(components, number * BLOCK_STEPS, np.empty((BLOCK_STEPS, 0)))


class Bank:
    """A history's components, as far as they have been learned."""

    def __init__(
        self,
        calendar: Calendar,
        horizon: int,
        has_features: bool = False,
        of_swings: bool = False,
        members: Members = MEMBERS,
    ) -> None:
        self._calendar, self._horizon, self._members = calendar, horizon, members
        self._has_features, self._of_swings = has_features, of_swings
        self._surveyed: tuple[float, ...] = ()
        self.run: BankRun | None = None

    @property
    def nbytes(self) -> int:
        return self.run.core.nbytes if self.run else 0

    def copy(self) -> Self:
        other = copy.copy(self)
        other.run = self.run and self.run.copy()
        return other

    def _design(self, history: History, survey: Survey, offset: int) -> Design:
        clocks = range(survey.first + offset, survey.first + offset + survey.length)
        return Design(
            components=tuple(survey.components(self._calendar, clocks)),
            features=_features(history, survey) if self._has_features else None,
            centre=survey.centre,
            unit=survey.unit,
            is_robust=not survey.has_zeros,
            of_swings=self._of_swings,
            first=survey.first,
            offset=offset,
            edits=survey.edits,
        )

    def caught_up(
        self, history: History, survey: Survey, offset: int, is_early: bool, is_final: bool = True
    ) -> BankCore:
        """A step plus `offset` is its clock. The last two are as for `BankRun.caught_up`."""
        surveyed = survey.first, survey.length, survey.edits
        if self.run and (self._has_features or surveyed != self._surveyed):
            is_same = self._design(history, survey, offset).is_same(self.run.design)
            self.run = self.run if is_same else None
        self._surveyed = surveyed
        while not (self.run and (core := self.run.caught_up(history, is_early, is_final))):
            design = self._design(history, survey, offset)
            self.run = BankRun(design, design.new_core(self._members, self._horizon))
        return core

    def log_priors(self, survey: Survey) -> Array:
        return self._members.log_priors(survey.is_sparse)

    def forecast(
        self,
        core: BankCore,
        survey: Survey,
        step: int,
        lead: int,
        count: int,
        x: Array | None = None,
        with_parts: bool = False,
    ) -> tuple[Array, dict[str, Array]]:
        """Knots and parts for so many steps from this one, which is at this lead from the core."""
        assert self.run
        design: Design = self.run.design
        terms, priors = design.terms(step, count, x), self.log_priors(survey)
        knots, parts = core.forecast(lead, terms, priors, survey.is_sparse, with_parts)
        if parts is None:
            return knots, {}
        named = {"level": design.centre + parts[:, 0], "trend": parts[:, 1]}
        for name, place in design.places().items():
            named[name] = parts[:, 3:][:, place].sum(axis=1)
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
        self.plain = Bank(calendar, horizon)
        self._featured = Bank(calendar, horizon, has_features=True)

    @property
    def nbytes(self) -> int:
        return self.plain.nbytes + self._featured.nbytes

    def copy(self) -> Self:
        other = copy.copy(self)
        other.plain, other._featured = self.plain.copy(), self._featured.copy()
        return other

    def forecast(
        self, steps: Steps, survey: Survey, first: int, count: int, x: Array | None, in_full: bool
    ) -> Predicted:
        history, is_early = steps.history, steps.is_early()
        bank = self.plain if x is None else self._featured
        offset = int(steps.clock_of(history.first) - history.first)
        core = bank.caught_up(history, survey, offset, is_early, history.has_single_readings())
        if core.seen >= FEWEST_STEPS:
            step = int(history.newest) + first
            knots, parts = bank.forecast(core, survey, step, first + is_early, count, x, in_full)
            knots = as_counts(knots, history, survey)
        else:
            knots, parts = from_few(history.past(history.size), first + np.arange(float(count)))
        errors = errors_by_growth(knots, survey.is_sparse) if in_full else None
        return Predicted(knots, parts, has_small_counts(history, survey), errors)
