"""The classifier that takes raw rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from river.base import Classifier

from .._text import printable
from .._types import Name, is_null
from ..checkpoint.model import TABULAR_CLASSIFIER, ModelState
from ..regression.arrays import as_labels, check_in_row, frame_like, is_frame, series_like
from ..regression.rows import aligned
from ._loops import LabelStream
from .basis import Fit
from .explaining import Explainer
from .frames import RawRows
from .likelihoods import LabelChoice
from .model import TabularModel

_MOST_CLASSES = 200


class TabularClassifier(TabularModel, Classifier):
    """`TabularRegression`'s counterpart for labels. New classes may come at any time, up to 200.

    Parameters
    ----------
    max_features
        The most feature names to accept. A text is one feature, however many values it has.

    Examples
    --------
    >>> model = TabularClassifier()
    >>> for k in range(300):
    ...     heat = (k * 37) % 101
    ...     model.learn_one({"heat": heat}, "fine" if 30 < heat < 70 else "faulty")
    >>> [model.predict_one({"heat": heat}) for heat in (10, 50, 90)]
    ['faulty', 'fine', 'faulty']
    """

    _kind = TABULAR_CLASSIFIER
    _choice, _first_variance = LabelChoice, 2.0
    _stream: LabelStream

    def __init__(self, max_features: int = 1000) -> None:
        super().__init__(max_features)
        self._labels: dict[Any, int] = {}

    def _new_stream(self) -> LabelStream:
        return LabelStream(self.max_features)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Any]:
        """The labels so far, in the order in which they came."""
        return list(self._labels)

    def learn_one(self, x: Mapping[Name, Any], y: Any) -> None:
        """Learn one row. A value is a number, a text or a time. None, NaN or no entry is a gap."""
        with self._lock:
            if (label := _plain_label(y)) not in self._labels:
                self._check_room([label])
                self._stream.check(x)
                self._add_class(label)
            if self._stream.learn(x, self._labels[label]):
                self._choose()

    def _check_room(self, labels: list[Any]) -> None:
        if len(self._labels.keys() | set(labels)) > _MOST_CLASSES:
            raise ValueError(
                f"there are more than {_MOST_CLASSES} classes; for a number, use TabularRegression"
            )

    def _add_class(self, label: Any) -> None:
        """It starts as one row among all so far. Its terms cannot wait for the stream to grow."""
        stream = self._stream
        if self._labels:
            fit: Fit = stream.posterior.current()
            means = np.vstack([fit.means, fit.means.mean(axis=0)])
            means[-1, 0] += math.log(len(self._labels) / (stream.rows + 1))
            entries = np.pad(stream.groups.entries(), ((0, 0), (0, 1)))
            wait = min(stream.facts()["until_choice"], 8 + stream.rows / 32)
            stream.adopt(fit._replace(means=means), entries, wait)
        self._labels[label] = len(self._labels)

    def predict_proba_one(self, x: Mapping[Name, Any], **kwargs: Any) -> dict[Any, float]:
        """Each class's probability. There are none before the first row."""
        with self._lock:
            return dict(zip(self._labels, self._stream.probabilities(x), strict=False))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn the rows of a data frame or a 2-D array, as `learn_one` would in turn."""
        rows, y = RawRows(X), aligned(y, X, "y")
        labels = y.to_list() if hasattr(y, "to_list") else list(y)
        if len(labels) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but y has {len(labels)}")
        for row, label in enumerate(labels):
            check_in_row(row, _plain_label, label)
        with self._lock:
            self._check_room(labels)
            for x, label in zip(rows, labels, strict=True):
                self.learn_one(x, label)

    def _probabilities_in(self, X: Any) -> tuple[list[Any], Any]:
        rows = RawRows(X)
        with self._lock:
            found = np.array(list(map(self._stream.probabilities, rows)))
            return self.classes, found.reshape(len(rows), max(len(self._labels), 1))[
                :, : len(self._labels)
            ]

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of the `classes`, in a frame like X or in an array."""
        classes, probabilities = self._probabilities_in(X)
        return frame_like(X, classes, probabilities) if is_frame(X) else probabilities

    def predict_many(self, X: Any) -> Any:
        """The likeliest classes, as a series like X, or an array."""
        classes, probabilities = self._probabilities_in(X)
        if not classes:
            return series_like(X, np.full(len(probabilities), None))
        return series_like(X, as_labels(classes)[probabilities.argmax(axis=1)])

    def _explainer(self) -> Explainer:
        return Explainer(self._stream, math.exp(self._stream.facts()["adjustment"]))

    def effects(self, level: float = 0.95) -> Any:
        """As `TabularRegression.effects`, with a row for each `label`.

        An effect is on the label's score. Two labels' scores differ by their log odds.
        """
        with self._lock:
            return self._effects(level, self.classes)

    def debug_one(self, x: Mapping[Name, Any], decimals: int = 5) -> str:
        """A table of each feature's contribution to the score of the likeliest class."""
        with self._lock:
            if not (probabilities := self.predict_proba_one(x)):
                return "No row has been learned."
            label = max(probabilities, key=probabilities.__getitem__)
            table = self._table(self._contributions(x, self._labels[label]), decimals)
        return f"{printable(label)}, with a probability of {probabilities[label]:.3f}\n{table}"

    def _state(self) -> ModelState:
        with self._lock:
            state = super()._state()
            return state._replace(params=state.params | {"classes": {"names": self.classes}})

    def _load(self, state: ModelState) -> None:
        super()._load(state)
        labels = state.params.get("classes", {}).get("names", ())
        if max(len(labels), 1) != len(self._stream.posterior.current().means):
            raise ValueError("its classes do not fit its outputs")
        self._labels = {label: number for number, label in enumerate(labels)}


def _plain_label(y: Any) -> Any:
    if is_null(y):
        raise ValueError(f"the label y is {y!r}")
    hash(y)
    return y.item() if isinstance(y, np.generic) else y
