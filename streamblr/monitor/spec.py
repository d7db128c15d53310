"""The one description of a job. Python's arguments and the command line's flags both fill it,
and each rule about it is here."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import msgspec

from .._errors import SpecError
from .._types import INTERCEPT
from ..forecasting.settings import LONGEST_HORIZON, Settings, make_settings
from ..io.formats.labels import label
from ..io.formats.names import normal
from ..io.formats.schema import Selection
from ..io.formats.times import is_format
from ..time.durations import (
    Bounds,
    amount,
    duration,
    event_rate_of,
    is_real,
    shown_duration,
    steps_or_time,
    value_range,
)
from ..time.zones import ZoneName, zone_name
from .features.spec import FeatureSpec
from .records import AheadRecord, AlarmRecord, FullRecord, Record

MAX_LAG = 1_000_000
_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
# What a model's coefficients mean depends on these, so a saved monitor is tied to them.
COLUMN_ARGUMENTS = "target", "features", "categories", "lags", "seasons", "key"


class Spec(msgspec.Struct, frozen=True):
    """`make_spec` checks one. Times are in seconds, and memory is in bytes."""

    target: str
    features: tuple[str, ...] | None = None
    categories: tuple[str, ...] = ()
    lags: tuple[int | str, ...] = ()  # text is a duration
    seasons: tuple[float, ...] = ()
    time: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    level: float = 0.95
    alarm_rate: float = 0.001
    time_format: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    hold: float | None = None
    dedupe: float | None = None
    max_keys: int = 20_000
    max_categories: int = 100
    max_memory: int = 10**9
    tz: ZoneName | None = None
    bounds: Bounds | None = None
    horizon: int | str | None = None
    every: float | None = None
    alarms: bool = False
    event_rate: float = 1e-4
    above: float | None = None
    below: float | None = None

    def record_type(self) -> type[Record]:
        plain, ahead = (AlarmRecord, FullRecord) if self.alarms else (Record, AheadRecord)
        return cast(type[Record], ahead if self.horizon else plain)

    def row_lags(self) -> list[int]:
        return [lag for lag in self.lags if isinstance(lag, int)]

    def forecasting(self) -> Settings | None:
        """The settings of each key's forecaster. It takes the two shortest seasons."""
        if self.horizon is None:
            return None
        seasons = list(map(shown_duration, self.seasons[:2])) or None
        return make_settings(self.horizon, self.every, seasons, self.tz, self.bounds)

    def named_features(self) -> list[str] | None:
        """None if every other numeric column is one."""
        if self.features is None and not self.lags:
            return None
        return list(dict.fromkeys([*(self.features or ()), *self.categories]))

    def needing_time(self, model: Any) -> str | None:
        """The first argument that goes by each row's time."""
        timed: dict[str, Any] = {"seasons": self.seasons, "hold": self.hold, "dedupe": self.dedupe}
        timed |= {"lags": len(self.row_lags()) < len(self.lags), "every": self.every}
        timed |= {"horizon": isinstance(self.horizon, str)}
        timed |= model._timed_params()
        return next((name for name, given in timed.items() if given), None)

    def selection(self, model: Any) -> Selection:
        drift = getattr(model, "drift", None)
        derived = [INTERCEPT, *self.feature_spec().derived_names()]
        return Selection(
            self.target,
            self.named_features(),
            self.categories,
            self.key,
            self.time,
            self.time_format,
            self.missing,
            self.decimal,
            self.needing_time(model),
            joined=bool(self.hold),
            drifting=[str(n) for n in drift if n not in derived] if isinstance(drift, dict) else (),
        )

    def feature_spec(self) -> FeatureSpec:
        by_features = self.named_features() is not None
        return FeatureSpec(
            self.target,
            self.row_lags(),
            self.seasons,
            self.hold,
            self.dedupe,
            by_features,
            self.max_categories,
            [duration("lags", lag) for lag in self.lags if isinstance(lag, str)],
            counts_gaps=self.horizon is not None,
        )

    def shown(self, argument: str) -> list[str]:
        """One of the `COLUMN_ARGUMENTS`, as a list of texts."""
        values = [self.target] if argument == "target" else getattr(self, argument) or ()
        return [f"{value:.15g}s" if argument == "seasons" else str(value) for value in values]

    def difference(self, other: Spec) -> str | None:
        """The first of the `COLUMN_ARGUMENTS` in which they differ."""
        for argument in COLUMN_ARGUMENTS:
            gather = list if argument == "key" else set  # only a key's parts have an order
            if gather(map(normal, self.shown(argument))) != gather(
                map(normal, other.shown(argument))
            ):
                return argument
        return None


def _size(argument: str, value: Any) -> int:
    size = amount(value.lower() if isinstance(value, str) else value, _BYTES)
    if not _BYTES["mb"] <= size < 1e18:
        raise SpecError(argument, f"takes a size of 1MB or more, such as 4GB; got {value!r}")
    return int(size)


def _name(argument: str, value: Any) -> str:
    is_name = isinstance(value, str | numbers.Integral) and not isinstance(value, bool)
    if not is_name or not str(value).strip():
        raise SpecError(argument, f"needs the name of a column; got {value!r}")
    return str(value)


def _whole(most: float, wanted: str) -> Callable[[str, Any], int]:
    def check(argument: str, value: Any) -> int:
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not is_whole or not 1 <= value <= most:
            raise SpecError(argument, f"must be {wanted}; got {value!r}")
        return int(value)

    return check


def chance(argument: str, value: Any, example: float = 0.95) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise SpecError(argument, f"must lie between 0 and 1, such as {example}; got {value!r}")
    return float(value)


def _time_format(argument: str, value: Any) -> str:
    if not isinstance(value, str) or not is_format(value):
        raise SpecError(
            argument,
            "is dmy, mdy or ymd; s, ms, us or ns for Unix time; excel; "
            f"or a format such as '%d.%m.%Y %H:%M'. Got {value!r}",
        )
    return value


def _decimal(argument: str, value: Any) -> str:
    if value not in (".", ","):
        raise SpecError(argument, f"is '.' or ','; got {value!r}")
    return str(value)


def _each(check: Callable[[str, Any], Any], ordered: bool = False) -> Callable[[str, Any], Any]:
    """For one value or several. Repeats count once."""

    def check_each(argument: str, values: Any) -> tuple[Any, ...]:
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        checked = dict.fromkeys(check(argument, v) for v in (values if several else [values]))
        return tuple(sorted(checked) if ordered else checked)

    return check_each


def _switch(argument: str, value: Any) -> bool:
    if value not in (True, False):
        raise SpecError(argument, f"is True or False; got {value!r}")
    return bool(value)


def _limit(argument: str, value: Any) -> float:
    if not is_real(value) or not abs(value) <= 1e150:
        raise SpecError(argument, f"must be a finite number; got {value!r}")
    return float(value)


def _lags(argument: str, values: Any) -> tuple[int | str, ...]:
    lags = _each(partial(steps_or_time, most=MAX_LAG, unit="rows"))(argument, values)
    return tuple(sorted(lags, key=lambda lag: (isinstance(lag, str), duration(argument, lag))))


_RULES: dict[str, Callable[[str, Any], Any]] = {
    "target": _name,
    "features": _each(_name),
    "categories": _each(_name),
    "lags": _lags,
    "seasons": _each(duration, ordered=True),
    "time": _each(_name),
    "key": _each(_name),
    "level": chance,
    "alarm_rate": partial(chance, example=0.001),
    "time_format": _time_format,
    "missing": _each(lambda _, value: label(value)),
    "decimal": _decimal,
    "hold": duration,
    "dedupe": duration,
    "max_keys": _whole(math.inf, "a whole number, 1 or more"),
    "max_categories": _whole(math.inf, "a whole number, 1 or more"),
    "max_memory": _size,
    "tz": zone_name,
    "bounds": value_range,
    "horizon": partial(steps_or_time, most=LONGEST_HORIZON),
    "every": duration,
    "alarms": _switch,
    "event_rate": event_rate_of,
    "above": _limit,
    "below": _limit,
}


def make_spec(target: Any, **arguments: Any) -> Spec:
    """An argument that is None has its default."""
    if unknown := arguments.keys() - _RULES.keys():
        raise TypeError(f"a monitor has no argument {min(unknown)!r}")
    given = {name: value for name, value in arguments.items() if value is not None}
    if given.keys() & {"above", "below"}:
        given["alarms"] = True
    spec = Spec(_name("target", target), **{k: _RULES[k](k, v) for k, v in given.items()})
    for argument in "features", "categories", "time", "key":
        if spec.target in (getattr(spec, argument) or ()):
            raise SpecError(argument, f"has the target, {spec.target!r}: a column is named twice")
    if spec.every and not spec.horizon:
        raise SpecError("every", "is the step of a forecast, so it needs a horizon")
    if spec.above is not None and spec.below is not None and spec.below >= spec.above:
        raise SpecError(
            "below", f"is {spec.below:g}, which is not under the upper limit, {spec.above:g}"
        )
    spec.forecasting()
    return spec
