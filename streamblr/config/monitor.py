"""A monitor's options, which are also `Monitor`'s arguments."""

import math
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from .._errors import OptionError, Phrase
from .._types import Bounds
from ..time.durations import DAY, shown_duration
from ..time.zones import ZoneName
from . import rules
from .declaring import Config, in_group

COLUMNS, HORIZON, INPUT = "Columns", "Horizon", "Input"
OUTPUT, ALARMS = "Output", "Alarms"
_column, _horizon, _input, _output, _alarm = map(
    in_group, [COLUMNS, HORIZON, INPUT, OUTPUT, ALARMS]
)

# What a model's coefficients mean depends on these, so a saved monitor is tied to them.
COLUMN_OPTIONS = "target", "features", "categories", "lags", "seasons", "key"
_OF_ONE_TARGET = "categories", "bounds", "kind", "unit", "horizon", "above", "below", "dedupe"
Limit: TypeAlias = float | tuple[tuple[str, float], ...]  # or one for each pattern of keys


class MonitorConfig(Config, frozen=True):
    """Times are in seconds, and memory is in bytes. A lag or a horizon that is text is a time."""

    target: str | tuple[str, ...] = _column(
        rules.TARGETS, "The column to forecast. Several are watched together, as one machine.", ""
    )
    all: bool = _column(
        rules.SWITCH,
        "Watch all numeric columns as one machine, but for row numbers and labels.",
        False,
    )
    features: tuple[str, ...] | None = _column(
        rules.COLUMNS,
        "Columns to forecast from. Text is a category. With no features and no lags, every other "
        "numeric column is used.",
        flag="feature",
    )
    categories: tuple[str, ...] = _column(
        rules.COLUMNS, "Features whose numbers are labels.", (), "category"
    )
    lags: tuple[int | str, ...] = _column(
        rules.LAGS,
        "Also forecast from the target this many rows earlier, or this long before, such as 1d.",
        (),
        "lag",
    )
    seasons: tuple[float, ...] = _column(
        rules.each(rules.DURATION, float),
        "Cycles to model, such as 1d or 1w. Each gets three harmonics.",
        (),
        "season",
    )
    time: tuple[str, ...] = _column(
        rules.COLUMNS,
        "The time's column, by name or by number from 1. A date and a time column are joined.",
        (),
    )
    time_format: str | None = _column(
        rules.TIME_FORMAT,
        "How times are written: dmy, mdy or ymd; s, ms, us or ns for Unix time; excel; or a "
        "strptime format.",
    )
    key: tuple[str, ...] = _column(
        rules.COLUMNS,
        'Keep one model for each value of these columns, such as a device. On MQTT, use "topic".',
        (),
    )
    tz: ZoneName | None = _column(
        rules.ZONE,
        "The time zone, such as Europe/Paris. Seasons and times with no zone follow its clock.",
    )
    holidays: tuple[str, ...] = _column(
        rules.HOLIDAYS,
        "A country such as US or DE-BY, or dates. They are forecast apart, and raise no alarm.",
        (),
    )
    bounds: Bounds | None = _column(
        rules.BOUNDS,
        "The target's possible range, from min to max, which no forecast leaves.",
        flag="min max",
    )
    kind: str | None = _column(
        rules.KIND,
        "What a reading is: sample, held, amount, counter or state. By default it is recognised.",
    )
    unit: str | None = _column(
        rules.UNIT, "The target's unit, such as kW. By default, that in its name or its cells."
    )

    horizon: int | str | None = _horizon(
        rules.HORIZON,
        "Also forecast this far ahead: a time such as 24h, tomorrow, or a count of steps.",
    )
    every: float | None = _horizon(
        rules.DURATION, "The step of that forecast, such as 1h. By default, the sampling interval."
    )

    missing: tuple[str, ...] = _input(
        rules.TOKENS, "Words or numbers that stand for no reading, such as -200.", ()
    )
    decimal: str | None = _input(rules.one_of(".", ","), "The decimal mark, if 1,234 is unclear.")
    hold: float | None = _input(
        rules.DURATION,
        "Join values that come in separate rows, if their times are at most this far apart.",
    )
    dedupe: float | None = _input(
        rules.DURATION, "Skip a row whose key, target and features repeat within this time."
    )
    max_keys: int = _input(rules.count_from(1), "The most keys to accept.", 20_000)
    max_categories: int = _input(
        rules.count_from(1),
        "The most categories in a column, for each key. Later ones share a coefficient.",
        100,
    )
    max_memory: int = _input(rules.SIZE, "The most memory for all keys, such as 4GB.", 10**9)

    level: float = _output(rules.chance(0.95), "The interval's probability.", 0.95)
    alarm_rate: float = _output(
        rules.chance(0.001), "The share of ordinary rows that are flagged as anomalies.", 0.001
    )

    alarms: bool = _alarm(
        rules.SWITCH,
        "Raise an event for each spike, shift, drift, noise, stuck value and silence. "
        "{event_rate}, {above} and {below} imply it.",
        False,
    )
    event_rate: float | str = _alarm(
        rules.EVENT_RATE,
        "The false events to allow: a share of the rows, up to 0.01, or one in a time, as 1/30d.",
        1e-4,
    )
    above: Limit | None = _alarm(
        rules.LIMIT,
        "Raise an event when the target is above this, or is forecast to be. In Python and TOML, "
        "it may be a table by key or pattern.",
    )
    below: Limit | None = _alarm(rules.LIMIT, "The same for a lower limit.")

    def _with_implied(self, given: dict[str, Any]) -> dict[str, Any]:
        has_limit = given.get("above") is not None or given.get("below") is not None
        has_rate = given.get("event_rate") is not None and given.get("alarms") is None
        return given | {"alarms": True} if has_limit or has_rate else given

    def _check(self) -> None:
        if not self.all:
            self.require("target")
        elif self.target or self.features:
            raise OptionError("all", Phrase("takes the place of {target} and {features}"))
        for name in "features", "categories", "time", "key":
            for twice in set(self.targets).intersection(getattr(self, name) or ()):
                raise OptionError(name, f"has the target, {twice!r}: a column is named twice")
        for name in _OF_ONE_TARGET if self.is_machine else ():
            if getattr(self, name) not in (None, ()):
                raise OptionError(name, "is for a single target, and a machine has several")
        if self.every and not self.horizon:
            raise OptionError("every", Phrase("is the step of a forecast, so it needs {horizon}"))
        tables = [limit for limit in (self.above, self.below) if isinstance(limit, tuple)]
        if tables and not self.key:
            name = "above" if isinstance(self.above, tuple) else "below"
            raise OptionError(name, Phrase("has a limit for each key, so it needs {key}"))
        for low, high in map(self.limits, [None, *(key for table in tables for key, _ in table)]):
            if low >= high:
                raise OptionError(
                    "below", f"is {low:g}, which is not under the upper limit, {high:g}"
                )

    def limits(self, key: str | None) -> tuple[float, float]:
        """The lower and the upper. A key has those of the longest patterns that it fits."""

        def of_key(limit: Limit | None, otherwise: float) -> float:
            if not isinstance(limit, tuple):
                return otherwise if limit is None else limit
            fitting = [pair for pair in limit if key == pair[0] or fnmatchcase(key or "", pair[0])]
            return max(
                fitting, key=lambda pair: (pair[0] == key, len(pair[0])), default=("", otherwise)
            )[1]

        return of_key(self.below, -math.inf), of_key(self.above, math.inf)

    @property
    def has_limits(self) -> bool:
        return (self.above, self.below) != (None, None)

    @property
    def is_machine(self) -> bool:
        return self.all or isinstance(self.target, tuple)

    @property
    def targets(self) -> tuple[str, ...]:
        """Those that are named."""
        return self.target if isinstance(self.target, tuple) else (self.target,) * bool(self.target)

    @property
    def target_name(self) -> str:
        """It is empty for a machine, whose sensors are read as features are."""
        return self.target if isinstance(self.target, str) else ""

    @property
    def row_lags(self) -> list[int]:
        return [lag for lag in self.lags if isinstance(lag, int)]

    @property
    def named_features(self) -> list[str] | None:
        """None if every other numeric column is one."""
        if self.is_machine:
            return None if self.all else [*self.targets, *(self.features or ())]
        if self.features is None and not self.lags:
            return None
        return list(dict.fromkeys([*(self.features or ()), *self.categories]))

    @property
    def cycle(self) -> float:
        """The season that alarms go by."""
        return self.seasons[0] if self.seasons else DAY

    def needing_time(self, model: Any) -> str | None:
        """The first option, or parameter of the model, that goes by each row's time."""
        timed: dict[str, Any] = {"seasons": self.seasons, "hold": self.hold, "dedupe": self.dedupe}
        timed |= {"lags": len(self.row_lags) < len(self.lags), "every": self.every}
        timed |= {"holidays": self.holidays, "event_rate": isinstance(self.event_rate, str)}
        timed |= {"horizon": isinstance(self.horizon, str)} | model._timed_params()
        return next((name for name, given in timed.items() if given), None)

    def shown(self, name: str) -> list[str]:
        """One of the `COLUMN_OPTIONS`, as a list of texts."""
        values = self.targets if name == "target" else getattr(self, name) or ()
        return [
            shown_duration(float(value)) if name == "seasons" else str(value) for value in values
        ]
