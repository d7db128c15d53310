from collections.abc import Mapping
from typing import Any

from .._kernel.series import DetectorCore
from ..signals._signal import Signal

class DetectorStream(DetectorCore):
    _times: Any
    _signal: Signal
    def score_one(self, x: Mapping[Any, Any], y: Any, t: Any = None, **others: Any) -> float: ...
    def learn_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> None: ...
