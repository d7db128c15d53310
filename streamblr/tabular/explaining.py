"""What a tabular model has learned, in the user's own features."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Name
from ._loops import FIRST_COLUMN, TabularStream, group_keys, spelt_value

_BACKGROUND_ROWS = 256  # of the sample, over which the other features are averaged
_ORDERS = 32  # of the features, for a row's contributions. Each is also taken backwards
_NUMBERS_SHOWN, _TEXTS_SHOWN = 21, 30
_EPOCH = datetime(1970, 1, 1)


class Effect(NamedTuple):
    """Of one value of a feature. A gap's value is None."""

    feature: Name
    value: Any
    means: Array  # for each output
    deviation: float


class Explainer:
    """Works on a copy of what the stream knows, in the target's units or as the labels' scores."""

    def __init__(self, stream: TabularStream, sharpness: float = 1.0) -> None:
        self._fit, self._groups = stream.posterior.current(), stream.groups
        self._scale = self._fit.facts.scale * sharpness
        self._sharpness = sharpness
        self._names = dict(enumerate(stream.columns.names, FIRST_COLUMN))
        self._codes = dict(enumerate(stream.columns.codes, FIRST_COLUMN))
        self._dated = set(stream.columns.dated)
        self._columns: dict[Name, list[int]] = defaultdict(list)
        for column, name in self._names.items():
            self._columns[name].append(column)
        self._sample = np.ascontiguousarray(stream.sampled().T)
        self._rng = np.random.default_rng(0)
        rows = self._rng.permutation(self._sample.shape[1])[:_BACKGROUND_ROWS]
        self._background = np.ascontiguousarray(self._sample[:, rows])

    def _group_effects(self, cells: Array) -> tuple[Array, Array]:
        """Their sum for each output and each row, and each row's leverage from them."""
        effects, leverages = (
            np.zeros((len(self._fit.means), cells.shape[1])),
            np.zeros(cells.shape[1]),
        )
        for column, shrinkage in self._fit.grouped:
            weights, *sums = self._groups.totals(group_keys(column, cells[int(column)])).T
            effects += self._sharpness * np.array(sums) / (weights + shrinkage)
            leverages += 1 / (weights + shrinkage)
        return effects, leverages

    def forecasts(self, cells: Array) -> Array:
        cells = np.ascontiguousarray(cells)
        dense = self._scale * self._fit.means @ self._fit.basis.values(cells)
        return self._fit.facts.centre + dense + self._group_effects(cells)[0]  # type: ignore[no-any-return]

    def _with(self, name: Name, column: int, value: Any, cell: float) -> Array:
        cells = self._background.copy()
        cells[self._columns[name]] = np.nan
        cells[column] = cell
        if isinstance(value, str) and value.isdigit():
            numbers = [other for other in self._columns[name] if self._codes[other] is None]
            cells[numbers] = spelt_value(value)
        return cells

    def _values_of(self, column: int) -> Iterator[tuple[Any, float, float]]:
        """Some that span the sample's, each with its cell and its share of the rows."""
        cells, codes = self._sample[column], self._codes[column]
        is_present, name = ~np.isnan(cells), self._names[column]
        for other in self._columns[name]:  # the numbers that texts spell are shown as those
            if codes is None and other != column and other not in self._fit.grouped[:, 0]:
                is_present &= np.isnan(self._sample[other])
        present = cells[is_present]
        values, counts = np.unique(present, return_counts=True)
        if codes is not None:
            texts = {code: text for text, code in codes.items()}
            commonest = (k for k in np.argsort(-counts, kind="stable") if values[k] in texts)
            for k in list(commonest)[:_TEXTS_SHOWN]:
                yield texts[values[k]], values[k], counts[k] / len(cells)
            return
        if len(values) > _NUMBERS_SHOWN:
            quantiles = np.linspace(0.01, 0.99, _NUMBERS_SHOWN)
            values, counts = np.unique(
                np.quantile(present, quantiles, method="nearest"), return_counts=True
            )
        for value, count in zip(values.tolist(), counts, strict=True):
            shown = _EPOCH + timedelta(seconds=value) if name in self._dated else value
            yield shown, value, count / counts.sum() * len(present) / len(cells)

    def effects(self) -> Iterator[Effect]:
        """The mean forecast if every row had a value, less the mean of that over the values."""
        for name in self.importances():
            columns = self._columns[name]
            found = [(column, *value) for column in columns for value in self._values_of(column)]
            if gaps := np.isnan(self._sample[columns]).all(axis=0).mean():
                found.append((columns[0], None, np.nan, gaps))
            if found:
                yield from self._effects_of(name, found)

    def _effects_of(
        self, name: Name, values: list[tuple[int, Any, float, float]]
    ) -> Iterator[Effect]:
        terms, groups, leverages = [], [], []
        is_grouped = np.isin(self._columns[name], self._fit.grouped[:, 0]).any()
        for column, value, cell, _ in values:
            cells = self._with(name, column, value, cell)
            terms.append(self._fit.basis.values(cells).mean(axis=1, dtype=float))
            groups.append(self._group_effects(cells)[0].mean(axis=1))
            leverages.append(self._own_leverage(column, cell) if is_grouped else 0.0)
        shares = np.array([share for *_, share in values])
        changes = np.array(terms) - np.average(terms, axis=0, weights=shares)
        means = self._scale * changes @ self._fit.means.T
        means += np.array(groups) - self._group_effects(self._background)[0].mean(axis=1)
        variances = np.einsum("ij,ij->i", changes @ self._fit.covariance, changes) + leverages
        deviations = self._scale * np.sqrt(self._fit.facts.noise * np.maximum(variances, 0))
        for (_, value, _, _), mean, deviation in zip(values, means, deviations, strict=True):
            yield Effect(name, value, mean, float(deviation))

    def _own_leverage(self, column: int, cell: float) -> float:
        shrinkage = dict(self._fit.grouped.tolist()).get(column, np.inf)
        return float(
            1 / (self._groups.totals(group_keys(column, np.array([cell])))[0, 0] + shrinkage)
        )

    def importances(self) -> dict[Name, float]:
        """How far each feature typically moves a forecast, greatest first."""
        if not self._background.shape[1]:
            return {}
        usual, found = self.forecasts(self._background), {}
        for name, columns in self._columns.items():
            cells = self._background.copy()
            cells[columns] = np.roll(cells[columns], 1, axis=1)
            found[name] = float(np.sqrt(np.mean((self.forecasts(cells) - usual) ** 2) / 2))
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    def contributions(self, row: Array) -> tuple[Array, dict[Name, Array]]:
        """The mean forecast of some sampled rows, and each feature's Shapley value for the way
        from there to this row's forecast. They are estimated, but add up exactly."""
        names = list(self._columns)
        starts = self._background[:, :_ORDERS] if self._background.shape[1] else row[:, None]
        baseline, sums = (
            np.zeros(len(self._fit.means)),
            np.zeros((len(names), len(self._fit.means))),
        )
        places = np.array([0] * FIRST_COLUMN + [names.index(name) for name in self._names.values()])
        for start in starts.T:
            order = self._rng.permutation(len(names))
            for turns in order, len(names) - 1 - order:
                is_taken = np.append(turns, 0)[places, None] < np.arange(len(names) + 1)
                path = self.forecasts(np.where(is_taken, row[:, None], start[:, None]))
                baseline += path[:, 0]
                sums += np.diff(path).T[turns]
        count = 2 * starts.shape[1]
        return baseline / count, dict(zip(names, sums / count, strict=True))
