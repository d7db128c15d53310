"""When a forecast's steps start, and the times that name them."""

from functools import lru_cache

import numpy as np

from .._types import Array
from ..time.durations import DAY, WEEK
from ..time.stamps import as_datetimes
from ..time.zones import ZoneName, offsets_at
from ._steps import Steps
from .config import in_months, month_starts


def starts_of(steps: Steps, first: int, count: int) -> Array:
    """Of the steps at so many leads from `first`."""
    starts = steps.starts(first, count)
    return starts if steps.every < WEEK else _by_calendar(starts, steps.every, steps.zone.name)


def labels_of(steps: Steps, starts: Array) -> Array:
    """Steps of a week or more are named as their readings are: by Sundays, or months' ends."""
    if steps.every < WEEK:
        return starts
    return _like_readings(starts, steps.every, steps.zone.name, steps.last_two_times)


def label_at(steps: Steps, lead: int) -> float:
    start = steps.start_of(steps.history.newest + lead)
    if steps.every < WEEK:
        return start
    return _label(start, steps.every, steps.zone.name, steps.last_two_times)


@lru_cache(2048)
def _label(start: float, every: float, zone: ZoneName, read: tuple[float, float]) -> float:
    """The series of a fleet mostly have the same times, and so share these."""
    starts = _by_calendar(np.array([start]), every, zone)
    return float(_like_readings(starts, every, zone, read)[0])


def _by_calendar(starts: Array, every: float, zone: ZoneName) -> Array:
    """Steps of months are counted in mean months, which only come near each one's first day."""
    return _instants(month_starts(starts), zone) if in_months(every) else starts


def _instants(walls: Array, zone: ZoneName) -> Array:
    if not isinstance(zone, str):
        return walls - zone
    return walls - offsets_at(walls - offsets_at(walls, zone), zone)


def _like_readings(starts: Array, every: float, zone: ZoneName, read: tuple[float, float]) -> Array:
    """`read` has the times of the last two readings."""
    if read[1] - read[0] < 0.8 * every:
        return starts
    latest = read + offsets_at(np.array(read), zone)
    walls = starts + offsets_at(starts, zone)
    if not in_months(every):
        into = (latest - walls[0]) % every
        return _instants(walls + into[1], zone) if into[0] == into[1] else starts
    firsts, nexts = _months_around(latest)
    ends = _months_around(walls)[1]
    into, left = latest - firsts, nexts - latest
    if left.max() <= DAY:
        return _instants(ends - left[1], zone)
    if into[0] == into[1]:
        return _instants(np.minimum(walls + into[1], ends - DAY + into[1] % DAY), zone)
    return _instants(ends - DAY, zone) if left.max() <= 4 * DAY else starts


def _months_around(walls: Array) -> Array:
    """The starts of their months, and of the next."""
    months = as_datetimes(walls).astype("datetime64[M]")
    return np.array([months, months + np.timedelta64(1, "M")]).astype("datetime64[s]").astype(float)
