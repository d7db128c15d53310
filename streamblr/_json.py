"""JSON, by msgspec. Sensors also send NaN and halves of surrogate pairs, which are not valid JSON
and which only the standard library reads and writes."""

import json
from typing import Any

import msgspec


def loads(text: str | bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(text)


def dumps(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        return json.dumps(msgspec.to_builtins(value)).encode()
