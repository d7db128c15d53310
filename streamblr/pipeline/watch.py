"""A monitor within a pipeline: its sinks, its state file, and what this run has made of it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..formats.block import Block
from ..monitor import stored
from ..monitor._loop import Results
from ..monitor.alarms import Change
from ..monitor.core import MonitorCore
from ..monitor.records import commonest_reasons
from ..sinks.base import Sink
from ..state.model import Json

_MOST_KINDS_TOLD = 100


class Watch:
    def __init__(self, core: MonitorCore, sinks: Sequence[Sink], state: Path | None = None) -> None:
        self.core, self.sinks, self.state = core, list(sinks), state
        self.first_reasons: dict[str, str] = {}  # of each kind of problem, in this run
        self.refusal: str | None = None  # the limit that stopped it
        self.is_open, self.is_new = False, not (state and state.exists())
        self._rows = self._used = 0  # in this run

    def open(self) -> None:
        for sink in self.sinks:
            sink.open()
        self.is_open = True
        self.report_open()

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
            if len(self.first_reasons) < _MOST_KINDS_TOLD:
                self.first_reasons.setdefault(problem.kind, reason)
        if results.refusal:
            self.refusal = f"{unit} {lines[results.size]}: {results.refusal}"
        if records:
            for sink in self.sinks:
                sink.write(records)
            self.core.last_row = records[-1].row
        self._report(self.core.changes)
        return results

    def wait(self, awake_since: float) -> bool:
        """Returns whether the clock has raised an event."""
        self.core.wait(awake_since)
        self._report(self.core.changes)
        return bool(self.core.changes)

    def report_open(self) -> None:
        if self.core.alarms and self.is_open:
            self._report(self.core.alarms.still_open())

    def _report(self, changes: list[Change]) -> None:
        for sink in self.sinks if changes else ():
            sink.report(changes)

    def save(self, position: Json) -> None:
        """With the source's position, which is then that of the models and of the sinks too."""
        if self.state:
            run = (self.core.run or {}) | position
            for sink in self.sinks:
                run |= sink.position()
            self.core.run = run
            stored.write(self.state, self.core)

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
