"""`streamblr inspect` and `streamblr merge`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from .. import _checkpoint
from .._errors import UsageError
from .._text import printable
from .._types import Name
from ..adaptive import AdaptiveRegression
from ..feeds.names import normal
from ..monitor.records import Scores
from ..stored import Model, _read, _write
from ..views.dashboard import coefficient_table, number
from .job import holding, key_text
from .report import say, summary

_MOST_MODELS = 20


def _describe(key: Name, model: Model) -> dict[str, Any]:
    if isinstance(model, AdaptiveRegression):
        trust = model.trust
        means, stds = trust.coefficients, list(trust.coefficient_std.values())
        facts = {"n": trust.n, "noise_std": trust.noise_std}
        facts |= {"memory": trust.memory, "last_value": trust.last_value}
    else:
        posterior = model.posterior
        means, stds = posterior.coefficients, posterior.std.tolist()
        facts = {"n": posterior.n, "noise_std": posterior.noise_variance**0.5}
    names = [str(name) for name in means]
    return {
        "key": key_text(key),
        "model": model._kind,
        "params": model._state()["params"],
        **facts,
        "coefficients": dict(zip(names, means.values(), strict=True)),
        "coefficient_std": dict(zip(names, stds, strict=True)),
    }


def show(path: Path, as_json: bool) -> None:
    models, saved = _read(path)
    run = saved or {}
    with _checkpoint.reading(path):
        scores = msgspec.convert(run.get("scores", {}), Scores)
        flags = {flag: values for flag, values in run.get("columns", {}).items() if values}
        place = run.get("input", {})
        position = {"line": place["last"][0]} if "last" in place else {}
        position |= {name: place[name] for name in ("address", "client_id") if name in place}
    if as_json:
        report = {
            "version": _checkpoint.VERSION,
            "columns": {flag.removeprefix("--"): values for flag, values in flags.items()},
            "position": position,
            "scores": scores if "scores" in run else None,
            "models": [_describe(key, model) for key, model in models.items()],
        }
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        return
    console = Console(highlight=False)
    lines = [f"{path}: {len(models):,} model{'s' * (len(models) != 1)}"]
    lines += [" ".join(f"{flag} {value}" for flag in flags for value in flags[flag])] * bool(flags)
    lines += [f"input: {name} {value}" for name, value in position.items()]
    lines += summary(scores, run["level"]) if scores.rows else []
    console.print(Text("\n".join(map(printable, lines))))
    for key, model in list(models.items())[:_MOST_MODELS]:
        facts = _describe(key, model)
        title = (
            f"{facts['key']}: " * (key is not None)
            + f"{model._kind} model, {facts['n']:,.10g} rows"
        )
        title += f", noise {number(facts['noise_std'])}"
        title += f", memory {facts['memory']:,.0f} rows" if "memory" in facts else ""
        console.print(Text("\n" + printable(title), style="bold"))
        console.print(
            coefficient_table(model, run.get("level", 0.95)), width=min(console.width, 80)
        )
    if len(models) > _MOST_MODELS:
        console.print(f"\n{len(models) - _MOST_MODELS:,} more models; --json shows all")


def merge_files(paths: Sequence[Path], output: Path) -> None:
    if len(paths) < 2:
        raise UsageError("merge needs two or more state files")
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("a file is named twice, which would count its rows twice")
    with holding(output):
        merged: dict[Name, Any] = {}
        plan: dict[str, Any] | None = None
        template: Any = None
        files = {path: _read(path) for path in paths}
        as_text = any(run for _, run in files.values())  # as a feed spells its keys
        for path, (models, run) in files.items():
            try:
                if merged and (None in merged) != (None in models):
                    raise ValueError("cannot merge a model per key with a single model")
                plan = _merged_plan(plan, run)
                for key, model in models.items():
                    # Merging with an empty model checks that a key of one file alone fits too.
                    template = template or model.clone()
                    key = key_text(key) if as_text else key
                    merged[key] = merged.get(key, template).merge(model)
            except (TypeError, ValueError) as error:
                raise ValueError(f"{path}: {error}") from None
        _write(output, merged, plan)
    rows = sum(model.posterior.n for model in merged.values())
    say(f"{output}: {rows:,.10g} rows from {len(paths)} files")


def _merged_plan(plan: dict[str, Any] | None, run: dict[str, Any] | None) -> dict[str, Any] | None:
    """What carries over from runs: their columns, but no position, lags or scores."""
    if run is None:
        return plan
    if plan is None:
        return {name: run[name] for name in ("columns", "findings", "levels")}
    mine, theirs = (side["columns"]["--target"][0] for side in (plan, run))
    if normal(mine) != normal(theirs):
        raise ValueError(f"cannot merge forecasts of {theirs!r} with forecasts of {mine!r}")
    for flag, values in run["columns"].items():
        known = list(map(normal, plan["columns"][flag]))
        plan["columns"][flag] += [value for value in values if normal(value) not in known]
    findings = plan["findings"]
    findings["features"] = list(dict.fromkeys(findings["features"] + run["findings"]["features"]))
    findings["is_text"] |= run["findings"]["is_text"]
    for column, levels in run["levels"].items():
        plan["levels"][column] = levels | plan["levels"].get(column, {})
    return plan
