"""Each step's own distribution, as its quantiles at even normal scores."""

from typing import NamedTuple

import numpy as np

from .._kernel.series import at_score, hold_within, mean_of, scores_to_paths, whole_mean_of
from .._types import Array


class Margins(NamedTuple):
    knots: Array
    bounds: tuple[float, float]
    is_whole: bool  # its values are the knots' rounded

    @classmethod
    def of(cls, knots: Array, bounds: tuple[float, float], is_whole: bool = False) -> "Margins":
        low, high = bounds
        is_whole = is_whole and all(end % 1 == 0 or abs(end) == np.inf for end in bounds)
        # Counts keep their knots below a bound of 0, since those place the step up to 1.
        least = -np.inf if is_whole and low == 0 else low
        return cls(hold_within(np.ascontiguousarray(knots), least, high), bounds, is_whole)

    def mean(self) -> Array:
        return (whole_mean_of if self.is_whole else mean_of)(self.knots)

    def at(self, score: float) -> Array:
        return self._rounded(at_score(self.knots, score, *self.bounds))

    def figures(self, score: float) -> tuple[float, float, float]:
        """Of one step: its mean, and its quantiles at minus and plus this score."""
        return self.mean().item(), self.at(-score).item(), self.at(score).item()

    def paths(self, scores: Array) -> Array:
        return self._rounded(scores_to_paths(self.knots, scores, *self.bounds))

    def _rounded(self, values: Array) -> Array:
        return values.round() if self.is_whole else values
