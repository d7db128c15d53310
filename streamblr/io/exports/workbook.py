"""`python workbook.py WORKBOOK FOLDER` writes each sheet as CSV, and prints their names.

It runs as a process of its own, since the reader makes room for every cell between a sheet's
corners, and ends the process if there is none.
"""

import csv
import json
import sys
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

_MOST_BYTES, _MOST_CELLS = 4 << 30, 100_000_000


def write_sheets(path: Path, folder: Path) -> list[str]:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    for k, name in enumerate(book.sheet_names):
        sheet = book.get_sheet_by_index(k)
        if sheet.width * sheet.height > _MOST_CELLS:
            raise ValueError(f"{name} has more than {_MOST_CELLS:,} cells, the limit")
        with (folder / str(k)).open("w", encoding="utf-8-sig", newline="") as out:
            rows = sheet.iter_rows() if sheet.height else ()
            csv.writer(out).writerows(row for row in rows if row.count("") < len(row))
    return book.sheet_names


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    try:
        print(json.dumps(write_sheets(*map(Path, sys.argv[1:]))))
    except (CalamineError, ValueError, OSError) as error:
        print(error)
        sys.exit(1)
