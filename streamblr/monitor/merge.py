"""Merging saved exact models, key by key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._errors import flag_of
from .._types import Name
from ..checkpoint.model import Json
from ..io.formats.labels import distinct_key, key_identity, key_text
from ..io.formats.names import listed, normal
from .features.spec import category_of
from .stored import Saved


def merge(files: Sequence[Saved]) -> tuple[dict[Name, Any], Json | None]:
    """The models, and what carries over from runs: their columns, but no lags or scores."""
    merged: dict[Name, Any] = {}
    keys: dict[str, str] = {}  # as first shown, by identity
    texts: dict[Name, str | None] = {}
    names = _Names()
    monitor, template = None, None
    as_text = any(saved.monitor for saved in files)  # as a feed spells its keys
    for saved in files:
        try:
            if merged and saved.models and (None in merged) != (None in saved.models):
                raise ValueError("cannot merge a model per key with a single model")
            if saved.parts and not saved.monitor:
                raise ValueError(f"a {saved.parts[0][1].kind} cannot be merged")
            monitor = _merged_columns(monitor, saved, names)
            spelt = {own["key"]: own.get("text") for own in (saved.monitor or {}).get("series", ())}
            for key, model in saved.models.items():
                # Merging with an empty model checks that a key of one file alone fits too.
                template = template or model.clone()
                if as_text and (shown := key_text(key)) is not None:
                    text = spelt.get(key)
                    if (identity := key_identity(text or shown)) not in keys:
                        is_other = text and texts.get(shown)  # such as a/b + c beside a + b/c
                        keys[identity] = distinct_key(text or "", merged) if is_other else shown
                    key = keys[identity]
                    texts[key] = texts.get(key) or text
                merged[key] = merged.get(key, template).merge(names.respelt(model))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{saved.name}: {error}") from None
    if monitor:
        monitor["series"] = [
            {"key": key, "text": texts.get(key), "categories": names.categories(model)}
            for key, model in merged.items()
        ]
    return merged, monitor


class _Names:
    """One spelling for each feature, as a single run would have kept."""

    def __init__(self) -> None:
        self.columns: dict[str, str] = {}  # by normal name
        self.text_columns: set[str] = set()  # in every spelling
        self._categories: dict[tuple[str, str], str] = {}

    def _column_of(self, name: Name) -> str | None:
        fitting = (column for column in self.text_columns if str(name).startswith(f"{column}="))
        return max(fitting, key=len, default=None)

    def _spelling(self, name: Name) -> Name:
        if not isinstance(name, str) or not self.columns:
            return name
        if (column := self._column_of(name)) is None:
            return self.columns.setdefault(normal(name), name)
        usual = self.columns[normal(column)]
        shared = usual, category_of(column, name)
        return self._categories.setdefault(shared, usual + name[len(column) :])

    def respelt(self, model: Any) -> Any:
        names = model._names()
        if (spelt := list(map(self._spelling, names))) == names or len(set(spelt)) < len(names):
            return model
        return model._from_state(model._state()._replace(names=spelt))

    def categories(self, model: Any) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in model._names():
            if column := self._column_of(name):
                found.setdefault(column, []).append(name)
        return found


def _merged_columns(monitor: Json | None, saved: Saved, names: _Names) -> Json | None:
    if not saved.monitor or not (spec := saved.spec()):
        return monitor
    schema = saved.monitor["schema"]
    features = [names.columns.setdefault(normal(name), name) for name in schema["features"] or ()]
    is_text = {names.columns[normal(name)]: kind for name, kind in schema["is_text"].items()}
    names.text_columns |= {name for name, kind in (schema["is_text"] | is_text).items() if kind}
    undecided = saved.monitor.get("text_cells", {})  # too few rows to be sure of their kind
    names.text_columns |= {*undecided, *(names.columns[normal(name)] for name in undecided)}
    if monitor is None:
        kept = "spec", "model", "time_unknown"
        monitor = {name: saved.monitor[name] for name in kept if name in saved.monitor}
        monitor["schema"] = schema | {"features": [], "is_text": {}}
    own = saved._replace(monitor=monitor).spec()
    assert own
    # A feature that one run lacks was 0 there. These would change what the others mean.
    for argument in "target", "key", "lags", "seasons":
        mine, theirs = own.shown(argument), spec.shown(argument)
        if list(map(normal, mine)) != list(map(normal, theirs)):
            raise ValueError(
                f"cannot merge a run whose {flag_of(argument)} is {listed(theirs) or 'absent'} "
                f"with one whose {flag_of(argument)} is {listed(mine) or 'absent'}"
            )
    for argument in "features", "categories":
        known = list(map(normal, own.shown(argument)))
        if more := [name for name in spec.shown(argument) if normal(name) not in known]:
            monitor["spec"] = monitor["spec"] | {argument: own.shown(argument) + more}
    joint = monitor["schema"]
    if clash := [
        name for name, kind in is_text.items() if joint["is_text"].get(name, kind) != kind
    ]:
        raise ValueError(
            f"cannot merge: {clash[0]!r} holds categories in one run, numbers in another"
        )
    joint["features"] = list(dict.fromkeys(joint["features"] + features))
    joint["is_text"] = joint["is_text"] | is_text
    return monitor
