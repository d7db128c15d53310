"""`streamblr inspect` and `streamblr merge`."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from .._errors import UsageError
from .._loading import model_from
from .._text import number, printable
from .._types import Name
from ..checkpoint import archive
from ..checkpoint.files import holding
from ..checkpoint.model import DETECTOR, FORECASTER, MACHINE, MODEL, ModelState
from ..checkpoint.position import Position
from ..checkpoint.states import KeyCheckpoint
from ..config.monitor import COLUMN_OPTIONS, MonitorConfig
from ..detection.events import show_event
from ..forecasting.config import ForecastConfig
from ..io.formats.labels import key_text
from ..monitor.merge import merge
from ..regression import AdaptiveRegression, BayesianLogisticRegression, Posterior
from ..regression.estimator import Estimator
from ..signals.signal import SIGNAL, facts_of, load_signal, new_signal, split_signal
from ..signals.units import unit_in_name
from ..tui.dashboard import coefficient_table, is_tabular
from ..tui.messages import say, summary
from .flags import as_flag

_MOST_MODELS = 20


class _OneClass:
    """A classifier with the coefficients of one of its classes."""

    def __init__(self, model: Estimator, posterior: Posterior) -> None:
        self.posterior = posterior
        self._kind, self._family = model._kind, model._family
        self._plain_params = model._plain_params


def _regressions(key: Name, state: ModelState) -> list[tuple[Name, Any]]:
    """A model of several targets, classes or arms is shown as one for each."""
    if state.kind in (FORECASTER, DETECTOR, MACHINE):
        return []
    model = model_from(state)
    if is_tabular(model):
        return [(key, model)]
    if not isinstance(model, Estimator):
        singles = model._singles()
    elif isinstance(model, BayesianLogisticRegression) and len(model.classes) > 2:
        singles = {label: _OneClass(model, part) for label, part in model.posteriors.items()}
    else:
        return [(key, model)]
    prefix = "" if key is None else f"{key_text(key)}: "
    return [(f"{prefix}{name}", single) for name, single in singles.items()]


def _describe(key: Name, model: Any) -> dict[str, Any]:
    if is_tabular(model):
        named = {"key": key_text(key), "model": model._kind, "params": model._plain_params()}
        importances = {str(name): value for name, value in model._importances().items()}
        return named | {"n": model._stream.rows, "typical_effects": importances}
    if isinstance(model, AdaptiveRegression):
        trust = model.trust
        means, stds = trust.coefficients, list(trust.coefficient_std.values())
        facts: dict[str, Any] = {"n": trust.n, "noise_std": trust.noise_std}
        facts |= {"memory": trust.memory, "last_value": trust.last_value}
    else:
        posterior = model.posterior
        means, stds = posterior.coefficients, posterior.std.tolist()
        noise = "noise_std" if model._family == "numbers" else "dispersion"
        facts = {"n": posterior.n, noise: posterior._spread ** (0.5 if "std" in noise else 1)}
        facts |= {"undetermined": list(map(str, posterior.undetermined))}
    names = [str(name) for name in means]
    return {
        "key": key_text(key),
        "model": model._kind,
        "params": model._plain_params(),
        **facts,
        "coefficients": dict(zip(names, means.values(), strict=True)),
        "coefficient_std": dict(zip(names, stds, strict=True)),
    }


def _with_covariance(key: Name, model: Any) -> dict[str, Any]:
    if is_tabular(model):
        return _describe(key, model)
    if isinstance(model, AdaptiveRegression):
        return _describe(key, model) | {"covariance": model._covariance().tolist()}
    if (
        getattr(model, "solver", "") == "diagonal"
    ):  # the deviations say it all, and the matrix may be huge
        return _describe(key, model) | {"covariance": None}
    return _describe(key, model) | {"covariance": model.posterior.covariance.tolist()}


def _signal(saved_key: KeyCheckpoint, config: MonitorConfig, unit: str) -> dict[str, Any]:
    """A key's kind and unit, if it has a signal."""
    model, state = saved_key.parts.get(MODEL), saved_key.parts.get(SIGNAL)
    if model and SIGNAL in model.params:
        state, unit = split_signal(model)[1], model.params.get("unit") or ""
    if not state:
        return {}
    load_signal(signal := new_signal(None, None), state)
    unit = config.unit or state.params.get("units", {}).get(config.target_name, unit)
    return {"signal": {"kind": facts_of(signal, unit).kind, "unit": unit or None}}


def _kind_text(described: dict[str, Any]) -> str:
    if not (signal := described.get("signal")):
        return ""
    return f", kind {signal['kind']}" + f", in {signal['unit']}" * bool(signal["unit"])


def show(path: Path, as_json: bool) -> None:
    if path.is_dir() and (states := sorted(path.glob("*.state"))):
        raise UsageError(f"{path} is a folder; name one of its states, such as {states[0]}")
    saved = archive.read(path)
    monitor, run = saved.monitor, saved.position or Position()
    config = monitor.config if monitor else MonitorConfig()
    level, scores = config.level, monitor.scores if monitor and monitor.scores.rows else None
    flags = {as_flag(n, ""): config.shown(n) for n in COLUMN_OPTIONS if monitor and config.shown(n)}
    position: dict[str, Any] = {"line": run.files[-1].lines} if run.files else {}
    position |= {"address": run.mqtt.address, "client_id": run.mqtt.client_id} if run.mqtt else {}
    events = list(map(show_event, monitor.events if monitor else ()))
    unit = config.unit or (monitor and monitor.schema.unit) or unit_in_name(config.target_name)
    with archive.blaming(path):
        models = dict(pair for stored in saved.models().items() for pair in _regressions(*stored))
        shown = *ForecastConfig.declared, "rows"
        forecasters = [
            {"key": key_text(saved_key.key), **{name: state.params.get(name) for name in shown}}
            | _signal(saved_key, config, unit)
            for saved_key in saved.keys
            for state in saved_key.parts.values()
            if state.kind == FORECASTER
        ]
        signals = {saved_key.key: _signal(saved_key, config, unit) for saved_key in saved.keys}
    is_bare = bool(forecasters and not models)
    if as_json:
        report: dict[str, Any] = {
            "version": saved.version,
            "columns": {flag.removeprefix("--"): values for flag, values in flags.items()},
            "position": position,
            "scores": scores,
            "models": [
                _with_covariance(key, model) | signals.get(key, {}) for key, model in models.items()
            ],
        } | ({"forecasters": forecasters} if forecasters else {})
        report |= {"events": events} if config.alarms else {}
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        return
    console = Console(highlight=False)
    lines = [f"{path}: {len(models):,} model{'s' * (len(models) != 1)}"] * (not is_bare)
    if machines := [model for model in saved.models().values() if model.kind == MACHINE]:
        held = f"{len(machines):,} machine{'s' * (len(machines) != 1)}"
        lines = [f"{path}: {held} of {len(machines[0].names)} sensors"]
    for horizon, count in Counter(forecaster["horizon"] for forecaster in forecasters).items():
        lines.append(f"{count:,} forecaster{'s' * (count != 1)} with a horizon of {horizon}")
    lines += [_kind_text(forecaster)[2:] for forecaster in forecasters if is_bare][:_MOST_MODELS]
    lines += [" ".join(f"{flag} {value}" for flag in flags for value in flags[flag])] * bool(flags)
    lines += [f"input: {name} {value}" for name, value in position.items()]
    lines += summary(scores, level, config.alarms) if scores else []
    lines += [f"open: {event.message}" for event in events if event.end is None][-_MOST_MODELS:]
    console.print(Text("\n".join(map(printable, lines))))
    for key, model in list(models.items())[:_MOST_MODELS]:
        facts = _describe(key, model)
        title = (
            f"{facts['key']}: " * (key is not None)
            + f"{model._kind} model, {facts['n']:,.10g} rows"
        )
        title += _kind_text(signals.get(key, {}))
        title += f", noise {number(facts['noise_std'])}" if "noise_std" in facts else ""
        title += f", dispersion {number(facts['dispersion'])}" if model._kind == "poisson" else ""
        title += f", memory {facts['memory']:,.0f} rows" if "memory" in facts else ""
        console.print(Text("\n" + printable(title), style="bold"))
        console.print(coefficient_table(model, level), width=min(console.width, 80))
    if len(models) > _MOST_MODELS:
        console.print(f"\n{len(models) - _MOST_MODELS:,} more models; --json shows all")


def merge_files(paths: Sequence[Path], output: Path) -> None:
    if len(paths) < 2:
        raise UsageError("merge needs two or more state files")
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("a file is named twice, which would count its rows twice")
    with holding(output):
        merged = merge([archive.read(path) for path in paths])
        archive.write(output, merged.keys, merged.monitor)
    rows = sum(Estimator._from_state(state).posterior.n for state in merged.models().values())
    say(f"{output}: {rows:,.10g} rows from {len(paths)} files")
