"""Figures of a posterior (the `plot` extra). Each takes matplotlib axes, and returns them.

`basis` turns a value of x into features: a transformer, which is given {"x": value}, or a
function of the value. Without one, x is the model's only feature.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import require
from ._text import printable
from ._types import INTERCEPT, Name, Row, Seed
from .posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["band", "contours", "curves"]

_BLUE, _ORANGE = "#2a78b5", "#e08a1e"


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
    ax = _axes(posterior, ax)
    mean, lower, upper = posterior.band(_rows(posterior, x, basis), level, noisy)
    label = f"{level:.0%} of {'observations' if noisy else 'functions'}"
    ax.fill_between(np.asarray(x), lower, upper, color=_BLUE, alpha=0.2, linewidth=0, label=label)
    ax.plot(x, mean, color=_BLUE, linewidth=1.8, label="mean")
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
    ax = _axes(posterior, ax)
    draws = posterior.sample_curves(_rows(posterior, x, basis), n, seed)
    lines = ax.plot(x, draws.T, color=_ORANGE, linewidth=0.9, alpha=0.8 if n <= 10 else 0.5)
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
        ax.fill(*ellipse, facecolor=(_BLUE, 0.22), edgecolor=_BLUE, linewidth=0.8)
    ax.set_xlabel(printable(pair[0]), parse_math=False)
    ax.set_ylabel(printable(pair[1]), parse_math=False)
    return ax
