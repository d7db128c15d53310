"""The estimator that needs no tuning."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from ._estimator import Estimator, check_max_features
from ._types import INTERCEPT, Name, Row


@dataclass(frozen=True)
class Trust:
    """What an `AdaptiveRegression` relies on now, weighted as in its next forecast."""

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
    """Approximate: the doubt within the members, and their disagreement."""


class AdaptiveRegression(Estimator):
    """Regression for streams that drift, spike, stick and change their noise, with no tuning.

    Sixteen Bayesian filters with different memories run side by side and are weighted by
    their recent errors. A forecast is for the stream's next row, so it also draws on the
    latest targets. docs/maths.md has the method.

    Parameters
    ----------
    max_features
        The most feature names to accept.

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
    _parameters = ("max_features",)

    max_features: int

    def __init__(self, max_features: int = 1024) -> None:
        self._set_up({"max_features": max_features})

    def _set_up(self, params: dict[str, Any]) -> None:
        check_max_features(params["max_features"])
        vars(self)["max_features"] = params["max_features"]
        self._configure("adaptive", self.max_features)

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

    def _other_terms(self, x: Row, weights: dict[Name, float]) -> list[tuple[str, float, float]]:
        linear = weights[INTERCEPT] + sum(weights.get(name, 0.0) * x[name] for name in x)
        correction = self.predict_one(x) - linear
        return [("Intercept", 1.0, weights[INTERCEPT]), ("Recent errors", 1.0, correction)]
