"""Counts."""

from river.base import Regressor

from .linked import LinkedRegression


class BayesianPoissonRegression(LinkedRegression, Regressor):
    """Bayesian regression of counts by a log link. Its quantiles and draws are whole numbers.

    It learns how much more the counts vary than Poisson's would. It needs no scaler.

    Parameters
    ----------
    forgetting
        The weight that the past keeps at each row.
    max_features
        The most feature names to accept.
    """

    _kind = "poisson"
