"""A chart on matplotlib's axes."""

from typing import Any

import numpy as np

from .._errors import require
from ..time.zones import zone_of
from .axis import TimeAxis
from .data import ChartData

BLUE, ORANGE, _RED = "#2a78b5", "#e08a1e", "#d62728"
READINGS: dict[str, Any] = {"color": "black", "label": "reading", "linewidth": 0.8}
_MOST_LABELS = 60


def show_time(ax: Any, axis: TimeAxis) -> None:
    if axis.has_dates:
        dates = require("matplotlib.dates", "plot")
        zone = zone_of(axis.form.zone or 0.0)
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    ax.set_xlabel(axis.title)


def draw_records(ax: Any, data: ChartData) -> None:
    x, y = data.axis.plotted(data.x), data.y
    known = ~np.isnan(data.expected)
    band = data.lower[known], data.upper[known]
    ax.fill_between(x[known], *band, color=(BLUE, 0.25), linewidth=0, label="interval")
    ax.plot(x[known], data.expected[known], color=BLUE, linewidth=0.8, label="forecast")
    size = 4 if np.isfinite(y).sum() < 1000 else 1.5
    ax.plot(x, y, ".", markersize=size, markeredgewidth=0, **READINGS)
    # The limits follow the ordinary readings, and a wild one is marked at the edge.
    low, high = data.usual_range()
    margin = 0.1 * (high - low) or 1
    ax.set_ylim(low - margin, high + margin)
    marks = x[data.is_anomaly], y[data.is_anomaly].clip(low - margin, high + margin)
    # Unclipped marks would count in the layout, and with none it finds no room at all.
    ax.plot(*marks, "x", color=_RED, label="anomaly", clip_on=False, in_layout=False)
    _shade(ax, data)
    show_time(ax, data.axis)


def _shade(ax: Any, data: ChartData) -> None:
    colours = {"facecolor": (_RED, 0.15), "edgecolor": (_RED, 0.4)}
    for number, span in enumerate(data.spans):
        start, end = data.axis.plotted([span.start, span.end])
        ax.axvspan(start, end, linewidth=1.5, zorder=0, **colours)
        if len(data.spans) <= _MOST_LABELS:
            place, frame = (start, 0.98 - 0.06 * (number % 3)), ax.get_xaxis_transform()
            label = ax.annotate(
                f" {span.label}", place, xycoords=frame, color=_RED, fontsize=9, va="top"
            )
            label.set_in_layout(False)


def draw_fan(ax: Any, data: ChartData) -> None:
    assert data.fan
    x, mean, intervals = data.fan
    x = data.axis.plotted(x)
    for level in sorted(intervals, reverse=True):
        shade = {"color": BLUE, "alpha": 0.45 - 0.3 * level, "label": f"{100 * level:g}%"}
        if len(x) > 1:
            ax.fill_between(x, *intervals[level], linewidth=0, **shade)
        else:
            ax.vlines(x, *intervals[level], linewidth=8, **shade)
    ax.plot(x, mean, marker="" if len(x) > 1 else "o", color=BLUE, linewidth=1.8, label="forecast")
    show_time(ax, data.axis)
