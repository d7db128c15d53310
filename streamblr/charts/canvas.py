"""Lines, bands and points in the terminal, drawn in braille dots and shaded cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from .._types import Array

# Colours of the 256-colour palette that show on dark and on light terminals.
BAND, LINE, FAINT, ALARM, TRUTH = 67, 38, 172, 196, 71
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # braille's bits, by row and column


def round_ticks(low: float, high: float, most: int) -> list[float]:
    rough = (high - low) / max(most, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = max(share * (high - low), 1e-9 * max(abs(low), abs(high))) or 1
    return low - margin, high + margin


@dataclass
class Canvas:
    """A rich renderable that fills the space it is given. Later layers cover earlier ones."""

    x_limits: tuple[float, float]
    y_limits: tuple[float, float]
    x_labels: Sequence[tuple[float, str]] | None = None
    _layers: list[tuple[str, int | None, str, list[Array]]] = field(default_factory=list)

    def band(
        self,
        x: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        shade: str = "░",
        colour: int = BAND,
    ) -> None:
        self._add("band", colour, shade, x, lower, upper)

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: int | None = LINE, clip: bool = True
    ) -> None:
        """Beyond the limits it runs along the edge or, unless `clip`, is left out."""
        x, y = np.asarray(x), np.asarray(y)
        inside = _unit(x, self.x_limits) % 1 * (_unit(y, self.y_limits) % 1) > 0
        for part in np.split(
            np.arange(len(x)), [] if clip else np.flatnonzero(np.diff(inside)) + 1
        ):
            if clip or inside[part[0]]:
                self._add("line", colour, "braille", x[part], y[part])

    def points(
        self, x: ArrayLike, y: ArrayLike, symbol: str = "•", colour: int | None = None
    ) -> None:
        self._add("points", colour, symbol, x, y)

    def _add(self, kind: str, colour: int | None, symbol: str, *columns: ArrayLike) -> None:
        x, *ys = (np.array(column, dtype=float) for column in columns)
        keep = np.isfinite([x, *ys]).all(axis=0)
        if keep.any():
            scaled = [_unit(x[keep], self.x_limits), *(_unit(y[keep], self.y_limits) for y in ys)]
            self._layers.append((kind, colour, symbol, scaled))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, height = options.max_width, options.height or 15
        if width < 20 or height < 5:
            return
        rows = height - 3
        levels = _numbered(self.y_limits, max(height // 2 - 1, 3))
        beside = {_cell(1 - _unit(np.array(at), self.y_limits), rows).item(): t for at, t in levels}
        margin = max(map(len, beside.values()), default=0)
        columns = max(width - margin - 2, 1)
        marks, colours = self._cells(rows, columns)
        lines = [Text(f"{'':{margin}}┌{'─' * columns}┐")]
        for row in range(rows):
            line = Text(f"{beside.get(row, ''):>{margin}}{'┤' if row in beside else '│'}")
            for colour, run in groupby(zip(colours[row], marks[row], strict=True), itemgetter(0)):
                line.append("".join(mark for _, mark in run), f"color({colour})" * (colour >= 0))
            lines.append(line + "│")
        rule, below = ["─"] * columns, ""
        for at, label in self.x_labels or _numbered(self.x_limits, width // 14):
            column = _cell(_unit(np.array(at), self.x_limits), columns).item()
            start = min(max(margin + 1 + column - len(label) // 2, 0), width - len(label))
            if start >= len(below) + bool(below):
                rule[column], below = "┬", below.ljust(start) + label
        lines += [Text(f"{'':{margin}}└{''.join(rule)}┘"), Text(below)]
        yield Text("\n", no_wrap=True, overflow="crop").join(lines)

    def _cells(self, rows: int, columns: int) -> tuple[list[list[str]], list[list[int]]]:
        marks, colours = np.full((rows, columns), " "), np.full((rows, columns), -1)
        dots = np.zeros((rows, columns), int)
        for kind, colour, symbol, (x, *ys) in self._layers:
            if kind == "band":
                across = np.arange(_cell(x[0], columns), _cell(x[-1], columns) + 1)
                low, high = (_cell(1 - np.interp((across + 0.5) / columns, x, y), rows) for y in ys)
                down, places = np.nonzero(
                    np.arange(rows)[:, None].clip(high, low) == np.arange(rows)[:, None]
                )
                across = across[places]
            elif kind == "line":
                lengths = np.hypot(np.diff(x) * 2 * columns, np.diff(ys[0]) * 4 * rows)
                along = np.append(0, np.cumsum(lengths + 1e-9))
                steps = np.append(np.arange(0, along[-1], 0.7), along[-1])
                across, right = np.divmod(_cell(np.interp(steps, along, x), 2 * columns), 2)
                down, lower = np.divmod(_cell(1 - np.interp(steps, along, ys[0]), 4 * rows), 4)
                np.bitwise_or.at(dots, (down, across), _DOTS[lower, right])
            else:
                down, across = _cell(1 - ys[0], rows), _cell(x, columns)
            braille = (0x2800 + dots[down, across]).astype(np.uint32).view("U1")
            marks[down, across] = braille if kind == "line" else symbol
            colours[down, across] = -1 if colour is None else colour
        return marks.tolist(), colours.tolist()


def _cell(share: Any, count: int) -> Any:
    return np.minimum(np.asarray(share * count).astype(int), count - 1)


def _unit(values: Array, limits: tuple[float, float]) -> Array:
    return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def _numbered(limits: tuple[float, float], most: int) -> list[tuple[float, str]]:
    return [(tick, f"{tick:,.10g}") for tick in round_ticks(*limits, most)]
