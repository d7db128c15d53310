"""A key's forecaster, and the event that it raises when a limit is likely to be passed."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase, UsageError, option
from ..._kernel.series import at_score, mean_of
from ..._types import Json, Name, open_ended
from ...checkpoint.model import FORECASTER, ModelState
from ...config.monitor import MonitorConfig
from ...detection.events import CAUSES, FORECAST_SLOT, LIMIT_SLOT
from ...forecasting.arguments import in_order
from ...forecasting.config import ForecastConfig
from ...forecasting.forecast import normal_score
from ...forecasting.series import LATE, MOST_FEATURES, SeriesForecaster, likely_bytes
from ...io._records import Column
from ...time.durations import shown_duration
from ...time.stamps import ROWS, TimeForm, form_of
from .._loop import Component, Detector, Row
from ..shared import Shared

# A forecast event opens at the first chance of passing a limit, and closes at the second.
_LIKELY, _UNLIKELY = 0.5, 0.2
_PATHS, _FORECASTS_A_HORIZON = 200, 24


class Forecaster(Component):
    """Learns each reading, and gives its record the forecast for the horizon's last step."""

    name, may_park = FORECASTER, True

    def __init__(self, shared: Shared) -> None:
        self._shared, config = shared, shared.config
        self.series = SeriesForecaster(shared.once(ForecastConfig.of_monitor, config))
        self._score = normal_score((1 + config.level) / 2)
        self._unsorted: list[tuple[Any, ...]] = []  # readings of a file that may be in any order

    @staticmethod
    def is_wanted(config: MonitorConfig) -> bool:
        return bool(config.horizon)

    @staticmethod
    def check_change(former: MonitorConfig, config: MonitorConfig) -> None:
        for name in (
            name for name in former.differences(config) if name in ("horizon", "every", "tz")
        ):
            value = getattr(former, name)
            value = shown_duration(value) if name == "every" and value else value
            was = option(name, str(value)) if value else Phrase("no {}", option(name))
            raise UsageError(
                Phrase("has learned its forecasts with {}. Put that back, or {afresh}", was)
            )

    def update(self, row: Row) -> None:
        if not math.isnan(y := row.reading):
            reading = y, row.features(), row.seconds, form_of(row.seconds, row.offset), row.gaps
            if self._shared.sorts and row.is_timed:
                self._unsorted.append(reading)
            else:
                self._learn(row.state.key, *reading)
        if (row.problem is None or not math.isnan(y)) and not self._shared.sorts:
            self._write_end(row)

    def caught_up(self, key: str | None) -> SeriesForecaster:
        readings, self._unsorted = self._unsorted, []
        for i in in_order(np.array([seconds for _, _, seconds, _, _ in readings])):
            self._learn(key, *readings[i])
        return self.series

    def _learn(
        self, key: Any, y: float, x: dict[Name, float], seconds: float, form: TimeForm, gaps: int
    ) -> None:
        own = self.series
        if len(own.names) + len(x) > MOST_FEATURES and len(x.keys() | own.names) > MOST_FEATURES:
            x = {}
        if own.form:
            self._note_doubts(seconds, form, own.form)
        try:
            if form is ROWS and own.rows:
                own.rows += gaps
            own.learn_one(y, x, seconds, form)
        except ValueError as error:
            self._shared.complain(key, "no forecast", error)

    def _note_doubts(self, seconds: float, form: TimeForm, first: TimeForm) -> None:
        shared = self._shared
        if "late" not in shared.told and self.series.is_past(seconds, form):
            shown = form.show(seconds)
            shared.tell("late", f"readings from {shown} on are older than the latest; {LATE}")
        is_moved = form != first and form.kind == first.kind == "zoned"
        if is_moved and "offset" not in shared.told and not shared.config.tz:
            doubt = f"the offset changes at {form.show(seconds)}, but forecasts keep to the first"
            advice = "{}; give {tz}, such as Europe/Paris, to follow daylight saving"
            shared.tell("offset", Phrase(advice, doubt))

    def _write_end(self, row: Row) -> None:
        try:
            own = self.series.settled(cheaply=True)
        except ValueError:  # the first few times need not show the true step
            return
        if own and (misfit := own.misfit()):
            self._shared.complain(row.state.key, "no forecast", misfit)
        elif own and own.form:
            knots, bounds = own.knots(own.length, 1), self._shared.bounds
            lower = at_score(knots, -self._score, *bounds).item()
            upper = at_score(knots, self._score, *bounds).item()
            time = own.form.stamp(own.starts(own.length, 1).item())
            row.write(_AHEAD, *time, mean_of(knots).item(), lower, upper)

    def size(self) -> int:
        return self.series.nbytes or self._shared.once(likely_bytes, self.series.config)

    def state(self) -> ModelState | None:
        return self.series.state() if self.series.form else None

    def load(self, state: ModelState) -> None:
        self.series = SeriesForecaster.from_state(state)
        self.series.config = replace(self.series.config, bounds=self._shared.config.bounds)


_AHEAD = int(Column.AHEAD_TIME)


class ForecastAlarm(Component):
    """Looks at the forecast after some steps' first rows."""

    name = "forecast alarm"

    def __init__(self, shared: Shared) -> None:
        self._shared, self._step = shared, math.nan
        self._facts: Json | None = None  # of its open event

    @staticmethod
    def is_wanted(config: MonitorConfig) -> bool:
        return bool(config.horizon) and (config.above, config.below) != (None, None)

    def prepare(self, row: Row) -> None:
        self._step = row.state.part(Forecaster).series.step()

    def update(self, row: Row) -> None:
        own, detector = row.state.part(Forecaster).series, row.state.part(Detector)
        # A young forecaster's fan is all doubt.
        if (step := own.step()) == self._step or not own.is_seasoned():
            return
        if step % -(-own.length // _FORECASTS_A_HORIZON):
            return
        # A limit that has been passed is no forecast.
        is_idle = detector.is_open(LIMIT_SLOT) or own.misfit()
        chance, found = (0.0, None) if is_idle else self._look(own, row.stamp)
        is_new = not self._facts
        if not (facts := self._facts or found):
            return
        facts = facts | {"end": row.stamp, "peak": max(facts["peak"], chance)}
        self._facts = None if chance < _UNLIKELY else facts
        if is_new or not self._facts:
            when = detector.form, row.number, row.stamp
            self._shared.events.note(row.state, *when, FORECAST_SLOT, facts, not self._facts)
        if is_new:
            row.raise_alarm(facts["cause"])

    def _look(self, own: SeriesForecaster, stamp: float) -> tuple[float, Json | None]:
        """The chance of passing a limit and, if that is likely, the facts of an event."""
        low, high = open_ended((self._shared.config.below, self._shared.config.above))
        forecast = own.forecast(own.length, None)
        lower, upper = forecast.interval(0.99)
        if lower.min() >= low and upper.max() <= high:
            return 0.0, None
        paths = forecast.sample(_PATHS, seed=0)
        above, below = paths > high, paths < low
        crossed = np.logical_or.accumulate(above | below, axis=1).mean(axis=0)
        if (chance := float(crossed[-1])) < _LIKELY:
            return chance, None
        is_above = above.any(axis=1).sum() >= below.any(axis=1).sum()
        lead = int(np.argmax(crossed >= _LIKELY)) + 1
        return chance, {
            "cause": CAUSES.index("forecast"),
            "start": stamp,
            "peak": 0.0,
            "expected": high if is_above else low,
            "observed": float(np.median(paths.max(axis=1) if is_above else paths.min(axis=1))),
            "lasting": False,
            "chance": chance,
            "by": stamp + float(own.starts(lead, 1)[0] - own.starts(0, 1)[0]),
        }

    def facts(self, slot: int) -> Json | None:
        return self._facts

    def state(self) -> ModelState | None:
        return ModelState(self.name, self._facts) if self._facts else None

    def load(self, state: ModelState) -> None:
        self._facts = state.params
