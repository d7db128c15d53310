"""Forecasts for a row that lacks a measurement: an average over the values that it may have had."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array, Name
from .factor import Factor

# Pairs of opposite draws. Their mean and covariance are made exact, so a linear forecast is too.
_FEWEST_PAIRS = 16


class Guess(NamedTuple):
    """The distribution of the unknown features."""

    means: Array
    root: Array  # R, for which R'R is the covariance


def guess_by_regression(factor: Factor, unknown: Sequence[Name], x: dict[Name, float]) -> Guess:
    """Regress the unknown features on the others. The factor's first row has the features' means,
    and the rest is a root of their scatter."""
    names, means = factor.names[1:], factor.upper[0, 1:]
    root = np.sqrt(factor.diagonal[1:, None]) * factor.upper[1:, 1:]
    wanted = [names.index(name) for name in unknown]
    sizes = np.linalg.norm(root, axis=0)
    given = [k for k in np.flatnonzero(sizes).tolist() if k not in wanted]
    # With too few rows the regression would fit exactly, and claim to know what it does not.
    given = given if factor.rows > 2 * len(given) + 2 else []
    scaled = root[:, given] / sizes[given]
    slopes = np.linalg.lstsq(scaled, root[:, wanted])[0]
    away = (np.array([x.get(names[k], 0.0) for k in given]) - means[given]) / sizes[given]
    free_share = max(factor.rows - 1 - len(given), 1) / factor.rows
    residuals = (root[:, wanted] - scaled @ slopes) / np.sqrt(factor.diagonal[0] * free_share)
    return Guess(means[wanted] + away @ slopes, np.asarray(np.linalg.qr(residuals)[1]))


def plausible_rows(
    x: dict[Name, float], unknown: Sequence[Name], guess: Guess
) -> list[dict[Name, float]]:
    pairs = max(_FEWEST_PAIRS, len(unknown))
    draws = np.linalg.qr(np.random.default_rng(0).normal(size=(pairs, len(unknown))))[0]
    steps = np.sqrt(pairs) * draws @ guess.root
    values = (guess.means + np.vstack([steps, -steps])).tolist()
    return [x | dict(zip(unknown, row, strict=True)) for row in values]


def mixture_of(forecasts: Array) -> tuple[float, float, float, float]:
    """Of rows of a mean, a noise, a leverage and a df. The means' spread joins the noise."""
    means, noises, leverages, dfs = forecasts.T
    with np.errstate(over="ignore"):
        noise = noises.mean() + means.var()
    share = noises.mean() / noise if 0 < noise < np.inf else 1.0
    leverage = leverages.mean()
    return means.mean(), noise, leverage * share if leverage < np.inf else leverage, dfs.min()
