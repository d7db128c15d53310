"""The estimators' parameters: their checks, and their plain form in a state."""

import math
import numbers
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from .._errors import OptionError
from .._kernel.core import LONGEST_WINDOW, as_seconds
from .._types import is_real, is_whole
from .prior import Prior

SOLVERS = ("factored", "sherman-morrison", "diagonal")
_LONGEST_DELAY = 100_000
_PLAIN = {type(None), str, bool, int, float}


class _Flat(float):
    """The default `alpha`. It asks for a flat prior, and as a number it is the precision that
    stands in wherever only a proper prior will do."""

    def __reduce__(self) -> str:
        return "FLAT"


FLAT: float = _Flat(1e-6)
_KEYS = {*_PLAIN, _Flat, timedelta}
_SPANS = timedelta, np.timedelta64


def in_seconds(value: Any) -> Any:
    return as_seconds(value) if isinstance(value, _SPANS) else value


def are_plain(params: Mapping[str, Any]) -> bool:
    """Whether they can be a cache's key."""
    return _KEYS.issuperset(map(type, params.values()))


def to_plain(params: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON would hold them."""
    flat = {"flat": True} if params.get("alpha") is FLAT else {}
    return {name: v if type(v) in _PLAIN else _plain(v) for name, v in params.items()} | flat


def _plain(value: Any) -> Any:
    if isinstance(value, Prior):
        return value.__getstate__()
    if isinstance(value, Mapping):
        return {"names": list(value), "values": list(map(float, value.values()))}
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def from_plain(plain: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(plain)
    if params.pop("flat", False):
        params["alpha"] = FLAT
    if params.get("prior"):
        params["prior"] = Prior._from_state(params["prior"])
    if isinstance(drift := params.get("drift"), dict):
        params["drift"] = dict(zip(drift["names"], drift["values"], strict=True))
    if isinstance(window := params.get("window"), dict):
        params["window"] = timedelta(seconds=window["seconds"])
    return params


def _check_number(name: str, value: Any, low: float, high: float, wanted: str) -> None:
    if not is_real(value):
        raise TypeError(f"{name} must be {wanted}; got {value!r}")
    if not low <= float(value) <= high:
        raise OptionError(name, f"must be {wanted}; got {value!r}")


def _check_count(name: str, value: Any, low: int, high: float, wanted: str) -> None:
    if not is_whole(value) or not low <= value <= high:
        raise OptionError(name, f"must be {wanted}; got {value!r}")


def check_pace(forgetting: Any, max_features: Any) -> None:
    _check_number("forgetting", forgetting, math.ulp(0), 1, "above 0 and at most 1")
    _check_count("max_features", max_features, 0, math.inf, "a whole number, 0 or more")


def _check_weights(weights: Any) -> None:
    if type(weights) is not str and np.ndim(weights):
        raise TypeError(
            "weights says what a weight means, 'count' or 'precision'; "
            "the rows' own go to learn_many(X, y, w)"
        )
    if weights not in ("count", "precision"):
        raise ValueError(f"weights must be 'count' or 'precision'; got {weights!r}")


def check_adaptive(max_features: Any, delay: Any, weights: Any) -> None:
    check_pace(1, max_features)
    _check_weights(weights)
    _check_count(
        "delay", delay, 0, _LONGEST_DELAY, f"a count of rows, from 0 to {_LONGEST_DELAY:,}"
    )


def largest_drift(drift: Any) -> float:
    return max(drift.values(), default=0) if isinstance(drift, Mapping) else drift


def check_exact(
    alpha: Any,
    beta: Any,
    intercept: Any,
    prior: Any,
    solver: Any,
    forgetting: Any,
    half_life: Any,
    drift: Any,
    robust: Any,
    max_features: Any,
    window: Any,
    weights: Any,
    drift_per: Any,
) -> None:
    if not (is_real(alpha) and alpha == 0 and solver == "factored"):
        wanted = "a precision from 1e-150 to 1e150 or, with the factored solver, 0"
        _check_number("alpha", alpha, 1e-150, 1e150, wanted)
    if beta is not None:
        _check_number("beta", beta, 1e-150, 1e150, "a positive precision, or None to learn it")
    check_pace(forgetting, max_features)
    for variance in drift.values() if isinstance(drift, Mapping) else [drift]:
        _check_number("drift", variance, 0, 1e150, "a finite variance, 0 or more")
    for name, span in ("half_life", half_life), ("drift_per", drift_per):
        if span is not None:
            _check_number(name, span, math.ulp(0), 1e150, "positive seconds, a timedelta, or None")
    if window is not None and not (isinstance(window, timedelta) and window > timedelta(0)):
        wanted = f"a count of rows, from 1 to {LONGEST_WINDOW:,}, or a positive timedelta"
        _check_count("window", window, 1, LONGEST_WINDOW, wanted)
    _check_weights(weights)
    for name, flag in ("intercept", intercept), ("robust", robust):
        if flag not in (True, False):
            raise TypeError(f"{name} must be True or False; got {flag!r}")
    if prior is not None and not isinstance(prior, Prior):
        advice = "; use posterior.as_prior()" if hasattr(prior, "as_prior") else ""
        raise TypeError(f"prior must be a streamblr.Prior, not {type(prior).__name__}{advice}")
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(map(repr, SOLVERS))}; got {solver!r}")
    if forgetting < 1 and half_life is not None:
        raise ValueError("give forgetting (per row) or half_life (in time), not both")
    forgets, drifts = forgetting < 1 or half_life is not None, largest_drift(drift) > 0
    if solver == "diagonal" and (forgets or drifts or robust or window or prior is not None):
        raise ValueError(
            "solver='diagonal' cannot be combined with forgetting, half_life, drift, robust, "
            "window or prior"
        )
    if drifts and forgets:
        raise ValueError(
            "drift (solver='sherman-morrison') cannot be combined with forgetting or half_life "
            "(solver='factored')"
        )
    if drifts and solver == "factored":
        raise ValueError("drift needs solver='sherman-morrison'")
    if drift_per is not None and not drifts:
        raise ValueError("drift_per says how fast the drift is, so it needs a drift")
    if forgets and solver != "factored":
        raise ValueError("forgetting and half_life need solver='factored'")
    if window is not None and (forgets or robust or prior is not None or solver != "factored"):
        raise ValueError(
            "a window is the plain fit to its rows, so it needs solver='factored', and cannot be "
            "combined with forgetting, half_life, drift, robust or prior"
        )
