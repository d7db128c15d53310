"""Tables that are not wide: a column for each time of day, or a row for each reading."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ...config.monitor import MonitorConfig
from ...time.durations import DAY, HOUR
from ...time.ordering import occurrences
from ...time.stamps import SECONDS
from ..formats.block import Block
from ..formats.bookkeeping import VALUE
from ..formats.delimited import time_of_day
from ..formats.names import matches, visible
from .rows import Rows

_FEWEST_TIMES_OF_DAY = 4
_NUMBERED_PERIOD = re.compile(r"(?i)(?:h[ehr]?|hour|period|interval|sp)?[ _]?(\d{1,3})h?")
_PERIODS_IN_A_DAY = 24, 48, 96
# Signals are read together if a row for each time leaves no more than this share of cells empty.
_MOST_GAPS = 1 / 3


def times_of_day(sample: Block, time: Sequence[str], config: MonitorConfig) -> dict[str, float]:
    """The columns that each hold one time of a row's day, with its seconds after midnight."""
    names = visible(sample.names()) if time else []
    clock = {name: seconds for name in names if (seconds := time_of_day(name)) is not None}
    if len(clock) < _FEWEST_TIMES_OF_DAY:
        numbered = {n: int(m[1]) for n in names if (m := _NUMBERED_PERIOD.fullmatch(n))}
        first = min(numbered.values(), default=0)
        # The day on which clocks go back has an hour more.
        count = next((n for n in _PERIODS_IN_A_DAY if len(numbered) in (n, n + n // 24)), 0)
        if (
            not count
            or first > 1
            or list(numbered.values()) != list(range(first, first + len(numbered)))
        ):
            return {}
        # Hour 1 ends at one o'clock, and finer periods are known by their starts.
        clock = {
            n: k * HOUR if count == 24 else (k - first) * DAY / count for n, k in numbered.items()
        }
    if any(matches(name, list(clock)) for name in [*config.targets, *(config.features or ())]):
        return {}
    starts = np.array(list(clock.values()))
    starts += DAY * np.cumsum(np.diff(starts, prepend=0) < -DAY / 2)  # they may pass midnight
    return dict(zip(clock, starts.tolist(), strict=True))


def unfolded(rows: Rows, clock: dict[str, float]) -> Rows:
    """A row for each time of each day, with its reading as the column `value`."""
    readings = np.column_stack([rows.column(name) for name in clock]).ravel()
    rows.columns = {name: cells for name, cells in rows.columns.items() if name not in clock}
    days = len(rows)
    rows = rows.taken(np.repeat(np.arange(days), len(clock)))
    rows.times[SECONDS] += np.tile(list(clock.values()), days)
    rows.columns["value"] = readings
    seconds = np.array(list(clock.values()))
    is_spare = np.tile(seconds - seconds[0] >= DAY, days)  # for a day that has 25 hours
    return rows.taken(~(is_spare & (readings != readings))) if is_spare.any() else rows


def value_column(numeric: Iterable[str]) -> str | None:
    """The column of the readings, if a table with these numeric columns may be long."""
    numeric = list(numeric)
    return next(filter(VALUE.fullmatch, numeric), numeric[0] if len(numeric) == 1 else None)


def are_read_together(rows: int, signals: int, readings: int) -> bool:
    return readings >= (1 - _MOST_GAPS) * rows * signals


class Pivot(NamedTuple):
    """Wide rows, as places among the readings that they were made of."""

    leaders: Any  # for each row, a reading that has its time and its key
    sources: Any  # for each signal and each row, its reading, or -1

    def part(self, rows: slice) -> "Pivot":
        return Pivot(self.leaders[rows], self.sources[:, rows])

    def column(self, signal: int, values: Any, start: int = 0) -> Any:
        """From the readings' `values`, of which those before `start` may be left off."""
        sources = self.sources[signal]
        return np.where(sources >= 0, values[(sources - start).clip(0)], np.nan)


def pivot(keys: Any, signals: Any, places: Array, leads: Sequence[bool]) -> Pivot:
    """A row, in time order, for each time at which a key has a reading of a signal that `leads`.
    Any other signal holds until its next reading. Signals are numbered from 0."""
    nth = occurrences(places, keys, signals)  # in the hour that comes twice, or at a shared time
    order = np.lexsort([nth, places, keys])
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(keys[order]) != 0) | (np.diff(nth[order]) != 0)
    is_first[1:] |= places[order][1:] != places[order][:-1]
    slots = np.empty(len(order), np.int64)
    slots[order] = np.cumsum(is_first) - 1
    slot_keys = keys[order[is_first]]

    leading = np.flatnonzero(np.array(leads)[signals])
    rows, firsts = np.unique(slots[leading], return_index=True)
    leaders = leading[firsts]
    in_time = np.lexsort([keys[leaders], nth[leaders], places[leaders]])
    rows, leaders = rows[in_time], leaders[in_time]

    sources = np.full((len(leads), len(rows)), -1)
    of_signals = order[np.argsort(signals[order], kind="stable")]
    ends = np.cumsum(np.bincount(signals, minlength=len(leads)))
    for signal, readings in enumerate(np.split(of_signals, ends[:-1])):
        if len(readings):
            latest = np.searchsorted(slots[readings], rows, "right") - 1
            found = slots[readings[latest]]
            holds = found == rows if leads[signal] else slot_keys[found] == slot_keys[rows]
            sources[signal] = np.where(holds & (latest >= 0), readings[latest], -1)
    return Pivot(leaders, sources)
