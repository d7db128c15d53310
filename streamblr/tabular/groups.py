"""Random intercepts for the texts that have many values. Each is shrunk as the evidence says."""

from typing import Any

import numpy as np

from .._types import Array
from ._loops import Groups, group_keys

_SHRINKAGES = 2.0 ** np.arange(-5, 10, 0.5)  # in rows; the last is as good as no effect
_FIRST_SHRINKAGE = 4.0


class GroupEffects:
    """A sampled row's effect comes from the other rows of its group, as a new row's would.

    While the sample has all the rows, the groups' totals are made anew from it. Later on they stay
    as the stream has kept them, since it has seen more.
    """

    def __init__(
        self, columns: list[int], cells: Array, former: Array, totals: Groups | None, scale: float
    ) -> None:
        self._columns, self._totals, self._scale = columns, totals, scale
        known = dict(former.tolist())
        self._shrinkages = [known.get(column, _FIRST_SHRINKAGE) for column in columns]
        self._is_kept = [totals is not None and column in known for column in columns]
        self._groups = [np.unique(group_keys(c, cells[c]), return_inverse=True) for c in columns]
        self._effects: list[Any] = [0.0] * len(columns)
        self._entries: list[Array] = []

    def offsets(self) -> Any:
        return sum(self._effects)

    def refit(self, residuals: Array, weights: Array, passes: int) -> None:
        """From residuals that include the effects, for each output."""
        for _ in range(passes if len(self._columns) > 1 else 1):
            self._entries = []
            for k in range(len(self._columns)):
                self._refit_one(k, residuals - self.offsets() + self._effects[k], weights)

    def _refit_one(self, k: int, residuals: Array, weights: Array) -> None:
        keys, members = self._groups[k]
        of_rows = np.concatenate([weights[None], weights * residuals])
        totals = np.array([np.bincount(members, line) for line in of_rows])
        if self._totals is not None and self._is_kept[k]:
            kept = self._totals.totals(keys).T
            kept[1:] /= self._scale
            totals = np.where(kept[0] > totals[0], kept, totals)
        else:
            self._entries.append(np.column_stack([keys, totals[0], self._scale * totals[1:].T]))
        others = totals[:, members] - of_rows
        # The squared errors of leaving each row out, at each shrinkage.
        shares = 1 / (others[0] + _SHRINKAGES[:, None] * weights.mean())
        agreement = weights * (others[1:] * residuals).sum(axis=0)
        squares = weights * np.square(others[1:]).sum(axis=0)
        best = int(np.argmin(np.square(shares) @ squares - 2 * shares @ agreement))
        self._shrinkages[k] = _SHRINKAGES[best] * weights.mean()
        self._effects[k] = shares[best] * others[1:]

    def grouped(self) -> Array:
        return np.column_stack([self._columns, self._shrinkages]).astype(float)

    def entries(self, outputs: int) -> Array:
        entries = [np.empty((0, 2 + outputs)), *self._entries]
        if self._totals is not None and any(self._is_kept):
            entries.append(self._totals.entries())
        joined = np.concatenate(entries)
        return joined[np.unique(joined[:, 0], return_index=True)[1]]
