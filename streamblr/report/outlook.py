"""A signal's forecast, and how such forecasts did on its past."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..config.monitor import MonitorConfig
from ..forecasting.backtesting import Backtest, PastSeries, run_backtest
from ..forecasting.config import ForecastConfig
from ..forecasting.forecast import Forecast
from ..forecasting.stream import ForecastStream
from ..time.durations import DAY
from ..time.stamps import TimeForm
from .watching import Series

_FEWEST_READINGS, _MOST_READINGS, _ORIGINS = 20, 100_000, 10


class ScoredForecast(NamedTuple):
    forecast: Forecast
    backtest: Backtest | None


def outlook_of(series: Series, form: TimeForm, given: MonitorConfig) -> ScoredForecast | None:
    """None if the readings are too few for a forecast."""
    rows = np.flatnonzero(~np.isnan(series.values))
    if len(rows) < _FEWEST_READINGS:
        return None
    if series.kind != "amount":  # whose readings all count
        rows = rows[::-1][:: len(rows) // _MOST_READINGS + 1][::-1]
    seconds = series.seconds[rows]
    options = {"kind": series.kind, "unit": series.unit or None, "holidays": given.holidays}
    horizon = given.horizon or _horizon(seconds, series.interval, form)
    config = ForecastConfig.of(options | {"horizon": horizon, "tz": given.tz})
    readings = PastSeries(series.values[rows], (), None, seconds, form)
    try:
        backtest, stream = run_backtest(config, readings, _ORIGINS)
    except ValueError:
        backtest, stream = None, ForecastStream.of(config)
    with suppress(ValueError):
        if not backtest:
            stream.learn_many(*readings)
        outlook = stream.outlook()
        return ScoredForecast(outlook.forecast(outlook.leads(), None), backtest)
    return None


def _horizon(seconds: Array, interval: float, form: TimeForm) -> int | str:
    """A day if the readings show some days; otherwise about a tenth of what they cover."""
    span = seconds[-1] - seconds[0]
    if form.has_dates and interval <= DAY / 4:
        for length, text in (DAY, "24h"), (6 * 3600, "6h"), (3600, "1h"), (600, "10m"):
            if span >= 6 * length and length >= 4 * interval:
                return text
    return int(np.clip(len(seconds) // 10, 2, 12 if interval > 7 * DAY else 28))
