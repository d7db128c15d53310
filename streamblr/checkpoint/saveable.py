"""Saving, pickling and cloning, for every model that can give its state."""

import copy
import copyreg
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._types import FilePath, Json
from .model import MODEL, VERSION, ModelState


class Saveable:
    """For a river model, which must come after this among its class's bases."""

    _kind: ClassVar[str]  # as a state names it
    _parameters: ClassVar[tuple[str, ...]]
    _restored: ClassVar[tuple[str, ...]] = ()  # the attributes that a state gives back

    @abstractmethod
    def _state(self) -> ModelState: ...

    @abstractmethod
    def _restore(self, state: ModelState) -> None:
        """Become the model that gave this state."""

    @abstractmethod
    def _inherit(self, source: Self) -> None:
        """Take over what a model with other parameters has learned, or raise ValueError."""

    @classmethod
    def _from_state(cls, state: ModelState) -> Self:
        model = cls.__new__(cls)
        model._restore(state)
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._parameters and name in vars(self):
            raise AttributeError(
                f"{name} is fixed once a model is made; "
                f"use model.clone({{{name!r}: ...}}, include_attributes=True)"
            )
        super().__setattr__(name, value)

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `streamblr.load` reads. It is replaced atomically."""
        _save({None: self}, path)

    def clone(self, new_params: Json | None = None, include_attributes: bool = False) -> Self:
        """A new model with these parameters. With `include_attributes`, it knows the same rows.

        An exact model can then take any new parameter but `intercept`, `weights` and `window`.
        Other models can change only `max_features` and their rate of forgetting.
        """
        clone: Self = super().clone(new_params)  # type: ignore[misc]
        if include_attributes:
            clone._inherit(self)
            vars(clone).update(copy.deepcopy(self._attributes(*self._parameters)))
        return clone

    def _attributes(self, *left_out: str) -> Json:
        """Those that a state lacks, such as a user or a subclass has added."""
        left_out += self._restored
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> Json:
        state = self._state()
        plain = {"fields": dict(state.fields), "values": state.values.astype("<f8").tobytes()}
        return state._asdict() | plain | {"version": VERSION, "extras": self._attributes()}

    def __setstate__(self, pickled: Json) -> None:
        from .migrations.upgrades import upgraded_model

        entry = upgraded_model(pickled | {"values": np.frombuffer(pickled["values"], "<f8")})
        self._restore(ModelState(*(entry[name] for name in ModelState._fields)))
        vars(self).update(pickled["extras"])


class ModelsByKey(dict[Any, Any]):
    """A dict of one model per key, such as a device, that is saved as one file.

    A key is also found by its text, so 7 and "7" are the same.
    """

    def __missing__(self, key: Any) -> Any:
        for known in (known for known in self if str(known) == str(key)):
            return self[known]
        raise KeyError(key)

    def save(self, path: FilePath) -> None:
        """Write a file for `streamblr.load` or `streamblr run --key ... --state`."""
        _save(self, path)


def _save(models: Mapping[Any, Saveable], path: FilePath) -> None:
    from .archive import write
    from .states import KeyCheckpoint

    write(path, (KeyCheckpoint(key, {MODEL: model._state()}) for key, model in models.items()))
