"""Learning a row that lacks a measurement which every earlier row has had.

Either the sensor has dropped out, or the value is 0 and was left unsaid. The target tells which.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._kernel.core import make_predictive
from .._types import Array, Name, Row
from .absence import mixture_of

# The log odds against a 0 that a dropout needs. At 20 to 1, most dropouts in a stream's first
# hundred rows go unseen. At 2 to 1, some streams that leave out their zeros are misread.
_DECISIVE = math.log(5)
# One wild target must not outweigh many later rows.
_MOST_EVIDENCE = 10.0
# Small counts are skewed, so a curve that stands for them needs heavy tails.
_COUNT_DF = 4.0


class RowForecaster(Protocol):
    """What is asked of an `Estimator` here."""

    @property
    def _family(self) -> str: ...

    def _plausible_rows(self, unknown: list[Name], x: Row) -> list[dict[Name, float]]: ...

    def _forecast_as_given(self, x: Row, w: float, t: float | None) -> tuple[float, ...]: ...


class WeighedRow(NamedTuple):
    """A row to learn, with what it says of a dropout."""

    x: dict[Name, float]
    targets: Sequence[float]
    w: float
    evidence: float  # the log of how much likelier a dropout makes the targets than a 0 does


def as_learned(
    models: Sequence[RowForecaster],
    unknown: list[Name],
    given: WeighedRow,
    t: float | None = None,
    is_precision: bool = False,
) -> WeighedRow:
    """Each of the row's targets has one of the `models`. It is `given` with the evidence of the
    earlier rows, and comes back with its own. `is_precision` is what its weight means."""
    x, targets, w, earlier = given
    rows = models[0]._plausible_rows(unknown, x)
    at_zero, *plausible = (_forecasts(models, row, w, t) for row in (x, *rows))
    dropped = np.array([mixture_of(each) for each in np.stack(plausible, axis=1)])
    evidence = sum(map(_evidence, dropped, at_zero, targets))
    if earlier + evidence < _DECISIVE:
        return given._replace(evidence=evidence)
    filled = x | {name: float(np.mean([row[name] for row in rows])) for name in unknown}
    # The row is noisier than a whole one by what the measurements would have explained.
    with np.errstate(invalid="ignore"):
        shares = np.nan_to_num(np.mean(plausible, axis=0)[:, 1] / dropped[:, 1])
    if not is_precision:  # a weight that counts rows leaves their noise as it is
        means = dropped[:, 0]
        targets = (means + np.sqrt(shares) * (targets - means)).tolist()
    return WeighedRow(filled, targets, w * float(shares.min()), evidence)


def _forecasts(models: Sequence[RowForecaster], x: Row, w: float, t: float | None) -> Array:
    """A mean, a noise, a leverage and a df for each target."""
    forecasts = np.array([model._forecast_as_given(x, w, t) for model in models])
    if models[0]._family == "counts":
        # The weight is an exposure, and a count is never surer than half of one.
        _, noise, leverage, df = forecasts[0]
        of_rate = noise / w + (0.5 / w) ** 2
        if df:
            forecasts[0, 1:] = of_rate, leverage * noise / of_rate, _COUNT_DF
    return forecasts


def _evidence(dropped: Array, at_zero: Array, y: float) -> float:
    mean, noise, leverage, df = at_zero
    # A noise that was given may be far off, and an exact fit leaves only rounding to go by.
    if not 2 < df < math.inf or math.isclose(y, mean):
        return 0.0
    # A line that is carried to 0 often misses by far more than its noise: hence Cauchy's tails.
    zero = make_predictive(mean, noise, leverage, 1)
    evidence = float(np.nan_to_num(make_predictive(*dropped).logpdf(y) - zero.logpdf(y)))
    return min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE)
