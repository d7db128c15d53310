"""Forecasts and events out to an MQTT broker, from a thread and a connection of their own.

Every event is sent. Of forecasts only each key's latest is, so a big fleet or a slow broker makes
them rarer, and never holds up a feed.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

import msgspec

from .._errors import worded
from .._log import log
from ..config.job import JobConfig
from ..config.service import as_key
from ..forecasting.describing import total_of
from ..io.backoff import Backoff
from ..io.sources.mqtt_session import Address
from ..runner.throttle import Throttle
from .answers import Answer, Answerer
from .connection import POLL_SECONDS, Connection
from .health import Trouble
from .overview import Overview
from .plan import broker_of
from .status import JobStatus
from .store import Store
from .topics import AVAILABILITY, OVER, discovery, is_discovery, topic

_SHARE_OF_TIME = 0.05
_EVENTS_AT_ONCE = 100
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0
_NO_TOTAL: dict[str, Any] = dict.fromkeys(["total", "total_lower", "total_upper"])


def receiver_of(address: Address) -> str:
    return f"mqtt:{address}"


class _Sent:
    """What this connection has sent of one job."""

    def __init__(self) -> None:
        self.is_up: bool | None = None
        self.has_cleared = False
        self.forecasts: dict[str | None, tuple[object, ...]] = {}  # what each was made from
        self.totals: dict[str | None, tuple[object, dict[str, Any]]] = {}  # with its horizon's end
        self.announced: dict[str | None, tuple[object, ...]] = {}  # with its kind and unit


class Publisher:
    """One connection to a broker, for all the jobs that publish under one prefix there."""

    def __init__(
        self, address: Address, store: Store, overview: Overview, answerer: Answerer
    ) -> None:
        self._address, self._outbox, self._events = address, store.outbox, store.events
        self._overview, self._answerer = overview, answerer
        self.problem: Trouble | None = Trouble(f"not yet connected to {address}", time.monotonic())
        self._availability = f"{address.filter}/{AVAILABILITY}"
        self.jobs: list[JobStatus] = []  # replaced, never changed
        self._stopping, self._has_been_away = threading.Event(), False
        self._cleared_for: list[JobStatus] | None = None
        self._connection = Connection(address, self._availability, self._hear)
        self._send = self._connection.send
        self._sent: dict[JobStatus, _Sent] = {}
        self._retained: list[tuple[JobStatus, str]] = []  # topics that the outbox has yet to note
        self.thread = threading.Thread(target=self._run, daemon=True)

    def stop(self) -> None:
        """After sending what waits."""
        self._stopping.set()

    def _run(self) -> None:
        backoff = Backoff(_FIRST_RETRY, _LONGEST_RETRY)
        while not (backoff.wait and self._stopping.wait(backoff.wait)):
            try:
                began = time.monotonic()
                self._connect()
                self.problem = None
                if not backoff.wait or self._has_been_away:
                    log.info(f"publishing to {self._address}")
                return self._serve()
            except OSError as error:
                if time.monotonic() - began > _LONGEST_RETRY:
                    backoff.succeed()
                since = self.problem.since if self.problem else time.monotonic()
                self.problem = Trouble(
                    f"the publish broker is down, so events wait: {error}", since
                )
                self._has_been_away = "cannot connect" in str(error)
                if backoff.fail():
                    log.info(f"cannot publish, so events wait: {error}")

    def _connect(self) -> None:
        """Afresh each time: the broker may have lost what was retained."""
        self._sent, self._cleared_for = {}, None
        self._connection.open()
        self._send(self._availability, "online", qos=1)
        is_refused = bool(self._connection.settle())
        for status in self.jobs:
            status.is_refused = is_refused
        if is_refused:
            self._connection.close()
            raise ConnectionError(f"{self._address} does not let this user publish")

    def _hear(self, message: Any) -> None:
        """Handle an answer. Retained messages are ignored, or each connection would repeat them."""
        watch, *key = map(unquote, message.topic[len(self._address.filter) + 1 :].split("/")[:-1])
        verb, _, when = message.payload[:200].decode(errors="replace").strip().partition(" ")
        if not message.retain and any(
            s.config.name == watch and s.config.buttons for s in self.jobs
        ):
            try:
                fields = {
                    "verb": verb,
                    "watch": watch,
                    "key": key[0] if key else None,
                    "time": when or None,
                }
                log.info(self._answerer.answer(msgspec.convert(fields, Answer)))
            except (OSError, ValueError, msgspec.MsgspecError) as error:
                log.info(f"an answer on {message.topic} is refused: {worded(error, as_key)}")

    def _serve(self) -> None:
        forecasts, throttle = self._forecasts(), Throttle(_SHARE_OF_TIME, self._stopping)
        while not self._stopping.is_set():
            self._send_statuses()
            self._send_events()
            is_busy = True
            while is_busy and not throttle.is_over():
                is_busy = next(forecasts)
            self._settle()
            throttle.rest(0 if is_busy else POLL_SECONDS)
        self._send_statuses()
        while self._send_events():
            pass
        deadline = time.monotonic() + 1
        for _ in range(2):  # the rest of this round, and a whole one
            while next(forecasts) and time.monotonic() < deadline:
                pass
        self._send(self._availability, "offline", qos=1)
        self._settle()
        self._connection.close()

    def _settle(self) -> None:
        self._connection.settle()
        retained, self._retained = self._retained, []
        for status, pairs in groupby(retained, itemgetter(0)):
            topics = [name for _, name in pairs]
            self._outbox.note_retained(str(status.config.publish), status.config.name, topics)

    def _clear_removed(self, jobs: list[JobStatus]) -> None:
        self._settle()
        for url, name in self._outbox.retained():
            is_here = broker_of(JobConfig(publish=url)) == self._address
            if is_here and all(status.config.name != name for status in jobs):
                self._clear(url, name, self._outbox.retained_topics(url, name))

    def _clear_unwanted_entities(self, status: JobStatus) -> None:
        """Home Assistant keeps an entity until an empty message takes the place of its own."""
        assert status.job
        url, name = str(status.config.publish), status.config.name
        keys = status.listed_keys if status.config.discovery else []
        wanted = {
            entity
            for key, view in zip(keys, status.job.engine.views(keys), strict=True)
            for entity, _ in (discovery(status, key, view.signal) if view else ())
        }
        entities = filter(is_discovery, self._outbox.retained_topics(url, name))
        self._clear(url, name, [entity for entity in entities if entity not in wanted])

    def _clear(self, url: str, watch: str, topics: list[str]) -> None:
        for retained in topics:
            self._send(retained, "", qos=1)
        self._settle()
        self._outbox.forget_retained(url, watch, topics)

    def _send_statuses(self) -> None:
        jobs = self.jobs
        for gone in self._sent.keys() - jobs:
            del self._sent[gone]
        if jobs is not self._cleared_for:
            self._clear_removed(jobs)
            self._cleared_for = jobs
            if answers := [
                topic(status, None, "answer") for status in jobs if status.config.buttons
            ]:
                self._connection.listen(
                    [*answers, *(f"{topic[:-7]}/+/answer" for topic in answers)]
                )
        for status in jobs:
            sent = self._sent.setdefault(status, _Sent())
            if sent.is_up is None:
                self._retained.append((status, topic(status, None, AVAILABILITY)))
            if status.job and not sent.has_cleared:
                self._clear_unwanted_entities(status)
                sent.has_cleared = True
            if (is_up := status.is_up()) != sent.is_up:
                sent.is_up = is_up
                text = "online" if is_up else "offline"
                self._send(topic(status, None, AVAILABILITY), text, qos=1)

    def _send_events(self) -> bool:
        receiver = receiver_of(self._address)
        notices = self._outbox.waiting(receiver, _EVENTS_AT_ONCE)
        by_name = {status.config.name: status for status in self.jobs}
        for notice in notices.values():
            if (
                (event := notice.event)
                and not notice.is_reminder
                and (status := by_name.get(notice.watch))
            ):
                self._announce(status, event.key)
                kind = {"event_type": event.cause if notice.is_new else OVER, "watch": notice.watch}
                payload = kind | msgspec.structs.asdict(event)
                self._send(topic(status, event.key, "event"), payload, qos=1, retain=False)
        if notices:
            self._settle()
            self._outbox.delivered(receiver, max(notices))
        return bool(notices)

    def _forecasts(self) -> Iterator[bool]:
        """Round and round the keys. True after sending one, and False at the end of a round."""
        while True:
            for status, sent in list(self._sent.items()):
                events = self._events.open_of(status.config.name)
                for key in {**status.records, **events, **status.touched}:
                    causes = key in events and [e.state.cause for e in events.get(key, {}).values()]
                    now = status.records.get(key), causes, status.touched.get(key)
                    before = sent.forecasts.get(key)
                    if not before or before[0] is not now[0] or before[1:] != now[1:]:
                        if before and before[2] is not now[2]:
                            sent.totals.pop(key, None)
                        sent.forecasts[key] = now
                        self._announce(status, key)
                        payload = self._payload(status, sent, key, now[0])
                        self._send(topic(status, key, "forecast"), payload)
                        yield True
            yield False

    def _payload(
        self, status: JobStatus, sent: _Sent, key: str | None, record: Any
    ) -> dict[str, Any]:
        """A key may have an open event, and no record since a restart."""
        assert status.job
        (described,) = self._overview.describe(status, [key])
        record = record or status.job.engine.record_type(
            None, described["time"], key, described["reading"], status=None
        )
        payload: dict[str, Any] = msgspec.to_builtins(record) | self._total(status, sent, record)
        payload["open"] = sorted(event["cause"] for event in described["events"])
        payload["acked"] = sorted(event["cause"] for event in described["events"] if event["acked"])
        return payload | {"state": described["state"], "muted_until": described["muted_until"]}

    def _announce(self, status: JobStatus, key: str | None) -> None:
        """Again if its kind or its unit turns out to be another."""
        sent, job = self._sent.setdefault(status, _Sent()), status.job
        is_listed = job and status.config.discovery and key in status.listed_keys
        view = job.engine.view(key) if job and is_listed else None
        if sent.announced.get(key) == (facts := view.signal[:2] if view else ()):
            return
        sent.announced[key] = facts
        self._retained += [(status, topic(status, key, leaf)) for leaf in ("forecast", "horizon")]
        for name, config in discovery(status, key, view.signal) if view else ():
            self._send(name, config)
            self._retained.append((status, name))

    def _total(self, status: JobStatus, sent: _Sent, record: Any) -> dict[str, Any]:
        """The horizon is worked out and sent once for each of its steps."""
        config, key = status.config.monitor, record.key
        if not (config.horizon and status.job):
            return {}
        end, total = sent.totals.get(key, (None, _NO_TOTAL))
        if record.ahead_time not in (None, end):
            with suppress(ValueError):  # the job's log says why it has no forecast
                forecast = status.job.engine.forecast(key)
                if summed := total_of(forecast):
                    figures = summed[0].mean, *summed[0].interval(config.level)
                    total = dict(zip(_NO_TOTAL, figures, strict=True))
                lower, upper = (ends.tolist() for ends in forecast.interval(config.level))
                steps = {
                    "time": forecast._labels()[-len(forecast) :],
                    "mean": forecast.mean.tolist(),
                }
                steps |= {"lower": lower, "upper": upper}
                self._send(topic(status, key, "horizon"), steps | total)
            sent.totals[key] = record.ahead_time, total
        return total
