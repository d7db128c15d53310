"""The forecaster as a river model."""

import copy
import math
import threading
import warnings
from collections.abc import Iterable
from datetime import timedelta, tzinfo
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec.structs import asdict
from river.time_series import base

from .._kernel.core import check_row, checked_number
from .._locks import guarded
from .._types import Bounds, Name, Row, is_null, open_ended
from ..checkpoint.model import FORECASTER, ModelState
from ..checkpoint.saveable import Saveable
from ..regression.arrays import as_targets, check_in_row
from ..regression.rows import aligned
from ..time.given import GivenTimes, dates_of
from .arguments import frame_features, future_features, row_features
from .backtesting import Backtest, PastSeries, run_backtest
from .config import ForecastConfig
from .forecast import Forecast
from .future import averaged, rows_by_step
from .outlook import Outlook
from .stream import ForecastStream

_Span: TypeAlias = int | str | timedelta
_LATE = (
    "these readings are older than the latest; they are left out or, if there are many in order, "
    "it goes back to their time"
)


class Forecaster(Saveable, base.Forecaster):
    """Forecasts many steps ahead, with honest intervals, in constant memory.

    Parameters
    ----------
    horizon
        The furthest that it will be asked to forecast: a count of steps, a time such as "6h", or
        "tomorrow".
    every
        The step, such as "15m". By default the first times settle it; with no times, each row is
        a step.
    seasons
        Cycles, as times or counts of steps. By default those of the calendar, and any strong one
        that the readings show.
    tz
        The zone whose clock the seasons follow, and of times that have no zone.
    bounds
        The least and the greatest possible value, such as (0, None).
    kind
        What a reading is: "sample", "held", "amount", "counter" or "state". By default it is
        recognised from the readings and the unit.
    unit
        Such as "kW". One of energy or volume makes the readings amounts, or a running count.
    holidays
        A country such as "US" or "DE-BY", or dates.
    time_format
        How times are written, where they do not show it. It is as for a `Monitor`.

    Examples
    --------
    >>> model = Forecaster(horizon=4, seasons=4)
    >>> model.learn_many([1, 5, 3, 0] * 50)
    >>> [round(y) for y in model.forecast(4)]
    [1, 5, 3, 0]
    >>> round(model.forecast_dist(4).total().mean)
    9
    """

    _kind, _parameters = FORECASTER, tuple(ForecastConfig.declared)
    _restored = "_stream", "_times", "_lock"

    horizon: _Span
    every: str | float | timedelta | None
    seasons: _Span | Iterable[_Span] | None
    tz: str | tzinfo | None
    bounds: Bounds | None
    kind: str | None
    unit: str | None
    holidays: Any
    time_format: str | None

    def __init__(
        self,
        horizon: _Span = 24,
        every: str | float | timedelta | None = None,
        seasons: _Span | Iterable[_Span] | None = None,
        tz: str | tzinfo | None = None,
        bounds: Bounds | None = None,
        kind: str | None = None,
        unit: str | None = None,
        holidays: Any = None,
        time_format: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        config = ForecastConfig.of(given)
        self._stream = ForecastStream.of(config)
        self._times = GivenTimes(config.time_format)
        self._lock = guarded(self, threading.Lock())
        vars(self).update(given)

    def learn_one(self, y: float | None, x: Row | None = None, t: Any = None) -> None:
        """Learn a reading, with the features `x` that it had, at the time `t`.

        A reading that is None or NaN is a gap.
        """
        if x is None and t is None and type(y) is float and -1e150 <= y <= 1e150:
            with self._lock:
                return self._stream.learn_next(y)
        value = math.nan if is_null(y) else checked_number(y, "the target y")
        features = row_features(x)
        with self._lock:
            seconds, form = self._times.one(t)
            self._stream.learn_one(value, features, seconds, form)

    def learn_many(self, y: Any, X: Any = None, t: Any = None) -> None:
        """Learn readings in the order of their times. A pandas series's index may give those."""
        with self._lock:
            readings = _readings(y, X, t, self._times)
            is_past = self._stream.series.is_past(readings.seconds, readings.form)
            if len(is_past) and is_past.all():
                warnings.warn(_LATE, stacklevel=2)
            elif is_past.any():  # an overlap with what is known, and no sign of a wrong clock
                readings = readings.part(~is_past)
            self._stream.learn_many(*readings)

    def forecast(self, horizon: _Span | None = None, xs: Any = None) -> list[float]:
        """Each coming step's expected value. Before any reading they are 0, as in river."""
        count = self.horizon if horizon is None else horizon
        if not self._stream.series.form and isinstance(count, int):
            return [float(np.clip(0.0, *open_ended(self._stream.series.config.bounds)))] * count
        means: list[float] = self.forecast_dist(horizon, xs).mean.tolist()
        return means

    def forecast_dist(self, horizon: _Span | None = None, xs: Any = None) -> Forecast:
        """The distribution of the steps after the latest reading's; by default, of all.

        `xs` has their features, as mappings or as a frame, with or without their times.
        Without it, none are used.
        """
        xs, dates = (None, None) if xs is None else future_features(xs)
        with self._lock:
            outlook = self._stream.outlook()
            leads = outlook.leads(horizon)
            if dates is not None and outlook.form.kind != "rows":
                seconds, form = self._times.many(dates, len(dates))
                steps = rows_by_step(leads, outlook.form, seconds, form.kind == "wall")
                xs = [averaged([xs[row] for row in rows]) for rows in steps]
            return outlook.forecast(leads, xs)

    @property
    def settled(self) -> "Settled":
        """The step, and the seasons that the readings have shown so far."""
        with self._lock:
            stream = self._stream
            outlook = Outlook.of(stream.series, stream.signal, None)
            return (
                Settled(outlook.step(), tuple(outlook.seasons())) if outlook else Settled(None, ())
            )

    def _get_params(self) -> dict[str, Any]:
        """river cannot clone an empty tuple."""
        return {n: v or [] if isinstance(v, tuple) else v for n, v in super()._get_params().items()}

    def __repr__(self) -> str:
        step, seasons = self.settled
        found = f"\n# steps of {step}; seasons: {', '.join(seasons) or 'none'}"
        return super().__repr__() + found * bool(step)

    def _state(self) -> ModelState:
        with self._lock:
            state = self._stream.state()
            return state._replace(params=state.params | {"given_times": self._times.state()})

    def _restore(self, state: ModelState) -> None:
        self._stream = ForecastStream.from_state(state)
        config = self._stream.series.config
        self._times = GivenTimes(config.time_format, **state.params.get("given_times", {}))
        self._lock = guarded(self, threading.Lock())
        vars(self).update(asdict(config))

    def _inherit(self, source: Self) -> None:
        if self._stream.series.config != source._stream.series.config:
            raise ValueError("what a forecaster has learned holds only for its own parameters")
        self._stream = ForecastStream.from_state(source._state())
        self._times = copy.copy(source._times)


class Settled(NamedTuple):
    step: str | None
    seasons: tuple[str, ...]


def backtest(model: Any, y: Any, X: Any = None, origins: int = 20, *, t: Any = None) -> Backtest:
    """Score a fresh copy of the model from origins that spread over the second half of y.

    Each forecast sees only the readings before it, and the true features of its steps. The model
    is a `Forecaster`, or else a `Monitor` with a horizon. For that, `y` is a long frame, and each
    key has its own origins. It uses only the `features` that it names.
    """
    if hasattr(model, "_backtest"):
        if X is not None or t is not None:
            raise TypeError("a monitor takes its features and times from the frame")
        if not hasattr(y, "columns"):
            raise TypeError(f"a monitor's backtest takes a frame, not {type(y).__name__}")
        made: Backtest = model._backtest(y, origins)
        return made
    if not isinstance(model, Forecaster):
        raise TypeError(f"expected a Forecaster or a Monitor, not {type(model).__name__}")
    config = model._stream.series.config
    return run_backtest(config, _readings(y, X, t, GivenTimes(config.time_format)), origins)[0]


def _readings(y: Any, X: Any, t: Any, times: GivenTimes) -> PastSeries:
    values, names, x = as_targets(y, lenient=True), list[Name](), None
    t = dates_of(y) if t is None else t
    if X is not None:
        names, x, frame_times = frame_features(aligned(X, y, "X"), lenient=True)
        if len(x) != len(values):
            raise ValueError(f"X has {len(x)} rows, but y has {len(values)}")
        t = frame_times if t is None else t
    seconds, form = times.many(aligned(t, y, "t"), len(values))
    table = values[:, None] if x is None else np.column_stack([values, x])
    for row in np.flatnonzero((np.abs(table) > 1e150).any(axis=1))[:1]:
        target, *rest = np.nan_to_num(table[row], posinf=np.inf, neginf=-np.inf).tolist()
        check_in_row(row, check_row, dict(zip(names, rest, strict=True)), target, 1)
    return PastSeries(values, names, x if names else None, seconds, form)
