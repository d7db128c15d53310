"""Arrays, data frames and series as float arrays with column names."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._kernel.core import as_seconds, check_row
from .._types import Array, Name, is_null

_SMALL_FRAME = 10_000  # cells


class NamedArray(np.ndarray[Any, np.dtype[np.float64]]):
    """A basis's output for an array. It keeps the names that `transform_one` gives, so a
    pipeline may learn from arrays and predict from dicts."""

    names: list[Name] | None

    def __array_finalize__(self, source: Any) -> None:
        names = getattr(source, "names", None)
        self.names = names if names and self.shape[1:] == (len(names),) else None


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray | list | tuple)


def is_pandas(X: Any) -> bool:
    return "pandas" in _packages_of(type(X))  # type: ignore[arg-type]


def _is_polars_frame(X: Any) -> bool:
    return "polars" in _packages_of(type(X)) and hasattr(X, "height")  # type: ignore[arg-type]


@lru_cache
def _packages_of(kind: type) -> set[str]:
    return {cls.__module__.partition(".")[0] for cls in kind.__mro__}


def library_of(X: Any) -> str:
    """Of a frame, or of the class that it inherits from."""
    if _is_polars_frame(X):
        return "polars"
    return str(narwhals_frame(X).__native_namespace__().__name__)


def narwhals_frame(X: Any) -> Any:
    import narwhals.stable.v2 as nw

    try:
        return nw.from_native(X, eager_only=True)
    except TypeError:
        advice = "; give times as t=" * ("datetime" in str(getattr(X, "dtype", "")))
        raise TypeError(
            f"X must be a 2-D array or a data frame in memory, not {type(X).__name__}{advice}"
        ) from None


def as_matrix(X: Any, lenient: bool = False) -> tuple[list[Name], Array]:
    """The column names, and the values without a copy where they are doubles already.

    If `lenient`, None and its like become NaN.
    """
    # Wrapping a frame costs more than learning hundreds of its rows.
    if _is_polars_frame(X) and X.width and all(map(_is_plain_number, X.dtypes)):
        # polars copies columns on its threads, which are slow to wake for a small frame.
        is_small = X.height * X.width < _SMALL_FRAME
        names, values = X.columns, X.to_numpy(order="c" if is_small else "fortran")
    elif is_frame(X):
        frame = X if is_pandas(X) and X.ndim == 2 else narwhals_frame(X)
        names = frame.columns.tolist() if frame is X else frame.columns
        if len(set(names)) < len(names):
            raise ValueError(f"X has two columns named {Counter(names).most_common(1)[0][0]!r}")
        values = _pandas_values(X) if frame is X else _frame_values(frame)
    else:
        values = _unmasked(X)
        if values.shape == (0,):
            values = values.reshape(0, 0)
        if values.ndim != 2:
            raise ValueError(
                f"X must have one row per observation and one column per feature, "
                f"not shape {values.shape}; for a single feature use X.reshape(-1, 1)"
            )
        names = getattr(X, "names", None) or list(range(values.shape[1]))
    return names, _doubles(
        values, lambda row: check_row(dict(zip(names, row, strict=True)), 0, 1), lenient
    )


def _is_plain_number(polars_type: Any) -> bool:
    return type(polars_type).__name__ in ("Float64", "Float32", "Int64", "Int32")


def _pandas_values(frame: Any) -> Any:
    """One column of booleans would make objects of all. Asking is dear for a small frame."""
    values = frame.to_numpy() if len(frame.index) * len(frame.columns) < _SMALL_FRAME else None
    if values is not None and values.dtype.kind == "c":
        return frame.astype(object).to_numpy()  # or every column would look complex
    if (values is None or values.dtype == object) and _are_numbers(frame.dtypes):
        is_plain = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
        return frame.to_numpy(float) if is_plain else frame.to_numpy(float, na_value=np.nan)
    return frame.to_numpy() if values is None else values


def _are_numbers(dtypes: Any) -> bool:
    return all(dtype.kind in "fiub" for dtype in dtypes)


def _frame_values(frame: Any) -> Any:
    import narwhals.stable.v2 as nw

    for name, dtype in frame.schema.items():
        if dtype.is_temporal():  # some libraries would quietly count microseconds
            raise TypeError(f"feature {name!r} holds {dtype}, not real numbers")
    odd = [name for name, dtype in frame.schema.items() if dtype in (nw.Boolean, nw.Int128)]
    return (frame.with_columns(nw.col(odd).cast(nw.Float64)) if odd else frame).to_numpy()


def as_dicts(rows: Any) -> list[Any]:
    """A frame's rows, or any others as they are."""
    if not hasattr(rows, "columns"):
        return list(rows)
    names, values = as_matrix(rows)
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def as_targets(y: Any, lenient: bool = False) -> Array:
    return _vector(y, "y", lambda value: check_row({}, value, 1), lenient)


def as_weights(w: Any, rows: int, lenient: bool = False) -> Array:
    w = [w] * rows if np.isscalar(w) else w
    return _vector(w, "w", lambda value: check_row({}, 0, value), lenient)


def as_times(t: Any, rows: int, lenient: bool = False) -> Array:
    times = np.asarray(t) if np.ndim(t) else np.full(rows, as_seconds(t))
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    if times.dtype.kind == "m":
        times = times / np.timedelta64(1, "s")
    if times.dtype.kind in "fiu" and (np.abs(times.astype(float)) <= 1e150).all():
        return _vector(times, "t", as_seconds, lenient)
    return np.array([np.nan if lenient and is_null(v) else as_seconds(v) for v in times.tolist()])


def _unmasked(values: Any) -> Any:
    if type(values) is not np.ndarray and hasattr(values, "filled"):
        return values.astype(float).filled(np.nan)
    array = np.asarray(values)
    # One word among numbers turns them all to text, which would hide the culprit.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _vector(values: Any, what: str, check: Callable[[Any], object], lenient: bool) -> Array:
    array = _unmasked(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{what} must have one value per row, not shape {array.shape}")
    return np.ascontiguousarray(_doubles(array, check, lenient))


def _doubles(values: Any, check: Callable[[Any], object], lenient: bool) -> Array:
    if values.dtype.kind in "mM":
        raise TypeError(f"expected real numbers, got {values.dtype}")
    if values.dtype.kind not in "fiub":  # numpy would read "1" as 1 and None as NaN
        null = np.vectorize(is_null, otypes=[bool])(values) if lenient else False
        for index, row in enumerate(np.where(null, 0, values) if lenient else values):
            check_in_row(index, check, row)
        values = np.where(null, np.nan, values) if lenient else values
    doubles: Array = values.astype(float, copy=False)
    return doubles if doubles.flags.aligned else doubles.copy()


def check_in_row(index: int, check: Callable[..., object], *arguments: Any) -> None:
    try:
        check(*arguments)
    except (TypeError, ValueError) as error:
        raise type(error)(f"row {index}: {error}") from None


def as_labels(classes: list[Any]) -> Any:
    is_uniform = len(set(map(type, classes))) == 1 and type(classes[0]) is not tuple
    return np.array(classes) if is_uniform else np.fromiter(classes, object)


def series_like(X: Any, values: Array) -> Any:
    """A series of X's library with X's index, or the array itself if X is one."""
    if not is_frame(X):
        return values
    from river.utils.dataframe import to_native_series

    return to_native_series(values, name=None, like=narwhals_frame(X))


def frame_like(X: Any, names: list[Name], values: Array) -> Any:
    if not is_frame(X):
        named = values.view(NamedArray)
        named.names = names
        return named
    from river.utils.dataframe import to_native_frame

    return to_native_frame(values, like=narwhals_frame(X), columns=names)
