"""A linked regression's fit to rows that are all at hand: Laplace's approximation about the peak
of the posterior, which Newton's method finds."""

from typing import Any

import numpy as np

from .._kernel.core import WIDEST_PRIOR_EFFECT
from .._types import Array
from .factor import stored_arrays
from .rows import Rows

_MOST_STEPS = 200
_CONVERGED = 1e-20  # the squared length of a step, in posterior deviations


def settle(model: Any, rows: Rows) -> None:
    """For a model that has just learned these rows, and no others."""
    assert rows.y is not None
    weights = np.ones(len(rows.x)) if rows.w is None else rows.w
    x, y, weights = (part[weights > 0] for part in (rows.x, rows.y, weights))
    order = np.random.default_rng(0).permutation(len(y))
    model._set_up(model._params())  # sorted rows would pass for extra spread
    model._run_rows(Rows(rows.names, x[order], y[order], weights[order], None), outputs=0)
    names, values, arrays = stored_arrays(model)
    means, varies = arrays["prior.means"][1:], arrays["prior.held"] > 0
    reach = np.abs(x - means).max(axis=0)
    variances = arrays["prior.squares"][1:] / weights.sum()
    scales = np.sqrt(np.maximum(variances, (reach / WIDEST_PRIOR_EFFECT) ** 2))
    design = np.c_[np.ones(len(y)), (x - means)[:, varies[1:]] / scales[varies[1:]]]
    prior = np.r_[1 / model._log_likelihood(y, 0 * y)[1], np.ones(design.shape[1] - 1)]
    peak, precision, pearson = _peak(model, design, y, weights, prior)
    if model._family == "counts":
        fitted = len(prior) - np.diag(np.linalg.inv(precision)) @ prior
        dispersion = max(pearson / max(weights.sum() - fitted, 1), 1)
        peak, precision, _ = _peak(model, design, y, weights, prior := dispersion * prior)
        arrays["dispersion.factor"][:] = dispersion
    else:
        arrays["dispersion.sums"][:] = 0  # the gain was for the other posterior

    root = np.linalg.cholesky(precision).T
    raw = np.eye(len(varies))
    raw[np.ix_(varies, varies)] = root * np.r_[1, scales][varies]
    raw[0, 1:] = raw[0, 1:] * varies[1:] + root[0, 0] * means
    pivots = np.diag(raw)
    arrays["upper"][:] = (raw / pivots[:, None]).T[np.tri(len(raw), k=-1, dtype=bool)]
    arrays["diagonal"][varies] = pivots[varies] ** 2
    arrays["target"][varies] = root @ peak / pivots[varies]
    arrays["prior.held"][varies] = prior * np.r_[1, scales**2][varies]
    arrays["prior.reach"][1:] = reach
    model._load(names, values)


def _peak(
    model: Any, design: Array, y: Array, weights: Array, prior: Array
) -> tuple[Array, Array, float]:
    """The coefficients, their precision, and Pearson's sum of squares."""

    def terms_at(point: Array) -> tuple[float, Array, Array]:
        value, slopes, curvatures = model._log_likelihood(y, design @ point)[0].T
        return weights @ value - prior @ point**2 / 2, slopes, curvatures

    peak = np.zeros(len(prior))
    height, slopes, curvatures = terms_at(peak)
    for _ in range(_MOST_STEPS):
        precision = (design.T * (weights * curvatures)) @ design + np.diag(prior)
        gradient = design.T @ (weights * slopes) - prior * peak
        step = np.linalg.solve(precision, gradient)
        if step @ gradient < _CONVERGED * (1 + abs(height)):
            break
        while (found := terms_at(peak + step))[0] < height - 1e-12 * abs(height):
            step /= 2
        peak, (height, slopes, curvatures) = peak + step, found
    return peak, precision, float(weights @ (slopes**2 / np.maximum(curvatures, 1e-300)))
