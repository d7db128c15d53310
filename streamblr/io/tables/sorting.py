"""A table's rows in time order, in bounded memory but for a few numbers for each row."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ...time.ordering import Stamps
from ...time.stamps import ROWS
from .order import Census, Keys, form_of_rows, order_of
from .reader import TableReader
from .rows import Rows
from .spool import Spool

_ROWS_AT_ONCE = 1 << 20


class TimeSteps(NamedTuple):
    """How the time goes from each row to its key's next."""

    forward: int = 0
    still: int = 0
    back: int = 0
    untimed: int = 0


class StepCounter:
    """Counts the steps of rows that come a block at a time."""

    def __init__(self) -> None:
        self.steps = TimeSteps()
        self.parts_overlap = False  # a part starts at a time that the one before has had
        self._latest = np.empty(0)
        self._parts = np.empty(0, np.int32)

    def add(self, seconds: Array, keys: Any, part: int = 0) -> None:
        is_timed = ~np.isnan(seconds)
        untimed = len(seconds) - int(is_timed.sum())
        order = np.flatnonzero(is_timed)
        order = order[np.argsort(keys[order], kind="stable")]
        seconds, keys = seconds[order], keys[order]
        more = max(int(keys.max(initial=0)) + 1 - len(self._latest), 0)
        self._latest = np.append(self._latest, np.full(more, np.nan))
        self._parts = np.append(self._parts, np.full(more, part))
        is_first = np.diff(keys, prepend=-1) != 0
        steps = seconds - np.where(is_first, self._latest[keys], np.roll(seconds, 1))
        self.parts_overlap |= bool((is_first & (steps == 0) & (self._parts[keys] != part)).any())
        self._latest[keys], self._parts[keys] = seconds, part
        found = (steps > 0).sum(), (steps == 0).sum(), (steps < 0).sum(), untimed
        self.steps = TimeSteps(
            *(before + int(now) for before, now in zip(self.steps, found, strict=True))
        )


def steps_in(reader: TableReader, keys: Sequence[str], until_back: bool) -> StepCounter:
    """Of the rows in the files' order. It keeps nothing but each key's latest time."""
    counter, numbering = StepCounter(), Keys(keys)
    for rows in reader.rows(only=keys):
        counter.add(rows.seconds, numbering.of(rows), int(rows.parts[0]))
        if until_back and (counter.steps.back or counter.parts_overlap):
            break
    return counter


class SortedRows:
    """Reads the rows when it is made, and must be closed. With `interleaves`, the keys' rows are
    put in one order even if each key's are in order."""

    def __init__(
        self,
        reader: TableReader,
        blocks: Iterable[Rows],
        keys: Sequence[str],
        interleaves: bool = False,
    ) -> None:
        self._spool = Spool()
        try:
            census = reader.new_census()
            stamps = self._read(census, blocks, Keys(keys))
            self.order = order_of(stamps, census, interleaves)
        except BaseException:
            self.close()
            raise
        counter = StepCounter()
        for start in range(0, len(self.order.rows), _ROWS_AT_ONCE):
            rows = self.order.rows[start : start + _ROWS_AT_ONCE]
            counter.add(stamps.seconds[rows], stamps.keys[rows])
        self.steps = counter.steps

    def _read(self, census: Census, blocks: Iterable[Rows], keys: Keys) -> Stamps:
        numbers, form = array("i"), ROWS
        for rows in blocks:
            form = form_of_rows(rows) if form == ROWS else form
            numbers.frombytes(keys.of(rows).tobytes())
            census.add(rows)
            self._spool.add(rows)
        codes = np.asarray(numbers)
        return Stamps(
            census.seconds, codes.astype(np.min_scalar_type(-1 - int(codes.max(initial=0)))), form
        )

    def __len__(self) -> int:
        return len(self.order.rows)

    def blocks(self) -> Iterator[tuple[Rows, Array]]:
        """With the rows' places in time."""
        start = 0
        for rows in self._spool.taken(self.order.rows):
            yield rows, self.order.places[start : start + len(rows)]
            start += len(rows)

    def close(self) -> None:
        self._spool.close()
