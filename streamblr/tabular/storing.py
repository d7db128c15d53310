"""A tabular model's stream as named arrays, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types import Array, Json, Name
from ._loops import NumberStream, TabularStream, code_of
from .basis import DEGREE, Basis, Facts, Fit

_TERM = DEGREE, 6
_GAP = 1e300  # a state holds no NaN, and no cell is this large


def arrays_of(stream: TabularStream) -> dict[str, Array]:
    fit = stream.posterior.current()
    arrays: dict[str, Any] = {f"stream.{name}": value for name, value in stream.facts().items()}
    arrays |= {f"facts.{name}": value for name, value in fit.facts._asdict().items()}
    arrays |= {f"basis.{name}": array for name, array in vars(fit.basis).items()}
    arrays |= {name: getattr(fit, name) for name in Fit._fields if name not in ("basis", "facts")}
    arrays["covariance"] = fit.covariance[np.tril_indices(len(fit.covariance))]
    arrays["sample"] = np.nan_to_num(stream.sampled(), nan=_GAP)
    if isinstance(stream, NumberStream):
        arrays["last_cells"] = np.nan_to_num(stream.last_cells, nan=_GAP)
        arrays["usual_changes"] = stream.usual_changes
    arrays["groups"] = stream.groups.entries()
    return {name: np.ravel(array).astype(float) for name, array in arrays.items()}


def texts_of(stream: TabularStream) -> list[list[str] | None]:
    """For each column of text, the values whose names it knows."""
    return [None if codes is None else list(codes) for codes in stream.columns.codes]


def restore(
    stream: TabularStream, names: list[Name], texts: list[Json], arrays: Mapping[str, Array]
) -> None:
    """Into a new stream. Raises ValueError unless the arrays fit each other."""
    for name, values in zip(names, texts, strict=True):
        stream.columns.add(name, values is not None)
        if (codes := stream.columns.codes[-1]) is not None:
            codes.update({text: code_of(text) for text in values})
    facts = _numbers(arrays, "stream.")
    sample = arrays["sample"].reshape(-1, len(stream.columns))
    stream.restore(facts, _with_gaps(sample))
    if isinstance(stream, NumberStream):
        stream.last_cells = _with_gaps(arrays["last_cells"]).reshape(len(stream.columns))
        stream.usual_changes = arrays["usual_changes"].reshape(len(stream.columns)).copy()
    fit = _fit(arrays)
    stream.adopt(fit, arrays["groups"].reshape(-1, 2 + len(fit.means)), facts["until_choice"])


def _with_gaps(cells: Array) -> Array:
    return np.where(cells == _GAP, np.nan, cells)


def _numbers(arrays: Mapping[str, Array], prefix: str) -> dict[str, float]:
    names = (name for name in arrays if name.startswith(prefix))
    return {name.removeprefix(prefix): arrays[name].item() for name in names}


def _fit(arrays: Mapping[str, Array]) -> Fit:
    def terms(name: str) -> Array:
        return arrays[name].reshape(-1, *_TERM).copy()

    inputs, centres = terms("basis.bump_inputs"), arrays["basis.centres"].astype(np.float32)
    basis = Basis(
        terms("basis.terms"),
        terms("basis.sum_terms"),
        arrays["basis.sum_weights"].copy(),
        inputs,
        centres.reshape(len(inputs), len(centres) // max(len(inputs), 1)),
    )
    if math.comb(len(basis) + 1, 2) != len(arrays["covariance"]):
        raise ValueError("its covariance does not fit its basis")
    covariance = np.zeros((len(basis), len(basis)))
    covariance[np.tril_indices(len(basis))] = arrays["covariance"]
    return Fit(
        basis,
        arrays["means"].reshape(-1, len(basis)),
        covariance + np.tril(covariance, -1).T,
        kinds=arrays["kinds"].copy(),
        variances=arrays["variances"].copy(),
        sharpness=arrays["sharpness"].copy(),
        grouped=arrays["grouped"].reshape(-1, 2).copy(),
        ranges=arrays["ranges"].reshape(-1, 2).copy(),
        familiar=arrays["familiar"].copy(),
        noise_terms=terms("noise_terms"),
        noise_weights=arrays["noise_weights"].copy(),
        facts=Facts(**_numbers(arrays, "facts.")),
    )
