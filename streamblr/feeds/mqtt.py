"""An MQTT subscription at QoS 1, in a session that the broker keeps while we are away."""

from __future__ import annotations

import hashlib
import os
import socket
import time
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from .._errors import UsageError, require
from .._reading import Problem
from .base import MAX_LINE, POLL_SECONDS, TOO_LONG, Cells, Feed, Notify, Row
from .messages import is_influx, parse_influx, parse_json

_MAX_TOPICS = 100_000
# More than any broker keeps in flight for one client by default.
_REMEMBERED_MESSAGES = 1000


class MqttFeed(Feed):
    live = True
    unit = "message"

    def __init__(
        self,
        url: str,
        session: str | None,
        by_topic: bool,
        position: dict[str, Any],
        notify: Notify,
    ) -> None:
        """`session` names a session that outlives this process. `by_topic` keys models by it."""
        self._mqtt = require("paho.mqtt.client", "mqtt")
        try:
            parts = urlsplit(url, allow_fragments=False)  # "#" is a wildcard here
            self._port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
        except ValueError:
            parts = urlsplit("")
        self._filter = unquote(parts.path[1:])
        if parts.password is not None:
            raise UsageError(
                "a password in the address is visible to other users; "
                "put it in the environment as STREAMBLR_MQTT_PASSWORD"
            )
        if not parts.hostname or not self._filter:
            raise UsageError("an MQTT address looks like mqtt://[user@]host[:port]/topic/+/#")
        self._host, self._tls = parts.hostname, parts.scheme == "mqtts"
        self._user = unquote(parts.username or "") or os.environ.get("STREAMBLR_MQTT_USERNAME")
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{self._filter}"
        self._by_topic, self._notify, self._lasting = by_topic, notify, session is not None

        same = position.get("address") == self.name
        seed = f"{socket.gethostname()} {self.name} {session or os.urandom(8).hex()}"
        self._id: str = (
            os.environ.get("STREAMBLR_MQTT_CLIENT_ID")
            or (same and position["client_id"])
            or "streamblr" + hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:14]
        )
        self._topics: set[str] = set(position["topics"] if same else ())
        self._recent: deque[int] = deque(position["recent"] if same else (), _REMEMBERED_MESSAGES)
        self._count: int = position["count"] if same else 0
        self._inbox: list[Any] = []
        self._unacknowledged: deque[Any] = deque()  # one per row; None within a message
        self._refusal: str | None = None
        self._accepted = False

    def position(self) -> dict[str, Any]:
        return {
            "address": self.name,
            "client_id": self._id,
            "count": self._count,
            "topics": sorted(self._topics),
            "recent": list(self._recent),
        }

    def handled(self, count: int) -> None:
        """Only now is a message acknowledged, so the broker keeps whatever we have not used."""
        for _ in range(count):
            if (message := self._unacknowledged.popleft()) is not None:
                self._count += 1
                self._recent.append(_fingerprint(message))
                if len(self._topics) < _MAX_TOPICS:
                    self._topics.add(message.topic)
                self._client.ack(message.mid, message.qos)

    def batches(self) -> Generator[list[Row], None, None]:
        self._connect()
        try:
            while True:
                connected = self._receive()
                yield self._rows()
                if not connected:
                    yield from self._reconnect()
        finally:
            self._disconnect()

    def _connect(self) -> None:
        self._client = client = self._mqtt.Client(
            self._mqtt.CallbackAPIVersion.VERSION2, self._id, clean_session=False, manual_ack=True
        )
        if self._user:
            client.username_pw_set(self._user, os.environ.get("STREAMBLR_MQTT_PASSWORD"))
        if self._tls:
            client.tls_set()
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = lambda _client, _data, message: self._inbox.append(message)
        try:
            client.connect(self._host, self._port, keepalive=30)
        except OSError as error:
            trust = "; SSL_CERT_FILE names a private authority" * ("CERTIFICATE" in str(error))
            raise ConnectionError(f"cannot connect to {self.name}: {error}{trust}") from None

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        if reason.is_failure:
            self._refusal = f"{reason}; check the user name and STREAMBLR_MQTT_PASSWORD"
            return
        self._accepted = True
        try:
            client.subscribe(self._filter, qos=1)
        except ValueError:
            raise UsageError(f"{self._filter!r} is not a valid MQTT topic filter") from None

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, reasons: Any, _: Any) -> None:
        if reasons[0].is_failure:
            raise ConnectionError(f"the broker refused the subscription to {self.name}")
        self._notify(f"subscribed to {self.name}")

    def _receive(self) -> bool:
        """Read what has arrived. Returns whether the connection still stands."""
        failed = self._client.loop(POLL_SECONDS)
        count = 0
        while not failed and count < len(self._inbox) < 500:
            count = len(self._inbox)
            failed = self._client.loop(0)
        if failed and not self._accepted:
            cause = self._refusal or "it closed the connection; does it need mqtts://?"
            raise ConnectionError(f"cannot connect to {self.name}: {cause}")
        return not failed

    def _reconnect(self) -> Iterator[list[Row]]:
        self._notify(f"lost {self.name} ({self._refusal or 'no connection'}); reconnecting")
        wait, self._refusal = (10 if self._refusal else 0.25), None
        while True:
            for _ in range(round(wait / POLL_SECONDS)):
                time.sleep(POLL_SECONDS)
                yield []
            with suppress(OSError):
                self._client.reconnect()
                return
            wait = min(2 * wait, 10)

    def _disconnect(self) -> None:
        client = self._client
        if self._accepted and client.is_connected():
            # Closing with data unread resets the connection, which can cost the last
            # acknowledgements. The answer to a request proves that they have arrived.
            answered, deadline = [], time.monotonic() + 2
            client.on_unsubscribe = lambda *_: answered.append(True)
            client.on_subscribe = None
            client.unsubscribe(f"{self._id}/leaving" if self._lasting else self._filter)
            while not answered and time.monotonic() < deadline and not client.loop(POLL_SECONDS):
                pass
        client.disconnect()

    def _rows(self) -> list[Row]:
        rows: list[Row] = []
        messages, self._inbox, fresh = self._inbox, [], set()
        number = self._count
        for message in messages:
            # Subscribing again brings each retained message again, and so may a reconnection
            # bring a message whose acknowledgement was lost.
            stale = message.retain and (message.topic in self._topics or message.topic in fresh)
            repeated = message.dup and _fingerprint(message) in self._recent
            parsed = [] if stale or repeated else self._parse(message.topic, message.payload)
            if not parsed:
                self._client.ack(message.mid, message.qos)
                continue
            fresh.add(message.topic)
            number += 1
            rows += [(number, cells) for cells in parsed]
            self._unacknowledged += [None] * (len(parsed) - 1) + [message]
        return rows

    def _parse(self, topic: str, payload: bytes) -> list[Cells | Problem]:
        if len(payload) > MAX_LINE:
            return [TOO_LONG]
        text = payload.decode("utf-8-sig", "backslashreplace").strip()
        if text.startswith(("{", "[")):
            parsed = [parse_json(text)]
        elif is_influx(text.partition("\n")[0]):
            parsed = [parse_influx(line) for line in text.split("\n") if line.strip()]
        elif self._by_topic:  # home/kitchen/humidity is the humidity of home/kitchen
            device, _, name = topic.removesuffix("/state").rpartition("/")
            return [{"topic": device or name, name: text.strip('"')}]
        else:
            return [{"topic": topic, topic: text.strip('"')}]
        return [
            cells if isinstance(cells, Problem) else {"topic": topic} | cells for cells in parsed
        ]


def _fingerprint(message: Any) -> int:
    return int(message.mid) << 32 | zlib.crc32(message.topic.encode() + message.payload)
