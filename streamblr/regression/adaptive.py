"""The estimator that needs no tuning."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from river.base import Regressor

from .._types import INTERCEPT, Array, Name, Row
from .absence import Guess
from .estimator import Estimator
from .factor import unpacked_upper
from .parameters import check_adaptive
from .predictive import Path


@dataclass(frozen=True)
class Trust:
    """What an `AdaptiveRegression` relies on now.

    Attributes
    ----------
    n
        The rows learned.
    memory
        How many rows it is going by.
    noise_std
        The deviation of its recent errors.
    last_value
        How far its level follows the latest target, from 0 to 1.
    coefficients, coefficient_std
        Dicts by name. A deviation includes the disagreement between long and short memories, so it
        stays wide even on a steady stream.
    """

    n: int
    """The rows learned, without the spikes and frozen rows that it ignored."""
    memory: float
    """How many recent rows its coefficients rest on."""
    noise_std: float
    """The standard deviation of its recent forecast errors."""
    last_value: float
    """From 0 to 1, how far its level follows the latest target."""
    coefficients: dict[Name, float]
    """By name, the intercept first."""
    coefficient_std: dict[Name, float]
    """Approximate: the uncertainty within the members, and their disagreement."""


class AdaptiveRegression(Estimator, Regressor):
    """Regression for streams that drift, spike, stick and change their noise, with no tuning.

    Sixteen Bayesian filters with different memories run side by side and are weighted by
    their recent errors. A forecast is for the stream's next row, so it also draws on the
    latest targets.

    Parameters
    ----------
    max_features
        The most feature names to accept.
    delay
        How many rows after its forecast each target arrives. The intervals allow for that.
    weights
        "count": a weight repeats its row. "precision": it divides the row's noise variance.

    Examples
    --------
    >>> model = AdaptiveRegression()
    >>> for step in range(600):
    ...     x, slope = step % 7, 2 if step < 300 else -1
    ...     model.learn_one({"x": x}, slope * x)
    >>> round(model.trust.coefficients["x"], 2)
    -1.0
    """

    _kind = "adaptive"
    _parameters = ("max_features", "delay", "weights")

    max_features: int
    delay: int
    weights: str

    def __init__(self, max_features: int = 1024, delay: int = 0, weights: str = "count") -> None:
        self._set_up({"max_features": max_features, "delay": delay, "weights": weights})

    def _set_up(self, params: dict[str, Any]) -> None:
        check_adaptive(**params)
        self._keep(params)
        self._configure(
            "delayed" if self.delay else "adaptive",
            self.max_features,
            precise=self.weights == "precision",
            delay=self.delay,
            notes_absence=True,
        )

    def _inherit(self, source: Self) -> None:
        for name in "delay", "weights":
            if getattr(self, name) != getattr(source, name) and source.trust.n:
                raise ValueError(f"cannot change {name} and keep what was learned")
        if source.trust.n or self.delay == source.delay:
            super()._inherit(source)

    def _start_from(self, arrays: dict[str, Array], first: int, values: Array) -> None:
        for name, array in arrays.items():
            if name.endswith(("features.origin", "features.last")):
                array[1 + first :] = values

    def _covariance(self) -> Array:
        """`trust`'s deviations, with the correlation in the member that forecasts best."""
        arrays, stds = self._state().arrays(), np.array(list(self.trust.coefficient_std.values()))
        size = len(stds)
        diagonals = arrays["members.diagonal"].reshape(size, -1)
        members = diagonals.shape[1]
        best = arrays["members.loss"].reshape(-1, members).sum(axis=0).argmin()
        upper = unpacked_upper(arrays["members.upper"][best::members], size)
        # Members see (x - origin) / unit.
        units = np.where(arrays["features.unit"] == 0, 1, arrays["features.unit"])
        to_own_units = np.diag(1 / units)
        to_own_units[0, 1:] = -arrays["features.origin"][1:] / units[1:]
        root = to_own_units @ np.linalg.inv(upper) / np.sqrt(diagonals[:, best])
        with np.errstate(invalid="ignore"):
            root *= (stds / np.linalg.norm(root, axis=1))[:, None]
            return np.asarray(root @ root.T)

    def _measured(self) -> list[Name]:
        arrays = self._state().arrays()
        values = np.array([arrays[f"features.{name}"][1:] for name in ("origin", "unit", "last")])
        is_flag = np.isin(values, (0, 1)).min(axis=0)
        return [name for name, flag in zip(self._names(), is_flag, strict=True) if not flag]

    def _guess(self, unknown: list[Name], x: dict[Name, float]) -> Guess:
        """In a stream, a feature is likeliest to be as it last was."""
        arrays, names = self._state().arrays(), self._names()
        columns = [1 + names.index(name) for name in unknown]
        origin, unit, last, centre, variance = (
            arrays[f"features.{name}"][columns]
            for name in ("origin", "unit", "last", "centre", "variance")
        )
        return Guess(
            last, np.diag(np.hypot(unit * np.sqrt(variance), origin + unit * centre - last))
        )

    def _path(self, names: list[Name], summaries: Array) -> Path:
        return Path.of([INTERCEPT, *names], summaries, is_student=False)

    @property
    def trust(self) -> Trust:
        """A snapshot of the memory length, noise level and coefficients in use."""
        names, values = self._describe()
        n, memory, noise_std, last_value = values[:4].tolist()
        means, stds = (
            dict(zip([INTERCEPT, *names], part, strict=True))
            for part in values[4:].reshape(2, -1).tolist()
        )
        return Trust(int(n), memory, noise_std, last_value, means, stds)

    def merge(self, other: object) -> NoReturn:
        """Always refused: only `BayesianLinearRegression` merges."""
        raise ValueError(
            "cannot merge an AdaptiveRegression: what it learns depends on the order of the rows"
        )

    def _coefficients(self) -> dict[Name, float]:
        return self.trust.coefficients

    def _other_terms(
        self, x: Row, values: dict[Name, float], weights: dict[Name, float]
    ) -> list[tuple[str, float, float]]:
        linear = weights[INTERCEPT] + sum(weights.get(name, 0.0) * values[name] for name in values)
        correction = self.predict_one(x) - linear
        return [("Intercept", 1.0, weights[INTERCEPT]), ("Recent errors", 1.0, correction)]
