"""The source that a name stands for."""

from __future__ import annotations

import stat
from pathlib import Path
from typing import NamedTuple

from .._errors import UsageError
from ..state.files import journal_folder
from .base import Json, Notify, Source
from .files import FileSource
from .journal import Journal, Place
from .journalled import JournalledSource, Transport
from .pipe import Pipe
from .serial import SerialPort


class SourceSpec(NamedTuple):
    name: str
    follow: bool = False
    baud: int = 9600
    encoding: str | None = None
    dated: bool = False  # rows carry their own times


def open_source(spec: SourceSpec, state: Path | None, position: Json, notify: Notify) -> Source:
    """A `state` must be held by this process. `position` is what it has saved."""
    found = _find(spec, state, position, notify)
    folder = journal_folder(state) if state else None
    if isinstance(found, Source) and not (folder and folder.exists()):
        return found
    place = Place(*position.get("journal", {}).get("place", ()))
    journal = Journal(folder, place, notify) if folder or found.live else None
    return JournalledSource(found, journal, position, notify)


def _find(
    spec: SourceSpec, state: Path | None, position: Json, notify: Notify
) -> Source | Transport:
    name, (scheme, has_scheme, rest) = spec.name, spec.name.partition("://")
    if name == "-":
        return Pipe(None, spec.encoding)
    if has_scheme and scheme in ("mqtt", "mqtts"):
        from .mqtt import Mqtt

        return Mqtt(name, state, position, notify)
    if has_scheme and scheme == "serial":
        return SerialPort(rest, spec.baud, spec.encoding, notify)
    if has_scheme:
        raise UsageError(f"cannot read {scheme}://; use mqtt://, mqtts://, serial:// or a file")
    path = Path(name)
    mode = path.stat().st_mode if path.exists() or not spec.follow else stat.S_IFREG
    if stat.S_ISCHR(mode) and path.resolve().name.startswith(
        ("tty", "cu.", "rfcomm", *"0123456789")
    ):
        return SerialPort(name, spec.baud, spec.encoding, notify)
    if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
        return Pipe(path, spec.encoding)
    place = position if state else None
    return FileSource(path, spec.follow, spec.encoding, place, spec.dated, notify)
