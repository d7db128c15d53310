"""The regression that takes raw rows."""

from collections.abc import Mapping
from typing import Any, Literal, overload

import numpy as np
from river.base import Regressor

from .._kernel.core import Predictive, checked_number, make_floored_predictive, make_predictive
from .._types import Array, Name
from ..checkpoint.model import TABULAR, ModelState, part_of, with_part
from ..regression.adaptive import AdaptiveRegression
from ..regression.arrays import as_targets, check_in_row, series_like
from ..regression.predictive import Predictions
from ..regression.rows import aligned
from ._loops import NumberStream
from .frames import RawRows
from .likelihoods import NumberChoice
from .model import TabularModel

_CORRECTOR = "corrector"


class TabularRegression(TabularModel, Regressor):
    """Regression on raw rows, with nothing to tune: numbers, text, times and gaps.

    It is Bayesian linear regression on a basis of curves, products and bumps. As the stream grows,
    the evidence chooses that basis again from a sample of the rows. If the rows come in time order,
    a forecast is for the next one, and also draws on the latest targets.

    Parameters
    ----------
    max_features
        The most feature names to accept. A text is one feature, however many values it has.

    Examples
    --------
    >>> model = TabularRegression()
    >>> for k in range(500):
    ...     size, kind = (k * 37) % 101 / 10, "ab"[k * k % 7 % 2]
    ...     model.learn_one({"size": size, "kind": kind}, size**2 * (2 if kind == "a" else 1))
    >>> round(model.predict_one({"size": 5, "kind": "a"}))
    50
    """

    _kind = TABULAR
    _choice, _first_variance = NumberChoice, 1e8
    _stream: NumberStream

    def _new_stream(self) -> NumberStream:
        stream = NumberStream(self.max_features)
        stream.corrector = AdaptiveRegression()
        return stream

    def learn_one(self, x: Mapping[Name, Any], y: Any) -> None:
        """Learn one row. A value is a number, a text or a time. None, NaN or no entry is a gap."""
        target = checked_number(y, "the target y")
        with self._lock:
            if self._stream.learn(x, target):
                self._choose()

    def predict_one(self, x: Mapping[Name, Any], with_dist: bool = False) -> Any:
        """The expected target or, if `with_dist`, its `Predictive`."""
        if with_dist:
            return self.predict_dist_one(x)
        with self._lock:
            return self._stream.predict(x)

    def predict_dist_one(self, x: Mapping[Name, Any]) -> Predictive:
        """The target's `Predictive` distribution. It stops at 0 while no target has been less."""
        with self._lock:
            stream = self._stream
            make = make_floored_predictive if stream.has_floor else make_predictive
            return make(*stream.distribution(x))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn the rows of a data frame or a 2-D array, as `learn_one` would in turn."""
        rows, targets = _batch(X, y)
        with self._lock:
            for row, target in zip(rows, targets, strict=True):
                if self._stream.learn(row, target):
                    self._choose()

    @overload
    def predict_many(self, X: Any, with_dist: Literal[False] = False) -> Any: ...
    @overload
    def predict_many(self, X: Any, with_dist: Literal[True]) -> Predictions: ...
    def predict_many(self, X: Any, with_dist: bool = False) -> Any:
        """Each row's expected target, as a series or an array. `with_dist` gives `Predictions`."""
        rows = RawRows(X)
        with self._lock:
            if with_dist:
                return self._predictions(list(map(self._stream.distribution, rows)), X)
            return series_like(X, np.array(list(map(self._stream.predict, rows)), float))

    def _forecast_apart(self, rows: list[dict[Name, Any]]) -> Predictions:
        """For rows that do not follow on from the stream."""
        with self._lock:
            return self._predictions(
                [self._stream.distribution(x, is_next=False) for x in rows], ()
            )

    def predict_learn_many(self, X: Any, y: Any) -> Predictions:
        """Forecast each row and then learn it. Returns `Predictions`."""
        rows, targets = _batch(X, y)
        forecasts = []
        with self._lock:
            for row, target in zip(rows, targets, strict=True):
                forecasts.append(self._stream.distribution(row))
                if self._stream.learn(row, target):
                    self._choose()
            return self._predictions(forecasts, X)

    def _predictions(self, forecasts: list[Any], X: Any) -> Predictions:
        family = "not negative" if self._stream.has_floor else "numbers"
        return Predictions(np.array(forecasts).reshape(-1, 4).T, X, family=family)

    def effects(self, level: float = 0.95) -> Any:
        """A frame of feature, value, effect, lower and upper, with the strongest feature first.

        An effect is how far the mean forecast would move if every row had that value. A gap's value
        is None. The frame is pandas', or else polars'.
        """
        return self._effects(level, None)

    def debug_one(self, x: Mapping[Name, Any], decimals: int = 5) -> str:
        """A table of each feature's contribution to the prediction, largest first."""
        with self._lock:
            rows = self._contributions(x, 0)
            rest = self._stream.predict(x) - sum(part for _, _, part in rows)
        if round(rest, decimals):
            rows.append(("Latest rows and bounds", "", rest))
        return self._table(rows, decimals)

    def _state(self) -> ModelState:
        with self._lock:
            return with_part(super()._state(), _CORRECTOR, self._stream.corrector._state())

    def _load(self, state: ModelState) -> None:
        super()._load(state)
        if state.fields:
            self._stream.corrector = AdaptiveRegression._from_state(part_of(state, _CORRECTOR))


def _batch(X: Any, y: Any) -> tuple[RawRows, list[float]]:
    rows = RawRows(X)
    targets: Array = as_targets(aligned(y, X, "y"), False)
    if len(targets) != len(rows):
        raise ValueError(f"X has {len(rows)} rows, but y has {len(targets)}")
    for row in np.flatnonzero(~(np.abs(targets) < 1e150))[:1]:
        check_in_row(int(row), checked_number, targets[row], "the target y")
    return rows, targets.tolist()
