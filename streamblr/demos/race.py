"""A tabular model against river's forests, row by row on one real table."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.table import Table
from river import datasets, forest, preprocessing

from ..charts.canvas import FAINT, Canvas, padded
from ..runner.controls import Controls
from ..tabular.regression import TabularRegression
from ..tui.text import key_help, line
from .scenes import stacked


@dataclass
class Racer:
    """It predicts each of its rows, and then learns it."""

    name: str
    model: Any
    rows: list[dict[Any, Any]]
    predictions: list[float] = field(default_factory=list)
    seconds: float = 0.0

    def step(self, y: float) -> None:
        x, start = self.rows[len(self.predictions)], time.perf_counter()
        self.predictions.append(self.model.predict_one(x) or 0.0)
        self.model.learn_one(x, y)
        self.seconds += time.perf_counter() - start

    def error(self, targets: list[float]) -> float:
        errors = np.subtract(self.predictions, targets[: len(self.predictions)])
        return float(np.sqrt(np.square(errors).sum() / max(len(errors), 1)))


class Race:
    """The forests get the names as numbers, since they take no text."""

    title = "race: the weights of 50 chicks, from their age, diet and name"

    def __init__(self) -> None:
        table = list(datasets.ChickWeights())
        np.random.default_rng(0).shuffle(table)
        coded = [x for x, _ in table]
        raw = [x | {"chick": f"chick {x['chick']}", "diet": f"diet {x['diet']}"} for x in coded]
        self._targets = [float(y) for _, y in table]
        scaled_forest = preprocessing.StandardScaler() | forest.ARFRegressor(seed=0)
        self._runners = [
            Racer("streamblr", TabularRegression(), raw),
            Racer("river's random forest", scaled_forest, coded),
            Racer("river's Mondrian forest", forest.AMFRegressor(seed=0), coded),
        ]
        self._seen = 0

    @property
    def remaining(self) -> int:
        return len(self._targets) - self._seen

    def advance(self, rows: int) -> None:
        for y in self._targets[self._seen : self._seen + rows]:
            for runner in self._runners:
                runner.step(y)
        self._seen += rows

    def draw(self, width: int, height: int, controls: Controls) -> RenderableType:
        panels = Layout()
        panels.split_row(*map(self._panel, self._runners))
        title = line((self.title, "bold"), f"  row {self._seen}")
        legend = line(
            "Predicted grams against true ones, for the last 150 rows. The line is right."
        )
        return stacked((title, 1), (legend, 2), (panels, None), (key_help(controls), 1))

    def _panel(self, runner: Racer) -> Layout:
        limits = padded(min(self._targets), max(self._targets))
        chart, latest = Canvas(limits, limits), slice(max(self._seen - 150, 0), self._seen)
        chart.line(limits, limits, FAINT)
        chart.points(self._targets[latest], runner.predictions[latest], "•")
        score = f"error {runner.error(self._targets):.1f} g in {1000 * runner.seconds:.0f} ms"
        return stacked((line((runner.name, "bold")), 1), (line(score), 1), (chart, None))

    def summary(self) -> RenderableType:
        table = Table("model", box=None, padding=(0, 2, 0, 0))
        table.add_column("RMSE in grams", justify="right")
        table.add_column("milliseconds", justify="right")
        for runner in self._runners:
            error, taken = runner.error(self._targets), 1000 * runner.seconds
            table.add_row(runner.name, f"{error:.1f}", f"{taken:.0f}")
        return Group(f"{self.title} ({self._seen} rows)", table)
