"""The prior that a bandit's arms share, chosen by the evidence of all their rounds.

An arm's reward is a common level, plus a level of its own, plus its slopes times the standardised
context. How large levels and slopes are, beside the noise, is averaged over a grid.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array

# The noise's variance over that of all slopes together; and the levels' variance over the slopes'.
_NOISE_SHARES = np.geomspace(1e-3, 1e3, 19)[:, None]
_LEVEL_SHARES = np.geomspace(3e-3, 30, 7)
_LOG_SHARES, _LEVELS = np.log(_NOISE_SHARES), _LEVEL_SHARES / _NOISE_SHARES
# Minus twice the log prior. It leans to large slopes, since too much doubt costs only some rounds
# and too little can lose an arm for good.
_DOUBTS = 2 * np.log1p(_NOISE_SHARES) + _LOG_SHARES / 2
_ROUNDING = 1e-13


class Beliefs(NamedTuple):
    """Factors in units of the noise: one for each arm, and lastly that of an untried arm."""

    diagonal: Array
    upper: Array
    target: Array
    noise: float
    new_precision: float  # of the slope of a feature that is yet to come


def pooled(diagonal: Array, rows: Array, residuals: Array, ranges: Array) -> Beliefs:
    """`rows` is each arm's U with z beside it, whose first row holds the arm's means."""
    arms, size = diagonal.shape
    weight = diagonal[:, 0].sum()
    centres = diagonal[:, 0] @ rows[:, 0] / weight
    centres[0] = 0
    rows[:, 0] -= centres
    rows *= np.sqrt(diagonal)[:, :, None]
    scales = _scales(np.sqrt(np.einsum("kij,kij->j", rows, rows) / weight), centres, ranges)
    scales[-1] = np.sqrt(scales[-1] ** 2 + residuals.sum() / weight)
    if is_constant := not scales[-1] > _ROUNDING * abs(centres[-1]):
        scales[-1] = abs(centres[-1]) or 1
    rows /= scales
    grams = np.zeros((arms + 1, size + 1, size + 1))
    np.matmul(rows.transpose(0, 2, 1), rows, out=grams[:-1])
    grams[:-1, -1, -1] += residuals / scales[-1] ** 2
    level, level_variance, strength, noise = _by_evidence(grams[:-1], weight)

    prior = np.full(size + 1, strength)
    prior[0], prior[-1] = 1 / level_variance, 1 + level**2 / level_variance
    grams += np.diag(prior)
    grams[:, -1, 0] += level / level_variance
    roots = np.linalg.cholesky(grams).transpose(0, 2, 1)[:, :-1] * scales
    pivots = roots.diagonal(0, 1, 2)
    factors = roots / pivots[:, :, None]
    factors[:, 0] += centres
    noise = (1 if is_constant else noise) * scales[-1] ** 2
    return Beliefs(pivots**2, factors[:, :, :-1], factors[:, :, -1], noise, strength / 4)


def _scales(spreads: Array, centres: Array, ranges: Array) -> Array:
    """A rare feature, whose spread is tiny, goes by how far it reaches."""
    reach = np.abs(ranges - centres[:-1, None]).max(axis=1)
    sizes = np.abs(centres[:-1])
    floored = np.maximum(spreads[:-1], reach / 2)
    spreads[:-1] = np.where(reach > _ROUNDING * sizes + 1e-140, floored, np.maximum(sizes, 1))
    spreads[0] = 1
    return spreads


def _by_evidence(grams: Array, weight: float) -> tuple[float, float, float, float]:
    """The common level, the prior's variance of a level and precision of a slope, and the noise."""
    ends, features = [0, -1], max(grams.shape[1] - 2, 1)
    sizes, directions = np.linalg.eigh(grams[:, 1:-1, 1:-1])
    ones, rewards = (grams[:, ends, 1:-1] @ directions).transpose(1, 0, 2)
    strengths = features * _NOISE_SHARES[:, :, None]
    inverses = 1 / (np.maximum(sizes, 0) + strengths)

    def left_by_slopes(whole: Array, products: Array) -> Array:
        return np.asarray(whole - (products * inverses).sum(axis=2))[:, None]

    # The axes are now the share of the noise, that of the levels, and the arm.
    counts = left_by_slopes(grams[:, 0, 0], ones * ones)
    sums = left_by_slopes(grams[:, 0, -1], ones * rewards)
    squares = left_by_slopes(grams[:, -1, -1], rewards * rewards).sum(axis=2)
    kept = 1 / (1 + _LEVELS[:, :, None] * counts)
    count, total = (counts * kept).sum(axis=2), (sums * kept).sum(axis=2)
    squares = squares - _LEVELS * (sums * sums * kept).sum(axis=2) - total * total / count
    dof = max(weight - 1, 1)
    log_noise = np.log(np.maximum(squares / dof, _ROUNDING))
    volume = np.log(strengths * inverses).sum(axis=(1, 2))[:, None] + np.log(kept).sum(axis=2)
    cost = dof * log_noise + np.log(count) - volume + _DOUBTS
    chances = np.exp((cost.min() - cost) / 2)
    chances /= chances.sum()
    variance = np.exp(np.vdot(chances, np.log(_LEVELS))) + (chances / count).sum()
    strength = features * np.exp((chances * _LOG_SHARES).sum())
    return np.vdot(chances, total / count), variance, strength, np.exp(np.vdot(chances, log_noise))
