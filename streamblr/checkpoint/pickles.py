"""A model's state within a pickle: plain values and bytes, under the file format's version."""

from __future__ import annotations

import numpy as np

from .migrations import version1
from .model import VERSION, Json, ModelState, check_version


def to_pickle(state: ModelState) -> Json:
    values = state.values.astype("<f8").tobytes()
    return state._asdict() | {"fields": dict(state.fields), "values": values, "version": VERSION}


def from_pickle(pickled: Json) -> ModelState:
    version = check_version(pickled.get("version"), "this pickle")
    kind, params, names = pickled["kind"], pickled["params"], pickled["names"]
    values = np.frombuffer(pickled["values"], dtype="<f8")
    if version == 1:
        return version1.model(kind, params, names, values)
    return ModelState(kind, params, names, pickled["fields"], values)
