"""The order of a table's rows, with each row once though the parts overlap."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import Phrase, UsageError
from ..._text import counted, label
from ..._types import Array
from ...time._moments import may_change_clocks
from ...time.ordering import Placement, Stamps, is_newest_first, occurrences, placement, steps_of
from ...time.stamps import OFFSET, ROWS, TimeForm, form_of
from ..formats._cells import convert_each
from ..formats.labels import key_identity
from .rows import Rows

# A later export may revise the rows at which an earlier one ended. More than this is no revision.
_REVISED_TIMES, _REVISED_SHARE = 2, 0.05
# If more rows than this share their key and time with another of their part, such ties are usual.
_TIED_SHARE = 0.05
_JUDGED_ROWS = 100_000
_ROWS_AT_ONCE = 1 << 19


class Numbering:
    """Gives each of a column's values a number, in the order in which they first come."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._by_identity: dict[str, int] = {}
        self._by_cell: dict[Any, int] = {}

    def of(self, cells: Any) -> Any:
        return np.array(convert_each(cells.tolist(), self._by_cell, self._number), np.int32)

    def _number(self, cell: Any) -> int:
        text = label(cell)
        number = self._by_identity.setdefault(key_identity(text), len(self.texts))
        if number == len(self.texts):
            self.texts.append(text)
        return number


class Keys:
    """Numbers the rows' keys, which may be of several columns."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = {name: Numbering() for name in columns}
        self._joined: dict[tuple[int, ...], int] = {}

    def of(self, rows: Rows) -> Any:
        numbers = [numbering.of(rows.column(name)) for name, numbering in self._columns.items()]
        if len(numbers) < 2:
            return numbers[0] if numbers else np.zeros(len(rows), np.int32)
        joined, parts = self._joined, zip(*(part.tolist() for part in numbers), strict=True)
        return np.array([joined.setdefault(key, len(joined)) for key in parts], np.int32)


def form_of_rows(rows: Rows) -> TimeForm:
    dated = np.flatnonzero(~np.isnan(rows.seconds))
    return form_of(rows.seconds[dated[0]], rows.times[OFFSET, dated[0]]) if len(dated) else ROWS


@dataclass
class Order:
    """The rows that are kept, by their numbers in the files' order."""

    rows: Any
    places: Array  # the time by which each is placed: its own or, if it is astray, an earlier row's
    is_astray: Any  # its time is wrong, or of the hour that comes twice
    is_repeated: Any  # of that hour
    was_sorted: bool
    copies: int
    revised: int  # rows that a later part has with other values

    def remarks(self) -> list[str]:
        found = (
            ["the rows were out of order, and are read in time order"] if self.was_sorted else []
        )
        if self.copies:
            found.append(f"{counted(self.copies, 'row')} came twice, and counted once")
        if self.revised:
            found.append(
                f"{counted(self.revised, 'row')} came again with other values; the later hold"
            )
        return found


class Conflict(UsageError):
    """The parts are not one series."""


class Census:
    """The few numbers of each row by which all are put in order. They grow in place, where joining
    many small arrays would take twice the room."""

    def __init__(
        self, names: Sequence[str], widths: Sequence[int], ignored: Collection[str]
    ) -> None:
        """For parts with these names and so many columns. Copies may differ in those `ignored`."""
        self.names, self.widths, self._ignored = names, np.array(widths), ignored
        self.sizes = np.zeros(len(names), int)
        self._seconds, self._digests, self._filled = array("d"), array("I"), array("H")

    def add(self, rows: Rows) -> None:
        digests, filled = rows.digests(self._ignored)
        self._seconds.frombytes(rows.seconds.tobytes())
        self._digests.frombytes(digests.astype(np.uint32).tobytes())
        self._filled.frombytes(filled.tobytes())
        self.sizes[rows.parts[0]] += len(rows)

    def __len__(self) -> int:
        return len(self._seconds)

    @property
    def seconds(self) -> Array:
        return np.asarray(self._seconds)

    @property
    def digests(self) -> Any:
        return np.asarray(self._digests)

    @property
    def filled(self) -> Any:
        return np.asarray(self._filled)

    def parts(self) -> Any:
        """Each row's."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def conflict(self, parts: Any, fault: str) -> Conflict:
        first, second = (self.names[part] for part in sorted(parts))
        advice = "if each is a device, name its column with {key}, or give {key:file}"
        return Conflict(
            Phrase("{} and {} {}, so they are not one series; " + advice, first, second, fault)
        )


def order_of(stamps: Stamps, census: Census, interleaves: bool = False) -> Order:
    """The rows are those of the parts, end to end."""
    digests, is_several = census.digests, len(census.sizes) > 1
    total, revised = len(digests), 0
    rows, placed = _placed_in_parts(stamps, digests, census.sizes.tolist())
    is_dropped = _are_pasted(stamps, digests, placed.is_repeated, census.sizes)
    if is_several:
        overlaps = Overlaps(stamps, census, is_dropped)
        overlaps.refuse_conflicts()
        is_dropped, revised = is_dropped | overlaps.is_dropped, overlaps.revised
        del overlaps
    rows = rows[~is_dropped[rows]]
    by_place = Stamps(placed.places[rows], stamps.keys[rows], stamps.form)
    if interleaves or is_several:
        rows = rows[_interleaved(by_place)]
    elif steps_of(by_place)[0]:
        rows = rows[np.argsort(by_place.seconds, kind="stable")]
    del by_place
    if is_several:
        _refuse_turns(stamps, census, rows[:_JUDGED_ROWS])
    return Order(
        rows,
        placed.places[rows],
        placed.is_astray[rows],
        placed.is_repeated[rows],
        was_sorted=bool((rows[1:] < rows[:-1]).any()),
        copies=total - len(rows) - revised,
        revised=revised,
    )


def _placed_in_parts(stamps: Stamps, digests: Any, sizes: Sequence[int]) -> tuple[Any, Placement]:
    """The rows, with each part oldest first and the parts by their starts; and each row's place.
    A time is judged wrong by its neighbours in its own part."""
    total, pieces = len(digests), []
    whole = Placement(np.empty(total), np.empty(total, bool), np.empty(total, bool))
    for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True):
        part = slice(end - size, end)
        way = slice(None, None, -1 if is_newest_first(stamps.taken(part)) else 1)
        placed = placement(stamps.taken(part).taken(way), digests[part][way])
        for of_whole, of_part in zip(whole, placed, strict=True):
            of_whole[part][way] = of_part
        rows = np.arange(end - size, end, dtype=np.min_scalar_type(-1 - total))
        pieces.append((placed.places.min(initial=np.inf), rows[way]))
    pieces.sort(key=lambda piece: piece[0])
    return np.concatenate([rows for _, rows in pieces]), whole


def _interleaved(stamps: Stamps) -> Any:
    """In time order, with the keys taking their turns at each time as they first came."""
    order = np.argsort(stamps.seconds, kind="stable")
    if not stamps.keys.any():
        return order
    turns = np.zeros(int(stamps.keys.max()) + 1, np.int32)
    turns[stamps.keys[order[::-1]]] = np.arange(len(order), 0, -1, dtype=np.int32)
    del order
    return np.lexsort([turns[stamps.keys], stamps.seconds])


def _ties(stamps: Stamps) -> Iterator[Any]:
    """The rows that share their key and their time with another, some whole ties at a time."""
    if (stamps.seconds[1:] > stamps.seconds[:-1]).all():
        return
    order = np.lexsort([stamps.seconds, stamps.keys] if stamps.keys.any() else [stamps.seconds])
    is_tied = np.zeros(len(order) + 1, bool)  # with the row before
    for start in range(1, len(order), _ROWS_AT_ONCE):
        rows = order[start - 1 : start + _ROWS_AT_ONCE]
        seconds, keys = stamps.seconds[rows], stamps.keys[rows]
        is_same = (seconds[1:] == seconds[:-1]) & (keys[1:] == keys[:-1])
        is_tied[start : start + len(is_same)] = is_same
    start = 0
    while start < len(order):
        stop = min(start + _ROWS_AT_ONCE, len(order))
        stop += int(np.argmin(is_tied[stop:]))
        yield np.sort(order[start:stop][is_tied[start:stop] | is_tied[start + 1 : stop + 1]])
        start = stop


def take_turns(labels: Any, seconds: Array) -> bool:
    """Whether rows with these labels alternate as devices with their own clocks do: each at a
    steady pace, which they do not keep together."""
    order = np.argsort(seconds)[: int((~np.isnan(seconds)).sum())]
    labels, seconds = labels[order], seconds[order]
    waits = np.diff(seconds)
    if len(waits) < 20 or (np.diff(labels) != 0).mean() < 0.4 or (waits == 0).mean() > 0.1:
        return False
    order = np.argsort(labels, kind="stable")
    return _is_steady(np.diff(seconds[order])[np.diff(labels[order]) == 0]) and not _is_steady(
        waits
    )


def _is_steady(waits: Array) -> bool:
    return len(waits) > 0 and bool(np.isclose(waits, np.median(waits), rtol=0.05).mean() > 0.9)


def _refuse_turns(stamps: Stamps, census: Census, rows: Any) -> None:
    rows = rows[stamps.keys[rows] == stamps.keys[rows[:1]]]
    parts = np.searchsorted(np.cumsum(census.sizes), rows, "right")
    if take_turns(parts, stamps.seconds[rows]):
        raise census.conflict(np.unique(parts)[:2], "cover the same time by different clocks")


class Overlaps:
    """The rows that several parts have for the same key and time.

    A copy is dropped. So is a row that another part has filled in or revised, unless different rows
    often share a time within a part, since the files may then have been cut in the middle of one.
    """

    def __init__(self, stamps: Stamps, census: Census, is_pasted: Any) -> None:
        self._stamps, self._census, self._part_of = stamps, census, census.parts()
        count = len(census.sizes)
        ends = np.full(count, -np.inf)
        np.fmax.at(ends, self._part_of, stamps.seconds)
        self._lateness = np.argsort(np.argsort(ends, kind="stable"))
        self.is_dropped = np.zeros(len(census), bool)
        self._is_revised = np.zeros(len(census), bool)
        self._ties_in_parts = 0
        self._disputed = np.zeros((2, count), int)  # each part's rows, and its times
        for tied in _ties(stamps):
            self._compare(self._without_copies(tied[~is_pasted[tied]]))
        has_ties = self._ties_in_parts > _TIED_SHARE * len(census)
        self.revised = 0 if has_ties else int(self._is_revised.sum())
        if self.revised:
            self.is_dropped |= self._is_revised

    def _without_copies(self, tied: Any) -> Any:
        """The row of the part with the most columns stays."""
        parts = self._part_of[tied]
        tied = tied[np.lexsort([-self._lateness[parts], -self._census.widths[parts]])]
        columns = self._census.digests[tied], self._stamps.seconds[tied], self._stamps.keys[tied]
        # A part may have a row twice, as when a radio repeats a packet, and so may its copy.
        nth = occurrences(*columns, self._part_of[tied])
        is_copy = occurrences(*columns, nth) > 0
        self.is_dropped[tied[is_copy]] = True
        self._ties_in_parts += int((occurrences(*columns[1:], self._part_of[tied]) > 0).sum())
        return tied[~is_copy]

    def _compare(self, tied: Any) -> None:
        """The fullest row holds, and of those the one whose part ends last."""
        filled = self._census.filled[tied].astype(int)
        order = np.lexsort([-self._lateness[self._part_of[tied]], -filled])
        tied, filled = tied[order], filled[order]
        seconds, keys, _ = self._stamps.taken(tied)
        parts = self._part_of[tied]
        earlier = occurrences(seconds, keys)
        is_revised = earlier > occurrences(seconds, keys, parts)
        if self._stamps.form.kind == "wall":  # a part may end in the hour that comes twice
            is_revised[is_revised] = [
                not may_change_clocks(t) for t in seconds[is_revised].tolist()
            ]
        self._is_revised[tied[is_revised]] = True
        # A gap that a like export has filled is no other reading.
        is_like = occurrences(seconds, keys, self._census.widths[parts]) == earlier
        is_filled_in = is_like & (occurrences(seconds, keys, filled) < earlier)
        is_disputed = np.isin(seconds, seconds[is_revised & ~is_filled_in])
        is_first = occurrences(seconds, parts) == 0
        self._disputed[0] += np.bincount(parts[is_disputed], minlength=len(self._lateness))
        self._disputed[1] += np.bincount(
            parts[is_disputed & is_first], minlength=len(self._lateness)
        )

    def refuse_conflicts(self) -> None:
        rows, times = self._disputed
        if ((times > _REVISED_TIMES) & (rows > _REVISED_SHARE * self._census.sizes)).any():
            worst = np.argsort(-rows, kind="stable")[:2]
            raise self._census.conflict(worst, "have different readings for the same times")


def _are_pasted(stamps: Stamps, digests: Any, is_repeated: Any, sizes: Any) -> Any:
    """Which rows come again further on in their part, as where exports were pasted together.
    Duplicates side by side stay, since the device sent those. So do all, if different rows often
    share a time."""
    is_pasted, ties = np.zeros(len(digests), bool), 0
    ends = np.cumsum(sizes)
    is_new_time = np.append(True, stamps.seconds[1:] != stamps.seconds[:-1])
    stretches = np.cumsum(is_new_time, dtype=np.uint32)
    for tied in _ties(stamps):
        tied = tied[~is_repeated[tied]]
        part_of = np.searchsorted(ends, tied, "right")
        columns = digests[tied], stamps.seconds[tied], stamps.keys[tied], part_of
        earlier = occurrences(*columns)
        is_pasted[tied] = earlier > occurrences(*columns, stretches[tied])
        ties += int((occurrences(*(column[earlier == 0] for column in columns[1:])) > 0).sum())
    return is_pasted & (ties <= max(_TIED_SHARE * len(digests), _REVISED_TIMES))
