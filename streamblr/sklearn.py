"""The exact model as a scikit-learn regressor (the `sklearn` extra)."""

from typing import Any, Self

import numpy as np

from ._errors import require
from ._types import INTERCEPT, Array
from .regression.arrays import frame_like
from .regression.exact import BayesianLinearRegression
from .regression.parameters import FLAT
from .regression.posterior import Posterior

__all__ = ["BayesianRegressor"]

_base = require("sklearn.base", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")


class BayesianRegressor(_base.RegressorMixin, _base.BaseEstimator):  # type: ignore[misc,name-defined]
    """Bayesian linear regression that can go on learning; by default, least squares.

    `alpha=None` or 0 is the flat prior. The other parameters are `BayesianLinearRegression`'s, and
    `model_` is that model once fitted.

    >>> regressor = BayesianRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> regressor.partial_fit([[4]], [9]).coef_.round(9).tolist()
    [2.0]
    """

    def __init__(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        window: int | None = None,
        robust: bool = False,
        weights: str = "count",
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.window = window
        self.robust = robust
        self.weights = weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, as if they had been at the end of those so far."""
        return self._learn(X, y, sample_weight, afresh=not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool) -> Self:
        X, y = _validation.validate_data(self, X, y, reset=afresh, dtype=float, y_numeric=True)
        model = self._new_model(X.shape[1]) if afresh else self.model_
        if afresh and sample_weight is not None and not np.any(np.asarray(sample_weight)):
            raise ValueError("sample_weight is all zero, which leaves nothing to fit")
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        model.learn_many(self._named(X), y, weights)
        self.model_: BayesianLinearRegression = model
        mean = model.posterior.mean
        self.coef_ = mean[int(model.intercept) :].copy()
        self.intercept_ = float(mean[0]) if model.intercept else 0.0
        return self

    def _named(self, X: Array) -> Any:
        """With the names that it had as a frame, unless the intercept has one of them."""
        names = list(getattr(self, "feature_names_in_", []))
        return frame_like(X, names, X) if names and INTERCEPT not in names else X

    def _new_model(self, features: int) -> BayesianLinearRegression:
        params = self.get_params()
        params["alpha"] = FLAT if self.alpha in (None, 0) else self.alpha
        params["intercept"] = params.pop("fit_intercept")
        return BayesianLinearRegression(**params, max_features=features)

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """With `return_std`, also each target's standard deviation, the noise included."""
        _validation.check_is_fitted(self)
        X = _validation.validate_data(self, X, reset=False, dtype=float)
        mean: Array = X @ self.coef_ + self.intercept_
        return (mean, self.model_.predict_many(self._named(X), True).std) if return_std else mean

    @property
    def posterior_(self) -> Posterior:
        """The features have a frame's names, or else their columns' numbers."""
        _validation.check_is_fitted(self)
        return self.model_.posterior
