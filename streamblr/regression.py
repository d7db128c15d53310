"""The exact conjugate posterior, as a river estimator."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import numpy as np

from ._estimator import Estimator, check_max_features
from ._factor import Factor, PseudoRows, empty_factor, read_factor, write_factor
from ._kernel.core import as_seconds
from ._types import INTERCEPT, Name
from .posterior import Posterior
from .prior import Prior

_SOLVERS = ("factored", "sherman-morrison")


class BayesianLinearRegression(Estimator):
    """Bayesian linear regression, updated exactly by each row in O(features^2).

    Parameters
    ----------
    alpha
        Prior precision of each coefficient; relative to the noise precision if that is learned.
    beta
        Noise precision. None learns it, and forecasts are then Student's t.
    intercept
        Whether to add a coefficient, named "intercept", with a flat prior.
    prior
        A Gaussian prior for some names. `alpha` covers all others.
    solver
        "factored" is as accurate as a QR fit. "sherman-morrison" is the textbook recursion.
    forgetting
        The weight that the past keeps at each row. Needs the factored solver.
    half_life
        Instead of `forgetting`: the time in which a row loses half its weight, in units of
        `t` (seconds for datetimes). A row with no `t` takes one unit.
    drift
        Variance per row of each coefficient's random walk, relative to the noise variance.
        Needs the Sherman-Morrison solver.
    robust
        Whether to ignore spikes in the target or the features.
    max_features
        The most feature names to accept.

    Examples
    --------
    >>> model = BayesianLinearRegression(beta=4.0)
    >>> for x in range(10):
    ...     model.learn_one({"x": x}, 2 * x + 1)
    >>> model.predict_dist_one({"x": 10})
    Predictive(mean=21, std=0.60553, df=inf)
    """

    _kind = "exact"
    _parameters = (
        "alpha",
        "beta",
        "intercept",
        "prior",
        "solver",
        "forgetting",
        "half_life",
        "drift",
        "robust",
        "max_features",
    )

    alpha: float
    beta: float | None
    intercept: bool
    prior: Prior | None
    solver: str
    forgetting: float
    half_life: float | None
    drift: float
    robust: bool
    max_features: int

    def __init__(
        self,
        alpha: float = 1e-6,
        beta: float | None = None,
        intercept: bool = True,
        prior: Prior | None = None,
        solver: str = "factored",
        forgetting: float = 1.0,
        half_life: float | timedelta | None = None,
        drift: float = 0.0,
        robust: bool = False,
        max_features: int = 4096,
    ) -> None:
        if isinstance(half_life, timedelta | np.timedelta64):
            half_life = as_seconds(half_life)
        arguments = locals()
        self._set_up({name: arguments[name] for name in BayesianLinearRegression._parameters})
        if prior is not None:
            names = dict.fromkeys([INTERCEPT] * bool(intercept) + list(prior.names))
            factor = empty_factor(list(names), self._dof(0)).folded(*self._prior_rows(prior.names))
            self._take(replace(factor, residual=0.0))

    def _set_up(self, params: dict[str, Any]) -> None:
        _check_parameters(**params)
        vars(self).update(params)
        self._configure(
            self.solver,
            self.max_features,
            intercept=self.intercept,
            flat=self._flat,
            robust=self.robust,
            screened=bool(self.robust) and self.prior is None,
            precision=self._prior_precision,
            noise=1 / self.beta if self.beta else 0,
            forgetting=self.forgetting,
            half_life=self.half_life or 0,
            drift=self.drift,
        )

    @property
    def posterior(self) -> Posterior:
        """A snapshot, which later rows leave as it is."""
        factor = self._factor()
        log_determinant = None
        if not self._why_inexact():
            log_determinant = sum(
                float(np.log(rows.w).sum() + 2 * np.linalg.slogdet(rows.x)[1])
                for rows in self._prior_rows(factor.names)
            )
        return Posterior(factor, self.intercept, self.beta, self._prior_precision, log_determinant)

    def merge(self, other: BayesianLinearRegression) -> Self:
        """A new model, equal to one pass over both streams with the prior counted once."""
        if not isinstance(other, BayesianLinearRegression):
            raise TypeError(
                f"cannot merge with {type(other).__name__}: only a BayesianLinearRegression "
                "is a plain sum over its rows"
            )
        if reason := self._why_inexact() or other._why_inexact():
            raise ValueError(f"cannot merge exactly: {reason}")
        for name in ("alpha", "beta", "intercept", "prior"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine != theirs:
                raise ValueError(f"cannot merge models whose {name} differs: {mine} and {theirs}")
        a, b = self._factor(), other._factor()
        # The doubled prior is at most half of the sum, so removing it is well conditioned.
        in_both = set(a.names) & set(b.names)
        doubled = self._prior_rows([name for name in a.names if name in in_both])
        total = replace(
            a, residual=a.residual + b.residual, dof=a.dof + b.rows, rows=a.rows + b.rows
        )
        merged = self.clone()
        merged._take(total.folded(b.as_rows(), *(rows.removed() for rows in doubled)))
        return merged

    def _inherit(self, source: Self) -> None:
        changed = [n for n in self._parameters if getattr(self, n) != getattr(source, n)]
        same_kind = bool(source._why_inexact()) == bool(self._why_inexact())
        if same_kind and set(changed) <= {"forgetting", "half_life", "max_features"}:
            super()._inherit(source)
            return
        reason = "the intercept is part of every row" if "intercept" in changed else None
        if reason := reason or source._why_inexact():
            raise ValueError(f"cannot change {changed[0]} and keep what was learned: {reason}")
        factor = source._factor()
        removed = [rows.removed() for rows in source._prior_rows(factor.names)]
        factor = factor.folded(*self._prior_rows(factor.names), *removed)
        self._take(replace(factor, dof=self._dof(factor.rows)))

    def _dof(self, rows: float) -> float:
        """A flat intercept costs a row. Forgetting and the gate leave it out when it comes."""
        later = not rows and (self.forgetting < 1 or self.half_life or self.robust)
        return 0 if later else rows - self._flat

    def _timed_params(self) -> dict[str, Any]:
        return {"half_life": self.half_life}

    def _why_inexact(self) -> str | None:
        for name, plain in ("forgetting", 1), ("half_life", None), ("drift", 0), ("robust", False):
            if (value := getattr(self, name)) != plain:
                return f"with {name}={value}, a row's weight depends on the order of the rows"
        return None

    @property
    def _flat(self) -> bool:
        return bool(self.intercept) and not (self.prior and INTERCEPT in self.prior.names)

    @property
    def _prior_precision(self) -> float:
        return self.alpha / (self.beta or 1)

    def _prior_rows(self, names: Sequence[Name]) -> list[PseudoRows]:
        """The whole of `prior`, and alpha's part for the others among `names`."""
        covered = {*(self.prior.names if self.prior else ()), *[INTERCEPT] * self._flat}
        others = [name for name in names if name not in covered]
        weights = np.full(len(others), self._prior_precision, dtype=float)
        rows = [PseudoRows(others, np.eye(len(others)), np.zeros(len(others)), weights)]
        if self.prior:
            root, weights = self.prior._root, np.full(len(self.prior.names), 1 / (self.beta or 1))
            rows.append(PseudoRows(self.prior.names, root, root @ self.prior.mean, weights))
        return rows

    def _factor(self) -> Factor:
        return read_factor(self, bool(self.intercept), drifts=self.drift > 0)

    def _take(self, factor: Factor) -> None:
        write_factor(self, factor, bool(self.intercept), self._flat)

    def _coefficients(self) -> dict[Name, float]:
        return self.posterior.coefficients

    def _other_terms(self, x: Any, weights: dict[Name, float]) -> list[tuple[str, float, float]]:
        return [("Intercept", 1.0, weights[INTERCEPT])] if self.intercept else []

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield from ({"solver": solver} for solver in _SOLVERS)


def _check_number(name: str, value: Any, low: float, high: float, wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {wanted}; got {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be {wanted}; got {value!r}")


def _check_parameters(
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
) -> None:
    _check_number("alpha", alpha, 1e-150, 1e150, "a positive precision, from 1e-150 to 1e150")
    if beta is not None:
        _check_number("beta", beta, 1e-150, 1e150, "a positive precision, or None to learn it")
    _check_number("forgetting", forgetting, math.ulp(0), 1, "above 0 and at most 1")
    _check_number("drift", drift, 0, 1e150, "a finite variance, 0 or more")
    if half_life is not None:
        _check_number("half_life", half_life, math.ulp(0), 1e150, "a positive time, or None")
    check_max_features(max_features)
    for name, flag in ("intercept", intercept), ("robust", robust):
        if flag not in (True, False):
            raise TypeError(f"{name} must be True or False; got {flag!r}")
    if prior is not None and not isinstance(prior, Prior):
        advice = "; use posterior.as_prior()" if isinstance(prior, Posterior) else ""
        raise TypeError(f"prior must be a streamblr.Prior, not {type(prior).__name__}{advice}")
    if solver not in _SOLVERS:
        raise ValueError(f"solver must be 'factored' or 'sherman-morrison'; got {solver!r}")
    if forgetting < 1 and half_life is not None:
        raise ValueError("give forgetting (per row) or half_life (in time), not both")
    forgets = forgetting < 1 or half_life is not None
    if drift > 0 and forgets:
        raise ValueError(
            "drift (solver='sherman-morrison') cannot be combined with forgetting or half_life "
            "(solver='factored')"
        )
    if drift > 0 and solver == "factored":
        raise ValueError("drift needs solver='sherman-morrison'")
    if forgets and solver != "factored":
        raise ValueError("forgetting and half_life need solver='factored'")
