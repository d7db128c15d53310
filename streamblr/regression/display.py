"""Coefficients as a table, in text, in a notebook and in rich."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._text import plain_table, printable
from .._types import Array, Name

if TYPE_CHECKING:
    from rich.table import Table

# The default max_features, and the intercept. Past that, a table shows only a few coefficients.
_LONGEST_TABLE, _FEW = 4097, 20


class CoefficientTable:
    """`columns` are each name's mean, its deviation, and the ends of its 95% interval."""

    def __init__(
        self, caption: str, names: Sequence[Name], columns: Array, undetermined: Sequence[Name] = ()
    ) -> None:
        places, is_open = np.arange(len(names)), set(undetermined)
        if len(names) > _LONGEST_TABLE:
            caption += f"; the {_FEW} clearest of {len(names):,} coefficients"
            with np.errstate(all="ignore"):
                places = np.sort(np.argsort(-np.abs(columns[:, 0] / columns[:, 1]))[:_FEW])
        self._caption = caption + "; * is not determined by the data" * bool(undetermined)
        self._cells = [["name", "mean", "std", "2.5%", "97.5%"]] + [
            [printable(names[k]) + " *" * (names[k] in is_open), *(f"{v:.6g}" for v in columns[k])]
            for k in places.tolist()
        ]

    def as_text(self) -> str:
        return f"{self._caption}\n{plain_table(self._cells)}"

    def as_html(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
            for index, cells in enumerate(self._cells)
            for tag in ["td" if index else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{self._caption}</caption>{body}</table>"

    def as_rich(self) -> Table:
        from rich.table import Column, Table
        from rich.text import Text

        (first, *others), *rows = self._cells
        numbers = (Column(header, justify="right") for header in others)
        table = Table(first, *numbers, caption=self._caption)
        for cells in rows:
            table.add_row(*map(Text, cells))
        return table
