"""JSON as rows: one object to a line, or objects over many lines, in an array or not."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, repeat
from typing import Any

import msgspec

from ..._json import loads
from ..sources.lines import FAULTS, MAX_LINE, TOO_LONG
from ._cells import is_flat
from .block import HIDDEN, MAX_COLUMNS, Cells, Messages, Problem
from .parser import Parsed

MAX_DEPTH = 16
# Fields that name the items of a list, as in [{"tag": "t", "v": 1}, {"tag": "h", "v": 50}].
TAGS = "tag", "name", "n", "key", "id", "sensor", "channel", "label", "metric", "type"

_TOO_DEEP = Problem("JSON too deep", f"more than {MAX_DEPTH} levels")
_TOO_WIDE = Problem(
    "JSON too wide", f"more than {MAX_COLUMNS:,} values, or {MAX_LINE:,} characters of names"
)
_NESTED = dict, list
_decode_object: Any = msgspec.json.Decoder(dict).decode
_BETWEEN = re.compile(r"[\s,\[\]]*+")


class _TooWide(Exception):
    pass


class _Flattening:
    """Gathers one message's values under dotted names, within the limits."""

    def __init__(self, tag: str | None) -> None:
        self.cells: dict[str, Any] = {}
        self._tags, self._characters, self._values = (tag, *TAGS) if tag else TAGS, 0, 0
        self._forced = tag

    def add(self, items: Iterable[tuple[Any, Any]], prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RecursionError
        for name, value in items:
            path = f"{prefix}{name}"
            self._characters += len(path)
            if self._characters > MAX_LINE or self._values > MAX_COLUMNS:
                raise _TooWide
            if isinstance(value, dict):
                self.add(value.items(), f"{path}.", depth + 1)
            elif not isinstance(value, list):
                self.cells[path] = value
                self._values += 1
            elif tag := self._tag_of(value):
                self._add_tagged(value, path, tag, depth + 1)
            else:
                self.add(enumerate(value), f"{path}.", depth + 1)

    def _tag_of(self, items: list[Any]) -> str | None:
        if items and all(isinstance(item, dict) for item in items):
            for tag in self._tags:
                kinds = (str, int) if tag == self._forced else (str,)
                names = [item[tag] for item in items if isinstance(item.get(tag), kinds)]
                if len(set(names)) == len(items):
                    return tag
        return None

    def _add_tagged(self, items: list[dict[str, Any]], path: str, tag: str, depth: int) -> None:
        """Other names lead to the same columns: by place, and by the tag alone."""
        for place, item in enumerate(items):
            prefix = f"{path}.{item[tag]}."
            self.add(item.items(), prefix, depth + 1)
            scalars = [name for name, value in item.items() if not isinstance(value, _NESTED)]
            others = {f"{path}.{place}.{name}": name for name in scalars}
            others |= {f"{item[tag]}.{name}": name for name in scalars}
            values = [name for name in scalars if name != tag]
            values = [name for name in values if not isinstance(item[name], str)] or values
            if len(values) == 1:
                others |= dict.fromkeys([prefix[:-1], str(item[tag])], values[0])
            self.cells |= {HIDDEN + other: prefix + name for other, name in others.items()}
            if not isinstance(item[tag], str):  # a number that names the item is no reading
                self.cells[prefix + tag] = f"#{item[tag]}"


def flatten(message: Any, tag: str | None = None) -> Cells | Problem:
    """Nested keys, and a list's tags or else its places, become dotted names."""
    if not isinstance(message, dict):
        return Problem("not a JSON object")
    if type(message) is dict and is_flat(message, MAX_COLUMNS):
        return message
    flattening = _Flattening(tag)
    try:
        flattening.add(message.items(), "", 1)
    except RecursionError:
        return _TOO_DEEP
    except _TooWide:
        return _TOO_WIDE
    return flattening.cells


def _invalid(error: Exception) -> Problem:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    return Problem("not valid JSON", str(error).partition(":")[0])


def parse_json(text: str, tag: str | None = None) -> list[Cells | Problem]:
    """An object is a row, and so is each item of an array."""
    try:
        message = loads(text)
    except (ValueError, RecursionError) as error:
        return [_invalid(error)]
    is_array = isinstance(message, list) and message and isinstance(message[0], dict)
    return [flatten(item, tag) for item in message] if is_array else [flatten(message, tag)]


def flat_objects(texts: Sequence[str | bytes]) -> list[Cells] | None:
    """All at once, if each text is one object with nothing nested."""
    try:
        rows = list(map(_decode_object, texts))
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
    return rows if all(map(is_flat, rows, repeat(MAX_COLUMNS))) else None


class DocumentParser:
    """Objects wherever their lines break. A bad one costs the lines up to the next object."""

    def __init__(self, tag: str | None) -> None:
        self._tag, self._decode = tag, json.JSONDecoder().raw_decode
        self._kept: list[str] = []
        self._indent = MAX_LINE  # of the objects that are rows

    def read(self, lines: list[str], first: int, last: bool) -> Iterator[Parsed]:
        first, lines = first - len(self._kept), self._kept + lines
        text, ends = "".join(lines), list(accumulate(map(len, lines)))
        rows: list[Cells | Problem] = []
        numbers, at, done = [], 0, len(lines)
        while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line = bisect_left(ends, at + 1)
            self._indent = min(self._indent, len(lines[line]) - len(lines[line].lstrip()))
            try:
                message, at = self._decode(text, at)
                rows.append(flatten(message, self._tag))
            except (ValueError, RecursionError) as error:
                is_long = len(text) - at > MAX_LINE
                if not last and not is_long and _is_unfinished(error, len(text)):
                    done = line
                    lines[line] = lines[line][at - ends[line] :].rjust(len(lines[line]))
                    break
                fault = FAULTS.get(lines[line], FAULTS[TOO_LONG] if is_long else None)
                rows.append(Problem(*fault) if fault else _invalid(error))
                starts = (k for k in range(line + 1, len(lines)) if self._starts_row(lines[k]))
                at = ends[next(starts, len(lines)) - 1]
            numbers.append(first + bisect_left(ends, at))
        self._kept = lines[done:]
        end = max([first + done - 1, *numbers[-1:]])
        yield Parsed(Messages.of(rows), numbers, end, (), {"format": "json-document"})

    def _starts_row(self, line: str) -> bool:
        return line[: self._indent + 1].lstrip() == "{"


def _is_unfinished(error: Exception, size: int) -> bool:
    is_json = isinstance(error, json.JSONDecodeError)
    return is_json and (error.pos >= size or error.msg.startswith("Unterminated"))  # type: ignore[attr-defined]
