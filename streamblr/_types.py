"""Type aliases, and the few rules about values that every layer shares."""

import math
import numbers
import os
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Name: TypeAlias = Hashable
Row: TypeAlias = Mapping[Any, Any]
Seed: TypeAlias = "int | np.random.Generator | None"
Bounds: TypeAlias = tuple[float | None, float | None]
FilePath: TypeAlias = str | os.PathLike[str]
Json: TypeAlias = dict[str, Any]

INTERCEPT = "intercept"


class _Absent:
    """The cell of a message that does not mention its column, as opposed to a null."""

    def __reduce__(self) -> str:
        return "ABSENT"


ABSENT = _Absent()


def is_real(value: Any) -> bool:
    if type(value) in (float, int):
        return True
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)


def is_whole(value: Any) -> bool:
    return type(value) is int or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    )


def open_ended(bounds: Bounds | None) -> tuple[float, float]:
    low, high = bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def frozen(values: Any) -> Array:
    """A read-only copy."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


def is_null(cell: Any) -> bool:
    """None, `ABSENT`, or a library's NaN, NaT or NA."""
    if cell is None or cell is ABSENT:
        return True
    try:
        return bool(cell != cell)
    except (TypeError, ValueError, ArithmeticError):  # pandas' NA has no truth
        return not hasattr(cell, "__len__")
