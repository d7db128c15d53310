"""A monitor from what a state file holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .._errors import UsageError
from .._loading import is_part
from .._types import Name
from ..checkpoint import archive
from ..checkpoint.archive import FilePath
from ..checkpoint.model import FORECASTER, Json, ModelState
from ..forecasting.series import SeriesForecaster
from ..io.formats.labels import key_identity, key_text
from ..io.formats.names import listed, matches
from ..io.formats.schema import Schema
from ..regression.estimator import Estimator
from ._loop import Series
from .changes import check_parts, grown_schema, other_columns
from .core import MonitorCore
from .features.builder import History
from .records import Scores
from .spec import Spec, make_spec

_NO_COUNTS = dict.fromkeys(["learned", "anomalies", "scored", "covered", "absolute_error"], 0)
_UNSCORED = dict.fromkeys(["scored", "covered", "absolute_error"], 0)


class Saved(NamedTuple):
    """A state file's contents. Its models may have been saved alone, with no monitor."""

    name: str
    version: int
    models: dict[Name, Any]
    monitor: Json | None
    run: Json | None
    parts: Sequence[tuple[Name, ModelState]] = ()  # the keys' forecasters and detectors

    def spec(self) -> Spec | None:
        with archive.blaming(self.name):
            return make_spec(**self.monitor["spec"]) if self.monitor else None

    def template(self) -> Any:
        """An empty model like those that it holds, or None."""
        if not (stored := (self.monitor or {}).get("model")):
            return next((model.clone() for model in self.models.values()), None)
        with archive.blaming(self.name):
            empty = ModelState(stored["kind"], stored["params"], [], {}, np.empty(0))
            return Estimator._from_state(empty)

    def has_learned(self) -> bool:
        """If not, it was saved at the start of a run, and ties the next one to nothing."""
        return not (self.monitor or {}).get("untrained")


def read(path: FilePath, data: bytes | None = None) -> Saved:
    with archive.reading(path, data) as contents:
        models, parts = {}, []
        previous: tuple[ModelState, Estimator] | None = None
        for key, state in contents.models:
            if is_part(state):
                parts.append((key, state))
            elif previous and _is_alike(state, previous[0]):
                models[key] = previous[1]._twin(state)
            else:
                models[key] = Estimator._from_state(state)
                previous = (state, models[key]) if models[key]._stores_as(state) else None
    return Saved(str(path), contents.version, models, contents.monitor, contents.run, parts)


def _is_alike(state: ModelState, other: ModelState) -> bool:
    is_same_shape = state.fields is other.fields and len(state.names) == len(other.names)
    return is_same_shape and state[:2] == other[:2]


def restore(saved: Saved, template: Estimator, spec: Spec, may_grow: bool = False) -> MonitorCore:
    """Carry on under this spec, whose columns must be those that the models know or, if it
    `may_grow`, include them."""
    former, monitor = saved.spec(), saved.monitor or {}
    if saved.parts and not former:
        raise UsageError(
            f"{saved.name} holds a {saved.parts[0][1].kind} alone; open it with streamblr.load"
        )
    if former:
        with archive.blaming(saved.name):
            schema = msgspec.convert(monitor["schema"], Schema)
        if (argument := former.difference(spec)) and not may_grow:
            raise other_columns(saved.name, former, spec, argument)
        if argument:
            schema = grown_schema(saved.name, former, spec, schema, saved.models.values())
        check_parts(saved.name, {state.kind for _, state in saved.parts}, former, spec)
    models = {key_text(key): model for key, model in saved.models.items()}
    if len(models) < len(saved.models):
        raise ValueError(f"{saved.name} has keys that are the same as text, like 1 and '1'")
    if not former:
        schema = _adopt(saved, spec)
    with archive.blaming(saved.name):
        core = MonitorCore(spec, template, schema)
        core.run, core.inherited = saved.run, saved.has_learned()
        core.time_unknown = monitor.get("time_unknown", False) and not spec.time
        core.reader.text_cells = dict(monitor.get("text_cells", {}))
        # Coverage at one level says nothing of another.
        reset = _UNSCORED if former and former.level != spec.level else {}
        core.scores = msgspec.convert(monitor.get("scores", {}) | reset, Scores)
        core.last_row = int(np.int64(monitor.get("last_row", core.scores.rows)))
        described = {own["key"]: own for own in monitor.get("series", ())}
        for key in dict.fromkeys([*described, *models]):
            core.fleet.add(_series(key, models[key], described.get(key, {}), spec, reset))
        for name, state in saved.parts:
            _restore_part(core, core.fleet.series[key_text(name)], state)
        if core.alarms:
            core.alarms.load(monitor.get("alarms", {}))
        for own in monitor.get("candidates", ()):
            series = _series(own["key"], template, own, spec, reset)
            core.fleet.candidates[series.text and key_identity(series.text)] = series
    return core


def _restore_part(core: MonitorCore, series: Series, state: ModelState) -> None:
    if state.kind == FORECASTER:
        series.forecaster = own = SeriesForecaster.from_state(state)
        own.settings = own.settings._replace(bounds=core.spec.bounds)
    elif core.alarms:
        series.detector, series.last_time = core.alarms.new_detector(), state.params["last_time"]
        series.detector._restore(list(state.names), state.arrays())
    core.fleet.resize(series)


def _series(key: str | None, model: Estimator, saved: Json, spec: Spec, reset: Json) -> Series:
    is_clear = len(spec.key) < 2 or (key or "").count("/") < len(spec.key)
    text = saved.get("text") or (key if is_clear else None)
    series = Series(key, text, model, History(spec.feature_spec()))
    series.history.load(saved)
    series.counts = _NO_COUNTS | saved.get("counts", {}) | reset
    return series


def _adopt(saved: Saved, spec: Spec) -> Schema:
    """Carry on with models that were saved alone: their feature names are the columns."""
    if (list(saved.models) == [None]) == bool(spec.key):
        has = "a single model, so leave out --key" if spec.key else "keys: give --key"
        raise UsageError(f"{saved.name} has {has}")
    names = list(dict.fromkeys(name for own in saved.models.values() for name in own._names()))
    if not names:
        return Schema()
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"{saved.name} has features that are not named by text, so no column fits")
    derived = spec.feature_spec().derived_names()
    columns = [name for name in names if name not in derived]
    wanted = columns if (named := spec.named_features()) is None else named
    fits = len(wanted) == len(columns) and all(matches(name, columns) for name in wanted)
    if not (fits and set(derived) <= set(names)):
        raise UsageError(
            f"{saved.name} was made with other columns: its features are {listed(names)}, "
            f"but these flags give {listed([*wanted, *derived])}"
        )
    return Schema(tuple(columns), dict.fromkeys(columns, False))


def start_over(saved: Saved, spec: Spec, template: Estimator) -> MonitorCore:
    """Under any spec, in place of a monitor that has learned nothing. Rows count on."""
    core = MonitorCore(spec, template)
    core.run, core.last_row = saved.run, (saved.monitor or {}).get("last_row", 0)
    return core
