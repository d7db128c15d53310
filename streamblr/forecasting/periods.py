"""How well a period forecasts, and the search for one that no calendar has."""

from collections.abc import Iterable

import numpy as np

from .._types import Array

# A period is found if it has this many cycles, and forecasts this share of the last third's spread.
_FEWEST_CYCLES, _STRONG = 4, 0.5
_MOST_SLOTS = 200


def _slots(count: int, period: float) -> Array:
    slots = min(round(period), _MOST_SLOTS)
    return (np.arange(count) * (slots / period) + 0.5).astype(int) % slots  # type: ignore[no-any-return]


def _profile(y: Array, slots: Array, end: int) -> Array:
    """Each step's mean over its slot, among the steps before `end`."""
    is_read, size = ~np.isnan(y[:end]), int(slots.max()) + 1
    sums, counts = (np.bincount(slots[:end], w, size) for w in (np.nan_to_num(y[:end]), is_read))
    means: Array = sums / np.maximum(counts, 1)
    return means[slots]  # type: ignore[no-any-return]


def _without_level(y: Array, span: float) -> Array:
    """Less its mean over the `span` steps around each."""
    span = min(round(span), len(y))
    first = (np.arange(len(y)) - span // 2).clip(0, len(y) - span)
    sums, counts = (np.r_[0, own.cumsum()] for own in (np.nan_to_num(y), ~np.isnan(y)))
    level = (sums[first + span] - sums[first]) / np.maximum(counts[first + span] - counts[first], 1)
    return np.asarray(y - level)


def forecast_share(y: Array, period: float) -> float:
    """The share of the last third's spread about its level that the steps before forecast."""
    if len(y) < 2 * period:
        return 0.0
    y, end = _without_level(y, period), 2 * len(y) // 3
    errors = (y - _profile(y, _slots(len(y), period), end))[end:]
    spread = np.nansum(y[end:] ** 2)
    return float(1 - np.nansum(errors**2) / spread) if spread > 1e-20 * len(y) else 0.0


def strong_period(y: Array, known: Iterable[float]) -> float | None:
    """In what the known seasons leave of y, whose values are of a size of about 1."""
    count, whole = len(y), np.nanvar(y)
    if count < 32:
        return None
    known = [period for period in known if 2 * period <= count]
    for period in known:
        if forecast_share(y, period) > 0.1:
            y = y - _profile(_without_level(y, period), _slots(count, period), count)
    rest = np.nan_to_num(_without_level(y, count / _FEWEST_CYCLES))
    alike = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * count)) ** 2)[: count // _FEWEST_CYCLES + 2]
    # A peak counts by its rise from the lowest point before it, so a slow wander has none.
    rises = (alike - np.minimum.accumulate(alike))[1:-1]
    rises *= (alike[1:-1] >= alike[:-2]) & (alike[1:-1] >= alike[2:]) & (alike[1:-1] > 0)
    if not rises.max() > 0.4 * alike[0] > 1e-4 * whole * count:
        return None
    lag = 1 + int(np.argmax(rises > 0.7 * rises.max()))
    rest, best = _without_level(y, lag), float(lag)

    def misfit(period: float) -> float:
        return float(np.nansum((rest - _profile(rest, _slots(count, period), count)) ** 2))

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
