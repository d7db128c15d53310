"""Opening saved models of any kind."""

from typing import Any

from ._types import FilePath
from .checkpoint.model import (
    BANDIT,
    DETECTOR,
    FORECASTER,
    MACHINE,
    TABULAR,
    TABULAR_CLASSIFIER,
    TARGETS,
    ModelState,
)
from .checkpoint.saveable import ModelsByKey
from .regression.estimator import Estimator
from .regression.multi_target import MultiTargetRegression


def model_from(state: ModelState) -> Any:
    if state.kind == FORECASTER:
        from .forecasting.forecaster import Forecaster

        return Forecaster._from_state(state)
    if state.kind == DETECTOR:
        from .detection.detector import AnomalyDetector

        return AnomalyDetector._from_state(state)
    if state.kind == TABULAR:
        from .tabular.regression import TabularRegression

        return TabularRegression._from_state(state)
    if state.kind == TABULAR_CLASSIFIER:
        from .tabular.classifier import TabularClassifier

        return TabularClassifier._from_state(state)
    if state.kind == MACHINE:
        raise ValueError("it holds a machine, which Monitor.load opens")
    if state.kind == BANDIT:
        from .bandit import LinearThompson

        return LinearThompson._from_state(state)
    return (MultiTargetRegression if state.kind == TARGETS else Estimator)._from_state(state)


def load(path: FilePath) -> Any:
    """The model in a state file or, if it holds one per key, a `ModelsByKey`.

    A file that is damaged, or comes from a newer streamblr, raises `ValueError`.
    """
    from .checkpoint import archive

    states = archive.read(path).models()
    with archive.blaming(path):
        models = {key: model_from(states.pop(key)) for key in list(states)}
    return models[None] if list(models) == [None] else ModelsByKey(models)
