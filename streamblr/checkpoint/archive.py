"""State files: an npz archive of a JSON header and tables of named arrays.

Models that store the same arrays share a table, with a row each. Both ways, models pass through
one at a time, so thousands of them need no second copy in memory.
"""

from __future__ import annotations

import json
import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, TypeAlias
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from .._types import Array, Name
from .files import replacing
from .migrations import version1
from .model import VERSION, Json, ModelState, check_version

FilePath: TypeAlias = str | os.PathLike[str]
_Fields: TypeAlias = tuple[tuple[str, int], ...]

_SPOOL_BYTES, _PIECE_BYTES, _ITEMS_AT_ONCE = 1 << 22, 1 << 21, 200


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
    with writing(path) as writer:
        for key, state in models:
            writer.add(key, state)
        writer.finish(monitor, None)


@contextmanager
def writing(path: FilePath) -> Iterator[Writer]:
    """The file takes the path's place at the end of the block."""
    real = Path(path).resolve()
    with replacing(real) as file, SpooledTemporaryFile(_SPOOL_BYTES, dir=str(real.parent)) as spool:
        yield Writer(file, spool)


def to_bytes(models: Iterable[tuple[Name, ModelState]], monitor: Json, run: Json | None) -> bytes:
    writer = Writer(file := BytesIO(), BytesIO())
    for key, state in models:
        writer.add(key, state)
    writer.finish(monitor, run)
    return file.getvalue()


class _Table:
    def __init__(self, name: str, fields: Mapping[str, int]) -> None:
        self.name, self.fields, self.rows = name, fields, 0
        self.latest: list[Any] = []  # rows that are not yet in the spool
        self.pieces: list[tuple[int, int]] = []  # the others' places and sizes there


class Writer:
    """It works in short steps and few system calls, so that it can share the GIL with a feed."""

    def __init__(self, file: IO[bytes], spool: IO[bytes]) -> None:
        self._file, self._spool = file, spool
        self._entries: list[str] = []
        self._tables: dict[_Fields, _Table] = {}
        self._by_identity: dict[int, _Table] = {}  # of its fields, which is quicker
        self._buffered = 0

    def add(self, key: Name, state: ModelState) -> None:
        if not (table := self._by_identity.get(id(state.fields))):
            new = _Table(f"table{len(self._tables)}", state.fields)
            table = self._tables.setdefault(tuple(state.fields.items()), new)
            self._by_identity[id(table.fields)] = table
        entry = {"kind": state.kind, "params": state.params, "names": state.names}
        entry = {"key": _encode_name(key), **_with_names(entry, _encode_name), "table": table.name}
        self._entries.append(json.dumps(entry))
        table.latest.append(state.values.astype("<f8", copy=False))
        table.rows += 1
        self._buffered += state.values.nbytes
        if self._buffered > _PIECE_BYTES:
            self._spool_latest()

    def _spool_latest(self) -> None:
        for table in self._tables.values():
            if table.latest:
                table.pieces.append((self._spool.tell(), self._spool.write(b"".join(table.latest))))
                table.latest = []
        self._buffered = 0

    def finish(self, monitor: Json | None, run: Json | None) -> None:
        self._spool_latest()
        header = {"format": "streamblr", "version": VERSION, "monitor": monitor, "run": run}
        text = f'{_json(header)[:-1]}, "models": [{", ".join(self._entries)}]}}'.encode()
        with ZipFile(self._file, "w") as archive:
            with _new_member(archive, "header", "|u1", len(text)) as member:
                member.write(text)
            for table in self._tables.values():
                description = [(name, "<f8", (size,)) for name, size in table.fields.items()]
                with _new_member(archive, table.name, description, table.rows) as member:
                    for place, size in table.pieces:
                        self._spool.seek(place)
                        member.write(self._spool.read(size))


def _json(value: Any) -> str:
    """As `json.dumps`, which would hold the GIL throughout."""
    if isinstance(value, dict) and all(type(name) is str for name in value):
        return f"{{{', '.join(f'{json.dumps(name)}: {_json(v)}' for name, v in value.items())}}}"
    if isinstance(value, list):
        parts = (value[k : k + _ITEMS_AT_ONCE] for k in range(0, len(value), _ITEMS_AT_ONCE))
        return f"[{', '.join(json.dumps(part)[1:-1] for part in parts)}]"
    return json.dumps(value)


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
def reading(path: FilePath, data: bytes | None = None) -> Iterator[Contents]:
    """The file's contents. An error inside the block is reported as damage to the file.

    With `data`, the path only names it.
    """
    with open(path, "rb") if data is None else BytesIO(data) as file:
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
