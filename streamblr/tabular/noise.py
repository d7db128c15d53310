"""How the noise goes by the row: a regression of the errors' sizes, with a log link."""

import numpy as np

from .._types import Array
from ._loops import MEAN_COLUMN, Kind, evaluate
from .basis import CONSTANT, NO_TERMS, as_terms
from .evidence import Evidence

_FEWEST_ROWS = 40
_QUANTILES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
_MOST_FEATURES = 8
_LEAST_SCORE = 3.0  # standard errors, for a feature to be tried
_STEPS = 4
# Student's degrees of freedom, and the ratio of the 98th percentile of its size to the 80th.
_TAILS = np.array(
    [[30, 1.875], [12, 1.977], [8, 2.074], [6, 2.183], [4.5, 2.352], [3.5, 2.556], [3, 2.773]]
)


def fit_noise(
    cells: Array, means: Array, errors: Array, features: Array
) -> tuple[Array, Array, float]:
    """Terms and weights for the log of a row's deviation, relative to the root mean square of all;
    and the degrees of freedom of what is left. `features` are terms that it may use."""
    rows, sizes = len(errors), np.abs(errors)
    if rows < _FEWEST_ROWS or not sizes.any():
        return NO_TERMS, np.empty(0), min(2.0 + rows / 4, 8.0)
    sizes = sizes / sizes.mean()
    cells[MEAN_COLUMN] = means
    knots = np.unique(np.sort(means)[(_QUANTILES * rows).astype(int)]).astype(float)
    ramps = np.zeros((len(knots) - 1, 6))
    ramps[:, 0], ramps[:, 1], ramps[:, 2], ramps[:, 4] = (
        MEAN_COLUMN,
        knots[:-1],
        1 / np.diff(knots),
        1,
    )
    values = evaluate(features, cells)
    held = np.minimum(sizes, 6)
    pulls = values @ (held - held.mean()).astype(np.float32)
    spreads = np.einsum("ij,ij->i", values, values) - rows * values.mean(axis=1) ** 2
    scores = np.abs(pulls) / np.sqrt(np.maximum(spreads, 0) + 1) / held.std().clip(0.1)
    chosen = np.argsort(-scores)[:_MOST_FEATURES]
    chosen = chosen[scores[chosen] > _LEAST_SCORE]
    terms = np.concatenate([CONSTANT, as_terms(ramps), features[chosen]])
    kinds = np.array([Kind.CONSTANT] + [Kind.CURVE] * len(ramps) + [Kind.LINEAR] * len(chosen))
    blocks = np.append(np.minimum(np.arange(1 + len(ramps)), 1), 2 + np.arange(len(chosen)))
    logs = np.zeros(rows)
    fit = Evidence(_working(logs, sizes), None, noise=0.7)
    variances = np.where(kinds == Kind.CONSTANT, 100, 0.05)
    fit.add(evaluate(terms, cells), terms, kinds, blocks, variances, 0.5)
    for step in range(_STEPS):
        if step == 1:
            fit.reweigh(learns_noise=False)
        logs = fit.fitted()[0].clip(-4, 4)
        fit.retarget(_working(logs, sizes))
    logs = fit.fitted()[0].clip(-4, 4)
    weights = fit.means[:, 0].copy()
    weights[0] -= np.log(np.mean(np.exp(2 * logs))) / 2
    rising = np.sort(sizes / np.exp(logs))
    ratio = rising[int(0.98 * rows)] / max(rising[int(0.8 * rows)], 1e-30)
    return (
        fit.terms,
        weights,
        float(min(np.interp(ratio, _TAILS[:, 1], _TAILS[:, 0]), 2 + rows / 4)),
    )


def _working(logs: Array, sizes: Array) -> Array:
    """Fisher's scoring regresses on these."""
    return (logs + np.minimum(sizes / np.exp(logs), 8) - 1)[None]
