from collections.abc import Mapping
from enum import IntEnum
from typing import Any, final

from .._types import Array

class Measure(IntEnum):
    UNKNOWN = 0
    QUANTITY = 1
    LEVEL = 2

class Gathering(IntEnum):
    AVERAGED = 0
    TIME_WEIGHTED = 1
    SUMMED = 2
    TALLIED = 3
    COUNTED = 4

class Learner: ...

@final
class Signal:
    width: int
    kind: int
    holds_rows: bool
    def __init__(
        self, kind: int | None = None, low: float = ..., high: float = ..., has_target: bool = True
    ) -> None: ...
    def use_measure(self, measure: int) -> None: ...
    def take_over(self, now: float = ..., interval: float = ..., rows: float = ...) -> None: ...
    def widen(self, width: int, earlier: float = 0) -> None: ...
    def for_now(self, learner: Learner) -> Signal: ...
    def facts(self) -> tuple[Any, ...]: ...
    def size(self) -> int: ...
    def dump(self) -> tuple[dict[str, Any], dict[str, int], Array]: ...
    def load(
        self, fields: Mapping[str, int], values: Array, width: int, labels: dict[str, Any]
    ) -> None: ...

def has_code_form(value: float) -> bool: ...
def find_glitches(
    signal: Signal, seconds: Array, offset: float, y: Array, others: Array
) -> Any: ...
