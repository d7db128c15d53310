"""A model, or any other part of a key's state, as it is stored: plain values and named arrays."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np

from .._types import Array, Json, Name

VERSION = 4
# The part that `streamblr.load` gives for a key: in a monitor, its regression.
MODEL = "model"
# The kinds of model beside the regressions of one target.
FORECASTER, DETECTOR, TARGETS, BANDIT = "forecaster", "detector", "targets", "bandit"
MACHINE, TABULAR, TABULAR_CLASSIFIER = "machine", "tabular", "tabular classifier"

Fields: TypeAlias = Mapping[str, int]  # each array's name and length; never changed
_MOST_JOINS = 256
_joins: dict[tuple[int, str, int], tuple[Fields, Fields, Fields]] = {}


class ModelState(NamedTuple):
    kind: str
    params: Json
    names: Sequence[Name] = ()  # of its features
    fields: Fields = MappingProxyType({})
    values: Array = np.empty(0)  # the arrays, end to end

    def arrays(self) -> dict[str, Array]:
        return named_arrays(self.fields, self.values)


def named_arrays(fields: Fields, values: Array) -> dict[str, Array]:
    """Views of the arrays that lie end to end in `values`."""
    if sum(fields.values()) != len(values):
        raise ValueError("the number of values does not fit the features")
    ends = accumulate(fields.values())
    return {
        name: values[end - size : end]
        for (name, size), end in zip(fields.items(), ends, strict=True)
    }


def with_part(state: ModelState, name: str, part: ModelState) -> ModelState:
    """With another model's state inside it."""
    params = state.params | {name: [part.kind, part.params, list(part.names)]}
    fields = _joined(state.fields, name, part.fields)
    values = np.concatenate([state.values, part.values])
    return ModelState(state.kind, params, state.names, fields, values)


def _joined(outer: Fields, name: str, part: Fields) -> Fields:
    """A fleet's keys share their fields, so they share the result. Joining them is slow."""
    if not (known := _joins.get(key := (id(outer), name, id(part)))):
        if len(_joins) >= _MOST_JOINS:
            _joins.clear()
        joined = {**outer, **{f"{name}.{field}": size for field, size in part.items()}}
        known = _joins[key] = joined, outer, part  # while those live, nothing else has their ids
    return known[0]


def part_of(state: ModelState, name: str) -> ModelState:
    kind, params, names = state.params[name]
    arrays = {n[len(name) + 1 :]: a for n, a in state.arrays().items() if n.startswith(f"{name}.")}
    fields = {field: len(array) for field, array in arrays.items()}
    return ModelState(kind, params, names, fields, np.concatenate(list(arrays.values())))


def check_version(version: object, what: str) -> int:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{what} is damaged: it has no format version")
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer streamblr; this one reads up to "
            f"version {VERSION}. Upgrade streamblr"
        )
    return version
