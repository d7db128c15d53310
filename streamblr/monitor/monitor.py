"""The public `Monitor`: Python's rows and frames in, records out."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from typing import Any, Self, TypeAlias

import msgspec

from .._errors import SpecError
from .._loading import Model, ModelsByKey, is_part
from ..checkpoint.archive import FilePath
from ..checkpoint.model import VERSION, Json, check_version
from ..checkpoint.pickles import from_pickle, to_pickle
from ..detection.events import Event
from ..forecasting.forecast import Forecast
from ..forecasting.times import dates_of
from ..io.formats.block import BLOCK_ROWS, Block, Messages
from ..io.formats.frames import read_frame, write_frame
from ..io.formats.json_rows import flatten
from ..regression.adaptive import AdaptiveRegression
from ..regression.estimator import Estimator
from ..time.durations import Bounds
from . import stored
from .columns import record_columns
from .core import MonitorCore
from .records import Record, Scores
from .snapshot import Snapshot
from .spec import make_spec

_Names: TypeAlias = str | Iterable[str] | None
_Duration: TypeAlias = str | float | timedelta
_Span: TypeAlias = int | str | timedelta


class Monitor:
    """Forecasts each row, scores it, then learns it, with one model for each key.

    Parameters
    ----------
    target
        The column to forecast.
    features, categories
        Columns to forecast from. Text is a category, and so are the numbers in `categories`.
        With no `features` or `lags`, every other numeric column is one.
    lags
        Use the target this many rows earlier, or this long before, such as "1d".
    seasons
        Cycles to model, such as "1d".
    time, key
        The column or columns of each row's time, and of the device that it is from.
    level, alarm_rate
        The interval's probability, and the share of ordinary rows flagged as anomalies.
    horizon, every
        Also forecast this many steps, or this long, ahead; and the length of a step.
    alarms, event_rate, above, below
        Raise events; false ones for each ordinary row; and limits, which imply `alarms`.
    tz, bounds
        The zone whose clock the seasons follow; the least and the greatest possible value.
    model
        An estimator to clone for each key; `AdaptiveRegression()` by default.

    The others are the flags of `streamblr run` of the same names.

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
    """

    def __init__(
        self,
        target: str,
        *,
        features: _Names = None,
        categories: _Names = None,
        lags: _Span | Iterable[_Span] | None = None,
        seasons: _Duration | Iterable[_Duration] | None = None,
        time: _Names = None,
        key: _Names = None,
        level: float = 0.95,
        alarm_rate: float = 0.001,
        model: Model | None = None,
        tz: str | tzinfo | None = None,
        bounds: Bounds | None = None,
        horizon: _Span | None = None,
        every: _Duration | None = None,
        alarms: bool = False,
        event_rate: float = 1e-4,
        above: float | None = None,
        below: float | None = None,
        time_format: str | None = None,
        missing: str | float | Iterable[str | float] | None = None,
        decimal: str | None = None,
        hold: _Duration | None = None,
        dedupe: _Duration | None = None,
        max_keys: int = 20_000,
        max_categories: int = 100,
        max_memory: int | str = "1GB",
    ) -> None:
        arguments = {
            name: value for name, value in locals().items() if name not in ("self", "model")
        }
        spec = make_spec(**arguments)
        model = AdaptiveRegression() if model is None else model
        if not isinstance(model, Estimator):
            raise TypeError(
                "model must be one of streamblr's estimators, such as AdaptiveRegression(); "
                f"got {model!r}"
            )
        if not spec.time and (argument := spec.needing_time(model)):
            raise SpecError(argument, "needs each row's time; name its column with time=")
        self._use(MonitorCore(spec, model.clone()))

    def _use(self, core: MonitorCore) -> None:
        self._core, self._lock = core, threading.RLock()

    @classmethod
    def _of(cls, core: MonitorCore) -> Self:
        monitor = cls.__new__(cls)
        monitor._use(core)
        return monitor

    def step(self, row: Mapping[str, Any]) -> Record:
        """The record of one row. A row with no target gets a forecast, and teaches nothing."""
        block = Messages.of([_cells(row)])
        with self._lock:
            self._study(block)
            return self._core.handle(block).records()[0]

    def process(self, frame: Any) -> Any:
        """A frame of records, one for each row, in the same library and with the same index."""
        like, table = read_frame(frame)
        with self._lock:
            if table.size:
                self._study(table)
            starts = range(0, table.size, BLOCK_ROWS)
            parts = [self._core.handle(table.part(start, start + BLOCK_ROWS)) for start in starts]
        return write_frame(like, record_columns(parts, self._core.spec))

    def forecast(self, key: Any = None, future: Any = None) -> Forecast:
        """The horizon after this key's latest reading.

        `future` has the features to come, as a frame or as mappings: rows with their times, or
        one row for each step. Without it, the forecast uses none.
        """
        blocks: list[Block] | None = None
        if hasattr(future, "columns"):
            time = self._core.spec.time
            if dates_of(future) is not None and len(time) == 1 and time[0] not in future.columns:
                future = future.assign(**{time[0]: future.index})
            blocks = [read_frame(future)[1]]
        elif future is not None:
            blocks = [Messages.of(list(map(_cells, future)))]
        with self._lock:
            return self._core.forecast(key, blocks)

    def _study(self, block: Block) -> None:
        if self._core.time_unknown:
            raise ValueError(
                "this state is from a release that did not save how rows are timed; give the "
                "run's flags again, as in Monitor.load(path, time='time', hold='5m')"
            )
        self._core.study(block)

    @property
    def models(self) -> ModelsByKey:
        """Each key's model. Without `key`, the one model's key is None."""
        with self._lock:
            fleet = self._core.fleet
            return ModelsByKey({key: fleet.model_of(own) for key, own in fleet.series.items()})

    @property
    def events(self) -> list[Event]:
        """A snapshot of the latest 10,000 events, oldest first. An open one has no `end`."""
        with self._lock:
            if not (alarms := self._core.alarms):
                return []
            alarms.still_open()
            return list(map(msgspec.structs.replace, alarms.latest()))

    @property
    def scores(self) -> Scores:
        """A snapshot of the counts of rows, and of how good the forecasts have been."""
        return copy.deepcopy(self._core.scores)

    def save(self, path: FilePath) -> None:
        """Write a file for `Monitor.load` or `streamblr run --state`. It is replaced atomically."""
        with self._lock:
            Snapshot(self._core).write(path)

    @classmethod
    def load(cls, path: FilePath, **changes: Any) -> Self:
        """The monitor in a state file.

        `changes` are arguments that leave the models' features as they are, such as `level`.
        For models that were saved alone, they are the whole spec.
        """
        return cls._of(_restored(stored.read(path), changes))

    def __repr__(self) -> str:
        spec, template = self._core.spec, self._core.fleet.template
        plain = type(spec)(spec.target)
        given = msgspec.structs.asdict(spec).items()
        shown = [f"{name}={value!r}" for name, value in given if value != getattr(plain, name)]
        return f"Monitor({', '.join([repr(spec.target), *shown])}, model={type(template).__name__})"

    def __getstate__(self) -> Json:
        with self._lock:
            snapshot = Snapshot(self._core)
            monitor, run = snapshot.monitor, snapshot.run
            parts = [(key, to_pickle(own)) for key, own in snapshot.states() if is_part(own)]
            state = {"version": VERSION, "models": self.models, "monitor": monitor, "run": run}
            return state | {"parts": parts}

    def __setstate__(self, state: Json) -> None:
        version = check_version(state.get("version"), "this pickle")
        parts = [(key, from_pickle(part)) for key, part in state.get("parts", ())]
        saved = stored.Saved(
            "this pickle", version, state["models"], state["monitor"], state["run"], parts
        )
        self._use(_restored(saved, {}))


def _cells(row: Mapping[str, Any]) -> Any:
    if not hasattr(row, "items"):
        raise TypeError(f"a row maps column names to values; got {type(row).__name__}")
    return flatten({name if type(name) is str else str(name): cell for name, cell in row.items()})


def _restored(saved: stored.Saved, changes: Json) -> MonitorCore:
    former = saved.spec()
    if former is None and "target" not in changes:
        raise ValueError(
            f"{saved.name} holds models with no monitor; say what they forecast, "
            "as in Monitor.load(path, target='power'), or open it with streamblr.load"
        )
    spec = make_spec(**(msgspec.structs.asdict(former) if former else {}) | changes)
    return stored.restore(saved, saved.template() or AdaptiveRegression(), spec)
