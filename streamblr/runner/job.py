"""A job as it runs: its monitor, its sinks and its state file."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
from msgspec.structs import replace

from .._errors import Phrase, Wording, worded
from .._log import about, log
from .._text import counted
from ..checkpoint import archive
from ..checkpoint.position import Position
from ..checkpoint.states import KeyCheckpoint, Scores
from ..config.job import JobConfig
from ..detection.events import EventUpdate
from ..io._records import Column
from ..io.formats.block import Block, Problem
from ..io.formats.messages import by_device
from ..io.formats.names import normal
from ..io.formats.schema import SourceTraits
from ..io.records import RecordBatch
from ..io.sinks.base import Sink
from ..io.sources.base import Stream
from ..io.tables.planning import Purpose
from ..monitor.engine import Engine
from ..monitor.snapshot import Snapshot
from .catching_up import CatchingUp
from .future import FutureFeed
from .throttle import Throttle

_MOST_KINDS_TOLD, _SAVING_SHARE_OF_TIME = 100, 0.2


class Saving(threading.Thread):
    """A state that is being written beside the feed."""

    error: Exception | None = None

    def __init__(self, write: Callable[[Throttle], None]) -> None:
        super().__init__()
        self._write, self._hurry = write, threading.Event()
        self.start()

    def run(self) -> None:
        try:
            self._write(Throttle(_SAVING_SHARE_OF_TIME, self._hurry))
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self._hurry.set()
        self.join()


class Job:
    """Takes blocks to its engine, and what comes of them to its sinks. Other threads may read
    `summary`, which is replaced after each block."""

    def __init__(
        self,
        config: JobConfig,
        engine: Engine,
        sinks: Sequence[Sink],
        position: Position,
        wording: Wording,
    ) -> None:
        self.config = config
        self.engine = engine
        self.sinks = list(sinks)
        self._wording = wording
        self.position, self.saved_at = position, time.monotonic()  # of its last save
        self.summary = self._at_start = engine.summary()
        self.saved_row = self.summary.last_row
        self.was_trained = self.summary.has_learned
        self.is_open, self.is_new = False, not (config.state and config.state.exists())
        self.refusal: str | None = None  # the limit that stopped it
        self.awake_since = self.saved_at  # its source has been listened to since then
        # The source is rereading, for other jobs, rows that this job has handled.
        self.is_ahead = False
        self._first_reasons: dict[str, str] = {}  # of each kind of problem, in this run
        self._stream: Stream | None = None  # the latest that it has studied
        self._catching_up: CatchingUp | None = None
        self._passed_over = 0  # rows that the user has yet to be told of
        self._source, self._future = SourceTraits(), FutureFeed(config) if config.future else None
        self._by_topic = "topic" in map(normal, config.monitor.key)

    def open(self) -> None:
        if self._future:
            self._future.open()
        for sink in self.sinks:
            sink.open()
        self.is_open = True
        self.report(self.engine.close_orphans())
        self.report(self.engine.open_events())

    @property
    def future_failure(self) -> str | None:
        """Why its future features cannot be read, if so."""
        return self._future.failure if self._future else None

    def resumes_sinks(self) -> bool:
        """Whether the saved state already has the sinks' current positions."""
        return not self.is_new and self._with_sinks(self.position) == self.position

    def _with_sinks(self, position: Position) -> Position:
        for sink in self.sinks:
            position = sink.position(position)
        return position

    def _view(self, block: Block) -> Block:
        return by_device(block) if self._by_topic and self._source.by_topic else block

    def study(self, block: Block, stream: Stream, source: SourceTraits) -> None:
        is_new, self._source = stream is not self._stream, source
        self._tell(self.engine.study(self._view(block), source if is_new else None))
        self._stream = stream
        if is_new:
            self._begin_catching_up(stream)

    def _begin_catching_up(self, stream: Stream) -> None:
        self._catching_up = None
        # With `hold`, late targets are expected.
        if (
            stream.may_repeat
            and self.was_trained
            and self.engine.learns
            and not self.config.monitor.hold
        ):
            keys = self.position.behind if stream.goes_on else None
            self._catching_up = CatchingUp(self.engine, keys)

    def purpose(self) -> Purpose:
        """What it wants of finished files."""
        written = list(filter(None, self.config.files().values()))
        return Purpose(
            self.config.monitor,
            written,
            self.engine.needs_time(),
            self.engine.has_times(),
            self.summary.schema.date_order,
            keeps_state=bool(self.config.state),
        )

    def handle(self, block: Block, lines: Sequence[int]) -> tuple[int, int]:
        """Process rows that have been studied. `lines` has each row's line or message number.

        Returns how many rows were handled, and the index of the last with a target, or -1.
        """
        is_backlog = block.backlog or not self._source.live
        new = self._catching_up.new_rows(block) if self._catching_up and is_backlog else None
        if new is None:
            self._tell_passed_over()
            return self._handle_new(block, lines)
        count, last_target = 0, -1
        if new:
            count, last_target = self._handle_new(block.taken(new), [lines[row] for row in new])
        done = new[count] if count < len(new) else block.size
        self._passed_over += done - count
        last_old = max(set(range(done)).difference(new), default=-1)
        return done, max(new[last_target] if last_target >= 0 else -1, last_old)

    def _tell_passed_over(self) -> None:
        if self._passed_over:
            rows = counted(self._passed_over, "row")
            told = (
                "passed over {}, since the state has had later ones; to learn older rows, {afresh}"
            )
            self._tell([Phrase(told, rows)])
        self._passed_over = 0

    def _handle_new(self, block: Block, lines: Sequence[int]) -> tuple[int, int]:
        features = self._future and self.engine.summary().schema.features
        if self._future and features and (blocks := self._future.take(features[:1])):
            self.engine.expect(blocks)
        batch, problems, updates, notices, refusal, readings = self.engine.handle(self._view(block))
        self._tell(notices)
        for i, problem in sorted(problems.items()):
            batch.reasons[i] = reason = self._located(problem, block, lines, i)
            if (
                problem.kind not in self._first_reasons
                and len(self._first_reasons) < _MOST_KINDS_TOLD
            ):
                self._first_reasons[problem.kind] = reason
                self._tell(
                    [f"skipped {reason}"] * self._source.live
                )  # a live feed reports now, since its summary may be months away
        self.refusal = refusal and self._located(refusal, block, lines, len(batch))
        self.summary = self.engine.summary()
        if len(batch):
            batch = self._numbered(batch)
            names = [self.config.monitor.target_name, *(self.summary.schema.features or ())]
            for sink in self.sinks:
                sink.write(batch)
                sink.keep(batch, readings, names)
        self.report(updates)
        return len(batch), int(
            np.flatnonzero(~np.isnan(batch.numbers[:, Column.Y])).max(initial=-1)
        )

    def _located(self, problem: Problem, block: Block, lines: Sequence[int], row: int) -> str:
        if block.placing:
            place = block.placing.describe(*block.placing.origins[row].tolist())
        else:
            place = f"{'message' if self._source.by_topic else 'line'} {lines[row]}"
        return f"{place}: {worded(problem.reason(), self._wording)}"

    def _numbered(self, batch: RecordBatch) -> RecordBatch:
        """Renumber the batch if its row numbers are taken. After a crash, the output file may hold
        records of rows that the source never resends."""
        for place, free in filter(None, (sink.first_clash(batch) for sink in self.sinks)):
            rows = f"rows {batch.records[place].row:,} to {free - 1:,}"
            lost = "have not come again, so the saved models lack them"
            self._tell(
                [f"{rows} are in {self.config.output} but {lost}; new rows are numbered after them"]
            )
            self.engine.count(last_row=free - 1 + len(batch) - place)
            return batch.renumbered(place, free)
        return batch

    def _tell(self, notices: list[str]) -> None:
        for notice in notices:
            with about(self.config.name):
                log.info(notice)

    def count_headings(self, count: int) -> None:
        self.engine.count(headings=count)
        self.summary = self.engine.summary()

    def wait(self) -> bool:
        """Returns whether the clock has raised an event."""
        if updates := self.engine.wait(self.awake_since):
            self.summary = self.engine.summary()
            self.report(updates)
        return bool(updates)

    def report(self, updates: list[EventUpdate]) -> None:
        for sink in self.sinks if updates else ():
            sink.report(updates)

    def save(
        self, source_at: Callable[[Position], Position], in_background: bool = False
    ) -> Saving | None:
        """Save the models with the positions of the source and the sinks, all at the same row."""
        if self.is_open and any(sink.shows_figures for sink in self.sinks):
            self.report(self.engine.open_events(unless_many=in_background))
        if not self.config.state:
            return None
        position = self._with_sinks(source_at(self.position))
        if self._catching_up:
            position = replace(position, behind=tuple(self._catching_up.behind))
        write = partial(self._write, self.engine.snapshot(), position)
        return Saving(write) if in_background else write(None)

    def _write(self, snapshot: Snapshot, position: Position, throttle: Throttle | None) -> None:
        def keys() -> Iterator[KeyCheckpoint]:
            for saved_key in snapshot:
                yield saved_key
                if throttle:
                    throttle.give_way()

        def sync_sinks() -> None:  # sinks must be on disk before the state that refers to them
            for sink in self.sinks:
                sink.sync()

        assert self.config.state
        with closing(snapshot):
            path, monitor = self.config.state, snapshot.monitor
            archive.write(path, keys(), monitor, position, sync_sinks, bool(throttle))
        self.position, self.saved_at = position, time.monotonic()
        self.saved_row = monitor.last_row

    def close(self) -> None:
        self._tell_passed_over()
        if self._future:
            self._future.close()
        for sink in self.sinks:
            sink.close()

    def learns_nothing(self) -> bool:
        """Whether the config seems not to fit the input."""
        now, before = self.summary.scores, self._at_start.scores
        is_unused = (now.learned, now.predicted) == (before.learned, before.predicted)
        return not self.summary.has_learned or (now.rows > before.rows and is_unused)

    def commonest_reason(self) -> tuple[str, int] | None:
        """The first example in this run of the commonest reason to skip a row, and its count."""
        reasons = self._first_reasons
        found = (
            (reasons[kind], n)
            for kind, n in commonest_reasons(self.summary.scores)
            if kind in reasons
        )
        return next(found, None)

    def why_nothing(self, source: str) -> ValueError:
        predicted, commonest = self.summary.scores.predicted, self.commonest_reason()
        why = f"no row came from {source}"
        if commonest and predicted <= commonest[1]:
            why = f"most rows were skipped like {commonest[0]}"
        elif predicted:
            target = self.config.monitor.target_name or "each sensor"
            why = f"{target} is missing in every row that has its features"
            why += f"; if they come in separate rows, give {self._wording('hold', '')}"
        return ValueError(f"nothing was learned: {self.engine.missing_column() or why}")


def commonest_reasons(scores: Scores) -> list[tuple[str, int]]:
    return sorted(scores.skipped.items(), key=lambda item: -item[1])
