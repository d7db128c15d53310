"""Users' names and values as text: inert, and in one spelling."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from ._types import is_null

# Marks of direction, joiners and the like have no width. Word processors swap the others in.
_LOOKALIKES = dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, 0xFEFF])
_LOOKALIKES |= str.maketrans("‐‑‒–−‘’", "-----''")
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|\0")  # a terminal's colours, and padding
_MOST_BITS = 2000  # Python refuses to write far longer numbers in decimal


def printable(value: object) -> str:
    """With control characters spelt out, so that none reaches a terminal."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def plain_table(rows: list[list[str]]) -> str:
    """Names to the left, numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.4g}"
