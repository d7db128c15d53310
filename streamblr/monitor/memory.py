"""Keys times categories can take an hour to fill the memory. A file shows it at once."""

from __future__ import annotations

from collections import Counter
from itertools import compress

import numpy as np

from ..io.formats.inference import SchemaInference
from ..io.formats.labels import category_identity, key_identity
from ..io.formats.readings import TARGET, ColumnReader, Readings
from .fleet import Fleet
from .spec import Spec

# Models that take this share of the memory allowed are worth a look at the rest of the file.
_WORRYING_SHARE = 1 / 50


def may_run_short(fleet: Fleet, readings: Readings, spec: Spec) -> bool:
    if not (readings.keys and any(readings.labels)):
        return False
    memory = max(fleet.memory, len(set(readings.keys)) * fleet.bytes_for(0))
    return memory >= _WORRYING_SHARE * spec.max_memory


def check_memory(fleet: Fleet, settled: SchemaInference, spec: Spec) -> None:
    """Raise if the whole source's models would not fit."""
    schema, look_ahead = settled.schema, settled.origin.look_ahead
    inference = SchemaInference(settled.selection, schema)
    reader, categories = ColumnReader(inference), Counter[str]()
    text_columns = sum(schema.is_text.values())
    numeric = len(schema.features or ()) - text_columns + len(spec.feature_spec().derived_names())
    seen: list[set[tuple[str, str]]] = [set() for _ in schema.features or ()]
    for block in look_ahead() if look_ahead else ():
        inference.study(block)
        readings = reader.read(block)
        has_target = (~np.isnan(readings.values[TARGET])).tolist()
        for known, labels in zip(seen, readings.labels, strict=True):
            pairs = set(compress(zip(readings.keys or (), labels or (), strict=False), has_target))
            new = {(key_identity(k), category_identity(c)) for k, c in pairs if k and c} - known
            categories.update(key for key, _ in new)
            known |= new
        most = max(categories.values(), default=0)
        if len(categories) > spec.max_keys or most > spec.max_categories * text_columns:
            return  # another limit comes first, at its own row
        if sum(fleet.bytes_for(numeric + count) for count in categories.values()) > spec.max_memory:
            raise ValueError(str(fleet.too_large))
