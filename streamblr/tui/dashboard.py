"""The live view of a run."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.table import Table
from rich.text import Text

from .._text import number, printable
from ..charts.axis import TimeAxis
from ..charts.canvas import ALARM, BAND, LINE, Canvas
from ..charts.data import ChartData, spans_of
from ..charts.terminal import canvas_of, fan_levels
from ..checkpoint.model import TABULAR, TABULAR_CLASSIFIER
from ..config.monitor import MonitorConfig
from ..detection.events import Event, show_event
from ..forecasting.describing import chart_of, total_text
from ..forecasting.forecast import Forecast
from ..io.records import Record, sensor_record
from ..monitor.engine import Engine
from ..regression import AdaptiveRegression
from ..regression.predictive import half_width
from ..runner.controls import Controls
from ..runner.job import commonest_reasons
from ..signals.units import with_unit
from .text import grid, key_help, line


def is_tabular(model: Any) -> bool:
    """By its kind, since its class is slow to import."""
    return model._kind in (TABULAR, TABULAR_CLASSIFIER)


def coefficient_table(model: Any, level: float, most: int | None = None) -> Table:
    if is_tabular(model):
        effects = [[str(name), number(size)] for name, size in model._importances().items()]
        return grid(["feature", "typical effect"], effects[:most])
    try:
        if isinstance(model, AdaptiveRegression):
            trust = model.trust
            names, mean = list(trust.coefficients), np.array(list(trust.coefficients.values()))
            half = half_width(np.square(list(trust.coefficient_std.values())), math.inf, level)
            lower, upper = mean - half, mean + half
        else:
            posterior = model.posterior
            names, mean, (lower, upper) = (
                [f"{name}{' *' * (name in posterior.undetermined)}" for name in posterior.names],
                posterior.mean,
                posterior.interval(level),
            )
    except FloatingPointError:
        return grid(["coefficients lost: use --solver factored"], [])
    rows = [
        [str(name), number(value), number(low), number(high)]
        for name, value, low, high in zip(names, mean, lower, upper, strict=True)
    ]
    if most is not None and len(rows) > most:
        rows[max(most - 1, 0) :] = [[f"and {len(rows) - most + 1} more", "", "", ""]]
    tail = (1 - level) / 2 * 100
    return grid(["coefficient", "mean", f"{tail:.3g}%", f"{100 - tail:.4g}%"], rows)


def sensor_table(record: Any, shown: str | None, events: list[Event], most: int) -> Table:
    """A machine's latest row. The sensor on the chart comes first, and then any that are blamed."""
    blamed = [name for event in events if event.end is None for name in event.signals]
    names = list(dict.fromkeys([shown, *blamed, *record.sensors])) if record else []
    rows = []
    for name in names[:most]:
        of_sensor, mark = sensor_record(record, str(name)), "✖" if name in blamed else " "
        rows.append(
            [
                f"{'▸' if name == shown else ' '}{mark}{name}",
                number(of_sensor.y),
                number(of_sensor.mean),
            ]
        )
    return grid([f"sensor ({len(names)})", "reads", "expected"], rows)


def live_chart(
    records: list[Record],
    events: list[Event],
    ahead: Forecast | None,
    config: MonitorConfig,
    labels: int,
) -> tuple[Canvas | Text, TimeAxis]:
    """The horizon, if there is one, has the last third, on a time scale of its own."""
    axis = TimeAxis.of_shown((record.time for record in records), config.tz)
    fan = chart_of(ahead, fan_levels(config.level)).fan if ahead else None
    data = ChartData.of_records(axis, records, fan=fan).with_spans(spans_of(events, axis))
    return canvas_of(data, labels, 1 / 3) if len(data.x) else line(
        ("waiting for rows", "dim")
    ), axis


def event_lines(events: list[Event]) -> Group:
    lines = [
        line((f"{'▌' if e.end is None else ' '}{e.cause:<9}", f"bold color({ALARM})"), e.message)
        for e in reversed(events)
    ]
    return Group(*lines or [line(("no events", "dim"))])


class Dashboard:
    """The feed adds records, and another thread draws them with copies from the monitor."""

    def __init__(
        self,
        source: str,
        engine: Engine,
        controls: Controls,
        progress: Callable[[], float | None],
    ) -> None:
        self._source, self._engine, self._controls = source, engine, controls
        self._progress, self._config = progress, engine.config
        self._recent: deque[Record] = deque(maxlen=5000 if engine.config.key else 500)
        self._pace = deque([(time.monotonic(), engine.summary().scores.rows)], maxlen=10)
        self._selected = self._sensors_on = 0
        self.note = ""

    def add(self, records: list[Record]) -> None:
        self._recent.extend(records[-(self._recent.maxlen or 0) :])

    def press(self, key: str) -> None:
        self._controls.press(key, self._rate())
        self._selected += {"\t": 1, "n": 1, "b": -1}.get(key, 0)
        self._sensors_on += key == "s"

    def _rate(self) -> float:
        (start, before), (end, after) = self._pace[0], self._pace[-1]
        return (after - before) / (end - start) if end > start else 0.0

    def draw(self, width: int, height: int) -> RenderableType:
        config, scores = self._config, self._engine.summary().scores
        self._pace.append((time.monotonic(), scores.rows))
        keys, recent = self._engine.keys(), list(self._recent)
        chosen = self._selected % max(len(keys), 1)
        key = keys[chosen] if keys else None
        model, ahead, states = self._engine.picture(key)
        # Two cells to a reading leave room for the forecast between them.
        room = max(width // (3 if ahead else 2) - 4, 1)
        records = [record for record in recent if record.key == key][-room:]
        key_events = list(map(show_event, [state for state in states if state.key == key][-room:]))
        sensor, latest = None, records[-1] if records else None
        if config.is_machine and latest:
            sensor = self._sensor(latest.sensors, key_events)  # type: ignore[attr-defined]
            records = [sensor_record(record, sensor) for record in records]
        listed = max(height // 8, 2) * config.alarms
        events = list(
            map(show_event, sorted(states, key=lambda state: state.end is None)[-listed:])
        )
        rows = max(min((height - 4 - 2 * listed) * 2 // 5, 14), 2)

        def details(most: int) -> Table:
            if config.is_machine:
                return sensor_table(latest, sensor, key_events, most)
            return coefficient_table(model, config.level, most)

        panels = [Layout(details(rows - 1), ratio=5)]
        if config.key and width >= 120:
            panels.append(Layout(self._key_table(keys, chosen, recent, rows - 1), ratio=4))
        elif config.key:
            panels[0].split_column(
                Layout(self._key_table(keys, chosen, recent, rows // 2), size=rows // 2 + 1),
                Layout(details(rows - rows // 2)),
            )
            panels[0].ratio, rows = 5, rows + 2
        panels.append(Layout(self._scores(scores, model), ratio=4))
        below = Layout(size=rows)
        below.split_row(*[part for panel in panels for part in (panel, Layout(" ", size=2))][:-1])
        chart, axis = live_chart(records, key_events, ahead, config, max(width // 20, 1))
        screen = Layout()
        screen.split_column(
            Layout(Group(self._title(key, sensor, width), self._legend(axis)), size=2),
            Layout(chart),
            *[Layout(event_lines(events), size=listed)] * bool(listed),
            below,
            Layout(Group(self._status(recent, ahead), self._help()), size=2),
        )
        return screen

    def _sensor(self, sensors: tuple[str, ...], events: list[Event]) -> str:
        """The latest event's culprit, unless the user has moved on from it."""
        blamed = sensors.index(events[-1].signals[0]) if events else 0
        return sensors[(blamed + self._sensors_on) % len(sensors)]

    def _title(self, key: str | None, sensor: str | None, width: int) -> Table:
        view = self._engine.view(key)
        target = with_unit(sensor or self._config.target_name, view.signal.unit if view else "")
        target += f" of {key}" if key is not None else ""
        title = line((printable(target), "bold"), (f"  {printable(self._source)}", "dim"))
        bar, share = line(), self._progress()
        if share is not None:
            cells = width // 5
            done = round(share * cells)
            bar = line(
                ("━" * done, f"color({LINE})"), ("╌" * (cells - done), "dim"), f" {share:4.0%}"
            )
        table = Table.grid(expand=True, padding=(0, 1))
        table.add_column(ratio=1, no_wrap=True)
        table.add_column(no_wrap=True)
        table.add_row(title, bar)
        return table

    def _legend(self, axis: TimeAxis) -> Text:
        return line(
            "• reading  ",
            ("⠒⠒", f"color({LINE})"),
            " forecast  ",
            ("░░", f"color({BAND})"),
            f" {self._config.level * 100:g}% interval  ",
            ("✖", f"color({ALARM})"),
            " anomaly",
            ("  ╱╱" * self._config.alarms, f"color({ALARM})"),
            " event" * self._config.alarms,
            (f"  {axis.zone_name}".rstrip(), "dim"),
        )

    def _scores(self, scores: Any, model: Any) -> Table:
        rows = [
            ["rows a second", number(self._rate())],
            ["mean error", number(scores.mean_error)],
            ["coverage", f"{scores.coverage:.1%}" if scores.scored else "–"],
            ["anomalies", f"{scores.anomalies:,}"],
        ]
        if self._config.is_machine:  # it has no single error
            del rows[1:3]
        rows += [
            [f"skipped: {kind}", f"{count:,}"] for kind, count in commonest_reasons(scores)[:3]
        ]
        if isinstance(model, AdaptiveRegression):
            trust = model.trust
            rows += [["memory in rows", f"{trust.memory:,.0f}"], ["noise", number(trust.noise_std)]]
        return grid(["rows", f"{scores.rows:,}"], rows)

    def _key_table(
        self, keys: list[str | None], chosen: int, recent: list[Record], most: int
    ) -> Table:
        first = max(min(chosen - most // 2, len(keys) - most), 0)
        latest = {record.key: record.y for record in recent if record.y is not None}
        rows = []
        for index, key in enumerate(keys[first : first + most], first):
            if view := self._engine.view(key):
                name, last = f"{'▸' if index == chosen else ' '} {key}", number(latest.get(key))
                rows.append([name, f"{view.learned:,}", last, f"{view.anomalies:,}"])
        return grid([f"key ({len(keys):,})", "learned", "last", "anomalies"], rows)

    def _status(self, recent: list[Record], ahead: Forecast | None) -> Text:
        reason = next((record.reason for record in reversed(recent[-100:]) if record.reason), None)
        total = f"{total_text(ahead, self._config.level)}  " if ahead else ""
        return line(total, (printable(f"skipped {reason}" if reason else self.note), "yellow"))

    def _help(self) -> Text:
        keys = "  n/b next/previous key" * bool(self._config.key)
        return key_help(self._controls, keys + "  s next sensor" * self._config.is_machine)
