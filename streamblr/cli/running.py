"""`streamblr run`: a pipeline under signals, with a dashboard and a closing summary."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import UsageError
from ..checkpoint.files import holding
from ..io.sinks.base import Sink
from ..monitor.records import Record
from ..monitor.spec import make_spec
from ..runner.controls import Controls
from ..runner.runner import Pipeline
from .options import RunOptions
from .report import say, summary
from .setup import build_pipeline, refuse_overwriting

if TYPE_CHECKING:
    from ..tui.dashboard import Dashboard

_MOST_HELD_BACK = 20


@contextmanager
def stopping_on_signals(controls: Controls) -> Iterator[None]:
    """The loop stops between rows, where the state is whole. Ctrl-C twice does not wait."""
    interrupts = 0

    def stop(number: int, _frame: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > 1:
            raise KeyboardInterrupt
        controls.stopped = True

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def check_source(source: str, command: str) -> Path | None:
    """Its path, if it has one."""
    if source.startswith("-") and source != "-":
        raise UsageError(f"{source} is not a flag of 'streamblr {command}'; see --help")
    return None if source == "-" or "://" in source else Path(source)


def run_feed(
    source: str, options: RunOptions, report: Callable[[str], None], records: bool = True
) -> None:
    """`report` gets the closing summary."""
    spec = make_spec(**options.arguments())
    options.check()
    file = check_source(source, "run")
    refuse_overwriting(
        {
            "SOURCE": file,
            "--output": options.output,
            "--state": options.state,
            "--events": options.events,
        }
    )
    controls = Controls(options.speed)
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals(controls))
        if options.state:
            stack.enter_context(holding(options.state))
        typed = source == "-" and sys.stdin.isatty()
        on_screen = sys.stdout.isatty() and not typed
        writes = records and (options.output is not None or not on_screen)
        screen = _Screen()
        pipeline = build_pipeline(source, spec, options, controls, writes, screen.notify)
        try:
            with ExitStack() as shown:
                pipeline.run(lambda: screen.show(pipeline, shown) if on_screen else None)
        finally:
            for message in screen.held_back:
                say(message)
    if not pipeline.reader_left:
        conclude(pipeline, report)


class _Screen(Sink):
    """Messages go to stderr or, while the dashboard hides that, to the dashboard."""

    def __init__(self) -> None:
        self._dashboard: Dashboard | None = None
        self._give_way: Callable[[], None] = lambda: None
        self.held_back: dict[str, None] = {}

    def notify(self, message: str) -> None:
        if self._dashboard is None:
            say(message)
        else:
            self._dashboard.note = message
            if len(self.held_back) < _MOST_HELD_BACK:
                self.held_back[message] = None

    def show(self, pipeline: Pipeline, stack: ExitStack) -> None:
        if self._dashboard:
            return
        from ..tui.dashboard import Dashboard
        from ..tui.terminal import full_screen

        source, watch = pipeline.source, pipeline.watches[0]
        name = Path(source.name).name if source.again() else source.name
        self._dashboard = Dashboard(name, watch.core, pipeline.controls, lambda: pipeline.progress)
        shown = full_screen(self._dashboard.draw, self._dashboard.press)
        self._give_way = stack.enter_context(shown)
        watch.sinks.append(self)

    def write(self, records: list[Record]) -> None:
        if self._dashboard:
            self._dashboard.add(records)
            self._give_way()


def conclude(pipeline: Pipeline, report: Callable[[str], None]) -> None:
    watch = pipeline.watches[0]
    if watch.core.scores.rows:
        for line in summary(watch.core.scores, watch.core.spec.level, watch.core.spec.alarms):
            report(line)
    if watch.refusal:
        raise ValueError(watch.refusal)
    if watch.is_futile() and not (pipeline.controls.stopped and watch.core.inherited):
        raise ValueError(f"nothing was learned: {watch.why_futile(pipeline.source.name)}")
