"""Which config changes a saved monitor can accept without losing what it has learned."""

from collections.abc import Iterable

from msgspec.structs import replace

from .._errors import Phrase, UsageError, option
from ..checkpoint.model import DETECTOR, FORECASTER, TABULAR_CLASSIFIER
from ..checkpoint.states import Checkpoint, MonitorState, Schema
from ..config.monitor import COLUMN_OPTIONS, MonitorConfig
from ..detection.events import FORECAST_SLOT
from ..io.formats.labels import key_text
from ..io.formats.names import listed, matches, normal
from .components import COMPONENTS
from .features.names import derived_names


def fitted(saved: Checkpoint, config: MonitorConfig, may_grow: bool = False) -> Checkpoint:
    """The checkpoint, adapted to `config`.

    Raises `UsageError` unless the config names the columns that the models know. With `may_grow`,
    the config may also add columns.
    """
    try:
        monitor = _changed(saved, config, may_grow) if saved.monitor else _adopted(saved, config)
    except UsageError as error:
        raise UsageError(Phrase("{} {}", saved.name, error)) from None
    return replace(saved, monitor=monitor)


def _changed(saved: Checkpoint, config: MonitorConfig, may_grow: bool) -> MonitorState:
    monitor = saved.monitor
    assert monitor
    former, schema, scores = monitor.config, monitor.schema, monitor.scores
    for name in (name for name in COLUMN_OPTIONS if _differs(former, config, name)):
        if not may_grow or name in ("target", "key"):
            raise _other_columns(former, config, name)
        schema = _grown_schema(saved, monitor, config, name)
    parts = {name for saved_key in saved.keys for name in saved_key.parts}
    for kind in (kind for kind in COMPONENTS if kind.name in parts):
        kind.check_change(former, config)
    if former.level != config.level:  # coverage at one level says nothing of another
        scores = replace(scores, scored=0, covered=0, absolute_error=0.0)
    # With no limits, nothing else closes forecast events.
    if not config.has_limits:
        left = (event for event in monitor.events if event.slot == FORECAST_SLOT)
        for event in (event for event in left if event.end is None):
            event.end = event.opened
    lacks_time = monitor.lacks_time and not config.time
    return replace(monitor, config=config, schema=schema, scores=scores, lacks_time=lacks_time)


def _differs(former: MonitorConfig, config: MonitorConfig, name: str) -> bool:
    gather = list if name == "key" else set  # only a key's parts have an order
    return gather(map(normal, former.shown(name))) != gather(map(normal, config.shown(name)))


def _refusal(template: str, *values: object) -> UsageError:
    return UsageError(Phrase(template + ". Put that back, or {afresh}", *values))


def _other_columns(former: MonitorConfig, config: MonitorConfig, name: str) -> UsageError:
    before, now = (listed(side.shown(name)) or "absent" for side in (former, config))
    return _refusal(
        "was made with other columns: {} was {} and is now {}", option(name), before, now
    )


def _grown_schema(
    saved: Checkpoint, monitor: MonitorState, config: MonitorConfig, changed: str
) -> Schema:
    """The schema for a config that adds features, or drops features that no model has learned."""
    former, schema, models = monitor.config, monitor.schema, saved.models().values()
    if any(model.params.get("window") for model in models):
        raise _refusal("keeps the rows of its {window}, so {} cannot change", option(changed))
    learned = {str(name) for model in models for name in model.names}
    for name in "lags", "seasons":
        now = derived_names(replace(former, **{name: getattr(config, name)}))
        if learned.intersection(derived_names(former)).difference(now):
            raise _other_columns(former, config, name)
    columns, named = schema.features or (), config.named_features
    if named is None and former.named_features is not None:
        raise _other_columns(former, config, "features")
    used = [c for c in columns if c in learned or any(n.startswith(f"{c}=") for n in learned)]
    if retyped := [
        c for c in used if not schema.is_text.get(c) and _is_named(c, config.categories)
    ]:
        raise _refusal("has learned {} as a number, not among {categories}", repr(retyped[0]))
    if named is None:
        return schema
    if dropped := [column for column in used if not _is_named(column, named)]:
        raise _refusal("has learned from {}, which {features} must list", listed(dropped))
    added = [name for name in named if not matches(name, used)]
    is_text = {name: kind for name, kind in schema.is_text.items() if name in used}
    return replace(schema, features=(*used, *added), late=(), passed_over=None, is_text=is_text)


def _is_named(column: str, names: Iterable[str]) -> bool:
    return any(matches(name, [column]) for name in names)


def _adopted(saved: Checkpoint, config: MonitorConfig) -> MonitorState:
    """A monitor's state for models saved without a monitor. Feature names become the columns."""
    if not (models := saved.models()):
        raise UsageError("holds no model")
    first = next(iter(models.values()))
    if first.kind in (FORECASTER, DETECTOR, TABULAR_CLASSIFIER):
        raise UsageError(f"holds a {first.kind} alone, with no monitor; streamblr.load opens it")
    if len(set(map(key_text, models))) < len(models):
        raise UsageError("has keys that are the same as text, like 1 and '1'")
    if (list(models) == [None]) == bool(config.key):
        has = "a single model, so leave out {key}" if config.key else "keys: give {key}"
        raise UsageError(Phrase(f"has {has}"))
    found = dict.fromkeys(name for model in models.values() for name in model.names)
    if len(names := [name for name in found if isinstance(name, str)]) < len(found):
        raise UsageError("has feature names that are not text, so they cannot match columns")
    derived = derived_names(config)
    columns = [name for name in names if name not in derived]
    wanted = columns if config.named_features is None else config.named_features
    fits = len(wanted) == len(columns) and all(matches(name, columns) for name in wanted)
    if names and not (fits and set(derived) <= set(names)):
        raise UsageError(
            f"was made with other columns: its features are {listed(names)}, "
            f"but these options give {listed([*wanted, *derived])}"
        )
    # A tabular model reads dates from their text.
    kinds = zip(
        first.names, first.params.get("texts", ()), first.params.get("dated", ()), strict=False
    )
    texts = [str(name) for name, values, is_dated in kinds if values is not None or is_dated]
    is_text = dict.fromkeys(columns, False) | dict.fromkeys(texts, True)
    schema = Schema(tuple(columns), is_text=is_text) if names else Schema()
    return MonitorState(config, (first.kind, first.params), schema)
