"""Each key's forecaster within a monitor: rows in, and the forecast for the horizon's end out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernel.series import ForecastCore, at_score, mean_of
from .._types import Name
from ..forecasting.forecast import normal_score
from ..forecasting.series import LATE, MOST_FEATURES, SeriesForecaster
from ..forecasting.settings import Settings, count_steps
from ..forecasting.times import ROWS, TimeForm, in_order, shown_form, shown_time
from ..time.durations import open_ended
from ._loop import Series
from .spec import Spec

_LIKELY_STEP = 900.0


def likely_bytes(settings: Settings) -> int:
    """Of a key's forecaster, before its rows have settled the step."""
    every = settings.every or _LIKELY_STEP
    try:
        return ForecastCore(count_steps(settings.horizon, every), settings.periods(every))._nbytes
    except ValueError:
        return ForecastCore(24, ())._nbytes


class Horizon:
    def __init__(
        self,
        spec: Spec,
        settings: Settings,
        resize: Callable[[Series], None],
        notify: Callable[[str], None],
    ) -> None:
        """`resize` is told of a series whose forecaster has changed in size."""
        self._settings, self._resize, self._notify = settings, resize, notify
        self._watches_order, self._watches_offset = True, settings.tz is None
        self._bounds = open_ended(spec.bounds)
        self._score = normal_score((1 + spec.level) / 2)
        self._shown: tuple[Any, str | float] = None, 0.0
        self._held: dict[Series, list[tuple[Any, ...]]] | None = None
        self.complaints: dict[str | None, ValueError] = {}  # by key, until they are reported

    def hold_back(self) -> None:
        """Keep readings until `catch_up`, for a file whose rows may be in any order."""
        self._held = {}

    def catch_up(self) -> None:
        held, self._held = self._held or {}, None
        for series, readings in held.items():
            for i in in_order(np.array([seconds for _, _, seconds, _, _ in readings])):
                self.learn(series, *readings[i])

    def learn(
        self,
        series: Series,
        y: float,
        x: dict[Name, float],
        seconds: float,
        shown: str | float | None,
        gaps: int,
    ) -> None:
        """`gaps` counts the rows with no target before this one, for rows with no times."""
        if self._held is not None and shown is not None:
            self._held.setdefault(series, []).append((y, x, seconds, shown, gaps))
            return
        own = series.forecaster = series.forecaster or SeriesForecaster(self._settings)
        form, before = shown_form(shown), own.nbytes
        if len(own.names) + len(x) > MOST_FEATURES and len(x.keys() | own.names) > MOST_FEATURES:
            x = {}
        if own.form:
            self._note_doubts(own, seconds, shown, form)
        try:
            if form is ROWS and own.rows:
                own.rows += gaps
            own.learn_one(y, x, seconds, form)
        except ValueError as error:
            self.complaints.setdefault(series.key, error)
        if own.nbytes != before:
            self._resize(series)

    def _note_doubts(
        self, own: SeriesForecaster, seconds: float, shown: Any, form: TimeForm
    ) -> None:
        """Each is told once."""
        assert own.form
        if self._watches_order and own.is_past(seconds, form):
            self._watches_order = False
            self._notify(f"readings from {shown} on are older than the latest; {LATE}")
        if self._watches_offset and form.kind == own.form.kind == "zoned" and form != own.form:
            self._watches_offset = False
            self._notify(
                f"the offset changes at {shown}, but forecasts keep to the first; "
                "give --tz, such as Europe/Paris, to follow daylight saving"
            )

    def end(self, series: Series) -> tuple[str | float, float, float, float] | None:
        """The time, mean and interval of the horizon's last step."""
        if self._held is not None:
            return None
        try:
            own = series.forecaster and series.forecaster.settled(cheaply=True)
        except ValueError:  # the first few times need not show the true step
            return None
        if not own or not own.form:
            return None
        if misfit := own.misfit():
            self.complaints.setdefault(series.key, misfit)
            return None
        knots = own.knots(own.length, 1)
        if (start := (float(own.starts(own.length, 1)[0]), own.form)) != self._shown[0]:
            self._shown = start, shown_time(*start)
        lower = at_score(knots, -self._score, *self._bounds).item()
        upper = at_score(knots, self._score, *self._bounds).item()
        return self._shown[1], mean_of(knots).item(), lower, upper
