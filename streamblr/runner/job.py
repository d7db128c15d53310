"""A monitor within a pipeline: its sinks, its state file, and what this run has made of it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast

from ..checkpoint import archive
from ..checkpoint.model import Json
from ..io.formats.block import Block
from ..io.formats.messages import by_device
from ..io.formats.names import normal
from ..io.sinks.base import Sink
from ..io.sources.base import Notify, Stream
from ..monitor._loop import Results
from ..monitor.alarms import Change
from ..monitor.core import MonitorCore
from ..monitor.records import commonest_reasons
from ..monitor.snapshot import Snapshot
from .throttle import Turns

_MOST_KINDS_TOLD, _SAVING_SHARE_OF_TIME = 100, 0.2


class Saving(threading.Thread):
    """A state that is being written beside the feed."""

    def __init__(self, write: Callable[[Callable[[], None]], None]) -> None:
        super().__init__()
        self._write, self.error = write, cast(Exception | None, None)
        self._hurry = threading.Event()
        self.start()

    def run(self) -> None:
        try:
            self._write(Turns(_SAVING_SHARE_OF_TIME, self._hurry).give_way)
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self._hurry.set()
        self.join()


class Watch:
    def __init__(
        self,
        core: MonitorCore,
        sinks: Sequence[Sink],
        state: Path | None = None,
        notify: Notify = print,
    ) -> None:
        self.core, self.sinks, self.state, self.notify = core, list(sinks), state, notify
        self.first_reasons: dict[str, str] = {}  # of each kind of problem, in this run
        self.refusal: str | None = None  # the limit that stopped it
        self.is_open, self.is_new = False, not (state and state.exists())
        self.stream: Stream | None = None  # the latest that it has studied
        self.saved_position, self.saved_at = core.run or {}, time.monotonic()
        self.awake_since = self.saved_at  # its source has been listened to since then
        self.is_ahead = False  # it has handled rows that its source is reading again for others
        self._by_topic = "topic" in map(normal, core.spec.key)
        self._rows = self._used = 0  # in this run

    def open(self) -> None:
        for sink in self.sinks:
            sink.open()
        self.is_open = True
        if self.core.alarms:
            self._report(self.core.alarms.still_open())

    def resumes_sinks(self) -> bool:
        """Whether its state already says where they are."""
        places = (place for sink in self.sinks for place in sink.position().items())
        return not self.is_new and all(self.saved_position.get(k) == place for k, place in places)

    def view(self, block: Block) -> Block:
        """MQTT messages as this watch takes them."""
        return by_device(block) if self._by_topic else block

    def handle(self, block: Block, lines: Sequence[int], unit: str) -> Results:
        """Rows that have been studied, with the number of each one's line or message."""
        scores = self.core.scores
        used = scores.learned + scores.predicted
        results = self.core.handle(block)
        self._rows += results.size
        self._used += scores.learned + scores.predicted - used
        records = results.records()
        for i, problem in sorted(results.problems.items()):
            records[i].reason = reason = f"{unit} {lines[i]}: {problem}"
            if problem.kind not in self.first_reasons:
                self._note_reason(problem.kind, reason)
        if results.refusal:
            self.refusal = f"{unit} {lines[results.size]}: {results.refusal}"
        if records:
            for sink in self.sinks:
                sink.write(records)
            self.core.last_row = records[-1].row
        self._report(self.core.changes)
        return results

    def _note_reason(self, kind: str, reason: str) -> None:
        if len(self.first_reasons) < _MOST_KINDS_TOLD:
            self.first_reasons[kind] = reason
            if self.core.inference.origin.live:  # its summary may be months away
                self.notify(f"skipped {reason}")

    def wait(self) -> bool:
        """Returns whether the clock has raised an event."""
        self.core.wait(self.awake_since)
        self._report(self.core.changes)
        return bool(self.core.changes)

    def _report(self, changes: list[Change]) -> None:
        for sink in self.sinks if changes else ():
            sink.report(changes)

    def save(self, position: Json, in_background: bool = False) -> Saving | None:
        """With the source's position, which is then that of the models and of the sinks too."""
        alarms = self.core.alarms
        if alarms and self.is_open and any(sink.shows_figures for sink in self.sinks):
            self._report(alarms.refreshed() if in_background else alarms.still_open())
        if not self.state:
            return None
        run = (self.core.run or {}) | position
        for sink in self.sinks:
            run |= sink.position()
        self.core.run = run
        write = partial(self._write, Snapshot(self.core), self.state)
        return Saving(write) if in_background else write()

    def _write(
        self, snapshot: Snapshot, state: Path, between: Callable[[], None] = lambda: None
    ) -> None:
        with closing(snapshot), archive.writing(state) as writer:
            snapshot.write_to(writer, between)
            for sink in self.sinks:  # before the state that says where they are takes its place
                sink.sync()
        self.saved_position, self.saved_at = snapshot.run or {}, time.monotonic()

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def is_futile(self) -> bool:
        """Whether the spec seems not to fit the input."""
        untrained = not (self.core.scores.learned or self.core.inherited)
        return untrained or (self._rows > 0 and not self._used)

    def why_futile(self, source: str) -> str:
        scores, reasons = self.core.scores, self.first_reasons
        if unseen := self.core.inference.never_seen():
            return unseen
        commonest = next((kind for kind, _ in commonest_reasons(scores) if kind in reasons), None)
        if commonest and scores.predicted <= scores.skipped[commonest]:
            return f"most rows were skipped like {reasons[commonest]}"
        if scores.predicted:
            return f"{self.core.spec.target} is missing in every row that has its features"
        return f"no row came from {source}"
