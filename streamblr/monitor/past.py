"""Readings from the past, as plain columns, and learning them with no records and no alarms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from .._types import Array
from ..checkpoint.states import Checkpoint, Scores
from ..io.formats.block import BLOCK_ROWS, Table
from ..io.formats.frames import TimeColumn
from ..io.formats.names import find
from ..time.stamps import as_datetimes, form_of
from .engine import Engine

_TIME, _KEY = "\1time", "\1key"


class Past(NamedTuple):
    """Rows in order. A column holds numbers, or else categories."""

    seconds: Array
    offsets: Array
    keys: Sequence[str | None] | None
    columns: dict[str, Any]

    def taken(self, rows: Any) -> "Past":
        def part(column: Any) -> Any:
            return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]

        columns = {name: part(column) for name, column in self.columns.items()}
        return Past(self.seconds[rows], self.offsets[rows], self.keys and part(self.keys), columns)


def time_column(seconds: Array, offsets: Array) -> Any:
    """In the form of the first."""
    if not (form := form_of(seconds[0], offsets[0])).has_dates:
        return seconds
    zoned = np.nan_to_num(offsets, posinf=0).astype(np.int64) if form.kind == "zoned" else None
    return TimeColumn(as_datetimes(seconds), zoned)


def learned(empty: Checkpoint, pasts: Iterable[Past]) -> Checkpoint:
    """What a new monitor knows after these rows. Their events are over, and its counts are 0."""
    assert empty.monitor
    config, engine, last = empty.monitor.config, None, -math.inf
    # If features are chosen from the live source, the past must not add columns that the source
    # lacks.
    is_unsettled = config.named_features is None and not config.all
    named = empty.monitor.schema.features or () if is_unsettled else config.features
    for past in (past for past in pasts if len(past.seconds)):
        is_timed = not np.isnan(past.seconds).all()
        if not engine:
            plain: dict[str, Any] = dict.fromkeys(["time_format", "hold", "dedupe", "decimal"])
            # A past has its keys as records show them, in which several columns are one text.
            columns = {"time": (_TIME,) * is_timed, "key": (_KEY,) * bool(config.key)}
            simple = replace(config, features=named, **columns, **plain)
            engine = Engine(Checkpoint([], replace(empty.monitor, config=simple)))
        if is_timed:
            past = past.taken(np.flatnonzero(~np.isnan(past.seconds)))
            last = max(last, float(past.seconds.max()))
        table = _table(past, [*config.targets, *(engine.config.named_features or ())])
        for start in range(0, table.size, BLOCK_ROWS):
            engine.study(block := table.part(start, start + BLOCK_ROWS))
            engine.handle(block)
    if not engine:
        return empty
    made = engine.checkpoint()
    assert made.monitor
    for event in (event for event in made.monitor.events if event.end is None):
        event.end, event.answer = max(last, event.opened), "past"
    schema = (
        replace(made.monitor.schema, features=None)
        if is_unsettled and not named
        else made.monitor.schema
    )
    now = replace(made.monitor, config=config, schema=schema, scores=Scores(), last_row=0)
    for saved in made.keys if len(config.key) > 1 else ():
        saved.text = None  # the first row that shows as this key claims it
    return Checkpoint(made.keys, replace(now, unwatched=(float(last),) * bool(last > 0)))


def _table(past: Past, needed: list[str]) -> Table:
    size, columns = len(past.seconds), dict(past.columns)
    columns |= {name: np.full(size, np.nan) for name in needed if not find(name, list(columns))}
    if not np.isnan(past.seconds).all():
        columns[_TIME] = time_column(past.seconds, past.offsets)
    if past.keys:
        columns[_KEY] = [key or "" for key in past.keys]
    return Table(columns, size)
