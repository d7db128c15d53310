"""The estimators, their factor and posterior, priors and batches."""

from .adaptive import AdaptiveRegression, Trust
from .exact import BayesianLinearRegression
from .posterior import Posterior
from .predictive import Predictions, Predictive
from .prior import Prior

__all__ = [
    "AdaptiveRegression",
    "BayesianLinearRegression",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "Trust",
]
