"""Panels of a tabular model's effects, on matplotlib's axes."""

from datetime import datetime
from operator import itemgetter
from typing import Any

import numpy as np

from .._errors import require
from .._text import printable
from .._types import is_null, is_real
from .figure import BLUE

_MOST_LEVELS = 12


def grid_of_axes(count: int) -> list[Any]:
    columns = min(count, 3)
    lines = -(-count // columns)
    figure = require("matplotlib.pyplot", "plot").figure(
        figsize=(3.2 * columns, 2.6 * lines), layout="constrained"
    )
    return [figure.add_subplot(lines, columns, place + 1) for place in range(count)]


def _as_days(value: Any) -> Any:
    from matplotlib.dates import date2num

    is_date = isinstance(value, datetime) and not is_null(value)
    return float(date2num(value)) if is_date else value


def draw_effect(ax: Any, rows: list[dict[str, Any]]) -> None:
    """Numbers as a curve with its band. Texts and a gap as points with bars."""
    if any(isinstance(row["value"], datetime) for row in rows):
        rows = [row | {"value": _as_days(row["value"])} for row in rows]
        ax.xaxis_date()
        ax.tick_params("x", labelrotation=40, labelsize="small")
    curve = [row for row in rows if is_real(row["value"]) and not is_null(row["value"])]
    points = sorted(
        [row for row in rows if row not in curve][:_MOST_LEVELS], key=itemgetter("effect")
    )
    texts = ["(gap)" if is_null(row["value"]) else printable(row["value"])[:14] for row in points]
    places = np.arange(len(points), dtype=float)
    if curve:
        x, effect, lower, upper = (
            [row[n] for row in curve] for n in ("value", "effect", "lower", "upper")
        )
        ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(x, effect, color=BLUE, marker="o" if len(x) < 12 else "", markersize=3)
        places = x[-1] + (1 + places) * ((x[-1] - x[0]) / 8 or 1)
        for place, text, row in zip(places, texts, points, strict=True):
            ax.annotate(text, (place, row["upper"]), ha="center", va="bottom", parse_math=False)
    else:
        ax.set_xticks(places, texts, rotation=40, ha="right", fontsize="small", parse_math=False)
        ax.set_xlim(-0.5, len(points) - 0.5)
    halves = [row["upper"] - row["effect"] for row in points]
    ax.errorbar(
        places, [row["effect"] for row in points], halves, fmt="o", color=BLUE, markersize=4
    )
