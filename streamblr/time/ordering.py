"""The order in which rows that are all at hand should be read.

They are sorted by time. But some rows are out of order for a reason: a wrong time, a late target,
a logger that has started counting again, or the repeated hour when daylight saving ends. Such a row
is astray, and keeps its place after the row before it. A stream's clock then judges it as it would
on a live feed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._moments import may_change_clocks
from .durations import DAY, HOUR
from .stamps import NO_DATE, TimeForm

_SHORT_RUN = 24  # wrong stamps in a row, as in clock.h
# If more than this share of steps go back, the rows have no order to go by.
_SHUFFLED_SHARE = 0.25
# Waits are regular if this share of them are within a quarter of the sampling interval.
_REGULAR_SHARE = 0.7
# A time is far if it lies outside the middle 80% by so many times their span, and by a year.
_FAR_SPANS = 3


class Stamps(NamedTuple):
    """Of each row, in the order given."""

    seconds: Array  # or NaN
    keys: Any  # as numbers
    form: TimeForm


def is_in_order(stamps: Stamps) -> bool:
    """Whether each key's rows are."""
    rows = np.argsort(stamps.keys, kind="stable")
    rows = rows[~np.isnan(stamps.seconds[rows])]
    return not ((np.diff(stamps.seconds[rows]) < 0) & (np.diff(stamps.keys[rows]) == 0)).any()


def in_time_order(seconds: Array, values: Array, form: TimeForm) -> Any:
    """The places of one series' readings."""
    stamps = Stamps(seconds, np.zeros(len(seconds), int), form)
    digests = np.ascontiguousarray(seconds).view(np.int64) * 31 ^ np.array(values).view(np.int64)
    rows = time_order(stamps, digests)
    return np.arange(len(seconds)) if rows is None else rows


def time_order(stamps: Stamps, digests: Any) -> Any:
    """The rows' places in time order, or None if they need no sorting. `digests` are numbers that
    tell different rows apart."""
    rows = np.arange(len(digests))
    by_key = np.argsort(stamps.keys, kind="stable")
    steps = np.diff(stamps.seconds[by_key])
    is_reversed = (steps < 0).sum() > (steps > 0).sum()
    if is_reversed:
        rows, by_key = rows[::-1], by_key[::-1]
    seconds = trusted_seconds(stamps, digests, by_key)
    if not is_reversed and is_in_order(stamps._replace(seconds=seconds)):
        return None
    is_trusted = ~np.isnan(seconds[rows])
    leaders = np.maximum.accumulate(np.where(is_trusted, np.arange(len(rows)), 0))
    places = np.nan_to_num(seconds[rows][leaders], nan=-np.inf)
    return rows[np.argsort(places, kind="stable")]


def sorted_rows(stamps: Stamps, digests: Any) -> Any:
    """As `time_order`, but without any row that comes again further on, as where exports overlap.
    Duplicates side by side stay: the device sent those, as when a radio repeats a packet."""
    rows = time_order(stamps, digests)
    if rows is None:
        return None
    stretches = np.cumsum(np.diff(stamps.seconds, prepend=0) != 0)
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    is_copy = (stretches != stretches[first][which]) & ~np.isnan(stamps.seconds)
    return rows[~is_copy[rows]]


def trusted_seconds(stamps: Stamps, digests: Any, by_key: Any) -> Array:
    """With NaN for rows that are astray. `by_key` has each key's rows together."""
    return np.where(_by_key(_are_astray, stamps, digests, by_key), np.nan, stamps.seconds)


def in_repeated_hour(stamps: Stamps, digests: Any, by_key: Any) -> Any:
    """Which rows came after the clock went back in autumn, until it caught up."""
    return _by_key(_are_repeated, stamps, digests, by_key)


def _by_key(
    test: Callable[[Array, Any, TimeForm], Any], stamps: Stamps, digests: Any, rows: Any
) -> Any:
    passes = np.zeros(len(digests), bool)
    dated = rows[~np.isnan(stamps.seconds[rows])]
    for of_key in np.split(dated, np.flatnonzero(np.diff(stamps.keys[dated])) + 1):
        if len(of_key) > 2:
            passes[of_key] = test(stamps.seconds[of_key], digests[of_key], stamps.form)
    return passes


def _are_astray(seconds: Array, digests: Any, form: TimeForm) -> Any:
    """Of one key's rows."""
    places = np.arange(len(seconds))
    backs = np.flatnonzero(np.diff(seconds) < 0)
    is_far = _are_far(seconds) if form.offset != NO_DATE else np.zeros(len(seconds), bool)
    if not len(backs):
        return is_far & (is_far.sum() < _SHORT_RUN)
    if len(backs) > 1 + len(seconds) / 20:
        # Rows that ask for a forecast may each come again with their target.
        firsts = np.sort(np.unique(seconds, return_index=True)[1])
        if (np.diff(seconds[firsts]) > 0).all():
            return np.isin(places, firsts, invert=True)
    if len(backs) > max(_SHUFFLED_SHARE * len(seconds), 1):
        return is_far
    is_astray = _are_repeated(seconds, digests, form)
    others = np.flatnonzero(~is_astray)
    is_astray[others] = _have_jumped(seconds[others], digests[others])
    if form.offset == NO_DATE:
        is_astray |= places >= _first_restart(np.where(is_astray, np.nan, seconds))
    return is_far | is_astray


def _are_far(seconds: Array) -> Any:
    low, high = np.quantile(seconds, [0.1, 0.9], method="nearest")
    reach = max(_FAR_SPANS * (high - low), 365 * DAY)
    return (seconds < low - reach) | (seconds > high + reach)


def _first_restart(counts: Array) -> int:
    """The row at which a logger's count falls by half or more, or else the number of rows."""
    places = np.flatnonzero(~np.isnan(counts))
    trusted = counts[places]
    for back in np.flatnonzero(np.diff(trusted) < 0)[:1]:
        if trusted[back + 1] <= trusted[back] / 2:
            return int(places[back + 1])
    return len(counts)


def _are_repeated(seconds: Array, digests: Any, form: TimeForm) -> Any:
    are_repeated = np.zeros(len(seconds), bool)
    if form.kind != "wall":
        return are_repeated
    steps = np.diff(seconds)
    for last in np.flatnonzero((steps >= -HOUR) & (steps < 0)):
        # An export that overlaps the one before also steps back, but to rows that are known.
        hour = slice(np.searchsorted(seconds[:last], seconds[last + 1]), last + 1)
        if may_change_clocks(seconds[last + 1]) and digests[last + 1] not in digests[hour]:
            is_past = np.append(seconds[last + 1 :] > seconds[last], True)
            are_repeated[last + 1 : last + 1 + np.argmax(is_past)] = True
    return are_repeated


def _have_jumped(seconds: Array, digests: Any) -> Any:
    """Which rows are in a run that jumps away from the rows around it, and back, and that has no
    place where it lands. A row that fills a hole has only come late."""
    waits = np.diff(seconds)
    if not ((waits > 0).any() and (waits < 0).any()):
        return np.zeros(len(seconds), bool)
    interval = np.median(waits[waits > 0])
    runs = np.cumsum(np.r_[0, (waits < 0) | (waits > 1.5 * interval)])
    sizes = np.bincount(runs)
    is_misplaced = _misplaced_runs(seconds, sizes)[runs]
    rest = np.sort(seconds[~is_misplaced])
    if len(rest) < 2:
        return np.zeros(len(seconds), bool)
    after = np.searchsorted(rest, seconds).clip(1, len(rest) - 1)
    to_nearest = np.minimum(np.abs(seconds - rest[after - 1]), np.abs(seconds - rest[after]))
    outside = np.maximum(rest[0] - seconds, seconds - rest[-1])
    is_regular = np.mean(np.abs(waits / interval - 1) < 0.25) > _REGULAR_SHARE
    is_crowding = to_nearest < 0.6 * interval if is_regular else to_nearest == 0
    is_crowding &= np.isin(digests, digests[~is_misplaced], invert=True)  # or else it is a copy
    # A long run may be an export of its own, unless it lies ten times the rest's span away.
    is_wrong = (sizes[runs] <= _SHORT_RUN) & ((outside > 0) | is_crowding)
    return is_misplaced & (is_wrong | (outside > 10 * (rest[-1] - rest[0])))


def _misplaced_runs(seconds: Array, sizes: Any) -> Any:
    """Those that do not lie between their neighbours. Of two side by side, it blames the shorter
    and, on a tie, the one further from the median time."""
    ends = np.cumsum(sizes)
    firsts, lasts = seconds[ends - sizes], seconds[ends - 1]
    before, after = np.r_[-np.inf, lasts[:-1]], np.r_[firsts[1:], np.inf]
    is_misplaced = (before <= after) & ((firsts < before) | (lasts > after))
    is_misplaced &= sizes < (len(seconds) - 1) / 2
    nearness = 1 / (1 + np.abs(firsts - np.median(seconds)))
    standing = np.where(is_misplaced, sizes + nearness, np.inf)
    is_weakest = (standing <= np.r_[np.inf, standing[:-1]]) & (
        standing <= np.r_[standing[1:], np.inf]
    )
    return is_misplaced & is_weakest
