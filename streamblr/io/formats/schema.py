"""What reading rows needs to know of their source, and finding the user's columns in them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .block import HIDDEN, Block, Cells, Table
from .names import matches


class SourceTraits(NamedTuple):
    """The defaults suit rows that are given from Python."""

    live: bool = False  # has no end, so a limit skips rows, and they have times of arrival
    attended: bool = False  # it can be run again with other options, so doubts are errors
    look_ahead: Callable[[], Iterable[Block]] | None = None  # all rows, if they can be read twice
    by_topic: bool = False  # each device has a column of its own for the same quantity
    since: float = 0.0  # when it was first listened to
    time: tuple[str, ...] = ()  # the columns that it has found to give its times
    date_order: str | None = None  # in which it has read them

    @property
    def is_finished_file(self) -> bool:
        return bool(self.look_ahead) and not self.live


class Spellings:
    """Finds the user's names among a source's, which may differ from row to row."""

    _MOST_REMEMBERED = 1024

    def __init__(self) -> None:
        self.usual: dict[str, str] = {}
        self._found: dict[tuple[str, ...], str | None] = {}

    def column(self, block: Block, name: str) -> Any:
        return block.column(self.usual.get(name, name), lambda row: self._locate(name, row, block))

    def find(self, table: Table, name: str) -> str | None:
        """The table's name for the column."""
        usual = self.usual.get(name, name)
        return usual if usual in table.columns else self._locate(name, table.columns, table)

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
