"""The publisher's connection, which keeps within what its broker allows."""

import time
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgspec

from .._log import log
from ..io.sources.mqtt_session import Address, passing_client_id

POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 30.0
_MQTT_3, _MQTT_5 = 4, 5
# Messages that may wait for an answer. MQTT 3 cannot say how many a broker takes.
_MQTT_3_WINDOW, _MQTT_5_WINDOW = 10, 100
_LARGEST_PACKET = 1 << 28
_HEADER_BYTES, _MOST_TOLD = 12, 20


class Connection:
    """MQTT 5 where the broker has it, since only that tells of limits and refusals."""

    def __init__(self, address: Address, will: str, on_message: Callable[[Any], None]) -> None:
        self._address, self._will, self._on_message = address, will, on_message
        self._version, self._may_retain, self._best_qos = _MQTT_5, True, 1
        self._most_bytes, self._most_unanswered = _LARGEST_PACKET, _MQTT_3_WINDOW
        self._client: Any = None
        self._unanswered: dict[int, str] = {}  # topics, by their message's number
        self._refused: set[str] = set()
        self._told: set[str] = set()

    def open(self) -> None:
        self._may_retain, self._best_qos = True, 1  # the broker may have been set up anew
        for _ in range(4):
            reason, limits = self._try()
            if reason == "Retain not supported" and self._may_retain:
                self._may_retain = False
            elif reason == "QoS not supported" and self._best_qos:
                self._best_qos = 0
            elif reason in (None, "Unsupported protocol version") and self._version == _MQTT_5:
                self._version = _MQTT_3
            else:
                break
        if reason is None or reason.is_failure:
            self._version = _MQTT_5
            raise ConnectionError(
                f"cannot connect to {self._address}: {reason or 'it closed the connection'}"
            )
        self._may_retain = bool(getattr(limits, "RetainAvailable", self._may_retain))
        self._most_bytes = getattr(limits, "MaximumPacketSize", _LARGEST_PACKET)
        self._best_qos = min(getattr(limits, "MaximumQoS", 1), self._best_qos)
        window = _MQTT_5_WINDOW if self._version == _MQTT_5 else _MQTT_3_WINDOW
        self._most_unanswered = min(getattr(limits, "ReceiveMaximum", window), window)
        if not self._best_qos:
            self._tell("qos", "takes only QoS 0, so an event that is under way can be lost")
        if not self._may_retain:
            self._tell(
                "retain", "forbids retained messages, so a new subscriber waits for the next"
            )

    def _try(self) -> tuple[Any, Any]:
        from ..io.sources.mqtt_client import BufferedClient

        answers: list[Any] = []
        role = "out" + sha256(self._address.filter.encode()).hexdigest()[:4]
        self._client = client = BufferedClient(passing_client_id(role), protocol=self._version)
        self._unanswered, deadline = {}, time.monotonic() + _PATIENCE_SECONDS
        client.will_set(self._will, "offline", qos=self._best_qos, retain=self._may_retain)
        client.max_inflight_messages_set(0)  # `send` keeps to the window
        client.on_connect = lambda _client, _data, _flags, *answer: answers.append(answer)
        client.on_publish = lambda _client, _data, number, reason, _: self._answered(number, reason)
        client.on_message = lambda _client, _data, message: self._on_message(message)
        client.reach(self._address)
        while not (answers or client.turn(POLL_SECONDS) or time.monotonic() > deadline):
            pass
        return answers[0] if answers else (None, None)

    def _tell(self, subject: str, notice: str) -> None:
        if subject not in self._told and len(self._told) < _MOST_TOLD:
            self._told.add(subject)
            log.info(f"{self._address} {notice}")

    def _answered(self, number: int, reason: Any) -> None:
        if (topic := self._unanswered.pop(number, None)) and reason.is_failure:
            self._refused.add(topic)
            self._tell(topic, f"refuses messages to {topic}: {reason}")

    def listen(self, topics: list[str]) -> None:
        self._client.subscribe([(topic, 1) for topic in topics])

    def send(self, topic: str, payload: Any, qos: int = 0, retain: bool = True) -> None:
        data = payload.encode() if isinstance(payload, str) else msgspec.json.encode(payload)
        if len(data) + len(topic.encode()) + _HEADER_BYTES > self._most_bytes:
            limit = f"takes packets of up to {self._most_bytes:,} bytes"
            return self._tell(topic.rpartition("/")[2], f"{limit}, so {topic} is not sent")
        if qos := min(qos, self._best_qos):
            self._wait_while(lambda: len(self._unanswered) >= self._most_unanswered)
        sent = self._client.publish(topic, data, qos, retain and self._may_retain)
        if sent.rc:
            raise ConnectionError(f"lost {self._address}")
        if qos:
            self._unanswered[sent.mid] = topic
        return None

    def _wait_while(self, is_waiting: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while is_waiting():
            if self._client.turn(POLL_SECONDS) or time.monotonic() > deadline:
                raise ConnectionError(f"lost {self._address}")

    def settle(self) -> set[str]:
        """Until all has left, and what needs an answer has one. Returns the refused topics."""
        if self._client.turn(0):
            raise ConnectionError(f"lost {self._address}")
        self._wait_while(lambda: self._unanswered or self._client.has_unsent())
        refused, self._refused = self._refused, set()
        return refused

    def close(self) -> None:
        self._client.disconnect()
