"""From flags and a saved state to a pipeline."""

from __future__ import annotations

from itertools import combinations
from pathlib import Path

from .._errors import UsageError
from ..io.formats.reader import Hints
from ..io.sinks.opening import SinkSpec, open_sinks
from ..io.sources.base import Notify
from ..io.sources.opening import SourceSpec, open_source
from ..monitor import stored
from ..monitor.spec import Spec
from ..runner.controls import Controls
from ..runner.job import Watch
from ..runner.resuming import open_monitor
from ..runner.runner import Pipeline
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
    core = open_monitor(saved, spec, options.model, options.exact_params())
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
    watch = Watch(core, sinks, state, notify)
    return Pipeline(source, hints_of(spec, options), [watch], controls, options.save_every, notify)


def hints_of(spec: Spec, options: RowOptions) -> Hints:
    columns = [name.strip() for name in options.columns.split(",")] if options.columns else []
    return Hints(spec.target, options.format, columns, options.separator, options.tag)
