"""The features to come, from rows like those that a monitor has learned."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._types import Name
from .._zones import offsets_at
from ..features.spec import category, category_of
from ..forecasting.series import SeriesForecaster
from ..forecasting.times import shown_form, shown_time
from ..formats.block import Block
from ..formats.inference import SchemaInference
from ..formats.labels import key_identity
from ..formats.names import matches
from ..formats.readings import FIRST_FEATURE, SECONDS, ColumnReader, Readings
from ._loop import Series


def future_features(
    blocks: Iterable[Block],
    known: SchemaInference,
    series: Series,
    forecaster: SeriesForecaster,
    count: int,
) -> list[dict[Name, float]]:
    """Rows with times are averaged within each step; others are one to a step, in order.
    If they have the key's columns, only this key's count."""
    if not forecaster.names:
        raise ValueError("future features are of no use: the monitor has learned with none")
    steps: list[list[dict[Name, float]]] = [[] for _ in range(count)]
    taken = 0
    for block in blocks:
        readings = _read(block, known)
        places = _places(readings, forecaster, count)
        for i in range(readings.size):
            key = readings.keys and readings.keys[i]
            if key and series.text and key_identity(key) != key_identity(series.text):
                continue
            place, taken = taken if places is None else places[i], taken + 1
            if problem := readings.problems.get(i):
                raise ValueError(f"a row of the future cannot be read: {problem}")
            if 0 <= place < count:
                steps[place].append(_features(readings, i, known, forecaster.names))
    assert forecaster.form
    for start, rows in zip(forecaster.starts(1, count).tolist(), steps, strict=True):
        if not rows:
            raise ValueError(f"the future has no row for {shown_time(start, forecaster.form)}")
    return [{name: sum(r[name] for r in rows) / len(rows) for name in rows[0]} for rows in steps]


def _read(block: Block, known: SchemaInference) -> Readings:
    """With no target, and with or without times and keys."""
    names, selection = block.names(), known.selection
    time, key = (
        columns if all(matches(name, names) for name in columns) else ()
        for columns in (selection.time, selection.key)
    )
    inference = SchemaInference(
        selection._replace(time=time, key=key, needs_time=None), known.schema
    )
    inference.study(block)
    return ColumnReader(inference).read(block)


def _places(readings: Readings, forecaster: SeriesForecaster, count: int) -> list[int] | None:
    form = forecaster.form
    if not readings.times or not form or form.kind == "rows":
        return None
    seconds = readings.values[SECONDS].copy()
    on_wall = np.array([shown_form(time).kind == "wall" for time in readings.times])
    edges = forecaster.starts(1, count + 1)
    walls = edges + offsets_at(edges, form.zone or 0.0)
    by_wall = np.searchsorted(np.maximum.accumulate(walls), seconds, "right")
    places: list[int] = (
        np.where(on_wall, by_wall, np.searchsorted(edges, seconds, "right")) - 1
    ).tolist()
    return places


def _features(
    readings: Readings, row: int, known: SchemaInference, names: list[Name]
) -> dict[Name, float]:
    """A category that is new to the model counts as none of the known ones."""
    features: dict[Name, float] = {}
    for k, column in enumerate(known.schema.features or ()):
        labels, value = readings.labels[k], float(readings.values[FIRST_FEATURE + k, row])
        if text := labels and labels[row]:
            shared = category(column, text)[0]
            own = (str(name) for name in names if str(name).startswith(f"{column}="))
            features |= {name: float(category_of(column, name) == shared) for name in own}
        elif value != value:
            raise ValueError(f"{column} is missing in a row of the future")
        else:
            features[column] = value
    return features
