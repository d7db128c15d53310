"""Forecasts and events out to an MQTT broker, from a thread and a connection of their own.

Every event is sent. Of forecasts only each key's latest is, so a big fleet or a slow broker makes
them rarer, and never holds up a feed.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ..io.sources.base import Notify
from ..io.sources.mqtt_session import Address, passing_client_id
from ..monitor.records import Record
from ..runner.throttle import Turns
from .outbox import Outbox
from .status import Served
from .topics import AVAILABILITY, OVER, discovery, topic

_POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 30.0
_SHARE_OF_TIME = 0.05
_EVENTS_AT_ONCE = 100
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0
_NO_TOTAL: dict[str, Any] = dict.fromkeys(["total", "total_lower", "total_upper"])


def receiver_of(address: Address) -> str:
    return f"mqtt:{address}"


class _Sent:
    """What this connection has sent of one watch."""

    def __init__(self) -> None:
        self.status: bool | None = None
        self.forecasts: dict[str | None, tuple[Record, object]] = {}  # with its open causes
        self.totals: dict[str | None, tuple[object, dict[str, Any]]] = {}  # with its horizon's end
        self.announced: set[str | None] = set()


class Publisher:
    def __init__(self, address: Address, outbox: Outbox, notify: Notify) -> None:
        self._address, self._outbox, self._notify = address, outbox, notify
        self._availability = f"{address.filter}/{AVAILABILITY}"
        self.watches: list[Served] = []  # replaced, never changed
        self._stopping = threading.Event()
        self._client: Any = None
        self._sent: dict[Served, _Sent] = {}
        self._unacknowledged: list[Any] = []
        self.thread = threading.Thread(target=self._run, daemon=True)

    def stop(self) -> None:
        """After sending what waits."""
        self._stopping.set()

    def _run(self) -> None:
        retry = 0.0
        while True:
            try:
                self._connect()
                self._notify(f"publishing to {self._address}")
                retry = 0.0
                return self._serve()
            except OSError as error:
                if not retry:
                    self._notify(f"cannot publish, so events wait: {error}")
                retry = min(2 * retry or _FIRST_RETRY, _LONGEST_RETRY)
            if self._stopping.wait(retry):
                return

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
        forecasts, turns = self._forecasts(), Turns(_SHARE_OF_TIME, self._stopping)
        while not self._stopping.is_set():
            self._send_statuses()
            self._send_events()
            is_busy = True
            while is_busy and not turns.is_over():
                is_busy = next(forecasts)
            self._settle()
            turns.rest(0 if is_busy else _POLL_SECONDS)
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
        while not wait or self._unacknowledged or self._client.buffered.unsent:
            if self._client.turn(wait) or time.monotonic() > deadline:
                raise ConnectionError(f"lost {self._address}")
            self._unacknowledged = [m for m in self._unacknowledged if not m.is_published()]
            wait = _POLL_SECONDS

    def _send_statuses(self) -> None:
        watches = self.watches
        for gone in self._sent.keys() - watches:
            del self._sent[gone]
            if all(served.plan.name != gone.plan.name for served in watches):
                self._send(topic(gone.plan, None, AVAILABILITY), "offline", qos=1)
        for served in watches:
            sent = self._sent.setdefault(served, _Sent())
            if (status := served.is_up()) != sent.status:
                sent.status = status
                text = "online" if status else "offline"
                self._send(topic(served.plan, None, AVAILABILITY), text, qos=1)

    def _send_events(self) -> bool:
        receiver = receiver_of(self._address)
        notices = self._outbox.waiting(receiver, _EVENTS_AT_ONCE)
        by_name = {served.plan.name: served for served in self.watches}
        for notice in notices.values():
            if (event := notice.event) and (served := by_name.get(notice.watch)):
                self._announce(served, event.key)
                kind = {"event_type": event.cause if notice.is_new else OVER, "watch": notice.watch}
                payload = kind | msgspec.structs.asdict(event)
                self._send(topic(served.plan, event.key, "event"), payload, qos=1, retain=False)
        if notices:
            self._settle()
            self._outbox.delivered(receiver, max(notices))
        return bool(notices)

    def _forecasts(self) -> Iterator[bool]:
        """Round and round the keys. True after sending one, and False at the end of a round."""
        while True:
            for served, sent in list(self._sent.items()):
                for key in list(served.records):
                    record, causes = served.records[key], served.open_causes.get(key)
                    before = sent.forecasts.get(key)
                    if not before or before[0] is not record or before[1] is not causes:
                        sent.forecasts[key] = record, causes
                        self._announce(served, key)
                        payload = msgspec.structs.asdict(record) | self._total(served, sent, record)
                        payload["open"] = sorted((causes or {}).values())
                        self._send(topic(served.plan, key, "forecast"), payload)
                        yield True
            yield False

    def _announce(self, served: Served, key: str | None) -> None:
        sent, plan = self._sent.setdefault(served, _Sent()), served.plan
        if key in sent.announced or not (plan.discovery and served.watch):
            return
        sent.announced.add(key)
        if key in served.listed_keys():
            unit = served.watch.core.fleet.series[key].history.unit_of(plan.spec.target)
            for name, config in discovery(plan, key, unit):
                self._send(name, config)

    def _total(self, served: Served, sent: _Sent, record: Any) -> dict[str, Any]:
        """The horizon is worked out and sent once for each of its steps."""
        spec, key = served.plan.spec, record.key
        if not (spec.horizon and served.watch):
            return {}
        end, total = sent.totals.get(key, (None, _NO_TOTAL))
        if record.ahead_time not in (None, end):
            with suppress(ValueError):  # the watch's log says why it has no forecast
                forecast = served.watch.core.forecast(key)
                summed = forecast.total()
                total = dict(
                    zip(_NO_TOTAL, [summed.mean, *summed.interval(spec.level)], strict=True)
                )
                lower, upper = (ends.tolist() for ends in forecast.interval(spec.level))
                steps = {
                    "time": forecast._labels()[-len(forecast) :],
                    "mean": forecast.mean.tolist(),
                }
                steps |= {"lower": lower, "upper": upper}
                self._send(topic(served.plan, key, "horizon"), steps | total)
            sent.totals[key] = record.ahead_time, total
        return total
