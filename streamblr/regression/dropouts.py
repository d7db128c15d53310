"""Learning a row that lacks a measurement which every earlier row has had.

Either the sensor has dropped out, or the value is 0 and was left unsaid. The target tells which.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._kernel.core import make_count_predictive, make_predictive
from .._types import Array, Name, Row
from .absence import mixture_of

# The log odds against a 0 that a dropout needs. At 20 to 1, most dropouts in a stream's first
# hundred rows go unseen. At 2 to 1, one in twenty streams that leave out their zeros is misread.
_DECISIVE = math.log(5)
# One wild target must not outweigh many later rows.
_MOST_EVIDENCE = 10.0


class Forecasting(Protocol):
    """What is asked of an `Estimator` here."""

    @property
    def _family(self) -> str: ...

    def _plausible_rows(self, unknown: list[Name], x: Row) -> list[dict[Name, float]]: ...

    def _forecast_as_given(self, x: Row, w: float, t: float | None) -> tuple[float, ...]: ...


class Dropout:
    """The theory that a row's `unknown` measurements have dropped out, tried on its targets. Each
    of those has one of the `models`."""

    def __init__(
        self,
        models: Sequence[Forecasting],
        targets: Sequence[float],
        unknown: list[Name],
        x: dict[Name, float],
        w: float = 1.0,
        t: float | None = None,
    ) -> None:
        self._targets, self._unknown, self._x = targets, unknown, x
        self._rows = models[0]._plausible_rows(unknown, x)
        self._forecasts = np.array(
            [[model._forecast_as_given(row, w, t) for row in self._rows] for model in models]
        )
        at_zero = [model._forecast_as_given(x, w, t) for model in models]
        # The log of how much likelier the theory makes the targets than a 0 does.
        self.evidence = sum(map(_evidence, models, self._forecasts, at_zero, targets))

    def row_to_learn(self, former_odds: float) -> dict[Name, float]:
        """With the measurements filled in, if this row and the former ones are decisive."""
        if former_odds + self.evidence < _DECISIVE:
            return self._x
        return self._x | dict(zip(self._unknown, self._draw().tolist(), strict=True))

    def _draw(self) -> Array:
        """Values for the measurements given the targets, by an ensemble Kalman filter's update.
        Their mean would fit too well, and so make the noise and the slopes look too sure."""
        values = np.array([[row[name] for name in self._unknown] for row in self._rows])
        means, noises = self._forecasts[..., 0], self._forecasts[..., 1].mean(axis=1)
        if not np.isfinite(noises).all():
            return np.asarray(values.mean(axis=0))
        # The row seeds its own draw, so that the same rows always give the same model.
        rng = np.random.default_rng(np.append(means[:, 0], self._targets).view(np.uint64))
        member = rng.integers(len(values))
        errors = self._targets - rng.normal(means[:, member], np.sqrt(noises))
        spreads = means - means.mean(axis=1, keepdims=True)
        covariance = spreads @ spreads.T + np.diag(noises) * len(values)
        weights = np.linalg.lstsq(covariance, errors)[0] @ spreads
        return np.asarray(values[member] + weights @ (values - values.mean(axis=0)))


def _evidence(model: Forecasting, forecasts: Array, at_zero: Sequence[float], y: float) -> float:
    is_count = model._family == "counts"
    make = make_count_predictive if is_count else make_predictive
    zero, dropped = make(*at_zero), make(*mixture_of(forecasts))
    if is_count:
        y = round(y)
    elif zero.df == math.inf:
        return 0.0  # a noise that was given may be far off
    if dropped.variance == math.inf or math.isclose(y, zero.mean):
        return 0.0
    evidence = float(np.nan_to_num(dropped.logpdf(y) - zero.logpdf(y)))
    return min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE)
