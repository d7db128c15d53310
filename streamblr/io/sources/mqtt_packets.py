"""Taking published messages out of an MQTT 3.1.1 stream in bulk.

paho's own way with each message costs as much as eight rows through a monitor. It still gets every
other packet.
"""

from collections.abc import Iterable

import msgspec

_PUBLISH, _ACKNOWLEDGEMENT = 3, b"\x40\x02"
_DUPLICATE, _RETAINED = 8, 1
_MOST_LENGTH_BITS = 28


class Published(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    mid: int  # its number, or 0 at QoS 0
    qos: int
    dup: bool
    retain: bool


class PacketSieve:
    """For one connection. Its subscriptions must be at QoS 0 or 1."""

    def __init__(self, inbox: list[Published]) -> None:
        self._inbox, self._parts, self._lacking = inbox, list[bytes](), 0

    def sift(self, data: bytes) -> bytes:
        """Returns the other packets that these bytes complete."""
        self._parts.append(data)
        self._lacking -= len(data)
        if self._lacking > 0:
            return b""
        data, start, others = b"".join(self._parts), 0, b""
        body, end = _extent(data, start)
        while end <= len(data):
            flags = data[start]
            if flags >> 4 == _PUBLISH and (qos := flags >> 1 & 3) < 2:
                after = body + 2 + int.from_bytes(data[body : body + 2])
                topic = data[body + 2 : after].decode(errors="backslashreplace")
                number = int.from_bytes(data[after : after + 2 * qos])
                marks = flags & _DUPLICATE > 0, flags & _RETAINED > 0
                self._inbox.append(
                    Published(topic, data[after + 2 * qos : end], number, qos, *marks)
                )
            else:
                others += data[start:end]
            body, end = _extent(data, start := end)
        self._parts, self._lacking = [data[start:]], end - len(data)
        return others


def _extent(data: bytes, start: int) -> tuple[int, int]:
    """Where a packet's body starts and ends. Its length has seven bits in each byte."""
    length = shift = 0
    for at in range(start + 1, len(data)):
        length |= (data[at] & 127) << shift
        if data[at] < 128:
            return at + 1, at + 1 + length
        if (shift := shift + 7) == _MOST_LENGTH_BITS:
            raise ConnectionError("the broker sent a packet of no possible length")
    return len(data) + 1, len(data) + 1


def acknowledgements(messages: Iterable[Published]) -> bytes:
    """Of those at QoS 1."""
    return b"".join(
        [_ACKNOWLEDGEMENT + message.mid.to_bytes(2) for message in messages if message.qos == 1]
    )
