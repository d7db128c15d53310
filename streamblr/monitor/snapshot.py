"""A monitor as it was at one moment, written while it goes on learning.

Keys are copied one by one. The loop has a key copied just before a row changes it, so a feed never
waits for more than that.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import msgspec

from ..checkpoint import archive
from ..checkpoint.archive import FilePath, Writer
from ..checkpoint.model import Json, ModelState
from ._loop import Series

if TYPE_CHECKING:
    from .core import MonitorCore


class Snapshot:
    def __init__(self, core: MonitorCore) -> None:
        """It must be made between rows, and then be read or written, from any thread."""
        self._fleet = fleet = core.fleet
        self.run, self._lock = core.run, threading.Lock()
        self._states: deque[tuple[str | None, ModelState]] = deque()
        series: list[Json | None] = [None] * len(fleet.series)
        candidates: list[Json | None] = [None] * len(fleet.candidates)
        # Those not yet copied. A candidate, which has no model, has a place below 0.
        self.owed = dict(zip(fleet.series.values(), range(len(series)), strict=True))
        self.owed |= zip(fleet.candidates.values(), range(-len(candidates), 0), strict=True)
        self.monitor: Json = {
            "spec": msgspec.to_builtins(core.spec),
            "model": {"kind": fleet.template._kind, "params": fleet.template._plain_params()},
            "schema": msgspec.to_builtins(core.inference.schema),
            "text_cells": dict(core.reader.text_cells),
            "scores": msgspec.to_builtins(core.scores),
            "last_row": core.last_row,
            "series": series,
            "candidates": candidates,
            "time_unknown": core.time_unknown,
            "untrained": not (core.scores.learned or core.inherited),
        } | ({"alarms": core.alarms.dump()} if core.alarms else {})
        fleet.snapshot = self

    def copy(self, own: Series) -> None:
        with self._lock:
            if (place := self.owed.get(own)) is None:
                return
            described = {"key": own.key, "text": own.text, "counts": own.counts}
            self.monitor["candidates" if place < 0 else "series"][place] = (
                described | own.history.dump()
            )
            if place >= 0:
                self._states.extend((own.key, state) for state in self._fleet.states_of(own))
            del self.owed[own]  # only now, or a row would not wait for the copy

    def states(self) -> Iterator[tuple[str | None, ModelState]]:
        """`monitor` is whole once they have all come."""
        try:
            for series in list(self.owed):
                self.copy(series)
                while self._states:
                    yield self._states.popleft()
            yield from self._states
        finally:
            self.close()

    def close(self) -> None:
        self._fleet.snapshot = None

    def write_to(self, writer: Writer, between: Callable[[], None] = lambda: None) -> None:
        for key, state in self.states():
            writer.add(key, state)
            between()
        writer.finish(self.monitor, self.run)

    def write(self, path: FilePath) -> None:
        with closing(self), archive.writing(path) as writer:
            self.write_to(writer)
