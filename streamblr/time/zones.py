"""Time zones, for times that are seconds since 1970."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .._errors import OptionError
from .._types import Array, is_real
from .durations import DAY

# A zone as a state holds it: its name, or a fixed offset in seconds.
ZoneName: TypeAlias = str | float

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -6.2e10, 2.5e11  # just within the years that a datetime can have
# Many zones share their rules. These are the names that people know best.
_BEST_KNOWN = (
    *(f"Europe/{city}" for city in ("London", "Paris", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Australia/Sydney", "Pacific/Auckland"),
)
_names_by_repr: dict[str, str | None] = {}


def name_of(zone: tzinfo) -> ZoneName | None:
    """None for a zone that has neither one offset nor the rules of any that has a name."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo's, or pytz's
    if name:
        return str(name)
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    if (shown := repr(zone)) not in _names_by_repr:  # dateutil's cannot be hashed
        _names_by_repr[shown] = _name_by_rules(zone, shown)
    return _names_by_repr[shown]


def _name_by_rules(zone: tzinfo, shown: str) -> str | None:
    from zoneinfo import available_timezones

    now = datetime.now(UTC)
    moments = [now - timedelta(days=days) for days in range(0, 3 * 365, 5)]
    for name in sorted(available_timezones(), key=lambda name: (name not in shown, -len(name))):
        candidate = zone_of(name)
        if all(
            t.astimezone(candidate).utcoffset() == t.astimezone(zone).utcoffset() for t in moments
        ):
            return name
    return None


def zone_that_fits(seconds: Array, offsets: Array) -> ZoneName:
    """A zone whose clock shows these offsets at these instants, or else the latest offset."""
    from zoneinfo import available_timezones

    if offsets.min() == offsets.max():
        return float(offsets[0])
    order = np.argsort(seconds, kind="stable")
    changes = np.flatnonzero(np.diff(offsets[order]))[:100]
    checked = order[[*changes, *changes + 1, *range(0, len(order), len(order) // 100 + 1)]]
    for name in *_BEST_KNOWN, *sorted(available_timezones()):
        if all(offset_at(seconds[k], name) == offsets[k] for k in checked):
            return name
    return float(offsets[order[-1]])


def zone_name(argument: str, value: Any) -> ZoneName:
    name = name_of(value) if isinstance(value, tzinfo) else value
    try:
        if isinstance(name, str) or (is_real(name) and isinstance(name, float)):
            zone_of(name)
            return name
    except (KeyError, ValueError, OSError):
        pass
    raise OptionError(argument, f"takes a zone's name, such as Europe/Paris or UTC; got {value!r}")


def zone_of(name: ZoneName) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(name) if isinstance(name, str) else timezone(timedelta(seconds=name))


def local_time(seconds: float, name: ZoneName) -> datetime:
    since = timedelta(seconds=min(max(seconds, _FIRST), _LAST))
    return (_EPOCH + since).astimezone(zone_of(name))


def offset_at(seconds: float, name: ZoneName) -> float:
    if not isinstance(name, str):
        return name
    return (local_time(seconds, name).utcoffset() or timedelta()).total_seconds()


@lru_cache(maxsize=4096)
def offset_around(day: float, name: ZoneName) -> float:
    """The offset on this day since 1970 and on the days beside it, or NaN if it changes."""
    before, after = (offset_at((day + k) * DAY, name) for k in (-1, 2))
    return before if before == after else np.nan


def offsets_at(seconds: Array, name: ZoneName) -> Array:
    if not isinstance(name, str):
        return np.full(np.shape(seconds), float(name))
    seconds = np.nan_to_num(seconds)
    days, which = np.unique(seconds // DAY, return_inverse=True)
    offsets = np.array([offset_around(day, name) for day in days.tolist()])[which]
    for i in np.flatnonzero(np.isnan(offsets)):
        offsets[i] = offset_at(seconds[i], name)
    return offsets


def from_wall_clock(seconds: float, name: ZoneName, latest: float) -> float:
    """A time that the clock shows twice is the first, unless the `latest` has reached that."""
    offsets = {offset_at(seconds + away, name) for away in (-DAY, DAY)}
    fitting = sorted(seconds - o for o in offsets if offset_at(seconds - o, name) == o)
    if not fitting:  # the clock skipped it
        return seconds - min(offsets)
    return fitting[0] if fitting[0] > latest else fitting[-1]
