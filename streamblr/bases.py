"""Basis functions as river transformers. None makes a constant: the model has an intercept."""

from __future__ import annotations

import hashlib
import math
import numbers
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ._kernel.core import plain_row
from ._types import Array, Name, Row
from .regression.arrays import as_matrix, check_in_row, frame_like

__all__ = ["Fourier", "GaussianRBF", "Polynomial", "RandomFourier"]

if TYPE_CHECKING:
    _Transformer = base.Transformer
else:
    # A pipeline of river 0.27 passes over a last step's `transform_many` unless it has this base.
    _Transformer = getattr(base, "MiniBatchTransformer", base.Transformer)


class _Basis(_Transformer):
    @abstractmethod
    def _expand(self, names: list[Name], x: Array) -> tuple[list[Name], Array]:
        """The new columns' names, and their values for each row of x."""

    def transform_one(self, x: Row) -> dict[Name, float]:
        """The new features of one row."""
        row = plain_row(x)
        names, values = self._expand(list(row), np.array([list(row.values())]))
        return dict(zip(names, values[0].tolist(), strict=True))

    def transform_many(self, X: Any) -> Any:
        """A frame of X's library with named columns, or an array if X is one."""
        names, x = as_matrix(X)
        for index in np.flatnonzero(~np.isfinite(x).all(axis=1))[:1].tolist():
            check_in_row(index, plain_row, dict(zip(names, x[index].tolist(), strict=True)))
        return frame_like(X, *self._expand(names, x))


def _positive(name: str, value: Any, kind: type = numbers.Real) -> Any:
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < math.inf:  # type: ignore[operator]
        wanted = "a whole number, 1 or more" if kind is numbers.Integral else "a positive number"
        raise ValueError(f"{name} must be {wanted}; got {value!r}")
    return value


class Polynomial(_Basis):
    """Every product of the features, up to `degree` factors.

    >>> Polynomial(2).transform_one({"a": 2, "b": 3})
    {'a': 2.0, 'b': 3.0, 'a^2': 4.0, 'a*b': 6.0, 'b^2': 9.0}
    """

    def __init__(self, degree: int = 2) -> None:
        self.degree = _positive("degree", degree, numbers.Integral)

    def _expand(self, names: list[Name], x: Array) -> tuple[list[Name], Array]:
        labels, factors = _products(tuple(names), self.degree)
        padded = np.ones((len(x), len(names) + 1))
        padded[:, :-1] = x
        values = padded[:, factors[0]]
        for columns in factors[1:]:
            values *= padded[:, columns]
        return list(labels), values


@lru_cache(maxsize=64)
def _products(names: tuple[Name, ...], degree: int) -> tuple[list[Name], Any]:
    """Each product's name, and its columns, padded by -1, as a (degree, products) array."""
    order = sorted(range(len(names)), key=lambda index: str(names[index]))
    terms = [term for k in range(degree) for term in combinations_with_replacement(order, k + 1)]
    labels: list[Name] = []
    for term in terms:
        powers = (f"{names[i]}^{k}" if k > 1 else f"{names[i]}" for i, k in Counter(term).items())
        labels.append("*".join(powers) if len(term) > 1 else names[term[0]])
    if len(set(labels)) < len(labels):
        clash = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"the feature {clash!r} has the name of a product; rename it")
    columns = np.array([term + (-1,) * (degree - len(term)) for term in terms], dtype=int)
    return labels, columns.reshape(len(terms), degree).T


class GaussianRBF(_Basis):
    """A bump exp(-(x - c)^2 / (2 width^2)) for each feature x and each centre c.

    >>> GaussianRBF([0, 1], width=1).transform_one({"x": 0})
    {'rbf(x, 0.0)': 1.0, 'rbf(x, 1.0)': 0.6065306597126334}
    """

    def __init__(self, centers: Iterable[float], width: float) -> None:
        self.centers = tuple(float(center) for center in centers)
        self.width = _positive("width", width)
        if not self.centers or not np.isfinite(self.centers).all():
            raise ValueError(f"centers must be one or more finite numbers; got {self.centers}")
        if len(set(self.centers)) < len(self.centers):
            raise ValueError(f"centers must differ from each other; got {self.centers}")

    def _expand(self, names: list[Name], x: Array) -> tuple[list[Name], Array]:
        labels: list[Name] = [f"rbf({name}, {c})" for name in names for c in self.centers]
        bumps = np.exp(-0.5 * ((x[:, :, None] - self.centers) / self.width) ** 2)
        return labels, bumps.reshape(len(x), len(labels))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"centers": (40, 45), "width": 5}


class Fourier(_Basis):
    """sin and cos of 2 pi k x / period, for each feature x and k from 1 to `harmonics`.

    >>> Fourier(period=24).transform_one({"hour": 48})
    {'sin(hour, 24/1)': 0.0, 'cos(hour, 24/1)': 1.0}
    """

    def __init__(self, period: float, harmonics: int = 1) -> None:
        self.period = _positive("period", period)
        self.harmonics = _positive("harmonics", harmonics, numbers.Integral)

    def _expand(self, names: list[Name], x: Array) -> tuple[list[Name], Array]:
        orders = range(1, self.harmonics + 1)
        labels: list[Name] = [
            f"{wave}({name}, {self.period:.15g}/{k})"
            for name in names
            for k in orders
            for wave in ("sin", "cos")
        ]
        # The remainder is exact, so Unix time keeps its phase.
        angles = 2 * np.pi * (x % self.period / self.period)[:, :, None] * np.array(orders)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        # Least squares would take the rounding of sin(π) for a feature in tiny units.
        waves[np.abs(waves) < 1e-12] = 0
        return labels, waves.reshape(len(x), len(labels))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"period": 7, "harmonics": 2}


class RandomFourier(_Basis):
    """Random waves whose inner product approaches exp(-|x - z|^2 / (2 length_scale^2)).

    Before a model with prior precision `alpha`, they make it a Gaussian process of variance
    1 / alpha. A feature's frequencies follow from the seed and its name alone.

    >>> waves = RandomFourier(100).transform_one({"x": 0.3})
    >>> round(sum(wave**2 for wave in waves.values()), 9)
    1.0
    """

    def __init__(
        self, n_components: int = 100, length_scale: float = 1.0, seed: int | None = 0
    ) -> None:
        self.n_components = _positive("n_components", n_components, numbers.Integral)
        self.length_scale = _positive("length_scale", length_scale)
        self.seed = seed
        self._entropy = np.random.SeedSequence(seed).entropy
        self._frequencies: dict[Name, Array] = {}
        self._labels: list[Name] = [f"wave({k})" for k in range(n_components)]
        # Waves come in pairs a quarter turn apart, which halves the kernel's error.
        self._phases = self._paired(2 * np.pi * self._random("phases").random_sample(n_components))
        self._phases[1::2] -= np.pi / 2

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """The waves follow from the parameters, and with `seed=None` from the draw to keep."""
        kept = {"seed": self._entropy} if include_attributes else {}
        return super().clone(kept | (new_params or {}))

    def _random(self, label: str) -> np.random.RandomState:
        # numpy never changes RandomState's streams, and saved coefficients depend on them.
        digest = hashlib.sha256(f"{self._entropy}/{label}".encode()).digest()
        return np.random.RandomState(np.frombuffer(digest, dtype="<u4"))

    def _paired(self, draws: Array) -> Array:
        return np.repeat(draws, 2)[: self.n_components]

    def _expand(self, names: list[Name], x: Array) -> tuple[list[Name], Array]:
        for name in names:
            if name not in self._frequencies:
                draws = self._random(f"feature {name}").standard_normal(self.n_components)
                self._frequencies[name] = self._paired(draws) / self.length_scale
        frequencies = np.array([self._frequencies[name] for name in names])
        angles = x @ frequencies.reshape(len(names), self.n_components) + self._phases
        return self._labels, math.sqrt(2 / self.n_components) * np.cos(angles)
