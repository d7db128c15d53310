"""Features as users give them to a forecaster."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from .._kernel.core import plain_row
from .._types import Array, Name, Row, is_null
from ..regression.arrays import as_matrix, is_frame, is_pandas
from ..time.given import dates_of


def _category(name: Name, text: str) -> str:
    return f"{name}={' '.join(text.split()).casefold()}"


def _is_word(value: Any) -> bool:
    """A number that came as text is a mistake, and no category."""
    try:
        return isinstance(value, str) and float(value) is None
    except ValueError:
        return True


def row_features(x: Row | None) -> Mapping[Name, float]:
    """Text is a category. A date is no feature: river's data sets carry each row's own."""
    if x is None:
        return {}
    if not hasattr(x, "items"):
        return plain_row(x)
    given = dict(
        (_category(name, value), 1.0) if _is_word(value) else (name, value)
        for name, value in x.items()
        if not isinstance(value, date | np.datetime64)
    )
    missing = {name: np.nan for name, value in given.items() if is_null(value)}
    return plain_row(given | dict.fromkeys(missing, 0.0)) | missing


def frame_features(X: Any, lenient: bool) -> tuple[list[Name], Array, Any]:
    """The names, their values, and the rows' times if a column or the index has them."""
    if not is_frame(X) or (is_pandas(X) and X.ndim != 2):
        return *as_matrix(X, lenient), None
    times, others, flags = dates_of(X), [], dict[Name, Array]()
    for name in X.columns:
        if str(X[name].dtype).lower().startswith(("float", "int", "uint", "bool")):
            continue
        cells = X[name].to_list()
        first = next((cell for cell in cells if not is_null(cell)), None)
        if isinstance(first, date):
            times = X[name] if times is None else times
        elif _is_word(first):
            labels = np.array(["" if is_null(c) else _category(name, str(c)) for c in cells])
            for label in filter(None, dict.fromkeys(labels.tolist())):
                flags[label] = np.where(labels == "", np.nan, labels == label)
        else:
            continue
        others.append(name)
    if others:
        kept = [name for name in X.columns if name not in others]
        names, x = as_matrix(X[kept], lenient) if kept else ([], np.empty((len(X), 0)))
        return [*names, *flags], np.column_stack([x, *flags.values()]), times
    return *as_matrix(X, lenient), times


def future_features(xs: Any) -> tuple[list[Mapping[Name, float]], Any]:
    """Each row's features, and their times if they have any."""
    if isinstance(xs, np.ndarray) or hasattr(xs, "columns"):
        names, x, times = frame_features(xs, lenient=True)
        return [dict(zip(names, row, strict=True)) for row in x.tolist()], times
    xs, dated = list(xs), date | np.datetime64
    rows = list(map(row_features, xs))
    found = [next((v for v in (x or {}).values() if isinstance(v, dated)), None) for x in xs]
    return rows, found if found and None not in found else None
