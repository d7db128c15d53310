"""The loop: read, parse, monitor, write and save.

Signals and saves are obeyed between lines, so a saved position always matches the saved models.
"""

import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from msgspec.structs import replace

from .._log import log
from ..checkpoint.position import Position
from ..io.formats.block import Block
from ..io.formats.parser import Parsed
from ..io.formats.reader import FormatReader
from ..io.formats.schema import SourceTraits
from ..io.sources.base import Batch, Delivery, Handled, Lines, Source
from .controls import Controls
from .group import JobGroup, OnFailure
from .job import Job

_CLOCK_SECONDS, _PAUSE_SECONDS = 0.5, 5.0
# A job holds its engine's lock for a turn, so this is about the longest that a page waits for it.
_TURN_SECONDS, _FEWEST_TURN_ROWS = 0.025, 128


class Runner:
    """Takes one source's rows to its jobs.

    The source must start at or before every job's saved position. Without `on_failure`, one job's
    failure ends the run. The header is the line that names one of the `anchors`, by default the
    jobs' targets. If it `takes_turns`, other threads get the jobs' engines often.
    """

    def __init__(
        self,
        source: Source,
        jobs: Sequence[Job],
        controls: Controls,
        save_every: float = 30.0,
        on_failure: OnFailure | None = None,
        anchors: Sequence[str] = (),
        takes_turns: bool = False,
    ) -> None:
        self.source, self.controls, self.save_every = source, controls, save_every
        self._input, anchors = jobs[0].config.input, anchors or _targets(jobs)
        self._group = JobGroup(source, self._position, jobs, on_failure)
        self._reader = FormatReader(self._input, anchors, source.live, jobs[0].position.layout)
        self._is_file = source.again() is not None
        self._saved_at, self._unsaved = time.monotonic(), False
        self._clock_read, self._began = self._saved_at, time.time()
        self._behind_since: float | None = None
        self._takes_turns = takes_turns
        self._turn_rows = 8 * _FEWEST_TURN_ROWS if takes_turns else sys.maxsize
        self.failed_save: tuple[float, OSError] | None = None  # the latest, with its time
        self.progress = source.progress()  # the share of a file that has been handled

    @property
    def jobs(self) -> list[Job]:
        return self._group.jobs

    @property
    def reader_left(self) -> bool:
        return any(sink.reader_left for job in self.jobs for sink in job.sinks)

    def replace(self, jobs: Sequence[Job]) -> None:
        """Between batches."""
        self._group.replace(jobs)
        self._reader.anchors = _targets(jobs) or self._reader.anchors

    def lag(self) -> float:
        """Seconds since the rows in hand arrived or, for a file, since it was last read out."""
        since = self._behind_since
        return max(time.time() - since, 0) if since else 0.0

    def _should_stop(self) -> bool:
        refused = any(job.refusal for job in self.jobs)
        return self.controls.stopped or refused or self.reader_left or not self.jobs

    def run(
        self, on_wait: Callable[[], None] = lambda: None, between: Callable[[], None] = lambda: None
    ) -> None:
        """Until the source ends or the controls stop it. `on_wait` is called once rows have
        shown that the configs fit, or the source may keep us waiting for them. `between` is called
        between batches, where it may save, and change the jobs."""
        with ExitStack() as stack:
            stack.callback(self.source.close)
            stack.callback(self._group.close)
            try:
                self._read_all(on_wait, between)
            except _InputError as failure:
                self._keep_what_came_before(failure.error)
                raise failure.error from None
            if any(job.is_open for job in self.jobs):
                self.save()
            if self._is_repeatable() and not self.reader_left:
                self._take_back()

    def _read_all(self, on_wait: Callable[[], None], between: Callable[[], None]) -> None:
        with closing(self.source.read()) as batches:
            for batch, parsed in self._parse(batches):
                if batch and parsed and parsed.block.size:
                    self._study(batch, parsed.block)
                if self.source.live or (parsed and parsed.block.size):
                    self._open()
                if not self._is_file or any(job.is_open for job in self.jobs):
                    on_wait()
                if batch and parsed:
                    self._play(batch, parsed)
                elif not self._should_stop():
                    between()
                self._watch_the_clock()
                self._save_when_due()
                if self._should_stop():
                    return
        if any(job.was_trained for job in self.jobs):
            self._open()  # what the last run could not send

    def _parse(
        self, batches: Iterator[Batch | None]
    ) -> Iterator[tuple[Batch | None, Parsed | None]]:
        try:
            for batch in batches:
                self._note_lag(batch)
                yield from ((batch, parsed) for parsed in self._reader.read(batch)) if batch else ()
                yield None, None
        except (OSError, ValueError) as error:
            raise _InputError(error) from None
        finally:
            self._behind_since = None

    def _note_lag(self, batch: Batch | None) -> None:
        if isinstance(batch, Delivery):
            self._behind_since = next((message.arrival for message in batch.messages), None)
        elif not (isinstance(batch, Lines) and batch.lines):
            self._behind_since = None
        elif batch.may_wait or not self._behind_since:
            self._behind_since = batch.arrival

    def _study(self, batch: Batch, block: Block) -> None:
        is_mail, look_ahead = (
            isinstance(batch, Delivery),
            self._look_ahead if self._is_file else None,
        )
        is_live = self.source.live or is_mail
        traits = SourceTraits(
            is_live,
            True,
            look_ahead,
            is_mail,
            self._began,
            self.source.time,
            self.source.date_order,
        )
        try:
            self._group.each(lambda job: job.study(block, batch.stream, traits))
        except ValueError as error:
            raise _InputError(error) from None

    def _look_ahead(self) -> Iterator[Block]:
        source = self.source.again()
        assert source
        return FormatReader(self._input, self._reader.anchors, False, self._reader.layout).blocks(
            source
        )

    def _open(self) -> None:
        if opening := [job for job in self.jobs if not job.is_open]:
            self._group.each(Job.open, opening)
            # Save now, so that after a kill the state says where this run's records begin.
            is_known = all(job.resumes_sinks() for job in opening if job in self.jobs)
            if is_known and self.source.live:
                self._group.begin_saving()
            else:
                self._group.save()

    def _play(self, batch: Batch, parsed: Parsed) -> None:
        """At the pace of the controls, and never stopping within a line."""
        lines, size, start = parsed.lines, parsed.block.size, 0
        headings = 0
        while True:
            stop = start + self.controls.allowance(min(size - start, self._turn_rows))
            last_target = None
            if stop > start:
                stop = bisect_right(lines, lines[stop - 1])
                block, numbers = parsed.block.part(start, stop), lines[start:stop]
                began = time.monotonic()
                outcomes = self._group.each(partial(self._handle, batch, block, numbers))
                if self._takes_turns:
                    self._size_turns(block.size * len(outcomes), time.monotonic() - began)
                stop = start + min((count for count, _ in outcomes), default=0)
                if (row := max((row for _, row in outcomes), default=-1)) >= 0:
                    last_target = numbers[row]
            if stop == size or stop > start:
                line = parsed.end if stop == size else lines[stop - 1]
                first_row = lines[start] if stop > start else None
                batch.stream.handled(Handled(line, first_row, last_target, parsed.layout))
                if share := self.source.progress():
                    end = (
                        batch.first + len(batch.lines) - 1
                        if isinstance(batch, Lines)
                        else parsed.end
                    )
                    self.progress = share * min(line / max(end, 1), 1)
                passed = bisect_right(parsed.headings, line)
                for job in self._group.current() if passed > headings else ():
                    job.count_headings(passed - headings)
                self._unsaved |= stop > start
                headings, start = passed, stop
            if start == size or self._should_stop():
                return
            self._save_when_due()

    def _size_turns(self, rows: int, seconds: float) -> None:
        """A turn grows by at most a half, since a few cheap rows say little of the next."""
        fitting = _TURN_SECONDS * rows / max(seconds, 1e-6)
        self._turn_rows = int(max(min(fitting, 1.5 * self._turn_rows), _FEWEST_TURN_ROWS))

    def _handle(
        self, batch: Batch, block: Block, lines: Sequence[int], job: Job
    ) -> tuple[int, int]:
        """How many of the rows are dealt with, and the last of them that had a target, or -1."""
        known = 0
        if job.is_ahead:
            known = bisect_left(lines, self.source.first_after(job.position, batch.stream))
            if known == block.size:
                return known, -1
            block, lines = block.part(known, block.size), lines[known:]
        count, last_target = job.handle(block, lines)
        return known + count, last_target + known * (last_target >= 0)

    def _watch_the_clock(self) -> None:
        """Raise silence events while the feed is open. After a pause or a disconnection, rows may
        be queued, so the silence is timed afresh."""
        now = time.monotonic()
        if now - self._clock_read < _CLOCK_SECONDS or (self._is_file and not self.source.live):
            return
        was_deaf = now - self._clock_read > _PAUSE_SECONDS or not self.source.is_connected()
        for job in self.jobs:
            if job.is_ahead or was_deaf:
                job.awake_since = now
        self._clock_read = now
        self._unsaved |= any(self._group.each(lambda job: job.is_open and job.wait()))

    def _is_repeatable(self) -> bool:
        """A run of a file or a pipe that learns nothing saves nothing, so it can be tried again."""
        return (
            bool(self.jobs)
            and not self.source.live
            and all(
                job.learns_nothing()
                and (self._is_file or self.source.has_leftovers or not job.was_trained)
                for job in self.jobs
            )
        )

    def _take_back(self) -> None:
        if not any(job.was_trained for job in self.jobs):
            self.source.abandon()
        for job in self.jobs:
            if job.config.state and job.is_open and job.is_new:
                job.config.state.unlink(missing_ok=True)

    def _keep_what_came_before(self, error: Exception) -> None:
        """Save after an input error, which is safe because a source fails between rows. Piped input
        that was refused is dropped from the journal, or the next run would read it again."""
        with suppress(OSError):
            if isinstance(error, ValueError):
                self.source.abandon()
            if any(job.is_open for job in self.jobs):
                self.save()

    def _position(self, others: Position) -> Position:
        return replace(self.source.position(others), layout=self._reader.layout)

    def save(self, in_background: bool = False) -> None:
        self._saved_at = time.monotonic()
        if not self._is_repeatable():
            (self._group.begin_saving if in_background else self._group.save)()
            self._unsaved = False

    def _save_when_due(self) -> None:
        try:
            is_due = self._unsaved and time.monotonic() - self._saved_at >= self.save_every
            if not self._group.is_saving() and is_due:
                self.save(in_background=True)
        except OSError as error:
            self._unsaved, self.failed_save = True, (time.monotonic(), error)
            log.info(f"cannot save, so the last good state stays; will try again: {error}")


def _targets(jobs: Sequence[Job]) -> list[str]:
    return [name for job in jobs for name in job.config.monitor.targets or [""]]


class _InputError(Exception):
    """The source or its format has failed, which leaves the monitors and sinks whole."""

    def __init__(self, error: Exception) -> None:
        self.error = error
