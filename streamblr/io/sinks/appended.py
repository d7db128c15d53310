"""What the files of records and of events share."""

import os
import stat
from pathlib import Path
from typing import IO

from ...checkpoint.files import naming, sync_folder
from .base import Sink


class FileSink(Sink):
    """CSV for a .csv name, otherwise JSON Lines. It may also be a pipe or a device."""

    def __init__(self, path: Path) -> None:
        self._path, self._as_csv = path, path.suffix.lower() == ".csv"
        self._file: IO[bytes] | None = None
        self._status: os.stat_result | None = None  # as it was opened, if it is a regular file

    def _take(self, file: IO[bytes]) -> None:
        self._file, status = file, os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            self._status = status
            sync_folder(self._path.resolve().parent)

    def _size_now(self) -> int:
        assert self._file
        return os.fstat(self._file.fileno()).st_size

    def _send(self, data: bytes) -> None:
        assert self._file
        view = memoryview(data)
        with naming(self._path):
            while view:
                view = view[self._file.write(view) :]

    def is_moved(self) -> bool:
        if not self._status:
            return False
        return not (self._path.exists() and os.path.samestat(self._status, self._path.stat()))

    def sync(self) -> None:
        if self._file and self._status:
            with naming(self._path):
                os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()
