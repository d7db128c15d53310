"""What a forecaster returns: the distribution of the coming steps, and of their sum."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from .._kernel.core import checked_level
from .._kernel.series import at_score, mean_of, scores_to_paths
from .._types import Array, Bounds, Seed, is_real, open_ended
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


def _tails(level: float) -> tuple[float, float]:
    tail = (1 - checked_level(level)) / 2
    return tail, 1 - tail


class Total:
    """The distribution of the sum of a forecast's steps."""

    def __init__(self, mean: float, draws: Array) -> None:
        self.mean, self._draws = mean, draws

    def quantile(self, p: float) -> float:
        normal_score(p)
        return float(np.quantile(self._draws, p))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        lower, upper = map(self.quantile, _tails(level))
        return lower, upper

    def __repr__(self) -> str:
        return f"Total(mean={self.mean:.6g})"


class Forecast:
    """The coming steps. Each array has a value for each, and `times` are their starts."""

    mean: Array

    def __init__(
        self,
        knots: Array,
        past: Array,
        starts: Array,
        form: TimeForm,
        bounds: Bounds | None,
        errors: tuple[Array, Array],
        every: float,
        readings_per_step: float,
    ) -> None:
        """`past` is the latest steps' means, and `starts` has their times too."""
        self._knots, self._past, self._starts, self._form = knots, past, starts, form
        self._bounds, self._errors, self._every = open_ended(bounds), errors, every
        self.mean, self._readings_per_step = mean_of(knots), readings_per_step

    @cached_property
    def times(self) -> Any:
        return self._form.array(self._starts[len(self._past) :])

    def _labels(self) -> list[str | float]:
        """The times of the past and of the forecast, as records show them."""
        return list(map(self._form.show, self._starts.tolist()))

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Forecast({len(self)} steps from {self.times[0]})"

    def quantile(self, p: float) -> Array:
        return at_score(self._knots, normal_score(p), *self._bounds)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each step's central interval."""
        lower, upper = map(self.quantile, _tails(level))
        return lower, upper

    def sample(self, n: int, seed: Seed = None) -> Array:
        """`n` whole paths, one to a row, whose steps err together as past forecasts did."""
        if not isinstance(n, numbers.Integral) or n < 0:
            raise ValueError(f"n must be a whole number of paths; got {n!r}")
        return np.concatenate([np.empty((0, len(self))), *self._paths(n, seed)])

    def _paths(self, n: int, seed: Seed) -> Iterator[Array]:
        """A Gaussian copula. Past paths of errors, with random weights, have their correlation.
        The prior is a random walk, under as much white noise as one step's error shows."""
        rng, steps = np.random.default_rng(seed), len(self)
        past, sizes = (part[..., :steps] for part in self._errors)
        leads = np.arange(1, steps + 1)
        white = np.minimum(sizes[0] / sizes, 1) ** 2
        norm = np.sqrt((past**2).sum(axis=0) + _PRIOR_PATHS)
        at_once = max(_CELLS_AT_ONCE // steps, 1)
        for start in range(0, n, at_once):
            count = min(at_once, n - start)
            noise, walk = rng.standard_normal((2, count, steps))
            prior = noise * np.sqrt(white) + walk.cumsum(axis=1) * np.sqrt((1 - white) / leads)
            scores = rng.standard_normal((count, len(past))) @ past + prior * _PRIOR_PATHS**0.5
            yield scores_to_paths(self._knots, scores / norm, *self._bounds)

    @cached_property
    def _summaries(self) -> Array:
        """Each drawn path's sum, least and greatest value."""
        count = min(max(_MOST_CELLS // len(self), _FEWEST_DRAWS), _DRAWS)
        parts = ([p.sum(axis=1), p.min(axis=1), p.max(axis=1)] for p in self._paths(count, 0))
        return np.concatenate(list(parts), axis=1)

    def total(self) -> Total:
        return Total(float(self.mean.sum()), self._summaries[0])

    def chance_outside(self, lower: float | None = None, upper: float | None = None) -> float:
        """The chance that any step is below `lower` or above `upper`."""
        low, high = open_ended((lower, upper))
        if not low <= high:
            raise ValueError(f"lower must not be above upper; got {lower!r} and {upper!r}")
        _, least, greatest = self._summaries
        return float(np.mean((least < low) | (greatest > high)))

    def to_frame(self, level: float = 0.95) -> Any:
        """Columns time, mean, lower and upper, in pandas or, if only that is there, in polars."""
        lower, upper = self.interval(level)
        columns = {"time": self.times, "mean": self.mean, "lower": lower, "upper": upper}
        return frame_of(columns, self._form)
