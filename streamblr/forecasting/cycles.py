"""A horizon of many cycles, such as months of hours.

One bank forecasts each cycle's mean, and another its swing, so that both follow the week and the
year. The latest cycles give the shape that the swing scales.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernel.series import KNOT_SCORES
from .._types import Array
from ._steps import History, Steps
from .bank import FEWEST_STEPS, Bank, from_few
from .predicted import MEDIAN, Predicted, errors_by_growth, has_small_counts
from .survey import Calendar, Survey, Surveyor

_SHAPE_CYCLES, _MOST_KINDS = 42, 12
MONTH_CYCLES = 31


class Shape(NamedTuple):
    """How a cycle's steps lie about its mean, by slot."""

    waves: Array  # in swings, with a row for each kind of cycle
    gains: Array  # how far a slot moves with the cycle's mean
    noises: Array  # the deviation of what that leaves
    swing: float  # of those cycles
    persistence: float  # of a departure, from one step to the next

    @classmethod
    def of(cls, values: Array, numbers: Array, kinds: int) -> "Shape":
        """`values` has a row of slots for each of the cycles with these numbers."""
        is_read = values == values
        counts = is_read.sum(axis=0)
        usual = np.nansum(values, axis=0) / counts.clip(1)
        usual = np.where(counts, usual, usual[counts > 0].mean() if counts.any() else 0)
        used = is_read.sum(axis=1) >= max(0.75 * is_read.sum(axis=1).max(), 1)
        values, numbers = np.where(is_read, values, usual)[used], numbers[used]
        if not len(values):
            return cls(np.zeros((kinds, len(usual))), np.ones(len(usual)), 0 * usual, 1.0, 0.0)
        unit = np.abs(values - usual.mean()).max() or 1.0
        values = (values - usual.mean()) / unit
        means, swings = values[:, counts > 0].mean(axis=1), values[:, counts > 0].std(axis=1)
        values[:, counts == 0] = means[:, None]  # hours that are always closed
        about, swing = values - means[:, None], swings.mean() + 1e-12
        wave, members = (
            about.mean(axis=0) / swing,
            np.equal.outer(np.arange(kinds), numbers % kinds),
        )
        # Each kind starts from one cycle of the shape of them all.
        waves = (members @ about + swing * wave) / (members @ swings + swing)[:, None]
        centres = (members @ values + values.mean(axis=0)) / (members.sum(axis=1) + 1)[:, None]
        departures = values - centres[numbers % kinds]
        moves, flat = departures.mean(axis=1), departures.ravel()
        prior = 0.05 * (moves @ moves) + 1e-24
        gains = ((moves @ departures + prior) / (moves @ moves + prior)).clip(0)
        left = ((departures - np.outer(moves, gains)) ** 2).sum(axis=0)
        noises = unit * np.sqrt(left / max(len(values) - min(kinds, len(values) / 3) - 1, 1))
        persistence = np.clip(flat[1:] @ flat[:-1] / (flat @ flat + 1e-24), 0, 0.99)
        return cls(waves, gains, noises, unit * swing, float(persistence))


class CycleEngine:
    """Forecasts a step as its cycle's mean, plus its cycle's swing times the usual shape."""

    def __init__(self, calendar: Calendar, cycle: float, horizon: int) -> None:
        self._cycle, self._name = cycle, calendar.name_of(cycle)
        calendar, self._ahead = calendar.of_cycles(cycle), int(horizon / cycle) + 3
        kinds = calendar.periods[0] if calendar.periods else 1
        self._kinds = int(kinds) if kinds <= _MOST_KINDS and not kinds % 1 else 1
        self._surveyors = [Surveyor(calendar), Surveyor(calendar, of_swings=True)]
        self._banks = [Bank(calendar, self._ahead), Bank(calendar, self._ahead, of_swings=True)]
        self._known: tuple[object, tuple[Shape, Array, Array, dict[str, Array]]] | None = None

    @property
    def nbytes(self) -> int:
        return sum(bank.nbytes for bank in self._banks)

    def copy(self) -> Self:
        other = copy.copy(self)
        other._surveyors = list(map(copy.copy, self._surveyors))
        other._banks = [bank.copy() for bank in self._banks]
        return other

    def _coming(self, cycles: History, of_swings: bool) -> tuple[Array, dict[str, Array]]:
        """From the cycle that is under way."""
        bank, surveyor = self._banks[of_swings], self._surveyors[of_swings]
        survey = surveyor.survey(cycles)
        core = bank.caught_up(cycles, survey, 0, is_early=True)
        if core.seen < FEWEST_STEPS:
            values = cycles.values(survey.first, cycles.newest + 1, of_swings)
            return from_few(values, np.arange(1.0, self._ahead + 1))
        return bank.forecast(core, survey, int(cycles.newest), 1, self._ahead, with_parts=True)

    def _slots(self, clocks: Any) -> tuple[Any, Any]:
        """Each clock's cycle, and its slot in that."""
        places = np.floor(clocks * (int(self._cycle) / self._cycle) + 1e-6).astype(int)
        return np.divmod(places, int(self._cycle))

    def _shape(self, steps: Steps, clock: float, newest: int) -> Shape:
        past = steps.history.past(int(min((_SHAPE_CYCLES + 1) * self._cycle, steps.history.size)))
        numbers, slots = self._slots(clock + np.arange(1 - len(past), 1))
        table = np.full((numbers[-1] - numbers[0] + 1, int(self._cycle)), np.nan)
        table[numbers - numbers[0], slots] = past
        table = table[: newest - numbers[0]]
        return Shape.of(table, numbers[0] + np.arange(len(table)), self._kinds)

    def _departures(self, effects: Array, slots: Any) -> Array:
        """Of the features' effect, from its mean at that slot and month. The year has the rest."""
        months = max(round(len(effects) / self._cycle / MONTH_CYCLES), 1)
        groups = np.arange(len(effects)) * months // len(effects) * int(self._cycle) + slots
        means = np.bincount(groups, effects) / np.bincount(groups).clip(1)
        return np.asarray(effects - means[groups])

    def forecast(
        self, steps: Steps, survey: Survey, first: int, count: int, x: Array | None, in_full: bool
    ) -> Predicted:
        history, cycles = steps.history, steps.cycles
        assert cycles
        newest, clock = int(cycles.newest), steps.clock_of(history.newest)
        if not self._known or self._known[0] != (newest, cycles.edits):
            means, parts = self._coming(cycles, of_swings=False)
            swings = self._coming(cycles, of_swings=True)[0][:, MEDIAN].clip(0)
            self._known = (
                (newest, cycles.edits),
                (self._shape(steps, clock, newest), means, swings, parts),
            )
        shape, means, swings, parts = self._known[1]
        leads = np.append(0, first + np.arange(count))  # the first is the latest step
        numbers, slots = self._slots(np.array([steps.clock_of(history.newest + k) for k in leads]))
        ahead = (numbers - newest).clip(0, self._ahead - 1)
        level, waves = (
            means[ahead, MEDIAN],
            swings[ahead] * shape.waves[numbers % self._kinds, slots],
        )
        latest = np.nan if steps.is_early() else history.past(1)[0]
        kept = shape.persistence**leads * (latest == latest)
        medians = level + waves + kept * np.nan_to_num(latest - level[0] - waves[0])
        noises = shape.noises[slots] * np.sqrt((swings[ahead] / shape.swing).clip(0.5, 4))
        of_mean = shape.gains[slots, None] * (means[ahead] - level[:, None])
        away = np.hypot(of_mean, np.outer(noises, KNOT_SCORES * (1 + KNOT_SCORES**2 / 40)))
        knots = (medians[:, None] + np.sign(KNOT_SCORES) * away * np.sqrt(1 - kept**2)[:, None])[1:]
        named = {name: part[ahead[1:]] for name, part in parts.items()} | {self._name: waves[1:]}
        if x is not None:
            named["features"] = self._departures(
                steps.quantiles(first, count, x)[1][:, -1], slots[1:]
            )
            knots += named["features"][:, None]
        return Predicted(knots, named, has_small_counts(history, survey), errors_by_growth(knots))
