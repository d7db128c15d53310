"""One series's forecaster: the readings that a signal has understood in, and steps learned.

It is what `Forecaster` and the monitor share, and needs nothing of river.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict

from .._errors import OptionError
from .._kernel.series import ForecastCore
from .._types import Array, Name
from ..checkpoint.model import FORECASTER, ModelState, named_arrays
from ..signals._signal import Gathering
from ..time.durations import DAY, WEEK
from ..time.holidays import holidays_of
from ..time.stamps import ROWS, TimeForm
from ._steps import SETTLING_TIMES, History, Steps, Zone
from .config import ForecastConfig, count_steps, in_months, month_starts, step_for, usual_step
from .engines import Engines
from .survey import Calendar

MOST_FEATURES = 32
# Of a reading's row, before its features: see `as_row` in signals/_signal.pxd.
SECONDS, Y, GATHERING, HEAD = 0, 1, 5, 7
# Without `every`, the step is settled by SETTLING_TIMES different times, or by this many readings.
_MOST_WAITING = 10_000
_MONDAY, _LIKELY_STEP = 4 * DAY, 900.0
# _HISTORY maps the longest step, in seconds, to the number of steps that a history keeps.
_HISTORY = {600: 1024, 1800: 2048, DAY / 2: 4096, DAY: 8192, 2 * WEEK: 2048, math.inf: 1024}
_CYCLES_KEPT, _MOST_RECALLED = 2048, 200_000
_WITH_FEATURES, _STEPS = "with_features.", "steps."
# A state may bring steps that its direct regressions have yet to learn.
_UNLEARNED, _UNREAD = "unlearned", -1e300


class SeriesForecaster:
    """Features get a second model beside the plain model. A forecast without future features uses
    the plain model, so its intervals do not assume that they are known."""

    def __init__(self, config: ForecastConfig) -> None:
        self.config = config
        self.form: TimeForm | None = None
        self.names: list[Name] = []
        self.optional: set[Name] = set()  # features that some row has lacked, as categories do
        # For each feature: the rows with a value other than 0 and 1, less those that lacked it.
        self.presence: dict[Name, int] = {}
        self.length = 0  # the horizon in steps, once there is a step
        self.zone = Zone(0.0)
        self.steps: Steps | None = None
        self.engines: Engines | None = None  # comes with the steps
        self.waiting: list[list[float]] = []  # until the step is settled
        self._guess: Self | None = None  # itself, as if those had settled it

    @property
    def nbytes(self) -> int:
        return self.steps.nbytes + self.engines.nbytes if self.steps and self.engines else 0

    def take_form(self, form: TimeForm) -> None:
        """The first reading's. A zone that was given outranks the one that it has."""
        config = self.config
        if self.form is None:
            zone = form.zone if config.tz is None or form is ROWS else config.tz
            steps = self._new_steps(None, 0.0) if form is ROWS else None
            self.form, self.zone, self.steps = form._replace(zone=zone), Zone(zone or 0.0), steps
        elif (form.kind == "rows") != (self.form.kind == "rows"):
            had = "no times" if self.form.kind == "rows" else "times"
            raise ValueError(f"the readings so far had {had}; give a time for all or for none")

    def _new_steps(self, every: float | None, first: float) -> Steps:
        """`every` is None for rows with no times."""
        if every is None:
            steps = Steps(1, 0, 0, False, Zone(0.0))
        elif in_months(every):
            start = month_starts(np.array([first + self.zone.offset(first) - 15 * DAY]))[0]
            # Steps are cut halfway between readings, whichever day of the month those have.
            slack = 0.5 - (first - start) / every
            steps = Steps(every, start % every, slack, True, self.zone)
        else:
            on_clock = every > 3600
            phase = _MONDAY * (every % WEEK == 0) if on_clock else -self.zone.offset(first) % every
            steps = Steps(every, phase, 1e-6, on_clock, self.zone)
        return self._equipped(steps, every is None)

    def _equipped(self, steps: Steps, counts_rows: bool) -> Steps:
        every = self.config.every if counts_rows else steps.every
        config = self.config
        length = count_steps(config.horizon, every)
        if config.holidays and counts_rows:
            raise OptionError("holidays", "needs the readings' times")
        has_holidays = bool(config.holidays) and steps.every <= DAY
        steps.holidays = holidays_of(config.holidays) if has_holidays else None
        steps.has_wall_times = bool(self.form and self.form.kind == "wall")
        steps.lacks_zone = steps.has_wall_times and not config.tz
        steps.counts_rows, self.length = counts_rows, length
        engines = self.engines = self._new_engines(steps)
        size = (
            _HISTORY[DAY / 2]
            if counts_rows
            else next(n for s, n in _HISTORY.items() if steps.every <= s)
        )
        steps.history = History(max(size, 1 << (2 * length).bit_length()))
        if engines.is_by_cycles:
            steps.cycle, steps.cycles = engines.cycle, History(_CYCLES_KEPT, of_cycles=True)
        elif engines.cycle:
            steps.plain = self._new_core(steps, 0)
        return steps

    def _new_core(self, steps: Steps, features: int) -> ForecastCore:
        assert self.engines
        periods = self.engines.calendar.periods
        return ForecastCore(self.length, periods, steps.holidays is not None, features)

    def _widen(self, steps: Steps, features: int) -> None:
        """What was learned without these features carries over."""
        steps.history, self.engines = steps.history.widened(features), self._new_engines(steps)
        if self.engines.cycle:
            known, steps.featured = steps.featured or steps.plain, self._new_core(steps, features)
            if known:
                steps.featured._load(named_arrays(*known._dump()), grown=True)

    def _new_engines(self, steps: Steps) -> Engines:
        config, every = self.config, None if steps.counts_rows else steps.every
        periods = tuple(config.periods(every or config.every))
        holidays = holidays_of(config.holidays) if config.holidays else None
        calendar = Calendar(every, steps.phase, periods, config.seasons is None, holidays)
        return Engines(calendar, self.length)

    def is_measured(self, name: Name) -> bool:
        """Whether the feature is a measurement, and so is missing from a row that lacks it. Any
        other absent feature, such as a category, is 0."""
        return self.presence.get(name, 0) > 0

    def all_features(self, names: Sequence[Name], given: Array) -> Array:
        """These rows' values, with a column for every feature so far."""
        columns = self.take_names(names)
        x = np.zeros((len(given), len(self.names)))
        x[:, columns] = given
        counts = ((given != 0) & (given != 1)).sum(axis=0).tolist()
        changes = dict(zip(names, counts, strict=True))
        for column, name in enumerate(self.names):
            if name not in changes and self.is_measured(name):
                x[:, column] = np.nan
            self.presence[name] = self.presence.get(name, 0) + changes.get(name, -len(given))
        return x

    def take_names(self, names: Sequence[Name]) -> list[int]:
        """Returns their columns."""
        if list(names) != self.names:
            new = [name for name in names if name not in self.names]
            if len(self.names) + len(new) > MOST_FEATURES:
                raise ValueError(f"a forecast takes at most {MOST_FEATURES} features")
            self.optional.update(set(self.names).difference(names), new if self.names else ())
            self.names = self.names + new
        return list(map(self.names.index, names))

    def learn_one(self, row: tuple[float, ...], x: Mapping[Name, float], form: TimeForm) -> None:
        if x or not (self.steps and self.form and form.kind == self.form.kind):
            self.take_form(form)
            columns = self.take_names(list(x)) if x else []
            table = np.zeros((1, HEAD + len(self.names) * bool(x)))
            table[0, [*range(HEAD), *(HEAD + k for k in columns)]] = *row, *x.values()
            self.learn(table, form)
        elif self.steps.read_one(*row):
            self.lengthen_step()

    def learn(self, table: Array, form: TimeForm) -> None:
        """Rows as `as_row` makes them, with no features or with those of `names`."""
        if self.steps and self.steps.counts_rows:
            table[:, SECONDS] = self.steps.rows + np.arange(len(table))
        elif form.kind == "wall":
            table[:, SECONDS] = self.zone.instants(table[:, SECONDS].copy())
        while len(table) and not self.steps:
            self._wait(table[0].tolist())
            table = table[1:]
        self._read(table)

    def _wait(self, row: list[float]) -> None:
        is_new = not self.waiting or row[SECONDS] != self.waiting[-1][SECONDS]
        self._keep_guess(row)
        self.waiting.append(row)
        times = {reading[SECONDS] for reading in self.waiting} if is_new else ()
        is_full = len(self.waiting) > _MOST_WAITING
        if (self.config.every or len(times) >= SETTLING_TIMES or is_full) and not self.settle():
            self.waiting.pop()
            raise ValueError(f"the first {_MOST_WAITING:,} readings all have the same time")

    def _keep_guess(self, row: list[float]) -> None:
        """While the readings come exactly one step apart, the next cannot change that step."""
        guess, self._guess = self._guess, None
        if not (guess and guess.steps) or len(row) > HEAD or math.isnan(row[Y]):
            return
        times = [reading[SECONDS] for reading in (*self.waiting, row)]
        every = guess.steps.every
        slack = 0.09 * every if in_months(every) else 0.0
        is_even = all(abs(later - earlier - every) <= slack for earlier, later in pairwise(times))
        if is_even and all(reading[Y] == reading[Y] for reading in self.waiting):
            guess._read(np.array([row]))
            self._guess = guess

    def as_settled(self) -> Self:
        """A copy whose step is the one that the readings so far show, if they show one."""
        if not self._guess:
            guess = self.copy()
            guess.settle()
            self._guess = guess
        return self._guess

    def settle(self) -> bool:
        """Choose the step by the readings so far, if they show one."""
        if not (waiting := sorted(self.waiting, key=lambda row: row[SECONDS])):
            return False
        read = [row for row in waiting if row[Y] == row[Y]]
        times = np.array([row[SECONDS] for row in (read if len(read) > 2 else waiting)])
        is_filled = waiting[-1][GATHERING] not in (Gathering.AVERAGED, Gathering.SUMMED)
        if not (every := self.config.every or step_for(times, self.config.horizon, is_filled)):
            return False
        # If the step does not fit, later readings may show a better one.
        self.waiting, self._guess = [], None
        self.steps = self._new_steps(every, times[0])
        width = HEAD + len(self.names)
        rows = (row + [0.0] * (width - len(row)) * (len(row) > HEAD) for row in waiting)
        for _, alike in groupby(rows, len):
            self._read(np.array(list(alike)))
        return True

    def _read(self, table: Array) -> None:
        while len(table) and (steps := self.steps):
            if steps.features < table.shape[1] - HEAD:
                self._widen(steps, table.shape[1] - HEAD)
            count = steps.read(table)
            steps.rows += count
            table = table[count:]
            if steps.is_outpaced():
                self.lengthen_step()

    def _recalled(self) -> tuple[Array, Array]:
        """The starts and the values of the steps that it still has."""
        assert self.steps
        values = self.steps.history.past(self.steps.history.size)
        if self.steps.plain:  # its season reaches further back
            values = np.append(self.steps.plain.past(_MOST_RECALLED)[: -len(values)], values)
        values = values[np.argmax(~np.isnan(values)) :]
        return self.steps.starts(1 - len(values), len(values)), values

    def lengthen_step(self) -> None:
        """The readings have become slower than the step. What was learned carries over."""
        old, config = self.steps, self.config
        assert old
        every = usual_step(np.array([0, old.gathered["interval"]])) or old.every
        is_fixed = config.every or old.counts_rows or any(map(_is_count, config.seasons or ()))
        try:
            count_steps(config.horizon, every), config.periods(every)
        except ValueError:
            return
        if is_fixed or in_months(every):
            return
        starts, values = self._recalled()
        is_summed = old.gathered["gathering"] == Gathering.SUMMED
        self.steps = self._new_steps(every, starts[0])
        self.steps.prime(starts, values * (every / old.every if is_summed else 1))
        self.steps.rows = old.rows

    def start_over(self, count: float | None = None) -> None:
        """Forget the readings. Given the latest `count`, the signal has turned into a counter or
        out of one, and the steps' values are learned again in their new meaning."""
        old, self.waiting, self._guess = self.steps, [], None
        if old and count is not None:
            starts, values = self._recalled()
            if old.gathered["gathering"] == Gathering.COUNTED:
                values = count + values - np.nancumsum(values[::-1])[::-1]
            else:
                values = np.diff(values, prepend=np.nan)
                values[values < 0] = np.nan
            self.steps = self._new_steps(None if old.counts_rows else old.every, starts[0])
            self.steps.prime(starts[:-1], values[:-1])
            self.steps.rows = old.rows
        else:
            self.zone = Zone(self.zone.name)
            self.steps = self._new_steps(None, 0.0) if old and old.counts_rows else None

    def copy(self) -> Self:
        other = copy.copy(self)
        other.zone, other.waiting = Zone(self.zone.name), list(self.waiting)
        other.zone.latest, other.optional = self.zone.latest, set(self.optional)
        other._guess = None
        other.steps = self.steps and self.steps.copy(other.zone)
        other.engines = self.engines and self.engines.copy()
        return other

    def is_past(self, seconds: Array, form: TimeForm) -> Any:
        """Whether readings at these times come before the latest one's step, beyond doubt."""
        if not self.steps or form is ROWS:
            return np.zeros(np.shape(seconds), bool)
        start = self.steps.start_of(self.step() - 1)
        # A wall clock shows an hour twice in autumn.
        return seconds < (start + self.zone.offset(start) - 3600 if form.kind == "wall" else start)

    def step(self) -> float:
        """The number of the latest reading's step, or NaN."""
        return self.steps.history.newest if self.steps else np.nan

    def is_seasoned(self) -> bool:
        """Whether it has seen enough errors to base its intervals on them."""
        return bool(self.steps and self.steps.history.steps > 3 * max(self.length, 24))

    def state(self) -> ModelState:
        fields: dict[str, int] = {}
        parts = [np.empty(0)]
        if steps := self.steps:
            for prefix, core in ("", steps.plain), (_WITH_FEATURES, steps.featured):
                if core:
                    sizes, values = core._dump()
                    fields |= {prefix + name: size for name, size in sizes.items()}
                    parts.append(values)
            for name, values in steps.dump().items():
                fields[_STEPS + name] = len(values)
                parts.append(values)
        params = asdict(self.config) | {
            "times": self.form and list(self.form),
            "latest": self.zone.latest,
            "steps": steps
            and [steps.every, steps.phase, steps.slack, steps.on_clock, steps.latest],
            "rows": int(steps.rows) if steps else len(self.waiting),
            "optional": [name in self.optional for name in self.names],
            "presence": [self.presence.get(name, 0) for name in self.names],
            "waiting": [[None if v != v else v for v in row] for row in self.waiting],
        }
        return ModelState(FORECASTER, params, list(self.names), fields, np.concatenate(parts))

    @classmethod
    def from_state(cls, state: ModelState) -> Self:
        params = state.params
        series = cls(ForecastConfig.of(params))
        series.names = list(state.names)
        flagged = zip(series.names, params["optional"], strict=True)
        series.optional = {name for name, is_optional in flagged if is_optional}
        series.presence = dict(zip(series.names, params.get("presence", ()), strict=False))
        series.waiting = [np.array(row, float).tolist() for row in params["waiting"]]
        if params["times"]:
            series.form = TimeForm(*params["times"])
            series.zone = Zone(series.form.zone or 0.0)
            series.zone.latest = params["latest"]
        if params["steps"]:
            every, phase, slack, on_clock, latest = params["steps"]
            counts_rows, arrays = not series.form or series.form.kind == "rows", state.arrays()
            steps = Steps(every, phase, slack, on_clock, series.zone)
            series.steps, steps.latest = series._equipped(steps, counts_rows), latest
            steps.rows = params["rows"]
            steps.load(_under(_STEPS, arrays))
            if steps.features and series.engines and series.engines.cycle:
                steps.featured = series._new_core(steps, steps.features)
            for prefix, core in ("", steps.plain), (_WITH_FEATURES, steps.featured):
                if core and (values := arrays.get(prefix + _UNLEARNED)) is not None:
                    steps.relearn(core, np.where(values == _UNREAD, np.nan, values))
                if core:
                    core._load(_under(prefix, arrays))
        return series


def _is_count(season: float | str) -> bool:
    return not isinstance(season, str)


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def likely_bytes(config: ForecastConfig) -> int:
    """Of a series, before its readings have settled the step."""
    every = config.every or _LIKELY_STEP
    try:
        periods = config.periods(every)[:2]
        return ForecastCore(count_steps(config.horizon, every), periods)._nbytes
    except ValueError:
        return ForecastCore(24, ())._nbytes
