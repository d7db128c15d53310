from typing import final

from .._kernel.series import ForecastCore
from .._types import Array
from ..time.zones import ZoneName

@final
class Zone:
    name: ZoneName
    latest: float
    def __init__(self, name: ZoneName) -> None: ...
    def offset(self, seconds: float) -> float: ...
    def instant(self, wall: float) -> float: ...
    def instants(self, walls: Array) -> Array: ...

@final
class Steps:
    every: float
    phase: float
    slack: float
    on_clock: bool
    zone: Zone
    latest: float
    def __init__(
        self, every: float, phase: float, slack: float, on_clock: bool, zone: Zone
    ) -> None: ...
    def start_of(self, step: float) -> float: ...
    def read(self, core: ForecastCore, seconds: float, y: float) -> None: ...
    def read_many(
        self,
        plain: ForecastCore,
        seconds: Array,
        y: Array,
        featured: ForecastCore | None = None,
        x: Array | None = None,
    ) -> None: ...
    def starts(self, core: ForecastCore, first: int, count: int) -> Array: ...
    def quantiles(
        self,
        core: ForecastCore,
        first: int,
        count: int,
        low: float,
        high: float,
        x: Array | None = None,
    ) -> Array: ...
