"""The sieve against paho's own writing of packets."""

import numpy as np
import pytest

from streamblr.io.sources.mqtt_packets import PacketSieve, Published, acknowledgements

client = pytest.importorskip("paho.mqtt.client")
PING_ANSWER, SUBSCRIBED = b"\xd0\x00", b"\x90\x03\x00\x01\x01"


class Wire(client.Client):
    def __init__(self):
        super().__init__(client.CallbackAPIVersion.VERSION2)
        self._sock, self.written = self, b""

    def _packet_queue(self, _command, packet, *_):
        self.written += bytes(packet)

    def close(self):
        pass


@pytest.mark.parametrize("seed", range(5))
def test_messages_come_out_whole_however_the_bytes_are_cut(seed):
    rng, wire, expected, others = np.random.default_rng(seed), Wire(), [], b""
    for number, size in enumerate(rng.choice([0, 1, 110, 127, 128, 16_384, 70_000], 60), 65_400):
        qos, retain = int(rng.integers(2)), bool(rng.integers(2))
        dup = bool(qos and rng.integers(2))
        message = Published(f"küche/{number}", rng.bytes(size), number * qos, qos, dup, retain)
        wire._send_publish(message.mid, message.topic.encode(), message.payload, qos, retain, dup)
        other = [b"", PING_ANSWER, SUBSCRIBED][rng.integers(3)]
        wire.written, others, expected = wire.written + other, others + other, [*expected, message]
    sieve, left, start = PacketSieve(inbox := []), b"", 0
    while start < len(wire.written):
        end = start + rng.choice([1, 2, 3, 500, 65_536])
        left, start = left + sieve.sift(wire.written[start:end]), end
    assert (inbox, left) == (expected, others)

    wire.written = b""
    for message in filter(lambda message: message.qos, expected):
        wire._send_puback(message.mid)
    assert acknowledgements(inbox) == wire.written


def test_an_impossible_length_breaks_the_connection():
    with pytest.raises(ConnectionError, match="no possible length"):
        PacketSieve([]).sift(b"\x30\xff\xff\xff\xff\x01")
