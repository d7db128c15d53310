"""The loop of `streamblr run`: read, monitor, write, save, and stop cleanly."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import UsageError
from .._reading import Reading
from ..feeds.base import Row
from ..views.controls import Controls
from .job import Job, holding, refuse_overwriting
from .options import RunOptions
from .report import say, summary

if TYPE_CHECKING:
    from ..views.dashboard import Dashboard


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


def run_feed(
    source: str, options: RunOptions, report: Callable[[str], None], records: bool = True
) -> None:
    """`report` gets the closing summary."""
    options.check()
    if source.startswith("-") and source != "-":
        raise UsageError(f"{source} is not a flag of 'streamblr run'; see --help")
    file = None if source == "-" or "://" in source else Path(source)
    refuse_overwriting({"SOURCE": file, "--output": options.output, "--state": options.state})
    controls = Controls(options.speed)
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals(controls))
        if options.state:
            stack.enter_context(holding(options.state))
        typed = source == "-" and sys.stdin.isatty()
        on_screen = sys.stdout.isatty() and not typed
        writes = records and (options.output is not None or not on_screen)
        runner = Runner(source, options, controls, writes)
        try:
            with ExitStack() as screen:
                runner.run(screen if on_screen else None)
        finally:
            for message in runner.held_back:
                say(message)
    runner.conclude(report)


class Runner:
    def __init__(self, source: str, options: RunOptions, controls: Controls, writes: bool) -> None:
        self._options, self._controls, self._writes = options, controls, writes
        self._dashboard: Dashboard | None = None
        self._give_way: Callable[[], None] = lambda: None
        self.held_back: dict[str, None] = {}  # messages, while the dashboard hides them
        self._job = Job(source, options, self._notify)
        self._scores = self._job.monitor.scores
        self._rows_before = self._saved_rows = self._scores.rows
        self._used_before = self._scores.learned + self._scores.predicted
        self._saved_at = time.monotonic()
        self._reasons_told = 0

    def _notify(self, message: str) -> None:
        if self._dashboard is None:
            say(message)
        else:
            self._dashboard.note = message
            if len(self.held_back) < 20:
                self.held_back[message] = None

    def run(self, screen: ExitStack | None) -> None:
        job = self._job
        try:
            with closing(job.feed.batches()) as batches:
                for rows in self._saving_on_failure(batches):
                    readings = job.selector.read(rows)
                    job.share_findings()
                    if self._writes and not job.writer and (rows or job.feed.live):
                        job.open_writer()
                    if (
                        screen
                        and not self._dashboard
                        and (rows or not job.feed.replayable or job.feed.live)
                    ):
                        self._show(screen)
                    self._play(readings)
                    if self._controls.stopped or job.monitor.refusal:
                        break
            if self._writes and not job.writer and job.resumed:
                job.open_writer()  # drops records that a killed run wrote after its last save
            self._save()
        finally:
            if job.writer:
                job.writer.close()

    def _saving_on_failure(self, batches: Iterator[list[Row]]) -> Iterator[list[Row]]:
        """A feed fails between rows, so what came before is worth keeping."""
        try:
            yield from batches
        except (OSError, ValueError):
            with suppress(OSError):
                self._save()
            raise

    def _show(self, screen: ExitStack) -> None:
        from ..views.dashboard import Dashboard
        from ..views.terminal import full_screen

        feed = self._job.feed
        name = Path(feed.name).name if feed.replayable else feed.name
        self._dashboard = Dashboard(name, self._job.monitor, self._controls, feed.progress)
        shown = full_screen(self._dashboard.draw, self._dashboard.press)
        self._give_way = screen.enter_context(shown)

    def _play(self, readings: list[Reading]) -> None:
        start = 0
        while True:
            count = self._controls.allowance(len(readings) - start)
            if count:
                self._handle(readings[start : start + count])
            start += count
            if time.monotonic() - self._saved_at >= self._options.save_every:
                self._save_in_passing()
            if start >= len(readings) or self._controls.stopped or self._job.monitor.refusal:
                return

    def _handle(self, readings: list[Reading]) -> None:
        job = self._job
        records = job.monitor.process(readings)
        job.feed.handled(len(records))
        try:
            if job.writer:
                job.writer.write(records)
        except OSError:
            if not job.feed.replayable:  # these rows will not come again
                with suppress(OSError):
                    self._save()
            raise
        if self._dashboard:
            self._dashboard.add(records)
            self._give_way()
        elif job.feed.live:  # whose summary may be months away
            for reason in list(job.monitor.first_reasons.values())[self._reasons_told :]:
                say(f"skipped {reason}")
                self._reasons_told += 1

    def _is_futile(self) -> bool:
        scores = self._scores
        unused = scores.learned + scores.predicted == self._used_before
        untrained = not scores.learned and not self._job.resumed
        return untrained or (unused and scores.rows > self._rows_before)

    def _save(self) -> None:
        """A futile run of a file saves nothing, so it can be run again with better flags."""
        self._saved_at, job = time.monotonic(), self._job
        repeatable = not job.feed.live and (job.feed.replayable or not job.resumed)
        futile = repeatable and self._is_futile()
        if self._scores.rows != self._saved_rows and not futile:
            job.save()
            self._saved_rows = self._scores.rows

    def _save_in_passing(self) -> None:
        try:
            self._save()
        except OSError as error:
            self._notify(f"cannot save, so the last good state stays; will try again: {error}")

    def conclude(self, report: Callable[[str], None]) -> None:
        monitor, scores = self._job.monitor, self._scores
        if scores.rows:
            for line in summary(scores, self._options.level):
                report(line)
        if monitor.refusal:
            raise ValueError(monitor.refusal)
        if self._is_futile() and not (self._controls.stopped and self._job.resumed):
            raise ValueError(f"nothing was learned: {self._why_futile()}")

    def _why_futile(self) -> str:
        job, scores = self._job, self._scores
        if unseen := job.selector.survey.never_seen():
            return unseen
        reasons = job.monitor.first_reasons
        commonest = next((kind for kind, _ in scores.reasons() if kind in reasons), None)
        if commonest and scores.predicted <= scores.skipped[commonest]:
            return f"most rows were skipped like {reasons[commonest]}"
        if scores.predicted:
            return f"{self._options.target} is missing in every row that has its features"
        return f"no row came from {job.feed.name}"
