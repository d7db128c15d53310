"""From what a series has learned, and what its signal holds back, to a forecast."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import OptionError
from .._kernel.series import last_figures
from .._types import Array, Name, open_ended
from ..config.rules import HORIZON, TOMORROW
from ..signals._signal import Signal
from ..signals.signal import SignalFacts, facts_of
from ..signals.units import has_sign
from ..time.durations import DAY, WEEK, shown_duration
from ..time.stamps import as_datetimes
from ..time.zones import from_wall_clock, offsets_at
from ._steps import SeriesLearner
from .config import count_steps, in_months, month_starts, shown_step
from .counts import CountForecast, reset_shares
from .forecast import Forecast, Timeline
from .margins import Margins
from .series import SETTLING_TIMES, SeriesForecaster


class Leads(NamedTuple):
    """The steps after the latest reading's, up to a horizon."""

    edges: Array  # their starts, and the last one's end
    is_open: Any  # some step at its time of the week has had a reading
    shown: Any  # the places of those in the forecast, which leaves out closed days
    first_counted: int  # of those, in totals
    is_for_tomorrow: bool
    has_closed: bool


class Outlook:
    """A series as it stands, with the readings that its signal is still unsure of."""

    def __init__(self, series: SeriesForecaster, signal: Signal, unit: str | None) -> None:
        assert series.steps and series.form and series.engines
        self._engines = series.engines
        self.series, self.steps, self.form = series, series.steps, series.form
        self.facts = facts_of(signal, unit)
        bounds = series.config.bounds
        low, high = open_ended((0, 1) if self.facts.kind == "state" and not bounds else bounds)
        self.bounds = (
            0.0 if low == -np.inf and high > 0 and not self._may_be_negative() else low,
            high,
        )

    def _may_be_negative(self) -> bool:
        """By its readings, and by their unit if they have one."""
        if self.steps.history.least < 0 or self.facts.latest < 0:
            return True
        unit = self.facts.unit
        return has_sign(unit) if unit else self._engines.survey(self.steps).ignores_zero

    @classmethod
    def of(
        cls, series: SeriesForecaster, signal: Signal, unit: str | None, cheaply: bool = False
    ) -> Self | None:
        """None until there is a step and a reading or, `cheaply`, if that takes long to find."""
        if series.form and signal.holds_rows:
            series = series.copy()
            learner = SeriesLearner(series, signal, series.form)
            signal = signal.for_now(learner)
            learner.flush()
        if not series.steps and not (cheaply and len(series.waiting) > 4 * SETTLING_TIMES):
            (series := series.copy()).settle()
        has_reading = series.steps and series.steps.history.steps
        return cls(series, signal, unit) if has_reading else None

    @classmethod
    def required(cls, series: SeriesForecaster, signal: Signal, unit: str | None) -> Self:
        if outlook := cls.of(series, signal, unit):
            return outlook
        if error := _disorder(facts_of(signal, unit)):
            raise error
        if series.waiting and not series.config.every:
            raise OptionError("every", "is needed until there are readings at two different times")
        raise ValueError("there is no reading to forecast from")

    def misfit(self) -> ValueError | None:
        """Why the readings leave it nothing to go by, if so."""
        history = self.steps.history
        if history.steps >= SETTLING_TIMES and history.adjacent < 0.02 * history.steps:
            step = shown_duration(self.steps.every)
            return OptionError("every", f"is {step}, but the readings lie much further apart")
        return _disorder(self.facts)

    def step(self) -> str:
        every = self.series.config.every if self.steps.counts_rows else self.steps.every
        return shown_step(every) if every else "1 row"

    def periods(self) -> list[float]:
        return self._engines.calendar.all_periods()

    def seasons(self) -> list[str]:
        return self._engines.seasons(self.steps)

    def leads(self, horizon: Any = None) -> Leads:
        config, steps, first_counted = self.series.config, self.steps, 0
        horizon = config.horizon if horizon is None else HORIZON.check("horizon", horizon)
        count = count_steps(horizon, config.every if steps.counts_rows else steps.every)
        if horizon == TOMORROW:
            first_counted, count = self._tomorrow(count)
        if count > self.series.length:
            known = f"the model has learned only {self.series.length:,} ahead"
            raise OptionError("horizon", f"is {count:,} steps, but {known}")
        skips_days = steps.every == DAY and horizon != TOMORROW
        closed = steps.closed(1, 7 * count if skips_days and type(horizon) is int else count)
        if closed is None:
            edges = self._starts(1, count + 1)
            return Leads(edges, *_all_open(count), first_counted, horizon == TOMORROW, False)
        is_open = ~closed
        shown = (
            np.flatnonzero(is_open)[:count] if skips_days and is_open.any() else np.arange(count)
        )
        count = int(shown[-1]) + 1
        return Leads(
            self._starts(1, count + 1),
            is_open[:count],
            shown,
            first_counted,
            horizon == TOMORROW,
            True,
        )

    def _tomorrow(self, most: int) -> tuple[int, int]:
        """How many steps come before the next calendar day, and before its end."""
        if self.steps.counts_rows:
            raise OptionError("horizon", "is tomorrow, but the readings have no times")
        zone, latest = self.series.zone, self.steps.start_of(self.series.step())
        today = (latest + zone.offset(latest)) // DAY * DAY
        ends = [from_wall_clock(today + k * DAY, zone.name, -np.inf) for k in (1, 2)]
        # A counter's step ends with the count that it gives.
        late = 1e-3 if self.facts.kind == "counter" else -1e-3
        before, through = np.searchsorted(self._starts(1, most), np.add(ends, late)).tolist()
        return before, through

    def _starts(self, first: int, count: int) -> Array:
        starts = self.steps.starts(first, count)
        return self._instants(month_starts(starts)) if in_months(self.steps.every) else starts

    def _instants(self, walls: Array) -> Array:
        if not isinstance(zone := self.series.zone.name, str):
            return walls - zone
        offsets = offsets_at(walls, self.series.zone.name)
        return walls - offsets_at(walls - offsets, self.series.zone.name)

    def _labels(self, starts: Array) -> Array:
        """Steps of a week or more are named as their readings are: by Sundays, or months' ends."""
        if (every := self.steps.every) < WEEK:
            return starts
        gathered, zone = self.steps.gathered, self.series.zone.name
        if gathered["seconds"] - gathered["before"] < 0.8 * every:
            return starts
        latest = np.array([gathered["before"], gathered["seconds"]])
        latest, walls = latest + offsets_at(latest, zone), starts + offsets_at(starts, zone)
        if not in_months(every):
            into = (latest - walls[0]) % every
            return self._instants(walls + into[1]) if into[0] == into[1] else starts
        (firsts, nexts), (_, ends) = _months_around(latest), _months_around(walls)
        into, left = latest - firsts, nexts - latest
        if left.max() <= DAY:
            return self._instants(ends - left[1])
        if into[0] == into[1]:
            return self._instants(np.minimum(walls + into[1], ends - DAY + into[1] % DAY))
        return self._instants(ends - DAY) if left.max() <= 4 * DAY else starts

    def end(self, score: float, xs: Any = None) -> tuple[float, ...] | None:
        """The last step's time, its mean, and its quantiles at minus and plus this normal score,
        quickly; or None if it is closed."""
        steps, count = self.steps, self.series.length
        if self.facts.kind == "counter" or xs:
            forecast = self.forecast(self.leads(), xs, past=0)
            last = forecast._margins._replace(knots=forecast._margins.knots[-1:])
            seconds = float(forecast._line.labels[-1])
            return None if np.isnan(last.knots[0, 0]) else (seconds, *last.figures(score))
        closed = steps.closed(count, 1)
        if self.series.config.horizon == TOMORROW or (steps.every == DAY and closed is not None):
            count = len(self.leads().is_open)
            closed = steps.closed(count, 1)
        if closed is not None and closed[0]:
            return None
        knots, _, is_whole, _ = self._engines.forecast(steps, count, 1, in_full=False)
        if steps.every < WEEK:
            seconds = steps.start_of(steps.history.newest + count)
        else:
            seconds = self._labels(self._starts(count, 1)).item()
        if is_whole:
            return seconds, *Margins.of(knots, self.bounds, is_whole).figures(score)
        return seconds, *last_figures(knots, score, *self.bounds)

    def forecast(
        self, leads: Leads, xs: Sequence[Mapping[Name, float]] | None, past: int | None = None
    ) -> Forecast:
        """`xs` has the features of each step that is shown."""
        if error := self.misfit():
            raise error
        steps, facts, count, shown = self.steps, self.facts, len(leads.is_open), leads.shown
        x = self._future(leads, xs) if xs is not None and any(xs) and steps.features else None
        is_counter = facts.kind == "counter"
        knots, parts, is_whole, errors = self._engines.forecast(steps, 1, count, x)
        assert errors
        if leads.has_closed:
            knots[~leads.is_open] = np.nan
        if len(shown) < len(errors[1]) or len(shown) < count:
            learned = np.minimum(shown, len(errors[1]) - 1)
            errors = errors[0].take(learned, axis=1), errors[1][learned]
        margins = Margins.of(
            knots[shown] if len(shown) < count else knots,
            (0, np.inf) if is_counter else self.bounds,
            is_whole,
        )
        if len(shown) < count:
            parts = {name: part[shown] for name, part in parts.items()}
        values = steps.history.past(max(2 * count, 24) if past is None else past)
        starts = self._starts(1 - len(values), len(values) + count)
        if len(shown) < count:
            starts = np.append(starts[: len(values)], leads.edges[shown])
        line = Timeline(
            self._labels(starts),
            (leads.edges[1:] - leads.edges[:-1])[shown]
            * (self.series.config.every or 1 if steps.counts_rows else 1),
            self.form,
            steps.every,
            leads.first_counted,
            leads.is_for_tomorrow,
            steps.readings / steps.history.steps,
        )
        forecast = Forecast(margins, parts, errors, values, line, facts)
        if not is_counter:
            return forecast
        shares = reset_shares(facts, starts, steps.every, self.form)
        counted = np.nan_to_num(steps.gathered["total"] - steps.gathered["edge"])
        return CountForecast(forecast, self.bounds, shares, counted)

    def _future(self, leads: Leads, xs: Sequence[Mapping[Name, float]]) -> Array:
        series, count = self.series, len(leads.shown)
        if len(xs) != count:
            raise ValueError(f"the features are for {len(xs):,} steps, but {count:,} are forecast")
        optional = {name for name in series.optional if not series.is_measured(name)}
        defaults = [0.0 if name in optional else np.nan for name in series.names]
        x = np.array([list(map(row.get, series.names, defaults)) for row in xs], float)
        for step, column in np.argwhere(np.isnan(x)):  # another category of the same feature
            prefix = "".join(str(name := series.names[column]).partition("=")[:2])
            if name not in xs[step] and any(str(own).startswith(prefix) for own in xs[step]):
                x[step, column] = 0 if prefix.endswith("=") else np.nan
        is_open = leads.is_open[leads.shown]
        for step, column in np.argwhere(np.isnan(x) & is_open[:, None])[:1]:
            raise ValueError(f"the feature {series.names[column]!r} is missing for step {step + 1}")
        if not is_open.any():
            return np.zeros((len(leads.is_open), len(defaults)))
        # A closed step has those of the open one before it.
        latest = np.searchsorted(leads.shown[is_open], np.arange(len(leads.is_open)), "right") - 1
        rows: Array = x[is_open][latest.clip(0)]
        return rows


@lru_cache(8)
def _all_open(count: int) -> tuple[Any, Any]:
    return np.ones(count, bool), np.arange(count)


def _disorder(facts: SignalFacts) -> ValueError | None:
    if facts.rows >= SETTLING_TIMES and facts.late > 0.75 * facts.rows:
        return ValueError("most readings are older than those before them; put them in order")
    return None


def _months_around(walls: Array) -> Array:
    """The starts of their months, and of the next."""
    months = as_datetimes(walls).astype("datetime64[M]")
    return np.array([months, months + 1]).astype("datetime64[s]").astype(float)
