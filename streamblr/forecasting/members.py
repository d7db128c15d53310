"""The bank's members, each of which is one way that a level and its seasons may move."""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .components import Variances
from .fitted import MEMBER_ROWS


class Members:
    """A row has the noise; the level's drift; an echo's fading and drift; a slope's damping, prior
    and drift; a season's prior and drift; and the log of its prior weight. Variances are relative
    to that of a step's error."""

    def __init__(self, rows: Sequence[Sequence[float]]) -> None:
        *columns, log_prior = np.array(rows).T.copy()
        noise, walk, fading, echo, damping, slope_prior, slope_drift, *seasons = columns
        pace = walk + echo / 10 + 0.002  # which a slope's variances are relative to
        self.dynamics = np.array([noise, damping, fading])
        self._priors = np.array([1e6 + 0 * walk, slope_prior * pace, echo / (1 - fading**2)])
        self._drifts = np.array([walk, slope_drift * pace, echo])
        self._season_prior, self._season_drift = seasons
        # In a sparse series, a few values by chance would tilt a line far from their mean.
        self._log_priors = log_prior, np.where(slope_prior > 1e6, -1e9, log_prior)

    def log_priors(self, is_sparse: bool) -> Array:
        return np.asarray(self._log_priors[is_sparse])

    def variances(self, blocks: Sequence[Variances]) -> tuple[Array, Array]:
        """Each term's prior and drift in each member, after those of the level, slope and echo."""
        priors, drifts, usual = [self._priors], [self._drifts], self._season_prior
        for shape, prior, drift in blocks:
            priors.append(np.outer(shape, usual if prior is None else np.full_like(usual, prior)))
            drifts.append(np.outer(shape, drift * self._season_drift))
        return np.concatenate(priors), np.concatenate(drifts)


MEMBERS = Members(MEMBER_ROWS)
