"""A signal and its forecaster together, for a series that is no part of a monitor."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from .._types import Array, Bounds, Name
from ..checkpoint.model import ModelState
from ..signals.signal import load_signal, new_signal, split_signal, with_signal
from ..time.ordering import in_time_order
from ..time.stamps import NO_DATE, ROWS, TimeForm
from ._steps import SeriesLearner
from .config import ForecastConfig
from .outlook import Outlook
from .series import SeriesForecaster


class ForecastStream:
    """Takes readings as they come, and gives the forecaster those that the signal lets through."""

    def __init__(self, series: SeriesForecaster, bounds: Bounds | None) -> None:
        self.series = series
        self.signal = new_signal(series.config.kind, series.config.unit, bounds)
        self._learner = SeriesLearner(series, self.signal)

    @classmethod
    def of(cls, config: ForecastConfig) -> Self:
        return cls(SeriesForecaster(config), config.bounds)

    def learn_one(self, y: float, x: Mapping[Name, float], seconds: float, form: TimeForm) -> None:
        known = self.series.form
        if x or self.signal.width or not known or form.kind != known.kind:
            values = np.array([list(x.values())]) if x else None
            self.learn_many(np.array([y]), list(x), values, np.array([seconds]), form)
        else:
            self._learner.feed_one(math.nan if form is ROWS else seconds, form.offset, y, form)

    def learn_next(self, y: float) -> None:
        """A reading with no time and no features, which is what river gives."""
        steps = self.series.steps
        if steps and steps.counts_rows and not self.signal.width:
            self._learner.feed_one(math.nan, NO_DATE, y, ROWS)
        else:
            self.learn_one(y, {}, 0.0, ROWS)

    def learn_many(
        self, y: Array, names: Sequence[Name], x: Array | None, seconds: Array, form: TimeForm
    ) -> None:
        """NaN is a missing value. The readings are taken in the order of their times."""
        if not len(y):
            return
        self.series.take_form(form)
        if x is not None:
            x = self.series.all_features(names, x)
            self.signal.widen(len(self.series.names))
        if form is ROWS:
            seconds = np.full(len(y), np.nan)
        elif len(y) > 1 and (np.diff(seconds) < 0).any():
            order = in_time_order(seconds, y, form)
            seconds, y = seconds[order], y[order]
            x = None if x is None else x[order]
        seconds, y = np.ascontiguousarray(seconds), np.ascontiguousarray(y)
        self._learner.feed_many(seconds, form.offset, y, x, form)

    def outlook(self) -> Outlook:
        return Outlook.required(self.series, self.signal, self.series.config.unit)

    def state(self) -> ModelState:
        return with_signal(self.series.state(), self.signal)

    @classmethod
    def from_state(cls, state: ModelState) -> Self:
        of_series, of_signal = split_signal(state)
        series = SeriesForecaster.from_state(of_series)
        stream = cls(series, series.config.bounds)
        load_signal(stream.signal, of_signal)
        stream.signal.widen(len(series.names))
        return stream
