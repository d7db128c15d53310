"""Counts."""

from river.base import MiniBatchRegressor

from .linked import LinkedRegression


class BayesianPoissonRegression(LinkedRegression, MiniBatchRegressor):
    """Bayesian regression of counts by a log link. It learns how much more they vary than
    Poisson's would, and needs no scaler.

    Parameters
    ----------
    forgetting
        The weight that the past keeps at each row.
    max_features
        The most feature names to accept.

    Examples
    --------
    >>> model = BayesianPoissonRegression()
    >>> for rain, hires in [(0, 9), (1, 2), (0, 11), (1, 4)] * 50:
    ...     model.learn_one({"rain": rain}, hires)
    >>> forecast = model.predict_dist_one({"rain": 1})
    >>> round(forecast.mean), forecast.interval(0.9)
    (3, (0, 6))
    """

    _kind = "poisson"
