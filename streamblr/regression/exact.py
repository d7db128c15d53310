"""The exact conjugate posterior, as a river estimator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from typing import Any, Self

import numpy as np
from river.base import Regressor

from .._kernel.core import Core
from .._types import INTERCEPT, Array, Name, Row
from .absence import Guess, guess_by_regression
from .estimator import Estimator
from .factor import Factor, PseudoRows, empty_factor, read_factor, write_factor
from .independent import IndependentPosterior, head_moments, independent_belief
from .parameters import FLAT, SOLVERS, are_plain, check_exact, in_seconds, largest_drift
from .posterior import Belief, Posterior
from .predictive import Path
from .prior import Prior
from .rows import RowArrays


class BayesianLinearRegression(Estimator, Regressor):
    """Bayesian linear regression, updated exactly by each row in O(features^2).

    A row `x` maps names to real numbers, and a name that it lacks is 0. But if every learned row
    had that measurement, it is unknown, and the row counts for less, until a target fits a 0.
    NaN, inf, None, text, a value beyond 1e150 or a negative weight raises an error that names the
    feature. A call that raises changes nothing. Threads may share a model.

    Parameters
    ----------
    alpha
        Each coefficient's prior precision, relative to the noise precision if that is learned.
        The default reads as 1e-6, but it is flat: the fit is least squares, in any units. A row
        unlike those learned is then forecast by a ridge. 0 gives least squares for every row.
    beta
        Noise precision. None learns it, and forecasts are then Student's t.
    intercept
        Whether to add a coefficient, named "intercept", with a flat prior.
    prior
        A Gaussian prior for some names. `alpha` covers all others.
    solver
        "factored" is as accurate as a QR fit. "sherman-morrison" is the textbook recursion.
        "diagonal" is an approximation for many names, of which each row has a few.
    forgetting
        The weight that the past keeps at each row. Needs the factored solver.
    half_life
        Instead of `forgetting`: the time in which a row loses half its weight, in units of
        `t` (seconds for datetimes). A row with no `t` takes one unit.
    drift
        Variance per row of each coefficient's random walk, relative to the noise variance;
        or a dict of them by name, the others staying fixed. Needs the Sherman-Morrison solver.
    robust
        Whether to ignore spikes in the target or the features.
    max_features
        The most feature names to accept.
    window
        Fit only this many of the latest rows. A timedelta keeps the rows of that span of `t`.
    weights
        "count": a weight repeats its row. "precision": it divides the row's noise variance.
    drift_per
        The drift is for each span of this much time, in units of `t`, instead of for each row.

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
        "window",
        "weights",
        "drift_per",
    )

    alpha: float
    beta: float | None
    intercept: bool
    prior: Prior | None
    solver: str
    forgetting: float
    half_life: float | None
    drift: float | dict[Name, float]
    robust: bool
    max_features: int
    window: int | timedelta | None
    weights: str
    drift_per: float | None

    def __init__(
        self,
        alpha: float = FLAT,
        beta: float | None = None,
        intercept: bool = True,
        prior: Prior | None = None,
        solver: str = "factored",
        forgetting: float = 1.0,
        half_life: float | timedelta | None = None,
        drift: float | Mapping[Any, float] = 0.0,
        robust: bool = False,
        max_features: int = 4096,
        window: int | timedelta | None = None,
        weights: str = "count",
        drift_per: float | timedelta | None = None,
    ) -> None:
        half_life, drift_per = in_seconds(half_life), in_seconds(drift_per)
        if type(drift) is not float and isinstance(drift, Mapping):
            drift = dict(drift)
        if isinstance(window, np.timedelta64):
            window = timedelta(seconds=in_seconds(window))
        arguments = locals()
        self._set_up({name: arguments[name] for name in BayesianLinearRegression._parameters})
        if prior is not None:
            names = dict.fromkeys([INTERCEPT] * bool(intercept) + list(prior.names))
            factor = empty_factor(list(names)).folded(*self._prior_rows(prior.names))
            self._take(replace(factor, residual=0.0))

    def _set_up(self, params: dict[str, Any]) -> None:
        if not are_plain(params):
            self._set_up_afresh(params)
            return
        self._configure_like(_empty_model(tuple(params), *params.values()))
        self._load([], None)
        self._keep(params)

    def _set_up_afresh(self, params: dict[str, Any]) -> None:
        check_exact(**params)
        self._keep(params)
        window = self.window
        self._configure(
            "window" if window else self.solver,
            self.max_features,
            intercept=self.intercept,
            flat=self._flat,
            diffuse=self._alpha is FLAT and self.solver != "sherman-morrison",
            shrinks=self.alpha is FLAT and self.solver == "factored" and self.prior is None,
            restrains=not (self._diffuse or self.prior or (self._why_inexact() and not window)),
            notes_absence=True,
            precise=self.weights == "precision",
            robust=self.robust,
            screened=bool(self.robust) and self.prior is None,
            precision=self._prior_precision,
            noise=1 / self.beta if self.beta else 0,
            forgetting=self.forgetting,
            half_life=self.half_life or 0,
            drift=self.drift,
            drift_per=self.drift_per or 0,
            window=0 if isinstance(window, timedelta) else window or 0,
            duration=window.total_seconds() if isinstance(window, timedelta) else 0,
        )

    def __repr__(self) -> str:
        shown = super().__repr__()
        default = {"factored": "flat", "diagonal": "learned"}.get(self.solver)
        if default and self.alpha is FLAT:
            return shown.replace(f"alpha={FLAT:g}", f"alpha={default}", 1)
        return shown

    @property
    def posterior(self) -> Posterior:
        """A snapshot, which later rows leave as it is."""
        if self.solver == "diagonal":
            return IndependentPosterior(independent_belief(self))
        if self.solver != "factored" or self.window:
            return Posterior(self._belief())
        copy = Core.__new__(BayesianLinearRegression)
        vars(copy).update(vars(self))
        copy._copy_from(self)
        return Posterior(copy)

    def _belief(self) -> Belief:
        factor, precision = self._factor(), self._prior_precision
        flat_names = self._under_alpha(factor.names) if self._diffuse else None
        flat = set(flat_names or ())
        free = [k for k, name in enumerate(factor.names) if name in flat and not factor.diagonal[k]]
        if free:  # these get alpha, in units of their columns, as in rank.h
            diagonal, squares = factor.diagonal.copy(), factor.squares()[free]
            diagonal[free] = precision * np.where(squares > 0, squares / (factor.rows or 1), 1)
            factor = replace(factor.with_least_norm(free, int(self._flat)), diagonal=diagonal)
        volume = self._log_prior_determinant(factor.names)
        return Belief(
            factor, self.intercept, self.beta, precision, self._flat, flat_names, free, volume
        )

    def _log_prior_determinant(self, names: Sequence[Name]) -> float | None:
        """None if the model has no evidence."""
        if self._why_inexact() and not self.window:
            return None
        return sum(
            float(np.log(rows.w).sum() + 2 * np.linalg.slogdet(rows.x)[1])
            for rows in self._proper_rows(names)
        )

    def merge(self, other: BayesianLinearRegression) -> Self:
        """A new model, equal to one pass over both streams with the prior counted once. A feature
        that only one of them has is 0 in the other's rows."""
        if not isinstance(other, BayesianLinearRegression):
            raise TypeError(
                f"cannot merge with {type(other).__name__}: only a BayesianLinearRegression "
                "is a plain sum over its rows"
            )
        if reason := self._why_inexact() or other._why_inexact():
            raise ValueError(f"cannot merge exactly: {reason}")
        for name in ("alpha", "beta", "intercept", "prior", "weights"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine != theirs:
                mine, theirs = ("flat" if value is FLAT else value for value in (mine, theirs))
                raise ValueError(f"cannot merge models whose {name} differs: {mine} and {theirs}")
        if self._diffuse != other._diffuse:  # the one that has a proper prior keeps it
            return self._made_proper().merge(other._made_proper())
        a, b = self._factor(), other._factor()
        # The doubled prior is at most half of the sum, so removing it is well conditioned.
        in_both = set(a.names) & set(b.names)
        doubled = self._prior_rows([name for name in a.names if name in in_both])
        sums = {n: getattr(a, n) + getattr(b, n) for n in ("residual", "rows", "log_weights")}
        groups = b.as_rows(), *(rows.removed() for rows in doubled)
        merged = self.clone()
        merged._take(replace(a, **sums).folded(*groups, diffuse=self._diffuse))
        complete = (model._complete() for model in (self, other) if model._factor().rows)
        for names in complete:
            merged._note_absences(names)
        return merged

    def _learn_big_batch(self, rows: RowArrays) -> bool:
        if self.solver != "factored" or rows.skips or self._why_inexact():
            return False
        from .big_batches import summarise

        if factors := summarise(rows, bool(self.intercept), self.weights == "precision"):
            self._absorb(rows.names, factors)
        return bool(factors)

    def _made_proper(self) -> Self:
        return self.clone({"alpha": float(self._alpha)}, True) if self._diffuse else self

    def _inherit(self, source: Self) -> None:
        if self._diffuse and (not source._diffuse or source.prior not in (None, self.prior)):
            # A prior that is taken out leaves its rounding, which would pass for data.
            self._set_up(self._params() | {"alpha": float(self._alpha)})
        changed = [n for n in self._parameters if getattr(self, n) != getattr(source, n)]
        changed += ["alpha"] * (self._diffuse != source._diffuse)
        same_kind = bool(source._why_inexact()) == bool(self._why_inexact())
        if same_kind and set(changed) <= {"forgetting", "half_life", "max_features"}:
            super()._inherit(source)
            return
        if "diagonal" in (self.solver, source.solver):
            reason = (self if self.solver == "diagonal" else source)._why_inexact()
            raise ValueError(f"cannot change {changed[0]} and keep what was learned: {reason}")
        factor, reason = source._factor(), source._why_inexact()
        if "intercept" in changed:
            reason = "the intercept is part of every row"
        elif factor.rows and ("weights" in changed or self.window):
            reason = "the rows themselves were not kept"
        if reason:
            raise ValueError(f"cannot change {changed[0]} and keep what was learned: {reason}")
        removed = [rows.removed() for rows in source._prior_rows(factor.names)]
        self._take(factor.folded(*self._prior_rows(factor.names), *removed, diffuse=self._diffuse))
        self._note_absences(source._complete())

    def _dof(self, factor: Factor) -> float:
        """Each coefficient with a flat prior costs a row, once the rows determine it."""
        if not factor.rows and (self.forgetting < 1 or self.half_life or self.robust):
            return 0  # these models do not count the row that fixes the intercept
        flat = set(self._under_alpha(factor.names) if self._diffuse else ())
        fixed = sum(
            name in flat for name, d in zip(factor.names, factor.diagonal, strict=True) if d
        )
        return factor.rows - self._flat - fixed

    def _timed_params(self) -> dict[str, Any]:
        duration = isinstance(self.window, timedelta)
        return {"half_life": self.half_life, "window": duration, "drift_per": self.drift_per}

    def _why_inexact(self) -> str | None:
        given = {
            "forgetting": self.forgetting < 1,
            "half_life": self.half_life,
            "drift": largest_drift(self.drift),
            "robust": self.robust,
            "window": self.window,
        }
        if self.solver == "diagonal":
            return "solver='diagonal' keeps no sum over the rows"
        for name in filter(given.get, given):
            value = getattr(self, name)
            return f"with {name}={value}, a row's weight depends on the order of the rows"
        return None

    @property
    def _diffuse(self) -> bool:
        """The textbook recursion cannot start from a flat prior."""
        return self._alpha is FLAT and self.solver == "factored"

    @property
    def _alpha(self) -> float:
        return self.alpha or FLAT

    @property
    def _flat(self) -> bool:
        return bool(self.intercept) and not (self.prior and INTERCEPT in self.prior.names)

    @property
    def _prior_precision(self) -> float:
        return self._alpha / (self.beta or 1)

    def _under_alpha(self, names: Sequence[Name]) -> list[Name]:
        covered = {*(self.prior.names if self.prior else ()), *[INTERCEPT] * self._flat}
        return [name for name in names if name not in covered]

    def _prior_rows(self, names: Sequence[Name]) -> list[PseudoRows]:
        """The prior as the model holds it."""
        return self._proper_rows([] if self._diffuse else names)

    def _proper_rows(self, names: Sequence[Name]) -> list[PseudoRows]:
        """The whole of `prior`, and alpha's part for the others among `names`."""
        others = self._under_alpha(names)
        weights = np.full(len(others), self._prior_precision, dtype=float)
        rows = [PseudoRows(others, np.eye(len(others)), np.zeros(len(others)), weights)]
        if self.prior:
            root, weights = self.prior._root, np.full(len(self.prior.names), 1 / (self.beta or 1))
            rows.append(PseudoRows(self.prior.names, root, root @ self.prior.mean, weights))
        return rows

    def _factor(self) -> Factor:
        return read_factor(self, bool(self.intercept), drifts=largest_drift(self.drift) > 0)

    def _take(self, factor: Factor) -> None:
        factor = replace(factor, dof=self._dof(factor))
        write_factor(self, factor, bool(self.intercept), self._flat)

    def _start_from(self, arrays: dict[str, Array], first: int, values: Array) -> None:
        if not self._flat:
            return
        columns = 1 + first + np.arange(len(values))
        if "origin" in arrays:
            arrays["origin"][columns] = values
        elif "upper" in arrays:
            arrays["upper"][columns * (columns - 1) // 2] = values
            arrays.get("rank.squares", np.empty(columns[-1] + 1))[columns] = values**2
            # The old level holds the new features' effect at their unknown means, so it is left
            # the weight of one row. The slopes keep all of theirs.
            arrays["diagonal"][0] = min(arrays["diagonal"][0], 1)

    def _check_measured(self, X: Any, columns: list[Name]) -> None:
        if self.solver != "diagonal":
            super()._check_measured(X, columns)

    def _measured(self) -> list[Name]:
        if self.solver == "diagonal":
            return list(head_moments(self))
        return self._factor().measured(self._flat, 0 if self._diffuse else self._prior_precision)

    def _guess(self, unknown: list[Name], x: dict[Name, float]) -> Guess:
        if self.solver == "diagonal":
            means, deviations = np.transpose([head_moments(self)[name] for name in unknown])
            return Guess(means, np.diag(deviations))
        return guess_by_regression(self._factor(), unknown, x)

    def _path(self, names: list[Name], summaries: Array) -> Path:
        return Path.of([INTERCEPT] * bool(self.intercept) + names, summaries, is_student=True)

    def _coefficients(self) -> dict[Name, float]:
        return self.posterior.coefficients

    def _other_terms(
        self, x: Row, values: dict[Name, float], weights: dict[Name, float]
    ) -> list[tuple[str, float, float]]:
        return [("Intercept", 1.0, weights[INTERCEPT])] if self.intercept else []

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield from ({"solver": solver} for solver in SOLVERS)


@lru_cache(typed=True)
def _empty_model(names: tuple[str, ...], *values: Any) -> BayesianLinearRegression:
    """A group-by makes thousands of models alike, and checking takes as long as a hundred rows."""
    model = Core.__new__(BayesianLinearRegression)
    model._set_up_afresh(dict(zip(names, values, strict=True)))
    return model
