"""Gaussian bumps at some of the sample's rows: a Nyström approximation of a Gaussian process."""

from typing import Any

import numpy as np

from .._types import Array
from . import tuning
from ._loops import FIRST_COLUMN, Bins, Kind, evaluate, evaluate_bumps
from .basis import COLUMN, CONSTANT, HIGH, LOW, SLOPE, as_terms
from .evidence import Evidence, inverse_root

_REACH = 4.0  # deviations, beyond which a number is no further away
_JITTER = 1e-4


class Bumps:
    """The fit has them whitened, so that one prior variance gives the process's own prior."""

    def __init__(
        self, bins: Bins, cells: Array, columns: Any, sharpness: Array, rng: np.random.Generator
    ) -> None:
        self._columns, self._sharpness = columns, sharpness[columns]
        factors = bins.linear(columns, 0)
        factors[:, [LOW, HIGH]] = factors[:, [LOW, HIGH]].clip(-_REACH, _REACH)
        factors[:, [SLOPE, LOW, HIGH]] *= np.sqrt(self._sharpness)[:, None]
        self.inputs = as_terms(factors)
        self._points = evaluate(self.inputs, cells)
        count = min(tuning.MOST_BUMPS, bins.rows // tuning.ROWS_A_BUMP)
        self.centres = np.ascontiguousarray(
            self._points[:, rng.choice(bins.rows, count, replace=False)]
        )
        kernel = evaluate_bumps(self.centres, self.centres) + _JITTER * np.eye(count)
        self.whitening = inverse_root(kernel)
        self._heights = evaluate_bumps(self._points, self.centres)

    def add_to(self, fit: Evidence, variance: float) -> None:
        count = len(self.whitening)
        values = self.whitening.astype(np.float32) @ self._heights
        fit.add(values, CONSTANT.repeat(count, axis=0), Kind.BUMP, 0, variance, 0)

    def sharpen(self, fit: Evidence, sharpness: Array) -> None:
        """One Gauss-Newton step of the length scales up the evidence, for the next choice."""
        is_bump, residuals = fit.kinds == Kind.BUMP, fit.residuals()
        output = int(np.argmax(np.square(fit.means[is_bump]).sum(axis=0)))
        weights = (self.whitening.T @ fit.means[is_bump, output]).astype(np.float32)
        centres, points, count = self.centres, self._points, len(self.centres)
        # The slope of the bumps' sum in each log sharpness goes by these three moments.
        sums = (
            np.concatenate([weights[None], centres * weights, centres**2 * weights]) @ self._heights
        )
        slopes = points * (sums[1 : 1 + count] - points * sums[0] / 2) - sums[1 + count :] / 2
        slopes = fit.weighted(slopes)
        explained = fit.root @ (fit.values @ slopes.T)
        curvature = (slopes @ slopes.T - explained.T @ explained) / fit.noise
        # Shorter scales need more coefficients, which the evidence counts against them.
        cost = (
            tuning.SHARPNESS_COST
            * fit.determined()[is_bump].sum()
            * self._sharpness
            / self._sharpness.sum()
        )
        gradient = slopes @ residuals[output] / fit.noise - cost
        root = inverse_root(curvature + np.eye(count) / tuning.SHARPNESS_STEP)
        step = (root.T @ (root @ gradient)).clip(-1, 1)
        sharpness[self._columns] = (self._sharpness * np.exp(step)).clip(1e-3 / count, 8)


def bump_columns(fit: Evidence, numeric: Any, sharpness: Array) -> Any:
    """The numbers that span the bumps' space. One that is new there gets its first sharpness."""
    numeric = numeric[numeric >= FIRST_COLUMN]
    if len(numeric) > tuning.MOST_BUMP_INPUTS:
        is_term = fit.kinds < Kind.BUMP
        strengths = fit.strengths()[is_term]
        columns = fit.terms[is_term, :, COLUMN].astype(np.intp).clip(0)
        by_column = np.bincount(columns.ravel(), strengths.repeat(columns.shape[1]), len(sharpness))
        numeric = np.sort(
            numeric[np.argsort(-by_column[numeric], kind="stable")[: tuning.MOST_BUMP_INPUTS]]
        )
    sharpness[numeric[sharpness[numeric] == 0]] = 1 / max(len(numeric), 1)
    return numeric
