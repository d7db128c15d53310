"""How well a forecaster would have done, beside the naive forecast."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from .._errors import OptionError
from .._types import Array, Name, is_whole
from ..time.frames import frame_of
from ..time.stamps import ROWS, TimeForm
from .config import ForecastConfig
from .forecast import Forecast
from .future import averaged, rows_by_step
from .outlook import Leads, Outlook
from .stream import ForecastStream

_DECILES = np.arange(1, 10) / 10
_DECILE_SCORES = np.array([NormalDist().inv_cdf(p) for p in _DECILES])
_NAIVE_STEPS = 1000  # whose changes give the naive forecast its spread


class Trial(NamedTuple):
    forecast: Forecast
    naive: Array  # deciles
    y: Array
    key: Any = None


class Backtest:
    """Forecasts from past origins, with what followed. A running count is scored by its rises.

    Attributes
    ----------
    mae
        The mean absolute error.
    crps
        The error of the whole distribution: twice the mean pinball loss at the nine deciles.
    naive_mae, naive_crps
        The same for the better of two naive forecasts: the last cycle, and the last value.
    """

    crps: float
    mae: float
    naive_crps: float
    naive_mae: float

    def __init__(self, trials: Sequence[Trial], library: str | None = None) -> None:
        self._trials, self._library = trials, library
        self._y, self._mean = self._joined(lambda t: t.y), self._joined(lambda t: t.forecast.mean)
        self._naive = np.concatenate([trial.naive for trial in trials])
        self._is_scored = ~np.isnan(self._y + self._mean)
        if not self._is_scored.any():
            raise ValueError("no forecast was followed by a reading, so there is nothing to score")
        self.crps = self._crps(self._joined(lambda t: t.forecast.quantile(_DECILES).T))
        self.naive_crps = self._crps(self._naive)
        self.mae, self.naive_mae = (
            float(np.abs(self._y - mean)[self._is_scored].mean())
            for mean in (self._mean, self._naive[:, 4])
        )

    def _joined(self, part: Any) -> Any:
        return np.concatenate(list(map(part, self._trials)))

    def _crps(self, deciles: Array) -> float:
        miss = (self._y[:, None] - deciles)[self._is_scored]
        return float(2 * np.maximum(_DECILES * miss, (_DECILES - 1) * miss).mean())

    def _interval(self, level: float) -> Any:
        return self._joined(lambda trial: np.transpose(trial.forecast.interval(level))).T

    def coverage(self, level: float = 0.95) -> float:
        """The share of the readings that lay within their intervals."""
        lower, upper = self._interval(level)
        return float(((lower <= self._y) & (self._y <= upper))[self._is_scored].mean())

    def to_frame(self, level: float = 0.95) -> Any:
        """A row for each key, origin and lead. An origin is named by its forecast's first step."""
        lower, upper = self._interval(level)
        has_keys = self._trials[0].key is not None
        columns = {"key": self._joined(lambda t: np.full(len(t.y), t.key))} if has_keys else {}
        columns |= {
            "origin": self._joined(lambda t: t.forecast.times[:1].repeat(len(t.y))),
            "lead": self._joined(lambda t: np.arange(1, len(t.y) + 1)),
            "time": self._joined(lambda t: t.forecast.times),
            "y": self._y,
            "mean": self._mean,
            "lower": lower,
            "upper": upper,
            "naive": self._naive[:, 4],
        }
        return frame_of(columns, self._trials[0].forecast._line.form, self._library)

    def __repr__(self) -> str:
        return (
            f"Backtest({len(self._trials)} origins: CRPS {self.crps:.4g} and mean error "
            f"{self.mae:.4g}, against the naive {self.naive_crps:.4g} and {self.naive_mae:.4g}; "
            f"80% intervals cover {self.coverage(0.8):.0%})"
        )


class PastSeries(NamedTuple):
    y: Array
    names: Sequence[Name]
    x: Array | None
    seconds: Array
    form: TimeForm

    def part(self, rows: Any) -> "PastSeries":
        x = None if self.x is None else self.x[rows]
        return self._replace(y=self.y[rows], x=x, seconds=self.seconds[rows])


class _Pending(NamedTuple):
    end: int  # the rows before this one settle all its steps
    step: float
    shown: Any
    forecast: Forecast
    naive: Array


def run_backtest(
    config: ForecastConfig, readings: PastSeries, origins: int
) -> tuple[Backtest, ForecastStream]:
    """The origins spread over the second half. The stream has then learned all the readings."""
    if not is_whole(origins) or origins < 1:
        raise OptionError("origins", f"must be a whole number, 1 or more; got {origins!r}")
    count, stream, learned = len(readings.y), ForecastStream.of(config), 0
    if readings.form is ROWS:
        readings = readings._replace(seconds=np.arange(float(count)))
    readings = readings.part(np.argsort(readings.seconds, kind="stable"))

    def learn_until(end: int) -> Outlook:
        nonlocal learned
        stream.learn_many(*readings.part(slice(learned, end)))
        learned = max(learned, end)
        return stream.outlook()

    too_few = ValueError("the second half of the readings is shorter than the horizon")
    if count < 4:
        raise too_few
    edges = learn_until(count // 2).leads().edges
    span = edges[-1] - edges[0] - (edges[1] - edges[0]) / 4
    last = int(np.searchsorted(readings.seconds, readings.seconds[-1] - span, "right"))
    if last < count // 2:
        raise too_few
    starts = sorted(set(np.linspace(last, count // 2, origins).astype(int).tolist()))
    pending, trials = list[_Pending](), []
    while starts or pending:
        if pending and (not starts or pending[0].end <= starts[0]):
            trials.append(_scored(pending[0], learn_until(pending.pop(0).end)))
        else:
            pending.append(_tried(learn_until(starts.pop(0)), readings, learned))
    stream.learn_many(*readings.part(slice(learned, None)))
    return Backtest(trials), stream


def _tried(outlook: Outlook, readings: PastSeries, row: int) -> _Pending:
    leads = outlook.leads()
    edge = leads.edges[-1]
    edge += outlook.series.zone.offset(edge) if readings.form.kind == "wall" else 0
    end = min(int(np.searchsorted(readings.seconds, edge)) + 1, len(readings.y))
    xs = _known_features(outlook, leads, readings.part(slice(row, end)))
    forecast = outlook.forecast(leads, xs)
    forecast = getattr(forecast, "_rises", forecast)
    naive = _naive(outlook, len(leads.is_open))[leads.shown]
    return _Pending(end, outlook.series.step(), leads.shown, forecast, naive)


def _known_features(outlook: Outlook, leads: Leads, coming: PastSeries) -> Any:
    """None unless every step has them."""
    if coming.x is None or np.isnan(coming.x).any():
        return None
    try:
        steps = rows_by_step(leads, outlook.form, coming.seconds, coming.form.kind == "wall")
    except ValueError:
        return None
    rows = [dict(zip(coming.names, row, strict=True)) for row in coming.x.tolist()]
    return [averaged([rows[k] for k in places]) for places in steps]


def _scored(pending: _Pending, outlook: Outlook) -> Trial:
    since = max(int(outlook.series.step() - pending.step), 0)
    values = np.full(pending.shown[-1] + 1, np.nan)
    known = outlook.steps.history.past(min(since, 100_000))[: len(values)]
    values[: len(known)] = known if since <= 100_000 else np.nan
    return Trial(pending.forecast, pending.naive, values[pending.shown])


def _naive(outlook: Outlook, count: int) -> Array:
    history, periods = outlook.steps.history, outlook.periods()
    y = history.past(int(min(history.newest - history.first + 1, history.size)))
    filled = y[np.maximum.accumulate(np.where(np.isnan(y), np.argmax(y == y), np.arange(len(y))))]
    leads, tried = np.arange(count), []
    for lag in {1, *(round(period) for period in periods if period < len(y) / 2)}:
        changes = (y[lag:] - filled[:-lag])[-_NAIVE_STEPS:]
        variance = float(np.nansum(changes**2)) / max(int((changes == changes).sum()), 1)
        deviations = np.sqrt(variance * (leads // lag + 1))
        tried.append((deviations.mean(), lag, deviations))
    _, lag, deviations = sorted(tried, key=lambda trial: trial[:2])[0]
    deciles: Array = filled[leads % lag - lag, None] + np.outer(deviations, _DECILE_SCORES)
    return deciles.clip(*outlook.bounds)
