"""The source that a name stands for."""

from collections.abc import Callable
from pathlib import Path

from ..._errors import UsageError, require
from ...checkpoint.files import journal_folder
from ...checkpoint.position import Position
from ...config.job import SourceConfig
from ..tables.planning import Purpose
from ..tables.source import open_finished
from .base import Source
from .files import FileSource
from .journal import Journal
from .journalled import JournalledSource, Transport
from .pipe import Pipe
from .serial import SerialPort

_PORTS = "tty", "cu.", "rfcomm", *"0123456789"


def open_source(
    config: SourceConfig,
    state: Path | None = None,
    position: Position | None = None,
    purpose: Purpose | None = None,
    is_own: Callable[[str], object] | None = None,
    role: str = "",
) -> Source:
    """Open the source that `config` names.

    This process must hold the lock on `state`, and `position` is what that state saved. Finished
    files are read for the `purpose`. `is_own` recognises the topics that this process publishes.
    `role` gives a second MQTT connection a client id different from the feed's.
    """
    name, kind, position = config.source, _kind(config.source), position or Position()
    purpose = purpose or Purpose()
    found: Source | Transport
    if (config.others and kind != "file") or (
        config.follow and (config.others or Path(name).is_dir())
    ):
        raise UsageError(
            "only finished files can be read together; give a live source or a followed file alone"
        )
    if kind == "mqtt":
        from .mqtt import Mqtt

        found = Mqtt(name, state, position, is_own, role)
    elif kind == "serial":
        found = SerialPort(name.removeprefix("serial://"), config.baud, config.encoding)
    elif kind == "pipe":
        found = Pipe(None if name == "-" else Path(name), config.encoding)
    elif config.follow:
        found = FileSource(config, position if state else None, purpose.config.time)
    else:
        found = open_finished(config, position if state else None, purpose)
    folder = journal_folder(state) if state else None
    if isinstance(found, Source) and not (folder and folder.exists()):
        return found
    journal = Journal(folder, position.journal.place) if folder or found.live else None
    return JournalledSource(found, journal, position)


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
