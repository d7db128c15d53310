"""Each feature's own effect: a line or a level for each text, a curve, and a flag for its gaps."""

from typing import Any

import numpy as np

from .._types import Array
from . import tuning
from ._loops import Bins, Kind, evaluate
from .basis import COLUMN, Fit, as_terms
from .evidence import Evidence

_KINDS = len(tuning.FIRST_VARIANCES)  # the additive ones come first


class Additive:
    """The blocks that a sample's columns offer. One joins the fit if it was in the last, or if the
    residuals show a need for it."""

    def __init__(self, bins: Bins, cells: Array, former: Fit) -> None:
        self._cells = cells
        knots = min(tuning.KNOTS, max(bins.rows // tuning.ROWS_A_KNOT, 1))
        factors, self.kinds = bins.additive(knots, tuning.MARGIN)
        self.terms = as_terms(factors)
        self.columns = factors[:, COLUMN].astype(np.intp)
        self._blocks = _KINDS * self.columns + self.kinds
        self._known = np.zeros(_KINDS * bins.width)
        former_blocks = _additive_blocks(former.basis.terms, former.kinds)
        self._known[former_blocks] = former.variances[:-1][former.kinds < _KINDS]
        self._is_added = np.zeros(len(self.kinds), bool)
        self._features = max(len(np.unique(self.columns)), 1)
        # The more columns there are, the more of them seem to matter by chance.
        self._penalty = tuning.SPARSITY * max(np.log(self._features / 4), 0) ** 1.5
        rivals = max(self._features / tuning.LUCKY_FEATURES, 1)
        self._luck = tuning.ADMITTED_GAIN + 2 * np.log(rivals)

    def add_known(self, fit: Evidence) -> None:
        is_wanted = self._known[self._blocks] > 0
        is_line = (self.kinds == Kind.LINEAR) & (np.bincount(self._blocks)[self._blocks] == 1)
        if self._features <= tuning.FEW_FEATURES:
            is_wanted |= is_line
        else:  # curves earn their place anew, or one would keep that of a line that was dropped
            is_wanted &= self.kinds != Kind.CURVE
        self._add(fit, is_wanted)

    def add_lines(self, fit: Evidence, learns_noise: bool) -> None:
        """Of many features. A line or a flag joins by itself if it gains more than luck would. The
        rest may explain much together, and if the residuals show that, they join as one block."""
        places = np.flatnonzero(~self._is_added & (self.kinds != Kind.CURVE))
        if self._features <= tuning.FEW_FEATURES or not len(places):
            return
        values, residuals = evaluate(self.terms[places], self._cells), fit.residuals()
        centred = fit.weighted(values - values.mean(axis=1, keepdims=True))
        sizes = np.einsum("ij,ij->i", centred, centred) + 1e-20
        noise = np.square(residuals).sum(axis=0).mean() + 1e-30
        gains = np.square(centred @ residuals.T).sum(axis=1) / sizes / noise
        best = np.argsort(-gains)[: max(tuning.MOST_LINES - int(self._is_added.sum()), 0)]
        is_strong = gains[best] > self._luck
        self._add(fit, np.isin(np.arange(len(self.kinds)), places[best[is_strong]]))
        excess = np.minimum(gains, self._luck).sum() - len(gains)
        if excess > tuning.DENSE_DEVIATIONS * np.sqrt(2 * len(gains)):
            self._add_as_block(fit, places[best[~is_strong]], noise * excess / sizes.sum())
        for _ in range(2):  # or curves would be admitted to make up for shrunken lines
            fit.reweigh(learns_noise)

    def add_needed(self, fit: Evidence, columns: Any, gains: Array) -> None:
        """`gains` are those of these columns' best factors, in units of the noise."""
        by_column = np.zeros(len(self._known) // _KINDS)
        by_column[columns] = gains
        strongest = np.sort(by_column)[-tuning.FEW_FEATURES :][0]
        is_wanted = ~self._is_added & (by_column[self.columns] > max(self._luck, strongest))
        is_gap = ~self._is_added & (self.kinds == Kind.GAP)
        self._add(fit, is_wanted | (is_gap & (np.cumsum(is_gap) <= tuning.FEW_FEATURES)))

    def add_rest(self, fit: Evidence) -> None:
        """The first few of the blocks that the fit lacks, with their first priors."""
        held = _additive_blocks(fit.terms, fit.kinds)
        is_absent = ~np.isin(self._blocks, held)
        self._known[:] = 0
        self._add(fit, is_absent & (np.cumsum(is_absent) <= tuning.RETURNING_TERMS))

    def _add_as_block(self, fit: Evidence, places: Any, variance: float) -> None:
        self._is_added[places] = True
        terms = self.terms[places]
        fit.add(evaluate(terms, self._cells), terms, self.kinds[places], 0, variance, 0)

    def _add(self, fit: Evidence, is_wanted: Any) -> None:
        self._is_added |= is_wanted
        terms, kinds, blocks = self.terms[is_wanted], self.kinds[is_wanted], self._blocks[is_wanted]
        first = np.take(tuning.FIRST_VARIANCES, kinds) * fit.noise / np.sqrt(fit.rows)
        variances = np.where(self._known[blocks] > 0, self._known[blocks], first)
        fit.add(evaluate(terms, self._cells), terms, kinds, blocks, variances, self._penalty)


def _additive_blocks(terms: Array, kinds: Any) -> Any:
    """The block of each term that is additive."""
    blocks = _KINDS * terms[:, 0, COLUMN] + kinds
    return blocks[kinds < _KINDS].astype(np.intp)
