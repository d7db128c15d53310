"""What an engine gives, and the distributions of small counts."""

from typing import NamedTuple

import numpy as np

from .._kernel.series import KNOT_SCORES, count_knots, mean_of
from .._types import Array
from ._steps import History
from .survey import Survey

MEDIAN, _LOW, _HIGH = len(KNOT_SCORES) // 2 + np.array([0, -5, 5])
_RATE_DOUBT = 0.3  # of a sparse series, as a share of its mean
_LARGEST_COUNT = 30  # on average, for whole numbers to be kept


class Predicted(NamedTuple):
    knots: Array
    parts: dict[str, Array]  # of the median, but for what the latest steps add
    is_whole: bool
    errors: tuple[Array, Array] | None = None  # past paths of them, and each lead's usual size


def has_small_counts(history: History, survey: Survey) -> bool:
    return not history.has_fractions and history.least >= 0 and survey.size < _LARGEST_COUNT


def deviations_of(knots: Array) -> Array:
    return np.asarray((knots[:, _HIGH] - knots[:, _LOW]) / (KNOT_SCORES[_HIGH] - KNOT_SCORES[_LOW]))


def errors_by_growth(knots: Array, is_sparse: bool = False) -> tuple[Array, Array]:
    """With no past paths, steps err together as far as their doubt grows with the lead."""
    sizes = np.maximum.accumulate(deviations_of(knots)) * (not is_sparse) + 1e-300
    return np.empty((0, len(knots))), sizes * (1 + np.arange(len(knots)).clip(max=50) / 2000)


def as_counts(knots: Array, history: History, survey: Survey) -> Array:
    """A sparse series of amounts is counted in quarters of its usual size."""
    if has_small_counts(history, survey):
        return _negative_binomials(knots, 1, survey)
    if not (survey.is_sparse and survey.size and history.least >= 0):
        return knots
    means, unit = mean_of(knots).clip(0), survey.size / 4
    knots = (_negative_binomials(knots, unit, survey) / unit).round().clip(0)
    return np.asarray(knots * (means / np.maximum(mean_of(knots), 1e-9))[:, None])


def _negative_binomials(knots: Array, unit: float, survey: Survey) -> Array:
    """With the same means and variances, where a count could have those."""
    means = np.maximum(mean_of(knots) / unit, 0)
    variances = (deviations_of(knots) / unit) ** 2
    if survey.is_sparse:  # the latest errors say only whether there has been a value lately
        variances = means * max(survey.dispersion / unit, 1) + (means * _RATE_DOUBT) ** 2
    fits = (means < 3 * _LARGEST_COUNT) & ((variances > 0.6 * means) | survey.is_sparse)
    counts = unit * count_knots(means * fits, variances * fits)
    return np.where(fits[:, None], counts, knots)
