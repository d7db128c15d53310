"""paho's client on a buffered socket. On its own it makes five system calls for each message, and
after each must wait for a busy feed to give the GIL back."""

import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from ..readiness import READ, WRITE, ready
from .mqtt_packets import PacketSieve, Published, acknowledgements
from .mqtt_session import Address

_KEEP_ALIVE_SECONDS = 30
_READ_BYTES = 1 << 16


class _Buffered:
    """A socket that reads ahead, and writes only when it is flushed."""

    def __init__(self, raw: Any, sieve: PacketSieve | None) -> None:
        # An acknowledgement that waits for the next one would stall the broker's window.
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw, self._received, self._taken = raw, b"", 0
        self.unsent, self._sieve = bytearray(), sieve

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def do_handshake(self) -> None:
        if isinstance(self._raw, ssl.SSLSocket):
            self._raw.do_handshake()

    def recv(self, most: int) -> bytes:
        if self._taken >= len(self._received):
            self._received, self._taken = self._raw.recv(_READ_BYTES), 0
            if self._sieve and self._received:
                self._received = self._sieve.sift(self._received)
                if not self._received:
                    raise BlockingIOError
        self._taken += len(data := self._received[self._taken : self._taken + most])
        return data

    def has_input(self) -> bool:
        is_decrypted = isinstance(self._raw, ssl.SSLSocket) and self._raw.pending()
        return self._taken < len(self._received) or bool(is_decrypted)

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def flush(self) -> None:
        with suppress(OSError):  # it is full; or else it is broken, which the next read shows
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent)]

    def close(self) -> None:
        self.flush()
        self._raw.close()


class _BufferingContext(ssl.SSLContext):
    """paho lets a context wrap each socket that it opens. This one adds the buffer, around the
    encryption of `tls` if there is any."""

    tls: ssl.SSLContext | None = None
    inbox: list[Published] | None = None

    def wrap_socket(self, sock: Any, *arguments: Any, **options: Any) -> Any:
        raw = self.tls.wrap_socket(sock, *arguments, **options) if self.tls else sock
        return _Buffered(raw, None if self.inbox is None else PacketSieve(self.inbox))


class BufferedClient(Client):
    """Nothing is sent or received but in `turn`."""

    def __init__(self, client_id: str, **options: Any) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, **options)

    def has_unsent(self) -> bool:
        return bool(getattr(self.socket(), "unsent", None))

    def has_input(self) -> bool:
        stream: Any = self.socket()
        return bool(stream and stream.has_input())

    def acknowledge(self, messages: list[Published]) -> None:
        stream: Any = self.socket()
        if stream:
            stream.send(acknowledgements(messages))

    def reach(self, address: Address, inbox: list[Published] | None = None) -> None:
        """Connect, with the credentials in the environment. Messages go to `inbox` if there is
        one, and must then be acknowledged."""
        if address.user:
            self.username_pw_set(address.user, os.environ.get(address.password_variable))
        context = _BufferingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.inbox = inbox
        try:
            if address.tls:
                certificate, key = (os.environ.get(f"STREAMBLR_MQTT_{n}") for n in ("CERT", "KEY"))
                for file in filter(None, (certificate, key)):
                    Path(file).stat()  # or the error would not say which is missing
                context.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.tls.load_default_certs()
                if certificate:
                    context.tls.load_cert_chain(certificate, key)
            self.tls_set_context(context)
            self.connect(address.host, address.port, keepalive=_KEEP_ALIVE_SECONDS)
        except OSError as error:
            trust = "; SSL_CERT_FILE names a private authority" * ("CERTIFICATE" in str(error))
            raise ConnectionError(f"cannot connect to {address}: {error}{trust}") from None

    def turn(self, seconds: float) -> bool:
        """Send what waits, and handle a packet that comes in this time. Returns whether the
        connection is lost."""
        stream: Any = self.socket()
        if stream is None or self.loop_write():
            return True
        stream.flush()
        if stream.has_input() or ready(stream, READ | WRITE * bool(stream.unsent), seconds) & READ:
            return bool(self.loop_read() or self.loop_misc())
        return bool(self.loop_misc())
