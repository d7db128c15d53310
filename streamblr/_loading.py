"""Opening saved models."""

from __future__ import annotations

from typing import Any, TypeAlias

from .checkpoint import archive
from .checkpoint.archive import FilePath
from .checkpoint.model import DETECTOR, FORECASTER, ModelState
from .regression.adaptive import AdaptiveRegression
from .regression.estimator import Estimator
from .regression.exact import BayesianLinearRegression

Model: TypeAlias = BayesianLinearRegression | AdaptiveRegression


class ModelsByKey(dict[Any, Any]):
    """A dict of one model per key, such as a device, that is saved as one file."""

    def save(self, path: FilePath) -> None:
        """Write a file for `streamblr.load` or `streamblr run --key ... --state`."""
        archive.write(path, ((key, model._state()) for key, model in self.items()))


def is_part(state: ModelState) -> bool:
    return state.kind in (FORECASTER, DETECTOR)


def _from_state(state: ModelState) -> Any:
    if state.kind == FORECASTER:
        from .forecasting.forecaster import Forecaster

        return Forecaster._from_state(state)
    if state.kind == DETECTOR:
        from .detection.detector import AnomalyDetector

        return AnomalyDetector._from_state(state)
    return Estimator._from_state(state)


def load(path: FilePath) -> Any:
    """The model in a state file or, if it holds one per key, a `ModelsByKey`.

    A file that is damaged, or comes from a newer streamblr, raises `ValueError`.
    """
    with archive.reading(path) as contents:
        # A monitor's forecasters and detectors are opened with it.
        own = (pair for pair in contents.models if not (contents.monitor and is_part(pair[1])))
        models = {key: _from_state(state) for key, state in own}
    return models[None] if list(models) == [None] else ModelsByKey(models)
