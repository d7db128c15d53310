"""Bringing what runs into line with a plan: at the start, and at each reload."""

import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .._errors import OptionError, UsageError, worded
from .._log import log
from ..checkpoint.files import holding, is_for_want_of_room, replacing
from ..checkpoint.position import Position
from ..config.job import JobConfig
from ..config.service import ServiceConfig, as_key
from ..io.sources.mqtt_session import Address
from ..runner.job import Job
from . import publisher
from .access import Access, token_of
from .answers import Answer, Answerer
from .feed import Feed
from .health import Trouble
from .learning import load_job
from .metrics import Metrics
from .notifications import NotificationSender, Receiver, receivers_of
from .overview import Overview
from .plan import Plan, broker_of
from .publisher import Publisher
from .requests import UNSAVED, reply_to_requests
from .sessions import end_sessions
from .status import JobStatus
from .store import STORE, Store
from .topics import own_topics

# How long a stop waits for receivers. What they have not taken by then waits for the next start.
_PARTING_SECONDS = 5.0
_ROOM_SECONDS = 3.0


def _load_jobs(configs: Iterable[JobConfig], store: Store) -> dict[str, Job]:
    """A state that does not fit its config is a mistake, and raises. One that cannot be read is
    left out, and fails its own job alone."""
    jobs = {}
    for config in configs:
        try:
            jobs[config.name] = load_job(config, store.readings)
        except UsageError:
            raise
        except (OSError, ValueError):
            continue
    return jobs


class Service:
    """Owns the store, and the threads of the feeds, the receivers and the metrics."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks, self._held = ExitStack(), set[Path]()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._hold(folder / STORE)
        self._store = Store.open(folder)
        self._outbox = self._store.outbox
        (folder / UNSAVED).touch()
        self._config, self._is_own = ServiceConfig(folder), own_topics(())
        self.jobs: dict[str, JobStatus] = {}
        self._feeds: list[Feed] = []
        self._senders: dict[str, NotificationSender] = {}
        self._publishers: dict[Address, Publisher] = {}
        self._metrics: Metrics | None = None
        self._room_tried = time.monotonic()
        self._overview = Overview(lambda: self.jobs, self._store, self._problems)
        self._answerer = Answerer(self._overview, self._store)
        self.web: Any = None

    def _hold(self, path: Path | None) -> None:
        if path and path not in self._held:
            self._locks.enter_context(holding(path))
            self._held.add(path)

    def has_work(self) -> bool:
        is_feeding = any(feed.thread.is_alive() for feed in self._feeds)
        return is_feeding or bool(self._metrics or self.web or self._wanting_room())

    def _wanting_room(self) -> list[JobConfig]:
        return [
            status.config for status in self.jobs.values() if is_for_want_of_room(status.failure)
        ]

    def _problems(self) -> Iterator[Trouble]:
        if failure := self._store.failure:
            yield Trouble(f"events cannot be stored: {worded(failure, as_key)}", time.monotonic())
        outlets: list[Any] = [*self._publishers.values(), *self._senders.values()]
        yield from filter(None, (outlet.problem for outlet in outlets))

    def _outcome(self, answer: Answer | None) -> Any:
        """Of a request from the command line."""
        if answer:
            return self._answerer.answer(answer)
        return self._overview.status() | ({"link": self.web.link()} if self.web else {})

    def attend(self) -> None:
        """To be called every moment or so."""
        reply_to_requests(self._folder, self._outcome)
        for name, key in self._store.mutes.take_ended():
            if name in self.jobs:
                self.jobs[name].end_mute(key)
        for status in self.jobs.values():
            status.tell_of_trouble()
            status.remind()
        if time.monotonic() - self._room_tried > _ROOM_SECONDS and (
            waiting := self._wanting_room()
        ):
            self._room_tried = time.monotonic()
            with suppress(OSError, ValueError):
                if all(map(_has_room, waiting)):
                    self.apply(
                        Plan(self._config, {n: status.config for n, status in self.jobs.items()})
                    )
                    for config in waiting:
                        log.info(f"there is room again, so {config.name} goes on")
                        self._outbox.add_message(config.name, "it is working again", False)

    def apply(self, plan: Plan) -> None:
        """If it raises, what was running goes on as it was."""
        if plan.service.state != self._folder:
            raise OptionError("state", "can change only with a restart")
        former = self.jobs
        kept = {
            n: status
            for n, status in former.items()
            if status.config == plan.jobs.get(n) and status.may_go_on()
        }
        for config in plan.jobs.values():
            self._hold(config.state)
        loaded = _load_jobs(
            (job for job in plan.jobs.values() if job.name not in kept), self._store
        )
        self._serve_metrics(plan.service.metrics)
        self._config = replace(self._config, metrics=plan.service.metrics)
        self._serve_page(plan.service.web)
        self.jobs = {
            name: kept.get(name) or JobStatus(config, self._store, loaded.get(name))
            for name, config in plan.jobs.items()
        }
        self._config, self._is_own = (
            plan.service,
            own_topics([*former.values(), *self.jobs.values()]),
        )
        self._address_outbox()
        placed = self._rearrange_feeds()
        for name in former.keys() & loaded.keys():
            self.jobs[name].loaded = None  # it has been saved since
        self._start_feeds([status for status in self.jobs.values() if status not in placed])
        self._arrange_receivers()
        self._end_sessions()

    def _serve_page(self, address: tuple[str, int] | None) -> None:
        if address != self._config.web:
            former, self.web = self.web, address and self._new_web(address)
            if self.web:
                log.info(f"the page is at {self.web.url}; 'streamblr status' prints a link to it")
            if former:
                former.close()

    def _new_web(self, address: tuple[str, int]) -> Any:
        from .web import Web

        access = Access(token_of(self._folder))
        return Web(address, access, self._overview, self._answerer, self._store)

    def _end_sessions(self) -> None:
        configs = [status.config for status in self.jobs.values()]
        sources = {config.input.source for config in configs}
        named = {path: path.read_text() for path in self._folder.glob("*.source")}
        if left := [
            p for p, source in named.items() if source[:4] == "mqtt" and source not in sources
        ]:
            end_sessions(self._folder, left, [config.state for config in configs])

    def _serve_metrics(self, address: tuple[str, int] | None) -> None:
        if address == self._config.metrics:
            return
        former, self._metrics = self._metrics, None
        try:
            if address:
                self._metrics = Metrics(address, lambda: list(self.jobs.values()), self._store)
                log.info(f"metrics at {self._metrics.url}")
        except OSError:
            self._metrics = former
            raise
        if former:
            former.close()

    def _receivers_of(self, name: str) -> list[Receiver]:
        urls = enumerate(self.jobs[name].config.notify, 1)
        return [each for k, url in urls for each in receivers_of(url, f"receiver {k} of {name}")]

    def _address_outbox(self) -> None:
        """Set each job's receivers. A removed job's waiting notices still go to any receiver that
        another job uses."""
        receivers = {name: [each.name for each in self._receivers_of(name)] for name in self.jobs}
        in_use = set().union(*receivers.values())
        for name, lost in self._outbox.drop_watches(receivers, in_use).items():
            log.info(f"{name} has gone with its receivers, so {lost:,} notices are dropped")
        for name, status in self.jobs.items():
            brokers = [publisher.receiver_of(status.broker)] if status.broker else []
            self._outbox.address(name, receivers[name] + brokers)

    def _rearrange_feeds(self) -> list[JobStatus]:
        """Keep the feeds that can go on, and stop the rest. Returns the jobs that they have."""
        going_on, stopping = {}, []
        for feed in self._feeds:
            wanted = [status for status in feed.jobs if status in self.jobs.values()]
            if feed.first.is_connection:
                wanted = [s for s in self.jobs.values() if _reading(s) == _reading(feed.first)]
            leaving = {s.config.name for s in feed.jobs} - {s.config.name for s in wanted}
            arriving = {s.config.name for s in wanted} - {s.config.name for s in feed.jobs}
            elsewhere = {s.config.name for other in self._feeds for s in other.jobs}
            # A job that moves between feeds must be saved by one before the other opens it.
            moves = leaving & self.jobs.keys() or arriving & elsewhere
            if set(wanted) == set(feed.jobs):
                going_on[feed] = feed.jobs
            elif wanted and feed.first.is_connection and feed.is_whole() and not moves:
                going_on[feed] = wanted
            else:
                stopping.append(feed)
        _stop(stopping, None)
        for feed, wanted in going_on.items():
            feed.jobs, feed.save_every = wanted, self._config.save_every
        self._feeds = list(going_on)
        return [status for wanted in going_on.values() for status in wanted]

    def _start_feeds(self, jobs: list[JobStatus]) -> None:
        """Jobs of a file share a reading of it if they were saved at the same place."""
        groups: dict[str, list[JobStatus]] = {}
        for status in jobs:
            place = () if status.is_connection else self._saved_position(status).files
            groups.setdefault(repr((_reading(status), place)), []).append(status)
        for group in groups.values():
            anchor = self._anchor(group) if group[0].is_connection else group[0].config.state
            assert anchor
            every = self._config.save_every
            self._feeds.append(
                Feed(group, anchor, every, self._outbox, lambda topic: self._is_own(topic))
            )

    def _anchor(self, group: list[JobStatus]) -> Path:
        """The `.source` file after which this source's journal and session are named. If only the
        topics have changed, the old file is reused, which keeps the MQTT session."""
        source = group[0].config.input.source
        known = {path: path.read_text() for path in self._folder.glob("*.source")}
        in_use = {status.config.input.source for status in self.jobs.values()}
        former = (self._folder / (self._saved_position(status).feed or "") for status in group)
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
        receivers = {
            receiver.name: receiver
            for name in reversed(self.jobs)
            for receiver in self._receivers_of(name)
        }
        addresses = {status.broker for status in self.jobs.values() if status.broker}
        leaving: list[Any] = [self._senders.pop(name) for name in self._senders.keys() - receivers]
        for url, name in self._outbox.retained():  # a publisher with no jobs clears what is left
            with suppress(ValueError):
                address = broker_of(JobConfig(publish=url, name=name))
                if address and address not in {*addresses, *self._publishers}:
                    self._publishers[address] = self._new_publisher(address)
                    self._publishers[address].thread.start()
        for address in self._publishers.keys() - addresses:
            self._publishers[address].jobs = []
            leaving.append(self._publishers.pop(address))
        _stop(leaving, _PARTING_SECONDS)
        for name in receivers.keys() - self._senders.keys():
            self._senders[name] = NotificationSender(receivers[name], self._store)
        for address in addresses:
            to_broker = self._publishers.get(address) or self._new_publisher(address)
            to_broker.jobs = [s for s in self.jobs.values() if s.broker == address]
            if address not in self._publishers:
                self._publishers[address] = to_broker
                to_broker.thread.start()

    def _new_publisher(self, address: Address) -> Publisher:
        return Publisher(address, self._store, self._overview, self._answerer)

    def _saved_position(self, status: JobStatus) -> Position:
        with suppress(OSError, ValueError):
            status.loaded = status.loaded or load_job(status.config, self._store.readings)
        return status.loaded.position if status.loaded else Position()

    def is_held_up(self) -> bool:
        """After `close`: by a receiver that has yet to reply."""
        return any(sender.thread.is_alive() for sender in self._senders.values())

    def close(self) -> None:
        with self._locks:
            if self.web:
                self.web.close()
            _stop(self._feeds, None)
            _stop([*self._senders.values(), *self._publishers.values()], _PARTING_SECONDS)
            if self._metrics:
                self._metrics.close()
            self._store.close()
            (self._folder / UNSAVED).unlink(missing_ok=True)


def _has_room(config: JobConfig) -> bool:
    """Raises OSError unless its files could grow, and its state could be written again."""
    for path in filter(None, config.files().values()):
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            size = (1 << 20) + (
                path.stat().st_size if path == config.state and path.exists() else 0
            )
            if probe.write(bytes(size)) < size:
                return False
    return True


def _reading(status: JobStatus) -> tuple[Any, ...]:
    """What jobs must have in common to share a source."""
    return status.config.input, status.is_connection or bool(status.config.monitor.time)


def _stop(workers: list[Any], seconds: float | None) -> None:
    """All at once, and wait this long for their threads."""
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + (seconds or threading.TIMEOUT_MAX / 2)
    for worker in workers:
        worker.thread.join(max(deadline - time.monotonic(), 0))
