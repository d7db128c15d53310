"""Finding the columns that tell a table's devices apart."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...time.ordering import occurrences
from ..formats.bookkeeping import DEVICE, NAMING, UNIT
from .loading import LoadedTable
from .order import take_turns

_FEWEST_ROWS = 3  # of a device, on average
_MOST_CANDIDATES = 20
# Where more rows than this share their time with a different row, there are several devices.
CLASHING_SHARE = 0.3


def grouped(codes: Mapping[str, Any], names: Sequence[str], within: Any) -> Any:
    """Numbers the combinations of these columns' values, `within` groups that rows have already."""
    keys = within.astype(np.int64)
    for column in map(codes.__getitem__, names):
        keys = np.unique(keys * (int(column.max()) + 1) + column, return_inverse=True)[1]
    return keys


class KeyFinder:
    """`codes` number the values of each column that may be a key, the likelier ones first."""

    def __init__(
        self, table: LoadedTable, codes: Mapping[str, Any], families: Any, is_long: bool
    ) -> None:
        self._table, self._is_long, self._rows = table, is_long, len(table.census.seconds)
        self._codes, self._families = codes, families

    def find(self, given: Sequence[str]) -> list[str]:
        """Those with a device's name, and any more that it takes to give each row a time of its
        own. The user's choice is added to only in a long table, for the names of its signals."""
        if given and not self._is_long:
            return list(given)
        chosen = list(given) or self._named_as_devices()
        few = (
            name for name, codes in self._codes.items() if codes.max() <= self._rows / _FEWEST_ROWS
        )
        others = [name for name in few if not UNIT.fullmatch(name)][:_MOST_CANDIDATES]
        while (others := [name for name in others if name not in chosen]) and (
            now := self.clashes(chosen)
        ) > (CLASHING_SHARE if not chosen else CLASHING_SHARE / 2):
            shares = [self.clashes([*chosen, name]) for name in others]
            if min(shares) > 0.9 * now:
                break
            chosen.append(others[shares.index(min(shares))])
        chosen = (
            chosen
            or [
                name
                for name in others
                if not self._families.any()
                and take_turns(self._codes[name], self._table.census.seconds)
            ][:1]
        )
        if self._is_long and not chosen:  # it has a single signal, which may have a name
            return (
                list(filter(NAMING.fullmatch, self._codes))[:1]
                or list(filter(DEVICE.fullmatch, self._codes))[:1]
            )
        return chosen

    def _named_as_devices(self) -> list[str]:
        chosen, devices = list[str](), 1
        for name in filter(DEVICE.fullmatch, self._codes):
            sizes = np.bincount(grouped(self._codes, [*chosen, name], np.zeros(self._rows, int)))
            # A few rows with another value are a slip, and no device.
            split = len(sizes) if (sizes >= _FEWEST_ROWS).sum() > devices else devices
            most = 4 * devices if chosen else self._rows / _FEWEST_ROWS
            if devices < split <= most:
                chosen.append(name)
                devices = split
        return chosen

    def clashes(self, names: list[str]) -> float:
        """The share of the different rows that have the key and the time of another."""
        table, keys = self._table, grouped(self._codes, names, self._families)
        order = np.lexsort([table.census.digests, table.census.seconds, keys])
        is_tied = (np.diff(table.census.seconds[order]) == 0) & (np.diff(keys[order]) == 0)
        is_copy = is_tied & (np.diff(table.census.digests[order]) == 0)
        return float((is_tied & ~is_copy).sum() / (self._rows - is_copy.sum()))


def numeric_candidates(table: LoadedTable) -> dict[str, tuple[Any, list[str]]]:
    """Columns of whole numbers, such as a station's, that have about as many values as there are
    rows for one time. Each comes with its codes and their texts."""
    timed = table.census.seconds[~np.isnan(table.census.seconds)]
    if len(table.values) < 2 or (timed[1:] > timed[:-1]).all():
        return {}
    most = int(occurrences(timed).max()) + 1
    found = {}
    for name, column in table.values.items():
        values = column.values
        if most > 1 and (values == np.round(values)).all():
            distinct, codes = np.unique(values, return_inverse=True)
            if 1 < len(distinct) <= 1.5 * most:
                found[name] = codes, [f"{value:.0f}" for value in distinct]
    return found


def families_of(signals_by_part: Sequence[set[str]]) -> tuple[list[int], list[set[str]]]:
    """Each part's family, and each family's signals. Parts that share no signal, even by way of
    others, are different tables, whose times cannot clash."""
    families: list[set[str]] = []
    for signals in map(set, dict.fromkeys(map(frozenset, signals_by_part))):
        related = [family for family in families if family & signals]
        families = [family for family in families if not family & signals]
        families.append(signals.union(*related))
    numbers = [next(k for k, f in enumerate(families) if found <= f) for found in signals_by_part]
    return numbers, families
