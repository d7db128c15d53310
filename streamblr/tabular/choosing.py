"""Choosing a basis afresh from the sample, and carrying over what the other rows have taught."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from . import tuning
from ._loops import SUM_COLUMN, Bins, Groups, Kind, evaluate, group_keys
from .additive import Additive
from .basis import COLUMN, CONSTANT, Basis, Facts, Fit, degrees
from .bumps import Bumps, bump_columns
from .evidence import Evidence, inverse_root
from .groups import GroupEffects
from .products import ProductSearch

_FEWEST_FOR_SEARCH = 20
_LEAST_BUMP_VARIANCE = 0.1  # of the noise, so that bumps which had shrunk away are tried again


class Choice(ABC):
    """One choice. The sample's targets are its first column, and it stands for so many `rows`."""

    _learns_noise: bool
    _constant_variance: float

    def __init__(
        self, sample: Array, is_text: list[bool], rows: int, former: Fit, totals: Groups
    ) -> None:
        self.targets, self.cells = sample[:, 0].copy(), np.ascontiguousarray(sample.T)
        self.former, self._is_text = former, np.array(is_text)
        self._unsampled = rows - len(sample)
        self._rng = np.random.default_rng(rows)
        self.bins = Bins(self.cells, is_text, self._rng.uniform(0.5, 1.5))
        self.bins.keep_grouped(former.grouped[:, 0])
        self._sharpness = np.zeros(self.bins.width)
        self._sharpness[: len(former.sharpness)] = former.sharpness
        self.basis = Basis()
        self._bumps: Bumps | None = None
        self.additions = 0  # of products
        self.facts = self._find_facts()
        self.additive = Additive(self.bins, self.cells, former)
        kept = totals if self._unsampled else None
        self.groups = GroupEffects(
            self.bins.grouped(), self.cells, former.grouped, kept, self.facts.scale
        )

    def _find_facts(self) -> Facts:
        return Facts()

    @cached_property
    def former_values(self) -> Any:
        return self.former.basis.values(self.cells.copy())

    @cached_property
    def former_forecasts(self) -> Array:
        """In this choice's units. They leave out the groups, and the terms that groups replace."""
        before, now, means = self.former.facts, self.facts, self.former.means.astype(np.float32)
        is_grouped = np.isin(self.former.basis.terms[:, 0, COLUMN], self.bins.grouped())
        means[:, np.flatnonzero(is_grouped & (self.former.kinds == Kind.LINEAR))] = 0
        forecasts = means @ self.former_values
        return (before.centre - now.centre + before.scale * forecasts.astype(float)) / now.scale  # type: ignore[no-any-return]

    @abstractmethod
    def _start(self) -> Evidence:
        """With no terms yet. Its targets are less the groups' effects."""

    @abstractmethod
    def _settle(self, fit: Evidence) -> None:
        """Once the terms are chosen."""

    def made(self) -> tuple[Fit, Array]:
        """The fit, and its groups' entries."""
        fit = self._start()
        fit.reserve(len(self.former.basis) + tuning.MOST_BUMPS)
        fit.add(
            np.ones((1, fit.rows), np.float32),
            CONSTANT,
            Kind.CONSTANT,
            0,
            self._constant_variance,
            0,
        )
        self.additive.add_known(fit)
        self.additive.add_lines(fit, self._learns_noise)
        self._take_sum(fit)
        search = ProductSearch(self.bins, self.cells, self._rng)
        self._add_former_products(fit)
        if fit.rows >= _FEWEST_FOR_SEARCH:
            self._add_bumps(fit, search.columns)
        self.additive.add_needed(fit, search.columns, search.main_gains(fit))
        fit.reweigh(self._learns_noise)
        if fit.rows >= _FEWEST_FOR_SEARCH and len(search.columns):
            self._add_products(fit, search)
        fit.reweigh(self._learns_noise, tuning.MOST_PRODUCTS)
        self._settle(fit)
        if self._bumps and (fit.kinds == Kind.BUMP).any():
            self._bumps.sharpen(fit, self._sharpness)
        if self._unsampled:
            self.additive.add_rest(fit)
            self._carry_over(fit)
        return self._result(fit), self.groups.entries(fit.means.shape[1])

    def _take_sum(self, fit: Evidence) -> None:
        """Of the additive terms, in deviations from its mean. Of several outputs, it is the mix
        that varies most."""
        fitted = fit.fitted()
        sums = fitted - fitted.mean(axis=1, keepdims=True)
        mix = np.linalg.eigh(sums @ sums.T)[1][:, -1] if len(sums) > 1 else np.ones(1, np.float32)
        mix = mix * np.sign(mix[np.argmax(np.abs(mix))])
        total = mix @ sums
        deviation = float(total.std()) + 1e-6
        weights = fit.means @ mix / deviation
        weights[0] -= (mix @ fitted).mean() / deviation
        self.basis.sum_terms, self.basis.sum_weights = fit.terms, weights
        self.cells[SUM_COLUMN] = total / deviation
        self.bins.add(SUM_COLUMN, self.cells[SUM_COLUMN])

    def _add_former_products(self, fit: Evidence) -> None:
        """But for functions of the sum alone, which would go on standing in for its terms."""
        terms = self.former.basis.terms
        is_of_sum = (terms[:, 0, COLUMN] == SUM_COLUMN) & (degrees(terms) == 1)
        is_kept = (self.former.kinds == Kind.PRODUCT) & ~is_of_sum
        terms, variances = terms[is_kept], self.former.variances[:-1][is_kept]
        fit.add(
            evaluate(terms, self.cells),
            terms,
            Kind.PRODUCT,
            np.arange(len(terms)),
            variances,
            tuning.PRODUCT_PENALTY,
        )

    def _add_products(self, fit: Evidence, search: ProductSearch) -> None:
        for _ in range(tuning.ROUNDS):
            if not (added := search.add_round(fit, self._sharpness)):
                return
            self.additions += added

    def _add_bumps(self, fit: Evidence, varied: Any) -> None:
        columns = bump_columns(fit, varied[~self._is_text[varied]], self._sharpness)
        if len(columns):
            self._bumps = Bumps(self.bins, self.cells, columns, self._sharpness, self._rng)
            self._bumps.add_to(
                fit, max(self.former.variances[-1], _LEAST_BUMP_VARIANCE * fit.noise)
            )

    def _carry_over(self, fit: Evidence) -> None:
        """The rows outside the sample are known only by the former fit. They tell the part of the
        new function that the former basis can express, which the sample shows how to find."""
        values = fit.weighted(self.former_values).astype(float)
        gram = values @ values.T
        root = inverse_root(gram + 1e-7 * np.diag(np.diag(gram) + 1e-9))
        shared = root @ (values @ fit.values.T)
        # The former fit has had the sampled rows too, so their part in it is taken out.
        ratio = self._unsampled / fit.rows
        sampled = fit.residuals() + fit.weighted(fit.fitted())
        totals = (1 + ratio) * fit.weighted(self.former_forecasts) - sampled
        fit.gram += ratio * shared.T @ shared
        fit.moments += shared.T @ (root @ (values @ totals.T))
        # The priors were set for the sample's rows. Left so, they would hide finer effects.
        fit.variances *= 1 + ratio
        fit.solve()

    def _result(self, fit: Evidence) -> Fit:
        is_bump = fit.kinds == Kind.BUMP
        order = np.argsort(is_bump, kind="stable")
        root, means, count = fit.root[:, order], fit.means[order].T.copy(), int((~is_bump).sum())
        self.basis.terms = fit.terms[~is_bump]
        if self._bumps and is_bump.any():
            self.basis.bump_inputs, self.basis.centres = self._bumps.inputs, self._bumps.centres
            root[:, count:] = root[:, count:] @ self._bumps.whitening
            means[:, count:] = means[:, count:] @ self._bumps.whitening
        return Fit(
            self.basis,
            means,
            np.ascontiguousarray(root.T @ root),
            kinds=fit.kinds[~is_bump].astype(float),
            variances=np.append(fit.variances[~is_bump], fit.variances[is_bump].max(initial=0)),
            sharpness=self._sharpness,
            grouped=self.groups.grouped(),
            ranges=self.bins.ranges(tuning.MARGIN),
            familiar=self._familiar(),
            facts=self.facts._replace(noise=fit.noise),
        )

    def _familiar(self) -> Array:
        gaps = np.isnan(self.cells).sum(axis=1)
        has_gaps = gaps >= min(tuning.FAMILIAR_GAPS, self.bins.rows / 4)
        keys = [
            group_keys(column, np.array([np.nan])) for column in np.flatnonzero(has_gaps).tolist()
        ]
        for column in np.setdiff1d(np.flatnonzero(self._is_text), self.bins.grouped()):
            codes = np.unique(self.cells[column])
            keys.append(group_keys(column, codes[~np.isnan(codes)]))
        return np.concatenate([[], *keys])
