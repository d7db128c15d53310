from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..forecasting.series import SeriesForecaster
from ..io.formats.block import Problem
from ..io.formats.readings import Readings
from .alarms import Alarms
from .features.builder import FeatureBuilder, History
from .fleet import Fleet
from .horizon import Horizon
from .records import Record, Scores
from .spec import Spec

NUMBER_FIELDS: tuple[str, ...]
STATUSES: tuple[str, ...]
SILENT_SLOT: int
LIMIT_SLOT: int
FORECAST_SLOT: int

class Outcome(IntEnum):
    SKIPPED = 0
    PREDICTED = 1
    LEARNED = 2
    ANOMALY = 3

class Series:
    key: str | None
    text: str | None
    model: Any
    history: History
    forecaster: SeriesForecaster | None
    detector: Any
    last_time: str | float | None
    counts: dict[str, float]
    reserved: int
    resident: int
    last_seen: float
    is_restored: bool
    def __init__(self, key: str | None, text: str | None, model: Any, history: History) -> None: ...

class Results:
    size: int
    first_row: int
    numbers: NDArray[np.float64]
    outcomes: NDArray[np.uint8]
    times: list[Any] | None
    keys: list[str | None] | None
    ahead: list[tuple[str | float, float, float, float] | None] | None
    scores: NDArray[np.float64]
    alarms: dict[int, str]
    problems: dict[int, Problem]
    refusal: Problem | None
    last_target: int
    def records(self) -> list[Record]: ...

class Rules:
    is_frozen: bool
    def __init__(self, spec: Spec, horizon: Horizon | None, alarms: Alarms | None) -> None: ...

def run(
    readings: Readings,
    builder: FeatureBuilder,
    fleet: Fleet,
    scores: Scores,
    first_row: int,
    rules: Rules,
    stop_at_limit: bool,
    now: float,
) -> Results: ...
