"""Formats in which each line names its own values: JSON, name:value pairs, line protocol."""

from __future__ import annotations

import json
import re
from typing import Any

from .._reading import Problem
from .base import Cells
from .cells import Label

MAX_DEPTH = 16
_TOO_DEEP = Problem("JSON too deep", f"more than {MAX_DEPTH} levels")


def parse_json(line: str) -> Cells | Problem:
    """Nested keys and list positions become dotted names."""
    try:
        message = json.loads(line)
        if not isinstance(message, dict):
            return Problem("not a JSON object")
        cells: Cells = {}
        _flatten(message.items(), "", 1, cells)
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return Problem("not valid JSON", str(error).partition(":")[0])
    return cells


def _flatten(items: Any, prefix: str, depth: int, cells: Cells) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    for name, value in items:
        if isinstance(value, dict | list):
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            _flatten(inner, f"{prefix}{name}.", depth + 1, cells)
        else:
            cells[f"{prefix}{name}"] = value


_PAIR = re.compile(r"([^\W\d][\w.]*+) *+[:=] *+([^\s,;:=]++)[\s,;]*+")


def parse_pairs(line: str) -> Cells | Problem:
    """temp:20.5,hum:50 or temp=20.5 hum=50, as microcontrollers print."""
    cells, end = {}, 0
    line = line.strip()
    while match := _PAIR.match(line, end):
        cells[match[1]], end = match[2], match.end()
    return cells if end == len(line) else Problem("not name:value pairs")


# Possessive, so that no line can make matching slow.
_NAME = r"(?:[^\\ ,=]|\\.)++"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^ ,"]++'
_FIELD = rf"{_NAME}=(?:{_VALUE})"
_POINT = re.compile(
    rf"((?:[^\\ ,]|\\.)++)((?:,{_NAME}={_NAME})*+) ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?\d++))?"
)
_TAGS = re.compile(rf",({_NAME})=({_NAME})")
_FIELDS = re.compile(rf"({_NAME})=({_VALUE})")


def _unescaped(text: str) -> str:
    return re.sub(r'\\([ ,="\\])', r"\1", text) if "\\" in text else text


def is_influx(line: str) -> bool:
    return bool(_POINT.fullmatch(line.strip()))


def parse_influx(line: str) -> Cells | Problem:
    """The measurement, tags and fields by name, and the timestamp as "time"."""
    match = _POINT.fullmatch(line.strip())
    if not match:
        return Problem("not line protocol")
    measurement, tags, fields, stamp = match.groups()
    cells: Cells = {"measurement": Label(_unescaped(measurement))}
    cells |= {_unescaped(name): Label(_unescaped(value)) for name, value in _TAGS.findall(tags)}
    for name, value in _FIELDS.findall(fields):
        if value[0] == '"':
            value = _unescaped(value[1:-1])
        elif value in ("t", "T", "f", "F"):
            value = value in "tT"
        elif re.fullmatch(r"[-+]?\d+[iu]", value):
            value = value[:-1]
        cells[_unescaped(name)] = value
    if stamp:
        cells["time"] = stamp
    return cells
