"""The policy. Its rounds are compiled; here are its arms' upkeep, its batches and its state."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from river.bandit.base import ContextualPolicy

from .._errors import OptionError
from .._kernel.core import Arm, BanditCore, Core
from .._text import plain_table, printable
from .._types import Array, Json, Name, is_whole
from ..checkpoint.model import BANDIT, ModelState, named_arrays
from ..checkpoint.saveable import Saveable
from ..regression.arrays import as_dicts, as_targets, check_in_row
from ..regression.exact import BayesianLinearRegression
from ..regression.factor import read_factor, stored_arrays, write_factor
from ..regression.parameters import check_pace
from ..regression.posterior import Posterior
from ..regression.rows import aligned
from .pooling import pooled

# The prior is chosen again once the rounds have grown by this share, or this much is forgotten.
_GROWTH, _FORGOTTEN = 0.5, 0.25
_NUMBERS = "_deviation", "_weight", "_rounds", "_due", "_random", "_new_precision"


class LinearThompson(BanditCore, Saveable, ContextualPolicy):
    """Thompson sampling with a linear regression for each arm. The arms share a prior, which is
    learned, so neither contexts nor rewards need scaling.

    Parameters
    ----------
    seed
        Makes the draws repeatable.
    forgetting
        The weight that the past keeps at each round, whichever arm it was for.
    max_features
        The most feature names to accept.

    Examples
    --------
    >>> policy = LinearThompson(seed=1)
    >>> for degrees in [2, 30, 8, 25] * 10:
    ...     offer = policy.pull(["soup", "ice"], {"degrees": degrees})
    ...     policy.update(offer, {"degrees": degrees}, (offer == "ice") == (degrees > 15))
    >>> policy.pull(["soup", "ice"], {"degrees": 28})
    'ice'
    """

    _kind = BANDIT
    _parameters = ("seed", "forgetting", "max_features")
    _restored = (*_parameters, "_new_precision")

    seed: int | None
    forgetting: float
    max_features: int

    def __init__(
        self, seed: int | None = None, forgetting: float = 1.0, max_features: int = 4096
    ) -> None:
        check_pace(forgetting, max_features)
        if not (seed is None or is_whole(seed)):
            raise OptionError("seed", f"must be a whole number or None; got {seed!r}")
        vars(self).update(seed=seed, forgetting=forgetting, max_features=max_features)
        self._random = random.Random(None if seed is None else int(seed)).getrandbits(64)
        self._rounds, self._due, self._deviation, self._new_precision = 0, 2, 1.0, 1.0
        self._weight, self._growth = 1.0, 1 / max(forgetting, 1e-6)
        self._arms, self._ranges = {}, np.ones((1, 2))
        self._awaiting = {}
        self._untried = self._model([], None, is_record=False)

    _pull = BanditCore.pull

    @property
    def _n(self) -> int:  # type: ignore[override]
        """The rounds learned, which river's `evaluate_offline` reads."""
        return self._rounds

    def pull_many(self, arm_ids: Iterable[Name], X: Any) -> list[Name]:
        """An arm for each row of an array or a data frame."""
        arms = list(arm_ids)
        return [self.pull(arms, context) for context in _contexts(X)]

    def update_many(self, arm_ids: Iterable[Name], X: Any, rewards: Any) -> None:
        """Learn rounds as `update` would in turn, such as those of a log."""
        arms = np.array(list(aligned(arm_ids, X, "arm_ids")), object).tolist()
        arms = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
        contexts, paid = _contexts(X), as_targets(aligned(rewards, X, "rewards")).tolist()
        if not len(arms) == len(contexts) == len(paid):
            counts = f"{len(arms)} arms and {len(paid)} rewards"
            raise ValueError(f"X has {len(contexts)} rows, but there are {counts}")

        def learn() -> None:
            copy = self._from_state(self._state_within())
            for r, observation in enumerate(zip(arms, contexts, paid, strict=True)):
                check_in_row(r, copy.update, *observation)
            for name in *_NUMBERS, "_arms", "_untried", "_ranges", "_awaiting":
                setattr(self, name, getattr(copy, name))

        self._locked(learn)

    @property
    def posteriors(self) -> dict[Name, Posterior]:
        """A snapshot of each arm's coefficients."""
        return {name: model.posterior for name, model in self._singles().items()}

    def _singles(self) -> dict[Name, BayesianLinearRegression]:
        def single(arm: Arm) -> BayesianLinearRegression:
            beta = min(max(self._deviation**-2, 1e-140), 1e140)
            model = BayesianLinearRegression(
                self._new_precision * beta, beta, max_features=self.max_features
            )
            write_factor(model, read_factor(arm.belief, intercept=True), intercept=True)
            return model

        return self._locked(lambda: {name: single(arm) for name, arm in self._arms.items()})

    def _mean_rewards(self) -> dict[Name, float]:
        arms = self._locked(lambda: list(self._arms.items()))
        return {name: stored_arrays(arm.record)[2]["target"][0] for name, arm in arms}

    @property
    def ranking(self) -> list[Any]:
        """The arms by the mean reward that they have paid, best first."""
        means = self._mean_rewards()
        return sorted(means, key=means.__getitem__, reverse=True)

    def __repr__(self) -> str:
        means, lines = self._mean_rewards(), [["Arm", "Mean reward", "Pulls", "Share"]]
        for name in sorted(means, key=means.__getitem__, reverse=True):
            pulls = self._arms[name].pulls
            share = f"{pulls / self._rounds:.1%}"
            lines.append([printable(name), f"{means[name]:.4g}", f"{pulls:,}", share])
        return plain_table(lines)

    def _model(self, names: list[Name], values: Array | None, is_record: bool) -> Core:
        model = Core()
        options: Json = {"diffuse": True} if is_record else {"noise": 1, "flat": False}
        precision = 1 if is_record else self._new_precision
        model._configure(
            "factored", self.max_features, screened=False, precision=precision, **options
        )
        model._load(names, values)
        return model

    def _new_arm(self) -> Arm:
        names, values, _ = self._untried._dump()
        return Arm(self._model(names, None, True), self._model(names, values, False), 0)

    def _widen(self, names: list[Name]) -> None:
        self._untried._widen(names)
        for arm in self._arms.values():
            arm.record._widen(names)
            arm.belief._widen(names)
        added = 1 + len(self._untried._names()) - len(self._ranges)
        unmet = [0.0, 0.0] if self._rounds else [math.inf, -math.inf]
        self._ranges = np.vstack([self._ranges, np.tile(unmet, (added, 1))])

    def _refit(self) -> None:
        """Forget, choose the prior, and give each arm its belief under that."""
        arms, (names, blank, fields) = list(self._arms.values()), self._untried._dump()
        size, dumps = 1 + len(names), [arm.record._dump() for arm in arms]
        stored = np.array([dump[1] for dump in dumps])
        records = {name: array.T for name, array in named_arrays(dumps[0][2], stored.T).items()}
        if self._weight > 1:
            for name in "noise.rows", "noise.residual", "noise.dof", "rank.squares":
                records[name] /= self._weight
            is_fixed = records["rank.free"] == 0
            faded = np.maximum(records["diagonal"] / self._weight, 1e-200)
            records["diagonal"][is_fixed] = faded[is_fixed]
            for arm, values in zip(arms, stored, strict=True):
                arm.record._load(names, values)

        rows = np.zeros((len(arms), size, size + 1))
        columns, lines = np.nonzero(np.tri(size, k=-1, dtype=bool))
        rows[:, lines, columns], rows[:, :, -1] = records["upper"], records["target"]
        rows[:, :, :-1] += np.eye(size)
        diagonal = records["diagonal"] * (1 - records["rank.free"])
        found = pooled(diagonal, rows, records["noise.residual"][:, 0], self._ranges)

        stored = np.tile(blank, (len(arms) + 1, 1))
        beliefs = named_arrays(fields, stored.T)
        beliefs["diagonal"].T[:], beliefs["target"].T[:] = found.diagonal, found.target
        beliefs["upper"].T[:] = found.upper[:, lines, columns]
        beliefs["noise.rows"][0, :-1] = records["noise.rows"][:, 0]
        self._deviation, self._new_precision = math.sqrt(found.noise), float(found.new_precision)
        *of_arms, self._untried = (self._model(names, values, False) for values in stored)
        for arm, belief in zip(arms, of_arms, strict=True):
            arm.belief = belief
        memory = _FORGOTTEN / math.log(self._growth) if self._growth > 1 else math.inf
        self._weight = 1.0
        self._due = self._rounds + math.ceil(min(_GROWTH * self._rounds, memory))

    def _state(self) -> ModelState:
        return self._locked(self._state_within)

    def _state_within(self) -> ModelState:
        names, untried, _ = self._untried._dump()
        arrays = {"ranges": self._ranges.ravel(), "untried": untried}
        for k, arm in enumerate(self._arms.values()):
            arrays[f"{k}.record"], arrays[f"{k}.belief"] = (
                arm.record._dump()[1],
                arm.belief._dump()[1],
            )
        params: Json = {
            "seed": None if self.seed is None else int(self.seed),
            "forgetting": float(self.forgetting),
            "max_features": int(self.max_features),
            "awaiting": {"names": list(self._awaiting)},
            "pulls": [arm.pulls for arm in self._arms.values()],
        } | {name[1:]: getattr(self, name) for name in _NUMBERS}
        fields = {name: len(array) for name, array in arrays.items()}
        values = np.concatenate(list(arrays.values()))
        return ModelState(self._kind, params, [*self._arms, *names], fields, values)

    def _restore(self, state: ModelState) -> None:
        params, arrays = state.params, state.arrays()
        LinearThompson.__init__(self, *(params[name] for name in self._parameters))
        for name in _NUMBERS:
            setattr(self, name, params[name[1:]])
        self._awaiting = dict.fromkeys(params["awaiting"]["names"])
        names = list(state.names[len(params["pulls"]) :])
        self._ranges = np.array(arrays["ranges"]).reshape(1 + len(names), 2)
        self._untried = self._model(names, arrays["untried"], False)
        for k, (arm, pulls) in enumerate(zip(state.names, params["pulls"], strict=False)):
            record = self._model(names, arrays[f"{k}.record"], True)
            self._arms[arm] = Arm(record, self._model(names, arrays[f"{k}.belief"], False), pulls)

    def _inherit(self, source: Self) -> None:
        state = source._state()
        carried = {name: getattr(self, name) for name in self._parameters}
        carried |= {"random": self._random} if self.seed != source.seed else {}
        carried |= {"due": 0} if self.forgetting != source.forgetting else {}
        self._restore(state._replace(params=state.params | carried))


def _contexts(X: Any) -> list[Any]:
    return (
        [dict(enumerate(row)) for row in X.tolist()] if isinstance(X, np.ndarray) else as_dicts(X)
    )
