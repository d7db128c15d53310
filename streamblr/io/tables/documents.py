"""The series in a JSON document, found by their shape.

A series is a list of records, a list of pairs or other rows, some lists of values side by side,
or an object whose keys are times. The text beside a series becomes columns of it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..._json import loads
from ..._text import label
from ...config.job import SourceConfig
from ..formats.block import BLOCK_ROWS, Cells, Label, Messages, Problem
from ..formats.delimited import is_datum
from ..formats.json_rows import MAX_DEPTH, flatten
from ..formats.parser import Parsed
from ..formats.time_columns import find_time, reads_as_times
from ..sources.lines import decoded
from .containers import File, LeftOut
from .parts import Part

SERIES = "series"  # the column that tells apart lists that have the same columns
_LARGEST_DOCUMENT = 1 << 28
_FEWEST_UNTIMED = 10  # a shorter list with no times is part of one message
_SAMPLE_ITEMS = 20
_NESTED = dict, list

Path = tuple[str, ...]


@dataclass
class DocumentSeries:
    path: Path  # the keys that lead to it
    rows: list[dict[str, Any]]
    beside: dict[str, Any]

    @property
    def columns(self) -> list[str]:
        records = (row for row in self.rows[:_SAMPLE_ITEMS] if isinstance(row, dict))
        return list({name: None for record in records for name in record})

    @property
    def name(self) -> str:
        return ".".join(self.path) or ", ".join(self.columns)

    @cached_property
    def has_times(self) -> bool:
        return _has_times(self.rows)


class DocumentPart(Part):
    counts = "item"

    def __init__(self, file: File, name: str | None, rows: list[Cells | Problem]) -> None:
        super().__init__(file, name)
        self._rows = rows

    def _parse(self) -> Iterator[Parsed]:
        for start in range(0, len(self._rows), BLOCK_ROWS):
            block = Messages.of(self._rows[start : start + BLOCK_ROWS])
            end = start + block.size
            self.progress = end / len(self._rows)
            yield Parsed(block, range(start + 1, end + 1), end, (), None)


def series_of(file: File, config: SourceConfig, left_out: LeftOut) -> list[Part]:
    """None of them if the file is no document, but JSON that is read as a stream of rows."""
    document = _document(file, config.encoding)
    with suppress(RecursionError):
        found = list(_walk(document, (), {}, {}))
        if any(map(_is_long_or_timed, found)):
            for series in (series for series in found if not _is_long_or_timed(series)):
                left_out.add(f"{series.name} in {file.name}", "a short list with no times")
            return _as_parts(list(filter(_is_long_or_timed, found)), file, config.tag)
    return []


def _document(file: File, encoding: str | None) -> Any:
    if not re.match(r"\s*(\{|\[\s*[\[{])", decoded(file.head, encoding)):
        return None
    content = bytearray()
    with closing(file.chunks()) as chunks:  # type: ignore[type-var]
        for chunk in chunks:
            is_first = not content
            content += chunk
            if len(content) > _LARGEST_DOCUMENT or (
                is_first and _is_rows(decoded(chunk, encoding))
            ):
                return None
    text = decoded(content, encoding)
    with suppress(ValueError, RecursionError):
        return loads(text)
    with suppress(ValueError, RecursionError):  # a document to each line, as an API's pages
        return [loads(line) for line in text.split("\n") if line.strip()]
    return None


def _is_rows(start: str) -> bool:
    """Whether the text starts with a whole object that holds no series."""
    with suppress(ValueError, RecursionError):
        first, _ = json.JSONDecoder().raw_decode(start.lstrip().removeprefix("[").lstrip())
        return isinstance(first, dict) and not _holds_series(first)
    return False


def _holds_series(record: dict[str, Any]) -> bool:
    """A record with a time of its own is a row, even if it has a long list, such as a spectrum."""
    found = list(_walk(record, (), {}, {}))
    if any(series.has_times for series in found):
        return True
    return any(map(_is_long_or_timed, found)) and not _has_times([_scalars(record)])


def _is_long_or_timed(series: DocumentSeries) -> bool:
    is_table = len(series.rows) >= _FEWEST_UNTIMED and len(series.columns) > 1
    return is_table or series.has_times


def _has_times(rows: list[dict[str, Any]]) -> bool:
    """Times of day count, for their date may stand beside the list."""
    block = Messages.of([flatten(row) for row in rows[:_SAMPLE_ITEMS]])
    cells = [cell for cell in block.row(0).values() if isinstance(cell, str)]
    return bool(find_time(block)) or any(re.fullmatch(r"\d\d?:\d\d(:\d\d)?", c) for c in cells)


def _walk(
    value: Any, path: Path, beside: dict[str, Any], axes: dict[str, Any]
) -> Iterator[DocumentSeries]:
    """`axes` are lists of times further out, which lists of values in here may share."""
    if len(path) > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        yield from _of_object(value, path, beside, axes)
    elif isinstance(value, list):
        yield from _of_list([item for item in value if item is not None], path, beside, axes)


def _of_list(
    items: list[Any], path: Path, beside: dict[str, Any], axes: dict[str, Any]
) -> Iterator[DocumentSeries]:
    if not items:
        return
    if _are_rows(items):
        yield DocumentSeries(path, _named_rows(items, None), beside)
        return
    records = [item for item in items[:_SAMPLE_ITEMS] if isinstance(item, dict)]
    nested = [item for item in records if any(isinstance(v, _NESTED) for v in item.values())]
    has_series = any(map(_holds_series, nested)) or any(_uses(axes, item) for item in nested)
    if records and not has_series:
        yield DocumentSeries(path, *_without_heading(items, beside))
    else:
        for item in items:
            yield from _walk(item, path, beside, axes)


def _without_heading(
    records: list[Any], beside: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """What only the first record has describes them all, as a sensor's name may."""
    first, *rest = records
    if len(rest) < 2 or not all(isinstance(record, dict) for record in records):
        return records, beside
    usual = {name for record in rest for name in record}
    heading = {n: v for n, v in first.items() if n not in usual and isinstance(v, str | dict)}
    first = {name: value for name, value in first.items() if name not in heading}
    return [first, *rest], beside | _scalars(heading)


def _uses(axes: dict[str, Any], record: dict[str, Any]) -> bool:
    lengths = {len(times) for times in axes.values()}
    return any(_are_values(value) and len(value) in lengths for value in record.values())


def _of_object(
    fields: dict[str, Any], path: Path, beside: dict[str, Any], axes: dict[str, Any]
) -> Iterator[DocumentSeries]:
    if rows := _keyed_rows(fields):
        yield DocumentSeries(path, rows, beside)
        return
    beside = beside | _scalars(fields)
    lists = {name: value for name, value in fields.items() if _are_values(value)}
    others = {name: value for name, value in fields.items() if name not in lists}
    for name, value in others.items():
        if isinstance(value, list) and value and _are_rows(value):
            names = _take_names(lists, len(value[0]))
            rows = _named_rows(value, names)
            for column in [column for column, cells in lists.items() if len(cells) == len(rows)]:
                rows = [
                    {column: cell} | row for cell, row in zip(lists.pop(column), rows, strict=True)
                ]
            yield DocumentSeries((*path, name), rows, beside)
            others[name] = None
    yield from _columns_by_key(others, path, beside)
    times = {name: cells for name, cells in lists.items() if reads_as_times(cells[:_SAMPLE_ITEMS])}
    inner = [
        series
        for name, value in others.items()
        for series in _walk(value, (*path, name), beside, times or axes)
    ]
    for length in dict.fromkeys(map(len, lists.values())):
        columns = {name: cells for name, cells in lists.items() if len(cells) == length}
        if columns.keys() <= times.keys() and any(times.keys() <= s.rows[0].keys() for s in inner):
            continue  # the series further in have taken these times
        shared = {name: cells for name, cells in axes.items() if len(cells) == length}
        columns = columns if columns.keys() & times.keys() else shared | columns
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        yield DocumentSeries(path, rows, beside)
    yield from inner


def _are_values(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and not any(isinstance(v, _NESTED) for v in value)
    )


def _are_rows(items: list[Any]) -> bool:
    return all(map(_are_values, items))


def _take_names(lists: dict[str, list[Any]], width: int) -> list[str] | None:
    """A list of texts that is as long as the rows beside it are wide names their columns."""
    for name, cells in lists.items():
        if len(cells) == width and _are_names(cells):
            return lists.pop(name)
    return None


def _are_names(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and not is_datum(cell) for cell in cells)


def _named_rows(rows: list[list[Any]], names: list[str] | None) -> list[dict[str, Any]]:
    if not names and len(rows) > 1 and _are_names(rows[0]):
        names, rows = rows[0], rows[1:]
    if (
        not names
        and len(rows) < len(rows[0])
        and any(reads_as_times(row[:_SAMPLE_ITEMS]) for row in rows)
    ):
        rows = list(map(list, zip(*rows, strict=False)))  # they are columns
    names = names or []
    width = max(map(len, rows))
    if not names:
        columns = list(zip(*rows[:_SAMPLE_ITEMS], strict=False))
        time = next((k for k, cells in enumerate(columns) if reads_as_times(cells)), None)
        if time is not None and width == 2:
            names = ["time" if k == time else "value" for k in range(width)]
        elif time is not None:
            names = [*(f"column {k + 1}" for k in range(time)), "time"]
    names = [*names, *(f"column {k + 1}" for k in range(len(names), width))]
    return [dict(zip(names, row, strict=False)) for row in rows]


def _is_keyed(value: Any) -> bool:
    """Whether it is an object whose keys are times or row numbers."""
    return isinstance(value, dict) and len(value) > 1 and all(map(is_datum, value))


def _key_column(fields: dict[str, Any]) -> str:
    return "time" if reads_as_times(list(fields)[:_SAMPLE_ITEMS]) else "index"


def _keyed_rows(fields: dict[str, Any]) -> list[dict[str, Any]]:
    if not _is_keyed(fields):
        return []
    column, values = _key_column(fields), list(fields.values())
    if _are_values(values):
        return [{column: key, "value": value} for key, value in fields.items()]
    if _are_rows(values) and column == "time":
        return _named_rows([[key, *value] for key, value in fields.items()], None)
    if all(isinstance(value, dict) for value in values) and not _holds_series(values[0]):
        return [{column: key} | value for key, value in fields.items()]
    return []


def _columns_by_key(
    fields: dict[str, Any], path: Path, beside: dict[str, Any]
) -> Iterator[DocumentSeries]:
    """Objects that map the same keys to values are a table's columns. They leave `fields`."""
    keyed = {n: v for n, v in fields.items() if _is_keyed(v) and _are_values(list(v.values()))}
    first: dict[str, Any] = next(iter(keyed.values()), {})
    columns = {name: cells for name, cells in keyed.items() if cells.keys() == first.keys()}
    if len(columns) > 1:
        fields.update(dict.fromkeys(columns))
        column = _key_column(first)
        rows = [{column: key} | {n: cells[key] for n, cells in columns.items()} for key in first]
        yield DocumentSeries(path, rows, beside)


def _scalars(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With those of any object in it that has no long list."""
    found = {}
    for name, value in fields.items():
        if not isinstance(value, _NESTED):
            found[prefix + name] = value
        elif isinstance(value, dict) and not _is_keyed(value) and not _has_long_list(value):
            found |= _scalars(value, f"{prefix}{name}.")
    return found


def _has_long_list(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_keyed(value) or any(map(_has_long_list, value.values()))
    return isinstance(value, list) and (len(value) > 2 or any(map(_has_long_list, value)))


def _as_parts(found: list[DocumentSeries], file: File, tag: str | None) -> list[Part]:
    """Series with the same columns make one part."""
    alike = defaultdict(list)
    for series in found:
        alike[frozenset(series.columns)].append(series)
    parts: list[Part] = []
    for group in alike.values():
        rows = [
            flatten(labels | row if isinstance(row, dict) else row, tag)
            for series, labels in zip(group, _labels(group), strict=True)
            for row in series.rows
        ]
        parts.append(DocumentPart(file, group[0].name if len(alike) > 1 else None, rows))
    return parts


def _labels(group: list[DocumentSeries]) -> list[dict[str, Label]]:
    """For each series: the texts beside it, and any number or key that tells it from the others."""
    values = defaultdict(set)
    for series in group:
        for name, value in series.beside.items():
            values[name].add(value)
    taken = set(group[0].columns)
    labels = [
        {
            f"outer.{name}" if name in taken else name: Label(label(value))
            for name, value in series.beside.items()
            if isinstance(value, str) or len(values[name]) > 1
        }
        for series in group
    ]
    paths = [series.path for series in group]
    if len(set(paths)) > 1:
        shared = set.intersection(*map(set, paths))
        for found, path in zip(labels, paths, strict=True):
            found[SERIES] = Label(".".join([key for key in path if key not in shared] or path))
    return labels
