"""Bringing what runs into line with a plan: at the start, and at each reload."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

from .._errors import UsageError
from ..checkpoint import archive
from ..checkpoint.files import holding, replacing
from ..io.sources.base import Json, Notify
from ..io.sources.mqtt_session import Address
from ..monitor.core import MonitorCore
from . import notifications, publisher
from .feed import Feed, Surroundings
from .metrics import Metrics
from .notifications import Courier
from .outbox import Outbox
from .plan import Plan, WatchPlan
from .publisher import Publisher
from .status import Served, load_monitor
from .topics import own_topics

_OUTBOX = "outbox.sqlite"
# How long a stop waits for receivers. What they have not taken by then waits for the next start.
_PARTING_SECONDS = 5.0


def load_monitors(plans: Iterable[WatchPlan]) -> dict[str, MonitorCore]:
    """A state that does not fit its plan is a mistake, and raises. One that cannot be read is
    left out, and fails its own watch alone."""
    cores = {}
    for plan in plans:
        try:
            cores[plan.name] = load_monitor(plan)
        except UsageError:
            raise
        except (OSError, ValueError):
            continue
    return cores


def _saved_position(plan: WatchPlan) -> Json:
    with suppress(OSError, ValueError), archive.reading(plan.state) as contents:
        return contents.run or {}
    return {}


class Service:
    def __init__(self, folder: Path, notify: Notify) -> None:
        self._folder, self._notify = folder, notify
        self._locks, self._held = ExitStack(), set[Path]()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._hold(folder / _OUTBOX)
        self._outbox = Outbox(folder / _OUTBOX)
        self._plan = Plan(folder, None, 0, {})
        self._is_own = own_topics(())
        self._around = Surroundings(
            self._outbox, notify, lambda topic: self._is_own(topic), lambda: self._plan.save_every
        )
        self.watches: dict[str, Served] = {}
        self._feeds: list[Feed] = []
        self._couriers: dict[str, Courier] = {}
        self._publishers: dict[Address, Publisher] = {}
        self._metrics: Metrics | None = None

    def _hold(self, path: Path) -> None:
        if path not in self._held:
            self._locks.enter_context(holding(path))
            self._held.add(path)

    def has_work(self) -> bool:
        return bool(self._metrics) or any(feed.thread.is_alive() for feed in self._feeds)

    def apply(self, plan: Plan) -> None:
        """If it raises, what was running goes on as it was."""
        if plan.state != self._folder:
            raise UsageError("state can change only with a restart")
        kept = {
            name: served
            for name, served in self.watches.items()
            if served.plan == plan.watches.get(name) and served.may_go_on()
        }
        for own in plan.watches.values():
            self._hold(own.state)
        cores = load_monitors(own for own in plan.watches.values() if own.name not in kept)
        self._serve_metrics(plan.metrics)
        was_running = self.watches.keys() & cores.keys()
        former = [served.plan for served in self.watches.values()]
        self.watches = {
            name: kept.get(name) or Served(own, self._outbox, cores.get(name))
            for name, own in plan.watches.items()
        }
        self._plan, self._is_own = plan, own_topics([*former, *plan.watches.values()])
        self._address_outbox()
        placed = self._rearrange_feeds()
        for name in was_running:
            self.watches[name].forget_monitor()  # it has been saved since
        self._start_feeds([served for served in self.watches.values() if served not in placed])
        self._arrange_receivers()

    def _serve_metrics(self, address: tuple[str, int] | None) -> None:
        if address == self._plan.metrics:
            return
        former, self._metrics = self._metrics, None
        try:
            if address:
                self._metrics = Metrics(address, lambda: list(self.watches.values()), self._outbox)
                self._notify(f"metrics at {self._metrics.url}")
        except OSError:
            self._metrics = former
            raise
        if former:
            former.close()

    def _address_outbox(self) -> None:
        """A watch that has gone still owes its notices to the receivers that others have."""
        plans = self._plan.watches.values()
        receivers = {own.name: list(map(notifications.receiver_of, own.notify)) for own in plans}
        in_use = set().union(*receivers.values())
        for name, lost in self._outbox.drop_watches(receivers, in_use).items():
            self._notify(f"{name} has gone with its receivers, so {lost:,} notices are dropped")
        for own in plans:
            brokers = [publisher.receiver_of(own.publish)] if own.publish else []
            self._outbox.address(own.name, receivers[own.name] + brokers)

    def _rearrange_feeds(self) -> list[Served]:
        """Keep the feeds that can go on, and stop the rest. Returns the watches that they have."""
        going_on, stopping = {}, []
        for feed in self._feeds:
            wanted = [served for served in feed.watches if served in self.watches.values()]
            if feed.plan.is_connection:
                wanted = [
                    s for s in self.watches.values() if _reading(s.plan) == _reading(feed.plan)
                ]
            leaving = {s.plan.name for s in feed.watches} - {s.plan.name for s in wanted}
            arriving = {s.plan.name for s in wanted} - {s.plan.name for s in feed.watches}
            elsewhere = {s.plan.name for other in self._feeds for s in other.watches}
            # A watch that moves between feeds must be saved by one before the other opens it.
            moves = leaving & self.watches.keys() or arriving & elsewhere
            if set(wanted) == set(feed.watches):
                going_on[feed] = feed.watches
            elif wanted and feed.plan.is_connection and feed.is_whole() and not moves:
                going_on[feed] = wanted
            else:
                stopping.append(feed)
        _stop(stopping, None)
        for feed, wanted in going_on.items():
            feed.watches = wanted
        self._feeds = list(going_on)
        return [served for wanted in going_on.values() for served in wanted]

    def _start_feeds(self, watches: list[Served]) -> None:
        """Watches of a file share a reading of it if they were saved at the same place."""
        groups: dict[str, list[Served]] = {}
        for served in watches:
            plan = served.plan
            place = None if plan.is_connection else _saved_position(plan).get("files")
            groups.setdefault(repr((_reading(plan), place)), []).append(served)
        for group in groups.values():
            plan = group[0].plan
            anchor = self._anchor(group) if plan.is_connection else plan.state
            self._feeds.append(Feed(group, anchor, self._around))

    def _anchor(self, group: list[Served]) -> Path:
        """A file that names the source. If its topics have changed, it keeps its session."""
        source = group[0].plan.source.name
        known = {path: path.read_text() for path in self._folder.glob("*.source")}
        in_use = {own.source.name for own in self._plan.watches.values()}
        former = (self._folder / _saved_position(s.plan).get("feed", "") for s in group)
        free = (self._folder / f"{number}.source" for number in count(1))
        anchor = (
            next((path for path in known if known[path] == source), None)
            or next((path for path in former if path in known and known[path] not in in_use), None)
            or next(path for path in free if path not in known)
        )
        self._hold(anchor)
        if known.get(anchor) != source:
            with replacing(anchor) as file:
                file.write(source.encode())
        return anchor

    def _arrange_receivers(self) -> None:
        plans = self._plan.watches.values()
        urls = {
            url: f"receiver {number} of {plan.name}"
            for plan in reversed(plans)
            for number, url in enumerate(plan.notify, 1)
        }
        addresses = {plan.publish for plan in plans if plan.publish}
        leaving: list[Any] = [self._couriers.pop(url) for url in self._couriers.keys() - urls]
        leaving += [
            self._publishers.pop(address) for address in self._publishers.keys() - addresses
        ]
        _stop(leaving, _PARTING_SECONDS)
        for url in urls.keys() - self._couriers.keys():
            self._couriers[url] = Courier(url, urls[url], self._outbox, self._notify)
        for address in addresses:
            own = self._publishers.get(address) or Publisher(address, self._outbox, self._notify)
            own.watches = [s for s in self.watches.values() if s.plan.publish == address]
            if address not in self._publishers:
                self._publishers[address] = own
                own.thread.start()

    def close(self) -> None:
        with self._locks:
            _stop(self._feeds, None)
            _stop([*self._couriers.values(), *self._publishers.values()], _PARTING_SECONDS)
            if self._metrics:
                self._metrics.close()
            self._outbox.flush()


def _reading(plan: WatchPlan) -> tuple[Any, ...]:
    """What watches must have in common to share a source."""
    source = plan.source._replace(dated=False) if plan.is_connection else plan.source
    return source, plan.hints._replace(target="")


def _stop(workers: list[Any], seconds: float | None) -> None:
    """All at once, and wait this long for their threads."""
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + (seconds or threading.TIMEOUT_MAX / 2)
    for worker in workers:
        worker.thread.join(max(deadline - time.monotonic(), 0))
