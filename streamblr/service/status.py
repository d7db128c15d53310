"""A job as the rest of the service sees it, through failures and restarts of its source."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from itertools import compress
from queue import SimpleQueue

import numpy as np

from ..checkpoint.states import EventState
from ..config.job import JobConfig
from ..detection.events import EventUpdate, show_event
from ..io._records import Column, Outcome
from ..io.records import Record, RecordBatch
from ..io.sinks.base import Sink
from ..io.sources.opening import is_connection
from ..runner.job import Job
from ..runner.runner import Runner
from .learning import load_job
from .marks import Marks
from .outbox import Outbox
from .plan import broker_of
from .trails import Trails

# How long, and for how many rows, a job may get nothing of use before its receivers are told.
_OUTAGE_SECONDS, _BLIND_ROWS = 60.0, 500
_CHANGE_SECONDS = 20.0


class JobStatus(Sink):
    """Keeps each key's latest record and open events for the publishing threads, and hands events
    to the outbox. The feed replaces the values in these dicts, and never mutates them."""

    def __init__(self, config: JobConfig, outbox: Outbox, marks: Marks, loaded: Job | None) -> None:
        self.marks, self.trails = marks, Trails(config.monitor.max_memory)
        self.keeps_trails = False
        self.changes: SimpleQueue[tuple[Callable[[Job], str], Future[str]]] = SimpleQueue()
        self._stands_alone, self._reminded = False, dict[object, float]()
        self.has_ended, self._alone = False, threading.Lock()  # its file has been read and saved
        self.failure: Exception | None = None
        self.is_refused = False  # by the broker that it publishes to
        self.config, self._outbox, self.loaded = config, outbox, loaded
        self.broker, self.is_connection = broker_of(config), is_connection(config.input.source)
        self.job: Job | None = None
        self.runner: Runner | None = None  # while it runs
        self.has_failed = False
        self._up_at = time.monotonic()
        self._told: str | None = None  # the trouble that its receivers know of
        self.records: dict[str | None, Record] = {}
        self.readings: dict[str | None, float] = {}
        self.open_events: dict[str | None, dict[int, EventState]] = {}  # by slot
        self.touched: dict[str | None, object] = {}
        self.listed_keys: list[str | None] = []  # with metrics and entities of their own

    def start(self) -> Job:
        """Start the job. The first call uses the job `loaded` to check the plan. Later calls load
        the last saved state."""
        job, self.loaded = self.loaded or load_job(self.config), None
        job.sinks.append(self)
        self.job, self.open_events = job, {}
        self.listed_keys = job.engine.keys(self.config.listed_keys)
        return job

    def may_go_on(self) -> bool:
        """Whether the job can keep running through a reload. If not, it reopens from its state."""
        sinks = self.job.sinks if self.job else ()
        return not (self.has_failed or any(sink.is_moved() for sink in sinks))

    def is_up(self) -> bool:
        runner = self.runner
        return bool(runner and runner.source.is_connected())

    def condition(self) -> str:
        if self.has_failed or self._stands_alone:
            return "failed" if self.has_failed else "stopped"
        if self.is_up():
            return (
                "connected, but its broker refuses what it publishes"
                if self.is_refused
                else "connected"
            )
        return "disconnected" if self.is_connection or self.config.input.follow else "ended"

    def keys(self) -> list[str | None]:
        return self.job.engine.keys() if self.job else []

    def stand_alone(self) -> None:
        """With no service, and so with no feed."""
        self._stands_alone = True
        self.report(self.start().engine.open_events())

    def change(self, change: Callable[[Job], str]) -> str:
        """Between rows. It returns once the job has been saved."""
        if self._stands_alone or self.has_ended:
            with self._alone, closing(job := self.start()):
                job.open()
                done = change(job)
                job.save(lambda position: position)
                return done
        if not self.runner:
            raise ValueError(f"{self.config.name} is not running; try again once it is")
        self.changes.put((change, outcome := Future[str]()))
        if not wait([outcome], _CHANGE_SECONDS).done and outcome.cancel():
            raise ValueError(f"{self.config.name} is too busy; nothing was changed, so try again")
        return outcome.result()

    def touch(self, keys: list[str | None], forget: bool) -> None:
        """So that they are published again."""
        self.touched.update(dict.fromkeys(keys, object()))
        for key in keys if forget else ():
            self.readings.pop(key, None)

    def end_mute(self, key: str | None) -> None:
        """Send reminders of open, unacknowledged events. A `key` of None means the whole watch."""
        keys: list[str | None] = self.keys() if key is None else [key]
        name = self.config.name
        self.touch(keys, forget=False)
        for event in (event for own in keys for event in self.open_events.get(own, {}).values()):
            if self.config.notify and not self.marks.is_known(name, event):
                self._outbox.add_reminder(name, show_event(event))

    def remind(self) -> None:
        if not (every := self.config.remind):
            return
        now, name, before, self._reminded = time.monotonic(), self.config.name, self._reminded, {}
        for event in (event for own in list(self.open_events.values()) for event in own.values()):
            told = before.get(place := (event.key, event.slot, event.opened), now)
            if now - told >= every and not self.marks.is_known(name, event):
                self._outbox.add_reminder(name, show_event(event))
                told = now
            self._reminded[place] = told

    def tell_of_trouble(self) -> None:
        """Notify receivers when the job gets no usable rows or cannot publish. Otherwise the lack
        of events would look like good news."""
        now, summary, trouble = time.monotonic(), self.job and self.job.summary, None
        if self.is_up() or not (self.is_connection or self.config.input.follow):
            self._up_at = now
        if now - self._up_at > _OUTAGE_SECONDS:
            trouble = "its source cannot be reached"
        elif self.is_refused:
            trouble = "its broker refuses what it publishes"
        elif summary and summary.scores.rows >= _BLIND_ROWS and summary.lacks_a_column:
            trouble = "no row has had all its columns"
        if trouble != self._told and not self.has_failed:
            message = (
                f"{trouble}; the service's log says more" if trouble else "it is working again"
            )
            self._outbox.add_message(self.config.name, message, bool(trouble))
            self._told = trouble

    def write(self, batch: RecordBatch) -> None:
        job = self.job
        assert job
        if len(self.listed_keys) < min(self.config.listed_keys, job.summary.keys):
            self.listed_keys = job.engine.keys(self.config.listed_keys)
        keys = batch.keys or [None] * len(batch)
        y, mean, outcome = batch.numbers[:, [Column.Y, Column.MEAN, Column.OUTCOME]].T
        is_read = ~np.isnan(y) & (not self.config.monitor.is_machine)
        is_kept = is_read | ~np.isnan(mean) | np.isin(outcome, [Outcome.LEARNED, Outcome.ANOMALY])
        if unknown := {
            key for key in set(keys).difference(self.records) if not job.engine.view(key)
        }:
            is_kept &= [key not in unknown for key in keys]
        kept, is_read = np.flatnonzero(is_kept).tolist(), is_read & is_kept
        self.records.update(compress(zip(keys, batch.records, strict=True), is_kept.tolist()))
        self.readings.update(compress(zip(keys, y.tolist(), strict=True), is_read.tolist()))
        if self.keeps_trails:
            self.trails.add(batch, kept)

    def report(self, updates: list[EventUpdate]) -> None:
        for _, event, _ in updates:
            events = self.open_events.get(event.key, {}) | {event.slot: event}
            if event.end is not None:
                del events[event.slot]
            self.open_events[event.key] = events
        if self.config.notify or self.broker:
            self._outbox.add_events(
                self.config.name, updates, partial(self.marks.muted_until, self.config.name)
            )

    def sync(self) -> None:
        self._outbox.flush()
        self._outbox.prune(self.config.name)
