"""Opening saved models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from . import _checkpoint
from ._checkpoint import FilePath, State
from ._types import Name
from .adaptive import AdaptiveRegression
from .regression import BayesianLinearRegression

Model: TypeAlias = BayesianLinearRegression | AdaptiveRegression

_CLASSES: dict[str, type[Model]] = {
    "exact": BayesianLinearRegression,
    "adaptive": AdaptiveRegression,
}


class ModelsByKey(dict[Any, Any]):
    """A dict of one model per key, such as a device, that is saved as one file."""

    def save(self, path: FilePath) -> None:
        """Write a file for `streamblr.load` or `streamblr run --key ... --state`."""
        _write(path, self)


def _write(path: FilePath, models: Mapping[Any, Model], run: State | None = None) -> None:
    _checkpoint.write(path, ((key, model._state()) for key, model in models.items()), run)


def _read(path: FilePath) -> tuple[dict[Name, Model], State | None]:
    """The models in a file by key, and the command line's state if it has any."""
    states, run = _checkpoint.read(path)
    with _checkpoint.reading(path):
        return {key: _CLASSES[s["kind"]]._from_state(s) for key, s in states.items()}, run


def load(path: FilePath) -> Any:
    """The model in a state file or, if it holds one per key, a `ModelsByKey`.

    A file that is damaged, or comes from a newer streamblr, raises `ValueError`.
    """
    models, _ = _read(path)
    return models[None] if list(models) == [None] else ModelsByKey(models)
