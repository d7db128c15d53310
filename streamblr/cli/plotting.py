"""`streamblr plot`: a run's readings, forecasts, anomalies and events."""

from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._errors import UsageError, require
from ..charts.axis import TimeAxis
from ..charts.data import ChartData, Span, spans_of
from ..charts.figure import draw_records
from ..config.job import refuse_overwriting
from ..detection.events import Event
from ..io.formats.names import listed
from ..io.records import Record, sensor_record
from ..io.sinks.encoding import read_records
from ..io.sinks.events import read_events
from ..tui.messages import say
from .figures import MOST_PANELS, fitted, save_panels

_MOST_KEYS = 24
_QUIET_ROWS, _HIGH_SCORE = 30, 7


class PlotOptions(NamedTuple):
    output: Path
    key: list[str]
    since: str | None
    until: str | None
    events: Path | None
    title: str | None
    xlabel: str | None
    ylabel: str


def _end_of(axis: TimeAxis, flag: str, text: str | None) -> float:
    """Of the range to draw."""
    is_until = flag == "--until"
    if text is None:
        return np.inf if is_until else -np.inf
    try:
        if not axis.has_dates:
            return float(text)
        if is_until and len(text) <= len("2026-03-01"):
            return axis.place(datetime.combine(date.fromisoformat(text), time.max))
        return axis.place(datetime.fromisoformat(text))
    except ValueError:
        kind = "a time such as 2026-03-01T06:00" if axis.has_dates else "a number"
        raise UsageError(f"{flag} takes {kind} for these records; got {text!r}") from None


def plot_records(path: Path, options: PlotOptions) -> None:
    require("matplotlib", "plot")
    refuse_overwriting({"RECORDS": path, "--events": options.events, "--output": options.output})
    if len(options.key) > _MOST_KEYS:
        raise UsageError(f"--key: a figure has room for {_MOST_KEYS} keys")
    by_key: dict[str | None, list[Record]] = {key: [] for key in options.key}
    keys: dict[str | None, None] = {}
    for record in read_records(path):
        keys[record.key] = None
        if record.key in by_key or not options.key:
            by_key.setdefault(record.key, []).append(record)
    if unknown := [key for key in options.key if key not in keys]:
        known = listed(key for key in keys if key is not None) or "none"
        raise ValueError(f"{path} has no record with the key {unknown[0]!r}; its keys are {known}")
    axis = TimeAxis.of_shown(record.time for records in by_key.values() for record in records)
    since, until = _end_of(axis, "--since", options.since), _end_of(axis, "--until", options.until)

    def is_shown(record: Record) -> bool:
        return since <= axis.place(record.row if axis.form.kind == "rows" else record.time) <= until

    by_key = {key: list(filter(is_shown, of_key)) for key, of_key in by_key.items()}
    events = list(read_events(options.events)) if options.events else None
    title = path.stem if options.title is None else options.title
    for key, of_key in by_key.items():
        if of_key and hasattr(of_key[0], "sensors"):
            drawings = _sensor_panels(
                of_key, events and [e for e in events if e.key == key], axis, options
            )
            save_panels(drawings, options.output, f"{title}: {key}" if key else title, True)
            if len(by_key) > 1:
                say(f"only the machine {key} is drawn; choose another with --key")
            return
    drawn = [key for key, of_key in by_key.items() if any(r.mean is not None for r in of_key)]
    if not drawn:
        in_range = " in that range" * (options.since is not None or options.until is not None)
        raise ValueError(f"there is no forecast to draw{in_range}")
    for key in (key for key in options.key if key not in drawn):
        say(f"{key} has no forecast to draw")
    drawings = {
        key: partial(
            _panel, by_key[key], events and [e for e in events if e.key == key], axis, options
        )
        for key in drawn[: len(options.key) or MOST_PANELS]
    }
    save_panels(drawings, options.output, title, same_times=True)
    if left_out := len(drawn) - len(drawings):
        say(f"{left_out:,} more keys are not drawn; choose them with --key")


def _sensor_panels(
    records: list[Any], events: list[Event] | None, axis: TimeAxis, options: PlotOptions
) -> dict[str | None, Any]:
    """A machine's sensors, the blamed ones first. Each has the events that blame it."""
    blamed = [event.signals[0] for event in sorted(events or (), key=lambda event: -event.severity)]
    names = list(dict.fromkeys([*blamed, *records[0].sensors]))
    drawings: dict[str | None, Any] = {}
    for name in (name for name in names if name in records[0].sensors):
        of_sensor = [sensor_record(record, name) for record in records]
        if any(record.y is not None for record in of_sensor):
            its = events and [event for event in events if name in event.signals]
            drawings[name + " (to blame)" * bool(its)] = partial(
                _panel, of_sensor, its, axis, options
            )
        if len(drawings) == MOST_PANELS:
            say(f"{MOST_PANELS} of {len(names)} sensors are drawn, the blamed ones first")
            break
    return drawings


def _spans_in(records: list[Any], axis: TimeAxis) -> list[Span]:
    """Records tell only where an event opens, and how long their scores then stay high."""
    stamps = [record.row if record.time is None else record.time for record in records]
    spans = []
    for first in (i for i, record in enumerate(records) if record.alarm):
        last = first
        for i in range(first + 1, len(records)):
            if records[i].alarm or i - last > _QUIET_ROWS:
                break
            last = i if (records[i].score or 0) > _HIGH_SCORE else last
        start = max(first - (records[first].alarm == "silent"), 0)
        spans.append(
            Span(axis.place(stamps[start]), axis.place(stamps[last]), records[first].alarm)
        )
    return spans


def _panel(
    records: list[Record], events: list[Event] | None, axis: TimeAxis, options: PlotOptions, ax: Any
) -> None:
    spans = _spans_in(records, axis) if events is None else spans_of(events, axis)
    draw_records(ax, ChartData.of_records(axis, records).with_spans(spans))
    if options.xlabel is not None:
        ax.set_xlabel(fitted(options.xlabel, 100))
    ax.set_ylabel(fitted(options.ylabel, 28, 2))
