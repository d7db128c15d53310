"""Streaming Bayesian linear regression: an exact posterior, and an honest variance, row by row."""

from . import bases, hyperparameters
from .adaptive import AdaptiveRegression, Trust
from .posterior import Posterior
from .predictive import Predictions, Predictive
from .prior import Prior
from .regression import BayesianLinearRegression
from .stored import ModelsByKey, load

__version__ = "0.1.0"

__all__ = [
    "AdaptiveRegression",
    "BayesianLinearRegression",
    "ModelsByKey",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "Trust",
    "bases",
    "hyperparameters",
    "load",
]
