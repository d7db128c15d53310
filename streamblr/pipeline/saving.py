"""Saving beside the feed. A forked copy of the process writes the states as they were at the
fork, so the feed waits only for that, however many keys there are."""

from __future__ import annotations

import gc
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from ..monitor import stored
from ..state.files import replacing

if TYPE_CHECKING:
    from .watch import Watch

_gate, _all_idle = threading.Lock(), threading.Condition()
_computing = 0
_NICENESS = 10
_UNKNOWN_FAILURE = 255


@contextmanager
def computing() -> Iterator[None]:
    """No fork happens meanwhile. It would copy a model's lock held, or hang BLAS's threads."""
    global _computing
    with _gate, _all_idle:
        _computing += 1
    try:
        yield
    finally:
        with _all_idle:
            _computing -= 1
            _all_idle.notify_all()


def _fork() -> int:
    with _gate, _all_idle, warnings.catch_warnings():
        _all_idle.wait_for(lambda: not _computing)
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # about threads, which `computing` is for
        return os.fork()


class BackgroundSave:
    def __init__(self, watches: Sequence[Watch]) -> None:
        self.watches = watches
        self._error: OSError | None = None
        with ExitStack() as stack:
            paths = [Path(watch.state or "").resolve() for watch in watches]
            files = [stack.enter_context(replacing(path)) for path in paths]
            if not (child := _fork()):
                self._write(files, paths)
            self._finisher = threading.Thread(target=self._finish, args=(child, stack.pop_all()))
        self._finisher.start()

    def _write(self, files: list[BinaryIO], paths: list[Path]) -> NoReturn:
        """In the copy. Its status is the number of its error."""
        status = _UNKNOWN_FAILURE
        try:
            gc.disable()
            parked = [n for watch in self.watches for n in watch.core.fleet.descriptors()]
            _close_all_but([*parked, *(file.fileno() for file in files)])
            os.nice(_NICENESS)
            for watch, file, path in zip(self.watches, files, paths, strict=True):
                stored.write_into(file, path.parent, watch.core)
                file.flush()
                os.fsync(file.fileno())
            status = 0
        except OSError as error:
            status = error.errno or _UNKNOWN_FAILURE
        finally:
            os._exit(status)

    def _finish(self, child: int, replacements: ExitStack) -> None:
        """Only this process renames, so a copy that outlives it changes nothing."""
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        try:
            with replacements:
                if status:
                    known = 0 < status < _UNKNOWN_FAILURE
                    raise OSError(status, os.strerror(status) if known else "its writer died")
                for watch in self.watches:
                    watch.sync()
        except OSError as error:
            self._error = error

    def is_done(self) -> bool:
        return not self._finisher.is_alive()

    def wait(self) -> None:
        """Raises OSError if it has failed."""
        self._finisher.join()
        if self._error:
            raise self._error


def _close_all_but(kept: list[int]) -> None:
    """A copy that outlives a killed process must not hold its locks and connections."""
    start = 0
    for descriptor in [*sorted(kept), os.sysconf("SC_OPEN_MAX")]:
        if start < descriptor:
            os.closerange(start, descriptor)
        start = descriptor + 1
