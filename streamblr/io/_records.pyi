from enum import IntEnum
from typing import Any

Column: Any
STATUSES: tuple[str, ...]

class Outcome(IntEnum):
    SKIPPED = 0
    PREDICTED = 1
    LEARNED = 2
    ANOMALY = 3

def make_records(kind: Any, numbers: Any, keys: Any, reasons: dict[int, str]) -> list[Any]: ...
