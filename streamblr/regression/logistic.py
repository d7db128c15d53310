"""Classes: a yes or no, or any number of labels."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn, Self

import numpy as np
from river.base import Classifier

from .._kernel.core import MOST_CLASSES, add_class_calls
from .._types import Array, Json, Row, is_null, is_real
from ..checkpoint.model import ModelState
from .arrays import as_labels, check_in_row, frame_like, is_frame, series_like
from .estimator import Estimator
from .factor import stored_arrays
from .linked import PULL, ROW_HEAD, LinkedRegression, Y, sample_in
from .posterior import Posterior
from .predictive import Predictions
from .rows import Missing, aligned, read_features

_YES_OR_NO = [False, True]
# A new class replaces the model's state, and no other thread may learn meanwhile.
_ADDING = threading.RLock()


class BayesianLogisticRegression(LinkedRegression, Classifier):
    """Bayesian logistic regression, for any number of classes. It needs no scaler.

    A target is True or False, a share of successes with its trials as the weight, or any other
    label: text or a whole number. A new label may come at any time.

    Parameters
    ----------
    forgetting
        The weight that the past keeps at each row.
    max_features
        The most feature names to accept.

    Examples
    --------
    >>> model = BayesianLogisticRegression()
    >>> for degrees in [60, 95, 70, 90, 65, 99] * 10:
    ...     model.learn_one({"temperature": degrees}, degrees > 80)
    >>> round(model.predict_proba_one({"temperature": 97})[True], 1)
    1.0
    """

    _kind = "logistic"

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Any]:
        """The labels. Of two, `posterior` gives the log odds of the second."""
        return list(self._labels or _YES_OR_NO)

    @property
    def posterior(self) -> Posterior:
        """A snapshot of the coefficients of the log odds, for two classes."""
        if self._has_many_classes():
            raise ValueError("each of its classes has its own coefficients: use posteriors")
        return super().posterior

    @property
    def posteriors(self) -> dict[Any, Posterior]:
        """Each class's coefficients. Of two classes, only the second has any."""
        with _ADDING:
            posteriors = self._posteriors()
            return dict(zip(self.classes[-len(posteriors) :], posteriors, strict=True))

    def _has_many_classes(self) -> bool:
        return len(self._labels or ()) > 2

    def _probabilities_by_label(self, x: Row) -> dict[Any, float]:
        """The kernel's `predict_proba_one` calls this, unless the classes are False and True."""
        with _ADDING:
            return dict(zip(self.classes, self._probabilities_of(x), strict=True))

    def _probabilities_of(self, x: Row) -> list[float]:
        if not self._has_many_classes():
            second = Estimator.predict_one(self, x)
            return [1 - second, second] if len(self.classes) == 2 else [1.0]
        probabilities, unknown = self._classify(x)
        if not unknown:
            return probabilities
        found = [self._classify(row)[0] for row in self._plausible_rows(unknown, x)]
        return list(np.mean(found, axis=0).tolist())

    def predict_one(self, x: Row, t: Any = None) -> Any:  # type: ignore[override]
        """The likeliest class or, as in river, None before any row."""
        if self._labels is None:
            yes = Estimator.predict_one(self, x)
            return yes > 0.5 if yes != 0.5 or self._describe()[1][0] else None
        probabilities = self._probabilities_by_label(x)
        return max(probabilities, key=probabilities.__getitem__)

    def predict_dist_one(self, x: Row, t: Any = None) -> NoReturn:
        """Always refused: use `predict_proba_one`."""
        raise TypeError("a class's distribution is its probability: use predict_proba_one")

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of the `classes`, in a frame like X or in an array."""
        classes, probabilities = self._probabilities_in(X)
        return frame_like(X, classes, probabilities) if is_frame(X) else probabilities

    def predict_many(self, X: Any) -> Any:  # type: ignore[override]
        """The likeliest classes, as a series like X, or an array."""
        classes, probabilities = self._probabilities_in(X)
        return series_like(X, as_labels(classes)[probabilities.argmax(axis=1)])

    def _probabilities_in(self, X: Any) -> tuple[list[Any], Array]:
        with _ADDING:
            classes = self.classes
            if len(classes) <= 2:
                second = self._forecast_rows(X, None, outputs=1)[0]
                both = np.column_stack([1 - second, second])
                return classes, both if len(classes) == 2 else np.ones((len(both), 1))
            rows = read_features(X, None)
            self._check_columns(X, rows.names)
            probabilities = np.empty((len(rows.x), len(classes)))
            bad, _ = self._run(rows.names, rows.x, None, None, None, probabilities, False, False)
            if bad >= 0:
                rows.explain(bad)
            return classes, probabilities

    def learn_many(
        self, X: Any, y: Any, w: Any = None, t: Any = None, *, missing: Missing = "raise"
    ) -> None:
        """Learn the rows of a 2-D array or a data frame, in any order.

        An array's columns are named 0, 1, and so on. A pandas series for `y` or `w` is aligned by
        its labels. `missing="skip"` leaves out rows with a missing value.
        """
        targets = aligned(y, X, "y")
        if self._labels is None and _are_shares(targets):
            return super().learn_many(X, y, w, t, missing=missing)
        labels = _labels_in(targets, skips=missing == "skip")

        def learn(model: Self) -> None:
            numbers = {label: number for number, label in enumerate(model.classes)}
            encoded = np.array([numbers.get(label, np.nan) for label in labels], float)
            Estimator.learn_many(model, X, encoded, w, t, missing=missing)

        present = [label for label in labels if label is not None]
        if len(labels) >= self._big_batch or set(present) <= set(self._labels or ()):
            return self._with_classes(present, learn)
        # A small batch meets its classes one by one, exactly as `learn_one` would.
        with _ADDING:
            self.clone(include_attributes=True)._with_classes(present, learn)  # to check the rows
            copy = self.clone(include_attributes=True)
            rows = self._read_rows(X, [label is None and np.nan for label in labels], w, t, missing)
            weights = np.ones(len(labels)) if rows.w is None else rows.w
            for x, label, weight in zip(rows.x.tolist(), labels, weights.tolist(), strict=True):
                if label is not None and not np.isnan([*x, weight]).any():
                    copy.learn_one(dict(zip(rows.names, x, strict=True)), label, weight)
            self._copy_from(copy)

    def predict_learn_many(self, X: Any, y: Any, *arguments: Any, **options: Any) -> Predictions:
        """Forecast each row and then learn it, for targets of True or False, or shares. The
        result's `mean` is the probability of a yes."""
        if self._labels is not None:
            raise TypeError("predict_learn_many is for a yes or no; this model has other classes")
        return super().predict_learn_many(X, y, *arguments, **options)

    def _learn_label(self, x: Row, y: Any, w: float) -> None:
        """The kernel's `learn_one` calls this for any target but a plain yes, no or share."""
        if self._labels is None and (is_real(y) or isinstance(y, np.bool_)) and 0 <= y <= 1:
            return self._learn_class(x, y, w)
        label = _checked_label(y)
        self._with_classes(
            [label], lambda model: model._learn_class(x, model.classes.index(label), w)
        )

    def _with_classes(self, labels: Iterable[Any], learn: Callable[[Self], None]) -> None:
        """If any label is new, a copy learns. So a call that raises changes nothing."""
        with _ADDING:
            known = self._seen_labels() if self._labels is None else self._labels
            new = [label for label in dict.fromkeys(labels) if label not in known]
            if self._labels is not None and not new:
                return learn(self)
            with suppress(TypeError):
                new = sorted(new)
            wider = self._with_labels(
                _extended(known, new) if self._labels is None else known + new
            )
            learn(wider)
            self._copy_from(wider)

    def _seen_labels(self) -> list[Any]:
        """Of a model that has had only yes or no."""
        arrays = stored_arrays(self)[2]
        targets = np.unique(sample_in(arrays)[:, Y]).tolist()
        if not {0, 1}.issuperset(targets):
            raise ValueError("it has learned shares of successes, so it can take no other label")
        return list(map(bool, targets)) if _is_sample_whole(arrays) else _YES_OR_NO

    def _with_labels(self, labels: list[Any]) -> Self:
        if len(labels) > MOST_CLASSES:
            raise ValueError(f"a model has at most {MOST_CLASSES:,} classes; is y a quantity?")
        state = self._state()
        if self._labels is None and labels[0] == 1:
            _swap_classes(state.arrays())
        wider = type(self).__new__(type(self))
        wider._set_up(self._params() | {"classes": {"names": labels}})
        if len(labels) <= 2:
            wider._load_arrays(state)
            return wider
        arrays = state.arrays()
        if not _is_sample_whole(arrays):
            raise ValueError(
                "it was saved by a release that kept none of its rows, so it can take no third "
                "class; learn the rows again in a new model"
            )
        wider._load(list(state.names), None, self._room_in(state))
        names, values, grown = stored_arrays(wider)
        for name in grown.keys() & arrays.keys():
            if len(grown[name]) == len(arrays[name]):
                grown[name][:] = arrays[name]
        _copy_sample(sample_in(arrays), sample_in(grown), 1 + len(names), self._has_many_classes())
        wider._load(names, values, self._room_in(state))
        if arrays["rows"].item():
            wider._revise()
        return wider

    def _set_up(self, params: dict[str, Any]) -> None:
        params = dict(params)
        labels = params.pop("classes", {}).get("names")
        super()._set_up(params)
        if labels:
            self._configure_for(len(labels) if len(labels) > 2 else 1)
            self._labels = list(labels)

    def _state(self) -> ModelState:
        with _ADDING:
            state = super()._state()
            classes: Json = {"classes": {"names": self.classes}} if self._labels else {}
        return state._replace(params=state.params | classes)

    def _inherit(self, source: Self) -> None:
        self._set_up(self._params() | {"classes": {"names": source._labels}})
        super()._inherit(source)


add_class_calls(BayesianLogisticRegression)


def _is_sample_whole(arrays: dict[str, Array]) -> bool:
    return bool(arrays["sample.weight"] >= (1 - 1e-6) * arrays["prior.weight"])


def _swap_classes(arrays: dict[str, Array]) -> None:
    """The yes becomes the first class, so the log odds change their sign."""
    sample = sample_in(arrays)
    sample[:, Y] = 1 - sample[:, Y]
    for negated in arrays["target"], arrays["review.anchors"], sample[:, PULL]:
        negated *= -1


def _copy_sample(source: Array, target: Array, columns: int, keeps_sites: bool) -> None:
    kept = source.shape[1] - columns if keeps_sites else ROW_HEAD
    target[:, :kept] = source[:, :kept]
    target[:, -columns:] = source[:, -columns:]


def _extended(seen: list[bool], new: list[Any]) -> list[Any]:
    """The labels, once there is another than a yes or no."""
    labels: list[Any] = list(map(int, seen)) if all(type(label) is int for label in new) else seen
    return labels + new


def _checked_label(y: Any) -> Any:
    label = y.item() if isinstance(y, np.generic) else y
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, str | int | tuple):
        raise (ValueError if is_real(label) else TypeError)(
            f"the target y is {label!r}, but a class is text, a whole number, True or False. A "
            "share of successes lies from 0 to 1, and goes with no other labels"
        )
    return label


def _are_shares(y: Any) -> bool:
    """Whatever is wrong with their shape, or missing among them, is for the usual checks."""
    values = np.asarray(y.to_numpy() if hasattr(y, "to_numpy") else y)
    if values.dtype.kind in "fiub":
        return not ((values < 0) | (values > 1)).any()
    cells = (cell for cell in values.ravel().tolist() if not is_null(cell))
    return all(
        isinstance(cell, bool | np.bool_) or (is_real(cell) and 0 <= cell <= 1) for cell in cells
    )


def _labels_in(y: Any, skips: bool) -> list[Any]:
    """With None for one that is missing."""
    cells = np.asarray(y.to_numpy() if hasattr(y, "to_numpy") else y, object)
    if cells.ndim != 1 and cells.shape[1:] != (1,):
        raise ValueError(f"y must have one value per row, not shape {cells.shape}")
    labels, known = cells.ravel().tolist(), {}
    for row, cell in enumerate(labels):
        if cell not in known:
            if not (skips and is_null(cell)):
                check_in_row(row, _checked_label, cell)
            known[cell] = None if is_null(cell) else _checked_label(cell)
        labels[row] = known[cell]
    return list(labels)
