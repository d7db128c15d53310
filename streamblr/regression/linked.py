"""What the regressions with a link function share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._types import INTERCEPT, Array, Name, Row, Seed
from ..checkpoint.model import ModelState
from .absence import Guess, guess_by_regression
from .estimator import Estimator
from .factor import Factor, PseudoRows, empty_factor, stored_arrays, unpacked_upper
from .parameters import check_pace
from .posterior import Belief, Posterior
from .predictive import Path
from .rows import RowArrays

# Stands in for the precision of a slope whose feature has never varied.
_UNKNOWN = 1e-6
# A sampled row has these numbers, then two for each predictor, and then its values; see sample.h.
ROW_HEAD = 4
Y, WEIGHT, PULL = 1, 2, 5  # the last is that of the first predictor's site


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


def _row_length(sizes: Mapping[str, int]) -> int:
    columns = sizes.get("target", 1)
    return ROW_HEAD + 2 * sizes.get("review.anchors", 0) // max(columns, 1) + columns


def sample_in(arrays: dict[str, Array]) -> Array:
    """A view of the sampled rows."""
    length = _row_length({name: len(array) for name, array in arrays.items()})
    return arrays["sample.rows"].reshape(-1, length)[: int(arrays["sample.count"].item())]


def _factors(features: list[Name], arrays: dict[str, Array]) -> list[Factor]:
    """One for each predictor. A slope whose feature has never varied has a pivot of 0."""
    names, has_varied = (INTERCEPT, *features), arrays["prior.held"] > 0
    further = len(arrays["review.anchors"]) // len(names) - 1
    parts = []
    for name in "diagonal", "target", "upper":
        others = np.split(arrays[f"classes.{name}"], further) if further else []
        parts.append([arrays[name], *(part[: len(arrays[name])] for part in others)])
    rows = arrays["rows"].item()
    return [
        Factor(names, diagonal * has_varied, unpacked_upper(upper, len(names)), z, 0.0, rows, rows)
        for diagonal, z, upper in zip(*parts, strict=True)
    ]


class LinkedRegression(Estimator):
    """A subclass's `_kind` names its likelihood in the kernel."""

    _parameters = ("forgetting", "max_features")
    _big_batch = 100

    forgetting: float

    def __init__(self, forgetting: float = 1.0, max_features: int = 4096) -> None:
        self._set_up({"forgetting": forgetting, "max_features": max_features})

    def _set_up(self, params: dict[str, Any]) -> None:
        check_pace(**params)
        self._keep(params)
        self._configure_for(1)

    def _configure_for(self, predictors: int) -> None:
        self._configure(
            self._kind,
            self.max_features,
            screened=False,
            forgetting=self.forgetting,
            targets=predictors if predictors > 1 else 0,
            samples=True,
            notes_absence=True,
        )

    def _room_in(self, state: ModelState) -> int:
        return state.fields.get("sample.rows", 0) // _row_length(state.fields)

    @property
    def posterior(self) -> Posterior:
        """A snapshot of the coefficients, which add up to the linear predictor."""
        return self._posteriors()[0]

    def _posteriors(self) -> list[Posterior]:
        features, _, arrays = stored_arrays(self)
        free = np.flatnonzero(arrays["prior.held"] == 0).tolist()
        precision = 1 / arrays["dispersion.factor"].item()
        posteriors: list[Posterior] = []
        for factor in _factors(features, arrays):
            diagonal = factor.diagonal / (1 + arrays["review.excess"].item())
            diagonal[free] = _UNKNOWN
            widened = replace(factor, diagonal=diagonal)
            belief = Belief(widened, True, precision, _UNKNOWN, False, None, free)
            posteriors.append(LinkedPosterior(belief))
        return posteriors

    def merge(self, other: object) -> Self:
        """Always refused: only `BayesianLinearRegression` merges."""
        raise ValueError(f"cannot merge a {type(self).__name__}: it is no plain sum over its rows")

    def _learn_big_batch(self, rows: RowArrays) -> bool:
        """Fit the rows as a whole, with a result that does not depend on their order."""
        self._run_rows(rows, outputs=0, is_unordered=True)
        return True

    def _guess(self, unknown: list[Name], x: dict[Name, float]) -> Guess:
        """By the sample, since the factor gives no weight to rows whose answer is clear."""
        features, _, arrays = stored_arrays(self)
        sample = sample_in(arrays)
        if len(sample) <= len(features) and arrays["rows"].item() > arrays["sample.weight"].item():
            return guess_by_regression(_factors(features, arrays)[0], unknown, x)
        names = (INTERCEPT, *features)
        rows = PseudoRows(names, sample[:, -len(names) :], sample[:, Y], sample[:, WEIGHT])
        factor = empty_factor(names).folded(rows)
        return guess_by_regression(replace(factor, rows=len(sample)), unknown, x)

    def _measured(self) -> list[Name]:
        names, _, arrays = stored_arrays(self)
        means, squares = arrays["prior.means"][1:], arrays["prior.squares"][1:]
        as_flags = arrays["prior.weight"] * means * (1 - means)
        return [names[k] for k in np.flatnonzero(~np.isclose(squares, as_flags, 1e-6, 1e-9))]

    def _start_from(self, arrays: dict[str, Array], first: int, values: Array) -> None:
        columns = 1 + first + np.arange(len(values))
        arrays["upper"][columns * (columns - 1) // 2] = values
        arrays["prior.means"][columns] = arrays["prior.last"][columns] = values
        sample_in(arrays)[:, columns - len(arrays["target"])] = values

    def _path(self, names: list[Name], summaries: Array) -> Path:
        return Path.of([INTERCEPT, *names], summaries, is_student=False)

    def _coefficients(self) -> dict[Name, float]:
        return self.posterior.coefficients

    def _other_terms(
        self, x: Row, values: dict[Name, float], weights: dict[Name, float]
    ) -> list[tuple[str, float, float]]:
        return [("Intercept", 1.0, weights[INTERCEPT])]
