"""From names to files: folders, globs, zips and gzip, opened without a copy on disk."""

import glob
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

from ..._errors import Phrase
from ..formats.names import listed
from ..sources.opened import CHUNK, FREE_BYTES, MOST_EXPANSION

MOST_FILES = 20_000
_DEEPEST_NESTING = 4
_MOST_OPEN_ARCHIVES = 100
_HEAD_BYTES = 4096
# What is taken from a folder or a zip. A number may follow, as rotation adds one.
_SUFFIXES = "csv|tsv|txt|dat|log|line|lp|json|jsonl|ndjson|parquet|pq|xls[xmb]?|ods|zip"
_READ_NAME = re.compile(rf"(?i)(.*\.({_SUFFIXES})([-._]\d[-\d]*)?|[^.]*)(\.gz)?")
_HIDDEN_PATH = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX|_(SUCCESS|temporary|(common_)?metadata)\b)")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DAMAGE = zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError


class LeftOut:
    """The names of what is not read, by the reason."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, name: str, reason: str) -> None:
        self._names[reason][name] = None

    def names(self) -> list[str]:
        return [name for names in self._names.values() for name in names]

    def told(self) -> Phrase:
        groups = [Phrase("{} ({})", listed(names), why) for why, names in self._names.items()]
        return Phrase("; ".join(["{}"] * len(groups)), *groups)

    def in_error(self, fault: str) -> ValueError:
        return ValueError(Phrase("{}; left out: {}", fault, self.told()) if self else fault)

    def __bool__(self) -> bool:
        return bool(self._names)


class Allowance:
    """The limit on expansion. All files share one, or each would have its own free bytes."""

    def __init__(self, stored_bytes: int) -> None:
        self._left = max(FREE_BYTES, MOST_EXPANSION * stored_bytes)
        self._used: dict[str, int] = {}

    def available_to(self, name: str) -> int:
        return self._left + self._used.get(name, 0)

    def use(self, name: str, size: int) -> None:
        """`size` counts from the file's start, so a second reading of it costs nothing."""
        if size > self.available_to(name):
            raise ValueError(
                f"{name} expands more than {MOST_EXPANSION} times, which is the limit; "
                "if it does hold readings, unpack it or export it as CSV"
            )
        more = max(size - self._used.get(name, 0), 0)
        self._used[name] = self._used.get(name, 0) + more
        self._left -= more


@dataclass
class File:
    """A file on disk or in an archive, which can be read any number of times."""

    name: str  # as the user knows it
    stem: str  # its own name, which may be a device's
    opener: Callable[[], AbstractContextManager[Any]]
    size: int  # as stored
    allowance: Allowance
    path: Path | None = None  # if it is in no archive
    partition: dict[str, str] = field(default_factory=dict)  # from folders such as device=a
    is_gzip: bool = False
    is_workbook: bool = False

    def chunks(self) -> Iterator[bytes]:
        size = 0
        with _naming_damage(self), self.opener() as stream:
            while chunk := stream.read(CHUNK):
                size += len(chunk)
                if self.is_gzip:
                    self.allowance.use(self.name, size)
                yield chunk

    @cached_property
    def head(self) -> bytes:
        with _naming_damage(self), self.opener() as stream:
            return bytes(stream.read(_HEAD_BYTES))

    def seekable(self) -> IO[bytes]:
        if self.path and not self.is_gzip:
            return self.path.open("rb")
        return io.BytesIO(b"".join(self.chunks()))


@contextmanager
def _naming_damage(file: File) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        fault = "is a damaged gzip file" if file.is_gzip else "cannot be unpacked"
        raise ValueError(f"{file.name} {fault}: {error}") from None


@contextmanager
def _unzipped(file: File) -> Iterator[gzip.GzipFile]:
    with file.opener() as stream, gzip.GzipFile(fileobj=stream) as unzipped:
        yield unzipped


class OpenArchives:
    """Keeps the latest zips open, since reading the list of members anew for each is slow."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[zipfile.ZipFile, IO[bytes]]] = {}

    def of(self, file: File) -> zipfile.ZipFile:
        if file.name not in self._open:
            if len(self._open) > _MOST_OPEN_ARCHIVES:
                self._open.pop(next(iter(self._open)))[1].close()
            stream = file.seekable()
            try:
                self._open[file.name] = zipfile.ZipFile(stream), stream
            except BaseException:
                stream.close()
                raise
        return self._open[file.name][0]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()


def _member(file: File, name: str, archives: OpenArchives) -> IO[bytes]:
    return archives.of(file).open(name)


def open_files(
    names: Sequence[str], written: Collection[Path], left_out: LeftOut, archives: OpenArchives
) -> list[File]:
    """All that the names hold, but for the files that are being `written`."""
    paths = _paths(names, {path.resolve() for path in written}, left_out)
    allowance = Allowance(sum(path.stat().st_size for path in paths))
    files: list[File] = []
    for path in paths:
        opener, size = partial(path.open, "rb"), path.stat().st_size
        partition = _partition(path.as_posix()) if str(path) not in names else {}
        file = File(str(path), path.name, opener, size, allowance, path, partition)
        for inner in _unpacked(file, left_out, archives, depth=0):
            files.append(inner)
            _check_count(len(files))
    return files


def _paths(names: Sequence[str], written: set[Path], left_out: LeftOut) -> list[Path]:
    found: list[Path] = []
    for name in names:
        path = Path(name)
        if path.is_dir():
            inside = [p for p in path.rglob("*") if p.resolve() not in written]
            for link in (p for p in inside if p.is_symlink() and not p.is_file()):
                left_out.add(str(link), "a link to a folder or to nothing")
            inside = [p for p in inside if p.is_file()]
            inside = [p for p in inside if _is_read(p.relative_to(path).as_posix(), left_out)]
        elif path.exists() or not glob.has_magic(name):
            path.stat()
            inside = [path]
        else:
            matched = map(Path, glob.glob(name, recursive=True))
            inside = [p for p in matched if p.is_file() and p.resolve() not in written]
        if not inside:
            raise left_out.in_error(f"{name} has no file of readings")
        found += sorted(inside, key=lambda path: _natural(str(path)))
        _check_count(len(found))
    return list({path.resolve(): path for path in found}.values())


def _check_count(files: int) -> None:
    if files > MOST_FILES:
        raise ValueError(f"there are more than {MOST_FILES:,} files, which is the limit")


def _is_read(name: str, left_out: LeftOut) -> bool:
    if _HIDDEN_PATH.search(name):
        left_out.add(name, "hidden, or a program's own")
    elif not _READ_NAME.fullmatch(PurePosixPath(name).name):
        left_out.add(name, "no name of a table; give it by name to read it")
    else:
        return True
    return False


def _natural(name: str) -> list[str | int]:
    """Sorts part.2 before part.10."""
    pieces = re.split(r"([0-9]{1,30})", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _partition(name: str) -> dict[str, str]:
    folders = (folder.partition("=") for folder in PurePosixPath(name).parts[:-1])
    found = {unquote(column): unquote(value) for column, is_set, value in folders if is_set}
    null = "__HIVE_DEFAULT_PARTITION__"
    return {column: "" if value == null else value for column, value in found.items()}


def _unpacked(file: File, left_out: LeftOut, archives: OpenArchives, depth: int) -> Iterator[File]:
    if depth > _DEEPEST_NESTING:
        raise ValueError(f"{file.name} is packed more than {_DEEPEST_NESTING} deep, the limit")
    if file.head.startswith(b"\x1f\x8b"):
        path = None if file.is_gzip else file.path
        inner = replace(file, opener=partial(_unzipped, file), path=path, is_gzip=True)
        yield from _unpacked(inner, left_out, archives, depth + 1)
    elif file.head.startswith((b"PK\3\4", b"PK\5\6")):
        yield from _of_zip(file, left_out, archives, depth)
    else:
        file.is_workbook = file.head.startswith(b"\xd0\xcf\x11\xe0")
        yield file


def _of_zip(file: File, left_out: LeftOut, archives: OpenArchives, depth: int) -> Iterator[File]:
    with _naming_damage(file):
        entries = archives.of(file).infolist()
    members = {member.filename: member for member in entries if not member.is_dir()}
    file.allowance.use(file.name, sum(member.file_size for member in members.values()))
    if _WORKBOOK_MEMBERS & members.keys():
        yield replace(file, is_workbook=True)
        return
    if "header.npy" in members:
        raise ValueError(f"{file.name} is a saved state, and holds no readings")
    names = [name for name in sorted(members, key=_natural) if _is_read(name, left_out)]
    if not names and not depth:
        raise left_out.in_error(f"{file.name} has no file of readings")
    for name in names:
        member = File(
            f"{name} in {file.name}",
            PurePosixPath(name).name,
            partial(_member, file, name, archives),
            members[name].file_size,
            file.allowance,
            partition=file.partition | _partition(name),
        )
        yield from _unpacked(member, left_out, archives, depth + 1)
