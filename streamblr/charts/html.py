"""A chart for a page: a still picture, and the numbers that `chart.js` draws and zooms by."""

import math
import zlib
from base64 import b64encode
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from .._types import Array, Json
from .data import ChartData

_STILL_POINTS = 600
_EVENT_MARGIN = 60  # readings on each side of an event, which are kept if there is room
_BAND_STEPS = 40  # in the usual width of a band, which is stored as whole steps from the reading


class Points(NamedTuple):
    """Readings, some of which may be merged. A merged stretch has its least and its greatest, and
    no expected band."""

    x: Array
    until: Array
    least: Array
    greatest: Array
    lower: Array
    upper: Array
    counts: Any
    is_last: Any  # before a gap

    @classmethod
    def of(cls, data: ChartData, most: int) -> Self:
        """About so many at most. The readings of the first spans are the last to be merged."""
        count = len(data.x)
        ends = np.append(data.gaps(), count - 1)
        is_start = np.full(count, count <= most)
        if count > most:
            is_start[:: -(-2 * count // most)] = True
            is_start[ends[:-1][:: len(ends) // (most // 8) + 1] + 1] = True
            _keep_events(data, is_start, most // 2)
        starts = np.flatnonzero(is_start)
        lasts = np.append(starts[1:], count)[: len(starts)] - 1
        least, greatest = (way.reduceat(data.y, starts) for way in (np.fmin, np.fmax))
        lower, upper = np.where(starts == lasts, [data.lower[starts], data.upper[starts]], np.nan)
        counts, is_last = lasts + 1 - starts, np.isin(lasts, ends)
        return cls(data.x[starts], data.x[lasts], least, greatest, lower, upper, counts, is_last)


def _keep_events(data: ChartData, is_start: Any, room: int) -> None:
    share = max(room // max(len(data.spans), 1), 4 * _EVENT_MARGIN)
    for span in data.spans[: room // share]:
        first, last = np.searchsorted(data.x, [span.start, span.end])
        first = max(first - _EVENT_MARGIN, 0)
        is_start[first : min(last + _EVENT_MARGIN, first + share)] = True


def chart_json(data: ChartData, most: int) -> Json:
    """Times are whole ticks after the one before, which makes them small when packed."""
    points, fan = Points.of(data, most), data.fan
    times = np.concatenate([points.x, fan.x if fan else [], [0.0] * (not len(data.x) and not fan)])
    tick, start = _tick_of(times), float(times[0])
    ticks = np.round((points.x - start) / tick)
    decimals = _decimals_of(np.append(data.y, fan.mean if fan else []))
    widths = (points.upper - points.lower)[points.upper > points.lower]
    step = float(np.median(widths)) / _BAND_STEPS if len(widths) else 10.0**-decimals
    is_merged = points.counts > 1
    made = {
        "start": start,
        "tick": tick,
        "ticks": _whole(np.diff(ticks, prepend=0)),
        "y": _listed(points.least, decimals),
        "gaps": np.flatnonzero(points.is_last).tolist(),
        "step": step,
        "below": _whole((points.least - points.lower) / step),
        "above": _whole((points.upper - points.least) / step),
        "spans": [[float(start), float(end), label] for start, end, label in data.spans],
        "limits": list(data.limits),
        "dates": data.axis.has_dates,
        "rows": data.axis.form.kind == "rows",
        "zone": data.axis.zone_name,
        "offsets": _offset_changes(data, times),
        "held": data.is_held,
        "unit": data.unit,
    }
    if is_merged.any():
        made["greatest"] = _listed(np.where(is_merged, points.greatest, np.nan), decimals)
        made["lengths"] = _whole((points.until - points.x) / tick)
        made["merged"] = int(points.counts.max())
    if fan:
        values = zip(("mean", "lower", "upper"), (fan.mean, *fan.widest), strict=True)
        made["fan"] = {"x": fan.x.tolist()} | {name: v.tolist() for name, v in values}
    return made


def packed(data: ChartData, most: int) -> str:
    """For a page that holds its own readings."""
    return b64encode(zlib.compress(msgspec.json.encode(chart_json(data, most)))).decode()


def _tick_of(times: Array) -> float:
    waits = np.diff(times)
    if not ((times % 1).any() and (waits > 0).any()):
        return 1.0
    return float(min(10.0 ** (math.floor(math.log10(np.median(waits[waits > 0]))) - 3), 1e-3))


def _decimals_of(values: Array) -> int:
    """Enough for seven digits of the usual value, and for four of the usual move."""
    values = values[np.isfinite(values)]
    sizes = (np.abs(values), 6), (np.abs(np.diff(values)), 3)
    wanted = [
        digits - math.floor(math.log10(np.median(size[size > 0])))
        for size, digits in sizes
        if size.any()
    ]
    return min(max(wanted, default=0), 150)


def _listed(values: Array, decimals: int) -> Any:
    return np.round(values, decimals).tolist()


def _whole(values: Array) -> Any:
    is_known = np.abs(values) < 1e15
    if not is_known.any():
        return []
    return np.where(is_known, np.where(is_known, values, 0).round().astype(int), None).tolist()  # type: ignore[call-overload]


def _offset_changes(data: ChartData, times: Array) -> list[list[float]]:
    """The first time with each offset of the axis's zone."""
    offsets = data.axis.offsets(times)
    firsts = np.flatnonzero(np.diff(offsets, prepend=np.nan))
    return [[float(times[k]), float(offsets[k])] for k in firsts]


class Still:
    """The picture that shows where scripts do not run, in a box of 1000 by 1000."""

    def __init__(self, data: ChartData) -> None:
        self._data, self._points = data, Points.of(data, _STILL_POINTS)
        fan = data.fan
        times = np.append(data.x, fan.x if fan else [])
        values = np.concatenate([data.y, *(fan.widest if fan else ())])
        self.first = float(times[0]) if len(times) else 0.0
        self.last = float(times[-1]) if len(times) else 0.0
        low, high = (way.reduce(values, initial=np.nan) for way in (np.fmin, np.fmax))
        margin = (high - low) / 20 or abs(high) / 10 or 1
        self.low = float(np.nan_to_num(low - margin))
        self.high = float(np.nan_to_num(high + margin, nan=1))

    def across(self, x: Any) -> Any:
        return np.round(1000 * (x - self.first) / (self.last - self.first or 1), 1).clip(0, 1000)

    def _pairs(self, x: Array, y: Array) -> str:
        down = (1000 * (self.high - y) / (self.high - self.low)).clip(0, 1000)
        return " ".join(f"{a:g} {b:.0f}" for a, b in zip(self.across(x), down, strict=True))

    def paths(self) -> dict[str, str]:
        points, fan = self._points, self._data.fan
        x, y = np.repeat(points.x, 2), np.ravel([points.least, points.greatest], "F")
        breaks = 2 * np.flatnonzero(points.is_last) + 2
        reading = "".join(f"M{self._pairs(x[k], y[k])}h0" for k in _runs(y, breaks))
        if not fan:
            return {"reading": reading}
        (lower, upper), runs = fan.widest, _runs(fan.mean, [])
        outlines = (
            self._pairs(np.append(fan.x[k], fan.x[k][::-1]), np.append(upper[k], lower[k][::-1]))
            for k in runs
        )
        return {
            "band": "".join(f"M{outline}Z" for outline in outlines),
            "reading": reading,
            "mean": "".join(f"M{self._pairs(fan.x[k], fan.mean[k])}h0" for k in runs),
        }


def _runs(values: Array, breaks: Any) -> list[Any]:
    """The places of each stretch that has values, and no break within it."""
    places = np.flatnonzero(np.isfinite(values))
    cuts = (np.diff(places) > 1) | np.isin(places[1:], breaks)
    return np.split(places, np.flatnonzero(cuts) + 1) if len(places) else []
