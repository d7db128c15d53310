"""A watch as the rest of the service sees it, through failures and restarts of its source."""

from __future__ import annotations

import time
from itertools import islice

from .._errors import UsageError
from ..io.sinks.base import Sink
from ..monitor import stored
from ..monitor.alarms import Change
from ..monitor.core import MonitorCore
from ..monitor.records import Record
from ..runner.job import Watch
from ..runner.resuming import open_monitor
from ..runner.runner import Pipeline
from .outbox import Outbox
from .plan import WatchPlan

# How long, and for how many rows, a watch may get nothing of use before its receivers are told.
_OUTAGE_SECONDS, _BLIND_ROWS = 60.0, 500


def load_monitor(plan: WatchPlan) -> MonitorCore:
    """Raises UsageError if the plan cannot keep what the state has learned."""
    try:
        saved = stored.read(plan.state) if plan.state.exists() else None
        return open_monitor(saved, plan.spec, plan.kind, plan.params, may_grow=True)
    except UsageError as error:
        raise UsageError(f"watch {plan.name!r}: {error}") from None


class Served(Sink):
    """Keeps each key's latest for the threads that publish it, and hands events to the outbox."""

    def __init__(self, plan: WatchPlan, outbox: Outbox, loaded: MonitorCore | None) -> None:
        self.plan, self._outbox, self._loaded = plan, outbox, loaded
        self.watch: Watch | None = None
        self.pipeline: Pipeline | None = None  # while it runs
        self.has_failed = False
        self._up_at = time.monotonic()
        self._told: str | None = None  # the trouble that its receivers know of
        self.records: dict[str | None, Record] = {}
        self.readings: dict[str | None, float] = {}
        self.open_causes: dict[str | None, dict[int, str]] = {}  # by slot; replaced, never changed

    def take_monitor(self) -> MonitorCore:
        """The one that was loaded to check the plan; after that, the last that was saved."""
        core, self._loaded = self._loaded or load_monitor(self.plan), None
        self.open_causes = {}
        return core

    def forget_monitor(self) -> None:
        self._loaded = None

    def may_go_on(self) -> bool:
        """Through a reload. If not, it is opened again from its state."""
        sinks = self.watch.sinks if self.watch else ()
        return not (self.has_failed or any(sink.is_moved() for sink in sinks))

    def is_up(self) -> bool:
        pipeline = self.pipeline
        return bool(pipeline and pipeline.source.is_connected())

    def tell_of_trouble(self) -> None:
        """A watch that hears nothing raises no event, which must not pass for all being well."""
        now, core, trouble = time.monotonic(), self.watch and self.watch.core, None
        if self.is_up() or not (self.plan.is_connection or self.plan.source.follow):
            self._up_at = now
        if now - self._up_at > _OUTAGE_SECONDS:
            trouble = "its source cannot be reached"
        elif core and core.scores.rows >= _BLIND_ROWS and core.inference.lacks_a_column():
            trouble = "no row has had all its columns"
        if trouble != self._told and not self.has_failed:
            message = (
                f"{trouble}; the service's log says more" if trouble else "it is working again"
            )
            self._outbox.add_message(self.plan.name, message, bool(trouble))
            self._told = trouble

    def listed_keys(self) -> list[str | None]:
        """Those that get metrics and Home Assistant entities of their own: the first to come."""
        fleet = self.watch.core.fleet.series if self.watch else {}
        return list(islice(fleet, self.plan.listed_keys))

    def saved_ago(self) -> float | None:
        return time.monotonic() - self.watch.saved_at if self.watch else None

    def write(self, records: list[Record]) -> None:
        assert self.watch
        known = self.watch.core.fleet.series
        for record in records:
            if record.y is not None and record.key in known:
                self.records[record.key], self.readings[record.key] = record, record.y
            elif record.mean is not None and record.key in known:
                self.records[record.key] = record

    def report(self, changes: list[Change]) -> None:
        for _, slot, event, _ in changes:
            causes = self.open_causes.get(event.key, {}) | {slot: event.cause}
            if event.end is not None:
                del causes[slot]
            self.open_causes[event.key] = causes
        if self.plan.notify or self.plan.publish:
            self._outbox.add_events(self.plan.name, changes)

    def sync(self) -> None:
        self._outbox.flush()
        self._outbox.prune(self.plan.name)
