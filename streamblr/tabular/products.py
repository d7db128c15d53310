"""Products of terms, hinges, steps and indicators, which are added while they explain enough."""

from typing import Any

import numpy as np

from .._types import Array
from . import tuning
from ._loops import SUM_COLUMN, Bins, Kind, best_factors, evaluate, pick_greedily
from .basis import COLUMN, CONSTANT, DEGREE, SLOPE, as_terms, degrees
from .evidence import Evidence

# Dropping each factor in turn leaves these, with the dropped one last.
_WITHOUT = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]])
# A number that the bumps bend along may interact, even if it has no effect of its own.
_SHARP_STRENGTH = 0.05
_SHAPES = 6  # about how many unlike factors a column offers
_MOST_SCREENED_OUTPUTS = 4


def _distinct(terms: Array) -> Array:
    firsts: dict[bytes, int] = {}
    for place, term in enumerate(terms):
        firsts.setdefault(term.tobytes(), place)
    return terms[list(firsts.values())]


class ProductSearch:
    """Each candidate is a parent, which the fit suggests, times one more factor."""

    def __init__(self, bins: Bins, cells: Array, rng: np.random.Generator) -> None:
        self._bins, self._cells, self._rng = bins, cells, rng
        self.columns = bins.varied()
        self._lines = as_terms(bins.linear(self.columns, 0))

    def _parents(self, fit: Evidence, sharpness: Array) -> Array:
        """Lines, the fit's terms, and its products less one factor. The stronger a term is, the
        likelier those are to be drawn. The constant and the additive sum always are."""
        is_term = fit.kinds < Kind.BUMP
        terms, strengths = fit.terms[is_term], fit.strengths()[is_term]
        is_line = (fit.kinds[is_term] <= Kind.CURVE) & (terms[:, 0, SLOPE] != 0)
        by_column = _SHARP_STRENGTH * fit.rows * fit.noise * sharpness
        np.add.at(by_column, terms[is_line, 0, COLUMN].astype(np.intp), strengths[is_line])
        by_column[SUM_COLUMN] = np.inf

        terms, strengths = terms[~is_line], strengths[~is_line]
        counts = degrees(terms)
        shorter = terms[:, _WITHOUT]
        shorter[:, :, -1] = CONSTANT[0, -1]
        has_shorter = (np.arange(DEGREE) < counts[:, None]) & (counts[:, None] > 1)
        pool = np.concatenate([self._lines, terms[counts < DEGREE], shorter[has_shorter]])
        weights = np.concatenate(
            [
                by_column[self.columns],
                strengths[counts < DEGREE],
                strengths.repeat(has_shorter.sum(axis=1)),
            ]
        )
        lots = np.sqrt(weights) * self._rng.exponential(size=len(weights))
        drawn = pool[np.argsort(-lots)[: 2 * tuning.PARENTS]]
        return _distinct(np.concatenate([CONSTANT, drawn]))[: tuning.PARENTS]

    def _screen(
        self, fit: Evidence, parents: Array, columns: Any, residuals: Any
    ) -> tuple[Array, Array]:
        values = fit.weighted(evaluate(parents, self._cells))
        if len(residuals) > 1:  # each parent tries one class, the more likely the more it errs
            sizes = np.square(residuals).sum(axis=1, dtype=float) + 1e-30
            residuals = residuals[self._rng.choice(len(sizes), len(values), p=sizes / sizes.sum())]
        by_row = np.ascontiguousarray(np.concatenate([values * residuals, values * values]).T)
        return best_factors(self._bins, columns, by_row)

    def main_gains(self, fit: Evidence) -> Array:
        """For each column, the rough gain of its best factor by itself, in units of the noise."""
        residuals = fit.residuals()
        worst = residuals[np.argsort(-np.square(residuals).sum(axis=1))[:_MOST_SCREENED_OUTPUTS]]
        ones = fit.weighted(np.ones_like(worst))
        by_row = np.ascontiguousarray(np.concatenate([ones * worst, ones * ones]).T)
        gains = best_factors(self._bins, self.columns, by_row)[0]
        return gains.max(axis=1) / ((worst[0] ** 2).mean() + 1e-30)  # type: ignore[no-any-return]

    def add_round(self, fit: Evidence, sharpness: Array) -> int:
        """Returns how many were added."""
        columns, residuals = self._searched(fit), fit.residuals()
        parents = self._parents(fit, sharpness)
        gains, factors = self._screen(fit, parents, columns, residuals)
        count = min(tuning.CANDIDATES, fit.rows // 2, gains.size)
        column, parent = np.divmod(np.argsort(-gains, axis=None)[:count], len(parents))
        candidates = parents[parent]
        candidates[np.arange(count), degrees(candidates)] = factors[column, parent]
        threshold = tuning.PRODUCT_THRESHOLD * np.log(_SHAPES * gains.size)
        return self._add_best(fit, candidates, residuals, threshold)

    def _searched(self, fit: Evidence) -> Any:
        """Of many columns, those that the fit uses and some others."""
        if len(self.columns) <= tuning.MOST_SEARCHED_COLUMNS:
            return self.columns
        is_used = np.isin(self.columns, fit.terms[:, :, COLUMN]) | (self.columns == SUM_COLUMN)
        scores = is_used + self._rng.random(len(self.columns))
        return np.sort(self.columns[np.argsort(-scores)[: tuning.MOST_SEARCHED_COLUMNS]])

    def _add_best(self, fit: Evidence, candidates: Array, residuals: Any, threshold: float) -> int:
        values = evaluate(candidates, self._cells)
        centred = fit.weighted(values - values.mean(axis=1, keepdims=True))
        explained = fit.root @ (fit.values @ centred.T)
        gram = (centred @ centred.T).astype(float)
        sizes = np.diag(gram) + 1e-20
        pulls = (centred @ residuals.T).astype(float)
        # A term that stands where the errors are large must explain that much more.
        squares = np.square(residuals).sum(axis=0)
        local = np.square(centred, out=centred) @ squares / sizes / (squares.mean() + 1e-30)
        noises = fit.noise * np.maximum(local, tuning.LEAST_LOCAL_NOISE)
        # The same tail of a chi-squared, with as many degrees of freedom as there are outputs.
        threshold += fit.outputs - 1 + 2 * (np.sqrt(fit.outputs) - 1) * np.sqrt(threshold)
        # No coefficient is expected to move the target by much more than its deviation.
        ridges = sizes * (fit.noise / (2 * fit.rows) + 1e-5)
        picks, variances = pick_greedily(
            gram - explained.T @ explained,
            pulls,
            ridges,
            noises,
            threshold,
            min(tuning.PICKS, fit.rows // 8),
        )
        priors = noises[picks] * variances / fit.outputs
        fit.add(
            values[picks],
            candidates[picks],
            Kind.PRODUCT,
            np.arange(len(picks)),
            priors,
            tuning.PRODUCT_PENALTY,
        )
        return len(picks)
