"""Charts in the terminal. The only module that calls plotext, which aborts the process on
NaN or on values far outside the limits: it only ever sees the unit square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from .._types import Array

# Colours of the 256-colour palette that show on dark and on light terminals.
BAND, LINE, FAINT, ALARM, TRUTH = 67, 38, 172, 196, 71


def round_ticks(low: float, high: float, most: int) -> list[float]:
    rough = (high - low) / max(most, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = max(share * (high - low), 1e-9 * max(abs(low), abs(high))) or 1
    return low - margin, high + margin


@dataclass
class Chart:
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
        import plotext

        width, height = options.max_width, options.height or 15
        if width < 20 or height < 5:
            return
        figure = plotext.figure
        figure.clear()
        plotext.terminal.limit(False, False)
        figure.plot_size(width, height)
        figure.theme("colorless")
        for kind, colour, symbol, (x, *ys) in self._layers:
            marker = plotext.marker(symbol, plotext.pixel(colour))
            if kind == "band":  # one stroke to a column, or the fill has gaps
                columns = np.linspace(x[0], x[-1], 2 * width)
                lower, upper = (np.interp(columns, x, y).tolist() for y in ys)
                floor = figure.signal(columns.tolist(), lower, marker=marker)
                signal = figure.signal(columns.tolist(), upper, marker=marker).fill(floor)
            else:
                signal = figure.signal(x.tolist(), ys[0].tolist(), marker=marker)
            figure.draw(signal.lines(kind == "line"))
        x_labels = self.x_labels or _numbered(self.x_limits, width // 14)
        _rule(figure.ruler("x"), self.x_limits, x_labels)
        _rule(figure.ruler("y"), self.y_limits, _numbered(self.y_limits, max(height // 2 - 1, 3)))
        yield Text.from_ansi(figure.build().string().rstrip("\n"), no_wrap=True, overflow="crop")


def _unit(values: Array, limits: tuple[float, float]) -> Array:
    return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def _numbered(limits: tuple[float, float], most: int) -> list[tuple[float, str]]:
    return [(tick, f"{tick:,.10g}") for tick in round_ticks(*limits, most)]


def _rule(ruler: Any, limits: tuple[float, float], labels: Sequence[tuple[float, str]]) -> None:
    ruler.lim(0, 1)
    places = _unit(np.array([place for place, _ in labels]), limits)
    ruler.ticks(places.tolist(), [label for _, label in labels])
