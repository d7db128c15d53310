"""What a forecaster returns: the distribution of the coming steps, and of their sum."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from .._errors import OptionError
from .._kernel.core import checked_level
from .._kernel.series import Margins
from .._types import Array, Seed, is_real, open_ended
from ..signals.signal import SignalFacts
from ..time.durations import duration
from ..time.frames import frame_of
from ..time.stamps import TimeForm

_NORMAL = NormalDist()
# The prior correlation of errors weighs as much as this many paths of them.
_PRIOR_PATHS = 4
# Paths behind a total or a chance. Their seed is fixed, so the same question has the same answer.
_DRAWS, _FEWEST_DRAWS, _MOST_CELLS = 5000, 2000, 3_000_000
_CELLS_AT_ONCE = 200_000


def normal_score(p: float) -> float:
    if not is_real(p) or not 0 <= p <= 1:
        raise ValueError(f"p must lie between 0 and 1; got {p!r}")
    return _NORMAL.inv_cdf(p) if 0 < p < 1 else math.copysign(math.inf, p - 0.5)


@lru_cache(64)
def _interval_score(level: float) -> float:
    return -normal_score(_tails(level)[0])


def _tails(level: float) -> tuple[float, float]:
    tail = (1 - checked_level(level)) / 2
    return tail, 1 - tail


class Total:
    """The distribution of a sum over a forecast's steps."""

    def __init__(self, mean: float, draws: Array) -> None:
        self.mean, self._draws = mean, draws

    def quantile(self, p: Any) -> Any:
        if np.ndim(p):
            return np.array(list(map(self.quantile, p)))
        normal_score(p)
        return float(np.quantile(self._draws, p))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        lower, upper = map(self.quantile, _tails(level))
        return lower, upper

    def __repr__(self) -> str:
        return f"Total(mean={self.mean:.6g})"


class Timeline(NamedTuple):
    """When a forecast's steps are."""

    labels: Array  # of the latest steps that were read, and then of its own
    lengths: Array  # of its own, in seconds
    form: TimeForm
    every: float
    first_counted: int  # in totals
    is_for_tomorrow: bool
    readings_per_step: float


class Copula(NamedTuple):
    """How steps err together. Past paths of errors, with random weights, have their correlation.
    The prior is a random walk, under as much white noise as one step's error shows."""

    paths: Array
    white: Array
    walk: Array
    norm: Array

    @classmethod
    def of(cls, paths: Array, sizes: Array) -> Copula:
        white, leads = np.minimum(sizes[0] / sizes, 1) ** 2, np.arange(1, len(sizes) + 1)
        white, walk = np.sqrt(_PRIOR_PATHS * np.array([white, (1 - white) / leads]))
        return cls(paths, white, walk, np.sqrt((paths**2).sum(axis=0) + _PRIOR_PATHS))

    def scores(self, count: int, rng: np.random.Generator) -> Array:
        noise, walk = rng.standard_normal((2, count, len(self.norm)))
        prior = noise * self.white + walk.cumsum(axis=1) * self.walk
        scores: Array = rng.standard_normal((count, len(self.paths))) @ self.paths + prior
        return scores / self.norm


class Forecast:
    """The coming steps. A step at a time of the week that never has a reading is NaN.

    Totals and probabilities come from 2,000 to 5,000 paths with a fixed seed. They are good to
    about one percentage point.

    Attributes
    ----------
    mean
        Each step's expected value.
    kind, unit
        Those of the signal.
    """

    mean: Array
    kind: str
    unit: str

    def __init__(
        self,
        margins: Margins,
        parts: Mapping[str, Array],
        errors: tuple[Array, Array],
        past: Array,
        line: Timeline,
        facts: SignalFacts,
    ) -> None:
        """`past` is the latest steps' values."""
        self._margins, self._parts, self._errors = margins, parts, errors
        self._past, self._line, self._facts = past, line, facts
        self.mean, self.kind, self.unit = margins.mean(), facts.kind, facts.unit

    @cached_property
    def times(self) -> Any:
        """Each step's start."""
        return self._line.form.array(self._line.labels[len(self._past) :])

    def _labels(self) -> list[str | float]:
        """The times of the past and of the forecast, as records show them."""
        return list(map(self._line.form.show, self._line.labels.tolist()))

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Forecast({len(self)} steps from {self.times[0]})"

    def _repr_html_(self) -> str:
        from ..pages.rendering import render
        from .describing import chart_of, forecast_text

        title = f"{self!r}. {forecast_text(self, 0.95)}"
        return render("notebook.html", title=title, chart=chart_of(self), tables=[])

    def quantile(self, p: Any) -> Array:
        """Each step's quantile. For several probabilities, there is a row for each."""
        if np.ndim(p):
            return np.array(list(map(self.quantile, p))).reshape(len(p), len(self))
        return self._margins.at(normal_score(p))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each step's central interval."""
        score = _interval_score(checked_level(level))
        return self._margins.at(-score), self._margins.at(score)

    def sample(self, n: int, seed: Seed = None) -> Array:
        """`n` whole paths, one to a row, whose steps err together as past forecasts did."""
        if not isinstance(n, numbers.Integral) or n < 0:
            raise ValueError(f"n must be a whole number of paths; got {n!r}")
        return np.concatenate([np.empty((0, len(self))), *self._paths(n, seed)])

    def _paths(self, n: int, seed: Seed) -> Iterator[Array]:
        rng, copula = np.random.default_rng(seed), Copula.of(*self._errors)
        at_once = max(_CELLS_AT_ONCE // len(self), 1)
        for start in range(0, n, at_once):
            scores = copula.scores(min(at_once, n - start), rng)
            yield self._margins.paths(scores)

    @cached_property
    def _weights(self) -> Array:
        """Of each step in the total, and in the integral over seconds."""
        counts = (np.arange(len(self)) >= self._line.first_counted) & ~np.isnan(self.mean)
        return np.array([counts, counts * self._line.lengths])

    @cached_property
    def _summaries(self) -> Array:
        """Each drawn path's total, integral, least and greatest value."""
        count = min(max(_MOST_CELLS // len(self), _FEWEST_DRAWS), _DRAWS)
        parts = (
            [*self._weights @ np.nan_to_num(p.T), np.fmin.reduce(p, 1), np.fmax.reduce(p, 1)]
            for p in self._paths(count, 0)
        )
        return np.concatenate(list(parts), axis=1)

    def total(self) -> Total:
        """The distribution of the steps' sum, or of a counter's rise. It has `mean`, `quantile(p)`
        and `interval(level)`."""
        return Total(float(self.mean[self._weights[0] > 0].sum()), self._summaries[0])

    def integral(self, per: str | float | timedelta = "1h") -> Total:
        """The same for each step's value times its length, in units of `per`. So kW gives kWh."""
        if self._line.form.kind == "rows" and self._line.lengths[0] == 1:
            raise OptionError("every", "is needed for an integral of readings with no times")
        unit = duration("per", per)
        mean = self._weights[1] @ np.nan_to_num(self.mean)
        return Total(float(mean) / unit, self._summaries[1] / unit)

    def chance_outside(self, lower: float | None = None, upper: float | None = None) -> float:
        """The probability that any step is below `lower` or above `upper`."""
        low, high = open_ended((lower, upper))
        if not low <= high:
            raise ValueError(f"lower must not be above upper; got {lower!r} and {upper!r}")
        least, greatest = self._summaries[2:]
        return float(np.mean((least < low) | (greatest > high)))

    def _components(self) -> dict[str, Array]:
        closed = 0 * self.mean  # NaN at such steps
        parts = {"level": closed, "trend": closed} | {n: p + closed for n, p in self._parts.items()}
        return parts | {"recent": self.mean - sum(parts.values())}

    def components(self) -> Any:
        """A frame with the time and the parts that add up to the mean: level, trend, each season,
        month, holidays, features, and what the recent readings add."""
        return frame_of({"time": self.times, **self._components()}, self._line.form)

    def to_frame(self, level: float = 0.95) -> Any:
        """Columns time, mean, lower and upper. It uses pandas, or else polars."""
        lower, upper = self.interval(level)
        columns = {"time": self.times, "mean": self.mean, "lower": lower, "upper": upper}
        return frame_of(columns, self._line.form)
