"""A batch of rows whose cells are still as the source spelt them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from ..._errors import CellError, Phrase
from ..._types import ABSENT, Array

Cells: TypeAlias = Mapping[str, Any]
# The column that holds a name, given the names that there are.
Locate: TypeAlias = Callable[[Cells], str | None]

MAX_COLUMNS = 20_000
# A block's columns stay in the processor's cache, and signals get their turn between blocks.
BLOCK_ROWS = 16_384
# Starts the name of a column that has none of its own, or of another name for a column.
HIDDEN = "\0"


class Problem(NamedTuple):
    """Why a row cannot be used. Problems are counted by kind."""

    kind: str
    detail: str = ""  # may be a `Phrase`

    @classmethod
    def of_cell(cls, error: CellError, subject: str, cell: str) -> Problem:
        detail = Phrase("{} ({})", cell, error.advice) if error.advice else cell
        return cls(f"{subject} {error}", detail)

    def reason(self) -> str:
        if isinstance(self.detail, Phrase):
            return Phrase("{}: {}", *self)
        return f"{self.kind}: {self.detail}" if self.detail else self.kind


class Label(str):
    """Text that its format declares to be text, even if it is all digits."""


class Placing(NamedTuple):
    """What the reader of finished files has found out about each row."""

    times: Array | None  # as in time/stamps.py, if the rows have times
    places: Array  # the times by which the rows were ordered, which no wrong stamp moves
    origins: Any  # its part and its line there
    describe: Callable[[int, int], str]  # an origin in words

    def taken(self, rows: Any) -> Placing:
        times = None if self.times is None else self.times[:, rows]
        return Placing(times, self.places[rows], self.origins[rows], self.describe)


def cut(cells: Any, rows: slice | list[int]) -> Any:
    if isinstance(rows, slice) or getattr(cells, "dtype", None) is not None:
        return cells[rows]
    return [cells[row] for row in rows]


class Block(ABC):
    """Rows from a file, a message or a frame. Columns are fetched only when they are needed."""

    size: int
    problems: dict[int, Problem]  # of the rows that could not be split into cells
    delimiter: str | None = None
    time_column: str | None = None  # for a format that has one of its own
    arrivals: Sequence[float] | None = None  # each row's time of arrival
    units: Mapping[str, str] = MappingProxyType({})  # by column, from a line below the names
    backlog = False  # the rows waited somewhere, so their arrivals say little
    placing: Placing | None = None

    @abstractmethod
    def names(self) -> list[str]:
        """Of the columns that any row has."""

    @abstractmethod
    def column(self, name: str, locate: Locate) -> Any:
        """A list or an array of cells. `locate` is asked wherever there is no such name."""

    @abstractmethod
    def row(self, index: int) -> Cells: ...

    @abstractmethod
    def _cut(self, rows: slice | list[int]) -> Block: ...

    def part(self, start: int, stop: int) -> Block:
        if start == 0 and stop >= self.size:
            return self
        part = self._like(slice(start, stop))
        part.problems = {i - start: why for i, why in self.problems.items() if start <= i < stop}
        return part

    def taken(self, rows: list[int]) -> Block:
        part, problems = self._like(rows), self.problems
        part.problems = {i: problems[row] for i, row in enumerate(rows) if row in problems}
        return part

    def _like(self, rows: slice | list[int]) -> Block:
        part = self._cut(rows)
        part.delimiter, part.time_column, part.units = self.delimiter, self.time_column, self.units
        part.arrivals, part.backlog = self.arrivals and cut(self.arrivals, rows), self.backlog
        part.placing = self.placing and self.placing.taken(rows)
        return part


class Table(Block):
    """Rows that all have the same columns."""

    def __init__(self, columns: Mapping[str, Any], size: int) -> None:
        self.columns, self.size, self.problems = columns, size, {}

    def names(self) -> list[str]:
        return list(self.columns)

    def column(self, name: str, locate: Locate) -> Any:
        found = name if name in self.columns else locate(self.columns)
        return [ABSENT] * self.size if found is None else self.columns[found]

    def row(self, index: int) -> Cells:
        return {name: self.columns[name][index] for name in self.columns}

    def _cut(self, rows: slice | list[int]) -> Block:
        if isinstance(rows, slice):
            return Table(_Sliced(self.columns, rows), len(range(self.size)[rows]))
        return Table({name: cut(cells, rows) for name, cells in self.columns.items()}, len(rows))


class _Sliced(Mapping[str, Any]):
    """Cuts a column only when it is asked for: a wide frame has many that never are."""

    def __init__(self, columns: Mapping[str, Any], rows: slice) -> None:
        self._columns, self._rows = columns, rows
        self._cut: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._cut:
            self._cut[name] = self._columns[name][self._rows]
        return self._cut[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Any:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class Messages(Block):
    """Rows that each name their own values."""

    has_bare_values = False

    def __init__(self, rows: list[Cells]) -> None:
        self.rows, self.size, self.problems = rows, len(rows), {}

    @classmethod
    def of(cls, parsed: Sequence[Cells | Problem]) -> Messages:
        block = cls([{} if isinstance(row, Problem) else row for row in parsed])
        block.problems = {i: row for i, row in enumerate(parsed) if isinstance(row, Problem)}
        return block

    def names(self) -> list[str]:
        return list({name: None for row in self.rows for name in row})

    def column(self, name: str, locate: Locate) -> Any:
        with suppress(KeyError):
            return list(map(itemgetter(name), self.rows))
        return [
            row[name] if name in row else ABSENT if (found := locate(row)) is None else row[found]
            for row in self.rows
        ]

    def row(self, index: int) -> Cells:
        return self.rows[index]

    def _cut(self, rows: slice | list[int]) -> Block:
        part = Messages(cut(self.rows, rows))
        part.has_bare_values = self.has_bare_values
        return part
