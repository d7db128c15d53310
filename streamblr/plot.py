"""Figures of a model, a forecast or a monitor's records (the `plot` extra). Each returns axes.

`basis` turns a value of x into features: a transformer, which is given {"x": value}, or a
function of the value. Without one, x is the model's only feature.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ._errors import require
from ._text import printable
from ._types import INTERCEPT, Array, Name, Row, Seed
from .charts.axis import TimeAxis
from .charts.data import ChartData, spans_of
from .charts.effects import draw_effect, grid_of_axes
from .charts.figure import BLUE, ORANGE, READINGS, draw_fan, draw_records, show_time
from .forecasting.describing import chart_of
from .forecasting.forecast import Forecast
from .io.formats.labels import key_text
from .io.records import SENSOR_PARTS
from .regression.posterior import Posterior
from .regression.predictive import Predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["band", "components", "contours", "curves", "effects", "fan", "paths", "records"]

_MOST_PATHS = 10  # as many as there are colours
_OPEN_WIDTH = 100  # times a band's width where it is narrow


def _axes(posterior: Posterior, ax: Axes | None) -> Axes:
    if not isinstance(posterior, Posterior):
        raise TypeError(f"expected model.posterior, not {type(posterior).__name__}")
    return require("matplotlib.pyplot", "plot").gca() if ax is None else ax


def _rows(posterior: Posterior, x: ArrayLike, basis: Any) -> list[Row]:
    values = np.asarray(x, dtype=float).tolist()
    if hasattr(basis, "transform_one"):
        rows = [basis.transform_one({"x": value}) for value in values]
    elif basis is not None:
        rows = [basis(value) for value in values]
    else:
        names = [name for name in posterior.names if name != INTERCEPT] or ["x"]
        if len(names) > 1:
            raise ValueError(
                f"the model has {len(names)} features; say how x makes them, by basis="
            )
        rows = [{names[0]: value} for value in values]
    known = set(posterior.names) - {INTERCEPT}
    if known and rows and known.isdisjoint(rows[0]):
        raise ValueError(
            f"the basis makes {list(rows[0])[:3]}, but the model knows {posterior.names[:4]}; "
            "if the feature is not named 'x', pass basis=lambda v: basis.transform_one({name: v})"
        )
    return rows


def band(
    posterior: Posterior,
    x: ArrayLike,
    basis: Any = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    level: float = 0.95,
    noisy: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The mean over `x`, its predictive band, and the points `data`, given as (xs, ys).

    Unless `noisy`, the band is that of the function alone.
    """
    ax, x = _axes(posterior, ax), np.sort(x)
    mean, lower, upper = posterior.band(_rows(posterior, x, basis), level, noisy)
    label = f"{level:.0%} of {'observations' if noisy else 'functions'}"
    ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label=label)
    ax.plot(x, mean, color=BLUE, linewidth=1.8, label="mean")
    if data is not None:
        ax.plot(*data, "o", color="black", markersize=4.5, zorder=5, label="data")
    return ax


def curves(
    posterior: Posterior,
    x: ArrayLike,
    basis: Any = None,
    n: int = 10,
    seed: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """`n` functions drawn from the posterior."""
    ax, x = _axes(posterior, ax), np.sort(x)
    draws = posterior.sample_curves(_rows(posterior, x, basis), n, seed)
    lines = ax.plot(x, draws.T, color=ORANGE, linewidth=0.9, alpha=0.8 if n <= 10 else 0.5)
    for first in lines[:1]:
        first.set_label("draws")
    return ax


def contours(
    posterior: Posterior, names: tuple[Name, Name] | None = None, ax: Axes | None = None
) -> Axes:
    """Ellipses at 1, 2 and 3 standard deviations for two coefficients, by default the first."""
    ax = _axes(posterior, ax)
    pair, ellipses = posterior._ellipses(names)
    for ellipse in ellipses:
        ax.fill(*ellipse, facecolor=(BLUE, 0.22), edgecolor=BLUE, linewidth=0.8)
    ax.set_xlabel(printable(pair[0]), parse_math=False)
    ax.set_ylabel(printable(pair[1]), parse_math=False)
    return ax


def paths(
    predictions: Predictions,
    names: Sequence[Name] | None = None,
    x: ArrayLike | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Coefficients after each row, with their bands; by default the first ten slopes.
    A path has a gap where the rows do not determine it.

    `x` places the rows: by default a pandas frame's index, or else their count.
    """
    if not isinstance(predictions, Predictions) or (path := predictions._path) is None:
        raise ValueError("paths needs the result of predict_learn_many(X, y, coefficients=True)")
    if names is None:
        names = ([name for name in path.names if name != INTERCEPT] or path.names)[:_MOST_PATHS]
    names = [names] if isinstance(names, str) else names
    if unknown := [name for name in names if name not in path.names]:
        raise ValueError(f"there is no coefficient {unknown[0]!r}; the names are {path.names}")
    ax = require("matplotlib.pyplot", "plot").gca() if ax is None else ax
    x = predictions._index if x is None else x
    x = None if getattr(x, "nlevels", 1) > 1 else x
    x = cast(Any, x).to_timestamp() if type(x).__name__ == "PeriodIndex" else x
    places = np.arange(1, len(predictions) + 1) if x is None else np.asarray(x)
    columns = [path.names.index(name) for name in names]
    halves = path.half_widths(level)[:, columns]
    means = np.where(_is_determined(halves), path.means[:, columns], np.nan)
    lines: list[Any] = []
    for mean, half in zip(means.T, halves.T, strict=True):
        lines += ax.plot(places, mean, linewidth=1.4)
        colour = lines[-1].get_color()
        ax.fill_between(places, mean - half, mean + half, color=colour, alpha=0.2, linewidth=0)
    # The first rows' bands are far wider than all that follows.
    settled = np.concatenate([means - halves, means + halves], axis=1)[len(means) // 10 :]
    if np.isfinite(settled).any() and (span := np.nanmax(settled) - np.nanmin(settled)):
        ax.set_ylim(np.nanmin(settled) - 0.15 * span, np.nanmax(settled) + 0.15 * span)
    if places.dtype.kind == "M" or hasattr(x, "tz"):
        dates = require("matplotlib.dates", "plot")
        zone = getattr(x, "tz", None)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), zone))
    legend = ax.legend(lines, list(map(printable, names)), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_xlabel(
        "row" if x is None else printable(getattr(x, "name", None) or ""), parse_math=False
    )
    ax.set_ylabel(f"coefficient, with its {level:.0%} interval")
    return ax


def _is_determined(halves: Array) -> Any:
    """While the rows leave a coefficient open, its band is orders of magnitude too wide."""
    finite = np.where(np.isfinite(halves), halves, np.inf)
    usual = np.sort(finite, axis=0)[len(halves) // 10 :][:1]
    return np.isfinite(halves) & (finite <= np.where(usual > 0, _OPEN_WIDTH * usual, np.inf))


def fan(
    forecast: Forecast,
    history: tuple[ArrayLike, ArrayLike] | None = None,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """A forecast's mean and intervals, after its latest steps or the readings `history`, given
    as (times, values). Times that have a zone are drawn on its clock."""
    if not isinstance(forecast, Forecast):
        raise TypeError(f"expected model.forecast_dist(), not {type(forecast).__name__}")
    ax = require("matplotlib.pyplot", "plot").gca() if ax is None else ax
    data = chart_of(forecast, levels, first_row=0)
    readings = history or (data.axis.plotted(data.x), data.y)
    ax.plot(*readings, ".-", markersize=2.5, **READINGS)
    draw_fan(ax, data)
    return ax


def components(forecast: Forecast, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """A panel for a forecast's mean, and one for each part of it that is not 0. The parts beside
    the level share a scale, so that their sizes can be compared."""
    if not isinstance(forecast, Forecast):
        raise TypeError(f"expected model.forecast_dist(), not {type(forecast).__name__}")
    parts = {name: part for name, part in forecast._components().items() if np.nansum(abs(part))}
    panels = {"forecast": forecast.mean} | parts
    if axes is None:
        size, pyplot = (8, 0.6 + 1.2 * len(panels)), require("matplotlib.pyplot", "plot")
        axes = pyplot.figure(figsize=size, layout="constrained").subplots(
            len(panels), sharex=True, squeeze=False
        )[:, 0]
    if len(axes) < len(panels):
        raise ValueError(f"this forecast needs {len(panels)} axes: for {', '.join(panels)}")
    added = np.array(
        [0 * forecast.mean, *(part for name, part in parts.items() if name != "level")]
    )
    low, high = np.nanmin(added), np.nanmax(added)
    margin, form = 0.08 * (high - low) or 1, forecast._line.form
    for ax, (name, values) in zip(axes, panels.items(), strict=False):
        ax.plot(forecast.times, values, marker="o" * (len(values) == 1), color=BLUE)
        ax.set_ylabel(name)
        ax.spines[["top", "right"]].set_visible(False)
        if name == "forecast":
            ax.fill_between(forecast.times, *forecast.interval(0.8), color=BLUE, alpha=0.2, lw=0)
        elif name == "level":
            ax.set_ylim(
                np.nanmin(values) - (high - low) / 2 - margin,
                np.nanmax(values) + (high - low) / 2 + margin,
            )
        else:
            ax.axhline(0, color="grey", linewidth=0.6)
            ax.set_ylim(low - margin, high + margin)
    show_time(ax, TimeAxis.of(form))
    return list(axes[: len(panels)])


def effects(
    model: Any,
    most: int = 9,
    level: float = 0.95,
    label: Any = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """A panel for each of a tabular model's `most` important features, all on one scale. For a
    classifier, they are of this `label`'s score; by default that of the last class."""
    if not hasattr(model, "effects"):
        raise TypeError(f"expected a tabular model, not {type(model).__name__}")
    frame, classes = model.effects(level), getattr(model, "classes", None)
    rows = frame.to_dict("records") if hasattr(frame, "iloc") else frame.to_dicts()
    if classes:
        label = classes[-1] if label is None else label
        if label not in classes:
            raise ValueError(f"label must be one of {classes}; got {label!r}")
        rows = rows[classes.index(label) :: len(classes)]
    names = list(dict.fromkeys(row["feature"] for row in rows))[:most]
    if not names:
        raise ValueError("the model has learned no feature yet")
    axes = grid_of_axes(len(names)) if axes is None else axes
    shown = [row for row in rows if row["feature"] in names[: len(axes)]]
    low, high = min(row["lower"] for row in shown), max(row["upper"] for row in shown)
    margin = 0.05 * (high - low) or 1
    for ax, name in zip(axes, names, strict=False):
        draw_effect(ax, [row for row in rows if row["feature"] == name])
        ax.set_xlabel(printable(name), parse_math=False)
        ax.set_ylim(low - margin, high + margin)
        ax.axhline(0, color="grey", linewidth=0.6)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel(f"effect on {printable(label)}" if classes else "effect", parse_math=False)
    return list(axes[: len(names)])


def records(
    frame: Any,
    events: Any = (),
    key: Any = None,
    signal: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A frame from `Monitor.process`, with `monitor.events` shaded. Of several keys or of a
    machine's sensors it draws the one that is named, or else the one with the worst event."""
    ax = require("matplotlib.pyplot", "plot").gca() if ax is None else ax
    zone = getattr(events, "_zone", None)  # their monitor's
    events = sorted(events, key=lambda event: -event.severity)
    keys = np.array([key and key_text(key) for key in frame["key"].to_list()], object)
    key = key_text(key) if key is not None else events[0].key if events else keys[0]
    if not (rows := keys == key).any():
        raise ValueError(f"there is no record with the key {key!r}")
    events, suffix = [event for event in events if event.key == key], ""
    if sensors := [name[2:] for name in frame.columns if name.startswith("y_")]:
        signal = signal or (events[0].signals[0] if events else sensors[0])
        if signal not in sensors:
            raise ValueError(f"there is no sensor {signal!r}; they are {sensors}")
        events, suffix = [event for event in events if signal in event.signals], f"_{signal}"
    y, mean, lower, upper = (
        np.asarray(frame[name + suffix].to_numpy(), float)[rows] for name in SENSOR_PARTS
    )
    times = frame["time"].to_list()
    axis = TimeAxis.of_shown(times, zone)
    x = axis.places(frame["row"].to_list() if axis.form.kind == "rows" else times)[rows]
    is_odd = np.asarray(frame["anomaly"].to_numpy(), bool)[rows] & ~((lower <= y) & (y <= upper))
    data = ChartData.of(axis, x, y, lower, upper, mean, is_odd)
    draw_records(ax, data.with_spans(spans_of(events, axis)))
    ax.set_title(printable(": ".join(filter(None, [key, signal]))), loc="left", parse_math=False)
    return ax
