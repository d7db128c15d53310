"""The loop: read, parse, monitor, write and save.

Signals and saves are obeyed between lines, so a saved position always matches the saved models.
"""

from __future__ import annotations

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from ..io.formats.block import Block
from ..io.formats.parser import Parsed
from ..io.formats.reader import FormatReader, Hints
from ..io.formats.schema import Origin
from ..io.sources.base import Batch, Delivery, Handled, Json, Lines, Notify, Source
from .controls import Controls
from .group import OnFailure, Roster
from .job import Watch

_CLOCK_SECONDS, _PAUSE_SECONDS = 0.5, 5.0


class Pipeline:
    def __init__(
        self,
        source: Source,
        hints: Hints,
        watches: Sequence[Watch],
        controls: Controls | None = None,
        save_every: float = 30.0,
        notify: Notify = print,
        on_failure: OnFailure | None = None,
    ) -> None:
        """The source must start no later than where any watch was saved. Without `on_failure`,
        one watch's failure ends the run."""
        self.source, self.controls = source, controls or Controls()
        self.roster = Roster(source, self._position, watches, on_failure)
        self.reader = FormatReader(hints, source.live, (watches[0].core.run or {}).get("layout"))
        self.save_every, self._notify = save_every, notify
        self._is_file = source.again() is not None
        self._saved_at, self._unsaved = time.monotonic(), False
        self._clock_read = self._saved_at
        self._behind_since: float | None = None
        self.progress = source.progress()  # the share of a file that has been handled

    @property
    def watches(self) -> list[Watch]:
        return self.roster.watches

    @property
    def reader_left(self) -> bool:
        return any(sink.reader_left for watch in self.watches for sink in watch.sinks)

    def lag(self) -> float:
        """Seconds since the rows in hand arrived or, for a file, since it was last read out."""
        since = self._behind_since
        return max(time.time() - since, 0) if since else 0.0

    def _should_stop(self) -> bool:
        refused = any(watch.refusal for watch in self.watches)
        return self.controls.stopped or refused or self.reader_left or not self.watches

    def run(
        self, on_wait: Callable[[], None] = lambda: None, between: Callable[[], None] = lambda: None
    ) -> None:
        """Until the source ends or the controls stop it. `on_wait` is called once rows have
        shown that the specs fit, or the source may keep us waiting for them. `between` is called
        between batches, where it may save, and change the watches."""
        with ExitStack() as stack:
            stack.callback(self.source.close)
            stack.callback(self.roster.close)
            try:
                self._read_all(on_wait, between)
            except _InputError as failure:
                self._keep_what_came_before(failure.error)
                raise failure.error from None
            if any(watch.is_open for watch in self.watches):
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
                if not self._is_file or any(watch.is_open for watch in self.watches):
                    on_wait()
                if batch and parsed:
                    self._play(batch, parsed)
                elif not self._should_stop():
                    between()
                self._watch_the_clock()
                self._save_when_due()
                if self._should_stop():
                    return
        if any(watch.core.inherited for watch in self.watches):
            self._open()  # what the last run could not send

    def _parse(
        self, batches: Iterator[Batch | None]
    ) -> Iterator[tuple[Batch | None, Parsed | None]]:
        try:
            for batch in batches:
                self._note_lag(batch)
                yield from ((batch, parsed) for parsed in self.reader.read(batch)) if batch else ()
                yield None, None
        except (OSError, ValueError) as error:
            raise _InputError(error) from None
        finally:
            self._behind_since = None

    def _note_lag(self, batch: Batch | None) -> None:
        if isinstance(batch, Delivery):
            self._behind_since = next((message.arrival for message in batch.messages), None)
        elif not (batch and batch.lines):
            self._behind_since = None
        elif batch.may_wait or not self._behind_since:
            self._behind_since = batch.arrival

    def _study(self, batch: Batch, block: Block) -> None:
        is_mail = isinstance(batch, Delivery)

        def study(watch: Watch) -> None:
            if batch.stream is not watch.stream:
                look_ahead = self._look_ahead if self._is_file else None
                live = self.source.live or is_mail
                watch.core.inference.begin(Origin(live, True, look_ahead, watch.notify, is_mail))
            watch.core.study(watch.view(block) if is_mail else block)
            watch.stream = batch.stream

        try:
            self.roster.each(study)
        except ValueError as error:
            raise _InputError(error) from None

    def _look_ahead(self) -> Iterator[Block]:
        source = self.source.again()
        reader = FormatReader(self.reader.hints, False, self.reader.layout)
        assert source
        with closing(source.read()) as batches:
            for batch in filter(None, batches):
                yield from (parsed.block for parsed in reader.read(batch) if parsed.block.size)

    def _open(self) -> None:
        if opening := [watch for watch in self.watches if not watch.is_open]:
            self.roster.each(Watch.open, opening)
            # Or a kill would leave no trace of where this run's records begin.
            is_known = all(watch.resumes_sinks() for watch in opening if watch in self.watches)
            if is_known and self.source.live:
                self.roster.begin_saving()
            else:
                self.roster.save()

    def _play(self, batch: Batch, parsed: Parsed) -> None:
        """At the pace of the controls, and never stopping within a line."""
        lines, size, start = parsed.lines, parsed.block.size, 0
        headings = 0
        while True:
            stop = start + self.controls.allowance(size - start)
            last_target = None
            if stop > start:
                stop = bisect_right(lines, lines[stop - 1])
                block, numbers = parsed.block.part(start, stop), lines[start:stop]
                outcomes = self.roster.each(partial(self._handle, batch, block, numbers))
                stop = start + min((count for count, _ in outcomes), default=0)
                if (row := max((row for _, row in outcomes), default=-1)) >= 0:
                    last_target = numbers[row]
            if stop == size or stop > start:
                line = parsed.end if stop == size else lines[stop - 1]
                first_row = lines[start] if stop > start else None
                batch.stream.handled(Handled(line, first_row, last_target, parsed.layout))
                if isinstance(batch, Lines) and (share := self.source.progress()):
                    self.progress = share * min(
                        line / max(batch.first + len(batch.lines) - 1, 1), 1
                    )
                passed = bisect_right(parsed.headings, line)
                for watch in self.roster.current():
                    watch.core.scores.headings += passed - headings
                self._unsaved |= stop > start
                headings, start = passed, stop
            if start == size or self._should_stop():
                return
            self._save_when_due()

    def _handle(
        self, batch: Batch, block: Block, lines: Sequence[int], watch: Watch
    ) -> tuple[int, int]:
        """How many of the rows are dealt with, and the last of them that had a target, or -1."""
        known = 0
        if watch.is_ahead:
            known = bisect_left(lines, self.source.first_after(watch.saved_position, batch.stream))
            if known == block.size:
                return known, -1
            block, lines = block.part(known, block.size), lines[known:]
        if isinstance(batch, Delivery):
            results = watch.handle(watch.view(block), lines, "message")
        else:
            results = watch.handle(block, lines, "line")
        return known + results.size, results.last_target + known * (results.last_target >= 0)

    def _watch_the_clock(self) -> None:
        """A device may fall silent while a feed is open. After a pause, its rows may be waiting."""
        now = time.monotonic()
        if now - self._clock_read < _CLOCK_SECONDS or (self._is_file and not self.source.live):
            return
        was_deaf = now - self._clock_read > _PAUSE_SECONDS or not self.source.is_connected()
        for watch in self.watches:
            if watch.is_ahead or was_deaf:
                watch.awake_since = now
        self._clock_read = now
        self._unsaved |= any(self.roster.each(lambda watch: watch.is_open and watch.wait()))

    def _is_repeatable(self) -> bool:
        """A futile run of a file or a pipe saves nothing, so it can be tried with other flags."""
        return (
            bool(self.watches)
            and not self.source.live
            and all(
                watch.is_futile()
                and (self._is_file or self.source.has_leftovers or not watch.core.inherited)
                for watch in self.watches
            )
        )

    def _take_back(self) -> None:
        if not any(watch.core.inherited for watch in self.watches):
            self.source.abandon()
        for watch in self.watches:
            if watch.state and watch.is_open and watch.is_new:
                watch.state.unlink(missing_ok=True)

    def _keep_what_came_before(self, error: Exception) -> None:
        """A source fails between rows. A pipe that does not fit must not wait in the journal."""
        with suppress(OSError):
            if isinstance(error, ValueError):
                self.source.abandon()
            if any(watch.is_open for watch in self.watches):
                self.save()

    def _position(self) -> Json:
        return self.source.position() | {"layout": self.reader.layout}

    def save(self, in_background: bool = False) -> None:
        self._saved_at = time.monotonic()
        if not self._is_repeatable():
            (self.roster.begin_saving if in_background else self.roster.save)()
            self._unsaved = False

    def _save_when_due(self) -> None:
        try:
            is_due = self._unsaved and time.monotonic() - self._saved_at >= self.save_every
            if not self.roster.is_saving() and is_due:
                self.save(in_background=True)
        except OSError as error:
            self._unsaved = True
            self._notify(f"cannot save, so the last good state stays; will try again: {error}")


class _InputError(Exception):
    """The source or its format has failed, which leaves the monitors and sinks whole."""

    def __init__(self, error: Exception) -> None:
        self.error = error
