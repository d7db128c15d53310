"""Merging saved exact models, key by key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from .._errors import Phrase, UsageError, option
from .._loading import model_from
from .._log import log
from .._types import Name
from ..checkpoint.model import DETECTOR, FORECASTER, MACHINE, MODEL, ModelState
from ..checkpoint.states import Checkpoint, KeyCheckpoint, MonitorState, Schema
from ..io.formats.labels import distinct_key, key_identity, key_text
from ..io.formats.names import listed, normal
from .components import COMPONENTS, Machine
from .features.names import category_of


def merge(files: Sequence[Checkpoint]) -> Checkpoint:
    """Merge the files key by key; each component merges its own states. A monitor's columns carry
    over, but its scores do not."""
    names, monitor, first = _Names(), None, list[KeyCheckpoint]()
    for saved in files:
        with _blaming(saved):
            first = first or [saved_key for saved_key in saved.keys if MODEL in saved_key.parts][:1]
            for saved_key in first:
                _check_alike(saved_key, saved)
            monitor = _merged_columns(monitor, saved.monitor, names)
    gathered = _by_key(files)
    merged = [KeyCheckpoint(key, {}, text) for key, text in gathered]
    for kind in (kind for kind in COMPONENTS if kind is not Machine):
        for saved_key, sources in zip(merged, gathered.values(), strict=True):
            states = [(saved, parts[kind.name]) for saved, parts in sources if kind.name in parts]
            try:
                for saved, _ in states:
                    if saved.monitor and monitor:
                        kind.check_change(saved.monitor.config, monitor.config)
            except UsageError:
                continue
            with _blaming(sources[-1][0]):
                if state := states and kind.merge([state for _, state in states], names.respell):
                    saved_key.parts[kind.name] = state
        had = {key for key, sources in gathered.items() if any(kind.name in p for _, p in sources)}
        if lost := len(had) - sum(kind.name in saved_key.parts for saved_key in merged):
            log.info(f"the {kind.name} of {lost:,} key{'s' * (lost > 1)} starts afresh")
    kept = {saved_key.key for saved_key in merged if DETECTOR in saved_key.parts}
    events = [e for saved in files if saved.monitor for e in saved.monitor.events if e.key in kept]
    return Checkpoint(merged, monitor and replace(monitor, events=events))


@contextmanager
def _blaming(saved: Checkpoint) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        fault = error if isinstance(error, ValueError) else str(error)
        raise ValueError(Phrase("{}: {}", saved.name, fault)) from None


def _check_alike(first: KeyCheckpoint, saved: Checkpoint) -> None:
    """Check that this file's models can merge with the first, even for keys no other file has."""
    models = saved.models()
    if models and (first.key is None) != (None in models):
        raise ValueError("cannot merge a model per key with a single model")
    for model in {repr(model[:2]): model for model in models.values()}.values():
        if model.kind in (FORECASTER, DETECTOR, MACHINE):
            raise ValueError(f"a {model.kind} cannot be merged")
        ours, theirs = (model_from(ModelState(*m[:2])) for m in (first.parts[MODEL], model))
        ours.merge(theirs)


_Sources = list[tuple[Checkpoint, dict[str, ModelState]]]


def _by_key(files: Sequence[Checkpoint]) -> dict[tuple[Name, str | None], _Sources]:
    """Group the files' states by key and text. If any file has a monitor, different spellings of a
    key are one key, shown as first seen."""
    as_text = any(saved.monitor for saved in files)
    keys: dict[Name, Name] = {}  # by identity
    texts: dict[Name, str | None] = {}
    sources: dict[Name, _Sources] = {}
    for saved in files:
        for saved_key in (saved_key for saved_key in saved.keys if MODEL in saved_key.parts):
            key = saved_key.key
            if as_text and (shown := key_text(key)) is not None:
                is_other = saved_key.text and texts.get(shown)  # such as a/b + c beside a + b/c
                new = distinct_key(saved_key.text or "", sources) if is_other else shown
                key = keys.setdefault(key_identity(saved_key.text or shown), new)
            texts[key] = texts.get(key) or saved_key.text
            sources.setdefault(key, []).append((saved, saved_key.parts))
    return {(key, texts[key]): found for key, found in sources.items()}


class _Names:
    """One spelling for each feature, as a single run would have kept."""

    def __init__(self) -> None:
        self._columns: dict[str, str] = {}  # by normal name
        self.text_columns: set[str] = set()  # in every spelling
        self._categories: dict[tuple[str, str], str] = {}

    def column(self, name: str) -> str:
        return self._columns.setdefault(normal(name), name)

    def respell(self, name: Name) -> Name:
        if not isinstance(name, str) or not self._columns:
            return name
        fitting = (column for column in self.text_columns if name.startswith(f"{column}="))
        if (column := max(fitting, key=len, default=None)) is None:
            return self.column(name)
        shared = self.column(column), category_of(column, name)
        return self._categories.setdefault(shared, self.column(column) + name[len(column) :])


def _merged_columns(
    joint: MonitorState | None, run: MonitorState | None, names: _Names
) -> MonitorState | None:
    if not run:
        return joint
    features = list(map(names.column, run.schema.features or ()))
    is_text = {names.column(name): kind for name, kind in run.schema.is_text.items()}
    texts = [*filter(run.schema.is_text.get, run.schema.is_text), *run.schema.text_cells]
    names.text_columns |= {*texts, *map(names.column, texts)}
    blank: Schema = replace(
        run.schema, features=(), late=(), passed_over=None, is_text={}, text_cells={}
    )
    joint = joint or MonitorState(run.config, run.model, blank, lacks_time=run.lacks_time)
    config, schema = joint.config, joint.schema
    # Features may differ, since a feature that a run lacks was 0 there. These options must match,
    # since they change what the coefficients mean.
    for name in "target", "key", "lags", "seasons":
        ours, theirs = config.shown(name), run.config.shown(name)
        if list(map(normal, ours)) != list(map(normal, theirs)):
            sides = [
                Phrase("{} is {}", option(name), listed(side) or "absent")
                for side in (theirs, ours)
            ]
            raise ValueError(Phrase("cannot merge a run whose {} with one whose {}", *sides))
    for name in "features", "categories":
        known = list(map(normal, config.shown(name)))
        if more := [value for value in run.config.shown(name) if normal(value) not in known]:
            config = replace(config, **{name: (*config.shown(name), *more)})
    for name in (name for name, kind in is_text.items() if schema.is_text.get(name, kind) != kind):
        raise ValueError(f"cannot merge: {name!r} holds categories in one run, numbers in another")
    features = list(dict.fromkeys([*(schema.features or ()), *features]))
    schema = replace(schema, features=tuple(features), is_text=schema.is_text | is_text)
    return replace(joint, config=config, schema=schema)
