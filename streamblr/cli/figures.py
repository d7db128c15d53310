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
from ..monitor.records import Record
from ..plot import fan
from ..tui.fan import INNER_LEVEL, total_text

_MOST_PANELS = 6


def _positions(records: list[Record]) -> tuple[Any, str]:
    times = [record.time for record in records]
    try:
        return np.array(times, dtype=float) if None not in times else None, "time"
    except ValueError:
        stamps = [datetime.fromisoformat(str(time)) for time in times]
        zone = stamps[0].tzinfo
        local = [stamp.astimezone(zone) if zone and stamp.tzinfo else stamp for stamp in stamps]
        return np.array([stamp.replace(tzinfo=None) for stamp in local], "datetime64[us]"), ""


def _panel(ax: Any, records: list[Record]) -> None:
    x, label = _positions(records)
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
    ax.plot(x[alarm], marked, "x", color="#d62728", label="anomaly", clip_on=False)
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


def save_figure(records: list[Record], path: Path) -> int:
    require("matplotlib", "plot")
    by_key: dict[str | None, list[Record]] = {}
    for record in records:
        if record.mean is not None:
            by_key.setdefault(record.key, []).append(record)
    if not by_key:
        raise ValueError("there is no forecast to draw")
    return _save_panels({k: partial(_panel, records=own) for k, own in by_key.items()}, path, 2.2)


def save_fans(forecasts: dict[str | None, Forecast], target: str, level: float, path: Path) -> int:
    def draw(forecast: Forecast, ax: Any) -> None:
        fan(forecast, levels=sorted({min(INNER_LEVEL, level), level}), ax=ax)
        ax.set_ylabel(printable(target))
        ax.set_title(total_text(forecast, level), loc="right", fontsize=10)

    return _save_panels({key: partial(draw, own) for key, own in forecasts.items()}, path, 2.4)
