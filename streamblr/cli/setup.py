"""From flags and a saved state to a pipeline."""

from __future__ import annotations

from itertools import combinations
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._parameters import FLAT
from ..adaptive import AdaptiveRegression
from ..formats.names import normal
from ..formats.reader import Hints
from ..monitor import stored
from ..monitor.core import MonitorCore
from ..monitor.spec import Spec
from ..pipeline.controls import Controls
from ..pipeline.pipeline import Pipeline
from ..pipeline.watch import Watch
from ..regression import BayesianLinearRegression
from ..sinks.opening import SinkSpec, open_sinks
from ..sources.base import Notify
from ..sources.opening import SourceSpec, open_source
from .options import RowOptions, RunOptions


def refuse_overwriting(paths: dict[str, Path | None]) -> None:
    given = [(flag, path) for flag, path in paths.items() if path is not None]
    for (flag, path), (other_flag, other) in combinations(given, 2):
        linked = path.is_file() and other.is_file() and path.samefile(other)
        if linked or (path.resolve() == other.resolve() and not path.is_char_device()):
            raise UsageError(f"{flag} and {other_flag} are the same file, {path}")


def build_pipeline(
    name: str, spec: Spec, options: RunOptions, controls: Controls, writes: bool, notify: Notify
) -> Pipeline:
    state = options.state
    saved = stored.read(state) if state and state.exists() else None
    core = _monitor(saved, spec, options)
    core.time_unknown = False  # the flags say
    position, dated = core.run or {}, bool(spec.time)
    if name.startswith(("mqtt://", "mqtts://")) and not spec.key and {"+", "#"} & set(name):
        notify("all topics feed one model; --key topic keeps one for each device")
    sink_spec = SinkSpec(
        options.output,
        writes and not options.output,
        dated,
        saved is not None,
        spec.record_type(),
        options.events,
    )
    sinks = open_sinks(sink_spec, state, position, lambda: controls.stopped, notify)
    source_spec = SourceSpec(name, options.follow, options.baud, options.encoding, dated)
    source = open_source(source_spec, state, position, notify)
    watch = Watch(core, sinks, state)
    return Pipeline(source, hints_of(spec, options), [watch], controls, options.save_every, notify)


def hints_of(spec: Spec, options: RowOptions) -> Hints:
    columns = [name.strip() for name in options.columns.split(",")] if options.columns else []
    by_topic = "topic" in map(normal, spec.key)
    return Hints(spec.target, options.format, columns, options.separator, options.tag, by_topic)


def _monitor(saved: stored.Saved | None, spec: Spec, options: RunOptions) -> MonitorCore:
    params = options.exact_params()
    kind = options.model or ("exact" if params else None)
    former = saved.template() if saved else None
    if saved and saved.parts and not saved.monitor:
        raise UsageError(f"{saved.name} holds a {saved.parts[0][1].kind} alone, with no monitor")
    if saved and former is not None:
        try:
            return stored.restore(*_under_flags(saved, former, kind, params), spec)
        except UsageError:
            if saved.has_learned():
                raise
    try:
        template = BayesianLinearRegression(**params) if kind == "exact" else AdaptiveRegression()
    except ValueError as error:
        raise UsageError(str(error)) from None
    return stored.start_over(saved, spec, template) if saved else MonitorCore(spec, template)


def _under_flags(
    saved: stored.Saved, former: Any, kind: str | None, params: dict[str, Any]
) -> tuple[stored.Saved, Any]:
    """The saved models under the flags' parameters, and an empty one for new keys."""
    if kind not in (None, former._kind):
        raise UsageError(f"{saved.name} holds the {former._kind} model, not the {kind}")
    changed = [name for name in params if getattr(former, name) != params[name]]
    changed += ["alpha"] * ("alpha" in params and former._diffuse)
    if changed and saved.run is not None:  # only history from elsewhere is converted
        value = getattr(former, changed[0])
        raise UsageError(
            f"{saved.name} was made with {changed[0]}={'flat' if value is FLAT else value}. "
            "Use the same flags, or another --state"
        )
    try:
        if changed:
            models = saved.models.items()
            clones = {key: model.clone(params, include_attributes=True) for key, model in models}
            saved = saved._replace(models=clones)
        return saved, former.clone(params)
    except ValueError as error:
        raise UsageError(str(error)) from None
