"""A model's learned state as numpy arrays, in one form for both solvers.

Relative to the noise precision, the posterior precision is U' D U with U unit upper
triangular, and z = U mean. So the state is itself a weighted data set: row i of U, with
target z[i] and weight D[i]. Merging models and changing priors are sums of such rows.
Under a flat prior, a direction that the rows leave open has a pivot of 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._kernel.core import ROUNDING_SHARE, Core
from .._types import INTERCEPT, Array, Name
from ..checkpoint.model import named_arrays

_NOISE = "noise.rows", "noise.residual", "noise.dof"


class PseudoRows(NamedTuple):
    """Weighted rows over named columns."""

    names: Sequence[Name]
    x: Array
    y: Array
    w: Array

    def removed(self) -> PseudoRows:
        return self._replace(w=-self.w)


@dataclass(frozen=True)
class Factor:
    """D, U and z over named columns, with the sums that the noise is learned from."""

    names: tuple[Name, ...]  # the intercept included
    diagonal: Array
    upper: Array
    target: Array
    residual: float = 0.0
    dof: float = 0.0
    rows: float = 0.0
    log_weights: float = 0.0  # the sum over precision weights

    def squares(self) -> Array:
        """Each column's sum of squares."""
        return self.diagonal @ self.upper**2

    def measured(self, is_centred: bool, precision: float) -> list[Name]:
        """Only a column of 0s and 1s has the same sum as its squares, beside the prior's part."""
        if not is_centred:
            return []
        sums, squares = self.diagonal[0] * self.upper[0], self.squares()
        differ = np.abs(squares - sums) > 1.001 * precision + 1e-6 * squares
        return [self.names[k] for k in np.flatnonzero(differ)]

    def as_rows(self) -> PseudoRows:
        return PseudoRows(self.names, self.upper, self.target, self.diagonal)

    def mean(self) -> Array:
        return solve_upper(self.upper, self.target)

    def with_least_norm(self, free: list[int], first: int) -> Factor:
        """With the least slopes, from `first` on, in units of their columns' spread: the choice
        among equally good fits that the kernel makes in least_norm.h."""
        spreads = self.diagonal[first:] @ self.upper[first:] ** 2
        spreads[spreads <= ROUNDING_SHARE**2 * self.squares()] = 0
        if not (free := [k for k in free if spreads[k]]):
            return self
        roots, target = np.sqrt(spreads), self.target.copy()
        directions = solve_upper(self.upper, np.eye(len(roots))[:, free] / roots[free])
        q, r = np.linalg.qr(roots[:, None] * directions)
        target[free] = -solve_upper(r, q.T @ (roots * self.mean())) / roots[free]
        return replace(self, target=target)

    def including(self, names: Sequence[Name], precision: float) -> Factor:
        """With a column of this prior precision for each name that is new."""
        known = set(self.names)
        new = tuple(dict.fromkeys(name for name in names if name not in known))
        upper = np.eye(len(known) + len(new))
        upper[: len(known), : len(known)] = self.upper
        return replace(
            self,
            names=self.names + new,
            diagonal=np.append(self.diagonal, [precision] * len(new)),
            upper=upper,
            target=np.append(self.target, np.zeros(len(new))),
        )

    def folded(self, *groups: PseudoRows, diffuse: bool = False) -> Factor:
        """With these rows rotated in. They count towards the residual, not towards `rows`.

        If `diffuse`, a pivot of 0 stays so unless they bring it more than rounding noise.
        """
        factor = self.including([name for group in groups for name in group.names], 0.0)
        column = {name: index for index, name in enumerate(factor.names)}
        core = Core()
        core._configure(
            "factored", len(column), intercept=False, flat=False, diffuse=diffuse, screened=False
        )
        aligned, squares = (
            [np.zeros((len(g.y), len(column))) for g in groups],
            factor.squares() if diffuse else np.zeros(len(column)),
        )
        for group, x in zip(groups, aligned, strict=True):
            x[:, [column[name] for name in group.names]] = group.x
            squares += np.maximum(group.w, 0) @ x**2 if diffuse else 0
        write_factor(core, factor, intercept=False, squares=squares)
        for group, x in zip(groups, aligned, strict=True):
            core._fold(x, np.ascontiguousarray(group.y), np.ascontiguousarray(group.w))
        return read_factor(core, intercept=False)


def empty_factor(names: Sequence[Name]) -> Factor:
    """Knows nothing, not even a prior."""
    return Factor((), np.zeros(0), np.eye(0), np.zeros(0)).including(names, 0.0)


def solve_upper(upper: Array, values: Array, transposed: bool = False) -> Array:
    from scipy.linalg import solve_triangular

    solved = solve_triangular(upper, values, trans=int(transposed), check_finite=False)
    return np.asarray(solved, dtype=float)


def inverse_root(covariance: Array) -> Array:
    """The upper triangular R whose R'R is the precision. Raises LinAlgError if there is none."""
    upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    return solve_upper(np.asarray(upper, dtype=float), np.eye(len(upper)))


def stored_arrays(core: Core) -> tuple[list[Name], Array, dict[str, Array]]:
    """The names, the flat values, and a view of each field within them."""
    names, values, sizes = core._dump()
    return names, values, named_arrays(sizes, values)


def unpacked_upper(packed: Array, size: int) -> Array:
    """U, from its strict triangle packed by columns."""
    upper = np.eye(size)
    upper.T[np.tri(size, k=-1, dtype=bool)] = packed
    return upper


def read_factor(core: Core, intercept: bool, drifts: bool = False) -> Factor:
    features, _, fields = stored_arrays(core)
    names = (INTERCEPT,) * intercept + tuple(features)
    if "upper" in fields:
        upper = unpacked_upper(fields["upper"], len(names))
        diagonal, target = fields["diagonal"] * (1 - fields.get("rank.free", 0)), fields["target"]
    else:
        diagonal, upper, target = _factorise(fields, drifts)
    rows, residual, dof, unevenness = (
        fields[name].item() for name in (*_NOISE, "noise.unevenness")
    )
    worth = 1 / max(1 - unevenness / dof, 0.5) if dof > 0 else 1  # as in filter.h
    return Factor(
        names,
        diagonal,
        upper,
        target,
        worth * residual,
        worth * dof,
        rows,
        fields["noise.log_weights"].item(),
    )


def write_factor(
    core: Core, factor: Factor, intercept: bool, flat: bool = False, squares: Array | None = None
) -> None:
    features = list(factor.names[intercept:])
    core._load(features, None)
    _, values, fields = stored_arrays(core)
    for name, value in zip(_NOISE, (factor.rows, factor.residual, factor.dof), strict=True):
        fields[name][0] = value
    fields["noise.log_weights"][0] = factor.log_weights
    if "warmup.count" in fields and factor.rows:  # the first rows are long past
        fields["warmup.count"][0] = len(fields["warmup.y"])
    if "upper" in fields:
        free = np.zeros(len(factor.names), bool)
        if "rank.free" in fields:  # such a pivot keeps its placeholder
            free[flat:] = factor.diagonal[flat:] == 0
            fields["rank.free"][:], fields["rank.free_count"][0] = free, free.sum()
            fields["rank.squares"][:] = factor.squares() if squares is None else squares
        fields["diagonal"][~free], fields["target"][:] = factor.diagonal[~free], factor.target
        fields["upper"][:] = factor.upper.T[np.tri(len(factor.names), k=-1, dtype=bool)]
    else:
        _multiply_out(factor, fields, flat)
    core._load(features, values)


def _factorise(fields: dict[str, Array], drifts: bool) -> tuple[Array, Array, Array]:
    """D, U and z from the Sherman-Morrison solver's dense arrays."""
    size = len(fields["mean"])
    matrix = np.zeros((size, size))
    matrix[np.tri(size, dtype=bool)] = fields["covariance" if drifts else "precision"]
    matrix += np.tril(matrix, -1).T
    unanchored = size > 0 and fields["precision"][0] == 0
    if unanchored:
        matrix[0, 0] = 1
    try:
        if drifts:
            root = inverse_root(matrix)
            scaled_target = root @ fields["mean"]
        else:
            root = np.asarray(np.linalg.cholesky(matrix).T, dtype=float)
            scaled_target = solve_upper(root, fields["information"], transposed=True)
    except np.linalg.LinAlgError:
        raise FloatingPointError(
            "the 'sherman-morrison' solver has lost its digits on ill-conditioned data, "
            "so it has no posterior to give; use solver='factored'"
        ) from None
    pivots = np.diag(root)
    diagonal, upper, target = pivots**2, root / pivots[:, None], scaled_target / pivots
    if size:
        diagonal[0] *= not unanchored
        upper[0] += fields["origin"]
        target[0] += fields["target_origin"][0]
    return diagonal, upper, target


def _multiply_out(factor: Factor, fields: dict[str, Array], flat: bool) -> None:
    upper, target, diagonal = factor.upper.copy(), factor.target.copy(), factor.diagonal
    if flat:  # measure from the means
        fields["origin"][1:], fields["target_origin"][0] = upper[0, 1:], target[0]
        upper[0, 1:] = target[0] = 0
    inverse = solve_upper(upper, np.eye(len(target)))
    variances = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    lower = np.tri(len(target), dtype=bool)
    fields["mean"][:] = inverse @ target
    fields["information"][:] = upper.T @ (diagonal * target)
    fields["precision"][:] = ((upper.T * diagonal) @ upper)[lower]
    fields["covariance"][:] = ((inverse * variances) @ inverse.T)[lower]
