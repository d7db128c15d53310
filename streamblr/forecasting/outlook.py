"""From what a series has learned, and what its signal holds back, to a forecast."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import OptionError
from .._kernel.series import Margins
from .._types import Array, Name, open_ended
from ..config.rules import HORIZON, TOMORROW
from ..signals._signal import Signal
from ..signals.signal import facts_of
from ..signals.units import has_sign
from ..time.durations import DAY, WEEK, shown_duration
from ..time.zones import from_wall_clock
from ._steps import SETTLING_TIMES, Lookout, SeriesLearner, is_disordered
from .config import count_steps, shown_step
from .counts import CountForecast, reset_shares
from .forecast import Forecast, Timeline
from .labels import label_at, labels_of, starts_of
from .series import SeriesForecaster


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
        self._engines, self._signal = series.engines, signal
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
            series = series.as_settled()
        has_reading = series.steps and series.steps.history.steps
        return cls(series, signal, unit) if has_reading else None

    @classmethod
    def required(cls, series: SeriesForecaster, signal: Signal, unit: str | None) -> Self:
        if outlook := cls.of(series, signal, unit):
            return outlook
        if error := _disorder(signal):
            raise error
        if series.waiting and not series.config.every:
            raise OptionError("every", "is needed until there are readings at two different times")
        raise ValueError("there is no reading to forecast from")

    def misfit(self) -> ValueError | None:
        """Why the readings leave it nothing to go by, if so."""
        if self.steps.is_too_short():
            step = shown_duration(self.steps.every)
            return OptionError("every", f"is {step}, but the readings lie much further apart")
        return _disorder(self._signal)

    def step(self) -> str:
        every = self.series.config.every if self.steps.counts_rows else self.steps.every
        return shown_step(every) if every else "1 row"

    def periods(self) -> list[float]:
        return self._engines.calendar.all_periods()

    def seasons(self) -> list[str]:
        return self._engines.seasons(self.steps)

    def leads(self, horizon: Any = None) -> Leads:
        config, steps, first_counted = self.series.config, self.steps, 0
        count = self.series.length
        if horizon is None or (type(horizon) is type(config.horizon) and horizon == config.horizon):
            horizon = config.horizon
        else:
            horizon = HORIZON.check("horizon", horizon)
            count = count_steps(horizon, config.every if steps.counts_rows else steps.every)
        if horizon == TOMORROW:
            first_counted, count = self._tomorrow(count)
        if count > self.series.length:
            known = f"the model has learned only {self.series.length:,} ahead"
            raise OptionError("horizon", f"is {count:,} steps, but {known}")
        skips_days = steps.every == DAY and horizon != TOMORROW
        closed = steps.closed(7 * count if skips_days and type(horizon) is int else count)
        if closed is None:
            edges = starts_of(self.steps, 1, count + 1)
            return Leads(edges, *_all_open(count), first_counted, horizon == TOMORROW, False)
        is_open = ~closed
        shown = (
            np.flatnonzero(is_open)[:count] if skips_days and is_open.any() else np.arange(count)
        )
        count = int(shown[-1]) + 1
        return Leads(
            starts_of(self.steps, 1, count + 1),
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
        before, through = np.searchsorted(
            starts_of(self.steps, 1, most), np.add(ends, late)
        ).tolist()
        return before, through

    def end(self, score: float, xs: Any = None) -> tuple[float, ...] | None:
        """The last step's time, its mean, and its quantiles at minus and plus this normal score; or
        None if it is closed."""
        steps, count = self.steps, self.series.length
        if self.facts.kind == "counter" or xs:
            forecast = self.forecast(self.leads(), xs, past=0)
            mean, seconds = float(forecast.mean[-1]), float(forecast._line.labels[-1])
            _, lower, upper = forecast._margins.last_figures(score)
            return None if np.isnan(mean) else (seconds, mean, lower, upper)
        if self.series.config.horizon == TOMORROW or steps.skips_days():
            count = len(self.leads().is_open)
        if steps.is_closed(count):
            return None
        knots, _, is_whole, _ = self._engines.forecast(steps, count, 1, in_full=False)
        return label_at(steps, count), *Margins(knots, self.bounds, is_whole).last_figures(score)

    def lookout(self, score: float) -> Lookout | None:
        """After `end` with no features: a quicker way to the same for later rows, or None."""
        if self.facts.kind == "counter" or self.series.config.horizon == TOMORROW:
            return None
        label = label_at if self.steps.every >= WEEK else None
        return self._engines.lookout(
            self.steps, self._signal, score=score, bounds=self.bounds, label=label
        )

    def forecast(
        self, leads: Leads, xs: Sequence[Mapping[Name, float]] | None, past: int | None = None
    ) -> Forecast:
        """`xs` has the features of each step that is shown."""
        if error := self.misfit():
            raise error
        steps, facts, count = self.steps, self.facts, len(leads.is_open)
        x = self._future(leads, xs) if xs is not None and any(xs) and steps.features else None
        knots, parts, is_whole, errors = self._engines.forecast(steps, 1, count, x)
        assert errors
        values = steps.history.past(max(2 * count, 24) if past is None else past)
        starts = starts_of(steps, 1 - len(values), len(values) + count)
        lengths = leads.edges[1:] - leads.edges[:-1]
        if steps.counts_rows and self.series.config.every:
            lengths *= self.series.config.every
        if leads.has_closed:
            knots[~leads.is_open] = np.nan
            knots, lengths = knots[leads.shown], lengths[leads.shown]
            parts = {name: part[leads.shown] for name, part in parts.items()}
            starts = np.append(starts[: len(values)], leads.edges[leads.shown])
        if leads.has_closed or count != len(errors[1]):
            learned = np.minimum(leads.shown, len(errors[1]) - 1)
            errors = errors[0].take(learned, axis=1), errors[1][learned]
        line = Timeline(
            labels_of(steps, starts),
            lengths,
            self.form,
            steps.every,
            leads.first_counted,
            leads.is_for_tomorrow,
            steps.readings / steps.history.steps,
        )
        if facts.kind != "counter":
            return Forecast(
                Margins(knots, self.bounds, is_whole), parts, errors, values, line, facts
            )
        rises = Forecast(Margins(knots, (0, np.inf), is_whole), parts, errors, values, line, facts)
        shares = reset_shares(facts, starts, steps.every, self.form)
        counted = np.nan_to_num(steps.gathered["total"] - steps.gathered["edge"])
        return CountForecast(rises, self.bounds, shares, counted)

    def _future(self, leads: Leads, xs: Sequence[Mapping[Name, float]]) -> Array:
        series, count = self.series, len(leads.shown)
        if len(xs) != count:
            raise ValueError(f"the features are for {len(xs):,} steps, but {count:,} are forecast")
        optional = {name for name in series.optional if not series.is_measured(name)}
        defaults = [0.0 if name in optional else np.nan for name in series.names]
        x = np.array([list(map(row.get, series.names, defaults)) for row in xs], float)
        for step, column in np.argwhere(np.isnan(x)):  # another category of the same feature
            prefix = "".join(str(name := series.names[column]).partition("=")[:2])
            if name not in xs[step] and any(
                str(feature).startswith(prefix) for feature in xs[step]
            ):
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


def _disorder(signal: Signal) -> ValueError | None:
    if is_disordered(signal):
        return ValueError("most readings are older than those before them; put them in order")
    return None
