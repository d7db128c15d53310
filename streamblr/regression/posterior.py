"""An immutable snapshot of a posterior, and everything that follows from it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._kernel.core import LEAST_USABLE_DF, plain_row
from .._types import INTERCEPT, Array, Name, Row, Seed, frozen
from . import display as _display
from .arrays import as_dicts
from .factor import Factor, PseudoRows, solve_upper
from .predictive import half_width, student_variance, times
from .prior import Prior

if TYPE_CHECKING:
    from rich.table import Table

    from .exact import BayesianLinearRegression

# A column takes part in a dependence if it makes up more than this share of the largest part.
_INVOLVED = 1e-8


class Posterior:
    """What a model believes about its coefficients. Get one from `model.posterior`.

    Arrays follow the order of `names`. With the noise given it is Gaussian, and with the noise
    learned it is Student's t with `df` degrees of freedom. Under the flat prior, `std` and
    `covariance` are those of least squares, which are that t's scale. Under a given `alpha` they
    are its moments: `inf` until `df` exceeds 2.
    """

    _model: BayesianLinearRegression  # one that learns no more; a pickle lacks it
    _factor: Factor
    _intercept: bool
    _beta: float | None
    _unseen_precision: float  # of a name that the model has not met
    _log_prior_determinant: float | None
    _flat_names: Sequence[Name] | None  # that alpha would cover, under the flat prior
    _flat_intercept: bool
    _free: list[int]  # the pivots that no row has fixed

    def __init__(self, model: BayesianLinearRegression) -> None:
        """The rest is worked out when it is first needed, since a draw needs none of it."""
        vars(self)["_model"] = model

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name not in Posterior.__annotations__ or "_model" not in vars(self):
                raise AttributeError(f"'Posterior' object has no attribute {name!r}")
            vars(self).update(self._parts(self._model))
            return vars(self)[name]

    @staticmethod
    def _parts(model: BayesianLinearRegression) -> dict[str, Any]:
        factor, precision = model._factor(), model._prior_precision
        flat_names = model._under_alpha(factor.names) if model._diffuse else None
        flat = set(flat_names or ())
        free = [k for k, name in enumerate(factor.names) if name in flat and not factor.diagonal[k]]
        if free:  # these get alpha, in units of their columns, as in rank.h
            diagonal, squares = factor.diagonal.copy(), factor.squares()[free]
            diagonal[free] = precision * np.where(squares > 0, squares / (factor.rows or 1), 1)
            factor = replace(factor.with_least_norm(free, int(model._flat)), diagonal=diagonal)
        return {
            "_factor": factor,
            "_intercept": model.intercept,
            "_beta": model.beta,
            "_unseen_precision": precision,
            "_log_prior_determinant": model._log_prior_determinant(factor.names),
            "_flat_names": flat_names,
            "_flat_intercept": model._flat,
            "_free": free,
        }

    @classmethod
    def _at_once(cls, model: BayesianLinearRegression) -> Self:
        """Of a model that may go on learning."""
        posterior = cls.__new__(cls)
        vars(posterior).update(cls._parts(model))
        return posterior

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Posterior.__annotations__ if name != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_flat_names": None, "_flat_intercept": True, "_free": []} | state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Posterior is an immutable snapshot")

    @property
    def names(self) -> tuple[Name, ...]:
        return self._factor.names

    @property
    def n(self) -> float:
        """The rows learned, counted by their weights."""
        return self._factor.rows

    @property
    def df(self) -> float:
        return math.inf if self._beta else max(self._factor.dof, 0.0)

    @property
    def noise_variance(self) -> float:
        return float(student_variance(self._squared_scale, self.df))

    @property
    def residual_variance(self) -> float:
        """The residual sum of squares over `df`, which is least squares' estimate of the noise."""
        return self._squared_scale if self.df >= LEAST_USABLE_DF else math.inf

    @cached_property
    def undetermined(self) -> tuple[Name, ...]:
        """The names whose coefficients the rows leave open, under the flat prior: those of
        constant or collinear columns. Only combinations of them mean anything."""
        sizes = np.sqrt(self._data_factor.squares())
        # Each of these rows of U^-T is a direction in which no row has moved.
        shares = np.abs(self._inverse[self._free]) * sizes
        involved = (shares > _INVOLVED * shares.max(axis=1, initial=0)[:, None]).any(axis=0)
        involved[self._free] = True
        involved |= self._factor.diagonal == 0
        return tuple(name for name, is_open in zip(self.names, involved, strict=True) if is_open)

    @cached_property
    def mean(self) -> Array:
        return frozen(self._factor.mean())

    @property
    def coefficients(self) -> dict[Name, float]:
        return dict(zip(self.names, self.mean.tolist(), strict=True))

    @cached_property
    def std(self) -> Array:
        return frozen(np.sqrt(self._scaled(self._spread, self._variances)))

    @cached_property
    def covariance(self) -> Array:
        return frozen(self._scaled(self._spread, self._inner(self._inverse, self._inverse)))

    @cached_property
    def precision(self) -> Array:
        upper = self._factor.upper
        relative = (upper.T * self._factor.diagonal) @ upper
        return frozen(times(self._noise_precision, (relative + relative.T) / 2))

    @cached_property
    def information(self) -> Array:
        """The precision times the mean."""
        factor = self._factor
        return frozen(
            times(self._noise_precision, factor.upper.T @ (factor.diagonal * factor.target))
        )

    @property
    def log_evidence(self) -> float | None:
        """log p(targets | features), taking each improper prior's density as written.

        Flat slopes have no evidence, so under the default this is the evidence at `alpha`.
        None for a model that forgets, drifts or gates rows: it has no such likelihood.
        """
        factor = self._factor
        if self._log_prior_determinant is None:
            return None
        if factor.rows == 0:
            return 0.0
        dof = factor.dof
        if names := self._flat_names:
            ones = np.ones(len(names))
            prior = PseudoRows(names, np.diag(ones), 0 * ones, self._unseen_precision * ones)
            factor, dof = self._data_factor.folded(prior), dof + len(names) - len(self._free)
        volume = self._log_prior_determinant + factor.log_weights
        occam = (volume - float(np.log(factor.diagonal).sum())) / 2
        if self._beta:
            fit = dof * math.log(self._beta / (2 * math.pi)) - self._beta * factor.residual
            return occam + fit / 2
        if dof <= 0 or factor.residual == 0:
            return math.inf
        return occam + math.lgamma(dof / 2) - dof / 2 * math.log(math.pi * factor.residual)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each coefficient's credible interval."""
        half = half_width(self._scaled(self._squared_scale, self._variances), self._tail_df, level)
        return self.mean - half, self.mean + half

    def as_prior(self) -> Prior:
        """This posterior as the prior of a model with the same `beta`, with no digits lost."""
        keep = self._factor.diagonal > 0  # a flat intercept that has seen no row stays flat
        unit = 1 / self._beta if self._beta else 1.0
        root = np.sqrt(self._factor.diagonal / unit)[:, None] * self._factor.upper
        inverse = self._inverse[:, keep]
        return Prior._from_state(
            {
                "names": [name for name, kept in zip(self.names, keep, strict=True) if kept],
                "mean": self.mean[keep],
                "covariance": unit * self._inner(inverse, inverse),
                "root": root[np.ix_(keep, keep)],
            }
        )

    def sample(self, n: int = 1, seed: Seed = None) -> Array:
        """`n` draws of the coefficients, one to a row."""
        rng = np.random.default_rng(seed)
        if (model := vars(self).get("_model")) and (draws := model._draw(n, rng)) is not None:
            return draws  # type: ignore[no-any-return]
        return solve_upper(self._factor.upper, self._draw(self._factor, n, rng)[0].T).T

    def sample_curves(
        self, xs: Iterable[Row], n: int = 1, seed: Seed = None, noisy: bool = False
    ) -> Array:
        """`n` draws of the function at `xs`, one to a row; if `noisy`, of observations."""
        rng = np.random.default_rng(seed)
        factor, solved = self._solve(xs)
        draws, deviations = self._draw(factor, n, rng)
        curves = draws @ solved
        return curves + deviations * rng.standard_normal(curves.shape) if noisy else curves

    def predict_joint(self, xs: Iterable[Row], noisy: bool = True) -> tuple[Array, Array]:
        """The mean and covariance of observations at `xs`; unless `noisy`, of the function."""
        factor, solved = self._solve(xs)
        relative = self._inner(solved, solved, factor) + noisy * np.eye(solved.shape[1])
        return factor.target @ solved, self._scaled(self.noise_variance, relative)

    def band(
        self, xs: Iterable[Row], level: float = 0.95, noisy: bool = False
    ) -> tuple[Array, Array, Array]:
        """The mean, lower and upper curve of the function at `xs`; if `noisy`, of observations."""
        factor, solved = self._solve(xs)
        relative = _leverages(solved, factor) + noisy
        half = half_width(self._scaled(self._squared_scale, relative), self._tail_df, level)
        mean = factor.target @ solved
        return mean, mean - half, mean + half

    def equivalent_kernel(self, xs: Iterable[Row], zs: Iterable[Row]) -> Array:
        """beta phi(x)' covariance phi(z): the weight of a target at z in the forecast at x."""
        xs = as_dicts(xs)
        factor, solved = self._solve(xs + as_dicts(zs))
        return self._inner(solved[:, : len(xs)], solved[:, len(xs) :], factor)

    @property
    def _squared_scale(self) -> float:
        if self._beta:
            return 1 / self._beta
        if self._saturated_spread:
            return self._saturated_spread
        return self._factor.residual / self.df if self.df > 0 else math.inf

    @cached_property
    def _saturated_spread(self) -> float:
        """The targets' variance while the fit passes through every row, as in rank.h; else 0."""
        factor, flat = self._data_factor, int(self._flat_intercept)
        if (
            self._flat_names is None
            or self.df >= LEAST_USABLE_DF
            or self.n - flat < LEAST_USABLE_DF
        ):
            return 0.0
        return float(factor.diagonal[flat:] @ factor.target[flat:] ** 2) / (self.n - flat)

    @property
    def _tail_df(self) -> float:
        return 1.0 if self._saturated_spread else self.df

    @property
    def _spread(self) -> float:
        """The noise variance that `covariance` is in units of."""
        return self.noise_variance if self._flat_names is None else self.residual_variance

    @property
    def _data_factor(self) -> Factor:
        diagonal, target = self._factor.diagonal.copy(), self._factor.target.copy()
        diagonal[self._free] = target[self._free] = 0
        return replace(self._factor, diagonal=diagonal, target=target)

    @property
    def _noise_precision(self) -> float:
        return self._beta or (1 / self._spread if self._spread else math.inf)

    @cached_property
    def _inverse(self) -> Array:
        """U^-T, whose columns stand for the coefficients as `_solve`'s stand for rows."""
        return solve_upper(self._factor.upper, np.eye(len(self.names)), transposed=True)

    @property
    def _variances(self) -> Array:
        return _leverages(self._inverse, self._factor)

    @staticmethod
    def _scaled(noise: float, relative: Array) -> Array:
        return np.where(np.isinf(relative), relative, times(noise, relative))

    def _inner(self, left: Array, right: Array, factor: Factor | None = None) -> Array:
        """left' D^-1 right."""
        diagonal = (factor or self._factor).diagonal
        known = diagonal > 0
        roots = np.sqrt(diagonal[known])[:, None]
        inner = (left[known] / roots).T @ (right[known] / roots)
        return np.asarray(inner + times(math.inf, left[~known].T @ right[~known]))

    def _solve(self, xs: Iterable[Row]) -> tuple[Factor, Array]:
        """U^-T phi for each row, as columns. The covariance is never formed, so nothing cancels."""
        rows = [plain_row(x) for x in as_dicts(xs)]
        if self._intercept:
            if any(INTERCEPT in row for row in rows):
                raise ValueError("the feature name 'intercept' is taken by the model's intercept")
            rows = [row | {INTERCEPT: 1.0} for row in rows]
        names = [name for row in rows for name in row]
        factor = self._factor_for(names).including(names, self._unseen_precision)
        design = np.array([[row.get(name, 0.0) for row in rows] for name in factor.names])
        design = design.reshape(len(factor.names), len(rows))
        return factor, solve_upper(factor.upper, design, transposed=True)

    def _factor_for(self, names: Sequence[Name]) -> Factor:
        """A factor that is enough for rows of these names."""
        return self._factor

    def _draw(self, factor: Factor, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of z = U coefficients, and the noise deviation that goes with each."""
        is_level = (
            self._flat_names is not None and self.df < LEAST_USABLE_DF and self.n > self._intercept
        )
        if is_level and not self._saturated_spread:  # every target so far is the same
            return np.tile(factor.target, (n, 1)), np.zeros((n, 1))
        if self._tail_df <= 0 or not factor.diagonal.all():
            raise ValueError(
                "the posterior is still improper: learn more rows, or give beta and a prior "
                "for the intercept"
            )
        variances = np.full((n, 1), self._squared_scale)
        if not self._beta:
            variances *= self._tail_df / rng.chisquare(self._tail_df, (n, 1))
        steps = rng.standard_normal((n, len(factor.names))) / np.sqrt(factor.diagonal)
        return factor.target + np.sqrt(variances) * steps, np.sqrt(variances)

    def _columns(self, places: list[int]) -> tuple[Factor, Array]:
        """As `_solve`, for these coefficients themselves."""
        return self._factor, self._inverse[:, places]

    def __repr__(self) -> str:
        return _display.as_text(self)

    def _repr_html_(self) -> str:
        return _display.as_html(self)

    def __rich__(self) -> Table:
        return _display.as_rich(self)


def _leverages(solved: Array, factor: Factor) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(times(solved**2, 1 / factor.diagonal[:, None]).sum(axis=0))
