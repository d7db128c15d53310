"""What the estimators share beyond the compiled per-row calls: batches, state and river."""

from __future__ import annotations

import copy
import math
import warnings
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from river import base

from .._kernel.core import Core, add_row_calls, plain_row
from .._text import plain_table, printable
from .._types import Array, Json, Name, Row
from ..checkpoint.model import ModelState, named_arrays
from ..checkpoint.saveable import Saveable
from .absence import Guess, mixture_of, plausible_rows
from .arrays import is_frame, is_pandas, series_like
from .dropouts import WeighedRow, as_learned
from .parameters import from_plain, to_plain
from .predictive import Path, Predictions
from .rows import Missing, RowArrays, read_features, read_rows

_NO_FORECAST = (math.nan,) * 4


def _is_sparse(X: Any) -> bool:
    """As a frame of word counts is, which leaves out the words that it does not have."""
    return is_pandas(X) and all(hasattr(dtype, "fill_value") for dtype in X.dtypes)


class Estimator(Core, Saveable, base.Estimator):
    """The base of the regressions. A state names a subclass by its `_kind`."""

    _classes: ClassVar[dict[str, type[Estimator]]] = {}

    _big_batch: ClassVar[int] = 1000  # rows, from which a batch may take a way of its own

    max_features: int

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_kind" in vars(cls):
            cls._classes[cls._kind], cls._restored = cls, cls._parameters
            add_row_calls(cls)

    def learn_many(
        self, X: Any, y: Any, w: Any = None, t: Any = None, *, missing: Missing = "raise"
    ) -> None:
        """Learn the rows of a 2-D array or a data frame, as `learn_one` would in turn.

        An array's columns are named 0, 1, and so on. A pandas series for `y`, `w` or `t` is aligned
        by its labels. `missing="skip"` leaves out rows with a missing value.
        """
        rows = self._read_rows(X, y, w, t, missing).complete()
        rows = self._run_while_lacking(X, rows)[0]
        if len(rows.x) < self._big_batch or not self._learn_big_batch(rows):
            self._run_rows(rows, outputs=0)
        if _is_sparse(X) and len(rows.x):
            self._note_absences(())

    def _learn_big_batch(self, rows: RowArrays) -> bool:
        """Returns whether the model had a quicker way, and took it."""
        return False

    @overload
    def predict_many(self, X: Any, with_dist: Literal[False] = False, t: Any = None) -> Any: ...
    @overload
    def predict_many(self, X: Any, with_dist: Literal[True], t: Any = None) -> Predictions: ...
    def predict_many(self, X: Any, with_dist: bool = False, t: Any = None) -> Any:
        """Each row's expected target, as an array or a series. `with_dist` gives `Predictions`.

        `X` may leave out only a column that has held nothing but 0 and 1.
        """
        forecasts = self._forecast_rows(X, t, outputs=4 if with_dist else 1)
        if with_dist:
            return Predictions(forecasts, X, family=self._family)
        return series_like(X, forecasts[0])

    def _forecast_rows(self, X: Any, t: Any, outputs: int) -> Array:
        rows = read_features(X, t)
        self._check_columns(X, rows.names)
        return self._run_rows(rows, outputs)[0]

    def _check_columns(self, X: Any, columns: list[Name]) -> None:
        if columns and not is_frame(X) and (known := self._names_unless_any(columns)):
            problem = f"columns are named {columns[:3]}, but the model's features are {known}"
            raise ValueError(f"an array's {problem}; pass a data frame with those columns")
        self._check_measured(X, columns)

    def _check_measured(self, X: Any, columns: list[Name]) -> None:
        """An absent name counts as 0, which suits a category but not a measurement."""
        if (absent := set(self._names()).difference(columns)) and len(X) and not _is_sparse(X):
            for name in (name for name in self._measured() if name in absent):
                raise ValueError(f"X lacks the column {name!r}, which the model has learned from")

    @abstractmethod
    def _measured(self) -> list[Name]:
        """The features that have been other than 0 and 1."""

    @abstractmethod
    def _guess(self, unknown: list[Name], x: dict[Name, float]) -> Guess:
        """The values that these features may have in the row."""

    def _unknown_in(self, names: Iterable[Name]) -> list[Name]:
        """The measurements that every learned row has had, but a row with these names lacks."""
        complete = self._complete()
        absent = set(complete).difference(names) if complete else ()
        return [name for name in self._measured() if name in absent] if absent else []

    def _plausible_rows(self, unknown: list[Name], x: Row) -> list[dict[Name, float]]:
        row = plain_row(x)
        return plausible_rows(row, unknown, self._guess(unknown, row))

    def _forecast_without(
        self, unknown: list[Name], x: Row, w: float, t: float | None
    ) -> tuple[float, ...]:
        """The kernel calls this for a row that lacks measurements."""
        rows = self._plausible_rows(unknown, x)
        return mixture_of(np.array([self._forecast_as_given(row, w, t) for row in rows]))

    def _as_learned(
        self, unknown: list[Name], given: tuple[Any, ...], t: float, is_precision: bool
    ) -> WeighedRow:
        """And it calls this before it learns one."""
        return as_learned([self], unknown, WeighedRow(*given), t, is_precision)

    def _run_while_lacking(
        self, X: Any, rows: RowArrays, describing: bool = False
    ) -> tuple[RowArrays, list[tuple[float, ...]], list[Array]]:
        """Give rows to `learn_one` for as long as they lack measurements. Returns the other rows,
        and then the forecasts and summaries of those that were given."""
        forecasts: list[tuple[float, ...]] = []
        summaries = []
        while len(rows.x) and (unknown := self._unknown_in(rows.names)):
            if not forecasts:
                if self._family == "yes or no" or _is_sparse(X):
                    break
                self._twin(self._state())._run_rows(rows, 0)  # so that an error changes nothing
                self._widen(rows.names)
            (x, y, w, t), rows = rows.first(), rows.rest()
            is_whole = not any(map(math.isnan, x.values()))
            forecasts.append(self._forecast_without(unknown, x, w, t) if is_whole else _NO_FORECAST)
            if is_whole and not math.isnan(y):
                self.learn_one(x, y, w, t)
            if describing:
                summaries.append(self._describe()[1])
        return rows, forecasts, summaries

    def predict_learn_many(
        self,
        X: Any,
        y: Any,
        w: Any = None,
        t: Any = None,
        *,
        coefficients: bool = False,
        missing: Missing = "raise",
    ) -> Predictions:
        """Forecast each row and then learn it, in one compiled loop. Returns `Predictions`.

        With `coefficients`, the result also has the coefficients after each row.
        """
        rows = self._read_rows(X, y, w, t, missing)
        rows, first_forecasts, first_summaries = self._run_while_lacking(X, rows, coefficients)
        forecasts, described = self._run_rows(rows, 4, coefficients)
        if first_forecasts:
            forecasts = np.column_stack([*first_forecasts, forecasts])
        if first_summaries:
            described = described[0], np.vstack([*first_summaries, described[1]])
        return Predictions(forecasts, X, described and self._path(*described), self._family)

    def _read_rows(self, X: Any, y: Any, w: Any, t: Any, missing: Missing) -> RowArrays:
        if t is None and is_pandas(X) and X.index.dtype.kind == "M":
            for name in filter(self._timed_params().get, ["half_life", "drift_per"]):
                advice = "without t each row takes one second; pass t=X.index"
                warnings.warn(f"{name} goes by time, but {advice}", stacklevel=3)
        return read_rows(X, y, w, t, missing)

    def _run_rows(
        self, rows: RowArrays, outputs: int, describing: bool = False, is_unordered: bool = False
    ) -> tuple[Array, Any]:
        names, x, y, w, t, skips = rows
        forecasts = np.empty((outputs, len(x)))
        out = forecasts if outputs else None
        bad, described = self._run(names, x, y, w, t, out, describing, skips, is_unordered)
        if bad >= 0:
            rows.explain(bad)
        return forecasts, described

    @abstractmethod
    def _path(self, names: list[Name], summaries: Array) -> Path:
        """From the kernel's summary after each row."""

    def debug_one(self, x: Row, decimals: int = 5) -> str:
        """A table of each feature's contribution to the prediction, largest first."""
        weights, values = self._coefficients(), plain_row(x)
        if unknown := self._unknown_in(values):
            values |= zip(unknown, self._guess(unknown, values).means.tolist(), strict=True)
        terms = [(printable(name), value, weights.get(name, 0.0)) for name, value in values.items()]
        terms += self._other_terms(x, values, weights)
        terms.sort(key=lambda term: -term[1] * term[2])
        rows = [[name, *(f"{n:,.{decimals}f}" for n in (v, w, v * w))] for name, v, w in terms]
        return plain_table([["Name", "Value", "Weight", "Contribution"], *rows])

    @abstractmethod
    def _coefficients(self) -> dict[Name, float]: ...

    @abstractmethod
    def _other_terms(
        self, x: Row, values: dict[Name, float], weights: dict[Name, float]
    ) -> list[tuple[str, float, float]]:
        """The name, value and weight of what the prediction holds beside the features, whose
        `values` include those that the row `x` lacks."""

    def _admit(self, first_values: dict[Name, float]) -> None:
        """Add features that existed during the earlier rows, but were not given. Without this, the
        model would assume that they were 0 in those rows."""
        first = len(self._names())
        self._widen(list(first_values))
        state = self._state()
        self._start_from(state.arrays(), first, np.array(list(first_values.values())))
        self._load_arrays(state)

    @abstractmethod
    def _start_from(self, arrays: dict[str, Array], first: int, values: Array) -> None:
        """Use `values` as the origins of the features from index `first` on."""

    def _timed_params(self) -> Json:
        """The parameters that go by each row's time."""
        return {}

    def _params(self) -> Json:
        return {name: getattr(self, name) for name in self._parameters}

    def _plain_params(self) -> Json:
        return to_plain(self._params())

    def _state(self) -> ModelState:
        names, values, fields = self._dump()
        return ModelState(self._kind, self._plain_params(), names, fields, values)

    @classmethod
    def _from_state(cls, state: ModelState) -> Any:
        kind = cls._classes[state.kind]
        model = kind.__new__(kind)
        model._restore(state)
        return model

    def _twin(self, state: ModelState) -> Self:
        """With these parameters, from a state that it `_stores_as`. Far quicker than `clone`."""
        model = type(self).__new__(type(self))
        vars(model).update(vars(self))
        if len(vars(self)) > len(self._parameters):
            vars(model).update(copy.deepcopy(self._attributes()))
        model._configure_like(self)
        model._load(list(state.names), state.values, self._room_in(state))
        return model

    def _room_in(self, state: ModelState) -> int:
        """For the rows that it keeps."""
        return state.fields.get("window.y", 0)

    def _stores_as(self, state: ModelState) -> bool:
        """Whether the state's arrays are this release's, in its order."""
        fields = self._fields(len(state.names), self._room_in(state))
        return list(fields.items()) == list(state.fields.items())

    def _restore(self, state: ModelState) -> None:
        self._set_up(from_plain(state.params))
        self._load_arrays(state)

    def _load_arrays(self, state: ModelState) -> None:
        """Arrays that the state lacks start as in a new model. Unknown arrays are ignored."""
        names, values = list(state.names), state.values
        room = self._room_in(state)
        fields = self._fields(len(names), room)
        if not self._stores_as(state):
            if 2 * len(fields.keys() & state.fields.keys()) < len(state.fields):
                raise ValueError("its arrays are those of another kind of model")
            self._load(names, None, room)
            values, stored = self._dump()[1], state.arrays()
            for name, array in named_arrays(fields, values).items():
                if len(stored.get(name, array)) != len(array):
                    raise ValueError(f"its array {name!r} does not fit the features")
                array[:] = stored.get(name, array)
        self._load(names, np.ascontiguousarray(values, dtype=float), room)

    @abstractmethod
    def _set_up(self, params: dict[str, Any]) -> None:
        """Check and keep the parameters, and become an empty model."""

    def _inherit(self, source: Self) -> None:
        self._load_arrays(source._state())


add_row_calls(Estimator)
