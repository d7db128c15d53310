"""A cell's text as a number, or as missing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

LARGEST = 1e150
AMBIGUOUS = "may have decimals or a thousands separator; give --decimal , or --decimal ."

_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "unknown"}
_MISSING |= {"unavailable"}
_SWITCHES = {"on": 1.0, "true": 1.0, "yes": 1.0, "off": 0.0, "false": 0.0, "no": 0.0}

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = re.compile(rf"[-+]?(?:\d+(?:\.\d*)?|\.\d+){_EXPONENT}", re.ASCII)
_DECIMAL_COMMA = re.compile(rf"[-+]?\d*,\d+{_EXPONENT}", re.ASCII)
_SPACES = " '’\xa0\u202f"
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+(?:[{mark}]\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}


class Label(str):
    """Text that its format declares to be text, even if it is all digits."""


class AmbiguousNumber(ValueError):
    pass


def _ungrouped(text: str, mark: str) -> float:
    return float(re.sub(rf"[^-+\d{mark}]", "", text).replace(",", "."))


def _readings(text: str) -> dict[str, float]:
    """The text's value under each decimal mark that makes it a number."""
    text = text.replace("−", "-")
    found = {mark: _ungrouped(text, mark) for mark in ".," if _GROUPED[mark].fullmatch(text)}
    if _PLAIN.fullmatch(text):
        found["."] = float(text)
    if _DECIMAL_COMMA.fullmatch(text):
        found[","] = float(text.replace(",", "."))
    return found


def label(cell: Any) -> str:
    """A cell as a key or a category."""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def looks_numeric(text: str) -> bool:
    return bool(_readings(text)) or text.casefold() in _SWITCHES


def looks_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that these cells prove, if they prove just one."""
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    readings = (_readings(cell.strip()) for cell in marked)
    proven = {mark for found in readings if len(found) == 1 for mark in found}
    if len(proven) == 1:
        return proven.pop()
    return None


class Numbers:
    def __init__(self, missing: Iterable[str] = (), mark: str | None = None) -> None:
        self.mark = mark
        self._tokens = _MISSING | {token.strip().casefold() for token in missing}
        found = (_readings(token.strip()) for token in missing)
        self.missing_values = {values.get(".", values.get(",")) for values in found if values}

    def is_missing(self, cell: Any) -> bool:
        if isinstance(cell, str):
            return cell.strip().casefold() in self._tokens
        return cell is None or cell != cell

    def read(self, cell: Any) -> float | None:
        """None if the cell is missing. Raises ValueError if it is not a number."""
        if self.is_missing(cell):
            return None
        value = self._parse(cell.strip()) if isinstance(cell, str) else cell
        if value in self.missing_values:
            return None
        if not abs(value) <= LARGEST:
            raise ValueError("is too large")
        return float(value)

    def first_ambiguous(self, column: list[Any], points_too: bool) -> str | None:
        """1,234 always is, with no known mark. 1.234 is beside 998, where commas are likely."""
        texts = [cell.strip() for cell in column if isinstance(cell, str) and not self.mark]
        points_too = points_too and any(re.fullmatch(r"-?\d{3}", text) for text in texts)
        marked = (text for text in texts if "," in text or (points_too and "." in text))
        return next((text for text in marked if len({*_readings(text).values()}) > 1), None)

    def _parse(self, text: str) -> float:
        if self.mark != "," and _PLAIN.fullmatch(text):
            return float(text)
        if (switch := _SWITCHES.get(text.casefold())) is not None:
            return switch
        found = _readings(text)
        if not found:
            raise ValueError("is not a number")
        if self.mark in found:
            return found[self.mark]
        if len(set(found.values())) > 1:
            raise AmbiguousNumber(AMBIGUOUS)
        return next(iter(found.values()))
