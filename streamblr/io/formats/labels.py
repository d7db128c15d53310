"""Cells as keys and categories, and when two of them are the same to a reader."""

import re
import unicodedata
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _types
from .block import ABSENT

# Marks of direction, joiners and the like have no width. Word processors swap the others in.
_LOOKALIKES = dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, 0xFEFF])
_LOOKALIKES |= str.maketrans("‐‑‒–−‘’", "-----''")
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|\0")  # a terminal's colours, and padding
_MOST_BITS = 2000  # Python refuses to write far longer numbers in decimal
_WHOLE = re.compile(r"(?:^|(?<=/))(-?\d+)\.0(?=/|$)")


def is_null(cell: Any) -> bool:
    return cell is ABSENT or _types.is_null(cell)


def label(cell: Any) -> str:
    """Empty for a null."""
    if is_null(cell):
        return ""
    if isinstance(cell, int) and cell.bit_length() > _MOST_BITS:
        return hex(cell)
    whole = isinstance(cell, float | np.floating) and cell.is_integer()
    text = str(int(cell)) if whole else str(cell).strip()
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_seen(text: str) -> str:
    """One spelling for all that look alike."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    if not text.isprintable():
        text = _UNSEEN.sub("", text)
    return " ".join(text.split())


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
