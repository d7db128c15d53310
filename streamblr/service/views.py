"""One key on the live page: its charts, its events and its buttons."""

from contextlib import suppress

import numpy as np

from .._types import Array
from ..checkpoint.states import EventState
from ..detection.events import show_event
from ..forecasting.describing import chart_of, total_text
from ..io._records import Column
from ..pages.charts import Chart, Span
from ..pages.rendering import render
from ..signals.units import with_unit
from ..time.stamps import TimeForm
from .desk import Desk
from .status import JobStatus

_MOST_EVENTS, _MOST_SENSORS = 10, 6


def key_html(desk: Desk, status: JobStatus, key: str | None) -> str:
    if not (status.job and (view := status.job.engine.view(key))):
        raise ValueError("there is no such key")
    engine, config, forecast = status.job.engine, status.config.monitor, None
    events = sorted(engine.events_of(key), key=lambda own: (own.end is not None, -own.start))
    events, rows = events[:_MOST_EVENTS], status.trails.of(key)
    columns = {
        with_unit(config.target_name, view.signal.unit): [
            Column.Y,
            Column.MEAN,
            Column.LOWER,
            Column.UPPER,
        ]
    }
    if config.is_machine:
        sensors = list(engine.record_type.sensors)
        names = list(dict.fromkeys([*(event.signals[0] for event in events), *sensors]))
        columns = {
            name: [*(Column.COLUMNS + 4 * sensors.index(name) + np.arange(4))]
            for name in names[:_MOST_SENSORS]
        }
    charts = {
        name: _chart(rows, own, view.form, events) for name, own in columns.items() if len(rows) > 1
    }
    with suppress(ValueError):
        forecast = engine.forecast(key)
    return render(
        "key.html",
        own=desk.describe(status, key),
        charts=charts,
        ahead=forecast and chart_of(forecast),
        total=forecast and total_text(forecast, config.level),
        events=[(show_event(event), event.answer) for event in events],
        has_horizon=bool(config.horizon),
    )


def _chart(rows: Array, columns: list[Column], form: TimeForm, events: list[EventState]) -> Chart:
    x = np.where(np.isnan(rows[:, Column.TIME]), rows[:, Column.ROW], rows[:, Column.TIME])
    order = np.argsort(x, kind="stable")
    x, (y, _, lower, upper) = x[order], rows[order][:, columns].T
    lower, upper = np.where(np.isfinite(lower + upper), [lower, upper], np.nan)
    spans = [Span(own.start, x[-1] if own.end is None else own.end, own.cause) for own in events]
    return Chart(x, y, y + np.nan, lower, upper, form, [own for own in spans if own.end >= x[0]])
