"""How well a period forecasts, and the search for one that no calendar has."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._types import Array

# A period is found if it has this many cycles, and forecasts this share of the last third's spread.
_FEWEST_CYCLES, _STRONG = 4, 0.5
_MOST_SLOTS = 200


def _slots(count: int, period: float) -> Any:
    slots = min(round(period), _MOST_SLOTS)
    return (np.arange(count) * (slots / period) + 0.5).astype(int) % slots


def _or_zero(y: Array) -> Array:
    return np.where(y == y, y, 0.0)


def _profile(y: Array, slots: Any, end: int) -> Array:
    """Each step's mean over its slot, among the steps before `end`."""
    known = y[:end]
    sums, counts = (
        np.bincount(slots[:end], w, _MOST_SLOTS) for w in (_or_zero(known), known == known)
    )
    return np.asarray((sums / np.maximum(counts, 1))[slots])


def _without_level(y: Array, span: float) -> Array:
    """Less its mean over the `span` steps around each."""
    span = min(round(span), len(y))
    running = np.zeros((2, len(y) + 1))
    np.cumsum([_or_zero(y), y == y], axis=1, out=running[:, 1:])
    sums, counts = running[:, span:] - running[:, :-span]
    levels = sums / np.maximum(counts, 1)
    return np.asarray(y - levels.take(np.arange(len(y)) - span // 2, mode="clip"))


def forecast_share(y: Array, period: float) -> float:
    """The share of the last third's spread about its level that the steps before forecast."""
    if len(y) < 2 * period:
        return 0.0
    y, end = _without_level(y, period), 2 * len(y) // 3
    errors, last = _or_zero(y - _profile(y, _slots(len(y), period), end))[end:], _or_zero(y[end:])
    spread = last @ last
    return float(1 - errors @ errors / spread) if spread > 1e-20 * len(y) else 0.0


def strong_period(y: Array, known: Iterable[float]) -> float | None:
    """In what the known seasons leave of y, whose values are of a size of about 1."""
    count = len(y)
    if count < 32:
        return None
    known = [period for period in known if 2 * period <= count]
    for period in known:
        if forecast_share(y, period) > 0.1:
            y = y - _profile(_without_level(y, period), _slots(count, period), count)
    rest = _or_zero(_without_level(y, count / _FEWEST_CYCLES))
    alike = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * count)) ** 2)[: count // _FEWEST_CYCLES + 2]
    # A peak counts by its rise from the lowest point before it, so a slow wander has none.
    rises = (alike - np.minimum.accumulate(alike))[1:-1]
    rises *= (alike[1:-1] >= alike[:-2]) & (alike[1:-1] >= alike[2:]) & (alike[1:-1] > 0)
    if not rises.max() > 0.4 * alike[0] > 1e-4 * count:
        return None
    lag = 1 + int(np.argmax(rises > 0.7 * rises.max()))
    rest, best = _without_level(y, lag), float(lag)

    def misfit(period: float) -> float:
        return float((_or_zero(rest - _profile(rest, _slots(count, period), count)) ** 2).sum())

    if forecast_share(y[-6 * lag :], lag) < _STRONG / 2:
        return None
    reach = 1.0
    while reach > 0.05 * lag / count:  # each round's span of cycles pins it down for the next
        tried = (best + reach * np.linspace(-1, 1, 21)).clip(2)
        count = min(round(5 * lag * lag / reach), len(y))
        rest = _without_level(y[-count:], lag)
        best, reach, count = min(tried, key=misfit), reach / 5, len(y)
    rest = _without_level(y, lag)
    best = round(best) if misfit(round(best)) <= 1.05 * misfit(best) else float(f"{best:.5g}")
    if any(abs(own / best - 1) < 0.02 for own in known):
        return None
    return float(best) if forecast_share(y, best) > _STRONG else None
