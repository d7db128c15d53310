"""One series's forecaster: readings with times and features in, forecasts out.

It is what `Forecaster` and the monitor share, and needs nothing of river.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict

from .._errors import OptionError
from .._kernel.series import ForecastCore
from .._types import Array, Name, open_ended
from ..checkpoint.model import FORECASTER, ModelState, named_arrays
from ..config.rules import HORIZON
from ..time.durations import DAY, WEEK, shown_duration
from ..time.stamps import ROWS, TimeForm
from ._steps import Steps, Zone
from .arguments import in_order
from .config import ForecastConfig, count_steps, in_months, month_starts, usual_step
from .forecast import Forecast

MOST_FEATURES = 32
LATE = (
    "they are left out of the forecast or, if they are in order and over a cycle old, "
    "it goes back to their time"
)
# Without `every`, the step is settled by this many different times, or by this many readings.
_SETTLING_TIMES, _MOST_WAITING = 16, 10_000
_MONDAY, _LIKELY_STEP = 4 * DAY, 900.0
_WITH_FEATURES = "with_features."


class SeriesForecaster:
    """Features get a second model beside the plain one, so that a forecast without them is as
    honest as if there had been none."""

    def __init__(self, config: ForecastConfig) -> None:
        self.config = config
        self.form: TimeForm | None = None
        self.names: list[Name] = []
        self.optional: set[Name] = set()  # features that some row has lacked, as categories do
        self.length = 0  # the horizon in steps, once there is a step
        self.rows = 0
        self._zone = Zone(0.0)
        self._steps: Steps | None = None
        self._plain: ForecastCore | None = None
        self._featured: ForecastCore | None = None
        self._waiting: list[tuple[float, float, list[float]]] = []  # until the step is settled

    @property
    def nbytes(self) -> int:
        plain, featured = self._plain, self._featured
        return (plain._nbytes if plain else 0) + (featured._nbytes if featured else 0)

    def _take_form(self, form: TimeForm) -> None:
        """The first reading's. A zone that was given outranks the one that it has."""
        config = self.config
        if self.form is None:
            if form is ROWS:
                self._settle(None, 0.0)
            zone = form.zone if config.tz is None or form is ROWS else config.tz
            self.form, self._zone = form._replace(zone=zone), Zone(zone or 0.0)
        elif (form is ROWS) != (self.form.kind == "rows"):
            had = "no times" if self.form.kind == "rows" else "times"
            raise ValueError(f"the readings so far had {had}; give t for all or for none")

    def _settle(self, every: float | None, first: float) -> None:
        """`every` is None for rows with no times."""
        config = self.config
        step = every or config.every
        # If the step does not fit, later readings may show a better one.
        waiting, self._waiting = sorted(self._waiting, key=lambda reading: reading[0]), []
        length, periods = count_steps(config.horizon, step), config.periods(step)
        if every is None:
            steps = Steps(1, 0, 0, False, Zone(0.0))
        elif in_months(every):
            start = month_starts(np.array([first + self._zone.offset(first) - 15 * DAY]))[0]
            # Steps are cut halfway between readings, whichever day of the month those have.
            slack = 0.5 - (first - start) / every
            steps = Steps(every, start % every, slack, True, self._zone)
        else:
            on_clock = every > 3600
            phase = _MONDAY * (every % WEEK == 0) if on_clock else -self._zone.offset(first) % every
            steps = Steps(every, phase, 1e-6, on_clock, self._zone)
        self.length, self._plain, self._steps = length, ForecastCore(length, periods), steps
        for seconds, y, x in waiting:
            self._read(np.array([seconds]), np.array([y]), np.array([x]) if x else None)

    def _periods(self) -> list[float]:
        assert self._steps
        timed = self.form is not None and self.form.kind != "rows"
        return self.config.periods(self._steps.every if timed else self.config.every)

    def _take_names(self, names: Sequence[Name]) -> None:
        new = [name for name in names if name not in self.names]
        if len(self.names) + len(new) > MOST_FEATURES:
            raise ValueError(f"a forecast takes at most {MOST_FEATURES} features")
        self.optional.update(set(self.names).difference(names), new if self.names else ())
        self.names += new

    def learn_one(self, y: float, x: Mapping[Name, float], seconds: float, form: TimeForm) -> None:
        if x or self._featured or not (self._steps and self._plain and self.form):
            values = np.array([list(x.values())]) if x else None
            self.learn_many(np.array([y]), list(x), values, np.array([seconds]), form)
            return
        if form.kind != self.form.kind:
            self._take_form(form)
        if form.kind == "wall":
            seconds = self._zone.instant(seconds)
        self._steps.read(self._plain, self.rows if form is ROWS else seconds, y)
        self.rows += 1

    def learn_many(
        self, y: Array, names: Sequence[Name], x: Array | None, seconds: Array, form: TimeForm
    ) -> None:
        """NaN is a missing value. The readings are taken in the order of their times."""
        if not len(y):
            return
        self._take_form(form)
        if x is not None and list(names) != self.names:
            self._take_names(names)
            given, x = x, np.zeros((len(y), len(self.names)))
            x[:, [self.names.index(name) for name in names]] = given
        if form is ROWS:
            seconds = np.arange(self.rows, self.rows + len(y), dtype=float)
        elif form.kind == "wall":
            seconds = self._zone.instants(seconds)
        if len(y) > 1 and (np.diff(seconds) < 0).any():
            order = in_order(seconds)
            seconds, y, x = seconds[order], y[order], None if x is None else x[order]
        self.rows += len(y)
        waited = 0
        while not self._steps and waited < len(y):
            features = [] if x is None else x[waited].tolist()
            self._wait(float(seconds[waited]), float(y[waited]), features)
            waited += 1
        if waited < len(y):
            self._read(seconds[waited:], y[waited:], None if x is None else x[waited:])

    def _wait(self, seconds: float, y: float, x: list[float]) -> None:
        is_new = not self._waiting or seconds != self._waiting[-1][0]
        if len(self._waiting) >= _MOST_WAITING:
            if not self._settle_now():
                raise ValueError(f"the first {_MOST_WAITING:,} readings all have the same time")
            self._read(np.array([seconds]), np.array([y]), np.array([x]) if x else None)
            return
        self._waiting.append((seconds, y, x))
        times = {reading[0] for reading in self._waiting} if is_new else ()
        if self.config.every or len(times) >= _SETTLING_TIMES:
            self._settle_now()

    def _settle_now(self) -> bool:
        times = np.array([reading[0] for reading in self._waiting])
        if not len(times) or not (every := self.config.every or usual_step(times)):
            return False
        self._settle(every, times.min())
        return True

    def _read(self, seconds: Array, y: Array, x: Array | None) -> None:
        assert self._steps and self._plain
        seconds, y, count = np.ascontiguousarray(seconds), np.ascontiguousarray(y), len(self.names)
        if x is not None and (not self._featured or self._featured.features < count):
            known = self._featured or self._plain
            self._featured = ForecastCore(self.length, self._periods(), count)
            self._featured._load(named_arrays(*known._dump()), grown=True)
        wide = None
        if self._featured:
            wide = np.full((len(y), self._featured.features), np.nan if x is None else 0.0)
            if x is not None:
                wide[:, : x.shape[1]] = x
        self._steps.read_many(self._plain, seconds, y, self._featured, wide)

    def settled(self, cheaply: bool = False) -> Self | None:
        """Itself or, while the first times come in, a copy with the step that they suggest.
        None until there is a step and a reading or, `cheaply`, if that copy takes long."""
        ready = self
        if not self._steps and not (cheaply and len(self._waiting) > 4 * _SETTLING_TIMES):
            ready = copy.copy(self)
            ready._settle_now()
        return ready if ready._plain and ready._plain.progress()["steps"] else None

    def ready(self) -> Self:
        if series := self.settled():
            return series
        if len(self._waiting) > 0 and not self.config.every:
            raise OptionError("every", "is needed until there are readings at two different times")
        raise ValueError("there is no reading to forecast from")

    def misfit(self) -> ValueError | None:
        """Why the readings of a settled series leave it nothing to go by, if so."""
        assert self._plain and self._steps
        seen = self._plain.progress()
        if seen["readings"] >= _SETTLING_TIMES and seen["late"] > 0.75 * seen["readings"]:
            return ValueError("most readings are older than those before them; put them in order")
        if seen["steps"] >= _SETTLING_TIMES and seen["adjacent"] < 0.02 * seen["steps"]:
            step = shown_duration(self._steps.every)
            return OptionError("every", f"is {step}, but the readings lie much further apart")
        return None

    def is_past(self, seconds: Array | float, form: TimeForm) -> Any:
        """Whether readings at these times come before the latest one's step, beyond doubt."""
        if not self._steps or form is ROWS:
            return np.zeros(np.shape(seconds), bool)
        start = self._steps.start_of(self.step() - 1)
        # A wall clock shows an hour twice in autumn.
        return seconds < (start + self._zone.offset(start) - 3600 if form.kind == "wall" else start)

    def step(self) -> float:
        """The number of the latest reading's step, or NaN."""
        return self._plain.progress()["step"] if self._plain else np.nan

    def is_seasoned(self) -> bool:
        """Whether it has seen enough errors for its intervals to be more than caution."""
        return bool(self._plain and self._plain.progress()["steps"] > 3 * max(self.length, 24))

    def count_of(self, horizon: Any) -> int:
        """The steps in a horizon that is asked of a settled series."""
        assert self._steps and self.form
        if horizon is None or (type(horizon) is int and horizon == self.length):
            return self.length
        every = self.config.every if self.form.kind == "rows" else self._steps.every
        count = count_steps(HORIZON.check("horizon", horizon), every)
        if count > self.length:
            raise OptionError(
                "horizon",
                f"is {count:,} steps, but the model has learned only {self.length:,} ahead",
            )
        return count

    def knots(self, first: int, count: int, x: Array | None = None) -> Array:
        core = self._plain if x is None else self._featured
        assert self._steps and core
        return self._steps.quantiles(core, first, count, *open_ended(self.config.bounds), x)

    def starts(self, first: int, count: int) -> Array:
        assert self._steps and self._plain
        starts = self._steps.starts(self._plain, first, count)
        if in_months(self._steps.every):
            walls = month_starts(starts)
            starts = walls - np.array([self._zone.offset(wall) for wall in walls])
        return starts

    def forecast(self, count: int, xs: Sequence[Mapping[Name, float]] | None) -> Forecast:
        """Of a settled series. `xs` has each step's features."""
        if error := self.misfit():
            raise error
        x = self._future(count, xs) if xs is not None and any(xs) and self._featured else None
        core = self._plain if x is None else self._featured
        assert core and self._plain and self.form and self._steps
        past = self._plain.past()[-max(2 * count, 24) :]
        knots, starts = self.knots(1, count, x), self.starts(1 - len(past), len(past) + count)
        bounds, every, seen = self.config.bounds, self._steps.every, self._plain.progress()
        readings = (seen["readings"] - seen["late"]) / seen["steps"]
        return Forecast(knots, past, starts, self.form, bounds, core.errors(), every, readings)

    def _future(self, count: int, xs: Sequence[Mapping[Name, float]]) -> Array:
        if len(xs) != count:
            raise ValueError(f"the features are for {len(xs):,} steps, but {count:,} are forecast")
        defaults = [0.0 if name in self.optional else np.nan for name in self.names]
        x = np.array([list(map(row.get, self.names, defaults)) for row in xs], float)
        for step, column in np.argwhere(np.isnan(x))[:1]:
            raise ValueError(f"the feature {self.names[column]!r} is missing for step {step + 1}")
        return x

    def state(self) -> ModelState:
        fields: dict[str, int] = {}
        parts = [np.empty(0)]
        for prefix, core in ("", self._plain), (_WITH_FEATURES, self._featured):
            if core:
                sizes, values = core._dump()
                fields |= {prefix + name: size for name, size in sizes.items()}
                parts.append(values)
        steps = self._steps
        params = asdict(self.config) | {
            "times": self.form and list(self.form),
            "latest": self._zone.latest,
            "steps": steps
            and [steps.every, steps.phase, steps.slack, steps.on_clock, steps.latest],
            "rows": self.rows,
            "optional": [name in self.optional for name in self.names],
            "waiting": [[None if v != v else v for v in (t, y, *x)] for t, y, x in self._waiting],
        }
        return ModelState(FORECASTER, params, list(self.names), fields, np.concatenate(parts))

    @classmethod
    def from_state(cls, state: ModelState) -> Self:
        params = state.params
        series = cls(ForecastConfig.of(params))
        series.names, series.rows = list(state.names), int(params["rows"])
        flagged = zip(series.names, params["optional"], strict=True)
        series.optional = {name for name, is_optional in flagged if is_optional}
        readings = (np.array(reading, float).tolist() for reading in params["waiting"])
        series._waiting = [(seconds, y, x) for seconds, y, *x in readings]
        if params["times"]:
            series.form = TimeForm(*params["times"])
            series._zone = Zone(series.form.zone or 0.0)
            series._zone.latest = params["latest"]
        if params["steps"]:
            every, phase, slack, on_clock, latest = params["steps"]
            series._steps = Steps(every, phase, slack, on_clock, series._zone)
            series._steps.latest = latest
            timed = series.form and series.form.kind != "rows"
            series.length = count_steps(series.config.horizon, every if timed else params["every"])
            arrays = state.arrays()
            series._plain = ForecastCore(series.length, series._periods())
            series._plain._load(arrays)
            if count := len(arrays.get(f"{_WITH_FEATURES}open.features", ())):
                series._featured = ForecastCore(series.length, series._periods(), count)
                own = (name for name in arrays if name.startswith(_WITH_FEATURES))
                series._featured._load({n.removeprefix(_WITH_FEATURES): arrays[n] for n in own})
        return series


def likely_bytes(config: ForecastConfig) -> int:
    """Of a series, before its readings have settled the step."""
    every = config.every or _LIKELY_STEP
    try:
        return ForecastCore(count_steps(config.horizon, every), config.periods(every))._nbytes
    except ValueError:
        return ForecastCore(24, ())._nbytes
