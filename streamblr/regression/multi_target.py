"""Several targets that are forecast from the same features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from river.base import MultiTargetRegressor

from .._kernel.core import Group, TargetsCore
from .._types import Array, Json, Name, Row
from ..checkpoint.model import TARGETS, ModelState
from ..checkpoint.saveable import Saveable
from .arrays import as_matrix, as_weights, check_in_row, frame_like, is_frame
from .dropouts import WeighedRow, as_learned
from .exact import BayesianLinearRegression
from .factor import read_factor, stored_arrays
from .joint import JointPredictive
from .parameters import check_pace
from .posterior import Posterior
from .rows import aligned


class MultiTargetRegression(TargetsCore, Saveable, MultiTargetRegressor):  # type: ignore[misc]
    """Each target gets the fit of a `BayesianLinearRegression`, and they share the work. It also
    learns how their errors go together.

    Parameters
    ----------
    forgetting
        The weight that the past keeps at each row.
    max_features
        The most feature names to accept.

    Examples
    --------
    >>> model = MultiTargetRegression()
    >>> for load in range(40):
    ...     wear = load * 7 % 5 - 2
    ...     model.learn_one({"load": load}, {"heat": 2 * load + wear, "noise": 3 * wear})
    >>> joint = model.predict_dist_one({"load": 20})
    >>> round(joint["heat"].mean), round(joint.given({"noise": 6})["heat"].mean)
    (40, 42)
    """

    _kind = TARGETS
    _parameters = _restored = ("forgetting", "max_features")

    def __init__(self, forgetting: float = 1.0, max_features: int = 4096) -> None:
        check_pace(forgetting, max_features)
        self.forgetting, self.max_features = forgetting, max_features
        self._take([], [], np.zeros((2, 0, 0)))

    def predict_dist_one(self, x: Row) -> JointPredictive:
        """The joint distribution of the targets."""
        places, forecasts, sums, lacks_some = self._forecast(x)
        if lacks_some:
            singles = (model.predict_dist_one(x) for model in self._singles().values())
            forecasts = np.array([single.__reduce__()[1] for single in singles]).tobytes()
        return JointPredictive(places, forecasts, sums)

    @staticmethod
    def _measured_by(group: Group) -> list[Name]:
        return read_factor(group, intercept=True).measured(True, 0)

    def learn_many(self, X: Any, Y: Any, w: Any = None) -> None:
        """Learn rows as `learn_one` would in turn. `Y` has a column for each target, in which NaN
        is a missing value."""
        (features, x), (targets, y) = as_matrix(X), as_matrix(aligned(Y, X, "Y"), lenient=True)
        weights = as_weights(1.0 if w is None else aligned(w, X, "w"), len(x))
        if not len(x) == len(y) == len(weights):
            raise ValueError(f"X has {len(x)} rows, but Y has {len(y)} and w has {len(weights)}")

        def learn() -> None:
            copy = self._from_state(self._state_within())
            rows, r = (features, np.ascontiguousarray(x), targets, np.ascontiguousarray(y)), -1
            while (r := copy._learn_usual_rows(*rows, weights, r + 1)) < len(x):
                row = dict(zip(features, x[r].tolist(), strict=True))
                values = dict(zip(targets, y[r].tolist(), strict=True))
                check_in_row(r, copy.learn_one, row, values, weights[r])
            self._take(*copy._parts())

        self._locked(learn)

    def predict_many(self, X: Any) -> Any:
        """A column for each target, in a frame like X or in an array."""
        models = self._singles()
        columns = [np.asarray(model.predict_many(X)) for model in models.values()]
        means = np.array(columns).reshape(len(columns), len(X)).T
        return frame_like(X, list(models), means) if is_frame(X) else means

    @property
    def posteriors(self) -> dict[Name, Posterior]:
        """A snapshot of each target's coefficients."""
        return {name: model.posterior for name, model in self._singles().items()}

    def _unit_test_skips(self) -> set[str]:
        """These two of river's checks take a batch's targets to be a single series."""
        return {"check_learn_many_matches_learn_one", "check_predict_many_matches_predict_one"}

    def _singles(self) -> dict[Name, BayesianLinearRegression]:
        """For each target, the model that would have learned it alone."""

        def split() -> dict[Name, BayesianLinearRegression]:
            names, groups, _ = self._parts()
            models: dict[int, BayesianLinearRegression] = {}
            for group in groups:
                models |= zip(group.places, self._singles_of(group), strict=True)
            return {name: models[place] for place, name in enumerate(names)}

        return self._locked(split)

    def _singles_of(self, group: Group) -> list[BayesianLinearRegression]:
        features, _, arrays = stored_arrays(group)
        models = [BayesianLinearRegression(**self._get_params()) for _ in group.places]
        for model, residual, z in zip(models, *_own_arrays(arrays), strict=False):
            model._load(features, None)
            _fill(model, arrays | {"target": z, "noise.residual": residual})
        return models

    def _as_learned(self, group: Group, unknown: list[Name], given: tuple[Any, ...]) -> WeighedRow:
        """The kernel calls this for a row that lacks measurements, with the group's targets."""
        return as_learned(self._singles_of(group), unknown, WeighedRow(*given))

    def _regrouped(
        self, features: list[Name], present: list[Name]
    ) -> tuple[list[Name], list[Group], Array]:
        """New parts, in which a row with these names finds its columns, and its groups whole."""
        names, groups, sums = self._parts()
        new = [name for name in present if name not in names]
        in_row, parted = {k for k, name in enumerate(names) if name in present}, []
        for group in groups:
            inside = [place for place in group.places if place in in_row]
            outside = [place for place in group.places if place not in in_row]
            parted += [self._part_of(group, places) for places in (inside, outside) if places]
        if new:
            parted.append(self._new_group(range(len(names), len(names) + len(new))))
        for group in parted:
            if group.places[0] in in_row or group.places[0] >= len(names):
                group._widen(features)
        return names + new, parted, np.pad(sums, [(0, 0), (0, len(new)), (0, len(new))])

    def _new_group(self, places: Sequence[int]) -> Group:
        return Group(places, self.forgetting, self.max_features)

    def _part_of(self, group: Group, places: list[int]) -> Group:
        part, (features, _, arrays) = self._new_group(places), stored_arrays(group)
        chosen, padding = [group.places.index(place) for place in places], -len(places) % 8
        residuals, z = (array[chosen] for array in _own_arrays(arrays))
        arrays["targets.residuals"] = np.pad(residuals, (0, padding))
        arrays["targets.z"] = np.pad(z.T, [(0, 0), (0, padding)]).ravel()
        part._load(features, None)
        _fill(part, arrays)
        return part

    def _plain_params(self) -> Json:
        return {"forgetting": float(self.forgetting), "max_features": int(self.max_features)}

    def _state(self) -> ModelState:
        return self._locked(self._state_within)

    def _state_within(self) -> ModelState:
        names, groups, sums = self._parts()
        dumps = [group._dump() for group in groups]
        shapes = [[list(g.places), len(dump[0])] for g, dump in zip(groups, dumps, strict=True)]
        fields = {"sums": sums.size} | {
            f"{k}.{name}": size for k, dump in enumerate(dumps) for name, size in dump[2].items()
        }
        params = self._plain_params()
        all_names = names + [name for dump in dumps for name in dump[0]]
        values = np.concatenate([sums.ravel(), *(dump[1] for dump in dumps)])
        return ModelState(self._kind, params | {"groups": shapes}, all_names, fields, values)

    def _restore(self, state: ModelState) -> None:
        params: Json = dict(state.params)
        shapes, arrays, groups = params.pop("groups"), state.arrays(), []
        MultiTargetRegression.__init__(self, **params)
        count = end = sum(len(places) for places, _ in shapes)
        for k, (places, features) in enumerate(shapes):
            groups.append(self._new_group(places))
            groups[k]._load(list(state.names[end : (end := end + features)]), None)
            _fill(groups[k], {n.removeprefix(f"{k}."): array for n, array in arrays.items()})
        sums = np.array(arrays["sums"]).reshape(2, count, count)
        self._take(list(state.names[:count]), groups, sums)

    def _inherit(self, source: Self) -> None:
        state = source._state()
        params = {name: vars(self).pop(name) for name in self._parameters}
        self._restore(state._replace(params=state.params | params))


def _own_arrays(arrays: dict[str, Array]) -> tuple[Array, Array]:
    """Each of a group's targets' residual, and its z. Both end with padding."""
    residuals = arrays["targets.residuals"]
    return residuals, arrays["targets.z"].reshape(-1, len(residuals)).T


def _fill(core: Any, arrays: dict[str, Array]) -> None:
    """Give a model these in place of its own arrays of the same names."""
    features, values, views = stored_arrays(core)
    for name in views.keys() & arrays.keys():
        views[name][:] = arrays[name]
    core._load(features, values)
