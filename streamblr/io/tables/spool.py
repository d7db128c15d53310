"""Rows that wait to be read in another order."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ...checkpoint.files import naming
from ..formats.block import BLOCK_ROWS
from .rows import Rows, joined

_CELLS_IN_MEMORY = 16_000_000


class Spool:
    """Past a bound, rows go to a file that has no name, so that no stop leaves a copy behind."""

    def __init__(self) -> None:
        self._pieces: list[Rows | int] = []  # or where one starts in the file
        self._starts = [0]
        self._cells = 0
        self._names: set[str] = set()
        self._file: IO[bytes] | None = None

    def add(self, rows: Rows) -> None:
        self._cells += rows.cells
        self._names.update(rows.columns)
        self._starts.append(self._starts[-1] + len(rows))
        self._pieces.append(rows)
        if self._cells > _CELLS_IN_MEMORY:
            first = len(self._pieces) - 1 if self._file else 0
            self._pieces[first:] = map(self._written, self._pieces[first:])

    def _written(self, rows: Rows | int) -> int:
        with naming(tempfile.gettempdir()):
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            start = self._file.tell()
            pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
        return start

    def _piece(self, number: int) -> Rows:
        if isinstance(piece := self._pieces[number], Rows):
            return piece
        assert self._file
        self._file.seek(piece)
        return pickle.load(self._file)  # type: ignore[no-any-return]

    def taken(self, order: Any) -> Iterator[Rows]:
        """The rows with these numbers, in this order."""
        step = max(_CELLS_IN_MEMORY // (len(self._names) + 5), 1)
        for start in range(0, len(order), step):
            wanted = order[start : start + step]
            as_stored = np.argsort(wanted, kind="stable")
            rows = self._stored(wanted[as_stored])
            places = np.argsort(as_stored, kind="stable")
            for first in range(0, len(places), BLOCK_ROWS):
                yield rows.taken(places[first : first + BLOCK_ROWS])
            del rows

    def _stored(self, rising: Any) -> Rows:
        edges = np.searchsorted(rising, self._starts)
        pieces = []
        for number in np.flatnonzero(np.diff(edges)).tolist():
            inside = rising[edges[number] : edges[number + 1]] - self._starts[number]
            pieces.append(self._piece(number).taken(inside))
        return joined(pieces)

    def close(self) -> None:
        if self._file:
            self._file.close()
