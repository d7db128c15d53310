"""Demonstrations as scenes that advance row by row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.table import Table

from .._text import number
from .._types import Array
from ..charts.canvas import BAND, FAINT, LINE, TRUTH, Canvas, padded
from ..regression.exact import BayesianLinearRegression
from ..regression.predictive import Predictions
from ..runner.controls import Controls
from ..tui.text import key_help, line


class Scene(Protocol):
    @property
    def remaining(self) -> int: ...
    def advance(self, rows: int) -> None: ...
    def draw(self, width: int, height: int, controls: Controls) -> RenderableType: ...
    def summary(self) -> RenderableType: ...


def stacked(*parts: tuple[RenderableType, int | None]) -> Layout:
    """Each with its height in lines; None shares what is left."""
    screen = Layout()
    screen.split_column(*(Layout(part, size=size) for part, size in parts))
    return screen


def _swatch(mark: str, colour: int, meaning: str) -> list[Any]:
    return [(mark, f"color({colour})"), f" {meaning}  "]


@dataclass
class Lesson:
    """A posterior over curves, narrowing point by point."""

    title: str
    model: BayesianLinearRegression
    basis: Any
    truth: Callable[[Array], Array]
    x: Array
    noise: Array
    limits: tuple[tuple[float, float], tuple[float, float]]
    draws: int
    level: float = 0.95
    true_weights: tuple[float, float] | None = None
    _seen: int = field(default=0, init=False)

    @property
    def remaining(self) -> int:
        return len(self.x) - self._seen

    def advance(self, rows: int) -> None:
        y = self.truth(self.x) + self.noise
        for i in range(self._seen, self._seen + rows):
            self.model.learn_one(self.basis.transform_one({"x": self.x[i]}), y[i])
        self._seen += rows

    def draw(self, width: int, height: int, controls: Controls) -> RenderableType:
        posterior = self.model.posterior
        seen, grid = int(posterior.n), np.linspace(*self.limits[0], 80)
        rows = [self.basis.transform_one({"x": value}) for value in grid]
        mean, lower, upper = posterior.band(rows, self.level)
        chart = Canvas(*self.limits)
        chart.band(grid, lower, upper)
        for curve in posterior.sample_curves(rows, self.draws, seed=0):
            chart.line(grid, curve, FAINT, clip=False)
        chart.line(grid, self.truth(grid), TRUTH)
        chart.line(grid, mean, clip=False)
        chart.points(self.x[:seen], (self.truth(self.x) + self.noise)[:seen], "●")
        body = Layout(chart)
        if self.true_weights:
            weights = Canvas((-1, 1), (-1, 1))
            for ellipse in posterior._ellipses(None)[1]:
                weights.line(ellipse[0], ellipse[1], clip=False)
            weights.points([self.true_weights[0]], [self.true_weights[1]], "+", TRUTH)
            caption = line("slope against intercept: 1, 2, 3σ")
            body.split_row(Layout(chart), Layout(stacked((weights, None), (caption, 1))))
        legend = line(
            "● data  ",
            *_swatch("⠒⠒", TRUTH, "truth"),
            *_swatch("⠒⠒", LINE, "mean"),
            *_swatch("⠒⠒", FAINT, f"{self.draws} draws"),
            *_swatch("░░", BAND, f"{self.level:.0%} of functions"),
        )
        title = line((self.title, "bold"), f"  {seen} of {len(self.x)} points")
        return stacked((title, 1), (legend, 1), (body, None), (key_help(controls), 1))

    def summary(self) -> RenderableType:
        return Group(self.title, line(repr(self.model.posterior)))


@dataclass
class Contest:
    """Models' forecasts of one stream, side by side, with their errors in each phase."""

    title: str
    y: Array
    forecasts: dict[str, Predictions]
    phases: dict[int, str]  # by first row
    _seen: int = field(default=0, init=False)

    @property
    def remaining(self) -> int:
        return len(self.y) - self._seen

    def advance(self, rows: int) -> None:
        self._seen += rows

    def draw(self, width: int, height: int, controls: Controls) -> RenderableType:
        seen, span = self._seen, 2 * width
        shown = np.arange(max(seen - span, 0), seen)
        start = max(seen - span, 0)
        low, high = np.percentile(self.y, [0.2, 99.8])
        y_limits = padded(low, high, share=0.12)
        phase = self.phases[max(row for row in self.phases if row <= seen)]
        parts: list[tuple[RenderableType, int | None]] = [
            (line((self.title, "bold"), f"  row {seen}: ", (phase, "yellow")), 1)
        ]
        for name, forecasts in self.forecasts.items():
            chart = Canvas((start, start + span), y_limits)
            chart.band(shown, *(end[shown] for end in forecasts.interval()))
            chart.points(shown, self.y[shown], "·")
            chart.line(shown[shown > 3], forecasts.mean[shown[shown > 3]])
            error = np.abs(self.y - forecasts.mean)[shown[-30:]]
            caption = (
                f"  median error of the last 30 rows {number(np.median(error)) if seen else '–'}"
            )
            parts += [(line((name, "bold"), caption), 1), (chart, None)]
        return stacked(*parts, (key_help(controls), 1))

    def summary(self) -> RenderableType:
        table = Table("phase", box=None, padding=(0, 2, 0, 0))
        for name in self.forecasts:
            table.add_column(f"{name}: error", justify="right")
            table.add_column("95% width", justify="right")
        ends = [*list(self.phases)[1:], len(self.y)]
        for (start, phase), end in zip(self.phases.items(), ends, strict=True):
            rows, cells = slice(start, min(end, self._seen)), []
            if start >= self._seen:
                break
            for forecasts in self.forecasts.values():
                lower, upper = forecasts.interval()
                misses = np.abs(self.y - forecasts.mean)
                cells += [f"{np.median(values[rows]):.2f}" for values in (misses, upper - lower)]
            table.add_row(phase, *cells)
        return Group(f"{self.title} (medians)", table)
