"""Data frames as blocks, and columns as a frame of the same library."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._cells import read_ticks
from .block import Table

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class TimeColumn:
    """Typed times, which need no parsing. `offsets` are those of their zone, in seconds."""

    def __init__(self, utc: Any, offsets: Any) -> None:
        self.utc, self.offsets = utc, offsets
        self.per_second = _PER_SECOND[np.datetime_data(utc.dtype)[0]]

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return TimeColumn(self.utc[rows], None if self.offsets is None else self.offsets[rows])
        return self.utc[rows]

    def tolist(self) -> list[Any]:
        """As text, spelt as `str` spells a datetime."""
        return [text and text.replace("T", " ") for text in self.read(np.empty(len(self.utc)))]

    def read(self, seconds: Any) -> list[Any]:
        """Fill `seconds`, and return the times as records show them."""
        return read_ticks(self.utc.view(np.int64), self.per_second, self.offsets, seconds)


def as_list(cells: Any) -> list[Any]:
    return cells if type(cells) is list else cells.tolist()


class _Columns(Mapping[str, Any]):
    """Converts a column only when it is asked for."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._names = {str(name): name for name in frame.columns}
        self._converted: dict[str, Any] = {}
        if len(self._names) < len(frame.columns):
            twice = Counter(map(str, frame.columns)).most_common(1)[0][0]
            raise ValueError(f"the frame has two columns named {twice!r}")

    def __getitem__(self, name: str) -> Any:
        if name not in self._converted:
            self._converted[name] = _cells(self._frame.get_column(self._names[name]))
        return self._converted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _cells(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    # With a null, whole numbers would become floats, and long identifiers would lose digits.
    if dtype.is_float() or (dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    if dtype == nw.Datetime:
        local = series.dt.replace_time_zone(None).to_numpy()
        if dtype.time_zone is None:
            return TimeColumn(local, None)
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return TimeColumn(utc, (local - utc).astype("m8[s]").view(np.int64))
    if dtype == nw.String and series.implementation.is_pyarrow():
        return series.to_numpy().tolist()  # several times quicker
    return series.to_list()


def read_frame(native: Any) -> tuple[Any, Table]:
    """The frame in narwhals' wrapping, and as a block."""
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(native, eager_only=True)
    except TypeError:
        raise TypeError(
            f"process takes a data frame in memory, not {type(native).__name__}; "
            "give single rows to step"
        ) from None
    return frame, Table(_Columns(frame), len(frame))


def write_frame(like: Any, columns: Mapping[str, Any]) -> Any:
    """A frame of that one's library, with its index. Arrays of objects hold text or None, and
    a NaN becomes the library's own null."""
    import narwhals.stable.v2 as nw

    library = nw.get_native_namespace(like)
    if like.implementation.is_pandas_like():
        index = like.to_native().index
        series = {
            name: library.Series(values, index, values.dtype, copy=False)
            for name, values in columns.items()
        }
        return library.DataFrame(series, copy=False)
    series = {}
    for name, values in columns.items():
        if values.dtype == object:
            series[name] = nw.new_series(name, values.tolist(), nw.String, backend=library)
        else:
            series[name] = nw.new_series(name, values, backend=library)
            if values.dtype == float:
                series[name] = series[name].fill_nan(None)
    return nw.from_dict(series, backend=library).to_native()
