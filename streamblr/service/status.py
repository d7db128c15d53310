"""A job as the rest of the service sees it, through failures and restarts of its source."""

import time

from .._errors import Phrase, UsageError
from ..config.job import JobConfig
from ..config.service import as_key
from ..detection.events import EventUpdate
from ..io.records import Record, RecordBatch
from ..io.sinks.base import Sink
from ..io.sources.opening import is_connection
from ..runner.building import build_job
from ..runner.job import Job
from ..runner.runner import Runner
from .outbox import Outbox
from .plan import broker_of

# How long, and for how many rows, a job may get nothing of use before its receivers are told.
_OUTAGE_SECONDS, _BLIND_ROWS = 60.0, 500


def load_job(config: JobConfig) -> Job:
    """Raises UsageError if the config cannot keep what the state has learned."""
    try:
        return build_job(config, as_key, may_grow=True)
    except UsageError as error:
        raise UsageError(Phrase("watch {}: {}", repr(config.name), error)) from None


class JobStatus(Sink):
    """Keeps each key's latest for the threads that publish it, and hands events to the outbox.
    The feed replaces the values in its dicts, and never changes them."""

    def __init__(self, config: JobConfig, outbox: Outbox, loaded: Job | None) -> None:
        self.config, self._outbox, self.loaded = config, outbox, loaded
        self.broker, self.is_connection = broker_of(config), is_connection(config.input.source)
        self.job: Job | None = None
        self.runner: Runner | None = None  # while it runs
        self.has_failed = False
        self._up_at = time.monotonic()
        self._told: str | None = None  # the trouble that its receivers know of
        self.records: dict[str | None, Record] = {}
        self.readings: dict[str | None, float] = {}
        self.open_causes: dict[str | None, dict[int, str]] = {}  # by slot
        self.listed_keys: list[str | None] = []  # with metrics and entities of their own

    def start(self) -> Job:
        """The job that was `loaded` to check the plan; after that, the last that was saved."""
        job, self.loaded = self.loaded or load_job(self.config), None
        job.sinks.append(self)
        self.job, self.open_causes = job, {}
        self.listed_keys = job.monitor._keys(self.config.listed_keys)
        return job

    def may_go_on(self) -> bool:
        """Through a reload. If not, it is opened again from its state."""
        sinks = self.job.sinks if self.job else ()
        return not (self.has_failed or any(sink.is_moved() for sink in sinks))

    def is_up(self) -> bool:
        runner = self.runner
        return bool(runner and runner.source.is_connected())

    def tell_of_trouble(self) -> None:
        """A job that hears nothing raises no event, which must not pass for all being well."""
        now, summary, trouble = time.monotonic(), self.job and self.job.summary, None
        if self.is_up() or not (self.is_connection or self.config.input.follow):
            self._up_at = now
        if now - self._up_at > _OUTAGE_SECONDS:
            trouble = "its source cannot be reached"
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
            self.listed_keys = job.monitor._keys(self.config.listed_keys)
        for record in batch.records:
            is_blank = record.y is None and record.mean is None and record.status != "learned"
            if not is_blank and (record.key in self.records or job.monitor._view(record.key)):
                self.records[record.key] = record
                if record.y is not None:
                    self.readings[record.key] = record.y

    def report(self, updates: list[EventUpdate]) -> None:
        for _, event, _ in updates:
            causes = self.open_causes.get(event.key, {}) | {event.slot: event.cause}
            if event.end is not None:
                del causes[event.slot]
            self.open_causes[event.key] = causes
        if self.config.notify or self.broker:
            self._outbox.add_events(self.config.name, updates)

    def sync(self) -> None:
        self._outbox.flush()
        self._outbox.prune(self.config.name)
