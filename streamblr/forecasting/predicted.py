"""What an engine gives, and the distributions of small counts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._kernel.series import KNOT_SCORES, deviations_of, fit_counts, means_of
from .._types import Array
from ._steps import History
from .survey import Survey

MEDIAN = len(KNOT_SCORES) // 2
_LARGEST_COUNT = 30  # on average, for whole numbers to be kept


class Predicted(NamedTuple):
    knots: Array
    parts: Mapping[str, Array]  # of the median, but for what the latest steps add
    is_whole: bool
    errors: tuple[Array, Array] | None = None  # past paths of them, and each lead's usual size


def has_small_counts(history: History, survey: Survey) -> bool:
    return not history.has_fractions and history.least >= 0 and survey.size < _LARGEST_COUNT


def errors_by_growth(knots: Array, is_sparse: bool = False) -> tuple[Array, Array]:
    """With no past paths, steps err together as far as their doubt grows with the lead."""
    sizes = np.maximum.accumulate(deviations_of(knots)) * (not is_sparse) + 1e-300
    return np.empty((0, len(knots))), sizes * (1 + np.arange(len(knots)).clip(max=50) / 2000)


def has_counts(history: History, survey: Survey) -> bool:
    """Whether `as_counts` changes anything."""
    is_sparse = survey.is_sparse and survey.size > 0 and history.least >= 0
    return is_sparse or has_small_counts(history, survey)


def as_counts(knots: Array, history: History, survey: Survey) -> Array:
    """Takes over the knots. A sparse series of amounts is counted in quarters of its usual size."""
    if not has_counts(history, survey):
        return knots
    dispersion = max(survey.dispersion, 1e-300) if survey.is_sparse else 0.0
    if has_small_counts(history, survey):
        return fit_counts(knots, 1, 3 * _LARGEST_COUNT, dispersion)
    means, unit = means_of(knots).clip(0), survey.size / 4
    knots = (fit_counts(knots, unit, 3 * _LARGEST_COUNT, dispersion) / unit).round().clip(0)
    return np.asarray(knots * (means / np.maximum(means_of(knots), 1e-9))[:, None])
