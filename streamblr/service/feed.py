"""The jobs of one source, on a thread of their own. A live source that fails is tried again."""

import threading
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from .._errors import worded
from .._log import about, log
from ..checkpoint.position import JournalPosition, Position
from ..config.service import as_key
from ..io.backoff import Backoff
from ..io.sources.base import POLL_SECONDS, Source
from ..io.sources.opening import open_source
from ..runner.controls import Controls
from ..runner.job import Job
from ..runner.runner import Runner
from .status import JobStatus
from .store.outbox import Outbox

_FIRST_RETRY, _LONGEST_RETRY = 1.0, 60.0


def _set_aside(path: Path) -> None:
    """A job that starts afresh would wipe it."""
    if path.is_file() and path.stat().st_size:
        names = (path.with_stem(f"{path.stem}.old{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        log.info(f"it starts afresh, so the former {path.name} is now {aside.name}")


def _apply_change(status: JobStatus, runner: Runner | None) -> None:
    """With no runner, the source is down."""
    (change, outcome), job = status.changes.get(), status.job
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        if not runner:
            outcome.set_result(status.change_at_rest(change))
            return
        if not job or job not in runner.jobs or job.is_ahead or not job.is_open:
            raise ValueError(f"{status.config.name} is catching up; try again once it has")
        done = change(job)
        runner.save()
        if job not in runner.jobs:
            raise ValueError(f"{status.config.name} failed while saving this; the log says why")
        outcome.set_result(done)
    except Exception as error:
        outcome.set_exception(error)


class Feed:
    """A connection's journal and session are named after `anchor`. `is_own` knows the topics
    that the service publishes. The service may replace `jobs` and `save_every` while it runs."""

    def __init__(
        self,
        jobs: list[JobStatus],
        anchor: Path,
        save_every: float,
        outbox: Outbox,
        is_own: Callable[[str], object],
    ) -> None:
        self.jobs, self.save_every, self.first = jobs, save_every, jobs[0]
        self._anchor, self._outbox, self._is_own = anchor, outbox, is_own
        self._running: list[JobStatus] = []  # `jobs`, once a change has been taken up
        self._runner: Runner | None = None
        self._controls, self._stopping = Controls(), threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def is_whole(self) -> bool:
        """Whether it and all its jobs are running."""
        return bool(self._runner) and not any(status.has_failed for status in self.jobs)

    def stop(self) -> None:
        self._controls.stopped = True
        self._stopping.set()

    def _subject(self) -> str:
        first, *others = (status.config.name for status in self.jobs)
        return first + f" and {len(others)} more" * bool(others)

    def _run(self) -> None:
        source, told = self.first.config.input, None
        backoff = Backoff(_FIRST_RETRY, _LONGEST_RETRY)
        may_return = source.follow or (self.first.is_connection and source.source != "-")
        with about(self._subject):
            while self._rest(backoff.wait):
                began = time.monotonic()
                try:
                    return self._run_once()
                except Exception as error:
                    if not may_return:
                        for status in self._working():
                            self._fail(status, error)
                        return
                    if time.monotonic() - began > _LONGEST_RETRY:
                        backoff.succeed()
                    cause = worded(error, as_key)
                    if backoff.fail() or cause != told:
                        log.info(f"{cause}; will keep trying")
                    told = cause
                    for status in self.jobs:
                        status.source_error = cause

    def _rest(self, seconds: float) -> bool:
        """Answers are taken meanwhile. Returns whether to try the source."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._stopping.wait(POLL_SECONDS):
                return False
            for status in self._working():
                if not status.changes.empty():
                    _apply_change(status, None)
        return True

    def _working(self) -> list[JobStatus]:
        return [status for status in self.jobs if not status.has_failed]

    def _run_once(self) -> None:
        self._running = self.jobs
        if not (jobs := list(filter(None, map(self._start, self._working())))):
            return
        source = self._open_source(jobs)
        for status in self._running:
            if status.has_failed and status.job:
                source.keep_from(status.job.position)
        self._use(
            runner := Runner(
                source, jobs, self._controls, self.save_every, self._drop, takes_turns=True
            )
        )
        try:
            runner.run(between=self._take_up_changes)
        finally:
            self._use(None)
        for job in () if self._controls.stopped else runner.jobs:
            if job.learns_nothing():
                self._drop(job, job.why_nothing(source.name))
                continue
            next(status for status in self._running if status.job is job).has_ended = True
            with about(job.config.name):
                log.info(f"{source.name} has ended after {job.summary.scores.rows:,} rows")

    def _use(self, runner: Runner | None) -> None:
        self._runner = runner
        for status in self._running:
            status.runner = None if status.has_failed else runner

    def _open_source(self, jobs: list[Job]) -> Source:
        """A journal is read from where the job that is furthest behind was saved."""
        positions = [job.position for job in jobs]
        position, config = positions[0], self.first.config
        if self.first.is_connection:
            known = [
                position
                for position in positions
                if position.mqtt or position.journal != JournalPosition()
            ]
            known = sorted(known, key=lambda position: position.journal.progress) or [Position()]
            session = known[-1].mqtt and replace(known[-1].mqtt, count=known[-1].journal.messages)
            position = replace(known[0], mqtt=session)
        return open_source(config.input, self._anchor, position, jobs[0].purpose(), self._is_own)

    def _start(self, status: JobStatus) -> Job | None:
        config = status.config
        try:
            if (job := status.start()).is_new:
                with about(config.name):
                    for path in filter(None, (config.output, config.events)):
                        _set_aside(path)
        except Exception as error:
            self._fail(status, error)
            return None
        if status.is_connection and job.position.feed != self._anchor.name:  # another source's
            job.position = replace(
                job.position, journal=JournalPosition(), mqtt=None, feed=self._anchor.name
            )
        return job

    def _take_up_changes(self) -> None:
        """Between rows, so that the connection stays open and misses nothing."""
        runner, wanted = self._runner, self.jobs
        assert runner
        runner.save_every = self.save_every
        for status in self._running:
            if not status.has_failed:
                status.attend()
            if not status.changes.empty():
                _apply_change(status, runner)
        if wanted is self._running:
            return
        runner.save()
        for status in self._running:
            if status not in wanted and status.job and status.job in runner.jobs:
                status.job.close()
                status.runner = None
        new = [status for status in wanted if status not in self._running]
        self._running = wanted
        for status in new:
            status.loaded = None  # that was before the save
            self._start(status)
        runner.replace([status.job for status in wanted if status.job and not status.has_failed])
        self._use(runner)

    def _drop(self, job: Job, error: Exception) -> None:
        self._fail(next(status for status in self._running if status.job is job), error)

    def _fail(self, status: JobStatus, error: Exception) -> None:
        status.note_failure(error)
        name = status.config.name
        with about(""):
            log.info(f"{name} has failed, and {status.awaited()}")
        self._outbox.add_message(name, "it has stopped; the service's log says why")
