"""What the tabular regression and classifier share: choosing in time, saving and explaining."""

import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from .._kernel.core import checked_level, make_predictive
from .._locks import guarded
from .._text import plain_table, printable
from .._types import Json, Name, is_null
from ..checkpoint.model import ModelState
from ..checkpoint.saveable import Saveable
from ..regression.parameters import check_pace
from ..time.frames import frame_of
from ..time.stamps import ROWS
from . import storing, tuning
from ._loops import FIRST_COLUMN, TabularStream
from .basis import first_fit
from .choosing import Choice
from .explaining import Explainer

_NAMES_KEPT = 512  # of a text's values, which leaves room for new ones until the next choice
_BASIS_BYTES = 1_000_000


class TabularModel(Saveable):
    """A subclass has a `_stream` of its own kind. Each call holds the model's lock."""

    _parameters = ("max_features",)
    _restored = (*_parameters, "_stream", "_lock", "_labels")
    _choice: ClassVar[type[Choice]]
    _first_variance: ClassVar[float]

    max_features: int
    _stream: Any

    def __init__(self, max_features: int = 1000) -> None:
        check_pace(forgetting=1.0, max_features=max_features)
        self.max_features = max_features
        self._lock = guarded(self, threading.RLock())
        self._stream = self._new_stream()
        self._stream.adopt(
            first_fit(1, self._first_variance), np.empty((0, 3)), tuning.FIRST_CHOICE
        )

    @abstractmethod
    def _new_stream(self) -> TabularStream: ...

    def _choose(self) -> None:
        """Choose the basis afresh. If that is interrupted, the former one goes on."""
        stream: TabularStream = self._stream
        sample = stream.sampled()
        is_text = [False] * FIRST_COLUMN + [codes is not None for codes in stream.columns.codes]
        choice = self._choice(
            sample, is_text, stream.rows, stream.posterior.current(), stream.groups
        )
        fit, entries = choice.made()
        stream.adopt(fit, entries, _wait(stream.rows, is_settled=not choice.additions))
        for cells, codes in zip(sample.T[FIRST_COLUMN:], stream.columns.codes, strict=True):
            if codes and len(codes) > _NAMES_KEPT:
                _keep_commonest(codes, cells)

    # Explaining.

    def _explainer(self) -> Explainer:
        return Explainer(self._stream)

    def _effects(self, level: float, labels: Sequence[Any] | None) -> Any:
        bound = make_predictive(0, 1, 0, np.inf).interval(checked_level(level))[1]
        with self._lock:
            effects = list(self._explainer().effects())
        outputs = len(labels or [None])
        named = {"feature": [e.feature for e in effects], "value": [e.value for e in effects]}
        columns = {name: _objects(cells).repeat(outputs) for name, cells in named.items()}
        if labels is not None:
            columns["label"] = np.tile(_objects(labels), len(effects))
        means = np.ravel([effect.means for effect in effects])
        halves = bound * np.repeat([effect.deviation for effect in effects], outputs)
        return frame_of(
            columns | {"effect": means, "lower": means - halves, "upper": means + halves}, ROWS
        )

    def _importances(self) -> dict[Name, float]:
        with self._lock:
            return self._explainer().importances()

    def _contributions(self, x: Mapping[Name, Any], output: int) -> list[tuple[str, str, float]]:
        """Each feature's name, value and contribution, largest first; and then the baseline."""
        baseline, parts = self._explainer().contributions(self._stream.cells_of([x])[:, 0])
        rows = [
            (printable(name), _shown(x.get(name)), float(part[output]))
            for name, part in parts.items()
        ]
        rows.sort(key=lambda row: -row[2])
        return [*rows, ("Baseline", "", float(baseline[output]))]

    @staticmethod
    def _table(rows: list[tuple[str, str, float]], decimals: int) -> str:
        cells = [[name, value, f"{part:,.{decimals}f}"] for name, value, part in rows]
        return plain_table([["Name", "Value", "Contribution"], *cells])

    # Saving.

    def merge(self, other: object) -> NoReturn:
        """Always refused: only `BayesianLinearRegression` merges."""
        raise ValueError(f"cannot merge a {type(self).__name__}: each has a basis of its own")

    def _plain_params(self) -> Json:
        return {"max_features": self.max_features}

    def _timed_params(self) -> Json:
        return {}

    def _bytes(self, features: int) -> int:
        """What it is likely to grow to."""
        return 8 * tuning.SAMPLE_ROWS * (FIRST_COLUMN + features) + _BASIS_BYTES

    @property
    def _raw_memory_usage(self) -> int:
        return int(self._stream.nbytes)

    def _state(self) -> ModelState:
        with self._lock:
            arrays = storing.arrays_of(self._stream)
            params = self._plain_params() | {"texts": storing.texts_of(self._stream)}
            columns = self._stream.columns
            params["dated"] = [name in columns.dated for name in columns.names]
            fields = {name: len(array) for name, array in arrays.items()}
            values = np.concatenate(list(arrays.values()))
            return ModelState(self._kind, params, list(self._stream.columns.names), fields, values)

    def _restore(self, state: ModelState) -> None:
        TabularModel.__init__(self, state.params["max_features"])
        self._load(state)

    def _load(self, state: ModelState) -> None:
        if state.fields:
            stream = self._new_stream()
            try:
                storing.restore(stream, list(state.names), state.params["texts"], state.arrays())
                stream.columns.dated.update(compress(state.names, state.params["dated"]))
            except KeyError as error:
                raise ValueError(f"it lacks {error}") from None
            self._stream = stream

    def _inherit(self, source: Self) -> None:
        if (count := len(source._stream.columns.names)) > self.max_features:
            raise ValueError(f"it has {count} features, which is more than max_features")
        self._load(source._state())


def _wait(rows: int, is_settled: bool) -> float:
    """How many more rows the next choice waits for. One comes just as the sample fills, since it
    is the last to see every row."""
    if rows < tuning.YOUNG_ROWS or rows >= tuning.SAMPLE_ROWS:
        return rows
    wait = rows * tuning.GROWTH * (2 if is_settled else 1)
    return tuning.SAMPLE_ROWS - rows if rows + 1.5 * wait > tuning.SAMPLE_ROWS else wait


def _keep_commonest(codes: dict[str, float], cells: Any) -> None:
    values, counts = np.unique(cells, return_counts=True)
    by_code = dict(zip(values.tolist(), counts.tolist(), strict=True))
    for text in sorted(codes, key=lambda text: -by_code.get(codes[text], 0))[_NAMES_KEPT:]:
        del codes[text]


def _objects(values: Sequence[Any]) -> Any:
    return np.fromiter(values, object, len(values))


def _shown(value: Any) -> str:
    if is_null(value):
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else printable(value)[:40]
