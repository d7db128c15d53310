"""A job in the foreground: under signals, with a dashboard on a terminal, and a closing summary."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .._errors import Wording
from .._log import showing_notices
from ..checkpoint.files import holding
from ..config.job import JobConfig
from ..io.records import RecordBatch
from ..io.sinks.base import Sink
from ..runner.building import build_job, build_runner
from ..runner.controls import Controls, stopping_on_signals
from ..runner.runner import Runner
from .messages import say, summary

_MOST_HELD_BACK = 20


def run_job(
    config: JobConfig, wording: Wording, report: Callable[[str], None], records: bool = True
) -> None:
    """`report` gets the closing summary. With no terminal and no output, `records` go to stdout."""
    controls, screen = Controls(config.speed), _Screen()
    on_screen = sys.stdout.isatty() and not (config.input.source == "-" and sys.stdin.isatty())
    to_stdout = records and not (config.output or on_screen)
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals(controls))
        stack.enter_context(showing_notices(screen.show_notice, wording))
        if config.state:
            stack.enter_context(holding(config.state))
        job = build_job(
            config, wording, stdout_until=(lambda: controls.stopped) if to_stdout else None
        )
        runner = build_runner(job, controls)
        stack.callback(lambda: list(map(say, screen.held_back)))
        runner.run(lambda: screen.show(runner, stack) if on_screen else None)
    if not runner.reader_left:
        conclude(runner, report)


class _Screen(Sink):
    """Notices go to stderr or, while the dashboard hides that, to the dashboard."""

    def __init__(self) -> None:
        self._dashboard: Any = None
        self._give_way: Callable[[], None] = lambda: None
        self.held_back: dict[str, None] = {}

    def show_notice(self, notice: str) -> None:
        if self._dashboard is None:
            return say(notice)
        self._dashboard.note = notice
        if len(self.held_back) < _MOST_HELD_BACK:
            self.held_back[notice] = None

    def show(self, runner: Runner, stack: ExitStack) -> None:
        if self._dashboard:
            return
        from .dashboard import Dashboard
        from .terminal import full_screen

        source, job = runner.source, runner.jobs[0]
        name = Path(source.name).name if source.again() else source.name
        self._dashboard = Dashboard(name, job.engine, runner.controls, lambda: runner.progress)
        self._give_way = stack.enter_context(
            full_screen(self._dashboard.draw, self._dashboard.press)
        )
        job.sinks.append(self)

    def write(self, batch: RecordBatch) -> None:
        self._dashboard.add(batch.records)
        self._give_way()


def conclude(runner: Runner, report: Callable[[str], None]) -> None:
    job = runner.jobs[0]
    scores, config = job.summary.scores, job.config.monitor
    for line in summary(scores, config.level, config.alarms) if scores.rows else ():
        report(line)
    if job.refusal:
        raise ValueError(job.refusal)
    if job.learns_nothing() and not (runner.controls.stopped and job.was_trained):
        raise job.why_nothing(runner.source.name)
