"""Forecasts and events out to an MQTT broker, from a thread and a connection of their own.

Every event is sent. Of forecasts only each key's latest is, so a big fleet or a slow broker makes
them rarer, and never holds up a feed.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from .._log import log
from ..io.backoff import Backoff
from ..io.records import Record
from ..io.sources.mqtt_session import Address, passing_client_id
from ..runner.throttle import Throttle
from .outbox import Outbox
from .status import JobStatus
from .topics import AVAILABILITY, OVER, discovery, topic

_POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 30.0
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
        self.forecasts: dict[str | None, tuple[Record, object]] = {}  # with its open causes
        self.totals: dict[str | None, tuple[object, dict[str, Any]]] = {}  # with its horizon's end
        self.announced: set[str | None] = set()


class Publisher:
    """One connection to a broker, for all the jobs that publish under one prefix there."""

    def __init__(self, address: Address, outbox: Outbox) -> None:
        self._address, self._outbox = address, outbox
        self._availability = f"{address.filter}/{AVAILABILITY}"
        self.jobs: list[JobStatus] = []  # replaced, never changed
        self._stopping = threading.Event()
        self._client: Any = None
        self._sent: dict[JobStatus, _Sent] = {}
        self._unacknowledged: list[Any] = []
        self.thread = threading.Thread(target=self._run, daemon=True)

    def stop(self) -> None:
        """After sending what waits."""
        self._stopping.set()

    def _run(self) -> None:
        backoff = Backoff(_FIRST_RETRY, _LONGEST_RETRY)
        while not (backoff.wait and self._stopping.wait(backoff.wait)):
            try:
                self._connect()
                log.info(f"publishing to {self._address}")
                backoff.succeed()
                return self._serve()
            except OSError as error:
                if backoff.fail():
                    log.info(f"cannot publish, so events wait: {error}")

    def _connect(self) -> None:
        """Afresh each time: the broker may have lost what was retained."""
        from ..io.sources.mqtt_client import BufferedClient

        answers: list[Any] = []
        self._client = client = BufferedClient(passing_client_id())
        self._sent, self._unacknowledged = {}, []
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.on_connect = lambda _client, _data, _flags, reason, _: answers.append(reason)
        client.reach(self._address)
        while not answers and not client.turn(_POLL_SECONDS):
            pass
        if not answers or answers[0].is_failure:
            cause = answers[0] if answers else "it closed the connection"
            raise ConnectionError(f"cannot connect to {self._address}: {cause}")
        self._send(self._availability, "online", qos=1)

    def _serve(self) -> None:
        forecasts, throttle = self._forecasts(), Throttle(_SHARE_OF_TIME, self._stopping)
        while not self._stopping.is_set():
            self._send_statuses()
            self._send_events()
            is_busy = True
            while is_busy and not throttle.is_over():
                is_busy = next(forecasts)
            self._settle()
            throttle.rest(0 if is_busy else _POLL_SECONDS)
        while self._send_events():
            pass
        deadline = time.monotonic() + 1
        for _ in range(2):  # the rest of this round, and a whole one
            while next(forecasts) and time.monotonic() < deadline:
                pass
        self._send(self._availability, "offline", qos=1)
        self._settle()
        self._client.disconnect()

    def _send(self, name: str, payload: Any, qos: int = 0, retain: bool = True) -> None:
        data = payload if isinstance(payload, str) else msgspec.json.encode(payload)
        sent = self._client.publish(name, data, qos, retain)
        if sent.rc:
            raise ConnectionError(f"lost {self._address}")
        self._unacknowledged += [sent] * qos

    def _settle(self) -> None:
        """Until all has left, and what needs an answer has one."""
        wait, deadline = 0.0, time.monotonic() + _PATIENCE_SECONDS
        while not wait or self._unacknowledged or self._client.has_unsent():
            if self._client.turn(wait) or time.monotonic() > deadline:
                raise ConnectionError(f"lost {self._address}")
            self._unacknowledged = [m for m in self._unacknowledged if not m.is_published()]
            wait = _POLL_SECONDS

    def _send_statuses(self) -> None:
        jobs = self.jobs
        for gone in self._sent.keys() - jobs:
            del self._sent[gone]
            if all(status.config.name != gone.config.name for status in jobs):
                self._send(topic(gone, None, AVAILABILITY), "offline", qos=1)
        for status in jobs:
            sent = self._sent.setdefault(status, _Sent())
            if (is_up := status.is_up()) != sent.is_up:
                sent.is_up = is_up
                text = "online" if is_up else "offline"
                self._send(topic(status, None, AVAILABILITY), text, qos=1)

    def _send_events(self) -> bool:
        receiver = receiver_of(self._address)
        notices = self._outbox.waiting(receiver, _EVENTS_AT_ONCE)
        by_name = {status.config.name: status for status in self.jobs}
        for notice in notices.values():
            if (event := notice.event) and (status := by_name.get(notice.watch)):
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
                for key in list(status.records):
                    record, causes = status.records[key], status.open_causes.get(key)
                    before = sent.forecasts.get(key)
                    if not before or before[0] is not record or before[1] is not causes:
                        sent.forecasts[key] = record, causes
                        self._announce(status, key)
                        payload = msgspec.to_builtins(record) | self._total(status, sent, record)
                        payload["open"] = sorted((causes or {}).values())
                        self._send(topic(status, key, "forecast"), payload)
                        yield True
            yield False

    def _announce(self, status: JobStatus, key: str | None) -> None:
        sent = self._sent.setdefault(status, _Sent())
        if key in sent.announced or not (status.config.discovery and status.job):
            return
        sent.announced.add(key)
        if key in status.listed_keys and (view := status.job.monitor._view(key)):
            for name, config in discovery(status, key, view.signal.unit):
                self._send(name, config)

    def _total(self, status: JobStatus, sent: _Sent, record: Any) -> dict[str, Any]:
        """The horizon is worked out and sent once for each of its steps."""
        config, key = status.config.monitor, record.key
        if not (config.horizon and status.job):
            return {}
        end, total = sent.totals.get(key, (None, _NO_TOTAL))
        if record.ahead_time not in (None, end):
            with suppress(ValueError):  # the job's log says why it has no forecast
                forecast = status.job.monitor.forecast(key)
                summed = forecast.total()
                total = dict(
                    zip(_NO_TOTAL, [summed.mean, *summed.interval(config.level)], strict=True)
                )
                lower, upper = (ends.tolist() for ends in forecast.interval(config.level))
                steps = {
                    "time": forecast._labels()[-len(forecast) :],
                    "mean": forecast.mean.tolist(),
                }
                steps |= {"lower": lower, "upper": upper}
                self._send(topic(status, key, "horizon"), steps | total)
            sent.totals[key] = record.ahead_time, total
        return total
