"""The diagonal solver's posterior, which forms no matrix over all of its names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import INTERCEPT, Array, Name, Seed, frozen
from .factor import Factor, stored_arrays, unpacked_upper
from .parameters import FLAT
from .posterior import Belief, Posterior
from .predictive import times
from .prior import Prior

# The default max_features, and the intercept: 134 MB.
_WIDEST_MATRIX = 4097


def independent_belief(model: Any) -> Belief:
    """Of a `BayesianLinearRegression` with the diagonal solver."""
    features, _, arrays = stored_arrays(model)
    first = int(model.intercept)
    priors, best = arrays["fits.prior"], int(arrays["fits.best"].item())
    means, variances = (
        arrays[f"coefficients.{part}"][best :: len(priors)].copy() for part in ("mean", "share")
    )
    prior, rows = float(priors[best]) or 1 / model._prior_precision, arrays["noise.rows"].item()
    variances[first:] *= prior
    if count := int(arrays["head.count"].item()):
        columns = arrays["head.columns"][: count + 1].astype(int)
        means[columns], variances[columns] = _head_marginals(arrays, best, count + 1, prior)
    diagonal = 1 / np.maximum(variances, np.finfo(float).tiny)
    diagonal[:first] *= rows > 0
    noise = (arrays[f"noise.{name}"].item() for name in ("residual", "dof", "rows"))
    names = (INTERCEPT,) * first + tuple(features)
    factor = Factor(names, diagonal, np.eye(0), means, *noise)
    flat_names = () if model.alpha is FLAT else None
    return Belief(factor, model.intercept, model.beta, 1 / prior, model.intercept, flat_names, [])


def head_moments(model: Any) -> dict[Name, tuple[float, float]]:
    """The mean and the deviation of each measurement that the kernel fits with the intercept."""
    features, _, arrays = stored_arrays(model)
    deviations = np.sqrt(arrays["prior.squares"] / max(arrays["prior.weight"].item(), 1e-300))
    return {
        features[int(arrays["head.columns"][k]) - 1]: (arrays["prior.means"][k], deviations[k])
        for k in range(1, 1 + int(arrays["head.count"].item()))
    }


def _head_marginals(
    arrays: dict[str, Array], fit: int, size: int, prior: float
) -> tuple[Array, Array]:
    """Of the intercept and the measurements, which the kernel fits together."""
    diagonal, target, upper = (
        arrays[f"head{fit}.{name}"] for name in ("diagonal", "target", "upper")
    )
    inverse = np.linalg.inv(unpacked_upper(upper, len(target))[:size, :size])
    variances = inverse**2 @ (1 / diagonal[:size])
    variances[1:][arrays["prior.held"][1:size] == 0] = prior
    return inverse @ target[:size], variances


class IndependentPosterior(Posterior):
    """Its factor's U is the identity, and is left out."""

    @cached_property
    def undetermined(self) -> tuple[Name, ...]:
        return tuple(self.names[k] for k in np.flatnonzero(self._factor.diagonal == 0))

    @cached_property
    def mean(self) -> Array:
        return frozen(self._factor.target)

    @cached_property
    def covariance(self) -> Array:
        return self._matrix(self.std**2)

    @cached_property
    def precision(self) -> Array:
        return self._matrix(times(self._noise_precision, self._factor.diagonal))

    @cached_property
    def information(self) -> Array:
        return frozen(times(self._noise_precision, self._factor.diagonal * self.mean))

    def as_prior(self) -> Prior:
        keep = np.flatnonzero(self._factor.diagonal)
        covariance = self._matrix(self._variances[keep] / (self._belief.beta or 1))
        return Prior([self.names[k] for k in keep], self.mean[keep], covariance)

    def sample(self, n: int = 1, seed: Seed = None) -> Array:
        return self._draw(self._factor, n, np.random.default_rng(seed))[0]

    @property
    def _variances(self) -> Array:
        with np.errstate(divide="ignore"):
            return 1 / self._factor.diagonal

    @cached_property
    def _places(self) -> dict[Name, int]:
        return {name: place for place, name in enumerate(self.names)}

    def _factor_for(self, names: Sequence[Name]) -> Factor:
        known = tuple(name for name in dict.fromkeys(names) if name in self._places)
        whole, places = self._factor, [self._places[name] for name in known]
        diagonal, target = whole.diagonal[places], whole.target[places]
        return replace(
            whole, names=known, diagonal=diagonal, upper=np.eye(len(known)), target=target
        )

    def _columns(self, places: list[int]) -> tuple[Factor, Array]:
        return self._factor_for([self.names[k] for k in places]), np.eye(len(places))

    @staticmethod
    def _matrix(diagonal: Array) -> Array:
        if len(diagonal) > _WIDEST_MATRIX:
            raise ValueError(
                f"a matrix over {len(diagonal):,} coefficients is too big. Under "
                "solver='diagonal' they are independent, so mean and std say everything"
            )
        return frozen(np.diag(diagonal))
