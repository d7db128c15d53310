"""How well a period forecasts, and the search for one that no calendar has."""

from collections.abc import Iterable

import numpy as np

from .._types import Array
from ._periods import profile_of, sum_of_squares, without_level

# A period is found if it has this many cycles, and forecasts this share of the last third's spread.
_FEWEST_CYCLES, _STRONG = 4, 0.5


def forecast_share(y: Array, period: float) -> float:
    """The share of the last third's spread about its level that the steps before forecast."""
    if len(y) < 2 * period:
        return 0.0
    y, end = without_level(y, period), 2 * len(y) // 3
    errors, spread = y - profile_of(y, period, end), sum_of_squares(y[end:])
    return 1 - sum_of_squares(errors[end:]) / spread if spread > 1e-20 * len(y) else 0.0


def strong_period(y: Array, known: Iterable[float]) -> float | None:
    """In what the known seasons leave of y, whose values are of a size of about 1."""
    count = len(y)
    if count < 32:
        return None
    known = [period for period in known if 2 * period <= count]
    for period in known:
        if forecast_share(y, period) > 0.1:
            y = y - profile_of(without_level(y, period), period, count)
    rest = without_level(y, count / _FEWEST_CYCLES)
    rest[np.isnan(rest)] = 0
    lags = count // _FEWEST_CYCLES + 2
    # The padding keeps those lags from wrapping round, and a power of two is quickest.
    spectrum = np.fft.rfft(rest, 1 << (count + lags).bit_length())
    alike = np.fft.irfft(spectrum * spectrum.conj())[:lags]
    # A peak counts by its rise from the lowest point before it, so a slow wander has none.
    rises = (alike - np.minimum.accumulate(alike))[1:-1]
    rises *= (alike[1:-1] >= alike[:-2]) & (alike[1:-1] >= alike[2:]) & (alike[1:-1] > 0)
    if not rises.max() > 0.4 * alike[0] > 1e-4 * count:
        return None
    lag = 1 + int(np.argmax(rises > 0.7 * rises.max()))
    rest, best = without_level(y, lag), float(lag)

    def misfit(period: float) -> float:
        return sum_of_squares(rest - profile_of(rest, period, len(rest)))

    if forecast_share(y[-6 * lag :], lag) < _STRONG / 2:
        return None
    reach = 1.0
    while reach > 0.05 * lag / count:  # each round's span of cycles pins it down for the next
        tried = (best + reach * np.linspace(-1, 1, 21)).clip(2)
        count = min(round(5 * lag * lag / reach), len(y))
        rest = without_level(y[-count:], lag)
        best, reach, count = min(tried, key=misfit), reach / 5, len(y)
    rest = without_level(y, lag)
    best = round(best) if misfit(round(best)) <= 1.05 * misfit(best) else float(f"{best:.5g}")
    if any(abs(period / best - 1) < 0.02 for period in known):
        return None
    return float(best) if forecast_share(y, best) > _STRONG else None
