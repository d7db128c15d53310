"""The watches of one source, on a thread of their own. A live source that fails is tried again."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .._errors import explained
from ..io.formats.reader import Hints
from ..io.sinks.opening import SinkSpec, open_sinks
from ..io.sources.base import Json, Notify, Source
from ..io.sources.journalled import progress_of
from ..io.sources.opening import open_source
from ..runner.controls import Controls
from ..runner.job import Watch
from ..runner.runner import Pipeline
from .outbox import Outbox
from .status import Served

_FIRST_RETRY, _LONGEST_RETRY = 1.0, 60.0


class Surroundings(NamedTuple):
    """What a feed needs of its service."""

    outbox: Outbox
    notify: Notify
    is_own: Callable[[str], object]  # whether the service publishes to a topic
    save_every: Callable[[], float]


def _set_aside(path: Path, notify: Notify) -> None:
    """A watch that starts afresh would wipe it."""
    if path.is_file() and path.stat().st_size:
        names = (path.with_stem(f"{path.stem}.old{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        notify(f"it starts afresh, so the former {path.name} is now {aside.name}")


class Feed:
    def __init__(self, watches: list[Served], anchor: Path, around: Surroundings) -> None:
        """A connection's journal and session are named after `anchor`."""
        self.watches, self.anchor, self._around = watches, anchor, around
        self.plan = watches[0].plan
        self._running: list[Served] = []  # `watches`, once a change has been taken up
        self._pipeline: Pipeline | None = None
        self._controls, self._stopping = Controls(), threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def is_whole(self) -> bool:
        """Whether it and all its watches are running."""
        return bool(self._pipeline) and not any(served.has_failed for served in self.watches)

    def stop(self) -> None:
        self._controls.stopped = True
        self._stopping.set()

    def _run(self) -> None:
        source, retry, told = self.plan.source, _FIRST_RETRY, None
        may_return = source.follow or (self.plan.is_connection and source.name != "-")
        while True:
            began = time.monotonic()
            try:
                return self._run_once()
            except Exception as error:
                if not may_return:
                    for served in self._working():
                        self._fail(served, error)
                    return
                if time.monotonic() - began > _LONGEST_RETRY:
                    retry, told = _FIRST_RETRY, None
                if told != (cause := explained(error)):
                    self._notify(f"{cause}; will keep trying")
                told = cause
            if self._stopping.wait(retry):
                return
            retry = min(2 * retry, _LONGEST_RETRY)

    def _working(self) -> list[Served]:
        return [served for served in self.watches if not served.has_failed]

    def _notify(self, message: str) -> None:
        first, *others = (served.plan.name for served in self.watches)
        self._around.notify(f"{first}{f' and {len(others)} more' * bool(others)}: {message}")

    def _run_once(self) -> None:
        self._running = self.watches
        if not (watches := [w for served in self._working() if (w := self._watch_of(served))]):
            return
        source = self._open_source([watch.saved_position for watch in watches])
        for served in self._running:
            if served.has_failed and served.watch:
                source.keep_from(served.watch.saved_position)
        every, hints = self._around.save_every(), self._hints()
        pipeline = Pipeline(source, hints, watches, self._controls, every, self._notify, self._drop)
        self._use(pipeline)
        try:
            pipeline.run(between=self._take_up_changes)
        finally:
            self._use(None)
        for watch in () if self._controls.stopped else pipeline.watches:
            if watch.is_futile():
                self._drop(
                    watch, ValueError(f"nothing was learned: {watch.why_futile(source.name)}")
                )
            else:
                watch.notify(f"{source.name} has ended after {watch.core.scores.rows:,} rows")

    def _use(self, pipeline: Pipeline | None) -> None:
        self._pipeline = pipeline
        for served in self._running:
            served.pipeline = None if served.has_failed else pipeline

    def _hints(self) -> Hints:
        first, *others = (served.plan.hints for served in self._running)
        return first._replace(others=[hints.target for hints in others])

    def _open_source(self, positions: list[Json]) -> Source:
        """A journal is read from where the watch that is furthest behind was saved."""
        position = positions[0]
        if self.plan.is_connection:
            known = sorted((p for p in positions if "journal" in p), key=progress_of) or [{}]
            position = known[0]
            if "mqtt" in known[-1]:
                session = known[-1]["mqtt"] | {"count": progress_of(known[-1])[0]}
                position = position | {"mqtt": session}
        spec = self.plan.source._replace(is_own=self._around.is_own)
        return open_source(spec, self.anchor, position, self._notify)

    def _watch_of(self, served: Served) -> Watch | None:
        plan, outbox = served.plan, self._around.outbox

        def notify(message: str) -> None:
            self._around.notify(f"{plan.name}: {message}")

        try:
            resumes = plan.state.exists()
            core = served.take_monitor()
            if not resumes:
                outbox.forget(plan.name)
                for path in filter(None, (plan.output, plan.events)):
                    _set_aside(path, notify)
        except Exception as error:
            self._fail(served, error)
            return None
        core.run = run = dict(core.run or {})
        if plan.is_connection and run.get("feed") != self.anchor.name:
            for name in "journal", "mqtt":  # a place in another source
                run.pop(name, None)
            run["feed"] = self.anchor.name
        dated, kind = bool(plan.spec.time), plan.spec.record_type()
        spec = SinkSpec(plan.output, False, dated, resumes, kind, plan.events)
        sinks = open_sinks(spec, plan.state, run, self._stopping.is_set, notify)
        served.watch = Watch(core, [*sinks, served], plan.state, notify)
        return served.watch

    def _take_up_changes(self) -> None:
        """Between rows, so that the connection stays open and misses nothing."""
        pipeline, wanted = self._pipeline, self.watches
        assert pipeline
        pipeline.save_every = self._around.save_every()
        if wanted is self._running:
            return
        pipeline.save()
        for served in self._running:
            if served not in wanted and served.watch in pipeline.watches:
                served.watch.close()
                served.pipeline = None
        new = [served for served in wanted if served not in self._running]
        self._running = wanted
        for served in new:
            served.forget_monitor()  # it was loaded before that save
            self._watch_of(served)
        pipeline.roster.replace([s.watch for s in wanted if s.watch and not s.has_failed])
        pipeline.reader.hints = self._hints()
        self._use(pipeline)

    def _drop(self, watch: Watch, error: Exception) -> None:
        self._fail(next(served for served in self._running if served.watch is watch), error)

    def _fail(self, served: Served, error: Exception) -> None:
        served.has_failed, served.pipeline = True, None
        name = served.plan.name
        cause = explained(error).removeprefix(f"watch {name!r}: ")
        self._around.notify(f"{name} has failed, and waits for a reload or a restart: {cause}")
        self._around.outbox.add_message(name, "it has stopped; the service's log says why")
