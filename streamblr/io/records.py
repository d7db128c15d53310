"""What a monitor says of each row: as columns of numbers, and as the records made from them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import msgspec
import numpy as np

from .._types import Array
from ._records import Column, make_records


class Record(msgspec.Struct, gc=False):
    """One input row, with the forecast that was made before it was learned.

    A value that is unknown or unbounded is None. Alarms, a horizon and a machine each add fields.

    Attributes
    ----------
    row
        Counts from 1, and carries on after a restart.
    time
        ISO 8601 text, or a number if the column holds no dates.
    key
        The device, as text.
    y
        The target.
    mean, std, lower, upper
        The forecast and its interval.
    p_value
        The probability of a target at least this far from `mean`, on either side.
    anomaly
        Whether `p_value` is below `alarm_rate`.
    status
        "learned"; "predicted" if the row has no target; or "skipped".
    reason
        Why the row was skipped.
    score, alarm
        With alarms: how strange the row is, and the cause of the event that it opens.
    ahead_time, ahead_mean, ahead_lower, ahead_upper
        With a horizon: the forecast for its last step, made after the row.
    y_NAME, mean_NAME, lower_NAME, upper_NAME
        For a machine, in place of `y` and its forecast: each sensor's reading, and what the other
        sensors imply.
    """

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


SENSOR_PARTS = "y", "mean", "lower", "upper"


def _of_sensor(record: Any, name: str) -> Any:
    if name not in record.__struct_encode_fields__:
        raise AttributeError(name)
    return getattr(record, record.__struct_fields__[record.__struct_encode_fields__.index(name)])


def _shown(record: Any) -> str:
    cells = (f"{name}={getattr(record, name)!r}" for name in shown_fields(type(record)))
    return f"MachineRecord({', '.join(cells)})"


def _rebuilt(sensors: tuple[str, ...], has_alarms: bool, values: tuple[Any, ...]) -> Any:
    return machine_record(sensors, has_alarms)(*values)


def _pickled(record: Any) -> Any:
    has_alarms = isinstance(record, AlarmRecord)
    return _rebuilt, (record.sensors, has_alarms, msgspec.structs.astuple(record))


@lru_cache(64)
def machine_record(sensors: tuple[str, ...], has_alarms: bool) -> Any:
    """With `y_NAME` and so on for each sensor. Their fields are numbered, since names are free."""
    names = [f"{part}_{name}" for name in sensors for part in SENSOR_PARTS]
    fields: list[Any] = [(f"_{k}", float | None, None) for k in range(len(names))]
    return msgspec.defstruct(
        "MachineRecord",
        fields,
        bases=(AlarmRecord if has_alarms else Record,),
        namespace={
            "sensors": sensors,
            "__getattr__": _of_sensor,
            "__repr__": _shown,
            "__reduce__": _pickled,
        },
        rename={f"_{k}": name for k, name in enumerate(names)},
        gc=False,
    )


def sensor_record(record: Any, name: str) -> Any:
    """What a machine's record says of one sensor, in the fields for a single target."""
    fields = {part: getattr(record, f"{part}_{name}") for part in SENSOR_PARTS}
    is_outside = fields["lower"] is not None and fields["y"] is not None
    is_outside = is_outside and not fields["lower"] <= fields["y"] <= fields["upper"]
    std = None if fields["lower"] is None else (fields["upper"] - fields["lower"]) / 4
    return msgspec.structs.replace(record, **fields, std=std, anomaly=record.anomaly and is_outside)


def shown_fields(kind: Any) -> list[str]:
    """Of a frame. A machine has no use for a single target's."""
    single = ("y", "mean", "std", "lower", "upper", "p_value") * hasattr(kind, "sensors")
    return [name for name in kind.__struct_encode_fields__ if name not in single]


def record_type(has_alarms: bool, has_horizon: bool) -> Any:
    plain, ahead = (AlarmRecord, FullRecord) if has_alarms else (Record, AheadRecord)
    return ahead if has_horizon else plain


@dataclass(slots=True)
class RecordBatch:
    """`numbers` has a row for each record, with a place for each `Column`, and then for a
    machine's sensors. NaN is missing."""

    kind: type[Record]
    numbers: Array
    keys: list[str | None] | None
    reasons: dict[int, str] = field(default_factory=dict)  # of the skipped rows, by place
    _records: list[Record] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A machine's kind of record has no name to be found by."""
        kind: Any = self.kind
        kind = (kind.sensors, issubclass(kind, AlarmRecord)) if hasattr(kind, "sensors") else kind
        return _batch_of, (kind, self.numbers, self.keys, self.reasons)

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


def _batch_of(kind: Any, *columns: Any) -> RecordBatch:
    return RecordBatch(machine_record(*kind) if isinstance(kind, tuple) else kind, *columns)
