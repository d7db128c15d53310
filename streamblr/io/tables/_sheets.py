"""Reads a workbook from standard input, and writes its sheets' cells as a pickle.

It runs as a process of its own, since the library makes room for every cell between a sheet's
corners, and ends the process if there is none. Its argument is the most characters of text that
the cells may hold.
"""

import io
import pickle
import sys
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_MOST_BYTES, _MOST_CELLS = 4 << 30, 100_000_000


def read_sheets(content: bytes, most_characters: int) -> tuple[int, list[Any]]:
    """The characters in all cells; and each sheet's name, whether it shows, and its rows. There
    are no sheets if the characters are too many."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    characters, sheets = 0, []
    for facts in book.sheets_metadata:
        if facts.typ != SheetTypeEnum.WorkSheet:
            continue
        try:
            sheet = book.get_sheet_by_name(facts.name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(facts.name, load_merged_cells=False), []
        last_row, last_column = sheet.end or (0, 0)
        if (last_row + 1) * (last_column + 1) > _MOST_CELLS:
            raise ValueError(f"{facts.name} has more than {_MOST_CELLS:,} cells, the limit")
        rows = []
        for row in sheet.iter_rows() if sheet.height else ():
            characters += sum(len(cell) for cell in row if type(cell) is str)
            if characters > most_characters:
                return characters, []
            rows.append(row)
        _fill_merged(rows, merged, last_column)
        sheets.append((facts.name, facts.visible == SheetVisibleEnum.Visible, rows))
    return characters, sheets


def _fill_merged(rows: list[list[Any]], ranges: Any, last_column: int) -> None:
    """A merged cell holds for all its rows. Only a heading holds for all its columns."""
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows):
            continue
        skipped = last_column + 1 - len(rows[top])  # the empty columns at the sheet's left
        left, right = left - skipped, right - skipped
        if not 0 <= left < len(rows[top]):
            continue
        cell = rows[top][left]
        for row in rows[top : bottom + 1]:
            last = min(right, len(row) - 1) if type(cell) is str else left
            row[left : last + 1] = [cell] * (last + 1 - left)


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    try:
        answer = read_sheets(sys.stdin.buffer.read(), int(sys.argv[1]))
    except (CalamineError, ValueError, OSError) as error:
        print(error)
        sys.exit(1)
    pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
