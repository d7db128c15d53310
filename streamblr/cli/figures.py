"""Figures of a run's records, and of forecasts."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import require
from .._text import printable
from ..forecasting.forecast import Forecast
from ..monitor.events import Event
from ..monitor.records import Record
from ..plot import fan
from ..tui.fan import INNER_LEVEL, total_text

_MOST_PANELS, _MOST_LABELS = 6, 60
_RED = "#d62728"
_QUIET_ROWS, _HIGH_SCORE = 30, 7


def _positions(times: list[Any]) -> tuple[Any, str]:
    try:
        return np.array(times, dtype=float) if None not in times else None, "time"
    except ValueError:
        stamps = [datetime.fromisoformat(str(time)) for time in times]
        zone = stamps[0].tzinfo
        local = [stamp.astimezone(zone) if zone and stamp.tzinfo else stamp for stamp in stamps]
        return np.array([stamp.replace(tzinfo=None) for stamp in local], "datetime64[us]"), ""


def _spans(records: list[Any], events: list[Event] | None) -> list[tuple[str, Any, Any]]:
    """Each event's cause, start and end. Records tell only where one opens, and how long their
    scores then stay high."""
    stamps = [record.row if record.time is None else record.time for record in records]
    if events is not None:
        return [(e.cause, e.start, stamps[-1] if e.end is None else e.end) for e in events]
    spans = []
    for first in (i for i, record in enumerate(records) if record.alarm):
        last = first
        for i in range(first + 1, len(records)):
            if records[i].alarm or i - last > _QUIET_ROWS:
                break
            last = i if (records[i].score or 0) > _HIGH_SCORE else last
        start = max(first - (records[first].alarm == "silent"), 0)
        spans.append((records[first].alarm, stamps[start], stamps[last]))
    return spans


def _shade(ax: Any, spans: list[tuple[str, Any, Any]], first: Any) -> None:
    """`first` is the first record's time, whose zone the axis has."""
    for k, (cause, start, end) in enumerate(spans):
        _, start, end = _positions([first, start, end])[0]
        ax.axvspan(
            start, end, facecolor=(_RED, 0.15), edgecolor=(_RED, 0.4), linewidth=1.5, zorder=0
        )
        if len(spans) <= _MOST_LABELS:
            place, style = (
                (start, 0.98 - 0.06 * (k % 3)),
                {"color": _RED, "fontsize": 9, "va": "top"},
            )
            ax.annotate(f" {cause}", place, xycoords=ax.get_xaxis_transform(), **style)


def _panel(ax: Any, records: list[Record], events: list[Event] | None) -> None:
    spans = _spans(records, events)
    records = [record for record in records if record.mean is not None]
    x, label = _positions([record.time for record in records])
    _shade(ax, spans, records[0].time or 0)
    if x is None:
        x, label = np.array([record.row for record in records]), "row"
    order = np.argsort(x, kind="stable")
    columns = [(r.y, r.mean, r.lower, r.upper, r.anomaly, r.std) for r in records]
    x, (y, mean, lower, upper, anomaly, std) = x[order], np.array(columns, float)[order].T
    alarm, size = anomaly > 0, 4 if len(x) < 1000 else 1.5
    ax.fill_between(x, lower, upper, color="#2a78b5", alpha=0.25, linewidth=0, label="interval")
    ax.plot(
        x, np.where(np.isnan(std), np.nan, mean), color="#2a78b5", linewidth=0.8, label="forecast"
    )
    ax.plot(x, y, ".", color="black", markersize=size, markeredgewidth=0, label="reading")
    # The limits follow the ordinary readings; a wild one is marked at the edge.
    core = np.where(np.isnan(y), mean, y)[~alarm]
    low, high = np.nanmin(core), np.nanmax(core)
    margin = 0.15 * (high - low) or 1
    ax.set_ylim(low - margin, high + margin)
    marked = np.clip(y[alarm], low - margin, high + margin)
    ax.plot(x[alarm], marked, "x", color=_RED, label="anomaly", clip_on=False)
    ax.set_xlabel(label)


def _save_panels(
    drawings: dict[str | None, Callable[[Any], object]], path: Path, height: float
) -> int:
    """One panel for each of the first keys. Returns how many keys were left out."""
    matplotlib = require("matplotlib", "plot")
    from matplotlib.figure import Figure

    keys = list(drawings)[:_MOST_PANELS]
    with matplotlib.rc_context({"date.converter": "concise", "text.parse_math": False}):
        figure = Figure(figsize=(11, 1.8 + height * len(keys)), layout="constrained")
        for key, ax in zip(keys, figure.subplots(len(keys), squeeze=False)[:, 0], strict=True):
            drawings[key](ax)
            ax.margins(x=0.01)
            ax.spines[["top", "right"]].set_visible(False)
            if key is not None:
                ax.set_title(printable(key), loc="left", fontsize=10)
        handles = figure.axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper right", ncols=5, frameon=False)
        figure.savefig(path, dpi=130)
    return len(drawings) - len(keys)


def save_figure(records: list[Record], events: list[Event] | None, path: Path) -> int:
    require("matplotlib", "plot")
    by_key: dict[str | None, list[Record]] = {}
    for record in records:
        by_key.setdefault(record.key, []).append(record)
    drawings: dict[str | None, Callable[[Any], object]] = {
        key: partial(_panel, records=own, events=events and [e for e in events if e.key == key])
        for key, own in by_key.items()
        if any(record.mean is not None for record in own)
    }
    if not drawings:
        raise ValueError("there is no forecast to draw")
    return _save_panels(drawings, path, 2.2)


def save_fans(forecasts: dict[str | None, Forecast], target: str, level: float, path: Path) -> int:
    def draw(forecast: Forecast, ax: Any) -> None:
        fan(forecast, levels=sorted({min(INNER_LEVEL, level), level}), ax=ax)
        ax.set_ylabel(printable(target))
        ax.set_title(total_text(forecast, level), loc="right", fontsize=10)

    return _save_panels({key: partial(draw, own) for key, own in forecasts.items()}, path, 2.4)
