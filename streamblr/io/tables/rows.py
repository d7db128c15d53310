"""Rows whose cells have their types, in arrays that can be cut, joined and compared."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._text import label
from ..._types import ABSENT, Array
from ...time.stamps import NANOSECONDS, SECONDS
from ..formats._cells import convert_each
from ..formats.block import HIDDEN
from ..formats.names import normal

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Rows:
    """A column is an array of floats or, if it has any text, of objects."""

    times: Array  # three numbers for each row, as in time/stamps.py
    columns: dict[str, Any]
    parts: Any  # each row's part, by its number
    lines: Any  # and its line there
    problems: Any  # why it cannot be used, or None
    are_messages: bool = False  # rows name their own values, so a cell may be `ABSENT`

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def seconds(self) -> Array:
        return self.times[SECONDS]  # type: ignore[no-any-return]

    @property
    def cells(self) -> int:
        """With its times and its other facts, which take as much room as five columns."""
        return len(self) * (len(self.columns) + 5)

    def taken(self, rows: Any) -> "Rows":
        return replace(
            self,
            times=self.times[:, rows],
            columns={name: cells[rows] for name, cells in self.columns.items()},
            parts=self.parts[rows],
            lines=self.lines[rows],
            problems=self.problems[rows],
        )

    def column(self, name: str) -> Any:
        """With gaps, if these rows lack it."""
        if name in self.columns:
            return self.columns[name]
        return (
            np.full(len(self), ABSENT, object) if self.are_messages else np.full(len(self), np.nan)
        )

    def digests(self, ignored: Collection[str] = ()) -> tuple[Any, Any]:
        """For each row, a number that goes by its time and its values; and how many values it has.

        The number does not go by their spelling, their order, their gaps or their digits past the
        seventh. States store sums of these, so the recipe is part of their format.
        """
        seconds, nanoseconds = np.where(
            np.isnan(self.seconds), 0, self.times[[SECONDS, NANOSECONDS]]
        )
        total = _mixed(seconds.view(np.uint64) + nanoseconds.astype(np.uint64))
        filled = np.zeros(len(self), np.uint16)
        for name, cells in self.columns.items():
            if name not in ignored and not name.startswith(HIDDEN):
                codes = _codes(cells)
                salt = np.uint64(_text_code(normal(name)) << 32)
                is_filled = codes != _GAP
                total += _mixed(codes | salt) * is_filled
                filled += is_filled
        return total, filled


def joined(pieces: Sequence[Rows]) -> Rows:
    """The pieces are emptied as it goes, to save memory."""
    if len(pieces) == 1:
        return pieces[0]
    columns = {}
    for name in list({name: None for piece in pieces for name in piece.columns}):
        columns[name] = np.concatenate([piece.column(name) for piece in pieces])
        for piece in pieces:
            piece.columns.pop(name, None)
    return Rows(
        np.concatenate([piece.times for piece in pieces], axis=1),
        columns,
        np.concatenate([piece.parts for piece in pieces]),
        np.concatenate([piece.lines for piece in pieces]),
        np.concatenate([piece.problems for piece in pieces]),
        any(piece.are_messages for piece in pieces),
    )


def _mixed(codes: Any) -> Any:
    codes = (codes ^ (codes >> np.uint64(32))) * _MIXER
    codes ^= codes >> np.uint64(29)
    codes *= _MIXER
    return codes ^ (codes >> np.uint64(32))


def _number_codes(values: Array) -> Any:
    with np.errstate(over="ignore"):
        short = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32)
    return short.view(np.uint32).astype(np.uint64)


_GAP = _number_codes(np.array([np.nan]))[0]


def _codes(cells: Any) -> Any:
    if cells.dtype != object:
        return _number_codes(cells)
    is_number = np.array([type(cell) is float for cell in cells.tolist()], bool)
    codes = np.empty(len(cells), np.uint64)
    codes[is_number] = _number_codes(cells[is_number].astype(float))
    codes[~is_number] = convert_each(cells[~is_number].tolist(), {}, _cell_code)
    return codes


def _cell_code(cell: Any) -> int:
    text = label(cell)
    return _text_code(text) if text else int(_GAP)


def _text_code(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
