"""Files that survive a crash or a power cut whole, and that one process owns at a time."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# In a journal's folder: the last row whose record reached standard output.
RECEIPT = "delivered"


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Errors name the file that the user knows, not a descriptor or a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_for_want_of_room(error: Exception | None) -> bool:
    no_room = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO
    return isinstance(error, OSError) and error.errno in no_room


def sync_folder(folder: Path) -> None:
    """A file's name is on disk only once its folder is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def private(path: str, flags: int) -> int:
    """An opener for files that hold readings: only their owner may read them."""
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place only once it is whole and on disk."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with naming(path):
            with open(temporary, "xb", opener=private) as file:
                with suppress(FileNotFoundError):
                    if not (mode := path.stat().st_mode) & 0o007:  # shared with a group on purpose
                        temporary.chmod(mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
            sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def journal_folder(state: Path) -> Path:
    real = state.resolve()
    return real.with_name(f"{real.name}.journal")


def lock_file(state: Path) -> Path:
    real = state.resolve()
    return real.with_name(f".{real.name}.lock")


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def holding(state: Path) -> Iterator[None]:
    """An advisory lock, which the system releases however this process ends."""
    real = state.resolve()
    with naming(state):
        lock = lock_file(state).open("a")
    with lock:
        try:
            _lock(lock.fileno())
        except (BlockingIOError, PermissionError):
            raise ValueError(f"{state} is in use by another running streamblr") from None
        for leftover in real.parent.glob(".*.tmp"):  # of a writer that was killed
            if leftover.name[: -len(".00000000.tmp")] == f".{real.name}":
                leftover.unlink(missing_ok=True)
        yield
