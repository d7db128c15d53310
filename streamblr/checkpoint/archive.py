"""State files: an npz archive of a JSON header and tables of named arrays.

Models that store the same arrays share a table, with a row each. docs/state-format.md has the rest.
"""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import msgspec
import numpy as np
from numpy.lib import format as npy

from .. import _json
from .._types import Array, FilePath, Json, Name
from ..config.monitor import MonitorConfig
from .files import replacing
from .migrations.upgrades import stored_values, upgraded_header
from .model import MODEL, VERSION, ModelState, check_version
from .position import Position
from .states import Checkpoint, KeyCheckpoint, MonitorState

_SPOOL_BYTES, _PIECE_BYTES = 1 << 22, 1 << 21
_TEXT = {str}


def _encode_name(name: Name) -> Any:
    if name is None or isinstance(name, bool):
        return name
    if isinstance(name, str):
        return str(name)
    if isinstance(name, numbers.Integral):
        return int(name)
    if isinstance(name, float):
        return float(name) if math.isfinite(name) else {"float": str(name)}
    if isinstance(name, tuple):
        return [_encode_name(part) for part in name]
    raise TypeError(
        f"cannot save the name {name!r}: a state file holds text, numbers and tuples of them"
    )


def _decode_name(name: Any) -> Name:
    if isinstance(name, dict):
        return float(name["float"])
    return tuple(map(_decode_name, name)) if isinstance(name, list) else name


def _with_names(entry: Json, convert: Callable[[Any], Any]) -> Json:
    if not _TEXT.issuperset(map(type, names := entry.get("names", ()))):
        entry = entry | {"names": list(map(convert, names))}
    params = entry.get("params", {})
    for name, value in params.items() if dict in map(type, params.values()) else ():
        if type(value) is dict and type(value.get("names")) is list:  # such as a prior
            entry = entry | {"params": entry["params"] | {name: _with_names(value, convert)}}
    return entry


def write(
    path: FilePath,
    keys: Iterable[KeyCheckpoint],
    monitor: MonitorState | None = None,
    position: Position | None = None,
    before_replacing: Callable[[], None] = lambda: None,
    is_beside_feed: bool = False,
) -> None:
    """The keys pass through one at a time. The file takes the path's place once it is whole.

    Beside a feed it is synced piece by piece, since a journal's sync would wait behind all of it.
    """
    real = Path(path).resolve()
    with replacing(real) as file, SpooledTemporaryFile(_SPOOL_BYTES, dir=str(real.parent)) as spool:
        _Writer(spool, is_beside_feed).write(file, keys, monitor, position)
        before_replacing()


def to_bytes(checkpoint: Checkpoint) -> bytes:
    file = BytesIO()
    _Writer(BytesIO()).write(file, checkpoint.keys, checkpoint.monitor, checkpoint.position)
    return file.getvalue()


class _Table:
    def __init__(self, name: str, fields: Mapping[str, int]) -> None:
        self.name, self.fields, self.rows = name, fields, 0
        self.latest: list[Any] = []  # rows that are not yet in the spool
        self.pieces: list[tuple[int, int]] = []  # the others' places and sizes there


class _Writer:
    """It works in short steps and few system calls, so that it can share the GIL with a feed."""

    def __init__(self, spool: IO[bytes], syncs: bool = False) -> None:
        self._spool, self._syncs, self._buffered = spool, syncs, 0
        self._tables: dict[tuple[tuple[str, int], ...], _Table] = {}
        self._by_identity: dict[int, _Table] = {}  # of its fields, which is quicker

    def write(
        self,
        file: IO[bytes],
        keys: Iterable[KeyCheckpoint],
        monitor: MonitorState | None,
        position: Position | None,
    ) -> None:
        header = {"format": "streamblr", "version": VERSION, "monitor": monitor, "run": position}
        models = b",".join(
            self._entry(saved_key, part) for saved_key in keys for part in saved_key.parts
        )
        text = b'%s,"models":[%s]}' % (_json.dumps(header)[:-1], models)
        self._spool_latest()
        with ZipFile(file, "w") as archive:
            with _new_member(archive, "header", "|u1", len(text)) as member:
                member.write(text)
            for table in self._tables.values():
                description = [(name, "<f8", (size,)) for name, size in table.fields.items()]
                with _new_member(archive, table.name, description, table.rows) as member:
                    for place, size in table.pieces:
                        self._spool.seek(place)
                        member.write(self._spool.read(size))
                        if self._syncs and len(table.pieces) > 1:
                            os.fsync(file.fileno())

    def _entry(self, saved_key: KeyCheckpoint, part: str) -> bytes:
        state = saved_key.parts[part]
        entry: Json = {
            "key": _encode_name(saved_key.key),
            "text": saved_key.text,
            "place": saved_key.place,
        }
        entry |= {"part": part, "kind": state.kind, "params": state.params}
        if state.fields or state.names:
            entry = _with_names(entry | {"names": state.names}, _encode_name)
        if state.fields:
            entry["table"] = self._add_row(state)
        return _json.dumps(entry)

    def _add_row(self, state: ModelState) -> str:
        if not (table := self._by_identity.get(id(state.fields))):
            new = _Table(f"table{len(self._tables)}", state.fields)
            table = self._tables.setdefault(tuple(state.fields.items()), new)
            self._by_identity[id(table.fields)] = table
        table.latest.append(state.values.astype("<f8", copy=False))
        table.rows += 1
        self._buffered += state.values.nbytes
        if self._buffered > _PIECE_BYTES:
            self._spool_latest()
        return table.name

    def _spool_latest(self) -> None:
        for table in self._tables.values():
            if table.latest:
                table.pieces.append((self._spool.tell(), self._spool.write(b"".join(table.latest))))
                table.latest = []
        self._buffered = 0


@contextmanager
def _new_member(archive: ZipFile, name: str, dtype: Any, rows: int) -> Iterator[IO[bytes]]:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        description = {"descr": dtype, "fortran_order": False, "shape": (rows,)}
        npy.write_array_header_1_0(member, description)
        yield member


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Report any error in decoding a file's content as damage to that file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a streamblr state file: {cause}") from error


def is_state(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK" and b"header.npy" in file.read(64)


def read(path: FilePath, data: bytes | None = None) -> Checkpoint:
    """Read a state file, upgraded to the current format. With `data`, read those bytes instead, and
    use `path` only in errors."""
    with open(path, "rb") if data is None else BytesIO(data) as file:
        start = file.read(128)
        if start and b"\0" not in start and not b"PK".startswith(start[:2]):
            raise ValueError(
                f"{path} is not a streamblr state file; for readings, try 'streamblr report'"
            )
        with blaming(path):
            if start[:2] != b"PK":
                raise ValueError("it is not an npz archive")
            archive = ZipFile(file)
            with archive.open("header.npy") as member:
                header = _json.loads(npy.read_array(member).tobytes())
            version = header["version"]
        check_version(version, str(path))
        with archive, blaming(path):
            if header["format"] != "streamblr":
                raise ValueError("it has another format")
            header["models"] = _with_arrays(archive, header["models"], version)
            return from_header(header, str(path))


def from_header(header: Json, name: str) -> Checkpoint:
    """Of any version. Each of its models has its `fields` and `values` with it."""
    version, header = header["version"], upgraded_header(header)
    keys: dict[Any, KeyCheckpoint] = {}
    for entry in header["models"]:
        key, text, part = _decode_name(entry["key"]), entry.get("text"), entry.get("part", MODEL)
        if (saved_key := keys.get((key, text))) is None:
            saved_key = keys[key, text] = KeyCheckpoint(key, {}, text, entry.get("place", 0))
        if part in saved_key.parts:
            raise ValueError(f"it has the key {key!r} twice")
        arrays = (entry["fields"], entry["values"]) if "fields" in entry else ()
        saved_key.parts[part] = ModelState(
            entry["kind"], entry["params"], entry.get("names", ()), *arrays
        )
    if monitor := msgspec.convert(header["monitor"], MonitorState | None):
        MonitorConfig.of(msgspec.structs.asdict(monitor.config))  # for its checks
    position = msgspec.convert(header["run"], Position | None, str_keys=True)
    ordered = sorted(keys.values(), key=lambda saved_key: saved_key.place)
    return Checkpoint(ordered, monitor, position, name, version)


class _Member:
    """An array in the archive, read piece by piece."""

    def __init__(self, archive: ZipFile, name: str) -> None:
        self._file = archive.open(f"{name}.npy")
        npy.read_magic(self._file)
        dtype = npy.read_array_header_1_0(self._file, max_header_size=1 << 16)[2]
        self.fields = {name: math.prod(dtype[name].shape) for name in dtype.names or ()}
        self.width = sum(self.fields.values())

    def take(self, count: int) -> Array:
        return np.frombuffer(self._file.read(8 * count), "<f8", count)

    def finish(self) -> None:
        """Reading to the end also checks the checksum."""
        with self._file:
            if self._file.read(1):
                raise ValueError("its header and its values disagree")


def _with_arrays(archive: ZipFile, entries: list[Json], version: int) -> list[Json]:
    members: dict[str, _Member] = {}
    for k, entry in enumerate(entries):
        name, count = stored_values(entry, version)
        if name:
            member = members[name] = members.get(name) or _Member(archive, name)
            entry |= {"fields": member.fields, "values": member.take(count or member.width)}
        if "names" in entry:
            entries[k] = _with_names(entry, _decode_name)
    for member in members.values():
        member.finish()
    return entries
