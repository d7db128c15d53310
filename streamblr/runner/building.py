"""From a job's config and its saved state to a job that can run."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from .._errors import Phrase, UsageError, Wording
from .._loading import model_from
from .._log import log
from ..checkpoint import archive
from ..checkpoint.files import RECEIPT, journal_folder
from ..checkpoint.model import MODEL, TABULAR, ModelState
from ..checkpoint.position import Position
from ..checkpoint.states import Checkpoint
from ..config.job import JobConfig, ModelConfig
from ..io.sinks.base import Sink
from ..io.sinks.events import EventFile
from ..io.sinks.file import RecordFile
from ..io.sinks.stdout import StandardOutput
from ..io.sources.opening import open_source
from ..monitor.changes import fitted
from ..monitor.engine import Engine, empty_checkpoint
from ..regression.estimator import Estimator
from ..regression.parameters import FLAT, in_seconds
from ..regression.threads import thread_count
from ..time.durations import shown_duration
from .controls import Controls
from .job import Job
from .runner import Runner

_LONG_BYTES = 10_000_000


def build_job(
    config: JobConfig,
    wording: Wording,
    engine: Engine | None = None,
    stdout_until: Callable[[], bool] | None = None,
    may_grow: bool = False,
) -> Job:
    """Build a job, which writes nothing until it is opened.

    Without an `engine`, the job resumes from its state file or starts afresh. With `may_grow`, the
    config may have more features than the state. With `stdout_until`, records also go to stdout;
    that function says when to stop waiting for the reader.
    """
    state, columns = config.state, config.monitor
    saved = archive.read(state) if state and state.exists() else None
    position = (saved and saved.position) or Position()
    engine = engine or Engine(_carried_on(saved, config, may_grow))
    sinks: list[Sink] = []
    if config.output:
        kind = None if columns.all else engine.record_type
        sinks.append(
            RecordFile(config.output, position.output if saved else None, bool(columns.time), kind)
        )
    if config.events:
        sinks.append(EventFile(config.events, position.events if saved else None))
    if stdout_until:
        receipt = journal_folder(state) / RECEIPT if state else None
        if receipt and not saved:  # its rows were another state's
            receipt.unlink(missing_ok=True)
        sinks.append(StandardOutput(position.unsent, stdout_until, receipt))
    return Job(config, engine, sinks, position, wording)


def build_runner(job: Job, controls: Controls, anchors: Sequence[str] = ()) -> Runner:
    """For a job with a source of its own."""
    config, name = job.config, job.config.input.source
    if (
        name.startswith(("mqtt://", "mqtts://"))
        and not config.monitor.key
        and {"+", "#"} & set(name)
    ):
        log.info(Phrase("all topics feed one model; {key:topic} keeps one for each device"))
    if _is_long_and_hurried(config) and thread_count() > 1:
        for sink in job.sinks:
            sink.expect_many()
    source = open_source(config.input, config.state, job.position, job.purpose())
    return Runner(source, [job], controls, config.save_every, anchors=anchors)


def _is_long_and_hurried(config: JobConfig) -> bool:
    paths = config.input.source, *config.input.others
    size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    return size >= _LONG_BYTES and not (config.speed or config.input.follow)


def new_model(config: ModelConfig) -> Any:
    if config.kind == TABULAR:
        from ..tabular.regression import TabularRegression

        return TabularRegression()
    try:
        make: Callable[..., Estimator] = Estimator._classes[config.kind or "adaptive"]
        return make(**config.params)
    except ValueError as error:
        raise UsageError(*error.args) from None


def _carried_on(saved: Checkpoint | None, config: JobConfig, may_grow: bool) -> Checkpoint:
    if saved and (saved.keys or saved.monitor):
        try:
            return _with_parameters(fitted(saved, config.monitor, may_grow), config.estimator)
        except UsageError:
            if saved.has_learned:
                raise
    fresh = empty_checkpoint(config.monitor, new_model(config.estimator))
    if saved and saved.monitor and fresh.monitor:  # keep the row numbering
        fresh.monitor = replace(fresh.monitor, last_row=saved.monitor.last_row)
    return fresh


def _with_parameters(saved: Checkpoint, config: ModelConfig) -> Checkpoint:
    """Apply the config's model parameters. Models saved from Python or by a merge are converted.
    For a run's own state, a changed parameter is an error."""
    assert saved.monitor
    if saved.monitor.config.is_machine:
        return saved
    with archive.blaming(saved.name):
        former = model_from(ModelState(*saved.monitor.model))
    params: dict[str, Any] = config.params
    takes_them = not config.model and params.keys() <= set(former._parameters)
    if config.kind != former._kind and not takes_them:
        raise UsageError(f"{saved.name} holds the {former._kind} model, not the {config.kind}")
    changed = [name for name in params if getattr(former, name) != params[name]]
    changed += ["alpha"] * ("alpha" in params and former._diffuse)
    if changed and saved.position is not None:
        value = getattr(former, changed[0])
        if value and changed[0] in ("half_life", "drift_per"):
            value = shown_duration(in_seconds(value))
        was = f"{changed[0]}={'flat' if value is FLAT else value}"
        raise UsageError(Phrase("{} was made with {}. Put that back, or {afresh}", saved.name, was))
    try:
        for saved_key in saved.keys:
            if changed and MODEL in saved_key.parts:
                model = Estimator._from_state(saved_key.parts[MODEL])
                saved_key.parts[MODEL] = model.clone(params, include_attributes=True)._state()
        model = former._kind, former.clone(params)._plain_params()
    except ValueError as error:
        raise UsageError(*error.args) from None
    # The config says how rows are timed, if only by their arrival.
    return replace(saved, monitor=replace(saved.monitor, model=model, lacks_time=False))
