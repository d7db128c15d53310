"""A service's folder up to format version 3, which kept in several files what the store now has."""

import json
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np

from ..model import check_version
from . import version2

OUTBOX = "outbox.sqlite"
_READINGS = ".earlier", ".recent"
_LENGTH = struct.Struct("<I")
_FIRST_FEATURE = 4


class RecentFrame(NamedTuple):
    """Readings. `values` has rows for the target, the three parts of a time, and the features."""

    first_row: int
    names: list[str]
    keys: list[str | None] | None
    values: Any
    labels: list[list[str | None] | None]


def watch_of(state: Path) -> str:
    return unquote(state.stem, errors="surrogatepass")


def copy_outbox(folder: Path, database: sqlite3.Connection) -> list[tuple[list[Any], float]]:
    """Into an empty database. Returns its marks, each with the time until which it holds. One is
    of a watch and a key for a mute, and also has a slot and a time of opening for an `ack`."""
    path = folder / OUTBOX
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as outbox:
        version = outbox.execute("PRAGMA user_version").fetchone()[0]
        check_version(version or 3, str(path))
        outbox.backup(database)
    if version == 2:
        version2.upgrade_outbox(database)
    database.execute("CREATE TABLE IF NOT EXISTS marks (subject, until)")
    marks = database.execute("SELECT subject, until FROM marks").fetchall()
    database.execute("DROP TABLE marks")
    database.commit()
    return [(json.loads(subject), until) for subject, until in marks]


def frames_of(state: Path) -> Iterator[RecentFrame]:
    """Oldest first. After a crash, rows came again under the same numbers."""
    for path in filter(Path.exists, map(state.with_suffix, _READINGS)):
        data, start = path.read_bytes(), _LENGTH.size
        while start < len(data) and (size := _LENGTH.unpack_from(data, start - _LENGTH.size)[0]):
            with suppress(msgspec.DecodeError, ValueError):  # a crash has torn it
                first, names, keys, values, labels = msgspec.msgpack.decode(
                    data[start : start + size]
                )
                values = np.frombuffer(values, "<f8").reshape(_FIRST_FEATURE + len(labels), -1)
                yield RecentFrame(first, names, keys, values, labels)
            start += size + _LENGTH.size


def remove(folder: Path) -> None:
    """Once the store has it all."""
    if (folder / OUTBOX).exists():
        for state in folder.glob("*.state"):
            for suffix in _READINGS:
                state.with_suffix(suffix).unlink(missing_ok=True)
        (folder / OUTBOX).unlink()
