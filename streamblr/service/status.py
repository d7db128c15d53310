"""A job as the rest of the service sees it, through failures and restarts of its source."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from itertools import compress
from queue import SimpleQueue

import numpy as np

from .._errors import worded
from ..checkpoint.files import is_for_want_of_room
from ..checkpoint.states import EventState
from ..config.job import JobConfig
from ..config.service import as_key
from ..detection.events import SILENT_SLOT, EventUpdate, show_event
from ..io._records import Column, Outcome
from ..io.formats.readings import Readings
from ..io.records import Record, RecordBatch
from ..io.sinks.base import Sink
from ..io.sources.opening import is_connection
from ..runner.job import Job
from ..runner.runner import Runner
from ..time.durations import DAY, HOUR
from .health import Trouble, length_in_words
from .learning import load_job
from .plan import broker_of
from .store import Store
from .store.events import StoredEvent

# How long, and for how many rows, a job may get nothing of use before its receivers are told.
_OUTAGE_SECONDS, _BLIND_ROWS = 60.0, 500
_CHANGE_SECONDS = 20.0
_REFRESH_SECONDS = 1.0  # between new figures for open events
_SHORTAGE_SECONDS = DAY  # for which a key that found no room is taken to be still without
_LONGEST_LAG = 60.0


class JobStatus(Sink):
    """Hands a job's events and readings to the store, and keeps each key's latest record for the
    publishing threads. The feed replaces the values in these dicts, and never mutates them."""

    def __init__(self, config: JobConfig, store: Store, loaded: Job | None) -> None:
        self.config, self._store, self.loaded = config, store, loaded
        self.broker, self.is_connection = broker_of(config), is_connection(config.input.source)
        self.job: Job | None = None
        self.runner: Runner | None = None  # while it runs
        self.changes: SimpleQueue[tuple[Callable[[Job], str], Future[str]]] = SimpleQueue()
        self._stands_alone, self._alone = False, threading.Lock()
        self.has_ended = False  # its file has been read and saved
        self.failure: Exception | None = None
        self.source_error: str | None = None  # why its feed could not open the source
        self.is_refused = False  # by the broker that it publishes to
        self._up_at = self._attended_at = self._refreshed_at = time.monotonic()
        self._told: str | None = None  # the trouble that its receivers know of
        self._reminded: dict[int, float] = {}
        self._unconfirmed: set[int] = set()  # open in the store, and not in the job as it started
        self.records: dict[str | None, Record] = {}
        self.readings: dict[str | None, float] = {}
        self.touched: dict[str | None, object] = {}
        self.keys: list[str | None] = []

    @property
    def has_failed(self) -> bool:
        return self.failure is not None

    def note_failure(self, error: Exception) -> None:
        self.failure, self.runner = error, None

    @property
    def listed_keys(self) -> list[str | None]:
        """Those with metrics and entities of their own."""
        return self.keys[: self.config.listed_keys]

    # Starting.

    def _load(self) -> Job:
        """The first call uses the job that was `loaded` to check the plan. Later calls load the
        last saved state."""
        job, self.loaded = self.loaded or load_job(self.config, self._store.readings), None
        job.sinks.append(self)
        self.job, self.keys = job, job.engine.keys()
        return job

    def start(self) -> Job:
        job, name, events = self._load(), self.config.name, self._store.events
        if job.is_new:
            self._store.begin_afresh(name)
        elif not events.knows(name):
            self._store.adopt(name, job.engine.events(), job.summary.last_row)
        events.resume(name, job.summary.last_row)
        tracked = {events.id_of(name, update.state) for update in job.engine.open_events()}
        self._unconfirmed = {event.id for event in events.all_open([name])} - tracked
        return job

    def stand_alone(self, job: Job | None) -> None:
        """With no service, and so with no feed."""
        self._stands_alone, self.loaded = True, job
        if job and self._load() and not self._store.events.knows(self.config.name):
            self._store.adopt(self.config.name, job.engine.events(), job.summary.last_row)

    def may_go_on(self) -> bool:
        """Whether the job can keep running through a reload. If not, it reopens from its state."""
        sinks = self.job.sinks if self.job else ()
        return not (self.has_failed or any(sink.is_moved() for sink in sinks))

    # Its health.

    @property
    def _is_live(self) -> bool:
        return self.is_connection or self.config.input.follow

    def _outage(self) -> str | None:
        if runner := self.runner:
            return runner.source.outage()
        return self.source_error or "its source has yet to be opened"

    def is_up(self) -> bool:
        return not self._outage()

    def condition(self) -> str:
        if self.has_failed:
            return "failed"
        if self._stands_alone:
            return "stopped"
        if not self.is_up():
            return "ended" if self.has_ended else "disconnected"
        return "connected" + ", but its broker refuses what it publishes" * self.is_refused

    def problems(self) -> Iterator[Trouble]:
        for text, since in self._problems():
            yield Trouble(text, since, (self.config.name,))

    def _problems(self) -> Iterator[tuple[str, float]]:
        now, job, runner = time.monotonic(), self.job, self.runner
        if self.failure:
            yield f"a watch has stopped, and {self.awaited()}", self._up_at
        if self.failure or self._stands_alone or self.has_ended:
            return
        if outage := self._outage():
            yield f"no readings are coming in: {outage}", self._up_at
        if runner and now - self._attended_at > _LONGEST_LAG:
            yield "a feed has stopped responding", self._attended_at
        elif runner and self._is_live and runner.lag() > _LONGEST_LAG:
            yield f"the service is {length_in_words(runner.lag())} behind its readings", now
        if not job:
            return
        if runner and runner.failed_save and runner.failed_save[0] > job.saved_at:
            yield (
                f"its state cannot be saved: {worded(runner.failed_save[1], as_key)}",
                job.saved_at,
            )
        if job.summary.lacks_a_column and job.summary.scores.rows:
            yield f"nothing is learned: {worded(job.engine.missing_column(), as_key)}", now
        if job.future_failure:
            yield f"the future features cannot be read: {job.future_failure}", now
        if (shortage := job.summary.shortage) and now - shortage.at < _SHORTAGE_SECONDS:
            left = "; their limits are still watched" * self.config.monitor.has_limits
            reason = worded(shortage.reason, as_key)
            yield f"memory is short, so some keys lack a model or a forecast{left} ({reason})", now

    def awaited(self) -> str:
        """By a job that has failed."""
        cause = worded(self.failure, as_key).removeprefix(f"watch {self.config.name!r}: ")
        wanted = (
            "room on the disk" if is_for_want_of_room(self.failure) else "a reload or a restart"
        )
        return f"waits for {wanted}: {cause}"

    def tell_of_trouble(self) -> None:
        """Notify receivers when the job gets no usable rows or cannot publish. Otherwise the lack
        of events would look like good news."""
        now, summary, trouble = time.monotonic(), self.job and self.job.summary, None
        if self.has_failed:
            return
        if self.is_up() or not self._is_live:
            self._up_at = now
        if now - self._up_at > _OUTAGE_SECONDS:
            trouble = "its source cannot be reached"
        elif self.is_refused:
            trouble = "its broker refuses what it publishes"
        elif summary and summary.scores.rows >= _BLIND_ROWS and summary.lacks_a_column:
            trouble = "no row has had all its columns"
        if trouble != self._told:
            message = (
                f"{trouble}; the service's log says more" if trouble else "it is working again"
            )
            self._store.outbox.add_message(self.config.name, message, bool(trouble))
            self._told = trouble

    # Answers and reminders.

    def change(self, change: Callable[[Job], str]) -> str:
        """Between rows. It returns once the job has been saved."""
        if self._stands_alone or self.has_ended:
            return self.change_at_rest(change)
        if self.has_failed:
            raise ValueError(f"{self.config.name} is not running; try again once it is")
        self.changes.put((change, outcome := Future[str]()))
        if not wait([outcome], _CHANGE_SECONDS).done and outcome.cancel():
            raise ValueError(f"{self.config.name} is too busy; nothing was changed, so try again")
        return outcome.result()

    def change_at_rest(self, change: Callable[[Job], str]) -> str:
        """While no feed runs it."""
        with self._alone, closing(job := self._load()):
            if job.is_new:
                raise ValueError(f"{self.config.name} has had no reading")
            job.open()
            done = change(job)
            job.save(lambda position: position)
            return done

    def touch(self, keys: list[str | None]) -> None:
        """So that they are published again."""
        self.touched.update(dict.fromkeys(keys, object()))

    def _unacknowledged(self) -> list[StoredEvent]:
        return [
            event for event in self._store.events.all_open([self.config.name]) if not event.answer
        ]

    def end_mute(self, key: str | None) -> None:
        """Send reminders of open, unacknowledged events. A `key` of None means the whole watch."""
        self.touch(self.keys if key is None else [key])
        for event in self._unacknowledged() if self.config.notify else ():
            if key in (None, event.state.key):
                self._store.outbox.add_reminder(self.config.name, show_event(event.state))

    def remind(self) -> None:
        if not (every := self.config.remind):
            return
        now, before, self._reminded = time.monotonic(), self._reminded, {}
        for event in self._unacknowledged():
            if now - (told := before.get(event.id, now)) >= every:
                self._store.outbox.add_reminder(self.config.name, show_event(event.state))
                told = now
            self._reminded[event.id] = told

    # What the feed gives it.

    def attend(self) -> None:
        """Between batches. An open event may have grown worse, which moves it up the page."""
        job, self._attended_at = self.job, time.monotonic()
        if job and job.is_open and self._attended_at - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = self._attended_at
            self._note([update.state for update in job.engine.some_open_events()])
            if self._unconfirmed:
                self._close_lost(job)

    def _close_lost(self, job: Job) -> None:
        """Events that were raised after the last save, and that the rows have not raised again."""

        def is_past(event: StoredEvent) -> bool:
            if event.id not in self._unconfirmed or job.summary.last_row <= event.as_of:
                return False
            view = job.engine.view(event.state.key)
            return event.state.slot != SILENT_SLOT or not view or view.seconds > event.state.start

        name, events = self.config.name, self._store.events
        events.close_lost(name, is_past, "the service was restarted")
        self._unconfirmed &= {event.id for event in events.all_open([name])}

    def write(self, batch: RecordBatch) -> None:
        job, self._attended_at = self.job, time.monotonic()
        assert job
        if len(self.keys) < job.summary.keys:
            self.keys = job.engine.keys()
        keys = batch.keys or [None] * len(batch)
        y, mean, outcome = batch.numbers[:, [Column.Y, Column.MEAN, Column.OUTCOME]].T
        is_read = ~np.isnan(y) & (not self.config.monitor.is_machine)
        is_kept = (
            is_read | ~np.isnan(mean) | (outcome == Outcome.LEARNED) | (outcome == Outcome.ANOMALY)
        )
        new_keys = set(keys).difference(self.records)
        if unknown := {key for key in new_keys if not job.engine.view(key)}:
            is_kept &= [key not in unknown for key in keys]
        self.records.update(compress(zip(keys, batch.records, strict=True), is_kept.tolist()))
        is_read &= is_kept
        self.readings.update(compress(zip(keys, y.tolist(), strict=True), is_read.tolist()))

    def keep(self, batch: RecordBatch, readings: Readings, names: list[str]) -> None:
        self._store.readings.add(self.config.name, batch, readings, names)

    def report(self, updates: list[EventUpdate]) -> None:
        self._note([update.state for update in updates])
        if self.config.notify or self.broker:
            name = self.config.name
            self._store.outbox.add_events(name, updates, partial(self._store.mutes.until, name))

    def _note(self, states: list[EventState]) -> None:
        assert self.job
        name, events = self.config.name, self._store.events
        events.note(name, states, self.job.summary.last_row, self._interval_of)
        if self._unconfirmed:
            self._unconfirmed -= {events.id_of(name, state) for state in states}

    def _interval_of(self, event: EventState) -> float:
        assert self.job
        if event.form.kind == "rows":  # which count those of all keys
            return max(self.job.summary.keys, 1)
        view = self.job.engine.view(event.key)
        return (view and view.signal.interval) or HOUR

    def sync(self) -> None:
        """Just before the job's state takes the place of the last."""
        assert self.job
        name = self.config.name
        self._store.write([name])
        self._store.outbox.prune(name)
        self._store.events.prune(name, self.job.saved_row)
