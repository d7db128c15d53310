"""The monitor's detector as a river model."""

from __future__ import annotations

import math
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
from river.base import SupervisedAnomalyDetector

from .._kernel.core import plain_row
from .._kernel.series import DetectorCore
from .._types import Row, is_real
from ..checkpoint.model import DETECTOR, ModelState
from ..checkpoint.saveable import Saveable
from ..config.rules import EVENT_RATE
from ..time.durations import DAY, duration


class AnomalyDetector(DetectorCore, Saveable, SupervisedAnomalyDetector):
    """Scores how strange a reading is, given the stream's past and the row's features.

    It sees spikes, shifts, drift, noise and stuck values and, given times, silences. A score is
    minus the log of the rate of ordinary rows as strange, and 0 while it is learning the stream.

    Parameters
    ----------
    event_rate
        False events for each ordinary row. It sets `threshold`, the score that opens an event.
    season
        The stream's cycle: a time, or a count of rows. By default the day, if rows have times.

    Examples
    --------
    >>> detector = AnomalyDetector()
    >>> for noise in np.random.default_rng(0).normal(size=1000):
    ...     detector.learn_one({}, 20 + noise)
    >>> [detector.score_one({}, y) > detector.threshold for y in (22, 30)]
    [False, True]
    """

    _kind = DETECTOR
    _parameters = "event_rate", "season"

    event_rate: float
    season: int | str | timedelta | None

    def __init__(
        self, event_rate: float = 1e-4, season: int | str | timedelta | None = None
    ) -> None:
        period = DAY if season is None else duration("season", season)
        self._configure(
            period, EVENT_RATE.check("event_rate", event_rate), counts_rows=is_real(season)
        )
        vars(self).update(event_rate=event_rate, season=season)

    @property
    def threshold(self) -> float:
        return -math.log(self.event_rate)

    @staticmethod
    def _plain(x: Row | None) -> tuple[dict[Any, float], Any]:
        """The features as floats, and a date among them, which is the row's time."""
        x = {} if x is None else x
        given = x.items() if hasattr(x, "items") else plain_row(x).items()
        dates = {name: value for name, value in given if isinstance(value, date | np.datetime64)}
        features = plain_row({name: value for name, value in given if name not in dates})
        return features, next(iter(dates.values()), None)

    def _state(self) -> ModelState:
        season = self.season
        plain = season if season is None or is_real(season) else f"{duration('', season):f}s"
        plain = plain.item() if isinstance(plain, np.generic) else plain
        params = {"event_rate": float(self.event_rate), "season": plain}
        return ModelState(DETECTOR, params, self._names(), *self._dump())

    def _restore(self, state: ModelState) -> None:
        AnomalyDetector.__init__(self, **state.params)
        self._take(list(state.names), state.arrays())

    def _inherit(self, source: Self) -> None:
        if self.season != source.season:
            raise ValueError("what a detector has learned holds only for its own season")
        self._take(source._names(), source._state().arrays())
