"""The predictive distribution of several targets together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from .._kernel.core import Predictive, checked_number, make_predictive
from .._types import Array, Name, Seed, frozen
from .predictive import times

# An eigenvalue of the correlations under this is rounding, as between copies of one target.
_SINGULAR = 1e-12


class JointPredictive(Mapping[Name, Predictive]):
    """What a model expects of a row's targets: a multivariate Student's t. By name, it gives each
    one's own `Predictive`. Arrays follow the order of `names`."""

    def __init__(self, places: dict[Name, int], forecasts: bytes, sums: bytes) -> None:
        """These are as the kernel gives them, and are read only if they are needed."""
        self._places, self._raw = places, (forecasts, sums)

    @cached_property
    def _forecasts(self) -> Array:
        """A row for each target: its mean, noise, leverage and degrees of freedom."""
        return np.frombuffer(self._raw[0]).reshape(-1, 4)

    def __getitem__(self, name: Name) -> Predictive:
        return make_predictive(*self._forecasts[self._places[name]])

    def __iter__(self) -> Iterator[Name]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"JointPredictive({dict(self)})"

    @property
    def names(self) -> tuple[Name, ...]:
        """The targets."""
        return tuple(self._places)

    @property
    def mean(self) -> Array:
        """Their expected values."""
        return self._forecasts[:, 0]

    @cached_property
    def correlation(self) -> Array:
        """Their correlation matrix."""
        products, squares = np.frombuffer(self._raw[1]).reshape(2, len(self), len(self))
        sizes = np.sqrt(squares) * np.sqrt(squares.T)
        pairs = np.divide(products, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        np.fill_diagonal(pairs, 1)
        values, vectors = np.linalg.eigh(pairs)
        if values.min(initial=0) < -_SINGULAR:  # pairs that were seen in different rows disagree
            pairs = (vectors * np.abs(values)) @ vectors.T
            pairs /= np.sqrt(np.outer(*[np.diag(pairs)] * 2))
        return frozen(pairs)

    @cached_property
    def covariance(self) -> Array:
        """Their covariance matrix."""
        stds = np.array([forecast.std for forecast in self.values()])
        return frozen(times(times(stds[:, None], stds), self.correlation))

    @property
    def _scales(self) -> Array:
        return np.sqrt(times(self._forecasts[:, 1], 1 + self._forecasts[:, 2]))

    def given(self, known: Mapping[Name, float]) -> JointPredictive:
        """The distribution of the other targets, once these are known."""
        for name in known.keys() - self._places.keys():
            raise ValueError(f"{name!r} is not a target; they are {list(self._places)}")
        values = {self._places[n]: checked_number(v, f"the target {n!r}") for n, v in known.items()}
        scales, (means, noises, leverages, dfs) = self._scales, self._forecasts.T
        rest = [place for place in self._places.values() if place not in values]
        told = [place for place in values if 0 < scales[place] < np.inf]
        forecasts, left = self._forecasts[rest], self.correlation[np.ix_(rest, rest)]
        inner, across = self.correlation[np.ix_(told, told)], self.correlation[np.ix_(rest, told)]
        inverse = np.linalg.pinv(inner, _SINGULAR, hermitian=True)
        spent = round(np.trace(inverse @ inner))
        df = np.minimum(dfs[rest], dfs[told].min(initial=np.inf))
        if spent and (df - spent >= 1).all():  # with fewer rows, the correlations are chance
            errors = (np.array([values[place] for place in told]) - means[told]) / scales[told]
            slopes, distance = across @ inverse, errors @ inverse @ errors
            left = left - slopes @ across.T
            noise = noises[rest] * np.maximum(np.diag(left), 0) * df / (df - spent)
            leverage = (1 + leverages[rest]) * (1 + distance / df) - 1
            mean = means[rest] + times(scales[rest], slopes @ errors)
            forecasts = np.column_stack([mean, noise, leverage, df - spent])
        sums = np.array([left, np.tile(np.maximum(np.diag(left), 0)[:, None], len(rest))])
        places = {self.names[place]: k for k, place in enumerate(rest)}
        return JointPredictive(places, forecasts.tobytes(), sums.tobytes())

    def sample(self, n: int = 1, seed: Seed = None) -> Array:
        """`n` draws of the targets, one to a row."""
        if not np.isfinite(self._scales).all():
            raise ValueError("the model has seen too few rows to draw from this forecast")
        rng, df = np.random.default_rng(seed), self._forecasts[:, 3].min()
        normals = rng.multivariate_normal(0 * self.mean, self.correlation, n, method="eigh")
        draws: Array = self.mean + self._scales * normals * np.sqrt(df / rng.chisquare(df, (n, 1)))
        return draws
