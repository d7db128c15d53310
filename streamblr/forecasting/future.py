"""Which rows of the features to come belong to which of a forecast's steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Array, Name
from ..time.zones import offsets_at
from .config import usual_step
from .series import SeriesForecaster


def rows_by_step(series: SeriesForecaster, count: int, seconds: Array, on_wall: Any) -> list[Any]:
    """Each step's rows, by their times. Rows that are further apart than the steps, as hourly
    weather is for a half-hourly meter, each hold until the next is due."""
    assert series.form
    edges = series.starts(1, count + 1)
    walls = np.maximum.accumulate(edges + offsets_at(edges, series.form.zone or 0.0))
    on_wall, pace = np.broadcast_to(on_wall, seconds.shape), usual_step(seconds) or 0
    places = np.where(on_wall, *(np.searchsorted(own, seconds, "right") for own in (walls, edges)))
    order = np.lexsort([seconds, places])
    firsts, steps = np.searchsorted(places[order], np.arange(1, count + 2)), []
    for step in range(count):
        rows = order[firsts[step] : firsts[step + 1]]
        if not len(rows) and firsts[step]:
            latest = order[firsts[step] - 1]
            if (walls if on_wall[latest] else edges)[step] - seconds[latest] < pace:
                rows = np.array([latest])
        if not len(rows):
            raise ValueError(f"the future has no row for {series.form.show(edges[step])}")
        steps.append(rows)
    return steps


def averaged(rows: Sequence[Mapping[Name, float]]) -> dict[Name, float]:
    return {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}
