"""The regressions as scikit-learn estimators (the `sklearn` extra).

Once fitted, each has the streamblr model as `model_`. The linear ones take sparse matrices too, and
have `coef_` and `intercept_`. After `set_params`, `partial_fit` converts the model as `clone` does.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from ._errors import require
from ._types import INTERCEPT, Array, Name
from .regression import (
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianPoissonRegression,
    MultiTargetRegression,
    Posterior,
)
from .regression.arrays import as_weights, frame_like, is_pandas
from .regression.linked import LinkedRegression
from .regression.parameters import FLAT
from .regression.rows import read_rows
from .tabular import classifier, regression
from .tabular.frames import RawRows

__all__ = [
    "BayesianClassifier",
    "BayesianPoissonRegressor",
    "BayesianRegressor",
    "MultiTargetRegressor",
    "TabularClassifier",
    "TabularRegressor",
]

_base = require("sklearn.base", "sklearn")
_multiclass = require("sklearn.utils.multiclass", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")

_DENSE_CELLS = 4_000_000  # of a sparse matrix, at a time


class _Wrapper(_base.BaseEstimator):  # type: ignore[misc,name-defined]
    """`model_` is the streamblr model, once fitted."""

    _class: ClassVar[Any]
    _target_checks: ClassVar[dict[str, bool]] = {"y_numeric": True}

    def __init__(self, forgetting: float = 1.0) -> None:
        self.forgetting = forgetting

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn these rows."""
        return self._learn(*self._checked(X, y, afresh=True), sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, as if they had been at the end of those so far."""
        afresh = not hasattr(self, "model_")
        return self._learn(*self._checked(X, y, afresh), sample_weight, afresh)

    def _checked(self, X: Any, y: Any, afresh: bool) -> tuple[Any, Any]:
        checks = {"dtype": float, "accept_sparse": "csr", **self._target_checks}
        return _validation.validate_data(self, X, y, reset=afresh, **checks)  # type: ignore[no-any-return]

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool) -> Self:
        self.model_: Any = self._taught(X, y, sample_weight, afresh)
        self._fitted_params: dict[str, Any] = self._model_params()
        self._keep_coefficients()
        return self

    def _taught(self, X: Any, y: Any, sample_weight: Any, afresh: bool, classes: int = 0) -> Any:
        """The model after these rows. A classifier's is first given so many classes."""
        weights = None
        if sample_weight is not None:
            weights = as_weights(np.asarray(sample_weight)[()], len(y))
            if len(weights) != len(y):
                raise ValueError(f"X has {len(y)} rows, but sample_weight has {len(weights)}")
            if afresh and not weights.any():
                raise ValueError("sample_weight is all zero, which leaves nothing to fit")
        params, blocks = self._model_params(), list(_blocks(X))
        if afresh:
            model = self._class(**params, max_features=X.shape[1])
        elif params != self._fitted_params or len(blocks) > 1:
            model = self.model_.clone(params, include_attributes=True)
        else:
            model = self.model_
        if classes > 2 and classes > len(model.classes):
            model = model._with_labels(list(range(classes)))
        for rows in blocks:
            part = None if weights is None else weights[rows]
            if afresh and isinstance(model, LinkedRegression):  # however few its rows are
                model._learn_big_batch(
                    read_rows(self._named(X[rows]), y[rows], part, None, "raise")
                )
            else:
                model.learn_many(self._named(X[rows]), y[rows], part)
        return model

    def _model_params(self) -> dict[str, Any]:
        return dict(self.get_params())

    def _keep_coefficients(self) -> None:
        mean, first = self.model_.posterior.mean, int(getattr(self, "fit_intercept", True))
        self.coef_: Array = mean[first:].copy()
        self.intercept_: Any = float(mean[0]) if first else 0.0

    def _named(self, X: Any) -> Any:
        """With the names that it had as a frame, unless the intercept has one of them."""
        X = X.toarray() if hasattr(X, "toarray") else X
        names = list(getattr(self, "feature_names_in_", []))
        return frame_like(X, names, X) if names and INTERCEPT not in names else X

    def _rows_to_forecast(self, X: Any) -> Iterator[Any]:
        _validation.check_is_fitted(self)
        X = _validation.validate_data(self, X, reset=False, dtype=float, accept_sparse="csr")
        return (self._named(X[rows]) for rows in _blocks(X))


def _blocks(X: Any) -> Iterator[slice]:
    rows, columns = X.shape
    step = max(_DENSE_CELLS // columns, 1) if hasattr(X, "toarray") else rows
    return (slice(first, first + step) for first in range(0, rows, step))


class _OfOneTarget(_Wrapper):
    @property
    def posterior_(self) -> Posterior:
        """The `Posterior`. Its features have a frame's names, or else their columns' numbers."""
        _validation.check_is_fitted(self)
        posterior: Posterior = self.model_.posterior
        return posterior


class _Regressor(_base.RegressorMixin, _OfOneTarget):  # type: ignore[misc,name-defined]
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """With `return_std`, also each target's standard deviation, the noise included."""
        found = [self.model_.predict_many(rows, return_std) for rows in self._rows_to_forecast(X)]
        if not return_std:
            return np.concatenate(found)
        return np.concatenate([f.mean for f in found]), np.concatenate([f.std for f in found])


class BayesianRegressor(_Regressor):
    """`BayesianLinearRegression`, whose parameters these are. `alpha=None` is its default.

    >>> regressor = BayesianRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> regressor.partial_fit([[4]], [9]).coef_.round(9).tolist()
    [2.0]
    """

    _class = BayesianLinearRegression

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

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The expected targets. With `return_std`, also their deviations, the noise included."""
        if self.alpha is None or return_std:
            return super().predict(X, return_std)
        blocks = self._rows_to_forecast(X)  # the kernel only approximates a very wide fit
        return np.concatenate([np.asarray(rows) @ self.coef_ + self.intercept_ for rows in blocks])

    def _model_params(self) -> dict[str, Any]:
        params = super()._model_params()
        params["intercept"] = params.pop("fit_intercept")
        return params | {"alpha": FLAT if self.alpha is None else self.alpha}


class BayesianPoissonRegressor(_Regressor):
    """`BayesianPoissonRegression`. `coef_` and `intercept_` give the log of the mean count."""

    _class = BayesianPoissonRegression

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class BayesianClassifier(_base.ClassifierMixin, _OfOneTarget):  # type: ignore[misc,name-defined]
    """`BayesianLogisticRegression`, for any labels. Of two, the later one of `classes_` is the yes.

    >>> classifier = BayesianClassifier().fit([[1], [2], [8], [9]], ["ok", "ok", "worn", "worn"])
    >>> classifier.predict([[7]]).tolist()
    ['worn']
    """

    _class = BayesianLogisticRegression
    _target_checks: ClassVar[dict[str, bool]] = {}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn these rows."""
        return self._learn_labels(X, y, None, sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn more rows. A new label may come at any time, so `classes` is not needed."""
        return self._learn_labels(X, y, classes, sample_weight, not hasattr(self, "model_"))

    def _learn_labels(self, X: Any, y: Any, classes: Any, sample_weight: Any, afresh: bool) -> Self:
        X, y = self._checked(X, y, afresh)
        _multiclass.check_classification_targets(y)
        known = [] if afresh else self.classes_[np.argsort(self._places)].tolist()
        given = np.unique(y) if classes is None else np.union1d(y, classes)
        labels = known + [label for label in given.tolist() if label not in known]
        numbers = np.array([labels.index(label) for label in given.tolist()])
        encoded = numbers[np.searchsorted(given, y)]
        self.model_ = self._taught(X, encoded, sample_weight, afresh, len(labels))
        self._fitted_params = self._model_params()
        self._order = np.argsort(labels)
        self.classes_: Any = np.array(labels)[self._order]
        self._keep_coefficients()
        return self

    @property
    def _places(self) -> Any:
        """Where the model has each of `classes_`."""
        return getattr(self, "_order", np.arange(2))

    def _keep_coefficients(self) -> None:
        means = np.array([posterior.mean for posterior in self.model_.posteriors.values()])
        if len(means) > 1:
            means = means[self._places]
        elif self._places[0]:
            means = -means
        self.coef_, self.intercept_ = means[:, 1:], means[:, 0]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each label, in the order of `classes_`."""
        blocks = self._rows_to_forecast(X)
        found = np.concatenate([self.model_.predict_proba_many(rows) for rows in blocks])
        found = found[:, self._places]
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


class MultiTargetRegressor(_base.RegressorMixin, _Wrapper):  # type: ignore[misc,name-defined]
    """`MultiTargetRegression`, for a y with a column for each target."""

    _class = MultiTargetRegression
    _target_checks: ClassVar[dict[str, bool]] = {"y_numeric": True, "multi_output": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool) -> Self:
        y = y.toarray() if hasattr(y, "toarray") else y
        if not afresh and y.shape[1:] != self._row_shape:
            raise ValueError(f"y has rows of shape {y.shape[1:]}, but had {self._row_shape}")
        self._row_shape: tuple[int, ...] = y.shape[1:]
        return super()._learn(X, y.reshape(len(y), -1), sample_weight, afresh)

    def _keep_coefficients(self) -> None:
        means = np.array([posterior.mean for posterior in self.model_.posteriors.values()])
        means = means.reshape(*self._row_shape, -1)
        self.coef_, self.intercept_ = means[..., 1:], means[..., 0]

    def predict(self, X: Any) -> Array:
        """A column for each target."""
        means = [self.model_.predict_many(rows) for rows in self._rows_to_forecast(X)]
        return np.concatenate(means).reshape(-1, *self._row_shape)

    @property
    def posteriors_(self) -> dict[Name, Posterior]:
        """Each target's `Posterior`, by the number of its column."""
        _validation.check_is_fitted(self)
        return dict(self.model_.posteriors)


class _Tabular(_base.BaseEstimator):  # type: ignore[misc,name-defined]
    """`fit` takes the rows in an order of its own, so they may be sorted in any way."""

    _class: ClassVar[Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _checked(self, X: Any, afresh: bool) -> Any:
        """A frame stays as it is, with its columns' types."""
        if is_pandas(X) or hasattr(X, "schema"):
            return _validation.validate_data(self, X, reset=afresh, skip_check_array=True)
        X = np.array(X, object) if isinstance(X, list) else X
        return _validation.validate_data(self, X, reset=afresh, dtype=None, ensure_all_finite=False)

    def _rows(self, X: Any, afresh: bool = False) -> list[dict[Name, Any]]:
        X = self._checked(X, afresh)
        return list(RawRows(X, getattr(self, "feature_names_in_", range(X.shape[1]))))

    def _learn(self, X: Any, y: Any, afresh: bool, shuffles: bool) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        rows, targets = self._rows(X, afresh), self._targets(_validation.column_or_1d(y, warn=True))
        _validation.check_consistent_length(rows, targets)
        model = self._class(max_features=2 * self.n_features_in_) if afresh else self.model_
        order = np.random.default_rng(0).permutation(len(rows)) if shuffles else range(len(rows))
        for row in order:
            model.learn_one(rows[row], targets[row])
        if shuffles and rows:
            model._choose()
        self.model_: Any = model
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn these rows."""
        return self._learn(X, y, afresh=True, shuffles=True)


class TabularRegressor(_base.RegressorMixin, _Tabular):  # type: ignore[misc,name-defined]
    """`TabularRegression`, for a frame with text and gaps. It makes no use of the rows' order."""

    _class = regression.TabularRegression

    def _targets(self, y: Any) -> list[Any]:
        return list(_validation.check_array(y, ensure_2d=False, dtype=float, input_name="y"))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn more rows."""
        return self._learn(X, y, not hasattr(self, "model_"), shuffles=False)

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """With `return_std`, also each target's standard deviation, the noise included."""
        _validation.check_is_fitted(self)
        found = self.model_._forecast_apart(self._rows(X))
        return (found.mean, found.std) if return_std else found.mean


class TabularClassifier(_base.ClassifierMixin, _Tabular):  # type: ignore[misc,name-defined]
    """`streamblr.TabularClassifier`, for a frame with text and gaps."""

    _class = classifier.TabularClassifier

    def _targets(self, y: Any) -> list[Any]:
        _validation.assert_all_finite(y, input_name="y")
        _multiclass.check_classification_targets(y)
        return list(y.tolist())

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn these rows."""
        self.classes_: Any = np.unique(super().fit(X, y).model_.classes)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. A new label may come at any time, so `classes` is not needed."""
        self._learn(X, y, not hasattr(self, "model_"), shuffles=False)
        known = [*getattr(self, "classes_", ()), *(() if classes is None else classes)]
        self.classes_ = np.unique([*known, *self.model_.classes])
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each label, in the order of `classes_`."""
        _validation.check_is_fitted(self)
        found, labels = map(self.model_.predict_proba_one, self._rows(X)), self.classes_.tolist()
        return np.array([[row.get(label, 0.0) for label in labels] for row in found])

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
