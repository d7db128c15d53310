"""State files: an npz archive of a JSON header and tables of named arrays.

Models that store the same arrays share a table, with a row each. Both ways, models pass through
one at a time, so thousands of them need no second copy in memory.
"""

from __future__ import annotations

import json
import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, TypeAlias
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from .._types import Array, Name
from . import version1
from .files import replacing
from .model import VERSION, Json, ModelState, check_version

FilePath: TypeAlias = str | os.PathLike[str]
_Fields: TypeAlias = tuple[tuple[str, int], ...]

_SPOOL_BYTES = 1 << 24


class Contents(NamedTuple):
    version: int  # of the file; the rest has been brought up to date
    models: Iterator[tuple[Name, ModelState]]  # by key, which is None for a lone model
    monitor: Json | None
    run: Json | None


def _encode_name(name: Name) -> Any:
    if name is None or isinstance(name, str | bool | float):
        return name
    if isinstance(name, numbers.Integral):
        return int(name)
    if isinstance(name, tuple):
        return [_encode_name(part) for part in name]
    raise TypeError(
        f"cannot save the name {name!r}: a state file holds text, numbers and tuples of them"
    )


def _decode_name(name: Any) -> Name:
    return tuple(map(_decode_name, name)) if isinstance(name, list) else name


def _with_names(entry: Json, convert: Callable[[Any], Any]) -> Json:
    converted: Json = entry | {"names": [convert(name) for name in entry["names"]]}
    for name, value in entry.get("params", {}).items():
        if isinstance(value, dict) and "names" in value:  # such as a prior
            converted["params"] = converted["params"] | {name: _with_names(value, convert)}
    return converted


def write(
    path: FilePath, models: Iterable[tuple[Name, ModelState]], monitor: Json | None = None
) -> None:
    real = Path(path).resolve()
    with replacing(real) as file:
        write_into(file, real.parent, models, monitor, None)


def write_into(
    file: IO[bytes],
    folder: Path,
    models: Iterable[tuple[Name, ModelState]],
    monitor: Json | None,
    run: Json | None,
) -> None:
    """`folder` has room for a temporary copy."""
    entries = []
    tables: dict[_Fields, tuple[str, list[int]]] = {}  # its name, and its rows' places in the spool
    with SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder)) as spool:
        for key, state in models:
            table, places = tables.setdefault(
                tuple(state.fields.items()), (f"table{len(tables)}", [])
            )
            places.append(spool.tell())
            spool.write(state.values.astype("<f8", copy=False).data)
            entry = {"kind": state.kind, "params": state.params, "names": state.names}
            entries.append(
                {"key": _encode_name(key), **_with_names(entry, _encode_name), "table": table}
            )
        header = {"format": "streamblr", "version": VERSION, "models": entries}
        text = json.dumps(header | {"monitor": monitor, "run": run}).encode()
        with ZipFile(file, "w") as archive:
            with _new_member(archive, "header", "|u1", len(text)) as member:
                member.write(text)
            for fields, (table, places) in tables.items():
                description = [(name, "<f8", (size,)) for name, size in fields]
                row_bytes = 8 * sum(size for _, size in fields)
                with _new_member(archive, table, description, len(places)) as member:
                    for place in places:
                        spool.seek(place)
                        member.write(spool.read(row_bytes))


@contextmanager
def _new_member(archive: ZipFile, name: str, dtype: Any, rows: int) -> Iterator[IO[bytes]]:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        description = {"descr": dtype, "fortran_order": False, "shape": (rows,)}
        npy.write_array_header_1_0(member, description)
        yield member


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content, the cause is that content."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a streamblr state file: {cause}") from error


@contextmanager
def reading(path: FilePath) -> Iterator[Contents]:
    """The file's contents. An error inside the block is reported as damage to the file."""
    with open(path, "rb") as file:
        with blaming(path):
            if file.read(2) != b"PK":
                raise ValueError("it is not an npz archive")
            archive = ZipFile(file)
            with archive.open("header.npy") as member:
                header = json.loads(npy.read_array(member).tobytes())
            version = header["version"]
        check_version(version, str(path))
        with archive, blaming(path):
            if header["format"] != "streamblr":
                raise ValueError("it has another format")
            entries = [
                _with_names(entry, _decode_name) | {"key": _decode_name(entry["key"])}
                for entry in header["models"]
            ]
            if version == 1:
                monitor, run = version1.monitor_and_run(header["run"], entries)
                yield Contents(version, _version1_models(archive, entries), monitor, run)
            else:
                yield Contents(version, _models(archive, entries), header["monitor"], header["run"])


class _Member:
    """An array in the archive, read piece by piece."""

    def __init__(self, archive: ZipFile, name: str) -> None:
        self._file = archive.open(f"{name}.npy")
        npy.read_magic(self._file)
        dtype = npy.read_array_header_1_0(self._file)[2]
        self.fields = {name: math.prod(dtype[name].shape) for name in dtype.names or ()}

    def take(self, count: int) -> Array:
        return np.frombuffer(self._file.read(8 * count), "<f8", count)

    def finish(self) -> None:
        """Reading to the end also checks the checksum."""
        with self._file:
            if self._file.read(1):
                raise ValueError("its header and its values disagree")


def _models(archive: ZipFile, entries: list[Json]) -> Iterator[tuple[Name, ModelState]]:
    tables = {name: _Member(archive, name) for name in {entry["table"] for entry in entries}}
    for entry in entries:
        table = tables[entry["table"]]
        values = table.take(sum(table.fields.values()))
        state = ModelState(entry["kind"], entry["params"], entry["names"], table.fields, values)
        yield entry["key"], state
    for table in tables.values():
        table.finish()


def _version1_models(archive: ZipFile, entries: list[Json]) -> Iterator[tuple[Name, ModelState]]:
    member = _Member(archive, "values")
    for entry in entries:
        values = member.take(entry["size"])
        yield entry["key"], version1.model(entry["kind"], entry["params"], entry["names"], values)
    member.finish()
