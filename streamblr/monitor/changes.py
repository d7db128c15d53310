"""Which changes of its spec a saved monitor can take and keep what it has learned."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from .._errors import UsageError, flag_of
from ..checkpoint.model import DETECTOR, FORECASTER
from ..io.formats.names import listed, matches
from ..io.formats.schema import Schema
from ..time.durations import DAY, shown_duration
from .spec import Spec

ADVICE = "Use the same flags, or another --state"


def other_columns(state: str, former: Spec, spec: Spec, argument: str) -> UsageError:
    before, now = (listed(side.shown(argument)) or "absent" for side in (former, spec))
    return UsageError(
        f"{state} was made with other columns: {flag_of(argument)} was {before} and is "
        f"now {now}. {ADVICE}"
    )


def check_parts(state: str, kinds: Collection[str], former: Spec, spec: Spec) -> None:
    """A horizon or alarms can be added. To change or drop them would lose what it has learned."""
    if DETECTOR in kinds and not spec.alarms:
        raise UsageError(f"{state} has learned its alarms; give --alarms, or another --state")
    for argument in ("horizon", "every", "tz") if FORECASTER in kinds else ():
        before, now = (getattr(side, argument) for side in (former, spec))
        if before != now:
            before = shown_duration(before) if argument == "every" and before else before
            was = f"{flag_of(argument)} {before}" if before else f"no {flag_of(argument)}"
            raise UsageError(f"{state} has learned its forecasts with {was}. {ADVICE}")
    cycles = [(side.seasons or (DAY,))[0] for side in (former, spec)]
    if DETECTOR in kinds and cycles[0] != cycles[1]:
        raise UsageError(
            f"{state} has learned its alarms on a cycle of {shown_duration(cycles[0])}, "
            f"so no --season can be shorter. {ADVICE}"
        )


def grown_schema(
    state: str, former: Spec, spec: Spec, schema: Schema, models: Iterable[Any]
) -> Schema:
    """For a spec with more features, or without those that no row has had."""
    argument = former.difference(spec)
    if argument in ("target", "key") or former.difference(replace(former, key=spec.key)):
        raise other_columns(state, former, spec, "target" if argument == "target" else "key")
    learned: set[Any] = set()
    for model in models:
        learned.update(model._names())
        if getattr(model, "window", None):
            raise UsageError(
                f"{state} keeps the rows of its --window, so {flag_of(argument or '')} "
                f"cannot change. {ADVICE}"
            )
    for argument in "lags", "seasons":
        now = replace(former, **{argument: getattr(spec, argument)}).feature_spec().derived_names()
        if learned.intersection(former.feature_spec().derived_names()).difference(now):
            raise other_columns(state, former, spec, argument)
    columns, named = schema.features or (), spec.named_features()
    if named is None and former.named_features() is not None:
        raise other_columns(state, former, spec, "features")
    used = [c for c in columns if c in learned or any(n.startswith(f"{c}=") for n in learned)]
    if retyped := [c for c in used if not schema.is_text.get(c) and _is_named(c, spec.categories)]:
        raise UsageError(
            f"{state} has learned {retyped[0]!r} as a number, not a --category. {ADVICE}"
        )
    if named is None:
        return schema
    if dropped := [column for column in used if not _is_named(column, named)]:
        raise UsageError(
            f"{state} has learned from {listed(dropped)}, which --feature must list. {ADVICE}"
        )
    added = [name for name in named if not matches(name, used)]
    is_text = {name: kind for name, kind in schema.is_text.items() if name in used}
    return replace(schema, features=(*used, *added), is_text=is_text)


def _is_named(column: str, names: Iterable[str]) -> bool:
    return any(matches(name, [column]) for name in names)
