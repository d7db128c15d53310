"""A workbook's sheets as parts, with the types that their cells have."""

import pickle
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..._errors import OptionError, Phrase
from ..._text import label
from ...config.job import SourceConfig
from ..formats.block import BLOCK_ROWS, Table
from ..formats.header import NoHeader
from ..formats.names import listed, matches, normal, visible
from ..formats.parser import Parsed
from ..formats.reader import FormatReader
from ..formats.time_columns import find_time
from ..sources.base import Lines, Stream
from .containers import File, LeftOut
from .parts import Part

_SHOWN_CHARACTERS, _MOST_TABLES = 1000, 50


class Sheet(Part):
    """Titles, names, units and totals are told from rows by how the sheet looks, as they are in
    a text. The rows then get the sheet's own cells."""

    def __init__(
        self,
        file: File,
        name: str,
        rows: list[list[Any]],
        config: SourceConfig,
        anchors: Sequence[str],
    ) -> None:
        super().__init__(file, name)
        self._rows, self._anchors = rows, anchors
        self._config = replace(config, format="csv", delimiter="\t")
        self.cells = sum(map(len, rows))

    def _parse(self) -> Iterator[Parsed]:
        reader, stream = FormatReader(self._config, self._anchors, False), Stream()
        for start in range(0, len(self._rows), BLOCK_ROWS):
            rows = self._rows[start : start + BLOCK_ROWS]
            self.progress = (start + len(rows)) / len(self._rows)
            lines = Lines(stream, start + 1, list(map(_shown, rows)), self.progress == 1)
            for parsed in reader.read(lines._replace(may_wait=False)):
                yield self._typed(parsed) if parsed.block.size else parsed

    def tables(self) -> list[Part]:
        """Those that stand side by side, each with its own time and an empty column between them.
        Most sheets are one."""
        is_filled = [any(cell != "" for cell in cells) for cells in zip(*self._rows, strict=True)]
        spans = [
            list(span)
            for filled, span in groupby(range(len(is_filled)), is_filled.__getitem__)
            if filled
        ]
        if not 1 < len(spans) <= _MOST_TABLES:
            return [self]
        tables = []
        for number, span in enumerate(spans, 1):
            rows = [row[span[0] : span[-1] + 1] for row in self._rows]
            tables.append(
                Sheet(self.file, f"{self.stem}, table {number}", rows, self._config, self._anchors)
            )
        timed = [
            table for table in tables if _names(table) and table.sample and find_time(table.sample)
        ]
        return [*tables] if len(timed) > 1 else [self]

    def _typed(self, parsed: Parsed) -> Parsed:
        shown = parsed.block
        columns = zip(*(self._rows[line - 1] for line in parsed.lines), strict=True)
        table = Table(dict(zip(shown.names(), map(list, columns), strict=False)), shown.size)
        table.problems, table.units = shown.problems, shown.units
        return parsed._replace(block=table)


def _shown(row: list[Any]) -> str:
    return "\t".join(_quoted(cell) if type(cell) is str else label(cell) for cell in row)


def _quoted(text: str) -> str:
    text = " ".join(text[:_SHOWN_CHARACTERS].split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def sheets_of(
    file: File, config: SourceConfig, anchors: Sequence[str], left_out: LeftOut
) -> list[Part]:
    """The largest table that shows, with any that have its columns, or some more or fewer."""
    found = _read(file)
    sheets = {name: Sheet(file, name, rows, config, anchors) for name, _, rows in found}
    if config.sheet:
        if config.sheet not in sheets:
            raise OptionError("sheet", f"is not in {file.name}, which has {listed(sheets)}")
        return sheets[config.sheet].tables()
    columns = {}
    for name, shows, rows in found:
        if not rows:
            left_out.add(sheets[name].name, "empty")
        elif not shows:
            left_out.add(sheets[name].name, Phrase("hidden; choose with {sheet}"))
        else:
            columns[sheets[name]] = _names(sheets[name])

    def merit(sheet: Sheet) -> tuple[bool, bool, int]:
        return bool(matches(anchors[0], sorted(columns[sheet]))), bool(columns[sheet]), sheet.cells

    if not columns:
        return []
    wanted = set(map(normal, columns[max(columns, key=merit)]))
    chosen: list[Part] = []
    for sheet, names in columns.items():
        spelt = set(map(normal, names))
        if spelt == wanted or (len(spelt & wanted) > 1 and (spelt < wanted or spelt > wanted)):
            chosen += sheet.tables()
        else:
            left_out.add(sheet.name, Phrase("a sheet with other columns; choose with {sheet}"))
    return chosen


def _names(sheet: Sheet) -> set[str]:
    try:
        return set(visible(sheet.sample.names() if sheet.sample else ()))
    except NoHeader:
        return set()


def _read(file: File) -> list[tuple[str, bool, list[list[Any]]]]:
    script = Path(__file__).with_name("_sheets.py")
    command = [sys.executable, "-P", str(script), str(file.allowance.available_to(file.name))]
    done = subprocess.run(command, input=b"".join(file.chunks()), capture_output=True)
    if done.returncode:
        why = done.stdout.decode(errors="replace").strip() or "it is damaged"
        if re.search(rb"MemoryError|memory allocation|capacity overflow", done.stderr):
            why = "it needs more memory than the limit, which is 4 GB"
        raise ValueError(f"the workbook {file.name} cannot be read: {why}")
    characters, sheets = pickle.loads(done.stdout)
    file.allowance.use(file.name, characters)
    return list(sheets)
