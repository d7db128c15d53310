"""A broker's address, and the session that belongs to a state."""

import hashlib
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from ..._errors import UsageError
from ..._log import log
from ...checkpoint.files import lock_file
from ...checkpoint.position import MqttSession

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


def choose_session(address: Address, state: Path | None, saved: MqttSession | None) -> MqttSession:
    given = os.environ.get("STREAMBLR_MQTT_CLIENT_ID")
    if state is None:
        return MqttSession(str(address), given or passing_client_id(), subscribed=False)
    owner = socket.gethostname(), str(state.resolve()), lock_file(state).stat().st_ino
    own_id = given or _client_id(f"{owner[0]} {address} {owner[1]}")
    fresh = MqttSession(str(address), own_id, owner, subscribed=False)
    if not saved:
        return fresh
    former = parse_address(saved.address)
    if (former.host, former.port) != (address.host, address.port):
        log.info(f"the state was fed by {former}; what that broker has queued stays there")
        left = replace(saved, topics=(), recent=(), elsewhere=())
        sessions = [left, *saved.elsewhere][:_MOST_BROKERS]
        here = [
            candidate
            for candidate in sessions
            if parse_address(candidate.address)[1:3] == address[1:3]
        ]
        session = choose_session(address, state, here[0] if here else None)
        return replace(session, elsewhere=tuple(other for other in sessions if other not in here))
    if not given and not _is_same_state(saved.owner or owner, owner):
        log.info(
            "this state is a copy, so it starts an MQTT session of its own; "
            "what was published since it was saved is missed"
        )
        return fresh
    stale = tuple(sorted({former.filter, *saved.stale_filters} - {address.filter}))
    client_id = given or saved.client_id
    return MqttSession(fresh.address, client_id, owner, saved.subscribed, stale, saved.elsewhere)


def passing_client_id(role: str = "") -> str:
    """A broker may admit only ids that start alike, and no two connections can share one."""
    if role and (given := os.environ.get("STREAMBLR_MQTT_CLIENT_ID")):
        return f"{given}-{role}"
    return _client_id(os.urandom(8).hex())


def _client_id(seed: str) -> str:
    """Of 23 letters and digits, the most that every broker must take."""
    return "streamblr" + hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:14]


def _is_same_state(former: tuple[str, str, int], now: tuple[str, str, int]) -> bool:
    """A container's name changes at each start, and a state may have been moved."""
    host, path, inode = former
    if host == now[0]:
        return bool(path == now[1] or not Path(path).exists())
    return bool(inode == now[2])
