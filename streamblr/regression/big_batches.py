"""A big batch as a few pseudo-rows, which an exact model then takes in instead.

The quick way is the Cholesky factor of the batch's centred Gram matrix. That squares the condition
number, so it is used only where that is proved small. Otherwise threads share out the rows, and
each reflects its own into a factor.
"""

from dataclasses import replace

import numpy as np

from .._kernel.core import Core, gram_matrix
from .._types import INTERCEPT, Array
from .factor import Factor, read_factor
from .rows import RowArrays
from .threads import in_parts, thread_count

# A part has at least this many rows for each column, and this many products, or the cost of
# starting it and of taking in its factor would show.
_ROWS_PER_COLUMN, _LEAST_PRODUCTS = 8, 10**7
# Of the scaled Gram matrix. Up to here its error is within a few times that of reflections.
_WORST_CONDITION = 100.0
# The residual sum of squares is a difference from the total, and keeps 12 digits at this share.
_LEAST_RESIDUAL = 1e-4
# Sums of squares in this range have neither overflowed nor lost digits to underflow.
_SAFE_SQUARES = 1e-140, 1e140
_SAFE_WEIGHTS = 1e-70, 1e70
_CENTRING_ROWS = 64
# Small parts let a thread on a free core take over from one on a busy core.
_PARTS_PER_THREAD = 6
# BLAS has the better threads from this width on. It cannot centre without a copy, so it only gets
# columns whose means lie within this many deviations of 0.
_BLAS_COLUMNS, _NEAR_CENTRE = 192, 0.7
# A first look at up to this share of the rows spares most ill-conditioned batches the rest. So few
# rows look worse than the whole would.
_TRIAL_SHARE, _TRIAL_LENIENCE = 1 / 8, 10


def summarise(rows: RowArrays, intercept: bool, precise: bool) -> list[Factor]:
    """Factors that add up to the batch. There are none if it is best learned as it is, or has a
    value that needs a closer look."""
    count, width = rows.x.shape
    least = max(_ROWS_PER_COLUMN * width, _LEAST_PRODUCTS // (width + 2) ** 2)
    if count < least or any(part is not None and len(part) != count for part in rows[2:5]):
        return []
    if factor := _by_gram_matrix(rows, least):
        if precise and rows.w is not None:
            logs = np.log(rows.w[rows.w > 0])
            factor = replace(factor, rows=len(logs), log_weights=float(logs.sum()))
        return [factor if intercept else _without_intercept(factor)]
    if (parts := min(count // least, thread_count())) == 1:
        return []
    factors = in_parts(
        lambda span: _by_reflections(rows, span, intercept, precise), 0, count, parts
    )
    return [] if None in factors else list(filter(None, factors))


def _without_intercept(factor: Factor) -> Factor:
    """Its rows hold good without that column, though they are no longer a triangle."""
    return replace(factor, names=factor.names[1:], upper=factor.upper[:, 1:])


def _by_reflections(rows: RowArrays, span: slice, intercept: bool, precise: bool) -> Factor | None:
    names, x, y, w, *_ = rows
    assert y is not None
    core = Core()
    options = {"intercept": intercept, "flat": intercept, "precise": precise}
    core._configure("factored", len(names), diffuse=True, screened=False, **options)
    weights = None if w is None else w[span]
    try:
        bad, _ = core._run(names, x[span], y[span], weights, None, None, False, False)
    except ValueError:
        return None
    factor = read_factor(core, intercept)
    is_finite = np.isfinite(factor.upper).all() and np.isfinite(factor.target).all()
    return factor if bad < 0 and is_finite else None


@np.errstate(all="ignore")
def _by_gram_matrix(rows: RowArrays, least: int) -> Factor | None:
    names, x, y, w, *_ = rows
    assert y is not None
    if w is not None and not np.all((w == 0) | ((w > _SAFE_WEIGHTS[0]) & (w < _SAFE_WEIGHTS[1]))):
        return None
    count, step, threads = len(x), max(len(x) // _CENTRING_ROWS, 1), thread_count()
    sample = x[::step]
    centres = np.append(sample.mean(axis=0), y[::step].mean())
    by_blas = w is None and threads > 1 and len(names) >= _BLAS_COLUMNS and x.flags.forc
    if by_blas := by_blas and (np.abs(centres[:-1]) < _NEAR_CENTRE * sample.std(axis=0)).all():
        centres[:-1] = 0

    def products_of(span: slice) -> Array:
        return gram_matrix(x[span], y[span], None if w is None else w[span], centres)

    def products(start: int, end: int) -> Array:
        if by_blas:
            return _gram_by_blas(x[start:end], y[start:end] - centres[-1])
        parts = min((end - start) // least, _PARTS_PER_THREAD * threads) if threads > 1 else 1
        grams = in_parts(products_of, start, end, parts)
        return sum(grams[1:], grams[0])

    tried = least if least <= _TRIAL_SHARE * count else count
    gram = products(0, tried)
    if tried < count:
        if not _centred_root(gram, _TRIAL_LENIENCE):
            return None
        gram += products(tried, count)
    if not (found := _centred_root(gram, 1)) or not np.abs(centres).max() ** 2 < _SAFE_SQUARES[1]:
        return None
    shifts, root = found
    pivots, means = np.diag(root), centres + shifts
    upper = np.zeros((len(names) + 1, len(names) + 2))
    upper[0] = 1, *means
    np.divide(root[:-1], pivots[:-1, None], out=upper[1:, 1:])
    weight = count if w is None else float(w.sum())
    diagonal = np.append(weight, pivots[:-1] ** 2)
    return Factor(
        (INTERCEPT, *names), diagonal, upper[:, :-1], upper[:, -1], pivots[-1] ** 2, rows=weight
    )


def _gram_by_blas(x: Array, y: Array) -> Array:
    """Of the columns [x, 1, y]."""
    others = np.stack([np.ones(len(y)), y])
    across = np.stack([column @ x for column in others])
    return np.block([[x.T @ x, across.T], [across, others @ others.T]])


def _centred_root(gram: Array, lenience: float) -> tuple[Array, Array] | None:
    """The means of X and y, less their centres, and the upper Cholesky factor about those means.
    None unless the matrix, scaled to a unit diagonal, is well conditioned."""
    squares, sums = np.delete(np.diag(gram), -2), np.append(gram[:-2, -2], gram[-2, -1])
    if not (_SAFE_SQUARES[0] < squares.min() and squares.max() < _SAFE_SQUARES[1]):
        return None
    shifts, sizes = sums / gram[-2, -2], np.sqrt(squares)
    scaled = gram[:-1, :-1].copy()
    scaled[:-1, -1] = scaled[-1, :-1] = gram[:-2, -1]
    scaled[-1, -1] = gram[-1, -1]
    scaled /= sizes
    scaled /= sizes[:, None]
    offsets = shifts * np.sqrt(gram[-2, -2]) / sizes
    scaled -= np.outer(offsets, offsets)
    # Rounding goes by the products as they were summed, before the means were taken out.
    norm = np.abs(scaled[:-1, :-1]).sum(axis=0).max(initial=1)
    norm += np.linalg.norm(offsets) * np.abs(offsets).max()
    # A matrix has a Cholesky factor only if its least eigenvalue is above 0.
    try:
        lower = np.linalg.cholesky(scaled)
        scaled[np.diag_indices_from(scaled)] -= norm / _WORST_CONDITION / lenience
        np.linalg.cholesky(scaled[:-1, :-1])
    except np.linalg.LinAlgError:
        return None
    if not lower[-1, -1] ** 2 > _LEAST_RESIDUAL / lenience:
        return None
    return shifts, lower.T * sizes
