"""Streaming Bayesian linear regression: an exact posterior, and an honest variance, row by row."""

import importlib
from typing import TYPE_CHECKING, Any

from . import bases, hyperparameters
from .adaptive import AdaptiveRegression, Trust
from .posterior import Posterior
from .predictive import Predictions, Predictive
from .prior import Prior
from .regression import BayesianLinearRegression
from .stored import ModelsByKey, load

if TYPE_CHECKING:
    from .anomaly import AnomalyDetector
    from .forecasting.forecast import Forecast
    from .forecasting.forecaster import Forecaster
    from .monitor.events import Event
    from .monitor.monitor import Monitor
    from .monitor.records import Record

__version__ = "0.1.0"

__all__ = [
    "AdaptiveRegression",
    "AnomalyDetector",
    "BayesianLinearRegression",
    "Event",
    "Forecast",
    "Forecaster",
    "ModelsByKey",
    "Monitor",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "Record",
    "Trust",
    "bases",
    "hyperparameters",
    "load",
]


# These load on first use, so they cost nothing to those who only need a regression.
_LAZY = {
    "AnomalyDetector": "anomaly",
    "Event": "monitor.events",
    "Forecast": "forecasting.forecast",
    "Forecaster": "forecasting.forecaster",
    "Monitor": "monitor.monitor",
    "Record": "monitor.records",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
