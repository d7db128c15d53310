"""What the regressions with a link function share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from .._types import INTERCEPT, Array, Name, Row, Seed
from .estimator import Estimator
from .factor import Factor, stored_arrays, unpacked_upper
from .newton import settle
from .parameters import check_pace
from .posterior import Belief, Posterior
from .predictive import Path

# Stands in for the precision of a slope whose feature has never varied.
_UNKNOWN = 1e-6


class LinkedPosterior(Posterior):
    """Its curves are of the linear predictor, which has no noise of its own."""

    def predict_joint(self, xs: Iterable[Row], noisy: bool = False) -> tuple[Array, Array]:
        return super().predict_joint(xs, _without_noise(noisy))

    def band(
        self, xs: Iterable[Row], level: float = 0.95, noisy: bool = False
    ) -> tuple[Array, Array, Array]:
        return super().band(xs, level, _without_noise(noisy))

    def sample_curves(
        self, xs: Iterable[Row], n: int = 1, seed: Seed = None, noisy: bool = False
    ) -> Array:
        return super().sample_curves(xs, n, seed, _without_noise(noisy))

    @property
    def _noise_text(self) -> str:
        dispersion = self._squared_scale
        return f", dispersion {dispersion:.3g}" * (dispersion != 1)


def _without_noise(noisy: bool) -> bool:
    if noisy:
        raise ValueError("these curves are of the linear predictor, which has no noise")
    return False


class LinkedRegression(Estimator):
    """A subclass's `_kind` names its likelihood in the kernel."""

    _parameters = ("forgetting", "max_features")

    forgetting: float

    def __init__(self, forgetting: float = 1.0, max_features: int = 4096) -> None:
        self._set_up({"forgetting": forgetting, "max_features": max_features})

    def _set_up(self, params: dict[str, Any]) -> None:
        check_pace(**params)
        self._keep(params)
        self._configure(self._kind, self.max_features, screened=False, forgetting=self.forgetting)

    @property
    def posterior(self) -> Posterior:
        """A snapshot of the coefficients, which add up to the linear predictor."""
        features, _, arrays = stored_arrays(self)
        names, has_varied = (INTERCEPT, *features), arrays["prior.held"] > 0
        diagonal = np.where(has_varied, arrays["diagonal"], _UNKNOWN)
        upper, rows = unpacked_upper(arrays["upper"], len(names)), arrays["rows"].item()
        factor = Factor(names, diagonal, upper, arrays["target"], 0.0, rows, rows)
        precision, free = 1 / arrays["dispersion.factor"].item(), np.flatnonzero(~has_varied)
        return LinkedPosterior(Belief(factor, True, precision, _UNKNOWN, False, None, [*free]))

    def merge(self, other: object) -> Self:
        """Always refused: only `BayesianLinearRegression` merges."""
        raise ValueError(
            f"cannot merge a {type(self).__name__}: what it learns depends on the order of the rows"
        )

    def _settle(self, X: Any, y: Any, w: Any) -> None:
        """Learn the first rows, with a result that does not depend on their order."""
        rows = self._read_rows(X, y, w, None, "raise")
        self._run_rows(rows, outputs=0)
        if self.forgetting == 1:
            settle(self, rows)

    def _measured(self) -> list[Name]:
        names, _, arrays = stored_arrays(self)
        means, squares = arrays["prior.means"][1:], arrays["prior.squares"][1:]
        as_flags = arrays["prior.weight"] * means * (1 - means)
        return [names[k] for k in np.flatnonzero(~np.isclose(squares, as_flags, 1e-6, 1e-9))]

    def _start_from(self, arrays: dict[str, Array], first: int, values: Array) -> None:
        columns = 1 + first + np.arange(len(values))
        arrays["upper"][columns * (columns - 1) // 2] = values
        arrays["prior.means"][columns] = arrays["prior.last"][columns] = values

    def _path(self, names: list[Name], summaries: Array) -> Path:
        return Path.of([INTERCEPT, *names], summaries, is_student=False)

    def _coefficients(self) -> dict[Name, float]:
        return self.posterior.coefficients

    def _other_terms(self, x: Row, weights: dict[Name, float]) -> list[tuple[str, float, float]]:
        return [("Intercept", 1.0, weights[INTERCEPT])]
