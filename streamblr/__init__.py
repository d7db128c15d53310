"""Streaming Bayesian linear regression: an exact posterior, and an honest variance, row by row."""

from typing import TYPE_CHECKING, Any

from . import bases, hyperparameters
from .adaptive import AdaptiveRegression, Trust
from .posterior import Posterior
from .predictive import Predictions, Predictive
from .prior import Prior
from .regression import BayesianLinearRegression
from .stored import ModelsByKey, load

if TYPE_CHECKING:
    from .monitor.monitor import Monitor
    from .monitor.records import Record

__version__ = "0.1.0"

__all__ = [
    "AdaptiveRegression",
    "BayesianLinearRegression",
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


def __getattr__(name: str) -> Any:
    """The monitor loads on first use, so it costs nothing to those who only need a model."""
    if name in ("Monitor", "Record"):
        from .monitor import monitor

        return getattr(monitor, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
