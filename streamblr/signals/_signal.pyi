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

class Review(IntEnum):
    GOES_ON = 0
    REPLAYS = 1
    STARTS_AFRESH = 2

@final
class Signal:
    width: int
    needs_review: bool
    kind: int
    gathering: int
    def __init__(self, kind: int | None = None, low: float = ..., high: float = ...) -> None: ...
    def use_measure(self, measure: int) -> None: ...
    def take_over(self, now: float = ..., pace: float = ..., rows: float = ...) -> None: ...
    def widen(self, width: int) -> None: ...
    def take_many(
        self, seconds: Array, offset: float, y: Array, x: Array | None, start: int
    ) -> int: ...
    def drain(self) -> Array: ...
    def review(self) -> Review: ...
    def for_now(self) -> Signal | None: ...
    def facts(self) -> tuple[Any, ...]: ...
    def size(self) -> int: ...
    def dump(self) -> tuple[dict[str, Any], dict[str, int], Array]: ...
    def load(
        self, fields: dict[str, int], values: Array, width: int, labels: dict[str, Any]
    ) -> None: ...

def has_code_form(value: float) -> bool: ...
