"""A chart's axis of time, with the one zone that it is shown in."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array, is_null
from ..time.stamps import NUMBERS, WALL, TimeForm, as_datetimes, stamp_of
from ..time.zones import ZoneName, name_of, offsets_at, zone_of


class TimeAxis(NamedTuple):
    """Times that have a zone are instants, and are shown on the clock of the form's zone. Others
    are shown as they stand."""

    form: TimeForm
    zone_name: str = ""

    @classmethod
    def of(cls, form: TimeForm, tz: ZoneName | None = None) -> Self:
        """A zone that the user has given outranks that of the times."""
        zone = form.zone if tz is None else tz
        if form.kind == "zoned":
            return cls(TimeForm("zoned", zone or 0.0), str(zone_of(zone or 0.0)))
        if form.kind == "wall" and zone is not None:
            return cls(WALL, str(zone_of(zone)))
        return cls(TimeForm(form.kind))

    @classmethod
    def of_shown(cls, times: Iterable[Any], tz: ZoneName | None = None) -> Self:
        """For times as records and frames show them. With none at all, it counts rows."""
        first = next((_parsed(time) for time in times if not is_null(time)), None)
        if not isinstance(first, datetime):
            return cls(TimeForm("rows") if first is None else NUMBERS)
        if first.tzinfo is None:
            return cls.of(WALL, tz)
        return cls.of(TimeForm("zoned", name_of(first.tzinfo) or stamp_of(first)[1]), tz)

    @property
    def has_dates(self) -> bool:
        return self.form.has_dates

    @property
    def title(self) -> str:
        if self.form.kind == "rows":
            return "row"
        return f"time ({self.zone_name})" if self.zone_name else "time"

    def place(self, time: Any) -> float:
        """Of a time as it is shown. One with no zone is on the axis's clock."""
        if is_null(time):
            return np.nan
        if not isinstance(time := _parsed(time), datetime):
            return float(time)
        if self.form.kind != "zoned":
            time = time.replace(tzinfo=None)
        elif time.tzinfo is None:
            time = time.replace(tzinfo=zone_of(self.form.zone or 0.0))
        return stamp_of(time)[0]

    def places(self, times: Sequence[Any]) -> Array:
        return np.array(list(map(self.place, times)), float)

    def offsets(self, places: Array) -> Array:
        """From these places to what the clock shows."""
        return offsets_at(places, self.form.zone or 0.0)

    def plotted(self, places: Any) -> Any:
        """As matplotlib takes them."""
        return as_datetimes(np.asarray(places, float)) if self.has_dates else places

    def in_words(self, place: float) -> str:
        return self.form.in_words(place)


def _parsed(time: Any) -> Any:
    """A datetime or a number."""
    if isinstance(time, str):
        try:
            return float(time)
        except ValueError:
            return datetime.fromisoformat(time)
    if isinstance(time, date) and not isinstance(time, datetime):
        return datetime(time.year, time.month, time.day)
    return time.total_seconds() if hasattr(time, "total_seconds") else time
