"""The features to come, from rows like those that a monitor has learned."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._types import Name
from ..forecasting.future import averaged, rows_by_step
from ..forecasting.outlook import Leads, Outlook
from ..io.formats.block import Block
from ..io.formats.inference import SchemaInference
from ..io.formats.labels import key_identity
from ..io.formats.names import matches
from ..io.formats.readings import FIRST_FEATURE, OFFSET, SECONDS, ColumnReader, Readings
from ..io.formats.times import time_text
from .features.names import category, category_of

_DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\d:\d\d")


def future_features(
    blocks: Iterable[Block],
    known: SchemaInference,
    key_text: str | None,
    outlook: Outlook,
    leads: Leads,
) -> list[dict[Name, float]]:
    """Rows with times are averaged within each step; others are one to a step, in order.
    If they have the key's columns, only this key's count."""
    if not (names := outlook.series.names):
        raise ValueError("future features are of no use: the monitor has learned with none")
    form, count = outlook.form, len(leads.shown)
    rows, times = list[tuple[Readings, int]](), []
    for block in blocks:
        readings = _read(block, known)
        for i in range(readings.size):
            key = readings.keys and readings.keys[i]
            if key and key_text and key_identity(key) != key_identity(key_text):
                continue
            if problem := readings.problems.get(i):
                raise ValueError(f"a row of the future cannot be read: {problem.reason()}")
            rows.append((readings, i))
            if readings.is_timed:
                times.append(readings.values[[SECONDS, OFFSET], i])
    if times and len(times) == len(rows) and form.kind != "rows":
        seconds, offsets = np.transpose(times)
        steps = rows_by_step(leads, form, seconds, np.isnan(offsets))
    elif len(rows) < count:
        start = float(leads.edges[leads.shown[len(rows)]])
        raise ValueError(f"the future has no row for {form.show(start)}")
    else:
        steps = [[step] for step in range(count)]
    return [averaged([_features(known, names, *rows[k]) for k in own]) for own in steps]


def _read(block: Block, known: SchemaInference) -> Readings:
    """With no target, and with or without times and keys."""
    names, config = block.names(), known.config
    given: Any = config.time or [known.schema.index] * bool(known.schema.index)
    time, key = (
        columns if all(matches(name, names) for name in columns) else ()
        for columns in (given, config.key)
    )
    if given and not time:
        _refuse_other_times(block, known, given)
    inference = SchemaInference(replace(config, time=tuple(time), key=tuple(key)), known.schema)
    inference.infer_schema(block)
    return ColumnReader(inference).read(block)


def _refuse_other_times(block: Block, known: SchemaInference, columns: Any) -> None:
    """Rows whose times go unread would be taken one to a step, whenever they start."""
    features = known.schema.features or ()
    for name, cell in block.row(0).items() if block.size else ():
        text = time_text(cell)
        if _DATE.search(text) and not any(matches(feature, [name]) for feature in features):
            wanted = " and ".join(map(repr, columns))
            raise ValueError(f"the future has its times in {name!r}; they must be in {wanted}")


def _features(
    known: SchemaInference, names: list[Name], readings: Readings, row: int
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
