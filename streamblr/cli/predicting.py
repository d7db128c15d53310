"""`streamblr predict`: a saved model applied to rows, which changes nothing."""

from __future__ import annotations

from pathlib import Path

import msgspec

from .._errors import UsageError
from ..io.sinks.opening import SinkSpec, open_sinks
from ..io.sources.opening import SourceSpec, open_source
from ..monitor import stored
from ..monitor.core import MonitorCore
from ..monitor.records import commonest_reasons
from ..monitor.spec import make_spec
from ..runner.controls import Controls
from ..runner.job import Watch
from ..runner.runner import Pipeline
from .options import PredictOptions
from .report import say, summary
from .running import check_source, stopping_on_signals
from .setup import hints_of, refuse_overwriting

_ONE_ROW_ONLY = dict.fromkeys(["horizon", "every", "alarms", "above", "below"])
_NO_TARGET = "(no target)"


def predict_source(state: Path, source: str, options: PredictOptions) -> None:
    options.check()
    file = check_source(source, "predict")
    refuse_overwriting({"STATE": state, "SOURCE": file, "--output": options.output})
    core = _frozen(state, options)
    spec, controls = core.spec, Controls()
    # A header is known by a column's name, and these rows need have no target.
    first, *others = [*(core.inference.schema.features or ()), *spec.time, spec.target]
    hints = hints_of(spec, options)._replace(target=first, others=others)
    sink_spec = SinkSpec(options.output, not options.output, bool(spec.time))
    watch = Watch(core, open_sinks(sink_spec, None, {}, lambda: controls.stopped, say), None, say)
    source_spec = SourceSpec(source, options.follow, options.baud, options.encoding)
    pipeline = Pipeline(
        open_source(source_spec, None, {}, say), hints, [watch], controls, notify=say
    )
    with stopping_on_signals(controls):
        pipeline.run()
    if pipeline.reader_left:
        return
    for line in summary(core.scores, spec.level, False):
        say(line)
    if not core.scores.predicted and not controls.stopped:
        reasons = (watch.first_reasons.get(kind) for kind, _ in commonest_reasons(core.scores))
        raise ValueError(f"nothing was predicted: {next(reasons, 'there is no row')}")


def _frozen(state: Path, options: PredictOptions) -> MonitorCore:
    saved = stored.read(state)._replace(parts=())
    if not (saved.models and saved.has_learned()):
        raise UsageError(f"{state} holds no regression that has learned anything")
    former, asked = saved.spec(), options.given_arguments()
    kept = msgspec.structs.asdict(former) if former else {"target": _NO_TARGET}
    spec, template = make_spec(**kept | _ONE_ROW_ONLY | asked), saved.template()
    if template._kind == "adaptive":
        say(
            "the adaptive model takes each row for the one after its last; "
            "for a fit that lasts, learn with --model exact"
        )
    if spec.lags:
        say(f"the model has lags, so it needs the earlier rows' {spec.target}")
    core = stored.restore(saved, template, spec)
    core.freeze()
    return core
