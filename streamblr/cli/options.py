"""The flags of `streamblr run`, `forecast`, `predict` and `plot`."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from .._errors import UsageError, flag_of


def _group(title: str) -> Parameter:
    group = Group.create_ordered(title)
    return Parameter(group=group, negative=(), allow_leading_hyphen=True, show_default=False)


_COLUMNS, _INPUT, _OUTPUT = _group("Columns"), _group("Input"), _group("Output and state")
_AHEAD, _ALARMS = _group("Horizon"), _group("Alarms")
_MODEL = _group("Model (all but --model choose the exact model)")


@dataclass(kw_only=True)
class RowOptions:
    """What the commands need to know of rows."""

    target: Annotated[str | None, _COLUMNS] = None
    """The column to forecast."""
    feature: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """A column to forecast from; text is a category. By default every other numeric column, unless
    run has a --lag or forecast has no --future."""
    category: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """A feature whose numbers are labels."""
    time: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """The time column, by name or by number from 1. Repeat it
    for a date and a time in separate columns."""
    time_format: Annotated[str | None, _COLUMNS] = None
    """dmy, mdy or ymd; s, ms, us or ns for Unix time; excel; or a strptime format."""
    season: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """A cycle to model, such as 1d or 1w."""
    key: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """Keep one model for each value of this column. With MQTT it can be "topic"."""
    tz: Annotated[str | None, _COLUMNS] = None
    """The zone whose clock the seasons follow, and of times that have none: Europe/Paris."""
    min: Annotated[float | None, _COLUMNS] = None
    """The target's least possible value, which no forecast or interval goes below."""
    max: Annotated[float | None, _COLUMNS] = None
    """Its greatest possible value."""

    horizon: Annotated[str | None, _AHEAD] = None
    """How far ahead to forecast: a time such as 24h, or a count of steps."""
    every: Annotated[str | None, _AHEAD] = None
    """The step, such as 1h. Readings within one are averaged. By default, the rows' own pace."""

    missing: Annotated[list[str], _INPUT] = field(default_factory=list)
    """A word or number that stands for no reading, such as -200."""
    hold: Annotated[str | None, _INPUT] = None
    """Join values that arrive apart if they are no older than this, such as 5m."""
    dedupe: Annotated[str | None, _INPUT] = None
    """Skip a reading that repeats within this time, such as 1s."""
    columns: Annotated[str | None, _INPUT] = None
    """Names for input with no header, such as time,temp,humidity."""
    format: Annotated[Literal["csv", "json", "influx", "pairs"] | None, _INPUT] = None
    """The format, if it is not recognised."""
    delimiter: Annotated[str | None, _INPUT] = None
    """The character between fields, or tab or space, if it is not recognised."""
    decimal: Annotated[Literal[".", ","] | None, _INPUT] = None
    """The decimal mark, where 1,234 could be either."""
    encoding: Annotated[str | None, _INPUT] = None
    """The text's encoding, such as cp1250, if it is not UTF-8, UTF-16 or Windows-1252."""
    tag: Annotated[str | None, _INPUT] = None
    """The field that names the items of a JSON list, if it is not recognised."""
    max_keys: Annotated[int, _INPUT] = 20_000
    """The most keys to accept (default 20000)."""
    max_categories: Annotated[int, _INPUT] = 100
    """The most categories to accept in a column, for each key (default 100)."""
    max_memory: Annotated[str, _INPUT] = "1GB"
    """The most memory for all keys' models together (default 1GB)."""

    level: Annotated[float, _OUTPUT] = 0.95
    """The interval's probability (default 0.95)."""

    def bounds(self) -> tuple[float | None, float | None] | None:
        return None if self.min is None and self.max is None else (self.min, self.max)

    def arguments(self) -> dict[str, Any]:
        """A spec's arguments, each from the flag of that name."""
        from ..monitor.spec import Spec

        flags = {name: flag_of(name)[2:].replace("-", "_") for name in Spec.__struct_fields__}
        arguments = {name: getattr(self, flag, None) for name, flag in flags.items()}
        return arguments | {"features": self.feature or None, "bounds": self.bounds()}

    def given_arguments(self) -> dict[str, Any]:
        """Those whose flags were given."""
        plain = type(self)().arguments()
        return {name: value for name, value in self.arguments().items() if value != plain[name]}

    def check(self) -> None:
        try:
            b"a".decode(self.encoding or "utf-8", "ignore")
        except LookupError:
            raise UsageError(
                f"--encoding {self.encoding} is unknown; try utf-8 or cp1252"
            ) from None
        if self.delimiter is not None and (len(self.separator or "") != 1 or self.delimiter == '"'):
            raise UsageError(f"--delimiter is one character, tab or space; got {self.delimiter!r}")

    @property
    def separator(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)


@Parameter(name="*")
@dataclass(kw_only=True)
class ForecastOptions(RowOptions):
    future: Annotated[Path | None, _AHEAD] = None
    """A file of the features to come, with their times or with a row for each step."""
    above: Annotated[float | None, _AHEAD] = None
    """Also give the chance that any step is above this."""
    below: Annotated[float | None, _AHEAD] = None
    """Also give the chance that any step is below this."""
    only: Annotated[str | None, _OUTPUT] = None
    """Forecast only this key. For a state, --key does the same."""
    output: Annotated[Path | None, _OUTPUT] = None
    """Write the forecast here: a figure for .png, .svg or .pdf, CSV for .csv, or JSON Lines."""

    def arguments(self) -> dict[str, Any]:
        """Its limits raise no events."""
        return super().arguments() | {"above": None, "below": None}

    def as_run(self) -> "RunOptions":
        return RunOptions(**{own.name: getattr(self, own.name) for own in fields(RowOptions)})


@dataclass(kw_only=True)
class FeedOptions(RowOptions):
    """For the commands that give a record for each row."""

    follow: Annotated[bool, _INPUT] = False
    """Keep reading as the file grows, through rotation."""
    baud: Annotated[int, _INPUT] = 9600
    """A serial port's speed (default 9600)."""
    output: Annotated[Path | None, _OUTPUT] = None
    """Write the records here: CSV for a .csv name, otherwise JSON Lines."""


@Parameter(name="*")
@dataclass(kw_only=True)
class PredictOptions(FeedOptions):
    horizon: Annotated[str | None, Parameter(parse=False)] = None
    every: Annotated[str | None, Parameter(parse=False)] = None


@Parameter(name="*")
@dataclass(kw_only=True)
class RunOptions(FeedOptions):
    target: Annotated[str, _COLUMNS] = field()
    """The column to forecast."""
    lag: Annotated[list[str], _COLUMNS] = field(default_factory=list)
    """Use the target this many rows earlier, or this long before, such as 1d."""

    alarm_rate: Annotated[float, _OUTPUT] = 0.001
    """The share of ordinary rows that may be flagged as anomalies (default 0.001)."""
    state: Annotated[Path | None, _OUTPUT] = None
    """Save everything here, and resume from it."""
    save_every: Annotated[float, _OUTPUT] = 30
    """Seconds between saves (default 30)."""
    speed: Annotated[float | None, _OUTPUT] = None
    """Replay at this many rows a second."""

    alarms: Annotated[bool, _ALARMS] = False
    """Raise an event for each spike, shift, drift, noise, stuck value and silence. The other
    flags here imply it."""
    events: Annotated[Path | None, _ALARMS] = None
    """Keep a line for each event here: CSV for a .csv name, otherwise JSON Lines."""
    event_rate: Annotated[float | None, _ALARMS] = None
    """False events for each ordinary row (default 0.0001)."""
    above: Annotated[float | None, _ALARMS] = None
    """Raise an event when the target is above this or, with --horizon, is likely to be."""
    below: Annotated[float | None, _ALARMS] = None
    """The same for a lower limit."""

    model: Annotated[Literal["adaptive", "exact"] | None, _MODEL] = None
    """adaptive (the default) needs no tuning; exact is the conjugate posterior."""
    alpha: Annotated[float | None, _MODEL] = None
    """Prior precision of each coefficient; with none, the fit is least squares."""
    beta: Annotated[float | None, _MODEL] = None
    """Noise precision; learned if left out."""
    no_intercept: Annotated[bool, _MODEL] = False
    """Fit no intercept."""
    solver: Annotated[Literal["factored", "sherman-morrison", "diagonal"] | None, _MODEL] = None
    """By default factored, unless there is --drift."""
    forgetting: Annotated[float | None, _MODEL] = None
    """The weight that the past keeps at each row, such as 0.99."""
    half_life: Annotated[str | None, _MODEL] = None
    """The time in which a row loses half its weight, such as 6h."""
    window: Annotated[str | None, _MODEL] = None
    """Fit exactly the latest rows: a count such as 500, or a time such as 7d."""
    drift: Annotated[list[str], _MODEL] = field(default_factory=list)
    """The coefficients' random-walk variance per row, relative to the noise; or NAME=VARIANCE
    for each that drifts."""
    drift_per: Annotated[str | None, _MODEL] = None
    """The drift is for each span of this much time, such as 1h."""
    robust: Annotated[bool, _MODEL] = False
    """Ignore spikes."""

    def arguments(self) -> dict[str, Any]:
        implied = self.events is not None or self.event_rate is not None
        return super().arguments() | {"alarms": self.alarms or implied}

    def check(self) -> None:
        """The flags that are no part of the spec."""
        for flag, value, high, wanted in [
            ("--speed", self.speed, math.inf, "be a positive number of rows a second"),
            ("--save-every", self.save_every, math.inf, "be a positive number of seconds"),
            ("--baud", self.baud, 2**31, "be positive"),
        ]:
            if value is not None and not 0 < value < high:
                raise UsageError(f"{flag} must {wanted}; got {value}")
        super().check()
        if self.model == "adaptive" and (params := self.exact_params()):
            flag = min(params).replace("intercept", "no-intercept").replace("_", "-")
            raise UsageError(f"--{flag} is an option of --model exact; the adaptive model has none")

    def _drift(self) -> float | dict[str, float] | None:
        pairs = [text.rpartition("=") for text in self.drift]
        with suppress(ValueError):
            if all(name for name, _, _ in pairs):
                return {name: float(value) for name, _, value in pairs} or None
            if len(pairs) == 1:
                return float(self.drift[0])
        raise UsageError(f"--drift takes one number, or NAME=NUMBER each time; got {self.drift}")

    def exact_params(self) -> dict[str, Any]:
        from ..monitor.spec import duration

        drift, window = self._drift(), self.window
        params = {
            "alpha": self.alpha,
            "beta": self.beta,
            "intercept": False if self.no_intercept else None,
            "solver": self.solver or ("sherman-morrison" if drift else None),
            "forgetting": self.forgetting,
            "half_life": self.half_life and duration("half_life", self.half_life),
            "window": window
            and (
                int(window) if window.isdecimal() else timedelta(seconds=duration("window", window))
            ),
            "drift": drift,
            "drift_per": self.drift_per and duration("drift_per", self.drift_per),
            "robust": self.robust or None,
        }
        return {name: value for name, value in params.items() if value is not None}


@Parameter(name="*", negative=(), allow_leading_hyphen=True, show_default=False)
@dataclass(kw_only=True)
class PlotOptions:
    output: Path
    """The figure: .png, .svg or .pdf."""
    key: list[str] = field(default_factory=list)
    """Draw this key. Repeat it for a panel each. By default, the first six."""
    since: str | None = None
    """Draw from this time on, such as 2026-03-01 or 2026-03-01T06:00; or from this row."""
    until: str | None = None
    """Draw up to this time or row. A date takes in its whole day."""
    events: Path | None = None
    """A file from run --events. Without it, events are drawn as the records show them."""
    title: str | None = None
    """By default, the name of the records' file."""
    xlabel: str | None = None
    """By default, time with its zone, or row."""
    ylabel: str = "value"
    """The target's name and unit."""
