"""Where released pickles look for their classes.

A pickle names a class by its module. Each module that has moved is stood in for by an empty one,
which fetches the class when it is asked.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

# By the former module: its class, and where that is now.
_MOVED = {
    "streamblr.adaptive": ("AdaptiveRegression", "streamblr"),
    "streamblr.anomaly": ("AnomalyDetector", "streamblr"),
    "streamblr.stored": ("ModelsByKey", "streamblr"),
    "streamblr.forecasting.times": ("TimeForm", "streamblr.time.stamps"),
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        known, module = _MOVED[self.__name__]
        if name != known:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(module), name)


def register_moved_modules() -> None:
    sys.modules.update({name: _Moved(name) for name in _MOVED})
