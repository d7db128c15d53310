"""The loop: read, parse, monitor, write and save.

Signals and saves are obeyed between lines, so a saved position always matches the saved models.
"""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress

from ..formats.block import Block
from ..formats.parser import Parsed
from ..formats.reader import FormatReader, Hints
from ..formats.schema import Origin
from ..sources.base import Batch, Delivery, Handled, Notify, Source, Stream
from .controls import Controls
from .watch import Watch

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
    ) -> None:
        """The watches must have been saved at the position that the source starts from."""
        self.source, self.watches, self.controls = source, watches, controls or Controls()
        self._hints, self._save_every, self._notify = hints, save_every, notify
        self._reader = FormatReader(hints, source.live, (watches[0].core.run or {}).get("layout"))
        self._is_file = source.again() is not None
        self._stream: Stream | None = None
        self._saved_at, self._unsaved = time.monotonic(), False
        self._awake_since = self._clock_read = self._saved_at
        self._reasons_told: set[tuple[int, str]] = set()

    @property
    def reader_left(self) -> bool:
        return any(sink.reader_left for watch in self.watches for sink in watch.sinks)

    def _should_stop(self) -> bool:
        refused = any(watch.refusal for watch in self.watches)
        return self.controls.stopped or refused or self.reader_left

    def run(self, on_wait: Callable[[], None] = lambda: None) -> None:
        """Until the source ends or the controls stop it. `on_wait` is called once rows have
        shown that the specs fit, or the source may keep us waiting for them."""
        with ExitStack() as stack:
            stack.callback(self.source.close)
            for sink in (sink for watch in self.watches for sink in watch.sinks):
                stack.callback(sink.close)
            try:
                self._read_all(on_wait)
            except _InputError as failure:
                self._keep_what_came_before(failure.error)
                raise failure.error from None
            if any(watch.is_open for watch in self.watches):
                self._save()
            if self._is_repeatable() and not self.reader_left:
                self._take_back()

    def _read_all(self, on_wait: Callable[[], None]) -> None:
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
                yield from ((batch, parsed) for parsed in self._reader.read(batch)) if batch else ()
                yield None, None
        except (OSError, ValueError) as error:
            raise _InputError(error) from None

    def _study(self, batch: Batch, block: Block) -> None:
        try:
            for watch in self.watches:
                if batch.stream is not self._stream:
                    watch.core.inference.begin(self._origin(isinstance(batch, Delivery)))
                watch.core.study(block)
        except ValueError as error:
            raise _InputError(error) from None
        self._stream = batch.stream

    def _origin(self, by_topic: bool) -> Origin:
        look_ahead = self._look_ahead if self._is_file else None
        return Origin(self.source.live or by_topic, True, look_ahead, self._notify, by_topic)

    def _look_ahead(self) -> Iterator[Block]:
        source, reader = self.source.again(), FormatReader(self._hints, False, self._reader.layout)
        assert source
        with closing(source.read()) as batches:
            for batch in filter(None, batches):
                yield from (parsed.block for parsed in reader.read(batch) if parsed.block.size)

    def _open(self) -> None:
        if opening := [watch for watch in self.watches if not watch.is_open]:
            for watch in opening:
                watch.open()
            self._write_states()  # or a kill would leave no trace of where this run's records begin

    def _play(self, batch: Batch, parsed: Parsed) -> None:
        """At the pace of the controls, and never stopping within a line."""
        lines, size, start = parsed.lines, parsed.block.size, 0
        unit = "message" if isinstance(batch, Delivery) else "line"
        headings = 0
        while True:
            stop = start + self.controls.allowance(size - start)
            last_target = None
            if stop > start:
                stop = bisect_right(lines, lines[stop - 1])
                block, numbers = parsed.block.part(start, stop), lines[start:stop]
                results = [watch.handle(block, numbers, unit) for watch in self.watches]
                stop = start + min(result.size for result in results)
                if (row := max(result.last_target for result in results)) >= 0:
                    last_target = numbers[row]
                self._tell_reasons()
            if stop == size or stop > start:
                line = parsed.end if stop == size else lines[stop - 1]
                first_row = lines[start] if stop > start else None
                batch.stream.handled(Handled(line, first_row, last_target, parsed.layout))
                passed = bisect_right(parsed.headings, line)
                for watch in self.watches:
                    watch.core.scores.headings += passed - headings
                self._unsaved |= stop > start
                headings, start = passed, stop
            if start == size or self._should_stop():
                return
            self._save_when_due()

    def _watch_the_clock(self) -> None:
        """A device may fall silent while a feed is open. After a pause, its rows may be waiting."""
        now = time.monotonic()
        if now - self._clock_read < _CLOCK_SECONDS or (self._is_file and not self.source.live):
            return
        if now - self._clock_read > _PAUSE_SECONDS:
            self._awake_since = now
        self._clock_read = now
        for watch in self.watches:
            self._unsaved |= watch.is_open and watch.wait(self._awake_since)

    def _tell_reasons(self) -> None:
        """A live feed's summary may be months away."""
        for k, watch in enumerate(self.watches) if self.source.live else ():
            for kind, reason in watch.first_reasons.items():
                if (k, kind) not in self._reasons_told:
                    self._reasons_told.add((k, kind))
                    self._notify(f"skipped {reason}")

    def _is_repeatable(self) -> bool:
        """A futile run of a file or a pipe saves nothing, so it can be tried with other flags."""
        return not self.source.live and all(
            watch.is_futile()
            and (self._is_file or self.source.has_leftovers or not watch.core.inherited)
            for watch in self.watches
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
                self._save()

    def _write_states(self) -> None:
        for watch in self.watches:
            watch.report_open()
        if any(watch.state for watch in self.watches):
            position = self.source.position() | {"layout": self._reader.layout}
            for watch in self.watches:
                watch.save(position)
            self.source.saved()

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if not self._is_repeatable():
            self._write_states()
            self._unsaved = False

    def _save_when_due(self) -> None:
        if self._unsaved and time.monotonic() - self._saved_at >= self._save_every:
            try:
                self._save()
            except OSError as error:
                self._notify(f"cannot save, so the last good state stays; will try again: {error}")


class _InputError(Exception):
    """The source or its format has failed, which leaves the monitors and sinks whole."""

    def __init__(self, error: Exception) -> None:
        self.error = error
