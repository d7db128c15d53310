"""What a choice of basis does for numbers, and for labels."""

from functools import cached_property

import numpy as np

from .._types import Array
from . import tuning
from ._loops import MEAN_COLUMN, Kind, evaluate, tame_range
from .basis import Facts, Fit
from .choosing import Choice
from .evidence import Evidence
from .noise import fit_noise

_WILD_WEIGHT = 1e-6
_MARGIN = 0.1  # of the targets' range, that a forecast may lie beyond it
_MOST_NOISE_FEATURES = 256
_KEPT_SHARES = 1, 0.5, 0.25, 0
_MOST_EXCESS_LOSS = 10  # in nats. A fit that loses more on the sample cannot speak for other rows


class NumberChoice(Choice):
    """Least squares, with less weight where the former fit found more noise."""

    _learns_noise, _constant_variance = True, 1e4

    def _find_facts(self) -> Facts:
        low, high = tame_range(np.sort(self.targets), tuning.WILD_TARGET_SPANS)
        self._is_wild = (self.targets < low) | (self.targets > high)
        tame = self.targets[~self._is_wild]
        low, high, centre = float(tame.min()), float(tame.max()), float(tame.mean())
        scale = max(float(tame.std()), 1e-12 * abs(centre)) or 1e-12
        self._standard = np.where(self._is_wild, 0, (self.targets - centre) / scale)[None]
        margin = _MARGIN * (high - low) + 1e-3 * scale
        return Facts(centre, scale, lowest=low - margin, highest=high + margin)

    def _start(self) -> Evidence:
        self._weights = self._former_deviations() ** -tuning.WEIGHT_POWER
        self._weights[self._is_wild] = _WILD_WEIGHT
        if self.bins.grouped():
            self.groups.refit(self._standard - self.former_forecasts, self._weights, passes=2)
        before = self.former.facts
        noise = np.clip(
            before.noise * np.square(min(before.scale / self.facts.scale, 1e4)), 1e-7, 1
        )
        return Evidence(self._standard - self.groups.offsets(), self._weights, float(noise))

    def _former_deviations(self) -> Array:
        former = self.former
        if not len(former.noise_terms):
            return np.ones(len(self.targets))
        self.cells[MEAN_COLUMN] = former.means[0].astype(np.float32) @ self.former_values
        logs = former.noise_weights @ evaluate(former.noise_terms, self.cells)
        return np.exp(logs.clip(-3, 3))  # type: ignore[no-any-return]

    def _settle(self, fit: Evidence) -> None:
        fitted = fit.fitted()
        self.groups.refit(self._standard - fitted, self._weights, passes=1)
        means = (fitted + self.groups.offsets())[0]
        features = self.additive.terms[self.additive.kinds != Kind.CURVE][:_MOST_NOISE_FEATURES]
        errors = np.where(self._is_wild, 0, self._standard[0] - means)
        self._noise = fit_noise(self.cells, means, errors, features)

    def _result(self, fit: Evidence) -> Fit:
        made, (terms, weights, df) = super()._result(fit), self._noise
        return made._replace(
            noise_terms=terms, noise_weights=weights, facts=made.facts._replace(df=df)
        )


class LabelChoice(Choice):
    """Newton's method for the softmax, with one curvature for all of a row's classes."""

    _learns_noise, _constant_variance = False, 25.0

    @cached_property
    def former_forecasts(self) -> Array:
        """Sorted labels can leave them sure and wrong, and Newton's method diverges from there. So
        they are drawn towards the classes' shares, as far as that lowers the sample's loss."""
        scores, labels = super().former_forecasts, self.targets.astype(np.intp)
        shares = np.log(np.bincount(labels, minlength=len(scores)) + 0.5)[:, None]
        centred = scores - scores.mean(axis=1, keepdims=True)
        starts = [scores, *(shares - shares.mean() + kept * centred for kept in _KEPT_SHARES)]
        rows = np.arange(len(labels))
        losses = [-_log_softmax(start)[labels, rows].sum() for start in starts]
        self._is_former_sound = losses[0] < min(losses) + _MOST_EXCESS_LOSS
        return starts[int(np.argmin(losses))]

    def _carry_over(self, fit: Evidence) -> None:
        if self._is_former_sound:
            super()._carry_over(fit)

    def _working(self, scores: Array) -> tuple[Array, Array, float]:
        """A step's targets and weights from these scores; and how many outputs are free."""
        probabilities = np.exp(_log_softmax(scores))
        variances = probabilities * (1 - probabilities)
        weights = np.maximum(2 * variances.max(axis=0), tuning.LEAST_CURVATURE)
        is_label = self.targets == np.arange(len(scores))[:, None]
        targets = scores + (is_label - probabilities) / weights
        outputs = max(float(variances.sum() / weights.sum()), 1.0)
        return targets - targets.mean(axis=0), weights, outputs

    def _start(self) -> Evidence:
        scores = self.former_forecasts
        targets, weights, outputs = self._working(scores)
        if self.bins.grouped():
            self.groups.refit(targets - scores, weights, passes=2)
            targets, weights, outputs = self._working(scores + self.groups.offsets())
        return Evidence(targets - self.groups.offsets(), weights, 1.0, outputs)

    def _settle(self, fit: Evidence) -> None:
        for step in range(tuning.NEWTON_STEPS):
            if step:
                fit.reweigh(learns_noise=False)
            fitted = fit.fitted()
            targets, weights, fit.outputs = self._working(fitted + self.groups.offsets())
            self.groups.refit(targets - fitted, weights, passes=1)
            fit.retarget(targets - self.groups.offsets(), weights)


def _log_softmax(scores: Array) -> Array:
    below_top = scores - scores.max(axis=0)
    return below_top - np.log(np.exp(below_top).sum(axis=0))  # type: ignore[no-any-return]
