"""The monitor's detector as a river model."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Any, Self

import numpy as np
from river.base import SupervisedAnomalyDetector

from .._kernel.core import plain_row
from .._types import Row, is_real
from ..checkpoint.model import DETECTOR, ModelState
from ..checkpoint.saveable import Saveable
from ..config.rules import EVENT_RATE, KIND, UNIT, rate_of
from ..signals.signal import load_signal, new_signal, split_signal, with_signal
from ..time.durations import DAY, duration
from ..time.given import GivenTimes
from ._detector import DetectorStream


class AnomalyDetector(DetectorStream, Saveable, SupervisedAnomalyDetector):
    """Scores how strange a reading is, given the stream's past and the row's features.

    It sees spikes, shifts, drift, noise and stuck values and, given times, silences. A score is
    minus the log of the rate of ordinary rows as strange, and 0 while it is learning the stream.

    Parameters
    ----------
    event_rate
        False events for each ordinary row, or in a time, as "1/30d". It sets `threshold`, the
        score that opens an event.
    season
        The stream's cycle: a time, or a count of rows. By default the day, if rows have times.
    kind, unit
        As for a `Forecaster`. A running count is judged by its rate.

    Examples
    --------
    >>> detector = AnomalyDetector()
    >>> for noise in np.random.default_rng(0).normal(size=1000):
    ...     detector.learn_one({}, 20 + noise)
    >>> [detector.score_one({}, y) > detector.threshold for y in (22, 30)]
    [False, True]
    """

    _kind = DETECTOR
    _parameters = "event_rate", "season", "kind", "unit"

    event_rate: float | str
    season: int | str | timedelta | None
    kind: str | None
    unit: str | None

    def __init__(
        self,
        event_rate: float | str = 1e-4,
        season: int | str | timedelta | None = None,
        kind: str | None = None,
        unit: str | None = None,
    ) -> None:
        period = DAY if season is None else duration("season", season)
        rate = rate_of(EVENT_RATE.check("event_rate", event_rate))
        self._configure(period, rate, counts_rows=is_real(season))
        self._signal = new_signal(
            None if kind is None else KIND.check("kind", kind),
            None if unit is None else UNIT.check("unit", unit),
        )
        self._times = GivenTimes()
        vars(self).update(event_rate=event_rate, season=season, kind=kind, unit=unit)

    @property
    def threshold(self) -> float:
        """The score that opens an event."""
        return self._threshold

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
        params = {"event_rate": EVENT_RATE.check("event_rate", self.event_rate), "season": plain}
        params |= {"kind": self.kind, "unit": self.unit, "given_times": self._times.state()}
        return with_signal(ModelState(DETECTOR, params, self._names(), *self._dump()), self._signal)

    def _restore(self, state: ModelState) -> None:
        given = {name: state.params[name] for name in self._parameters if name in state.params}
        AnomalyDetector.__init__(self, **given)
        self._take_state(state)

    def _take_state(self, state: ModelState) -> None:
        detector, signal = split_signal(state)
        self._take(list(detector.names), detector.arrays())
        self._times = GivenTimes(**state.params.get("given_times", {}))
        load_signal(self._signal, signal)

    def _inherit(self, source: Self) -> None:
        if self.season != source.season:
            raise ValueError("what a detector has learned holds only for its own season")
        self._take_state(source._state())
