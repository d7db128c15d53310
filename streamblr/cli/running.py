"""`streamblr run` and `streamblr predict`: a record for each row."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .._errors import UsageError
from ..checkpoint import archive
from ..checkpoint.model import MODEL, TABULAR
from ..checkpoint.states import Scores
from ..config.job import JobConfig, refuse_overwriting
from ..config.monitor import MonitorConfig
from ..config.service import is_address
from ..monitor.changes import fitted
from ..monitor.components import Lags
from ..monitor.engine import Engine
from ..regression.estimator import Estimator
from ..runner.building import build_job, build_runner
from ..runner.controls import Controls, stopping_on_signals
from ..tui.live import run_job
from ..tui.messages import say, summary
from .flags import as_flag

_ONE_ROW_ONLY = dict.fromkeys(["horizon", "every", "alarms", "above", "below"])


def job_of(
    command: str,
    sources: Sequence[str],
    given: dict[str, Any],
    former: MonitorConfig | None = None,
    **others: Path | None,
) -> JobConfig:
    """`others` are more files that it must not write over, by what an error calls them."""
    if not sources:
        raise UsageError(f"'streamblr {command}' needs a SOURCE; see --help")
    for flag in (name for name in sources if name.startswith("-") and name != "-"):
        near = get_close_matches(flag, [as_flag(name, "") for name in JobConfig.options()], 1)
        advice = f"did you mean {near[0]}?" if near and near[0] != flag else "see --help"
        raise UsageError(f"{flag} is not a flag of 'streamblr {command}'; {advice}")
    config = JobConfig(monitor=former or MonitorConfig()).changed(given | {"source": sources[0]})
    for source in sources:
        refuse_overwriting(
            others | {"SOURCE": None if is_address(source) else Path(source)} | config.files()
        )
    return replace(config, input=replace(config.input, others=tuple(sources[1:])))


def run_source(sources: Sequence[str], given: dict[str, Any]) -> None:
    run_job(job_of("run", sources, given), as_flag, say)


def predict_source(state: Path, sources: Sequence[str], given: dict[str, Any]) -> None:
    saved = archive.read(state)
    kinds = {model.kind for model in saved.models().values()}
    if not (saved.has_learned and kinds & {*Estimator._classes, TABULAR}):
        raise UsageError(f"{state} holds no regression that has learned anything")
    former = saved.monitor.config if saved.monitor else MonitorConfig("(no target)")
    config = job_of("predict", sources, _ONE_ROW_ONLY | given, former, STATE=state)
    for saved_key in saved.keys:
        saved_key.parts = {
            name: saved_key.parts[name] for name in saved_key.parts.keys() & {MODEL, Lags.name}
        }
    saved, columns = fitted(saved, config.monitor), config.monitor
    known = saved.monitor
    assert known
    if known.model[0] == "adaptive":
        say(
            "the adaptive model takes each row for the one after its last; "
            "for a fit that lasts, learn with --model exact"
        )
    if columns.lags:
        say(f"the model has lags, so it needs the earlier rows' {columns.target_name}")
    saved.monitor, controls = replace(known, scores=Scores(), last_row=0, events=[]), Controls()
    stdout = None if config.output else lambda: controls.stopped
    job = build_job(config, as_flag, Engine(saved, learns=False), stdout)
    # A header is known by a column's name, and these rows need have no target.
    anchors = [*(known.schema.features or ()), *columns.time, columns.target_name]
    with stopping_on_signals(controls):
        (runner := build_runner(job, controls, anchors)).run()
    if runner.reader_left:
        return
    for line in summary(job.summary.scores, columns.level, False):
        say(line)
    if not job.summary.scores.predicted and not controls.stopped:
        why = job.commonest_reason()
        raise ValueError(f"nothing was predicted: {why[0] if why else 'there is no row'}")
