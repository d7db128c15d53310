"""Data frames as blocks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._types import Array
from ...regression.arrays import is_frame, is_pandas
from ...time._moments import read_ticks
from ...time.given import dates_of
from ...time.stamps import UNIX_UNITS, show_times
from ...time.zones import name_of, zone_of
from .block import Table
from .names import matches


class TimeColumn:
    """Typed times, which need no parsing. `offsets` are those of their zone, in seconds."""

    def __init__(self, utc: Any, offsets: Any, zone: str | None = None) -> None:
        self.utc, self.offsets, self.zone = utc, offsets, zone

    @property
    def dtype(self) -> Any:
        return self.utc.dtype

    def __len__(self) -> int:
        return len(self.utc)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice | list):
            return self.utc[rows]
        offsets = None if self.offsets is None else self.offsets[rows]
        return TimeColumn(self.utc[rows], offsets, self.zone)

    def tolist(self) -> list[Any]:
        """As text, spelt as `str` spells a datetime."""
        self.read(times := np.empty((3, len(self.utc))))
        return [text and text.replace("T", " ") for text in show_times(times)]

    def read(self, times: Array) -> list[int]:
        """Fill `times`. Returns the places that have none."""
        per_second = UNIX_UNITS[np.datetime_data(self.utc.dtype)[0]]
        return read_ticks(self.utc.view(np.int64), per_second, self.offsets, times)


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
        return TimeColumn(utc, (local - utc).astype("m8[s]").view(np.int64), dtype.time_zone)
    if dtype == nw.String and series.implementation.is_pyarrow():
        return series.to_numpy().tolist()  # several times quicker
    return series.to_list()


def read_frame(native: Any) -> tuple[Any, Table]:
    """The frame in narwhals' wrapping, and as a block."""
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(_with_named_zones(native), eager_only=True)
    except TypeError:
        raise TypeError(
            f"process takes a data frame in memory, not {type(native).__name__}; "
            "give single rows to step"
        ) from None
    return frame, Table(_Columns(frame), len(frame))


def _with_named_zones(frame: Any) -> Any:
    """narwhals does not know a pandas column whose zone is dateutil's."""
    for name, dtype in frame.dtypes.items() if is_pandas(frame) and is_frame(frame) else ():
        if type(getattr(dtype, "tz", None)).__module__.startswith("dateutil"):
            frame = frame.copy(deep=False)
            frame[name] = frame[name].dt.tz_convert(zone_of(name_of(dtype.tz) or "UTC"))
    return frame


def with_index(frame: Any, time: Sequence[str], known: str | None) -> tuple[Any, str | None]:
    """A pandas frame whose index gives its times, with those as a column too; and that column's
    name. `time` are the columns that the user named, and `known` the name that an index had."""
    if (dates := dates_of(frame)) is None or not hasattr(frame, "columns"):
        return frame, None
    index_name, names = (
        dates.name if isinstance(dates.name, str) else None,
        list(map(str, frame.columns)),
    )
    if time:
        # Beside another column of dates, a name that is neither's is a slip.
        is_meant = (
            matches(time[0], [index_name])
            if index_name
            else all(d.kind != "M" for d in frame.dtypes)
        )
        if len(time) > 1 or time[0].isdigit() or matches(time[0], names) or not is_meant:
            return frame, None
    if not time and index_name in names and known in (index_name, None):
        return frame, index_name
    wanted = [*time, known, index_name, "time", "index"]
    name = next((name for name in wanted if name and name not in names), None)
    dates = dates.to_timestamp() if hasattr(dates, "to_timestamp") else dates
    return (frame.assign(**{name: dates}) if name else frame), name
