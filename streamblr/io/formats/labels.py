"""Cells as keys and categories, and when two of them are the same to a reader."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any

from ..._text import as_seen, label

_WHOLE = re.compile(r"(?:^|(?<=/))(-?\d+)\.0(?=/|$)")


@lru_cache(maxsize=1 << 16)
def key_identity(text: str) -> str:
    """A column of whole numbers is often saved as 1.0 once it has a gap."""
    return _WHOLE.sub(r"\1", as_seen(text))


def category_identity(text: str) -> str:
    return key_identity(text).casefold()


def join_key(parts: Sequence[str]) -> str:
    """No two keys join to the same text."""
    return "/".join(re.sub("%(?=2F|25)", "%25", part).replace("/", "%2F") for part in parts)


def plain_key(joined: str) -> str:
    """With its parts as they were. Records show this, unless another key has it already."""
    return joined.replace("%2F", "/").replace("%25", "%")


def distinct_key(joined: str, taken: Container[Any]) -> str:
    while joined in taken:
        joined += "/"
    return joined


def key_text(key: Any) -> str | None:
    """A key from Python as records would show it."""
    if key is None:
        return None
    return "/".join(map(label, key)) if isinstance(key, tuple) else label(key)


def quoted(cell: Any) -> str:
    return repr(label(cell)[:40])
