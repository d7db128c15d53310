"""The bank's members: each way that a level may move, with each way that a season may.

Variances are relative to that of a step's error. docs/benchmarks.md says how these were chosen.
"""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .components import Variances

# The noise, the level's drift, an echo's fading and drift; a slope's damping, prior and drift.
_MOVES = np.repeat(
    [
        [0.99, 1e-8, 0, 0, 1, 0, 0],  # a constant
        [0.99, 1e-5, 0, 0, 1, 1e7, 0],  # a straight line
        [0.95, 0.0025, 0, 0, 0.995, 0.05, 5e-4],  # levels that follow ever more closely
        [0.85, 0.0225, 0, 0, 1, 0.3, 0],
        [0.85, 0.0225, 0, 0, 0.98, 20, 0.03],
        [0.7, 0.09, 0, 0, 1, 0.3, 0],
        [0.45, 0.3, 0, 0, 0.8, 3, 1.5],
        [0.3, 0.5, 0, 0, 1, 1, 0],
        [0.01, 0.98, 0, 0, 1, 0, 0],  # a random walk
        [0.01, 0.98, 0, 0, 0.97, 300, 3],  # a smooth curve
        [0.3, 1e-6, 0.6, 0.6, 1, 0, 0],  # departures that fade
        [0.3, 0.005, 0.7, 0.5, 1, 0.3, 0],
        [0.05, 0.1, 0.6, 0.7, 0.995, 0.05, 5e-4],
        [0.05, 0.1, 0.6, 0.7, 0.98, 20, 0.03],
        [0.1, 0.001, 0.92, 0.8, 1, 0.3, 0],
        [0.75, 1e-4, 0.93, 0.06, 0.995, 0.05, 5e-4],
    ],
    4,
    axis=0,
).T
# A season's prior and drift: none, faint, strong, and strong and changing.
_SEASONS = np.tile([[0, 0], [0.1, 0], [3, 0], [30, 0.01]], (16, 1)).T

_NOISE, _WALK, _FADING, _ECHO, _DAMPING, _SLOPE_PRIOR, _SLOPE_DRIFT = _MOVES
_PACE = _WALK + _ECHO / 10 + 0.002  # which a slope's variances are relative to
DYNAMICS = np.array([_NOISE, _DAMPING, _FADING])
_PRIORS = np.array([1e6 + 0 * _WALK, _SLOPE_PRIOR * _PACE, _ECHO / (1 - _FADING**2)])
_DRIFTS = np.array([_WALK, _SLOPE_DRIFT * _PACE, _ECHO])

# The powers of the evidence, and of the error over the horizon, in a member's weight.
_EVIDENCE_POWER, _LOSS_POWER, _LOSS_GROWTH = 0.35, 2.0, 0.7


def variances_of(blocks: Sequence[Variances]) -> tuple[Array, Array]:
    """Each term's prior and drift in each member, after those of the level, slope and echo."""
    priors, drifts = [_PRIORS], [_DRIFTS]
    for shape, prior, drift in blocks:
        priors.append(np.outer(shape, _SEASONS[0] if prior is None else prior + 0 * _WALK))
        drifts.append(np.outer(shape, drift * _SEASONS[1]))
    return np.concatenate(priors), np.concatenate(drifts)


def weights_of(costs: Array, losses: Array, horizons: float, is_sparse: bool) -> Array:
    """A row for each scale. The losses have been measured over so many whole `horizons`."""
    merit = -_EVIDENCE_POWER * costs / 2
    merit -= _LOSS_POWER * horizons**_LOSS_GROWTH * np.log(losses + 1e-12)
    if is_sparse:  # a few values by chance would tilt a line, far from where they say it is
        merit[:, _SLOPE_PRIOR > 1e6] = -np.inf
    weights: Array = np.exp(merit - merit.max())
    return weights / weights.sum()  # type: ignore[no-any-return]
