"""What every format's parser offers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from .block import Block


class Parsed(NamedTuple):
    """The rows of some lines. Lines up to `end` that have no row are headings."""

    block: Block
    lines: Sequence[int]  # each row's last line
    end: int
    headings: Sequence[int]  # those that are not empty: titles, names, units and comments
    layout: dict[str, Any] | None  # from which a new parser carries on


class Parser(Protocol):
    def read(self, lines: list[str], first: int, last: bool) -> Iterator[Parsed]:
        """`first` numbers the first of the lines. Unless they are the `last`, the start of a
        row may be kept back."""
