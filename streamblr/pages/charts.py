"""A chart's numbers. A template draws them, and `chart.js` draws them again to zoom."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Json
from ..time.stamps import TimeForm
from ..time.zones import offsets_at

_STILL_POINTS = 500  # in the picture that shows where scripts do not run


class Span(NamedTuple):
    """An event, as it is shaded."""

    start: float
    end: float
    label: str


class Chart(NamedTuple):
    """Readings, a forecast's mean and a band, over seconds. NaN is a gap."""

    x: Array
    y: Array
    mean: Array
    lower: Array
    upper: Array
    form: TimeForm
    spans: Sequence[Span] = ()
    is_held: bool = False

    def thinned(self, points: int, closer: Sequence[Span] = ()) -> "Chart":
        """To about so many points: each stretch's least and greatest reading. The `closer` spans
        get as many again between them."""
        edges = [np.linspace(0, len(self.x), points // 2 + 1)]
        for first, last in (np.searchsorted(self.x, span[:2]) for span in closer):
            margin = max(last - first, 60)
            edges.append(np.linspace(first - margin, last + margin, points // 2 // len(closer)))
        starts = np.unique(np.concatenate(edges).astype(int).clip(0, len(self.x) - 1))
        stretch = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self.x)))
        least, most = (
            _first_at(way.reduceat(self.y, starts), self.y, stretch) for way in (np.fmin, np.fmax)
        )
        kept = np.unique([*least, *most, *np.flatnonzero(np.isnan(self.y))[:points]])
        lower, upper = self.lower[least][stretch[kept]], self.upper[most][stretch[kept]]
        lower, upper = lower + 0 * upper, upper + 0 * lower
        return self._replace(
            x=self.x[kept], y=self.y[kept], mean=self.mean[kept], lower=lower, upper=upper
        )

    def limits(self) -> tuple[float, float]:
        """A young model's wide band must not flatten the readings."""
        values = np.concatenate([self.y, self.mean])
        low, high = (np.nanmin(values), np.nanmax(values)) if (values == values).any() else (0, 0)
        room = (high - low) / 2 or abs(high) / 10 or 1
        low = max(np.nanmin([low - room / 10, *self.lower]), low - room)
        return float(low), float(min(np.nanmax([high + room / 10, *self.upper]), high + room))

    def place(self, x: Any) -> Any:
        """From 0 to 1000."""
        return np.round(1000 * (x - self.x[0]) / (self.x[-1] - self.x[0] or 1), 1).clip(0, 1000)

    def paths(self) -> dict[str, str]:
        """For SVG, in a box of 1000 by 1000."""
        own = self.thinned(_STILL_POINTS) if len(self.x) > 2 * _STILL_POINTS else self
        (low, high), x = self.limits(), self.place(own.x)
        y, mean, lower, upper = (
            (1000 * (high - values) / (high - low)).clip(0, 1000) for values in own[1:5]
        )
        band = (
            f"M{_pairs(x[k], upper[k])} {_pairs(x[k][::-1], lower[k][::-1])}Z"
            for k in _runs(lower + upper)
        )
        lines = {"reading": y, "mean": mean}
        return {"band": "".join(band)} | {
            name: "".join(f"M{_pairs(x[k], values[k])}h0" for k in _runs(values))
            for name, values in lines.items()
        }

    def data(self) -> Json:
        """Dates are on the stream's own clock."""
        low, high = self.limits()
        spread = (
            np.nanmin([high - low, *(self.upper - self.lower)[len(self.x) // 2 :][:1]])
            or high - low
        )
        digits = 2 - math.floor(math.log10(spread))
        x, start = self._on_clock(self.x), float(self._on_clock(self.x[:1])[0])
        spans = [
            [*(self._on_clock(np.array(own[:2])) - start).tolist(), own.label] for own in self.spans
        ]
        series = {
            name: _listed(getattr(self, name), digits) for name in ("y", "mean", "lower", "upper")
        }
        form = {"start": start, "dates": self.form.has_dates, "held": self.is_held}
        return series | form | {"x": _listed(x - start, 3), "spans": spans}

    def _on_clock(self, seconds: Array) -> Any:
        return seconds + offsets_at(seconds, self.form.zone) if self.form.zone else seconds


def _first_at(wanted: Array, y: Array, stretch: Any) -> Any:
    """Each stretch's first place that has its wanted value, or no value if it has none."""
    places = np.flatnonzero((y == wanted[stretch]) | np.isnan(wanted)[stretch])
    return places[np.diff(stretch[places], prepend=-1) > 0]


def _runs(values: Array) -> list[Any]:
    places = np.flatnonzero(np.isfinite(values))
    return np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []


def _pairs(x: Array, y: Array) -> str:
    return " ".join(f"{a:g} {b:.0f}" for a, b in zip(x, y, strict=True))


def _listed(values: Array, digits: int) -> list[float | None]:
    if not np.isfinite(values).any():
        return []
    rounded = (round(value, digits) for value in values.tolist())
    return [
        None if not math.isfinite(v) else int(v) if v % 1 == 0 and abs(v) < 1e15 else v
        for v in rounded
    ]
