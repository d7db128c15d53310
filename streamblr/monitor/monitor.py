"""The monitor, as users call it. The work is its engine's."""

import inspect
from collections.abc import Mapping
from contextlib import closing
from typing import Any, Self

from msgspec.structs import replace

from .._errors import OptionError, Phrase
from .._log import log
from .._types import FilePath, Json
from ..checkpoint import archive
from ..checkpoint.migrations.version2 import pickled_monitor
from ..checkpoint.model import TABULAR
from ..checkpoint.saveable import ModelsByKey
from ..checkpoint.states import Scores
from ..config.monitor import MonitorConfig
from ..forecasting.backtesting import Backtest
from ..forecasting.forecast import Forecast
from ..io.records import Record
from ..regression import MultiTargetRegression
from ..regression.estimator import Estimator
from .changes import fitted
from .engine import Engine
from .events import MOST_EVENTS, Events
from .frames import forecast_frame


class Monitor:
    """Forecasts each row, scores it, then learns it, with one model for each key.

    Where it takes a list, one value will do. A span of time is text such as "5m", a timedelta, or
    seconds. A wrong argument raises `ValueError`. A monitor pickles, and threads may share it.

    Examples
    --------
    >>> monitor = Monitor("power", features=["load"], key="pump")
    >>> for load in range(40):
    ...     record = monitor.step({"pump": "a", "load": load % 5, "power": 3 * (load % 5)})
    >>> record = monitor.step({"pump": "a", "load": 2})
    >>> record.status, round(record.mean, 1)
    ('predicted', 6.0)
    >>> monitor.step({"pump": "a", "load": "jam", "power": 1}).reason
    "load is not a number: 'jam'"

    Parameters
    ----------
    model
        An estimator to clone for each key; `AdaptiveRegression()` by default. For several
        targets, a `MultiTargetRegression` forecasts them from the features.
    future
        The features to come, as for `expect`.
    """

    def __init__(
        self, target: Any = None, *, model: Any = None, future: Any = None, **options: Any
    ) -> None:
        config = MonitorConfig.of(_known(options) | {"target": target})
        if config.is_machine != isinstance(model, MultiTargetRegression) and model is not None:
            raise TypeError(
                "several targets need a MultiTargetRegression, and one target needs another model"
            )
        is_tabular = getattr(model, "_kind", None) == TABULAR
        if not (is_tabular or isinstance(model, Estimator | MultiTargetRegression | None)):
            raise TypeError(
                "model must be one of streamblr's estimators, such as AdaptiveRegression(); "
                f"got {model!r}"
            )
        self._engine = Engine.empty(config, None if model is None else model.clone())
        if future is not None:
            self.expect(future)

    @classmethod
    def _over(cls, engine: Engine) -> Self:
        monitor = cls.__new__(cls)
        monitor._engine = engine
        return monitor

    def step(self, row: Mapping[str, Any]) -> Record:
        """The `Record` of one row. A row with no target gets a forecast, and teaches nothing."""
        return self._engine.step(row)

    def process(self, frame: Any) -> Any:
        """A frame of records, one for each row, in the same library and with the same index.
        Times and keys are as they came. With no `time`, a `DatetimeIndex` gives the times."""
        return self._engine.process(frame)

    def forecast(self, key: Any = None, future: Any = None) -> Forecast:
        """The `Forecast` of the horizon after this key's latest reading.

        `future` has the features to come: rows with their times, or one row for each step. Without
        it, the forecast uses those given to `expect`.
        """
        return self._engine.forecast(key, self._engine.future_rows(future))

    def forecast_frame(self, level: Any = 0.95, future: Any = None) -> Any:
        """Every key's forecast in one long frame: key, time, mean, lower and upper. A key that has
        too few readings for one is left out. Levels such as `[0.8, 0.95]` give `lower_80`,
        `upper_80`, `lower_95` and `upper_95`."""
        made, errors = self._engine.forecasts(self._engine.future_rows(future))
        for key, error in errors.items():
            log.info(Phrase("no forecast for {}: {}", key, error))
        return forecast_frame(made, level, self._engine.frames)

    def _backtest(self, frame: Any, origins: int) -> Backtest:
        """Of a fresh copy. A key with too few readings is left out."""
        if not self._engine.config.horizon:
            raise OptionError("horizon", "was not given, so there is no forecast to test")
        config = self._engine.config
        if config.named_features is None:  # a column that nobody named is not known in advance
            config = replace(config, features=())
        engine, trials, errors = Engine.empty(config, sorts=True), [], []
        engine.process(frame)
        for key in engine.keys(None):
            try:
                found = engine.backtest(key, origins)._trials
            except OptionError:
                raise
            except ValueError as error:
                log.info(Phrase("no backtest for {}: {}", key, error))
                errors.append(error)
            else:
                trials += [trial._replace(key=engine.frames.key_of(key)) for trial in found]
        if not trials:
            raise errors[0] if errors else ValueError("the frame has no readings")
        return Backtest(trials, engine.frames.library)

    def expect(self, future: Any) -> None:
        """Keep these future features for later records, alarms and forecasts. They are rows with
        times, as a frame or as mappings. A later row replaces one with the same time and key."""
        self._engine.expect(self._engine.future_rows(future) or [], keeps=True)

    @property
    def models(self) -> ModelsByKey:
        """Each key's live model, as a `ModelsByKey`. With no `key`, the one model is under None."""
        return self._engine.models()

    @property
    def events(self) -> Events:
        """A list of the latest 10,000 `Event`s, oldest first. It also has `to_frame()`."""
        engine = self._engine
        zone = engine.config.tz or engine.summary().schema.zone
        return Events(engine.events()[-MOST_EVENTS:], zone, engine.frames)

    @property
    def scores(self) -> Scores:
        """Counts of `rows`, `learned`, `predicted`, `anomalies` and `headings`; `skipped` by
        reason; `events` by cause; `mean_error` and `coverage`."""
        return self._engine.summary().scores

    def save(self, path: FilePath) -> None:
        """Write a file for `Monitor.load` or `streamblr run --state`. It is replaced atomically."""
        with closing(self._engine.snapshot()) as snapshot:
            archive.write(path, snapshot, snapshot.monitor, self._engine.position)

    @classmethod
    def load(cls, path: FilePath, **changes: Any) -> Self:
        """The monitor in a state file.

        `changes` are arguments that leave the features as they are, such as `level`. For a file of
        models alone, give all the monitor's arguments.
        """
        saved = archive.read(path)
        if not saved.monitor and "target" not in changes:
            raise ValueError(
                f"{saved.name} holds models with no monitor; say what they forecast, "
                "as in Monitor.load(path, target='power'), or open it with streamblr.load"
            )
        former = saved.monitor.config if saved.monitor else MonitorConfig()
        return cls._over(Engine(fitted(saved, former.changed(_known(changes)))))

    def __repr__(self) -> str:
        config = self._engine.config
        given = config.differences(MonitorConfig(config.target))
        shown = [repr(config.target), *(f"{name}={getattr(config, name)!r}" for name in given)]
        return f"Monitor({', '.join(shown)}, model={type(self._engine.template).__name__})"

    def _repr_html_(self) -> str:
        from ..pages.rendering import render

        summary = self._engine.summary()
        scores = summary.scores
        figures: Json = {name: getattr(scores, name) for name in ("rows", "learned", "anomalies")}
        figures |= {"skipped": sum(scores.skipped.values()), "keys": summary.keys}
        if scores.scored:
            figures |= {"mean error": scores.mean_error, "coverage": f"{scores.coverage:.1%}"}
        tables = [(figures, [figures.values()]), self.events._table()]
        return render("notebook.html", title=repr(self), tables=tables)

    def __getstate__(self) -> bytes:
        return archive.to_bytes(self._engine.checkpoint())

    def __setstate__(self, state: bytes | Json) -> None:
        if isinstance(state, bytes):
            saved = archive.read("this pickle", state)
        else:
            saved = archive.from_header(pickled_monitor(state), "this pickle")
        self._engine = Engine(saved)


def _known(options: dict[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - MonitorConfig.declared.keys():
        raise TypeError(f"a monitor has no argument {min(unknown)!r}")
    return options


def _describe_options() -> None:
    """In the signature and the docstring, from their declarations."""
    _, target, model, future, _ = inspect.signature(Monitor.__init__).parameters.values()
    parameters = [target, model, future]
    helps = []
    for name, option in MonitorConfig.declared.items():
        helps.append(f"\n{name}\n    {Phrase(option.help)}")
        if name != "target":
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=option.default))
    Monitor.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    Monitor.__doc__ = inspect.cleandoc(Monitor.__doc__ or "") + "".join(helps)


_describe_options()
