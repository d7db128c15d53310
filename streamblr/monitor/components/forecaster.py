"""A key's forecaster, and the event that it raises when a limit is likely to be passed."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase, UsageError, option
from ..._types import Json, Name
from ...checkpoint.model import FORECASTER, ModelState
from ...config.monitor import MonitorConfig
from ...detection.events import CAUSES, FORECAST_SLOT, LIMIT_SLOT
from ...forecasting._steps import Lookout
from ...forecasting.backtesting import Backtest, PastSeries, run_backtest
from ...forecasting.config import ForecastConfig
from ...forecasting.forecast import normal_score
from ...forecasting.outlook import Outlook
from ...forecasting.series import MOST_FEATURES, SeriesForecaster, likely_bytes
from ...forecasting.stream import ForecastStream
from ...io._records import Column
from ...signals.signal import facts_of
from ...time.durations import shown_duration
from ...time.ordering import in_time_order
from ...time.stamps import ROWS, TimeForm, form_of
from ...time.zones import zone_name
from .._loop import Component, Detector, KeyState, Row
from ..shared import Shared

# A forecast event opens when the probability of passing a limit reaches _LIKELY. It closes when the
# chance falls below _UNLIKELY.
_LIKELY, _UNLIKELY = 0.5, 0.2
_PATHS, _FORECASTS_A_HORIZON = 200, 24
_AHEAD = int(Column.AHEAD_TIME)


class Forecasting(Component):
    """Learns each reading, and gives its record the forecast for the horizon's last step."""

    name, may_park = FORECASTER, True

    def __init__(self, shared: Shared) -> None:
        self._shared, config = shared, shared.config
        self.series = SeriesForecaster(shared.once(ForecastConfig.of_monitor, config))
        self._score = normal_score((1 + config.level) / 2)
        self._unsorted: list[tuple[Any, ...]] = []  # readings of a file that may be in any order
        self._unread: list[tuple[Any, ...]] = []  # its rows that have only features
        self._asked: tuple[float, ...] = ()
        self._expected: Any = None
        self._lacks = 0  # bytes that there was no room for
        self._lookout: Lookout | None = None
        # While it has a lookout: its size, and whether its times are given, with their offset.
        self._bytes, self._times = 0, (False, math.nan)

    @staticmethod
    def is_wanted(config: MonitorConfig) -> bool:
        return bool(config.horizon)

    @staticmethod
    def check_change(former: MonitorConfig, config: MonitorConfig) -> None:
        for name in (
            name
            for name in former.differences(config)
            if name in ("horizon", "every", "tz", "holidays")
        ):
            value = getattr(former, name)
            value = shown_duration(value) if name == "every" and value else value
            value = ",".join(value) if name == "holidays" else value
            was = option(name, str(value)) if value else Phrase("no {}", option(name))
            raise UsageError(
                Phrase("has learned its forecasts with {}. Put that back, or {afresh}", was)
            )

    def update(self, row: Row) -> None:
        steps = self.series.steps
        if steps and self._lookout and row.is_plain(*self._times):
            if reading := row.for_forecast():
                steps.rows += row.gaps if steps.counts_rows else 0
                if steps.read_one(*reading):
                    self.series.lengthen_step()
        elif not self._learn_in_full(row):
            return
        if row.is_present and (row.problem is None or not math.isnan(row.given)):
            self._write_end(row)

    def _learn_in_full(self, row: Row) -> bool:
        """Returns whether there is a forecaster that has had the row."""
        form = form_of(row.seconds, row.offset)
        if self._shared.zone and form.kind == "zoned":
            form = form._replace(zone=_named(self._shared.zone) or form.zone)
        if self._shared.sorts:
            self._keep_unsorted(row, form)
            return False
        if self._lacks and row.fleet.make_room(self._lacks, row.state):
            return False
        self._lacks, is_settled = 0, self.series.steps
        if reading := row.for_forecast():
            self._learn(row, reading, form)
        if not is_settled and self.series.steps:
            self._claim_memory(row)
        return True

    def _keep_unsorted(self, row: Row, form: TimeForm) -> None:
        """As it came. It is screened once the rows are in order."""
        if not row.is_present:
            return
        if not row.is_timed:
            self._unsorted.append((row.given, row.features(), len(self._unsorted), ROWS))
        elif not math.isnan(row.given + row.seconds):
            self._unsorted.append((row.given, row.features(), row.seconds, form))
        elif not math.isnan(row.seconds) and (x := row.features()):
            self._unread.append((math.nan, x, row.seconds, form))

    def _claim_memory(self, row: Row) -> None:
        """Reserve memory once the step is known, since the size depends on the step. If there is no
        room, drop the forecaster until there is."""
        self._shared.forecaster_bytes = size = self.series.nbytes
        if problem := row.fleet.make_room(row.state.size() - row.state.counted, row.state):
            self.series, self._lacks = SeriesForecaster(self.series.config), size
            self._shared.complain(row.state.key, "no forecast", ValueError(problem.reason()))

    def start_over(self, row: Row) -> None:
        count = facts_of(row.state.screening.signal, "").latest
        self._lookout = None
        self.series.start_over(count if row.has_turned else None)

    def outlook(self, state: KeyState) -> Outlook:
        screening = state.screening
        if not self._unsorted:
            if not self.series.form:
                raise ValueError(Phrase("there is no reading since {horizon} was given"))
            return Outlook.required(self.series, screening.signal, screening.unit)
        series = SeriesForecaster(replace(self.series.config, unit=screening.unit or None))
        stream = ForecastStream(series, self._shared.config.bounds)
        values, _, times, forms = zip(*self._unsorted, strict=True)
        for i in in_time_order(np.array(times, float), np.array(values), forms[0]):
            y, x, seconds, form = self._unsorted[i]
            self._note_offset(seconds, form, stream.series.form)
            stream.learn_one(y, self._within_limit(stream.series, x), seconds, form)
        return stream.outlook()

    def backtest(self, state: KeyState, origins: int) -> Backtest:
        """Backtest on a file's readings. Only a monitor opened with `sorts` keeps them."""
        last = max(seconds for _, _, seconds, _ in self._unsorted)
        rows = self._unsorted + [row for row in self._unread if row[2] < last]
        y, xs, seconds, forms = zip(*rows, strict=True)
        names = list(dict.fromkeys(name for x in xs for name in x))
        x = np.array([[row.get(name, 0.0) for name in names] for row in xs]) if names else None
        config = replace(self.series.config, unit=state.screening.unit or None)
        readings = PastSeries(np.array(y), names, x, np.array(seconds), forms[0])
        return run_backtest(config, readings, origins)[0]

    def _learn(self, row: Row, reading: tuple[float, ...], form: TimeForm) -> None:
        series = self.series
        self._note_offset(row.seconds, form, series.form)
        try:
            if form is ROWS and series.steps and series.steps.rows:
                series.steps.rows += row.gaps
            series.learn_one(reading, self._within_limit(series, row.features()), form)
            self._times = form is not ROWS, row.offset
        except ValueError as error:
            self._shared.complain(row.state.key, "no forecast", error)

    def _within_limit(self, series: SeriesForecaster, x: dict[Name, float]) -> dict[Name, float]:
        is_over = len(series.names) + len(x) > MOST_FEATURES
        if is_over and len(x.keys() | series.names) > MOST_FEATURES:
            loss = f"a forecast takes at most {MOST_FEATURES} features, so it goes without them"
            self._shared.tell("features", Phrase("{}; choose fewer with {features}", loss))
            return {}
        return x

    def _note_offset(self, seconds: float, form: TimeForm, first: TimeForm | None) -> None:
        shared = self._shared
        is_moved = first and form != first and form.kind == first.kind == "zoned"
        if is_moved and "offset" not in shared.told and not shared.config.tz:
            doubt = f"the offset changes at {form.show(seconds)}, but forecasts keep to the first"
            advice = "{}; give {tz}, such as Europe/Paris, to follow daylight saving"
            shared.tell("offset", Phrase(advice, doubt))

    def _write_end(self, row: Row) -> None:
        series = self.series
        lookout = None if series.names and self._shared.future else self._lookout
        if lookout and series.form and (end := lookout.end(series.steps, row.signal)):
            row.write(_AHEAD, *series.form.stamp(end[0]), *end[1:])
            return
        self._lookout = None
        try:
            outlook = Outlook.of(self.series, row.signal, row.state.screening.unit, cheaply=True)
        except ValueError:  # the first few times need not show the true step
            return
        if outlook and (misfit := outlook.misfit()):
            self._shared.complain(row.state.key, "no forecast", misfit)
        elif outlook and (end := outlook.end(self._score, self.expected(outlook, row.state))):
            row.write(_AHEAD, *outlook.form.stamp(end[0]), *end[1:])
            if outlook.series is self.series:
                self._lookout = outlook.lookout(self._score)
                self._bytes = self.series.nbytes

    def expected(self, outlook: Outlook, state: KeyState) -> Any:
        """The whole horizon's features, if the monitor has been told them."""
        if not (future := self._shared.future) or not outlook.series.names:
            return None
        if (
            asked := (outlook.series.step(), future.version, len(outlook.series.names))
        ) != self._asked:
            try:
                self._expected = future.features(state.text, outlook, outlook.leads())
            except ValueError as error:
                self._expected = None
                if outlook.series.is_seasoned():
                    self._shared.tell("future", f"a forecast goes without its features: {error}")
            self._asked = asked
        return self._expected

    def size(self) -> int:
        if self._lookout and not self.series.names:
            return self._bytes
        if self._lacks:
            return 0
        likely = self.series.form is None and self._shared.forecaster_bytes
        return self.series.nbytes or likely or self._shared.once(likely_bytes, self.series.config)

    def state(self) -> ModelState | None:
        return self.series.state() if self.series.form else None

    def load(self, state: ModelState) -> None:
        bounds, self._lookout = self.series.config.bounds, None
        self.series = SeriesForecaster.from_state(state)
        self.series.config = replace(self.series.config, bounds=bounds)


@cache
def _named(zone: str) -> str | None:
    """The zone's name, or None if it is not a known zone. A frame may give only an offset."""
    with suppress(ValueError):
        return str(zone_name("tz", zone))
    return None


class ForecastAlarm(Component):
    """Raises an event when the forecast is likely to pass a limit. It checks when a new step
    begins, up to `_FORECASTS_A_HORIZON` times in a horizon."""

    name = "forecast alarm"

    def __init__(self, shared: Shared) -> None:
        self._shared, self._step = shared, math.nan
        self._facts: Json | None = None  # of its open event

    @staticmethod
    def is_wanted(config: MonitorConfig) -> bool:
        return bool(config.horizon) and config.has_limits

    def prepare(self, row: Row) -> None:
        self._step = row.state[Forecasting].series.step()

    def update(self, row: Row) -> None:
        series, detector = row.state[Forecasting].series, row.state[Detector]
        # A new forecaster's intervals are too wide to raise an alarm from.
        if (step := series.step()) == self._step or not (series.is_seasoned() and row.is_present):
            return
        if step % -(-series.length // _FORECASTS_A_HORIZON):
            return
        outlook = row.state[Forecasting].outlook(row.state)
        # If a limit is already passed, the detector's event reports that.
        is_idle = detector.is_open(LIMIT_SLOT) or outlook.misfit()
        chance, found = (0.0, None) if is_idle else self._look(outlook, row)
        is_new = not self._facts
        if not (facts := self._facts or found):
            return
        facts = facts | {"end": row.now, "peak": max(facts["peak"], chance)}
        self._facts = None if chance < _UNLIKELY else facts
        if is_new or not self._facts:
            when = detector.form, row.number, row.now
            self._shared.events.note(row.state, *when, FORECAST_SLOT, facts, not self._facts)
        if is_new:
            row.raise_alarm(facts["cause"])

    def _look(self, outlook: Outlook, row: Row) -> tuple[float, Json | None]:
        """The probability of passing a limit and, if that is likely, the facts of an event."""
        low, high = self._shared.config.limits(row.state.key)
        xs, stamp = row.state[Forecasting].expected(outlook, row.state), row.now
        forecast = outlook.forecast(leads := outlook.leads(), xs, past=1)
        lower, upper = forecast.interval(0.99)
        if not ((lower < low).any() or (upper > high).any()):
            return 0.0, None
        paths = forecast.sample(_PATHS, seed=0)
        above, below = paths > high, paths < low
        crossed = np.logical_or.accumulate(above | below, axis=1).mean(axis=0)
        if (chance := float(crossed[-1])) < _LIKELY:
            return chance, None
        is_above = above.any(axis=1).sum() >= below.any(axis=1).sum()
        start = leads.edges[leads.shown[np.argmax(crossed >= _LIKELY)]]
        return chance, {
            "cause": CAUSES.index("forecast"),
            "start": stamp,
            "peak": 0.0,
            "severity": 0.8 * chance,  # below that of any limit which has been passed
            "expected": high if is_above else low,
            "observed": float(np.median((np.nanmax if is_above else np.nanmin)(paths, axis=1))),
            "lasting": False,
            "chance": chance,
            "by": stamp + float(start - forecast._line.labels[0]),
        }

    def facts(self, slot: int) -> Json | None:
        return self._facts

    def state(self) -> ModelState | None:
        return ModelState(self.name, self._facts) if self._facts else None

    def load(self, state: ModelState) -> None:
        self._facts = state.params
