"""A chart in the terminal. Readings are evenly spaced, since cells are few."""

import numpy as np
from rich.text import Text

from .._types import Array
from ..time.durations import DAY
from ..time.stamps import as_datetimes
from .axis import TimeAxis
from .canvas import ALARM, BAND, LINE, Canvas, padded
from .data import ChartData, Fan

INNER_LEVEL = 0.5
_MOST_BULLETS = 100  # more readings than this are braille dots


def fan_levels(level: float) -> list[float]:
    return sorted({min(INNER_LEVEL, level), level})


def canvas_of(data: ChartData, labels: int, fan_share: float | None = None) -> Canvas:
    """With about so many times below it. The fan has its `fan_share` of the width, or else the
    same room for a step as a reading has."""
    places, last = np.arange(float(len(data.x))), max(len(data.x) - 1.0, 1)
    ahead = np.empty(0)
    if data.fan:
        width = last * fan_share / (1 - fan_share) if fan_share else len(data.fan.x)
        ahead = last + np.linspace(0, width, len(data.fan.x) + 1)[1:]
    every_place = np.append(places, ahead)
    times = np.append(data.x, data.fan.x if data.fan else [])
    ticks = _time_labels(data.axis, every_place, times, labels)
    canvas = Canvas((-0.5, max(every_place[-1], 1) + 0.5), padded(*data.usual_range()), ticks)
    for span in data.spans:
        if len(inside := places[(span.start <= data.x) & (data.x <= span.end)]):
            edges = [inside[0] - 0.4, inside[-1] + 0.4]
            canvas.band(edges, [-1e300] * 2, [1e300] * 2, shade="╱", colour=ALARM)
    if data.fan:
        _add_fan(canvas, ahead, data.fan)
    canvas.band(places, data.lower, data.upper)
    if len(places):
        canvas.line(places, np.where(np.isnan(data.upper), np.nan, data.expected))
    is_dense = len(places) > _MOST_BULLETS and np.isnan(data.expected).all()
    calm = ~data.is_anomaly
    canvas.points(places[calm], data.y[calm], "braille" if is_dense else "•")
    canvas.points(places[~calm], data.y[~calm], "✖", ALARM)
    return canvas


def _add_fan(canvas: Canvas, places: Array, fan: Fan) -> None:
    if len(places) == 1:  # a band needs some width
        places = places + np.array([-0.3, 0.3])
    for level, shade in zip(sorted(fan.intervals, reverse=True), "░▒", strict=False):
        lower, upper = (np.resize(ends, len(places)) for ends in fan.intervals[level])
        canvas.band(places, lower, upper, shade=shade)
    canvas.line(places, np.resize(fan.mean, len(places)))


def _time_labels(
    axis: TimeAxis, places: Array, times: Array, count: int
) -> list[tuple[float, str]]:
    """Evenly spread, each with as much of its time as tells them apart."""
    wanted = np.linspace(places[0], places[-1], 2 * max(count, 1) + 1)[1::2]
    chosen = np.unique(np.searchsorted(places, wanted).clip(max=len(places) - 1)).tolist()
    if axis.form.kind == "rows":
        return [(places[k], f"row {times[k]:,.0f}") for k in chosen]
    if not axis.has_dates:
        return [(places[k], f"{times[k]:,.10g}") for k in chosen]
    shown = times + axis.offsets(times)
    part = slice(11, 19) if shown[0] // DAY == shown[-1] // DAY else slice(5, 16)
    part = slice(0, 10) if shown[-1] - shown[0] > 60 * DAY else part
    return [(places[k], str(as_datetimes(shown[k]))[part].replace("T", " ")) for k in chosen]


def fan_legend(level: float) -> Text:
    return Text.assemble(
        "• reading  ",
        ("⠒⠒", f"color({LINE})"),
        " forecast  ",
        ("▒▒", f"color({BAND})"),
        f" {min(INNER_LEVEL, level) * 100:g}%  ",
        ("░░", f"color({BAND})"),
        f" {level * 100:g}% interval",
        no_wrap=True,
        overflow="ellipsis",
    )
