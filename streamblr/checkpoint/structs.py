"""Structs of doubles as named arrays, so that a member can come or go without a new format."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._types import Array
from .model import Fields, named_arrays


def members_of(structs: Any) -> dict[str, int]:
    """Each member's dotted name and length, in order, from a buffer of structs."""
    return dict(_members(np.asarray(structs).dtype, ""))


def _members(dtype: Any, prefix: str) -> Iterator[tuple[str, int]]:
    for name in dtype.names:
        if dtype[name].names:
            yield from _members(dtype[name], f"{prefix}{name}.")
        else:
            yield prefix + name, math.prod(dtype[name].shape)


def rearranged(fields: Fields, values: Array, wanted: Fields) -> Array:
    """Stored arrays in the order that is wanted. One that is missing is all zeros."""
    if fields == wanted and list(fields) == list(wanted) and len(values) == sum(wanted.values()):
        return values
    return joined(named_arrays(fields, values), wanted)


def joined(arrays: dict[str, Array], wanted: Fields) -> Array:
    """The wanted arrays end to end, with zeros for those that are missing."""
    parts = []
    for name, size in wanted.items():
        parts.append(arrays.get(name, np.zeros(size)))
        if len(parts[-1]) != size:
            raise ValueError(f"its array {name!r} has the wrong length")
    return np.concatenate(parts)
