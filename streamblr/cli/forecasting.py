"""`streamblr forecast`: from a file or a saved state to a chart, a table or a figure."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace

from .._errors import UsageError, worded
from .._text import number, printable
from .._types import open_ended
from ..checkpoint import archive
from ..checkpoint.model import FORECASTER
from ..config import rules
from ..config.job import JobConfig, refuse_overwriting
from ..config.monitor import MonitorConfig
from ..forecasting.backtesting import Backtest
from ..forecasting.describing import chart_of, total_text
from ..forecasting.forecast import Forecast
from ..forecasting.stream import ForecastStream
from ..io.formats.block import Block
from ..io.formats.labels import key_text
from ..io.formats.names import normal
from ..io.formats.reader import FormatReader
from ..io.sinks.encoding import csv_lines
from ..io.sources.opening import open_source
from ..monitor.changes import fitted
from ..monitor.engine import Engine
from ..runner.building import build_job, build_runner
from ..runner.controls import Controls, stopping_on_signals
from ..signals.units import with_unit
from ..tui.live import conclude
from ..tui.messages import say
from .flags import as_flag
from .running import job_of

_FIGURES = ".png", ".svg", ".pdf"
_MOST_CHARTS, _ORIGINS = 6, 20
_KINDS_CHOSEN = {
    "held": "the readings come when they change, so each is held until the next",
    "counter": "the readings never fall except to start again, so they are a running count",
    "state": "the readings are on or off, so each step is its share of time on",
}


Forecasts: TypeAlias = dict[str | None, Forecast]  # by key


class _Request(NamedTuple):
    """The flags that are no part of a job."""

    future: Path | None
    above: float | None
    below: float | None
    only: str | None
    backtest: bool | None
    output: Path | None
    level: float


def forecast_source(sources: Sequence[str], given: dict[str, Any]) -> None:
    level = MonitorConfig.declared["level"].rule.check("level", given.pop("level", 0.95))
    request = _Request._make([*(given.pop(name, None) for name in _Request._fields[:-1]), level])
    output, (low, high) = request.output, open_ended((request.below, request.above))
    if output and rules.PATH.check("output", output).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"--output cannot be {output.suffix}; any spreadsheet opens a .csv")
    if not low <= high:
        raise UsageError("--below and --above must be numbers, and --below the lower")
    for source in map(Path, sources):
        refuse_overwriting({"SOURCE": source, "--future": request.future, "--output": output})
    if len(sources) == 1 and archive.is_state(Path(sources[0])):
        target, made = _from_state(sources[0], given, request)
    else:
        target, made = _from_rows(sources, given, request)
    if output and output.suffix.lower() in _FIGURES:
        from .figures import save_fans

        left_out = save_fans(made, target, level, output)
    elif output or not sys.stdout.isatty():
        _write(made, level, output)
        left_out = 0
    else:
        left_out = _draw(made, target, level)
    for key, forecast in made.items():
        for remark in _remarks(forecast, request, "kind" in given):
            say(f"{key}: " * (key is not None) + remark)
    if left_out:
        say(f"{left_out:,} more keys are not drawn; choose one with --only, or write a .csv")


def _remarks(forecast: Forecast, request: _Request, has_kind: bool) -> Iterator[str]:
    for side, limit in ("above", request.above), ("below", request.below):
        if limit is not None:
            odds = forecast.chance_outside(**{"upper" if side == "above" else "lower": limit})
            yield f"the probability that a step is {side} {limit:g} is {odds:.0%}"
    facts, line = forecast._facts, forecast._line
    if not np.isnan(facts.suspect):
        yield f"the times from {line.form.show(facts.suspect)} on may be wrong, and are left out"
    if has_kind:
        return
    if forecast.kind in _KINDS_CHOSEN:
        yield f"{_KINDS_CHOSEN[forecast.kind]}; --kind can say otherwise"
    elif facts.may_count:
        yield (
            f"the readings never fall, but are taken for {forecast.kind}s. If they are a running "
            f"count, give --kind counter: it rises by {number(forecast.mean[-1] - facts.latest)}"
        )
    elif forecast.kind == "sample" and not forecast.unit and line.readings_per_step >= 1.5:
        yield (
            f"each step is the mean of about {line.readings_per_step:.3g} readings; "
            "to add them up, give --kind amount"
        )


def _from_rows(
    sources: Sequence[str], given: dict[str, Any], request: _Request
) -> tuple[str, Forecasts]:
    for name in (name for name in ("target", "horizon") if name not in given):
        raise UsageError(f"--{name} is needed to forecast from rows")
    if given.keys() & {"features", "categories"} and not request.future:
        raise UsageError("--feature and --category need their values to come; give --future FILE")
    # Only features whose future is given can help.
    config = job_of("forecast", sources, given if request.future else given | {"features": ()})
    engine = Engine.empty(config.monitor, sorts=True)
    with stopping_on_signals(controls := Controls()):
        runner = build_runner(build_job(config, as_flag, engine), controls)
        if runner.source.live:
            raise UsageError(
                "a live feed has no end to forecast from; use 'streamblr run --horizon --state', "
                "and forecast from that state"
            )
        runner.run()
    if controls.stopped:
        raise KeyboardInterrupt
    conclude(runner, say if engine.summary().scores.skipped else lambda _: None)
    return config.monitor.target_name, _of_engine(engine, config, request, None)


def _from_state(path: str, given: dict[str, Any], request: _Request) -> tuple[str, Forecasts]:
    if request.backtest:
        raise UsageError("--backtest needs the readings; give their file in place of the state")
    saved = archive.read(path)
    if not any(
        state.kind == FORECASTER for saved_key in saved.keys for state in saved_key.parts.values()
    ):
        raise UsageError(f"{path} has learned no forecast; give 'streamblr run' a --horizon")
    # The run's own flags may be repeated. A shorter horizon only cuts the forecast short.
    horizon, key, monitor = given.pop("horizon", None), given.pop("key", []), saved.monitor
    if not (monitor and list(map(normal, key)) == list(map(normal, monitor.config.key))):
        request = request._replace(only=request.only or "/".join(key) or None)
    if monitor:
        config = job_of("forecast", [path], given, monitor.config)
        opened = Engine(fitted(saved, config.monitor))
        return config.monitor.target_name, _of_engine(opened, config, request, horizon)
    if request.future or given.keys() - {"bounds"}:
        raise UsageError(f"{path} holds a Forecaster, which has no columns and keeps its settings")
    made: Forecasts = {}
    for name, state in saved.models().items():
        if request.only in (None, key_text(name)):
            with archive.blaming(path):
                stream = ForecastStream.from_state(state)
            stream.series.config = stream.series.config.changed(given)
            made[key_text(name)] = (outlook := stream.outlook()).forecast(
                outlook.leads(horizon), None
            )
    if not made:
        raise UsageError(f"{path} has no key {request.only!r}")
    return "", made


def _of_engine(engine: Engine, config: JobConfig, request: _Request, horizon: Any) -> Forecasts:
    """Of many keys, one that cannot be forecast is reported and left out."""
    future = _future(request.future, engine, config) if request.future else None
    made, errors = engine.forecasts(future, horizon, request.only)
    for key, failure in errors.items():
        say(f"no forecast for {key}: {worded(failure, as_flag)}")
    for key in made if request.backtest else ():
        try:
            told = _backtest_text(engine.backtest(key, _ORIGINS), request.level)
        except ValueError as error:
            told = f"no backtest: {worded(error, as_flag)}"
        say(f"{key}: " * (key is not None) + told)
    return made


def _backtest_text(result: Backtest, level: float) -> str:
    return (
        f"backtest from {len(result._trials)} origins: mean error {number(result.mae)} and CRPS "
        f"{number(result.crps)}, against the naive forecast's {number(result.naive_mae)} and "
        f"{number(result.naive_crps)}; {100 * level:g}% intervals "
        f"covered {result.coverage(level):.0%}"
    )


def _future(path: Path, engine: Engine, config: JobConfig) -> list[Block]:
    """A header is known by a column's name, and this file has no target."""
    try:
        if not (features := engine.summary().schema.features):
            raise UsageError("it is of no use, since the rows have no features")
        source = replace(config.input, source=str(path), columns=(), others=(), sheet=None)
        return list(FormatReader(source, features[:1], False).blocks(open_source(source)))
    except ValueError as error:
        kind = UsageError if isinstance(error, UsageError) else ValueError
        raise kind(f"--future {path}: {worded(error, as_flag)}") from None


def _write(made: Forecasts, level: float, output: Path | None) -> None:
    """A row for each step. The totals go to stderr, or they would be summed with the rows."""
    names, rows = ["time", "key", "mean", "lower", "upper"], list[tuple[Any, ...]]()
    for key, forecast in made.items():
        numbers = np.array([forecast.mean, *forecast.interval(level)]).T.tolist()
        times = forecast._labels()[-len(forecast) :]
        rows += [(time, key, *row) for time, row in zip(times, numbers, strict=True)]
    if output and output.suffix.lower() == ".csv":
        data = csv_lines([names, *rows])
    else:
        data = msgspec.json.Encoder().encode_lines([dict(zip(names, r, strict=True)) for r in rows])
    if output:
        output.write_bytes(data)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    for key, forecast in made.items():
        if total := total_text(forecast, level):
            say(f"{key}: " * (key is not None) + total)


def _draw(made: Forecasts, target: str, level: float) -> int:
    from rich.console import Console

    from ..charts.terminal import canvas_of, fan_legend, fan_levels
    from ..tui.text import line

    console = Console(highlight=False)
    height = max(min(console.height - 5, 24 if len(made) == 1 else 14), 8)
    for key, forecast in list(made.items())[:_MOST_CHARTS]:
        title = " of ".join(filter(None, [with_unit(target, forecast.unit), key]))
        chart = chart_of(forecast, fan_levels(level))
        assert chart.fan
        since = f"from {chart.axis.in_words(chart.fan.x[0])}"
        console.print(line((printable(f"{title} " * bool(title)), "bold"), (since, "dim")))
        console.print(canvas_of(chart, console.width // 20), height=height)
        console.print(line(total_text(forecast, level)))
    console.print(fan_legend(level))
    for key, forecast in list(made.items())[_MOST_CHARTS:]:
        if total := total_text(forecast, level):
            console.print(line(f"{printable(str(key))}: {total}"))
    return max(len(made) - _MOST_CHARTS, 0)
