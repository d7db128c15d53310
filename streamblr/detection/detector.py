"""The monitor's detector as a river model."""

from __future__ import annotations

import copyreg
import math
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
from river.base import SupervisedAnomalyDetector

from .._kernel.core import plain_row
from .._kernel.series import DetectorCore
from .._types import Row
from ..checkpoint import archive
from ..checkpoint.archive import FilePath
from ..checkpoint.model import DETECTOR, Json, ModelState
from ..checkpoint.pickles import from_pickle, to_pickle
from ..time.durations import DAY, duration, event_rate_of, is_real


class AnomalyDetector(DetectorCore, SupervisedAnomalyDetector):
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

    event_rate: float
    season: int | str | timedelta | None

    def __init__(
        self, event_rate: float = 1e-4, season: int | str | timedelta | None = None
    ) -> None:
        period = DAY if season is None else duration("season", season)
        self._configure(
            period, event_rate_of("event_rate", event_rate), counts_rows=is_real(season)
        )
        vars(self).update(event_rate=event_rate, season=season)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("event_rate", "season"):
            raise AttributeError(f"{name} is fixed once a model is made; use model.clone")
        super().__setattr__(name, value)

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

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `streamblr.load` reads. It is replaced atomically."""
        archive.write(path, [(None, self._state())])

    def _state(self) -> ModelState:
        season = self.season
        plain = season if season is None or is_real(season) else f"{duration('', season):f}s"
        params = {"event_rate": self.event_rate, "season": plain}
        return ModelState(DETECTOR, params, self._names(), *self._dump())

    @classmethod
    def _from_state(cls, state: ModelState) -> Self:
        model = cls(**state.params)
        model._restore(list(state.names), state.arrays())
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> Json:
        return to_pickle(self._state()) | {"extras": dict(vars(self))}

    def __setstate__(self, pickled: Json) -> None:
        state = from_pickle(pickled)
        AnomalyDetector.__init__(self, **state.params)
        self._restore(list(state.names), state.arrays())
        vars(self).update(pickled["extras"])

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params)
        if include_attributes:
            if clone.season != self.season:
                raise ValueError("what a detector has learned holds only for its own season")
            clone._restore(self._names(), self._state().arrays())
        return clone
