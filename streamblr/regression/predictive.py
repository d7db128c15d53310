"""Predictive distributions: of one row (compiled), and of many."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernel.core import (
    SUMMARY_FACTS,
    Predictive,
    checked_level,
    count_intervals,
    make_predictive,
)
from .._types import Array, Name
from .arrays import is_frame, is_pandas, library_of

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
    if np.ndim(df) == 0 and df >= 1:  # spares scipy's import
        return times(np.sqrt(squared_scale), make_predictive(0, 1, 0, float(df)).interval(level)[1])
    from scipy.special import stdtrit

    distinct, which = np.unique(np.maximum(df, 1e-300), return_inverse=True)
    quantiles = -stdtrit(distinct, (1 - checked_level(level)) / 2)
    return times(np.sqrt(squared_scale), np.where(np.asarray(df) > 0, quantiles[which], np.inf))


class Path(NamedTuple):
    """The coefficients after each row."""

    names: tuple[Name, ...]
    means: Array
    stds: Array
    df: Array
    excess: Array  # of a deviation over the scale of Student's t

    @classmethod
    def of(cls, names: Sequence[Name], summaries: Array, is_student: bool) -> Path:
        means, stds = np.split(summaries[:, SUMMARY_FACTS:], 2, axis=1)
        df, excess = summaries[:, 1:3].T if is_student else np.tile([[np.inf], [1]], len(summaries))
        return cls(tuple(names), means, stds, df, excess)

    def half_widths(self, level: float) -> Array:
        with np.errstate(invalid="ignore"):
            scales = np.nan_to_num(self.stds / self.excess[:, None], nan=np.inf, posinf=np.inf)
        return times(scales, half_width(np.ones(len(self.df)), self.df, level)[:, None])


class Predictions:
    """The `Predictive` distributions of many rows, as arrays.

    Attributes
    ----------
    mean, df
        Each row's mean and degrees of freedom.
    """

    __slots__ = ("_family", "_index", "_leverage", "_library", "_noise", "_path", "df", "mean")

    def __init__(
        self, forecasts: Array, X: Any = (), path: Path | None = None, family: str = "numbers"
    ) -> None:
        self._family = family
        self.mean: Array = forecasts[0]
        self._noise: Array = forecasts[1]
        self._leverage: Array = forecasts[2]
        self.df: Array = forecasts[3]
        self._path = path
        self._index = X.index if is_pandas(X) else None
        self._library = "pandas" if is_pandas(X) or not is_frame(X) else library_of(X)

    @property
    def names(self) -> tuple[Name, ...] | None:
        """The names of their columns."""
        return None if self._path is None else self._path.names

    @property
    def coefficients(self) -> Array | None:
        """The coefficients after each row, if they were asked for."""
        return None if self._path is None else self._path.means

    @property
    def coefficient_std(self) -> Array | None:
        """Their standard deviations."""
        return None if self._path is None else self._path.stds

    def to_frame(self, level: float = 0.95) -> Any:
        """A frame in X's library, with its index. Coefficients are `coef_NAME` and `std_NAME`."""
        import narwhals.stable.v2 as nw

        lower, upper = self.interval(level)
        columns = {"mean": self.mean, "std": self.std, "lower": lower, "upper": upper}
        if (path := self._path) is not None:
            for prefix, values in ("coef", path.means), ("std", path.stds):
                columns |= {f"{prefix}_{name}": values[:, k] for k, name in enumerate(path.names)}
            if len(columns) < 4 + 2 * len(path.names):
                raise ValueError("two features have the same name as text, like 1 and '1'")
        frame = nw.from_dict(columns, backend=importlib.import_module(self._library)).to_native()
        return frame if self._index is None else frame.set_axis(self._index)

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Predictions(mean={self.mean!r}, std={self.std!r})"

    def _squared_scale(self) -> Array:
        return np.where(np.isinf(self._leverage), np.inf, times(self._noise, 1 + self._leverage))

    @property
    def variance(self) -> Array:
        """Each row's variance."""
        return np.where(np.isnan(self.df), np.nan, student_variance(self._squared_scale(), self.df))

    @property
    def std(self) -> Array:
        """Each row's standard deviation."""
        return np.sqrt(self.variance)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each row's central interval."""
        if self._family == "counts":
            forecasts = np.array([self.mean, self._noise, self._leverage, self.df])
            return count_intervals(forecasts, level)
        if self._family == "yes or no":
            tail, unknown = (1 - checked_level(level)) / 2, 0 * self.mean
            return unknown + (1 - self.mean <= tail), unknown + (self.mean > tail)
        half = half_width(self._squared_scale(), self.df, level)
        floor = 0 if self._family == "not negative" else -np.inf
        return np.maximum(self.mean - half, floor), self.mean + half
