"""Which rows of the features to come belong to which of a forecast's steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Array, Name
from ..time.stamps import TimeForm
from ..time.zones import offsets_at
from .config import usual_step
from .outlook import Leads


def rows_by_step(leads: Leads, form: TimeForm, seconds: Array, on_wall: Any) -> list[Any]:
    """Each shown step's rows, by their times. Rows that are further apart than the steps, as
    hourly weather is for a half-hourly meter, each hold until the next is due."""
    edges = leads.edges
    walls = np.maximum.accumulate(edges + offsets_at(edges, form.zone or 0.0))
    on_wall, pace = np.broadcast_to(on_wall, seconds.shape), usual_step(seconds) or 0
    places = np.where(
        on_wall, *(np.searchsorted(bounds, seconds, "right") for bounds in (walls, edges))
    )
    order = np.lexsort([seconds, places])
    firsts, steps = np.searchsorted(places[order], np.arange(1, len(edges) + 1)), []
    for step in leads.shown:
        rows = order[firsts[step] : firsts[step + 1]]
        if not len(rows) and firsts[step]:
            latest = order[firsts[step] - 1]
            if (walls if on_wall[latest] else edges)[step] - seconds[latest] < pace:
                rows = np.array([latest])
        if not len(rows) and leads.is_open[step]:
            raise ValueError(f"the future has no row for {form.show(edges[step])}")
        steps.append(rows)
    return steps


def averaged(rows: Sequence[Mapping[Name, float]]) -> dict[Name, float]:
    return {name: sum(row[name] for row in rows) / len(rows) for name in (rows[0] if rows else ())}
