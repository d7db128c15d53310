"""State files: a JSON header and one array of doubles in an npz archive, written atomically.

docs/state-format.md describes them. This module knows the container, not the models.
"""

from __future__ import annotations

import json
import numbers
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, TypeAlias
from zipfile import ZipFile

import numpy as np

from ._types import Name

VERSION = 1

State: TypeAlias = dict[str, Any]
FilePath: TypeAlias = str | os.PathLike[str]


def check_version(version: object, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{what} is damaged: it has no format version")
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer streamblr; this one reads up to "
            f"version {VERSION}. Upgrade streamblr"
        )


def encode_name(name: Name) -> Any:
    if name is None or isinstance(name, str | bool | float):
        return name
    if isinstance(name, numbers.Integral):
        return int(name)
    if isinstance(name, tuple):
        return [encode_name(part) for part in name]
    raise TypeError(
        f"cannot save the name {name!r}: a state file holds text, numbers and tuples of them"
    )


def decode_name(name: Any) -> Name:
    return tuple(map(decode_name, name)) if isinstance(name, list) else name


def _with_names(state: State, convert: Any) -> State:
    converted = state | {"names": [convert(name) for name in state["names"]]}
    if prior := state.get("params", {}).get("prior"):
        converted["params"] = state["params"] | {"prior": _with_names(prior, convert)}
    return converted


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place only once it is whole and on disk."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                temporary.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Delete what a writer left when it was killed. Only for a caller that holds the lock."""
    path = path.resolve()
    for other in path.parent.glob(".*.tmp"):
        if other.name[: -len(".00000000.tmp")] == f".{path.name}":
            other.unlink(missing_ok=True)


def write(path: FilePath, models: Iterable[tuple[Name, State]], run: State | None = None) -> None:
    """Save models by key (None for a lone model), and the command line's state if any."""
    real, entries = Path(path).resolve(), []
    # Thousands of models pass through a file, or saving would double the memory in use.
    with _replacing(real) as file, SpooledTemporaryFile(1 << 24, dir=str(real.parent)) as values:
        for key, state in models:
            entry = _with_names(state, encode_name) | {"key": encode_name(key)}
            entry["size"] = values.write(entry.pop("values").astype("<f8").tobytes()) // 8
            entries.append(entry)
        header = {"format": "streamblr", "version": VERSION, "models": entries, "run": run}
        with ZipFile(file, "w") as archive:
            _add_array(archive, "header", "|u1", BytesIO(json.dumps(header).encode()))
            _add_array(archive, "values", "<f8", values)


def _add_array(archive: ZipFile, name: str, dtype: str, content: IO[bytes]) -> None:
    shape = (content.seek(0, os.SEEK_END) // np.dtype(dtype).itemsize,)
    content.seek(0)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        description = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, description)
        shutil.copyfileobj(content, member)


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content, the cause is that content."""
    try:
        yield
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a streamblr state file: {cause}") from error


def read(path: FilePath) -> tuple[dict[Name, State], State | None]:
    with open(path, "rb") as file, reading(path):
        if file.read(2) != b"PK":
            raise ValueError("it is not an npz archive")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            version = header["version"]
            values = archive["values"] if version == VERSION else None
    check_version(version, str(path))
    models, start = {}, 0
    with reading(path):
        if header["format"] != "streamblr" or values is None:
            raise ValueError("it has another format")
        for entry in header["models"]:
            state = _with_names(entry, decode_name)
            state["values"] = values[start : start + entry["size"]]
            models[decode_name(entry["key"])] = state
            start += entry["size"]
        if start != len(values):
            raise ValueError("its header and its values disagree")
        return models, header["run"]
