from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from .._types import Array, Name
from ..checkpoint.model import ModelState
from ..config.monitor import MonitorConfig
from ..io.formats.block import Problem
from ..signals._signal import Signal
from ..time.stamps import TimeForm

_Part = TypeVar("_Part", bound=Component)

class Row:
    state: KeyState
    number: int
    seconds: float
    offset: float
    is_timed: bool
    problem: Problem | None
    now: float
    given: float
    signal: Signal
    is_present: bool
    has_turned: bool
    gaps: int
    fleet: Any
    def is_plain(self, has_time: bool, offset: float) -> bool: ...
    def for_forecast(self) -> tuple[float, ...] | None: ...
    def features(self) -> dict[Name, float]: ...
    def write(self, column: int, *values: float) -> None: ...
    def raise_alarm(self, cause: float) -> None: ...

class Component:
    name: ClassVar[str]
    may_park: ClassVar[bool]
    def __init__(self, shared: Any) -> None: ...
    @staticmethod
    def is_wanted(config: MonitorConfig) -> bool: ...
    @staticmethod
    def check_change(former: MonitorConfig, config: MonitorConfig) -> None: ...
    @staticmethod
    def merge(states: list[ModelState], respell: Callable[[Name], Name]) -> ModelState | None: ...
    def prepare(self, row: Row) -> None: ...
    def update(self, row: Row) -> None: ...
    def start_over(self, row: Row) -> None: ...
    def size(self) -> int: ...
    def state(self) -> ModelState | None: ...
    def load(self, state: ModelState) -> None: ...

class Screening(Component):
    def reach(self) -> tuple[float, float, list[float]] | None: ...
    signal: Signal
    unit: str

class Lags(Component): ...

class Watcher(Component):
    form: TimeForm
    def is_open(self, slot: int) -> bool: ...
    def facts(self, slot: int) -> dict[str, Any]: ...
    def wait(self, state: KeyState, waited: float) -> None: ...

class Machine(Watcher):
    sensors: tuple[str, ...]
    model: Any

class Regression(Component):
    estimator: Any

class RawRegression(Regression): ...

class Counts(Component):
    learned: int
    anomalies: int
    latest: float
    seconds: float
    offset: float

class Detector(Watcher): ...

class KeyState:
    key: str | None
    text: str | None
    parts: list[Any]
    counted: int
    last_seen: float
    is_parked: bool
    screening: Screening
    def __init__(self, key: str | None, text: str | None, parts: list[Component]) -> None: ...
    def size(self) -> int: ...
    def __getitem__(self, kind: type[_Part]) -> _Part: ...
    def part(self, kind: type[_Part]) -> _Part | None: ...

class FeatureBuilder:
    def __init__(
        self,
        config: MonitorConfig,
        features: Sequence[str],
        late: Sequence[str],
        delay: int,
        keeps_raw: bool,
    ) -> None: ...
    def share_memory(self, keys: int) -> None: ...

class Overflow:
    def __init__(self, shared: Any) -> None: ...
    def resume(self, event: Any) -> None: ...

class Stepper:
    def __init__(self, reader: Any, fleet: Any, shared: Any, scores: Any, kind: Any) -> None: ...
    def step(self, cells: Any, number: int) -> Any: ...

def run(
    readings: Any,
    fleet: Any,
    shared: Any,
    scores: Any,
    first_row: int,
    stop_at_limit: bool,
    skips_late: bool,
) -> tuple[Array, dict[int, Problem], Problem | None]: ...
