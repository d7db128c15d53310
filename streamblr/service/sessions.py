"""Clearing what removed watches have left at their brokers."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._log import log
from ..checkpoint import archive
from ..io.sources.mqtt_session import parse_address

_PATIENCE_SECONDS = 5.0


def end_sessions(folder: Path, anchors: Collection[Path], states: Collection[Path | None]) -> None:
    """`anchors` name the sources that no watch reads any more, and `states` are those in use. One
    that cannot be ended now is tried again at the next reload."""
    from ..io.sources.mqtt_client import BufferedClient

    by_name = {path.name: path for path in anchors}
    for path in set(folder.glob("*.state")) - set(states):
        with suppress(OSError, ValueError):
            position = archive.read(path).position
            if not (
                position and position.mqtt and (anchor := by_name.pop(position.feed or "", None))
            ):
                continue
            address = parse_address(anchor.read_text())
            client, deadline = (
                BufferedClient(position.mqtt.client_id),
                time.monotonic() + _PATIENCE_SECONDS,
            )
            client.reach(address)  # a clean start drops the session
            while not (client.is_connected() or client.turn(0.05) or time.monotonic() > deadline):
                pass
            if client.is_connected():
                client.disconnect()
                client.turn(0)
                anchor.write_text(ENDED)
                log.info(f"the session for {address} has been ended")


ENDED = "ended"  # in an anchor, whose name a removed watch's state may still hold
