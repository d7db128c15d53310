"""A monitor that carries on from its state, or starts afresh."""

from __future__ import annotations

from typing import Any

from .._errors import UsageError
from ..monitor import stored
from ..monitor.changes import ADVICE
from ..monitor.core import MonitorCore
from ..monitor.spec import Spec
from ..regression.adaptive import AdaptiveRegression
from ..regression.exact import BayesianLinearRegression
from ..regression.parameters import FLAT


def open_monitor(
    saved: stored.Saved | None,
    spec: Spec,
    kind: str | None,
    params: dict[str, Any],
    may_grow: bool = False,
) -> MonitorCore:
    """`params` are the exact model's. If it `may_grow`, the spec may have more features."""
    kind = kind or ("exact" if params else None)
    former = saved.template() if saved else None
    if saved and saved.parts and not saved.monitor:
        raise UsageError(f"{saved.name} holds a {saved.parts[0][1].kind} alone, with no monitor")
    if saved and former is not None:
        try:
            core = stored.restore(*_under_flags(saved, former, kind, params), spec, may_grow)
            core.time_unknown = False  # the spec says
            return core
        except UsageError:
            if saved.has_learned():
                raise
    try:
        template = BayesianLinearRegression(**params) if kind == "exact" else AdaptiveRegression()
    except ValueError as error:
        raise UsageError(str(error)) from None
    return stored.start_over(saved, spec, template) if saved else MonitorCore(spec, template)


def _under_flags(
    saved: stored.Saved, former: Any, kind: str | None, params: dict[str, Any]
) -> tuple[stored.Saved, Any]:
    """The saved models under the flags' parameters, and an empty one for new keys."""
    if kind not in (None, former._kind):
        raise UsageError(f"{saved.name} holds the {former._kind} model, not the {kind}")
    changed = [name for name in params if getattr(former, name) != params[name]]
    changed += ["alpha"] * ("alpha" in params and former._diffuse)
    if changed and saved.run is not None:  # only history from elsewhere is converted
        value = getattr(former, changed[0])
        raise UsageError(
            f"{saved.name} was made with {changed[0]}={'flat' if value is FLAT else value}. "
            + ADVICE
        )
    try:
        if changed:
            models = saved.models.items()
            clones = {key: model.clone(params, include_attributes=True) for key, model in models}
            saved = saved._replace(models=clones)
        return saved, former.clone(params)
    except ValueError as error:
        raise UsageError(str(error)) from None
