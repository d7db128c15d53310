"""The source that a name stands for."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..._errors import UsageError, require
from ...checkpoint.files import journal_folder
from .base import Json, Notify, Source
from .files import FileSource
from .journal import Journal
from .journalled import JournalledSource, Transport, place_of
from .pipe import Pipe
from .serial import SerialPort

_PORTS = "tty", "cu.", "rfcomm", *"0123456789"


class SourceSpec(NamedTuple):
    name: str
    follow: bool = False
    baud: int = 9600
    encoding: str | None = None
    dated: bool = False  # rows carry their own times
    is_own: Callable[[str], object] | None = None  # whether this process publishes to a topic


def open_source(spec: SourceSpec, state: Path | None, position: Json, notify: Notify) -> Source:
    """A `state` must be held by this process. `position` is what it has saved."""
    found = _find(spec, state, position, notify)
    folder = journal_folder(state) if state else None
    if isinstance(found, Source) and not (folder and folder.exists()):
        return found
    journal = Journal(folder, place_of(position), notify) if folder or found.live else None
    return JournalledSource(found, journal, position, notify)


def _kind(name: str) -> str:
    scheme, has_scheme, _ = name.partition("://")
    if has_scheme:
        if scheme not in ("mqtt", "mqtts", "serial"):
            raise UsageError(f"cannot read {scheme}://; use mqtt://, mqtts://, serial:// or a file")
        return scheme.removesuffix("s")
    path = Path(name)
    if path.is_char_device() and path.resolve().name.startswith(_PORTS):
        return "serial"
    return "pipe" if name == "-" or path.is_fifo() or path.is_char_device() else "file"


def is_connection(name: str) -> bool:
    """Whether it is no file. Raises if it can be no source."""
    kind = _kind(name)
    if kind == "mqtt":
        from .mqtt_session import parse_address

        parse_address(name)
        require("paho.mqtt.client", "mqtt")
    return kind != "file" or name.startswith(("/dev/tty", "/dev/serial/"))  # it may be unplugged


def _find(
    spec: SourceSpec, state: Path | None, position: Json, notify: Notify
) -> Source | Transport:
    name, kind = spec.name, _kind(spec.name)
    if kind == "mqtt":
        from .mqtt import Mqtt

        return Mqtt(name, state, position, notify, spec.is_own)
    if kind == "serial":
        return SerialPort(name.removeprefix("serial://"), spec.baud, spec.encoding, notify)
    if kind == "pipe":
        return Pipe(None if name == "-" else Path(name), spec.encoding)
    if not spec.follow:
        Path(name).stat()
    place = position if state else None
    return FileSource(Path(name), spec.follow, spec.encoding, place, spec.dated, notify)
