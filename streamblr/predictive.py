"""Predictive distributions: of one row (compiled), and of many."""

from __future__ import annotations

import numpy as np

from ._kernel.core import Predictive, checked_level
from ._types import Array

__all__ = ["Predictions", "Predictive"]


def times(a: Array | float, b: Array | float) -> Array:
    """A product of variances, where `inf` stands for a large number: 0 * inf is 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where((np.asarray(a) == 0) | (np.asarray(b) == 0), 0.0, np.multiply(a, b))


def student_variance(squared_scale: Array | float, df: Array | float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(df) > 2, squared_scale / (1 - np.divide(2, df)), np.inf)


def half_width(squared_scale: Array, df: Array | float, level: float) -> Array:
    """Half of the central interval of Student's t."""
    from scipy.special import stdtrit

    distinct, which = np.unique(np.maximum(df, 1e-300), return_inverse=True)
    quantiles = -stdtrit(distinct, (1 - checked_level(level)) / 2)
    return times(np.sqrt(squared_scale), np.where(np.asarray(df) > 0, quantiles[which], np.inf))


class Predictions:
    """The `Predictive` distributions of many rows, as arrays."""

    __slots__ = ("_leverage", "_noise", "df", "mean")

    def __init__(self, forecasts: Array) -> None:
        self.mean: Array = forecasts[0]
        self._noise: Array = forecasts[1]
        self._leverage: Array = forecasts[2]
        self.df: Array = forecasts[3]

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Predictions(mean={self.mean!r}, std={self.std!r})"

    def _squared_scale(self) -> Array:
        return np.where(np.isinf(self._leverage), np.inf, times(self._noise, 1 + self._leverage))

    @property
    def variance(self) -> Array:
        return student_variance(self._squared_scale(), self.df)

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each row's central interval."""
        half = half_width(self._squared_scale(), self.df, level)
        return self.mean - half, self.mean + half
