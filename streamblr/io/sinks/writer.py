"""A process that turns records into text and appends them to their file, while the feed goes on
to the next rows. That is a quarter of the work on a large file."""

import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import IO

from ..._helpers import start_helper
from ...checkpoint.files import naming
from ..records import RecordBatch
from .encoding import csv_header, encode

_PIPE_BYTES = 1 << 20


class RecordWriter:
    """A failure to write is raised by a later call. The file is opened with the first batch."""

    def __init__(self, path: Path, as_csv: bool) -> None:
        self._process = start_helper(__name__, stdin=PIPE, stdout=PIPE)
        if sys.platform == "linux" and self._process.stdin:
            import fcntl

            # With room for a batch, the feed need not take turns with the process to hand it over.
            with suppress(OSError):
                fcntl.fcntl(self._process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._path, self._is_behind = path, False
        self._failure: OSError | None = None
        self._send((path, as_csv))

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # it has gone, and its answer will say why
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def write(self, batch: RecordBatch) -> None:
        self._is_behind = True
        self._send(batch)
        if self._process.poll() is not None:
            self.wait()

    def wait(self) -> None:
        """Until all that it was given is in the file."""
        assert self._process.stdout
        if self._is_behind and not self._failure:
            self._send(None)
            try:
                self._failure = pickle.load(self._process.stdout)
            except EOFError:
                self._failure = OSError(f"the process that writes {self._path} has been stopped")
        self._is_behind = False
        if self._failure:
            raise self._failure

    def close(self) -> None:
        try:
            if not self._failure:
                self.wait()
        finally:
            self._process.kill()
            with suppress(OSError), self._process:
                pass


def _write_all(requests: IO[bytes], answers: IO[bytes]) -> None:
    """None asks for an answer, which is None too unless there has been a failure."""
    (path, as_csv), batch = pickle.load(requests), pickle.load(requests)
    with naming(path), path.open("ab") as file:
        while True:
            if batch is None:
                pickle.dump(None, answers)
            else:
                is_emptied = as_csv and not os.fstat(file.fileno()).st_size
                file.write(csv_header(batch.kind) * is_emptied + encode(batch.records, as_csv))
                file.flush()
            batch = pickle.load(requests)


if __name__ == "__main__":
    with (
        open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as out,
        suppress(EOFError, BrokenPipeError, pickle.UnpicklingError),  # the feed has gone
    ):
        try:
            _write_all(sys.stdin.buffer, out)
        except OSError as error:
            pickle.dump(error, out)
