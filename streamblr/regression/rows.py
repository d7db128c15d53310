"""The arguments of a batch call, as arrays whose rows belong together."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .._kernel.core import check_row
from .._types import Array, Name
from .arrays import as_matrix, as_targets, as_times, as_weights, check_in_row, is_pandas

Missing: TypeAlias = Literal["raise", "skip"]


class RowArrays(NamedTuple):
    names: list[Name]
    x: Array
    y: Array | None  # if `skips`, NaN wherever the target, weight or time is missing
    w: Array | None
    t: Array | None
    skips: bool = False

    def complete(self) -> RowArrays:
        """Without the rows to skip, so that the others can be learned by blocks."""
        if not self.skips or self.y is None or len(self.y) != len(self.x):
            return self
        keep = ~(np.isnan(self.x).any(axis=1) | np.isnan(self.y))
        x, y = self.x[keep], self.y[keep]
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return self  # the error must give the row's own number
        w, t = (None if part is None else part[keep] for part in (self.w, self.t))
        return RowArrays(self.names, x, y, w, t)

    def first(self) -> tuple[dict[Name, float], float, float, float | None]:
        """As the arguments of `learn_one`."""
        assert self.y is not None
        x = dict(zip(self.names, self.x[0].tolist(), strict=True))
        w = 1.0 if self.w is None else float(self.w[0])
        return x, float(self.y[0]), w, None if self.t is None else float(self.t[0])

    def rest(self) -> RowArrays:
        y, w, t = (None if part is None else part[1:] for part in (self.y, self.w, self.t))
        return self._replace(x=self.x[1:], y=y, w=w, t=t)

    def explain(self, row: int) -> NoReturn:
        """Raise for the value that the kernel refused."""
        values = [*self.x[row], *(0 if part is None else part[row] for part in (self.y, self.w))]
        *x, y, w = (0.0 if self.skips and np.isnan(value) else float(value) for value in values)
        can_skip = self.y is not None and np.isnan([*x, y, w]).any()
        try:
            check_in_row(row, check_row, dict(zip(self.names, x, strict=True)), y, w)
        except ValueError as error:
            advice = "; missing='skip' leaves such rows out" if can_skip else ""
            raise ValueError(f"{error}{advice}") from None
        raise ValueError(f"row {row} changed while it was being read")


def read_features(X: Any, t: Any) -> RowArrays:
    names, x = as_matrix(X)
    return RowArrays(
        names, x, None, None, None if t is None else as_times(aligned(t, X, "t"), len(x))
    )


def read_rows(X: Any, y: Any, w: Any, t: Any, missing: Missing) -> RowArrays:
    if missing not in ("raise", "skip"):
        raise ValueError(f"missing must be 'raise' or 'skip'; got {missing!r}")
    skips = missing == "skip"
    targets, (names, x) = as_targets(aligned(y, X, "y"), skips), as_matrix(X, skips)
    weights = None if w is None else as_weights(aligned(w, X, "w"), len(x), skips)
    times = None if t is None else as_times(aligned(t, X, "t"), len(x), skips)
    for part in (weights, times) if skips else ():
        if part is not None and len(part) == len(targets):
            targets = np.where(np.isnan(part), np.nan, targets)
    times = np.nan_to_num(times) if skips and times is not None else times
    return RowArrays(names, x, targets, weights, times, skips)


def aligned(values: Any, X: Any, what: str) -> Any:
    """A pandas object in the order of a pandas frame's labels."""
    if not (is_pandas(X) and is_pandas(values) and hasattr(values, "loc")):
        return values
    wanted, index = X.index, values.index
    if index is wanted or index.equals(wanted):
        return values
    # An index that merely counts from 0 may label nothing. If the values have such a one and it
    # also fits X's, as after a shuffle of X, there is no telling what is meant.
    counts = [
        len(index) == len(wanted) and np.array_equal(i, range(len(i))) for i in (index, wanted)
    ]
    by_label = index.is_unique and (places := index.get_indexer(wanted)).min(initial=0) >= 0
    if by_label and not counts[0]:
        return values.iloc[places]
    if any(counts) and not by_label:
        return values
    if len(index) < len(wanted):
        raise ValueError(f"X has {len(wanted)} rows, but the index of {what} has only {len(index)}")
    raise ValueError(
        f"the index of {what} does not match that of X; pass {what}.loc[X.index] to pair their "
        f"rows by label, or {what}.to_numpy() to pair them by position"
    )
