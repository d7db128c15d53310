"""Whether a column holds numbers or text."""

import math
import re
from typing import Any

import numpy as np

from ._cells import read_numbers
from .block import Label
from .frames import as_list
from .numbers import AmbiguousNumber, Numbers, looks_faulty

_SAMPLE_CELLS = 1000
# Among so many different numbers, a few words stand for gaps, however often they come.
_FEWEST_NUMBERS, _MOST_GAP_WORDS = 5, 2


def is_number(cell: Any, numbers: Numbers) -> bool | None:
    """None for a cell that tells nothing of its column's kind."""
    try:
        if math.isnan(numbers.read(cell)[0]):
            return None
    except ValueError as error:
        if isinstance(error, AmbiguousNumber) or "too large" in str(error):
            return True
        return None if looks_faulty(cell) else False
    return not isinstance(cell, Label)


def numeric_share(cells: list[Any], numbers: Numbers) -> float | None:
    """Of the cells that tell their kind, if any do."""
    if _are_codes(cells):
        return 0.0
    values = np.empty(len(cells))
    kinds = [is_number(cells[i], numbers) for i in read_numbers(cells, values, False)]
    present = ~np.isnan(values) & ~np.isin(values, numbers.missing_values)
    count = int(present.sum()) + kinds.count(True)
    return count / (count + kinds.count(False)) if count or False in kinds else None


def holds_readings(cells: Any, numbers: Numbers) -> bool | None:
    """Whether it is mostly numbers, or numbers with a word for their gaps. None if it has
    no values."""
    if isinstance(cells, np.ndarray):
        return True
    cells = as_list(cells)
    share = numeric_share(cells[:_SAMPLE_CELLS], numbers)
    if share is None or share >= 0.5:
        return None if share is None else True
    kinds = {cell: is_number(cell, numbers) for cell in set(cells)}
    found = list(kinds.values())
    if found.count(False) > _MOST_GAP_WORDS:
        return False
    return found.count(True) >= _FEWEST_NUMBERS


def _are_codes(cells: list[Any]) -> bool:
    """Such as seats 1A, 2B and 3C, which are no amperes, bytes and degrees."""
    texts = [cell.strip() for cell in cells[:100] if isinstance(cell, str)]
    letters = [text[-1] for text in texts if re.fullmatch(r"\d+[A-Za-z]", text)]
    return 2 * len(letters) > len(texts) and len(set(letters)) > 1
