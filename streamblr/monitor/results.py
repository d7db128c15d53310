"""What a monitor hands out. Nothing here changes afterwards, so any thread may read it."""

from typing import Any, NamedTuple

from ..checkpoint.states import EventState, Schema, Scores
from ..detection.events import EventUpdate
from ..forecasting.forecast import Forecast
from ..io.formats.block import Problem
from ..io.formats.readings import Readings
from ..io.records import RecordBatch
from ..signals.signal import SignalFacts
from ..time.stamps import TimeForm


class HandledBlock(NamedTuple):
    """What became of a block of rows."""

    batch: RecordBatch
    problems: dict[int, Problem]  # of the skipped rows, by place
    updates: list[EventUpdate]
    notices: list[str]
    refusal: Problem | None  # the limit that stopped the block early, if any
    readings: Readings


class Shortage(NamedTuple):
    """A row or a forecast has run into the limit on keys or on memory."""

    reason: str
    at: float  # by the monotonic clock


class Summary(NamedTuple):
    scores: Scores
    schema: Schema
    keys: int
    has_learned: bool
    lacks_a_column: bool  # a configured column has been in no row since the first run
    shortage: Shortage | None
    last_row: int


class KeyView(NamedTuple):
    learned: int
    anomalies: int
    signal: SignalFacts
    latest: float  # its last reading, or NaN
    seconds: float  # that one's time, or its row
    form: TimeForm


class Picture(NamedTuple):
    """What a dashboard draws of one key."""

    model: Any  # a copy
    forecast: Forecast | None
    events: list[EventState]  # of all keys


class Reach(NamedTuple):
    """How far a key has got, by its clock."""

    seconds: float  # the latest time that is confirmed
    ties: float  # how many rows had it
    suspects: list[float]  # the times of later rows, which are still in doubt
