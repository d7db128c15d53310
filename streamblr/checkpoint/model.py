"""A model as it is stored, in a file or in a pickle: its parameters and its named arrays."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from .._types import Array, Name

VERSION = 2
# The kinds of state beside the regressions'.
FORECASTER, DETECTOR = "forecaster", "detector"

Json: TypeAlias = dict[str, Any]


class ModelState(NamedTuple):
    kind: str
    params: Json
    names: list[Name]
    fields: Mapping[str, int]  # each array's name and length
    values: Array  # the arrays, end to end

    def arrays(self) -> dict[str, Array]:
        return named_arrays(self.fields, self.values)


def named_arrays(fields: Mapping[str, int], values: Array) -> dict[str, Array]:
    """Views of the arrays that lie end to end in `values`."""
    if sum(fields.values()) != len(values):
        raise ValueError("the number of values does not fit the features")
    ends = accumulate(fields.values())
    return {
        name: values[end - size : end]
        for (name, size), end in zip(fields.items(), ends, strict=True)
    }


def check_version(version: object, what: str) -> int:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{what} is damaged: it has no format version")
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer streamblr; this one reads up to "
            f"version {VERSION}. Upgrade streamblr"
        )
    return version
