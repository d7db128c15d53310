"""Type aliases, and the few rules about values that every layer shares."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Name: TypeAlias = Hashable
Row: TypeAlias = Mapping[Any, Any]
Seed: TypeAlias = "int | np.random.Generator | None"

INTERCEPT = "intercept"


def frozen(values: Any) -> Array:
    """A read-only copy."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


def is_null(cell: Any) -> bool:
    """None, or a library's NaN, NaT or NA."""
    if cell is None:
        return True
    try:
        return bool(cell != cell)
    except (TypeError, ValueError, ArithmeticError):  # pandas' NA has no truth
        return not hasattr(cell, "__len__")
