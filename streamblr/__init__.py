"""Streaming Bayesian linear regression: an exact posterior, and an honest variance, row by row."""

import importlib
from typing import TYPE_CHECKING, Any

from . import bases, hyperparameters
from ._loading import load
from .checkpoint.migrations.moved import register_moved_modules
from .checkpoint.saveable import ModelsByKey
from .regression import (
    AdaptiveRegression,
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianPoissonRegression,
    JointPredictive,
    MultiTargetRegression,
    Posterior,
    Predictions,
    Predictive,
    Prior,
    Trust,
)

if TYPE_CHECKING:
    from . import bandit
    from .detection.detector import AnomalyDetector
    from .detection.events import Event
    from .forecasting.backtesting import Backtest
    from .forecasting.forecast import Forecast
    from .forecasting.forecaster import Forecaster, backtest
    from .io.records import Record
    from .monitor.monitor import Monitor
    from .tabular.classifier import TabularClassifier
    from .tabular.regression import TabularRegression

__version__ = "0.1.0"

register_moved_modules()

__all__ = [
    "AdaptiveRegression",
    "AnomalyDetector",
    "Backtest",
    "BayesianLinearRegression",
    "BayesianLogisticRegression",
    "BayesianPoissonRegression",
    "Event",
    "Forecast",
    "Forecaster",
    "JointPredictive",
    "ModelsByKey",
    "Monitor",
    "MultiTargetRegression",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "Record",
    "TabularClassifier",
    "TabularRegression",
    "Trust",
    "backtest",
    "bandit",
    "bases",
    "hyperparameters",
    "load",
]


# These load on first use, so they cost nothing to those who only need a regression.
_LAZY = {
    "AnomalyDetector": "detection.detector",
    "Backtest": "forecasting.backtesting",
    "backtest": "forecasting.forecaster",
    "Event": "detection.events",
    "Forecast": "forecasting.forecast",
    "Forecaster": "forecasting.forecaster",
    "Monitor": "monitor.monitor",
    "Record": "io.records",
    "TabularClassifier": "tabular.classifier",
    "TabularRegression": "tabular.regression",
}


def __getattr__(name: str) -> Any:
    if name == "bandit":
        return importlib.import_module(f"{__name__}.bandit")
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
