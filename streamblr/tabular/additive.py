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

    def add_known(self, fit: Evidence) -> None:
        is_wanted = self._known[self._blocks] > 0
        if self._features <= tuning.FEW_FEATURES:
            sizes = np.bincount(self._blocks)[self._blocks]
            is_wanted |= (self.kinds == Kind.LINEAR) & (sizes == 1)
        self._add(fit, is_wanted)

    def add_needed(self, fit: Evidence, columns: Any, gains: Array) -> None:
        """`gains` are those of these columns' best factors, in units of the noise."""
        by_column = np.zeros(len(self._known) // _KINDS)
        by_column[columns] = gains
        strongest = np.sort(by_column)[-tuning.FEW_FEATURES :][0]
        luck = tuning.ADMITTED_GAIN + 2 * max(np.log(self._features / tuning.LUCKY_FEATURES), 0)
        is_wanted = ~self._is_added & (by_column[self.columns] > max(luck, strongest))
        is_gap = ~self._is_added & (self.kinds == Kind.GAP)
        self._add(fit, is_wanted | (is_gap & (np.cumsum(is_gap) <= tuning.FEW_FEATURES)))

    def add_rest(self, fit: Evidence) -> None:
        """The first few of the blocks that the fit lacks, with their first priors."""
        held = _additive_blocks(fit.terms, fit.kinds)
        is_absent = ~np.isin(self._blocks, held)
        self._known[:] = 0
        self._add(fit, is_absent & (np.cumsum(is_absent) <= tuning.RETURNING_TERMS))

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
