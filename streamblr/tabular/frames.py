"""A frame's or an array's rows, with their values as they are."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._types import Name
from ..regression.arrays import is_frame, is_pandas, narwhals_frame
from ._loops import plain_value

_CHUNK_ROWS = 4096


class RawRows:
    """Every value is checked when it is made, so a bad batch teaches nothing."""

    def __init__(self, X: Any, names: Iterable[Name] | None = None) -> None:
        self.names, columns = _columns(X)
        self.names = self.names if names is None else list(names)
        if len(set(self.names)) < len(self.names):
            raise ValueError(
                f"X has two columns named {Counter(self.names).most_common(1)[0][0]!r}"
            )
        self._columns = list(map(_plain, self.names, columns))
        self._count = len(X)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[dict[Name, Any]]:
        if not self.names:
            yield from ({} for _ in range(self._count))
        for start in range(0, self._count, _CHUNK_ROWS):
            chunk = (column[start : start + _CHUNK_ROWS].tolist() for column in self._columns)
            for values in zip(*chunk, strict=True):
                yield dict(zip(self.names, values, strict=True))


def _columns(X: Any) -> tuple[list[Name], list[Any]]:
    if is_pandas(X) and X.ndim == 2:
        return X.columns.tolist(), [series.to_numpy() for _, series in X.items()]
    if is_frame(X):
        frame = narwhals_frame(X)
        return list(frame.columns), [_of_series(frame.get_column(name)) for name in frame.columns]
    values = X if isinstance(X, np.ndarray) else np.array(X, object)
    values = values.reshape(0, 0) if values.shape == (0,) else values
    if values.ndim != 2:
        raise ValueError(f"X must have a row for each observation, not shape {values.shape}")
    return getattr(X, "names", None) or list(range(values.shape[1])), list(np.asarray(values).T)


def _of_series(series: Any) -> Any:
    if series.dtype.is_integer() or series.dtype.is_float():
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


def _plain(name: Name, column: Any) -> Any:
    if column.dtype.kind in "fiub":
        return column.astype(float, copy=False)
    return np.fromiter((plain_value(name, value) for value in column), object, len(column))
