"""Records as JSON Lines or CSV, and reading them back."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..._text import printable
from ..records import FullRecord, Record, machine_record

_JSON = msgspec.json.Encoder()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        text = printable(value)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return str(value).lower() if isinstance(value, bool) else value


def csv_lines(rows: Any) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return buffer.getvalue().encode()


def csv_header(kind: type[Record]) -> bytes:
    return csv_lines([kind.__struct_encode_fields__])


def encode(records: list[Record], as_csv: bool = False) -> bytes:
    if as_csv:
        return csv_lines(map(msgspec.structs.astuple, records))
    return _JSON.encode_lines(records)


def decode(line: bytes, as_csv: bool) -> Record:
    """Raises ValueError for a line that is no record. Only the fields that all have are read."""
    try:
        if not as_csv:
            return msgspec.json.decode(line, type=Record)
        cells = next(csv.reader([line.decode(errors="replace")]))
        names = Record.__struct_fields__
        return _from_cells(dict(zip(names, cells[: len(names)], strict=True)))
    except (msgspec.MsgspecError, csv.Error) as error:
        raise ValueError(error) from None


def _from_cells(row: dict[str, str], kind: type[Record] = Record) -> Record:
    cells = {name: text.removeprefix("'") or None for name, text in row.items()}
    return msgspec.convert(cells, kind, strict=False)


def _kind_with(names: Iterable[str]) -> Any:
    sensors = tuple(name.removeprefix("y_") for name in names if name.startswith("y_"))
    return machine_record(sensors, True) if sensors else FullRecord


def read_records(path: Path) -> Iterator[Any]:
    """With every field that a record may have."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        number = 0
        try:
            if file.read(1) == "{":
                file.seek(0)
                kind = None
                for number, line in enumerate(file, 1):  # noqa: B007
                    if line.strip() and (line.endswith("\n") or line.endswith("}")):
                        kind = kind or _kind_with(msgspec.json.decode(line))
                        yield msgspec.json.decode(line, type=kind)
                return
            file.seek(0)
            kind = _kind_with((rows := csv.DictReader(file)).fieldnames or ())
            for number, row in enumerate(rows, 2):  # noqa: B007
                yield _from_cells(row, kind)
        except (msgspec.MsgspecError, AttributeError, csv.Error) as error:
            raise ValueError(
                f"{path}, line {number}, is not a record from 'streamblr run': {error}"
            ) from None
