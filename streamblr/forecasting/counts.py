"""A running count's forecast, from that of its rises."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernel.series import KNOT_SCORES, Margins, means_of
from .._types import Array, Seed
from ..signals.signal import SignalFacts
from ..time.durations import DAY
from ..time.stamps import TimeForm, as_datetimes
from ..time.zones import offsets_at
from .forecast import Copula, Forecast, Total


def reset_shares(facts: SignalFacts, starts: Array, every: float, form: TimeForm) -> Array:
    """For a count that is reset each day, week or month: the share of each step's rise that comes
    after a reset. It is NaN for a step that has none."""
    zone, resets = form.zone or 0.0, np.array(facts.resets)
    shares = np.full(len(starts), np.nan)
    if not (resets[0] and form.kind != "rows"):
        return shares
    resets += 0 if form.kind == "wall" else offsets_at(resets, zone)
    midnights = resets[1::2] // DAY * DAY
    earlier, latest = np.where(midnights > resets[::2], midnights, resets[1::2])
    days, walls = round((latest - earlier) / DAY), starts + offsets_at(starts, zone)
    if (
        abs(latest - earlier - days * DAY) > 3600 + facts.interval
        or walls[0] > latest + 1.1 * days * DAY
    ):
        return shares
    if days in (1, 7):
        since = (walls - latest) % (days * DAY)
    elif 28 <= days <= 31:
        into = latest - _month_start(np.array(latest))
        since = walls - into - _month_start(walls - into)
    else:
        return shares
    lengths = np.diff(walls, prepend=walls[0] - every)
    return np.where(since < lengths - 1e-3, np.minimum((since + facts.interval) / every, 1), np.nan)


def _month_start(walls: Array) -> Any:
    return as_datetimes(walls).astype("datetime64[M]").astype("datetime64[s]").astype(float)


class CountForecast(Forecast):
    """Its steps are the count at their times, and its total is the rise."""

    def __init__(
        self, rises: Forecast, bounds: tuple[float, float], shares: Array, counted: float
    ) -> None:
        """Of the first rise, `counted` is in the latest reading already."""
        self._rises, errors, past, facts = rises, rises._errors, rises._past, rises._facts
        self._shares, self._count, self._counted = shares[len(past) :], facts.latest, counted
        has_reset = np.maximum.accumulate(~np.isnan(self._shares))
        self._floor, self._ahead = np.where(has_reset, 0, self._count), counted * ~has_reset
        mean = self._summed(self._rises.mean)
        spread = self._summed_variance(
            means_of((rises._margins.knots.clip(0) - rises.mean[:, None]) ** 2) ** 0.5, errors
        )
        # A sum of rises is close to a gamma variable, whose cube root is close to Gaussian.
        ninth = (spread / np.maximum(9 * mean**2, 1e-300)).clip(max=0.5)[:, None]
        sums = mean[:, None] * (1 - ninth + KNOT_SCORES * ninth**0.5).clip(0) ** 3
        knots = self._counts(sums.T).T.copy()
        counts = _past_counts(past, shares[: len(past)], facts.latest - counted)
        parts = {name: self._summed(part) for name, part in rises._parts.items()}
        parts["trend"] = parts["level"] + parts.get("trend", 0)
        parts["level"] = self._floor
        super().__init__(Margins(knots, bounds), parts, errors, counts, rises._line, facts)
        self.mean = self._counts(mean).clip(*bounds)

    def _summed(self, rises: Array) -> Array:
        """Along the last axis, and afresh from each reset."""
        is_reset = ~np.isnan(self._shares)
        rises = rises * np.nan_to_num(self._shares, nan=1)
        sums = rises.cumsum(axis=-1)
        latest = np.maximum.accumulate(np.where(is_reset, np.arange(len(is_reset)), 0))
        summed: Array = sums - (sums - rises)[..., latest]
        return summed

    def _summed_variance(self, deviations: Array, errors: tuple[Array, Array]) -> Array:
        copula = Copula.of(*errors)
        scales = deviations / copula.norm
        # The prior's random walk has the covariance min(i, j).
        walk, leads = scales * copula.walk, np.arange(1, len(scales) + 1)
        walked = self._summed(walk * (2 * self._summed(walk * leads) - walk * leads))
        white = self._summed((scales * copula.white) ** 2)
        variance: Array = (
            (self._summed(scales * copula.paths) ** 2).sum(axis=0) + white + walked.clip(0)
        )
        return variance

    def _counts(self, sums: Array) -> Array:
        counts: Array = self._floor + np.maximum(sums - self._ahead, 0)
        return counts

    def _paths(self, n: int, seed: Seed) -> Iterator[Array]:
        for rises in self._rises._paths(n, seed):
            yield self._counts(self._summed(rises)).clip(*self._margins.bounds)

    def total(self) -> Total:
        return self._rises.total()


def _past_counts(rises: Array, shares: Array, latest: float) -> Array:
    """Back from the latest count and, before a reset, on from the reset before that."""
    known = np.nan_to_num(rises)
    counts: Array = latest - known[::-1].cumsum()[::-1] + known
    resets = np.flatnonzero(~np.isnan(shares))
    counts[: resets[-1] if len(resets) else 0] = np.nan
    for start, end in pairwise(resets):
        counts[start:end] = known[start:end].cumsum()
    counts[np.isnan(rises) | (counts < -1e-9 * abs(latest))] = np.nan
    return counts
