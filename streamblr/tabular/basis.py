"""What a choice leaves: the basis, its posterior, and what the next choice starts from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._loops import SUM_COLUMN, Kind, evaluate, evaluate_bumps

DEGREE = 3
# The six numbers of a factor; see _kernel/tabular.h.
COLUMN, CENTRE, SLOPE, LOW, HIGH, GAP = range(6)


def as_terms(factors: Array) -> Array:
    """A term for each factor."""
    terms = np.zeros((len(factors), DEGREE, 6))
    terms[:, 0], terms[:, 1:, COLUMN] = factors, -1
    return terms


NO_TERMS = as_terms(np.empty((0, 6)))
CONSTANT = as_terms(np.array([[-1.0, 0, 0, 0, 0, 0]]))


def degrees(terms: Array) -> Any:
    return (terms[:, :, COLUMN] >= 0).sum(axis=1)


@dataclass
class Basis:
    """Its functions are the `terms`, and then a Gaussian bump at each of the `centres`."""

    terms: Array = field(default_factory=CONSTANT.copy)
    sum_terms: Array = field(default_factory=NO_TERMS.copy)  # they make the cell SUM_COLUMN
    sum_weights: Array = field(default_factory=lambda: np.empty(0))
    bump_inputs: Array = field(default_factory=NO_TERMS.copy)  # the dimensions of the bumps' space
    centres: Any = field(default_factory=lambda: np.empty((0, 0), np.float32))  # by dimension

    def __len__(self) -> int:
        return len(self.terms) + int(self.centres.shape[1])

    def values(self, cells: Array) -> Any:
        """Of each function in each row. `cells` has a line for each column, and gets its sum."""
        cells[SUM_COLUMN] = self.sum_weights.astype(np.float32) @ evaluate(self.sum_terms, cells)
        bumps = evaluate_bumps(evaluate(self.bump_inputs, cells), self.centres)
        return np.concatenate([evaluate(self.terms, cells), bumps])


class Facts(NamedTuple):
    centre: float = 0.0  # a target is this, plus `scale` times what the basis gives
    scale: float = 1.0
    noise: float = 1.0  # its variance, in those units
    lowest: float = -1e100  # of the targets that a forecast may give
    highest: float = 1e100
    df: float = 4.0


class Fit(NamedTuple):
    basis: Basis
    means: Array  # for each output
    covariance: Array  # relative to the noise
    kinds: Array  # of the terms
    variances: Array  # the terms' priors, and last that of the bumps
    sharpness: Array  # by column, its inverse squared length scale, or 0 if it has none yet
    grouped: Array  # each column that has random intercepts, and the weight that shrinks them
    ranges: Array  # by column; none before the first choice
    familiar: Array = np.empty(0)  # the keys of the gaps and the texts that the terms know
    noise_terms: Array = NO_TERMS  # they add up to the log of the noise's deviation
    noise_weights: Array = np.empty(0)
    facts: Facts = Facts()

    def check(self, width: int) -> None:
        """Raise unless its arrays fit each other and so many columns."""
        basis, count = self.basis, len(self.basis)
        fits = (
            self.means.shape[1:] == (count,)
            and len(self.means) > 0
            and self.covariance.shape == (count, count)
            and len(basis.sum_terms) == len(basis.sum_weights)
            and len(basis.bump_inputs) == len(basis.centres)
            and len(self.noise_terms) == len(self.noise_weights)
            and len(self.kinds) == len(basis.terms) == len(self.variances) - 1
            and bool(((self.grouped[:, 0] >= 0) & (self.grouped[:, 0] < width)).all())
        )
        if not fits:
            raise ValueError("its arrays do not fit each other")


def first_fit(outputs: int, variance: float) -> Fit:
    """A constant, with this prior."""
    return Fit(
        Basis(),
        np.zeros((outputs, 1)),
        np.full((1, 1), variance),
        kinds=np.full(1, float(Kind.CONSTANT)),
        variances=np.array([variance, 0]),
        sharpness=np.empty(0),
        grouped=np.empty((0, 2)),
        ranges=np.empty((0, 2)),
    )
