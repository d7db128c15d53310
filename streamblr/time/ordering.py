"""The order in which rows that are all at hand should be read.

They are sorted by time. But some rows are out of order for a reason: a wrong time, a late target,
a logger that has started counting again, or the repeated hour when daylight saving ends. Such a row
is astray, and keeps its place after the row before it. A stream's clock then judges it as it would
on a live feed.
"""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._moments import may_change_clocks
from .durations import DAY, HOUR
from .stamps import NO_DATE, TimeForm

_SHORT_RUN = 24  # wrong stamps in a row, as in clock.h
# If more than this share of steps go back, the rows have no order to go by.
_SHUFFLED_SHARE = 0.25
# In a random order half of the steps go back. A feed with many late rows stays below this share.
_RANDOM_SHARE = 0.4
# Waits are regular if this share of them are within a quarter of the sampling interval.
_REGULAR_SHARE = 0.7
# A time is far if it lies outside the middle 80% by so many times their span, and by a year.
_FAR_SPANS, _YEAR = 3, 365 * DAY


class Stamps(NamedTuple):
    """Of each row, in the order given."""

    seconds: Array  # or NaN
    keys: Any  # as numbers
    form: TimeForm

    def taken(self, rows: Any) -> "Stamps":
        return Stamps(self.seconds[rows], self.keys[rows], self.form)

    def rows_by_key(self) -> list[Any]:
        """For each key, the index of its rows that have a time."""
        is_timed = ~np.isnan(self.seconds)
        if not self.keys.any():
            return [slice(None) if is_timed.all() else is_timed]
        rows = np.argsort(self.keys, kind="stable")
        rows = rows if is_timed.all() else rows[is_timed[rows]]
        keys = self.keys[rows]
        return np.split(rows, np.flatnonzero(keys[1:] != keys[:-1]) + 1)


class Placement(NamedTuple):
    """Of each row, in the order given."""

    places: Array  # the time by which it is placed
    is_astray: Any
    is_repeated: Any  # it came after the clock went back in autumn, and before that caught up


def in_time_order(seconds: Array, values: Array, form: TimeForm) -> Any:
    """The places of one series' readings."""
    stamps = Stamps(seconds, np.zeros(len(seconds), np.int8), form)
    digests = np.ascontiguousarray(seconds).view(np.int64) * 31 ^ np.array(values).view(np.int64)
    rows = np.arange(len(seconds))
    if is_newest_first(stamps):
        rows = rows[::-1]
    places = placement(stamps.taken(rows), digests[rows]).places
    return rows[np.argsort(places, kind="stable")]


def steps_of(stamps: Stamps) -> tuple[int, int]:
    """How often a key's time goes back from one row to its next, and how often it goes on."""
    seconds, keys = stamps.seconds, stamps.keys
    if (is_untimed := np.isnan(seconds)).any():
        seconds, keys = seconds[~is_untimed], keys[~is_untimed]
    if keys.any():
        order = np.argsort(keys, kind="stable")
        seconds, keys = seconds[order], keys[order]
    is_same_key = keys[1:] == keys[:-1]
    backs = (seconds[1:] < seconds[:-1]) & is_same_key
    return int(backs.sum()), int(((seconds[1:] > seconds[:-1]) & is_same_key).sum())


def is_newest_first(stamps: Stamps) -> bool:
    backs, forwards = steps_of(stamps)
    return backs > forwards


def is_random_or_reversed(stamps: Stamps) -> bool:
    backs, forwards = steps_of(stamps)
    return backs > max(_RANDOM_SHARE * (backs + forwards), _SHORT_RUN)


def placement(stamps: Stamps, digests: Any) -> Placement:
    """Of rows as one file has them. `digests` are numbers that tell different rows apart."""
    count, seconds = len(digests), stamps.seconds
    is_astray, is_repeated = np.zeros(count, bool), np.zeros(count, bool)
    backs, forwards = steps_of(stamps)
    span = np.fmax.reduce(seconds, initial=-np.inf) - np.fmin.reduce(seconds, initial=np.inf)
    is_shuffled = backs > max(_SHUFFLED_SHARE * (backs + forwards), 1)
    by_key = stamps.rows_by_key() if backs or span > _YEAR else []
    for rows in by_key:
        of_key = seconds[rows]
        if len(of_key) > 2 and is_shuffled and not _come_again(of_key).any():
            is_astray[rows] = _are_far(of_key, stamps.form)
        elif len(of_key) > 2:
            is_repeated[rows] = _are_repeated(of_key, digests[rows], stamps.form)
            is_astray[rows] = _are_astray(of_key, digests[rows], stamps.form, is_repeated[rows])
    places = np.where(is_astray, np.nan, seconds)
    for rows in by_key if is_astray.any() else ():
        places[rows] = _carried_forward(places[rows])
    # Rows at the top that have no time stay with the first that has.
    places = _carried_forward(_carried_forward(places)[::-1])[::-1]
    return Placement(
        np.nan_to_num(places, copy=False, nan=-np.inf), is_astray, is_repeated & is_astray
    )


def occurrences(*columns: Any) -> Any:
    """For each row, how many earlier rows are the same in all these columns."""
    order = np.lexsort(columns)
    is_new = np.zeros(len(order), bool)
    for column in columns:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    steps = np.arange(len(order))
    counts = np.empty(len(order), np.int64)
    counts[order] = steps - np.maximum.accumulate(steps * is_new)
    return counts


def _carried_forward(values: Array) -> Array:
    """Fills each gap, in place, with the value before it."""
    gaps = np.flatnonzero(np.isnan(values))
    starts = np.maximum.accumulate(np.where(np.diff(gaps, prepend=-2) > 1, gaps, 0))
    values[gaps] = np.where(starts > 0, values[starts - 1], np.nan)
    return values


def _are_astray(seconds: Array, digests: Any, form: TimeForm, is_repeated: Any) -> Any:
    """Of one key's rows."""
    backs = int((seconds[1:] < seconds[:-1]).sum())
    is_far = _are_far(seconds, form)
    if not backs:
        return is_far & (is_far.sum() < _SHORT_RUN)
    if backs > 1 + len(seconds) / 20 and (is_again := _come_again(seconds)).any():
        return is_again
    if backs > max(_SHUFFLED_SHARE * len(seconds), 1):
        return is_far
    is_astray = is_repeated.copy()
    others = ~is_repeated if is_repeated.any() else slice(None)
    is_astray[others] = _have_jumped(seconds[others], digests[others])
    if form.offset == NO_DATE:
        is_astray[_first_restart(np.where(is_astray, np.nan, seconds)) :] = True
    return is_far | is_astray


def _come_again(seconds: Array) -> Any:
    """Rows that ask for a forecast may each come again with their target. Which those are, if no
    others step back."""
    is_again = np.append(False, seconds[1:] <= np.maximum.accumulate(seconds)[:-1])
    firsts = seconds[~is_again]
    return is_again & (
        3 * len(firsts) > len(seconds) and _are_among(seconds[is_again], firsts).all()
    )


def _are_among(values: Array, rising: Array) -> Any:
    return rising[np.searchsorted(rising, values).clip(max=len(rising) - 1)] == values


def _are_far(seconds: Array, form: TimeForm) -> Any:
    if form.offset == NO_DATE:
        return np.zeros(len(seconds), bool)
    low, high = np.quantile(seconds, [0.1, 0.9], method="nearest")
    reach = max(_FAR_SPANS * (high - low), _YEAR)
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
    backs = np.flatnonzero((steps >= -HOUR) & (steps < 0))
    for last in backs if len(backs) <= max(_SHUFFLED_SHARE * len(seconds), 1) else ():
        if not may_change_clocks(seconds[last + 1]):
            continue
        # An export that overlaps the one before also steps back, but to rows that are known, and
        # seldom by just the hour.
        hour = slice(np.searchsorted(seconds[:last], seconds[last + 1]), last + 1)
        is_by_an_hour = steps[last - 1] - steps[last] == HOUR and seconds[last + 1] % HOUR == 0
        if is_by_an_hour or digests[last + 1] not in digests[hour]:
            is_past = np.append(seconds[last + 1 :] > seconds[last], True)
            are_repeated[last + 1 : last + 1 + np.argmax(is_past)] = True
    return are_repeated


def _have_jumped(seconds: Array, digests: Any) -> Any:
    """Which rows are in a run that jumps away from the rows around it, and back, and that has no
    place where it lands. A row that fills a hole has only come late."""
    have_jumped = np.zeros(len(seconds), bool)
    waits = np.diff(seconds)
    if not ((waits > 0).any() and (waits < 0).any()):
        return have_jumped
    interval = np.median(waits[waits > 0], overwrite_input=True)
    is_regular = np.mean((waits > 0.75 * interval) & (waits < 1.25 * interval)) > _REGULAR_SHARE
    starts = np.flatnonzero((waits < 0) | (waits > 1.5 * interval)) + 1
    del waits
    sizes = np.diff(starts, prepend=0, append=len(seconds))
    is_misplaced = np.repeat(_misplaced_runs(seconds, sizes), sizes)
    rest = seconds[~is_misplaced]
    if not is_misplaced.any() or len(rest) < 2:
        return have_jumped
    rest.sort()
    # A long run may be an export of its own, unless it lies ten times the rest's span away.
    reach = 10 * (rest[-1] - rest[0])
    have_jumped = is_misplaced & ((seconds < rest[0] - reach) | (seconds > rest[-1] + reach))
    short = np.flatnonzero(is_misplaced & np.repeat(sizes <= _SHORT_RUN, sizes))
    times = seconds[short]
    after = np.searchsorted(rest, times).clip(1, len(rest) - 1)
    to_nearest = np.minimum(np.abs(times - rest[after - 1]), np.abs(times - rest[after]))
    is_crowding = to_nearest < 0.6 * interval if is_regular else to_nearest == 0
    if is_crowding.any():  # unless it is a copy
        is_crowding &= ~_are_among(digests[short], np.sort(digests[~is_misplaced]))
    have_jumped[short] |= is_crowding | (times < rest[0]) | (times > rest[-1])
    return have_jumped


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
