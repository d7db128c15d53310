"""A Parquet file as a part. Its columns become arrays, with no text made for a number or a time."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._errors import require
from ...time.stamps import UNIX_UNITS
from ...time.zones import offsets_at
from ..formats.block import BLOCK_ROWS, HIDDEN, MAX_COLUMNS, Table
from ..formats.frames import TimeColumn
from ..formats.parser import Parsed
from .containers import File, LeftOut
from .parts import Part

_BLOCK_CELLS = 2_000_000
_NUMBERED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


class ParquetPart(Part):
    """Text is read as dictionaries, so that rows with the same text share it."""

    def __init__(self, file: File, left_out: LeftOut) -> None:
        super().__init__(file)
        self._arrow, self._parquet = (
            require("pyarrow", "parquet"),
            require("pyarrow.parquet", "parquet"),
        )
        self._left_out = left_out

    def _parse(self) -> Iterator[Parsed]:
        try:
            with self.file.seekable() as stream:
                yield from self._batches(stream)
        except MemoryError:
            raise ValueError(f"{self.name} needs more memory than the limit") from None
        except (self._arrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise ValueError(f"{self.name} is damaged Parquet: {error}") from None

    def _batches(self, stream: Any) -> Iterator[Parsed]:
        facts = self._parquet.read_metadata(stream)
        if facts.num_columns > MAX_COLUMNS:
            raise ValueError(f"{self.name} has more than {MAX_COLUMNS:,} columns, the limit")
        groups = [facts.row_group(k) for k in range(facts.num_row_groups)]
        size = facts.num_rows * facts.num_columns  # a cell takes a byte, at the least
        self.file.allowance.use(self.name, max(size, sum(g.total_byte_size for g in groups)))
        leaves = [facts.schema.column(k) for k in range(facts.num_columns)]
        flat = [k for k, leaf in enumerate(leaves) if not leaf.max_repetition_level]
        for leaf in (leaf for leaf in leaves if leaf.max_repetition_level):
            self._leave_out(re.split(r"\.(list|key_value|array|bag)\b", leaf.path)[0])
        texts = [k for k in flat if leaves[k].physical_type == "BYTE_ARRAY"]
        texts = [k for k in texts if all(group.column(k).has_dictionary_page for group in groups)]
        opened = self._parquet.ParquetFile(
            stream, metadata=facts, read_dictionary=texts, pre_buffer=False, buffer_size=1 << 16
        )
        rows, done = min(BLOCK_ROWS, _BLOCK_CELLS // max(len(flat), 1)), 0
        paths = [leaves[k].path for k in flat]
        for batch in opened.iter_batches(rows, columns=paths, use_threads=False) if flat else ():
            columns = {}
            for name, column in self._leaves(batch.schema.names, batch.columns):
                cells = self._cells(column)
                if isinstance(cells, list):
                    size += sum(len(cell) for cell in cells if type(cell) is str)
                    self.file.allowance.use(self.name, size)
                if cells is None:
                    self._leave_out(name)
                elif _NUMBERED_INDEX.fullmatch(name) and isinstance(cells, np.ndarray):
                    columns[HIDDEN + name] = cells
                else:
                    columns[name] = cells
            lines = range(done + 1, done + 1 + len(batch))
            done += len(batch)
            self.progress = done / max(facts.num_rows, done, 1)
            yield Parsed(Table(columns, len(batch)), lines, done, (), None)

    def _leave_out(self, column: str) -> None:
        self._left_out.add(column, "a column of lists or of bytes")

    def _leaves(self, names: list[str], columns: list[Any]) -> Iterator[tuple[str, Any]]:
        """A struct's fields get dotted names, as JSON's nested keys do."""
        for name, column in zip(names, columns, strict=True):
            if self._arrow.types.is_struct(column.type):
                inner = [f"{name}.{field.name}" for field in column.type]
                yield from self._leaves(inner, column.flatten())
            else:
                yield name, column

    def _cells(self, column: Any) -> Any:
        """None for a type that holds no readings."""
        arrow, types, kind = self._arrow, self._arrow.types, column.type
        if types.is_dictionary(kind):
            values, places = self._used_values(column)
            has_bytes = any(isinstance(value, bytes) for value in values)
            return None if has_bytes else np.fromiter(values, object)[places].tolist()
        if types.is_date(kind):
            return self._cells(column.cast(arrow.timestamp("ms")))
        if types.is_timestamp(kind):
            return _times(
                _as_array(column, f"M8[{kind.unit}]", np.datetime64("NaT", kind.unit)), kind.tz
            )
        if types.is_duration(kind):
            return _as_array(
                column, "m8[" + kind.unit + "]", np.timedelta64("NaT", kind.unit)
            ) / np.timedelta64(1, "s")
        if types.is_float32(kind) or types.is_decimal(kind):  # 20.1 must not become 20.100000381
            return self._cells(column.cast(arrow.string()).cast(arrow.float64()))
        if types.is_floating(kind):
            return _as_array(column, f"f{kind.bit_width // 8}", np.nan)
        if types.is_integer(kind) and not column.null_count:
            letter = "i" if types.is_signed_integer(kind) else "u"
            return _as_array(column, f"{letter}{kind.bit_width // 8}", 0)
        cells = column.to_pylist()
        return None if any(isinstance(cell, bytes | list | dict) for cell in cells) else cells

    @staticmethod
    def _used_values(column: Any) -> tuple[list[Any], Any]:
        """Of a dictionary: the values that this batch has, and each row's place among them."""
        indices = _as_array(column.indices, f"i{column.indices.type.bit_width // 8}", -1)
        used, places = np.unique(indices, return_inverse=True)
        dictionary = column.dictionary
        return [dictionary[k].as_py() if k >= 0 else None for k in used.tolist()], places


def _as_array(column: Any, dtype: str, null: Any) -> Any:
    """From its buffers, since the library's own conversion takes long to import pandas."""
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype, rows.stop)[rows]
    if not column.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(is_valid, values, null)


def _times(utc: Any, zone: str | None) -> TimeColumn:
    if zone is None:
        return TimeColumn(utc, None)
    seconds = (
        np.where(np.isnat(utc), 0, utc.view(np.int64)) / UNIX_UNITS[np.datetime_data(utc.dtype)[0]]
    )
    if fixed := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone):
        offset = int(f"{fixed[1]}1") * (3600 * int(fixed[2]) + 60 * int(fixed[3]))
        return TimeColumn(utc, np.full(len(utc), offset, np.int64))
    try:
        return TimeColumn(utc, offsets_at(seconds, zone).astype(np.int64))
    except (LookupError, ValueError):  # the instants are right in any zone
        return TimeColumn(utc, np.zeros(len(utc), np.int64))
