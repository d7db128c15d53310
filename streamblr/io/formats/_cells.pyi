from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...time._moments import PlainReader

_Array = NDArray[np.float64]
_T = TypeVar("_T")

class Grid:
    def __init__(self, width: int) -> None: ...
    def split(
        self, lines: list[str], start: int, delimiter: str, least: int, target: int, labelled: bool
    ) -> int: ...
    def append(self, cells: list[str]) -> None: ...
    def columns(self) -> list[GridColumn]: ...

class GridColumn:
    def __len__(self) -> int: ...
    def __getitem__(self, rows: int | slice) -> Any: ...
    def tolist(self) -> list[str]: ...

class RowReader:
    readings: Any
    def __init__(
        self,
        readings: Any,
        rows: list[Any],
        names: list[str | None],
        key_names: tuple[str, ...],
        time: str | None,
        known: tuple[dict[Any, Any], ...],
        times: PlainReader,
        comma: bool,
        first_time: int,
        most_columns: int,
        settled: set[str] | None,
        late: int,
    ) -> None: ...
    def read(self, row: Any) -> bool: ...

def is_flat(cells: dict[Any, Any], most: int) -> bool: ...
def convert_each(
    cells: list[Any] | GridColumn, known: dict[Any, _T], convert: Callable[[Any], _T]
) -> list[_T]: ...
def read_numbers(cells: list[Any] | GridColumn, values: _Array, comma: bool) -> list[int]: ...
def read_named_numbers(
    rows: list[Any], names: list[str | None], values: _Array, comma: bool
) -> bool: ...
def read_times(column: GridColumn, times: _Array, reader: PlainReader) -> list[int]: ...
