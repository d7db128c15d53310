"""What a monitor says of each row: as columns of numbers, and as the records made from them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np

from .._types import Array
from ._records import Column, make_records


class Record(msgspec.Struct, gc=False):
    """One input row. The forecast was made before the row was learned."""

    row: int
    time: str | float | None
    key: str | None
    y: float | None
    mean: float | None = None
    std: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    anomaly: bool = False
    status: str = "skipped"
    reason: str | None = None


class AlarmRecord(Record, gc=False):
    """`alarm` is the cause of the event that the row opens."""

    score: float | None = None
    alarm: str | None = None


# The forecast for the horizon's end, made after the row.
_AHEAD: list[Any] = [("ahead_time", str | float | None, None)]
_AHEAD += [(f"ahead_{name}", float | None, None) for name in ("mean", "lower", "upper")]
AheadRecord: Any = msgspec.defstruct("AheadRecord", _AHEAD, bases=(Record,), module=__name__)
FullRecord: Any = msgspec.defstruct("FullRecord", _AHEAD, bases=(AlarmRecord,), module=__name__)


def record_type(has_alarms: bool, has_horizon: bool) -> Any:
    plain, ahead = (AlarmRecord, FullRecord) if has_alarms else (Record, AheadRecord)
    return ahead if has_horizon else plain


@dataclass(slots=True)
class RecordBatch:
    """`numbers` has a row for each record, with a place for each `Column`. NaN is missing."""

    kind: type[Record]
    numbers: Array
    keys: list[str | None] | None
    reasons: dict[int, str] = field(default_factory=dict)  # of the skipped rows, by place
    _records: list[Record] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def records(self) -> list[Record]:
        if self._records is None:
            self._records = make_records(self.kind, self.numbers, self.keys, self.reasons)
        return self._records

    def renumbered(self, start: int, first_row: int) -> Self:
        """From the record at `start` on."""
        numbers = self.numbers.copy()
        numbers[start:, Column.ROW] = first_row + np.arange(len(self) - start)
        return replace(self, numbers=numbers)
