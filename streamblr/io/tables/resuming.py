"""Knowing typed rows again by their content, as a text file is known by its lines."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...checkpoint.position import TableFingerprint
from ..sources.base import Handled, Stream
from .rows import Rows


def running_sums(rows: Rows, start: int, before: int) -> Any:
    """For each row, a checksum of all up to it, in their order. `start` rows came earlier."""
    weights = 2 * np.arange(start, start + len(rows), dtype=np.uint64) + np.uint64(1)
    return np.cumsum(rows.digests()[0] * weights) + np.uint64(before)


class TableStream(Stream):
    """Keeps a fingerprint up to date as rows are handled. Its lines are the rows' numbers."""

    def __init__(self, former: TableFingerprint | None = None) -> None:
        self.fingerprint = former
        self._start = 0
        self._sums: Any = np.zeros(0, np.uint64)
        self._first = 0

    def offer(self, rows: Rows) -> None:
        """The next rows, whether or not they are to be handled."""
        before = int(self._sums[-1]) if len(self._sums) else 0
        self._start += len(self._sums)
        self._sums = running_sums(rows, self._start, before)
        self._first = self._first if self._start else int(self._sums[0])

    def _end_at(self, line: int) -> tuple[int, int]:
        return line, int(self._sums[line - 1 - self._start])

    def handled(self, handled: Handled) -> None:
        if not (handled.first_row and len(self._sums)):
            return
        settled = self.fingerprint.settled if self.fingerprint else (0, 0)
        if handled.last_target:
            settled = self._end_at(handled.last_target)
        self.fingerprint = TableFingerprint(self._first, self._end_at(handled.line), settled)


class Fingerprints:
    """Those that a state has. Each is claimed by at most one table."""

    def __init__(self, known: Iterable[TableFingerprint]) -> None:
        self._by_first: dict[int, list[TableFingerprint]] = defaultdict(list)
        for fingerprint in known:
            self._by_first[fingerprint.first].append(fingerprint)

    def __bool__(self) -> bool:
        return any(self._by_first.values())

    def unclaimed(self) -> list[TableFingerprint]:
        return [fingerprint for alike in self._by_first.values() for fingerprint in alike]

    def claim(self, blocks: Iterable[Rows]) -> TableFingerprint | None:
        """The one that these rows start with, cut to those of its rows that are unchanged. Rows
        after the last target may have been filled in since."""
        candidates: list[TableFingerprint] = []
        best, best_end, start, before = None, (0, 0), 0, 0
        for rows in blocks:
            sums = running_sums(rows, start, before)
            candidates = candidates or self._by_first.get(int(sums[0]), [])
            for known in candidates:
                for count, checksum in known.settled, known.handled:
                    is_here = max(start, best_end[0]) < count <= start + len(rows)
                    if is_here and int(sums[count - 1 - start]) == checksum:
                        best, best_end = known, (count, checksum)
            start, before = start + len(rows), int(sums[-1])
            if all(known.handled[0] <= start for known in candidates):
                break
        if not best:
            return None
        candidates.remove(best)
        return TableFingerprint(best.first, best_end, best.settled)
