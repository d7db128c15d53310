"""The data behind a model, without its prior, in the eigenbasis of their Gram matrix.

There each coefficient stands alone: the squared error of coefficients w is
least_error + |sqrt(eigenvalues) w - fitted|^2, so any alpha and beta cost O(features).
"""

import numpy as np

from .._types import Array, Name
from .exact import BayesianLinearRegression

_EPSILON = float(np.finfo(float).eps)


def _graded_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """By Jacobi's method, which keeps the small values when columns differ vastly in scale."""
    from scipy.linalg.lapack import dgejsv

    values, left, right, scaling, _, _ = dgejsv(matrix, joba=0)
    return left, values * (scaling[0] / scaling[1]), right.T


class Spectrum:
    """An exact model's rows as eigenvalues, a rotation, and the fit along each direction."""

    def __init__(self, model: BayesianLinearRegression) -> None:
        if not isinstance(model, BayesianLinearRegression):
            raise TypeError(
                f"expected a BayesianLinearRegression, not {type(model).__name__}; "
                "for a pipeline, pass its last step, pipeline[-1]"
            )
        if reason := model._why_inexact():
            raise ValueError(f"this model has no evidence to tune by: {reason}")
        if model.prior is not None:
            raise ValueError("alpha can only be tuned when it is the whole prior, with prior=None")
        factor, first = model._factor(), int(model.intercept)
        self.dof = factor.rows - first
        if self.dof <= 0 or len(factor.names) == first:
            raise ValueError(f"tuning needs at least one feature and {first + 1} rows")
        self.names = factor.names[first:]
        self.level = factor.target[0] if first else 0.0
        self.level_weight = factor.diagonal[0] if first else 0.0
        self.centre = factor.upper[0, 1:] if first else np.zeros(len(self.names))

        roots = np.sqrt(factor.diagonal[first:])
        root = roots[:, None] * factor.upper[first:, first:]
        left, singular, self.rotation = _graded_svd(root)
        old_prior = 0.0 if model._diffuse else model._prior_precision
        eigenvalues = singular**2 - old_prior
        rounding = _EPSILON * np.linalg.norm(self.rotation * np.linalg.norm(root, axis=0), axis=1)
        real = eigenvalues > 8 * len(roots) * singular * rounding
        self.eigenvalues: Array = np.where(real, eigenvalues, 0.0)
        products = singular * (left.T @ (roots * factor.target[first:]))
        self.fitted = np.where(real, products, 0.0) / np.sqrt(np.where(real, eigenvalues, 1.0))
        lost = (
            0.0
            if old_prior
            else float(np.sum((left.T @ (roots * factor.target[first:]))[~real] ** 2))
        )
        penalty = float(self.fitted**2 @ (old_prior / singular**2)) if old_prior else 0.0
        self.spread = factor.residual + lost - penalty + float(self.fitted @ self.fitted)
        floor = _EPSILON**2 * (self.spread + self.level_weight * self.level**2)
        self.least_error = max(factor.residual + lost - penalty, floor, 1e-100)

    def coefficients(self, alpha: float, beta: float) -> tuple[Array, Array]:
        """Their posterior means and variances."""
        variance = 1 / (alpha + beta * self.eigenvalues)
        return beta * np.sqrt(self.eigenvalues) * self.fitted * variance, variance

    def squared_error(self, coefficients: Array) -> float:
        misses = np.sqrt(self.eigenvalues) * coefficients - self.fitted
        return self.least_error + float(misses @ misses)

    def forecasts(self, x: dict[Name, float], ratios: Array) -> tuple[Array, Array]:
        """A row's mean and leverage under each ratio alpha / beta."""
        rest = dict(x)
        row = self.rotation @ (np.array([rest.pop(name, 0.0) for name in self.names]) - self.centre)
        shrunk = row / (self.eigenvalues + ratios[:, None])
        leverages = shrunk @ row + sum(value**2 for value in rest.values()) / ratios
        means = self.level + shrunk @ (np.sqrt(self.eigenvalues) * self.fitted)
        return means, leverages + (1 / self.level_weight if self.level_weight else 0)

    def _profile(self, log_ratios: Array) -> tuple[Array, Array]:
        """For each log(alpha / beta): the best beta, and the log evidence up to a constant."""
        shrinkage = 1 / (1 + self.eigenvalues / np.exp(log_ratios)[:, None])
        betas = self.dof / (self.least_error + shrinkage @ self.fitted**2)
        return betas, (self.dof * np.log(betas) + np.log(shrinkage).sum(axis=1)) / 2

    def best_precisions(self) -> tuple[float, float]:
        """The evidence can have several peaks, so a grid over its whole range closes in."""
        real = self.eigenvalues[self.eigenvalues > 0]
        low, high = np.log([real.min(), real.max()]) if len(real) else (0.0, 0.0)
        # With as many directions as rows, any fit is exact and says nothing of the noise.
        low -= 60 if len(real) < self.dof else 14
        # By here the slopes have shrunk to under 1%. Any further, and no later rows could
        # revive them.
        high += 5
        for _ in range(5):
            grid = np.linspace(low, high, 401)
            betas, evidence = self._profile(grid)
            best = int(evidence.argmax())
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, 400)]
        return float(np.exp(grid[best]) * betas[best]), float(betas[best])

    def starting_precisions(self) -> tuple[float, float]:
        """The evidence's peak, held back from the flats where an iteration would crawl."""
        alpha, beta = self.best_precisions()
        return min(alpha, beta * max(float(self.eigenvalues[0]), 1e-100)), beta
