"""An immutable snapshot of a posterior, and everything that follows from it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .._kernel.core import LEAST_USABLE_DF, plain_row
from .._types import INTERCEPT, Array, Name, Row, Seed, frozen
from .arrays import as_dicts
from .display import CoefficientTable
from .factor import Factor, PseudoRows, solve_upper
from .predictive import half_width, student_variance, times
from .prior import Prior

if TYPE_CHECKING:
    from rich.table import Table

# A column takes part in a dependence if it makes up more than this share of the largest part.
_INVOLVED = 1e-8
_OUTLINE_POINTS = 200


class Belief(NamedTuple):
    """All that a posterior follows from."""

    factor: Factor
    intercept: bool
    beta: float | None
    unseen_precision: float  # of a name that the model has not met
    flat_intercept: bool
    flat_names: Sequence[Name] | None  # that alpha would cover, under the flat prior
    free: list[int]  # the pivots that no row has fixed
    log_prior_determinant: float | None = None


class FrozenModel(Protocol):
    """A model that learns no more."""

    def _belief(self) -> Belief: ...
    def _draw(self, count: int, rng: np.random.Generator) -> Array | None: ...


class Posterior:
    """What a model believes about its coefficients. Get one from `model.posterior`.

    It is Gaussian if the noise is given, and otherwise Student's t. Arrays follow the order of
    `names`. Below, `xs` and `zs` are frames or lists of rows.
    """

    def __init__(self, source: Belief | FrozenModel) -> None:
        """A source is asked for its belief when that is first needed, since a draw needs none."""
        vars(self)["_belief" if isinstance(source, Belief) else "_source"] = source

    @cached_property
    def _belief(self) -> Belief:
        source: FrozenModel = vars(self)["_source"]
        return source._belief()

    @property
    def _factor(self) -> Factor:
        return self._belief.factor

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._belief,)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Posterior is an immutable snapshot")

    @property
    def names(self) -> tuple[Name, ...]:
        """The intercept, then the features in the order that they came."""
        return self._factor.names

    @property
    def n(self) -> float:
        """The rows learned, counted by their weights."""
        return self._factor.rows

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return math.inf if self._belief.beta else max(self._factor.dof, 0.0)

    @property
    def noise_variance(self) -> float:
        """The expected noise variance: `residual_variance` times df / (df - 2)."""
        return float(student_variance(self._squared_scale, self.df))

    @property
    def residual_variance(self) -> float:
        """The residual sum of squares over `df`, which is least squares' estimate of the noise."""
        return self._squared_scale if self.df >= LEAST_USABLE_DF else math.inf

    @cached_property
    def undetermined(self) -> tuple[Name, ...]:
        """The names of constant or collinear columns, whose coefficients mean nothing alone. The
        printed table marks them with `*`."""
        sizes = np.sqrt(self._data_factor.squares())
        # Each of these rows of U^-T is a direction in which no row has moved.
        shares = np.abs(self._inverse[self._belief.free]) * sizes
        involved = (shares > _INVOLVED * shares.max(axis=1, initial=0)[:, None]).any(axis=0)
        involved[self._belief.free] = True
        involved |= self._factor.diagonal == 0
        return tuple(name for name, is_open in zip(self.names, involved, strict=True) if is_open)

    @cached_property
    def mean(self) -> Array:
        """The coefficients, as an array."""
        return frozen(self._factor.mean())

    @property
    def coefficients(self) -> dict[Name, float]:
        """The same as a dict."""
        return dict(zip(self.names, self.mean.tolist(), strict=True))

    @cached_property
    def std(self) -> Array:
        """By default, least squares' standard errors. With an `alpha`, the deviations of Student's
        t, which are `inf` until `df` passes 2."""
        return frozen(np.sqrt(self._scaled(self._spread, self._variances)))

    @cached_property
    def covariance(self) -> Array:
        """The matrix that goes with `std`."""
        return frozen(self._scaled(self._spread, self._inner(self._inverse, self._inverse)))

    @cached_property
    def precision(self) -> Array:
        """The precision matrix."""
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
        """log p(targets | features). Under the default prior, it is that of `alpha=1e-6`.

        It is None for a model with `forgetting`, `half_life`, `drift` or `robust`.
        """
        factor = self._factor
        if self._belief.log_prior_determinant is None:
            return None
        if factor.rows == 0:
            return 0.0
        dof = factor.dof
        if names := self._belief.flat_names:
            ones = np.ones(len(names))
            prior = PseudoRows(names, np.diag(ones), 0 * ones, self._belief.unseen_precision * ones)
            factor, dof = self._data_factor.folded(prior), dof + len(names) - len(self._belief.free)
        volume = self._belief.log_prior_determinant + factor.log_weights
        occam = (volume - float(np.log(factor.diagonal).sum())) / 2
        if self._belief.beta:
            fit = (
                dof * math.log(self._belief.beta / (2 * math.pi))
                - self._belief.beta * factor.residual
            )
            return occam + fit / 2
        if dof <= 0 or factor.residual == 0:
            return math.inf
        return occam + math.lgamma(dof / 2) - dof / 2 * math.log(math.pi * factor.residual)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each coefficient's credible interval."""
        half = half_width(self._scaled(self._squared_scale, self._variances), self._tail_df, level)
        return self.mean - half, self.mean + half

    def as_prior(self) -> Prior:
        """This posterior as a `Prior`, for a model with the same `beta`."""
        keep = self._factor.diagonal > 0  # a flat intercept that has seen no row stays flat
        unit = 1 / self._belief.beta if self._belief.beta else 1.0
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
        if (model := vars(self).get("_source")) and (draws := model._draw(n, rng)) is not None:
            return draws  # type: ignore[no-any-return]
        return solve_upper(self._factor.upper, self._draw(self._factor, n, rng)[0].T).T

    def sample_curves(
        self, xs: Iterable[Row], n: int = 1, seed: Seed = None, noisy: bool = False
    ) -> Array:
        """`n` draws of the function at `xs`, one to a row. With `noisy`, they include the noise."""
        rng = np.random.default_rng(seed)
        factor, solved = self._solve(xs)
        draws, deviations = self._draw(factor, n, rng)
        curves = draws @ solved
        return curves + deviations * rng.standard_normal(curves.shape) if noisy else curves

    def predict_joint(self, xs: Iterable[Row], noisy: bool = True) -> tuple[Array, Array]:
        """The mean and covariance of the targets at `xs`. With `noisy`, they include the noise."""
        factor, solved = self._solve(xs)
        relative = self._inner(solved, solved, factor) + noisy * np.eye(solved.shape[1])
        return factor.target @ solved, self._scaled(self.noise_variance, relative)

    def band(
        self, xs: Iterable[Row], level: float = 0.95, noisy: bool = False
    ) -> tuple[Array, Array, Array]:
        """The mean, lower and upper curves at `xs`. With `noisy`, they include the noise."""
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
        if self._belief.beta:
            return 1 / self._belief.beta
        if self._saturated_spread:
            return self._saturated_spread
        return self._factor.residual / self.df if self.df > 0 else math.inf

    @cached_property
    def _saturated_spread(self) -> float:
        """The targets' variance while the fit passes through every row, as in rank.h; else 0."""
        factor, flat = self._data_factor, int(self._belief.flat_intercept)
        if (
            self._belief.flat_names is None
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
        return self.noise_variance if self._belief.flat_names is None else self.residual_variance

    @property
    def _data_factor(self) -> Factor:
        diagonal, target = self._factor.diagonal.copy(), self._factor.target.copy()
        diagonal[self._belief.free] = target[self._belief.free] = 0
        return replace(self._factor, diagonal=diagonal, target=target)

    @property
    def _noise_precision(self) -> float:
        return self._belief.beta or (1 / self._spread if self._spread else math.inf)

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
        if self._belief.intercept:
            if any(INTERCEPT in row for row in rows):
                raise ValueError("the feature name 'intercept' is taken by the model's intercept")
            rows = [row | {INTERCEPT: 1.0} for row in rows]
        names = [name for row in rows for name in row]
        factor = self._factor_for(names).including(names, self._belief.unseen_precision)
        design = np.array([[row.get(name, 0.0) for row in rows] for name in factor.names])
        design = design.reshape(len(factor.names), len(rows))
        return factor, solve_upper(factor.upper, design, transposed=True)

    def _factor_for(self, names: Sequence[Name]) -> Factor:
        """A factor that is enough for rows of these names."""
        return self._factor

    def _draw(self, factor: Factor, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of z = U coefficients, and the noise deviation that goes with each."""
        is_level = (
            self._belief.flat_names is not None
            and self.df < LEAST_USABLE_DF
            and self.n > self._belief.intercept
        )
        if is_level and not self._saturated_spread:  # every target so far is the same
            return np.tile(factor.target, (n, 1)), np.zeros((n, 1))
        if self._tail_df <= 0 or not factor.diagonal.all():
            raise ValueError(
                "the posterior is still improper: learn more rows, or give beta and a prior "
                "for the intercept"
            )
        variances = np.full((n, 1), self._squared_scale)
        if not self._belief.beta:
            variances *= self._tail_df / rng.chisquare(self._tail_df, (n, 1))
        steps = rng.standard_normal((n, len(factor.names))) / np.sqrt(factor.diagonal)
        return factor.target + np.sqrt(variances) * steps, np.sqrt(variances)

    def _columns(self, places: list[int]) -> tuple[Factor, Array]:
        """As `_solve`, for these coefficients themselves."""
        return self._factor, self._inverse[:, places]

    def _ellipses(self, names: Sequence[Name] | None) -> tuple[Sequence[Name], list[Array]]:
        """A pair of names, and their outlines at 3, 2 and 1 standard deviations as (2, k)."""
        names = self.names[:2] if names is None else names
        if len(names) != 2 or not set(names) <= set(self.names):
            raise ValueError(f"contours need two of the names {self.names}; got {names}")
        pair = [self.names.index(name) for name in names]
        if not np.isfinite(self.std[pair]).all():
            raise ValueError("the posterior is still unbounded: learn more rows")
        factor, columns = self._columns(pair)
        known = factor.diagonal > 0
        spread = columns[known] / np.sqrt(factor.diagonal[known, None])
        root = np.linalg.qr(spread).R.T * math.sqrt(self._spread)
        angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)
        circle = root @ np.array([np.cos(angles), np.sin(angles)])
        return names, [self.mean[pair, None] + radius * circle for radius in (3, 2, 1)]

    @property
    def _noise_text(self) -> str:
        return f", noise std {self._spread**0.5:.4g}"

    def _table(self) -> CoefficientTable:
        caption = f"Posterior after {self.n:,.10g} rows{self._noise_text}"
        columns = np.c_[self.mean, self.std, *self.interval()]
        return CoefficientTable(caption, self.names, columns, self.undetermined)

    def __repr__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()

    def __rich__(self) -> Table:
        return self._table().as_rich()


def _leverages(solved: Array, factor: Factor) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(times(solved**2, 1 / factor.diagonal[:, None]).sum(axis=0))
