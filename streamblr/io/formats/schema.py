"""Which columns a monitor reads, and how they are written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from .block import HIDDEN, Block, Cells, Table
from .names import matches


class Selection(NamedTuple):
    """The columns as the user named them. With `features=None` every numeric column is one."""

    target: str
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    key: Sequence[str] = ()
    time: Sequence[str] = ()
    time_format: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    needs_time: str | None = None  # the argument that does
    joined: bool = False  # a row's values may arrive apart
    drifting: Sequence[str] = ()  # coefficients that the model names, which columns must supply


class Schema(msgspec.Struct, frozen=True):
    """What the first rows showed. It is saved, so later rows are read the same way."""

    features: tuple[str, ...] | None = None
    is_text: dict[str, bool] = {}  # a feature that is not here has yet to show its kind
    decimal: str | None = None
    date_order: str | None = None
    digits: str | None = None  # what the bare numbers among its times are
    multipliers: tuple[str, ...] = ()  # columns in which K or B is a unit, since all cells have it


class Origin(NamedTuple):
    """What reading rows may ask of their source. The defaults suit rows given from Python."""

    live: bool = False  # has no end, so a limit skips rows, and they have times of arrival
    attended: bool = False  # someone can run it again with other flags, so doubts are errors
    look_ahead: Callable[[], Iterable[Block]] | None = None  # all rows, if they can be read twice
    notify: Callable[[str], None] | None = None
    by_topic: bool = False  # each device has a column of its own for the same quantity


class Spellings:
    """Finds the user's names among a source's, which may differ from row to row."""

    _MOST_REMEMBERED = 1024

    def __init__(self) -> None:
        self.usual: dict[str, str] = {}
        self._found: dict[tuple[str, ...], str | None] = {}

    def column(self, block: Block, name: str) -> Any:
        return block.column(self.usual.get(name, name), lambda row: self._locate(name, row, block))

    def _locate(self, name: str, cells: Cells, block: Block) -> str | None:
        if HIDDEN + name in cells and name not in self.usual:
            # A place in a tagged list means the tag that it had first, wherever that moves.
            self.usual[name] = cells[HIDDEN + name]
        if self.usual.get(name) in cells:
            return self.usual[name]
        if (question := (name, *cells)) not in self._found:
            if len(self._found) > self._MOST_REMEMBERED or len(question) > 1000:
                self._found.clear()
            found = matches(name, question[1:]) or counted(name, block)
            self._found[question] = found[0] if len(found) == 1 else None
        other = self._found[question]
        return None if other in self.usual.values() else other


def counted(name: str, block: Block) -> list[str]:
    """A number that is no column's name counts a table's columns from 1."""
    if isinstance(block, Table) and name.isascii() and name.isdigit() and int(name[:9]):
        return block.names()[int(name[:9]) - 1 :][:1]
    return []
