"""Bayesian linear regression on a sample, with priors that the evidence chooses."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from ._loops import Kind
from .basis import NO_TERMS

# Sums of single floats are this far off, relative to their size, so the diagonal gets as much more.
_ROUNDING = 3e-6
_LEAST_SHARE = 0.03  # of one coefficient, that the data must determine for a block to stay


def inverse_root(matrix: Array) -> Array:
    """The lower triangle R for which R' R is the inverse of this positive matrix."""
    root, failure = lapack.dpotrf(matrix.T, lower=False)
    extra = 1e-5
    while failure and extra < 1e3:  # rounding has left it short of positive
        root, failure = lapack.dpotrf(matrix.T + extra * np.diag(np.abs(np.diag(matrix)) + 1e-9))
        extra *= 10
    return lapack.dtrtri(root, lower=False, overwrite_c=True)[0].T  # type: ignore[no-any-return]


class Evidence:
    """`targets` has a line for each output. All share the rows' `weights` and one covariance.

    A block's coefficients have one prior variance. Its `penalty` is taken as so many coefficients
    more that were found to be 0, so a weak block shrinks to nothing and is dropped.
    """

    def __init__(
        self, targets: Array, weights: Array | None, noise: float, outputs: float = 1.0
    ) -> None:
        self.roots = None if weights is None else np.sqrt(weights).astype(np.float32)
        self.noise = noise
        self.outputs = outputs  # how many of them are free, in effect
        self._targets = self.weighted(targets.astype(np.float32))
        self.rows = targets.shape[1]
        self._room = np.empty((0, self.rows), np.float32)
        self.gram, self.moments = np.empty((0, 0)), np.empty((0, len(targets)))
        self.root, self.means = np.empty((0, 0)), np.empty((0, len(targets)))
        # Of each term.
        self.terms, self.kinds, self.blocks = NO_TERMS, np.empty(0, np.intp), np.empty(0, np.intp)
        self.variances, self.penalties = np.empty(0), np.empty(0)

    def __len__(self) -> int:
        return len(self.kinds)

    def reserve(self, terms: int) -> None:
        self._room = np.empty((terms, self.rows), np.float32)

    def weighted(self, values: Any) -> Any:
        return values if self.roots is None else values * self.roots

    @property
    def values(self) -> Any:
        """Of the terms, times the roots of the weights."""
        return self._room[: len(self)]

    def add(
        self, values: Any, terms: Array, kinds: Any, blocks: Any, variances: Any, penalties: Any
    ) -> None:
        """`blocks` number the new terms' blocks in any way. The posterior is extended to them."""
        old, count = len(self), len(self) + len(values)
        if count == old:
            return
        if count > len(self._room):
            self._room = np.concatenate([self.values, np.empty((count, self.rows), np.float32)])
        new = self._room[old:count]
        new[:] = self.weighted(values)
        gram = np.empty((count, count))
        gram[:old, :old] = self.gram
        gram[old:, :old] = new @ self.values.T
        gram[:old, old:] = gram[old:, :old].T
        gram[old:, old:] = new @ new.T
        self.gram = gram
        self.moments = np.concatenate([self.moments, new @ self._targets.T])
        self.terms = np.concatenate([self.terms, terms])
        self.kinds = _extended(self.kinds, kinds, count)
        self.blocks = _extended(self.blocks, self.blocks.max(initial=-1) + 1 + blocks, count)
        self.variances = _extended(self.variances, variances, count)
        self.penalties = _extended(self.penalties, penalties, count)
        self._solve_from(old)

    def _precision(self, first: int) -> Array:
        precision = self.gram[first:, first:].copy()
        diagonal = precision.reshape(-1)[:: len(precision) + 1]
        diagonal += _ROUNDING * diagonal * (self.kinds[first:] != Kind.CONSTANT)
        diagonal += self.noise / self.variances[first:]
        return precision

    def _solve_from(self, first: int) -> None:
        """The root is right as it is for the terms before the first."""
        if first:
            explained = self.root @ self.gram[:first, first:]
            corner = inverse_root(self._precision(first) - explained.T @ explained)
            root = np.zeros_like(self.gram)
            root[:first, :first], root[first:, first:] = self.root, corner
            root[first:, :first] = -corner @ (explained.T @ self.root)
            self.root = root
        else:
            self.root = inverse_root(self._precision(0))
        self.means = self.root.T @ (self.root @ self.moments)

    def solve(self) -> None:
        self._solve_from(0)

    def spreads(self) -> Array:
        """The posterior variances, relative to the noise."""
        return np.einsum("ij,ij->j", self.root, self.root)  # type: ignore[no-any-return]

    def strengths(self) -> Array:
        """For each term, how much worse the sum of squares would be without it."""
        return np.einsum("ij,ij->i", self.means, self.means) / self.spreads()  # type: ignore[no-any-return]

    def determined(self) -> Array:
        """For each term, the share of its coefficient that the data determine."""
        return np.maximum(1 - self.noise * self.spreads() / self.variances, 0)

    def reweigh(self, learns_noise: bool, most_products: int = 1 << 30) -> None:
        """One of MacKay's updates."""
        determined = self.determined()
        squares = np.einsum("ij,ij->i", self.means, self.means)
        if learns_noise:
            free = max(self.rows - determined.sum(), self.rows / 4)
            self.noise = max(
                float(np.square(self.residuals()).sum() + 1e-2 / self.rows) / free, 1e-7
            )
        shares = np.bincount(self.blocks, determined)[self.blocks]
        sums = np.bincount(self.blocks, squares)[self.blocks]
        variances = sums / (self.outputs * shares + self.penalties + 1e-9)
        is_constant = self.kinds == Kind.CONSTANT
        # The share that the data would determine under the new variance, while that is small.
        expected = shares / (1 - np.minimum(shares, 0.99)) * variances / self.variances
        is_kept = (expected > _LEAST_SHARE) | is_constant
        products = np.flatnonzero(is_kept & (self.kinds == Kind.PRODUCT))
        if len(products) > most_products:
            weakest_first = products[np.argsort(self.strengths()[products])]
            is_kept[weakest_first[:-most_products]] = False
        self.variances = np.where(is_constant, self.variances, np.maximum(variances, 1e-30))
        self._keep(np.flatnonzero(is_kept))
        self.solve()

    def _keep(self, kept: Any) -> None:
        if len(kept) == len(self):
            return
        first = int(np.argmax(np.append(kept != np.arange(len(kept)), True)))
        self._room[first : len(kept)] = self._room[kept[first:]]
        self.gram, self.moments = self.gram[kept][:, kept], self.moments[kept]
        self.terms, self.kinds, self.blocks = self.terms[kept], self.kinds[kept], self.blocks[kept]
        self.variances, self.penalties = self.variances[kept], self.penalties[kept]

    def fitted(self) -> Any:
        """For each output and each row, with no weights."""
        values = self.means.T.astype(np.float32) @ self.values
        return values if self.roots is None else values / self.roots

    def residuals(self) -> Any:
        """Times the roots of the weights."""
        return self._targets - self.means.T.astype(np.float32) @ self.values

    def retarget(self, targets: Array, weights: Array | None = None) -> None:
        """With no `weights`, they stay as they are."""
        if weights is not None:
            roots = np.sqrt(weights).astype(np.float32)
            self.values[:] *= roots if self.roots is None else roots / self.roots
            self.roots, self.gram = roots, (self.values @ self.values.T).astype(float)
        self._targets = self.weighted(targets.astype(np.float32))
        self.moments = (self.values @ self._targets.T).astype(float)
        if weights is None:
            self.means = self.root.T @ (self.root @ self.moments)
        else:
            self.solve()


def _extended(array: Any, more: Any, count: int) -> Any:
    extended = np.empty(count, array.dtype)
    extended[: len(array)], extended[len(array) :] = array, more
    return extended
