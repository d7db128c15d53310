"""A figure of a run's records."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import require
from .._text import printable
from ..monitor.records import Record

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
    ax.margins(x=0.01)
    ax.spines[["top", "right"]].set_visible(False)


def save_figure(records: list[Record], path: Path) -> int:
    """One panel for each of the first keys. Returns how many keys were left out."""
    matplotlib = require("matplotlib", "plot")
    from matplotlib.figure import Figure

    by_key: dict[str | None, list[Record]] = {}
    for record in records:
        if record.mean is not None:
            by_key.setdefault(record.key, []).append(record)
    if not by_key:
        raise ValueError("there is no forecast to draw")
    keys = list(by_key)[:_MOST_PANELS]
    with matplotlib.rc_context({"date.converter": "concise", "text.parse_math": False}):
        figure = Figure(figsize=(11, 1.8 + 2.2 * len(keys)), layout="constrained")
        for key, ax in zip(keys, figure.subplots(len(keys), squeeze=False)[:, 0], strict=True):
            _panel(ax, by_key[key])
            if key is not None:
                ax.set_title(printable(key), loc="left", fontsize=10)
        handles = figure.axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper right", ncols=4, frameon=False)
        figure.savefig(path, dpi=130)
    return len(by_key) - len(keys)
