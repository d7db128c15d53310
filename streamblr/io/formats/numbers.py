"""A cell as a number, as spreadsheets, dashboards and accounts write them, or as missing."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from ..._errors import CellError, Phrase, UsageError
from ..._text import as_seen
from ..._types import is_null
from .block import Block

LARGEST = 1e150
AMBIGUOUS = "may have decimals or a thousands separator"
DECIMAL_ADVICE = Phrase("give {decimal:,} or {decimal:.}")

_MISSING = {"", "-", "--", "—", "?", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "<na>"}
_MISSING |= {"unknown", "unavailable"}
_SWITCHES = {"on": 1.0, "true": 1.0, "yes": 1.0, "off": 0.0, "false": 0.0, "no": 0.0}
# What instruments and spreadsheets put in place of a number.
_FAULT = re.compile(r"(?i)[-+]?inf(inity)?|err(or)?\W?\d*|ovf|overflow|#[A-Z/0]+[!?]|#+")

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = re.compile(rf"[-+]?(?:\d+(?:\.\d*)?|\.\d+){_EXPONENT}", re.ASCII)
_DECIMAL_COMMA = re.compile(rf"[-+]?\d*,\d+{_EXPONENT}", re.ASCII)
# In thousands or, as in India, in hundreds above the first thousand.
_GROUPED = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:{comma}\d\d)+{comma}\d{{3}})"
        rf"(?:[{mark}]\d+)?",
        re.ASCII,
    )
    for mark, group, comma in ((".", ",", ","), (",", ".", " "))
}

_MONEY = r"[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|CZK|kr\.?|zł"
_BASE = "Wh?|Wp|VAr?h?|varh?|V|Ah?|Pa|bar|Hz|J|Ω|ohm|g|m[23]?|[lL]|s|N|Nm|S|Sv|B|iB|b|bit|bps|mol"
_OTHER = (
    "[°o] ?[CF]|°|deg ?[CF]?|C|F|K|% ?(?:RH|rH)?|‰|pp[mbt]|lx|lux|lm|dB[mAi]?|rpm|psi|inHg|mmHg|"
    "mph|kph|kmh|kn|kt|ft3?|in|mi|gal|lbs?|oz|t|h|hr|min|d|cfm|gpm|BTU|kcal|pH|NTU|ops|req"
)
_ONE_UNIT = rf"(?:[pnμumcdhkKMGT]?(?:{_BASE})|{_OTHER})"
_UNIT = rf"{_ONE_UNIT}(?:/{_ONE_UNIT})?|{_MONEY}"
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_MONEY})? ?(?P<open>\()?(?P<inner>{_MONEY})? ?"
    rf"(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?{_EXPONENT})"
    rf"(?P<minus>-)? ?(?P<unit>{_UNIT})?(?(open)\)) ?(?P<after>{_UNIT})?",
    re.ASCII,
)
_LONGEST = 400
_MOST_PROVING_CELLS = 2000
# A dashboard shortens 1200 to "1.2 K", and a report a billion to "1B".
MULTIPLIERS = frozenset("KB")


class AmbiguousNumber(CellError):
    pass


class Ambiguous(str):
    """A cell that its file has shown to be so, and which may since have left that file."""


@dataclass(frozen=True, slots=True)
class Quantity:
    """A number that has been read, with the unit that it was written in."""

    value: float
    unit: str

    def __str__(self) -> str:
        return f"{self.value:.15g} {self.unit}"


def _ungrouped(text: str, mark: str) -> float:
    return float(re.sub(rf"[^-+\d{mark}]", "", text).replace(",", "."))


def _undressed(text: str) -> tuple[str, str]:
    """The bare signed digits, and the unit or currency around them."""
    if not text.isascii():
        # A raised digit would become an ordinary one, and 10³ would read as 103.
        if any(c.isnumeric() and not c.isdecimal() for c in re.sub("(?<=[a-z])[²³]", "", text)):
            return text, ""
        text = as_seen(text)
    # How spreadsheets keep a cell as text.
    text = text[2:-1] if text[:2] == '="' and text[-1] == '"' else text.removeprefix("'")
    if not (match := _DRESSED.fullmatch(text)):
        return text, ""
    signed = match["digits"][0] in "-+"
    signs = [sign for sign in match.group("sign", "open", "minus") if sign]
    units = [unit for unit in match.group("before", "inner", "unit", "after") if unit]
    if len(signs) + signed > 1 or len(units) > 1:
        return text, ""
    return "-" * (signs not in ([], ["+"])) + match["digits"], "".join(units).replace(" ", "")


@lru_cache(maxsize=4096)
def _interpret(text: str) -> tuple[dict[str, float], str]:
    text, unit = (text, "") if _PLAIN.fullmatch(text) else _undressed(text)
    found = {mark: _ungrouped(text, mark) for mark in ".," if _GROUPED[mark].fullmatch(text)}
    if _PLAIN.fullmatch(text):
        found["."] = float(text)
    if _DECIMAL_COMMA.fullmatch(text):
        found[","] = float(text.replace(",", "."))
    return found, unit


def interpretations(text: str) -> tuple[dict[str, float], str]:
    """The text's value under each decimal mark that makes it a number, and its unit."""
    return _interpret(text) if len(text) <= _LONGEST else ({}, "")


def looks_numeric(text: str) -> bool:
    return bool(interpretations(text)[0]) or text.casefold() in _SWITCHES


def looks_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def looks_faulty(cell: Any) -> bool:
    """Not a number, but no sign of a column of text either."""
    return not isinstance(cell, str) or bool(_FAULT.fullmatch(cell.strip()))


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that these cells prove, if they prove just one."""
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    readings = (interpretations(cell.strip())[0] for cell in marked)
    proven = {mark for found in readings if len(found) == 1 for mark in found}
    return proven.pop() if len(proven) == 1 else None


def mark_beside(sample: Block) -> str | None:
    """The decimal mark that a text's first rows prove, in whichever columns. Versions and times of
    day have points too, so these prove a point only between commas."""
    if not sample.delimiter:
        return None
    rows = min(sample.size, 200, max(_MOST_PROVING_CELLS // len(sample.names()), 1))
    mark = decimal_mark(cell for row in range(rows) for cell in sample.row(row).values())
    return mark if "," in (mark, sample.delimiter) else None


def refusal(name: str, cell: str) -> UsageError:
    shown = repr(cell.strip()[:40])
    return UsageError(Phrase("{} is {}, which {}; {}", name, shown, AMBIGUOUS, DECIMAL_ADVICE))


class Numbers:
    """Reads cells under one decimal mark, if that is known, and the user's words for missing."""

    def __init__(self, missing: Iterable[str] = (), mark: str | None = None) -> None:
        self.mark = mark
        self._tokens = _MISSING | {token.strip().casefold() for token in missing}
        found = (interpretations(token.strip())[0] for token in missing)
        self.missing_values = [values.get(".", values.get(",", 0)) for values in found if values]

    def is_missing(self, cell: Any) -> bool:
        if isinstance(cell, str):
            text = cell.strip()
            return text.casefold() in self._tokens or as_seen(text) in ("", "-")
        return is_null(cell)

    def read(self, cell: Any) -> tuple[float, str]:
        """The number, or NaN if it is missing, and its unit. Raises CellError for any other."""
        if self.is_missing(cell):
            return math.nan, ""
        if isinstance(cell, Ambiguous):
            raise AmbiguousNumber(AMBIGUOUS, DECIMAL_ADVICE)
        if isinstance(cell, Quantity):
            value, unit = cell.value, cell.unit
        else:
            value, unit = self._parse(cell.strip()) if isinstance(cell, str) else (_real(cell), "")
        if value in self.missing_values:
            return math.nan, ""
        if not abs(value) <= LARGEST:
            raise CellError("is too large")
        return value, unit

    def first_ambiguous(self, column: list[Any], points_too: bool) -> str | None:
        """1,234 always is, with no known mark. 1.234 is beside 998, where commas are likely."""
        texts = [cell for cell in column if isinstance(cell, str)]
        points_too = points_too and any(re.fullmatch(r"-?\d{3}", text.strip()) for text in texts)
        marked = (t for t in texts if "," in t or isinstance(t, Ambiguous) or points_too)
        return next((text.strip() for text in marked if self.is_ambiguous(text)), None)

    def is_ambiguous(self, cell: Any) -> bool:
        if self.mark or not isinstance(cell, str):
            return False
        return len({*interpretations(cell.strip())[0].values()}) > 1

    def _parse(self, text: str) -> tuple[float, str]:
        if (switch := _SWITCHES.get(text.casefold())) is not None:
            return switch, ""
        found, unit = interpretations(text)
        if not found:
            raise CellError("is not a number")
        if self.mark in found:
            return found[self.mark], unit
        if len(set(found.values())) > 1 and "," in text:
            raise AmbiguousNumber(AMBIGUOUS, DECIMAL_ADVICE)
        return found.get(".", found.get(",", 0)), unit


def _real(cell: Any) -> float:
    if isinstance(cell, bytes | complex | date | timedelta | np.datetime64 | np.timedelta64):
        raise CellError("is not a number")
    try:
        value = float(cell)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        raise CellError("is not a number") from None
    if math.isinf(value):  # as the text "inf" is not
        raise CellError("is not a number")
    return value
