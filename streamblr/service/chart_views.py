"""The live page's charts: of an event, of a key's latest readings, and of its forecast."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from .._types import Json
from ..charts.axis import TimeAxis
from ..charts.data import ChartData, Span
from ..charts.html import chart_json
from ..forecasting.describing import chart_of
from ..time.stamps import ROWS, TimeForm
from .overview import Overview
from .status import JobStatus
from .store import Store
from .store.events import StoredEvent
from .store.rows import StoredRows

_MOST_POINTS, _LATEST_READINGS, _MOST_SPANS = 4000, 2000, 100


class ChartQuery(msgspec.Struct):
    event: int | None = None
    watch: str = ""
    key: str = ""
    sensor: str | None = None
    forecast: bool = False


class ChartViews:
    def __init__(self, overview: Overview, store: Store) -> None:
        self._overview, self._store = overview, store

    def json(self, query: ChartQuery) -> Json:
        if query.event is not None:
            return chart_json(self._of_event(query.event), _MOST_POINTS)
        status, key = self._overview.watch(query.watch), query.key or None
        if not (status.job and (view := status.job.engine.view(key))):
            raise ValueError("there is no such key")
        if query.forecast:
            chart = chart_of(status.job.engine.forecast(key), [status.config.monitor.level])
            return chart_json(replace(chart, limits=_limits(status, key)), _MOST_POINTS)
        parts = self._store.readings.latest(query.watch, key)
        events = self._store.events.of_key(query.watch, key, _MOST_SPANS)
        chart = _chart(status, key, view.form, parts, query.sensor, _LATEST_READINGS)
        spans = [_span(e, chart) for e in events if query.sensor in (None, *e.state.signals)]
        return chart_json(chart.with_spans(spans), _MOST_POINTS)

    def _of_event(self, number: int) -> ChartData:
        if not (found := self._store.events.find([number])):
            raise ValueError("there is no such event")
        event, state = found[0], found[0].state
        status = self._overview.watch(event.watch)
        is_of_target = state.signals[:1] in ((), (status.config.monitor.target_name,))
        sensor = None if is_of_target else state.signals[0]
        chart = _chart(status, state.key, state.form, self._store.readings.around(event), sensor)
        if state.cause == "silent" and len(chart.x) and not _is_renumbered(event, chart):
            # It lies beyond the readings.
            end = state.start + state.observed if state.end is None else state.end
            return replace(chart, spans=[Span(state.start, end, state.cause)])
        return chart.with_spans([_span(event, chart)])


def _is_renumbered(event: StoredEvent, chart: ChartData) -> bool:
    return chart.axis.form.kind == "rows" != event.state.form.kind


def _span(event: StoredEvent, chart: ChartData) -> Span:
    state = event.state
    if _is_renumbered(event, chart):
        return Span(state.row, state.row, state.cause)
    return Span(state.start, math.inf if state.end is None else state.end, state.cause)


def _limits(status: JobStatus, key: str | None) -> list[float]:
    return list(filter(math.isfinite, status.config.monitor.limits(key)))


def _chart(
    status: JobStatus,
    key: str | None,
    form: TimeForm,
    parts: Sequence[StoredRows],
    sensor: str | None,
    most: int = 0,
) -> ChartData:
    """Of the target, or of another column."""
    columns = np.concatenate([np.empty((5, 0)), *(rows.signal(sensor) for rows in parts)], axis=1)
    x, y, lower, upper, row_numbers = columns[:, ~np.isnan(columns[1])][:, -most:]
    # Rows that are timed by their arrival may all have come at once.
    if len(np.unique(x)) < len(x) / 10:
        form, x = ROWS, row_numbers
    chart = ChartData.of(TimeAxis.of(form, status.config.monitor.tz), x, y, lower, upper)
    if sensor is not None:
        return chart
    view = status.job.engine.view(key) if status.job else None
    unit, kind = (view.signal.unit, view.signal.kind) if view else ("", "")
    return replace(chart, limits=_limits(status, key), unit=unit, is_held=kind in ("held", "state"))
