"""The estimators, their factor and posterior, priors and batches."""

from .adaptive import AdaptiveRegression, Trust
from .exact import BayesianLinearRegression
from .joint import JointPredictive
from .logistic import BayesianLogisticRegression
from .multi_target import MultiTargetRegression
from .poisson import BayesianPoissonRegression
from .posterior import Posterior
from .predictive import Predictions, Predictive
from .prior import Prior

__all__ = [
    "AdaptiveRegression",
    "BayesianLinearRegression",
    "BayesianLogisticRegression",
    "BayesianPoissonRegression",
    "JointPredictive",
    "MultiTargetRegression",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "Trust",
]
