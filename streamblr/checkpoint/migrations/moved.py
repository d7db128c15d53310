"""Where released pickles look for their classes.

A pickle names a class by its module. Each module that has moved is stood in for by an empty one,
which finds the class among the public names when it is asked.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

_CLASSES = {
    "streamblr.adaptive": "AdaptiveRegression",
    "streamblr.anomaly": "AnomalyDetector",
    "streamblr.stored": "ModelsByKey",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name != _CLASSES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(sys.modules["streamblr"], name)


def register_moved_modules() -> None:
    sys.modules.update({name: _Moved(name) for name in _CLASSES})
