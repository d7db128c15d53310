"""A posterior as a table, and as contours."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._text import plain_table, printable
from .._types import Array, Name

if TYPE_CHECKING:
    from rich.table import Table

    from .posterior import Posterior

# The default max_features, and the intercept. Past that, a table shows only a few coefficients.
_LONGEST_TABLE, _FEW = 4097, 20
_OUTLINE_POINTS = 200


def _cells(posterior: Posterior) -> list[list[str]]:
    columns = np.c_[posterior.mean, posterior.std, *posterior.interval()]
    places = np.arange(len(columns))
    if len(places) > _LONGEST_TABLE:
        with np.errstate(all="ignore"):
            places = np.sort(np.argsort(-np.abs(posterior.mean / posterior.std))[:_FEW])
    names, is_open = posterior.names, set(posterior.undetermined)
    return [["name", "mean", "std", "2.5%", "97.5%"]] + [
        [printable(names[k]) + " *" * (names[k] in is_open), *(f"{v:.6g}" for v in columns[k])]
        for k in places
    ]


def _caption(posterior: Posterior) -> str:
    caption = f"Posterior after {posterior.n:,.10g} rows, noise std {posterior._spread**0.5:.4g}"
    if (count := len(posterior.names)) > _LONGEST_TABLE:
        caption += f"; the {_FEW} clearest of {count:,} coefficients"
    return caption + "; * is not determined by the data" * bool(posterior.undetermined)


def as_text(posterior: Posterior) -> str:
    return f"{_caption(posterior)}\n{plain_table(_cells(posterior))}"


def as_html(posterior: Posterior) -> str:
    rows = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        for index, cells in enumerate(_cells(posterior))
        for tag in ["td" if index else "th"]
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><caption>{_caption(posterior)}</caption>{body}</table>"


def as_rich(posterior: Posterior) -> Table:
    from rich.table import Column, Table
    from rich.text import Text

    (first, *others), *rows = _cells(posterior)
    numbers = (Column(header, justify="right") for header in others)
    table = Table(first, *numbers, caption=_caption(posterior))
    for cells in rows:
        table.add_row(*map(Text, cells))
    return table


def ellipses_of(
    posterior: Posterior, names: Sequence[Name] | None
) -> tuple[Sequence[Name], list[Array]]:
    """A pair of names, and their outlines at 3, 2 and 1 standard deviations as (2, k)."""
    names = posterior.names[:2] if names is None else names
    if len(names) != 2 or not set(names) <= set(posterior.names):
        raise ValueError(f"contours need two of the names {posterior.names}; got {names}")
    pair = [posterior.names.index(name) for name in names]
    if not np.isfinite(posterior.std[pair]).all():
        raise ValueError("the posterior is still unbounded: learn more rows")
    factor, columns = posterior._columns(pair)
    known = factor.diagonal > 0
    spread = columns[known] / np.sqrt(factor.diagonal[known, None])
    root = np.linalg.qr(spread).R.T * math.sqrt(posterior._spread)
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)
    circle = root @ np.array([np.cos(angles), np.sin(angles)])
    return names, [posterior.mean[pair, None] + radius * circle for radius in (3, 2, 1)]
