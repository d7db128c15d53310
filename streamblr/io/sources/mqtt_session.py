"""A broker's address, and the session that belongs to a state."""

from __future__ import annotations

import hashlib
import os
import re
import socket
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..._errors import UsageError
from ...checkpoint.files import lock_file
from .base import Json, Notify

# How an address names a secret in the environment.
VARIABLE = re.compile(r"\$\{(\w+)\}")
_MOST_BROKERS = 4


class Address(NamedTuple):
    broker: str  # as shown, with no user
    host: str
    port: int
    tls: bool
    user: str | None
    filter: str
    password_variable: str = "STREAMBLR_MQTT_PASSWORD"

    def __str__(self) -> str:
        return f"{self.broker}/{self.filter}"


def parse_address(url: str) -> Address:
    # All after the host is the topic, in which "#" and "?" mean nothing to a URL.
    scheme, _, rest = url.partition("://")
    authority, _, topic = rest.partition("/")
    try:
        parts = urlsplit(f"{scheme}://{authority}", allow_fragments=False)
        port = parts.port or (8883 if scheme == "mqtts" else 1883)
    except ValueError:
        parts, port = urlsplit(""), 0
    variable = VARIABLE.fullmatch(parts.password or "")
    if parts.password is not None and not variable:
        raise UsageError(
            "a password in the address is visible to other users; put it in the environment "
            "as STREAMBLR_MQTT_PASSWORD, or name another variable, as in user:${NAME}@host"
        )
    if not parts.hostname or not topic:
        raise UsageError("an MQTT address looks like mqtt://[user@]host[:port]/topic/+/#")
    levels = (topic := unquote(topic)).split("/")
    if (
        "#" in levels[:-1]
        or "\0" in topic
        or any(len(k) > 1 and {"+", "#"} & set(k) for k in levels)
    ):
        raise UsageError(f"{topic!r} is not a valid MQTT topic filter")
    user = unquote(parts.username or "") or os.environ.get("STREAMBLR_MQTT_USERNAME")
    broker = f"{scheme}://{authority.rpartition('@')[2]}"
    address = Address(broker, parts.hostname, port, scheme == "mqtts", user, topic)
    if variable and variable[1] not in os.environ:
        raise UsageError(f"the password's variable, {variable[1]}, is not set")
    return address._replace(password_variable=variable[1]) if variable else address


class Session(NamedTuple):
    client_id: str
    owner: list[Any] | None  # the host, path and lock file of the state; None if it has none
    expected: bool  # the broker should still have it
    stale_filters: list[str]  # that it may still subscribe to
    elsewhere: tuple[Json, ...] = ()  # its sessions at the brokers that it had before


def choose_session(address: Address, state: Path | None, saved: Json, notify: Notify) -> Session:
    given = os.environ.get("STREAMBLR_MQTT_CLIENT_ID")
    if state is None:
        return Session(given or passing_client_id(), None, False, [])
    owner = [socket.gethostname(), str(state.resolve()), lock_file(state).stat().st_ino]
    own_id = given or _client_id(f"{owner[0]} {address} {owner[1]}")
    if not saved:
        return Session(own_id, owner, False, [])
    former = parse_address(saved["address"])
    if (former.host, former.port) != (address.host, address.port):
        notify(f"the state was fed by {former}; what that broker has queued stays there")
        left = {name: saved[name] for name in saved.keys() - {"topics", "recent", "elsewhere"}}
        sessions = [left, *saved.get("elsewhere", ())][:_MOST_BROKERS]
        here = [own for own in sessions if parse_address(own["address"])[1:3] == address[1:3]]
        session = choose_session(address, state, here[0] if here else {}, notify)
        return session._replace(elsewhere=tuple(own for own in sessions if own not in here))
    if not given and not _is_same_state(saved.get("owner") or owner, owner):
        notify(
            "this state is a copy, so it starts an MQTT session of its own; "
            "what was published since it was saved is missed"
        )
        return Session(own_id, owner, False, [])
    client_id = given or saved["client_id"]
    stale = sorted({former.filter, *saved.get("stale_filters", ())} - {address.filter})
    return Session(
        client_id, owner, saved.get("subscribed", True), stale, tuple(saved.get("elsewhere", ()))
    )


def passing_client_id() -> str:
    return _client_id(os.urandom(8).hex())


def _client_id(seed: str) -> str:
    """Of 23 letters and digits, the most that every broker must take."""
    return "streamblr" + hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:14]


def _is_same_state(former: list[Any], now: list[Any]) -> bool:
    """A container's name changes at each start, and a state may have been moved."""
    host, path, inode = former
    if host == now[0]:
        return bool(path == now[1] or not Path(path).exists())
    return bool(inode == now[2])
