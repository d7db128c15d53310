"""Fitting and predicting over Dask data frames (the `dask` extra).

Rows stay where they lie. Only models cross the network, merged eight at a time.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ._errors import require
from ._kernel.core import checked_level
from ._types import Name
from .checkpoint.saveable import ModelsByKey
from .regression.estimator import Estimator
from .regression.exact import BayesianLinearRegression

__all__ = ["fit", "fit_by_key", "predict"]

_dask = require("dask", "dask")
_pandas = require("pandas", "dask")
_FAN_IN = 8
_OUTPUTS = ["mean", "variance", "lower", "upper"]


def fit(
    model: BayesianLinearRegression,
    frame: Any,
    target: Name,
    features: Sequence[Name] | None = None,
    weight: Name | None = None,
) -> BayesianLinearRegression:
    """A new model that knows what `model` knows, and every row of `frame`.

    `features` defaults to all other numeric columns, and `weight` names a column of weights.
    """
    fitted = _fit(model, frame, target, None, features, weight)
    return model.merge(fitted[None])


def fit_by_key(
    model: BayesianLinearRegression,
    frame: Any,
    target: Name,
    key: Name,
    features: Sequence[Name] | None = None,
    weight: Name | None = None,
) -> ModelsByKey:
    """As `fit`, with one model for each value of the column `key`. No shuffle is needed."""
    fitted = _fit(model, frame, target, key, features, weight)
    return ModelsByKey({value: model.merge(parts) for value, parts in fitted.items()})


def predict(
    model: Estimator | Mapping[Any, Estimator],
    frame: Any,
    key: Name | None = None,
    level: float = 0.95,
) -> Any:
    """A lazy frame of `mean`, `variance`, `lower` and `upper`, with the index of `frame`.

    For models by key, `key` names the column. A row whose key has no model gets NaN.
    """
    checked_level(level)
    if isinstance(model, Mapping) != (key is not None):
        if key is None:
            raise ValueError("these are models by key, so give the key's column as key=")
        raise ValueError("this is a single model, so leave out key=")
    models = dict(model) if isinstance(model, Mapping) else {None: model}
    features = list(dict.fromkeys(name for model in models.values() for name in model._names()))
    columns = _checked(frame, [*features, *[key] * (key is not None)])
    shared = _dask.delayed(models, traverse=False)  # sent to each worker once
    meta = _pandas.DataFrame(columns=_OUTPUTS, index=frame._meta.index, dtype=float)
    return frame[columns].map_partitions(_predict_part, shared, features, key, level, meta=meta)


def _checked(frame: Any, columns: list[Name]) -> list[Name]:
    if not hasattr(frame, "to_delayed"):
        raise TypeError(f"expected a Dask data frame, not {type(frame).__name__}; use learn_many")
    for name in columns:
        if name not in frame.columns:
            raise ValueError(f"there is no column {name!r}; the columns are {list(frame.columns)}")
    return list(dict.fromkeys(columns))  # the key may be a feature too


def _fit(
    model: BayesianLinearRegression,
    frame: Any,
    target: Name,
    key: Name | None,
    features: Sequence[Name] | None,
    weight: Name | None,
) -> dict[Name, BayesianLinearRegression]:
    empty = model.clone().merge(model.clone())  # refuses an inexact model before any work
    used = _checked(frame, [name for name in (target, key, weight) if name is not None])
    if features is None:
        numeric = frame.select_dtypes(["number", "bool"], "timedelta").columns
        features = [name for name in numeric if name not in used]
    parts = frame[_checked(frame, [*features, *used])].to_delayed()
    fit_part, merge = _dask.delayed(_fit_part), _dask.delayed(_merge)
    level = [fit_part(part, empty, list(features), target, key, weight) for part in parts]
    while len(level) > 1:
        level = [merge(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()  # type: ignore[no-any-return]


def _groups(part: Any, key: Name | None) -> dict[Name, Any]:
    """Each key's row positions."""
    if key is None:
        return {None: slice(None)}
    indices = part.groupby(key, observed=True, sort=False).indices
    return {k.item() if isinstance(k, np.generic) else k: rows for k, rows in indices.items()}


def _fit_part(
    part: Any,
    empty: BayesianLinearRegression,
    features: list[Name],
    target: Name,
    key: Name | None,
    weight: Name | None,
) -> dict[Name, BayesianLinearRegression]:
    if key is not None and part[key].isna().any():
        raise ValueError(f"the key {key!r} is missing in some rows; drop or fill them first")
    models = {}
    for value, rows in _groups(part, key).items():
        of_key, models[value] = part.iloc[rows], empty.clone()
        models[value].learn_many(
            of_key[features], of_key[target], None if weight is None else of_key[weight]
        )
    return models


def _merge(*parts: dict[Name, BayesianLinearRegression]) -> dict[Name, BayesianLinearRegression]:
    keys = dict.fromkeys(key for part in parts for key in part)
    merge = BayesianLinearRegression.merge
    return {key: reduce(merge, [part[key] for part in parts if key in part]) for key in keys}


def _predict_part(
    part: Any, models: dict[Name, Estimator], features: list[Name], key: Name | None, level: float
) -> Any:
    values = np.full((len(part), len(_OUTPUTS)), np.nan)
    for value, rows in _groups(part, key).items():
        if value in models:
            found = models[value].predict_many(part.iloc[rows][features], with_dist=True)
            values[rows] = np.column_stack([found.mean, found.variance, *found.interval(level)])
    return _pandas.DataFrame(values, columns=_OUTPUTS, index=part.index)
