"""`streamblr forecast`: from a file or a saved state to a chart, a table or a figure."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np

from .._errors import UsageError, explained
from .._text import printable
from ..checkpoint import archive
from ..checkpoint.model import FORECASTER
from ..forecasting.forecast import Forecast
from ..forecasting.series import SeriesForecaster
from ..io.formats.block import Block
from ..io.formats.labels import key_text
from ..io.formats.names import normal
from ..io.formats.reader import FormatReader
from ..io.sinks.encoding import csv_lines
from ..io.sources.opening import SourceSpec, open_source
from ..monitor import stored
from ..monitor.core import MonitorCore
from ..monitor.spec import chance, make_spec
from ..runner.controls import Controls
from ..time.durations import open_ended, value_range
from .options import ForecastOptions
from .report import say
from .running import check_source, conclude, stopping_on_signals
from .setup import build_pipeline, hints_of, refuse_overwriting

_FIGURES = ".png", ".svg", ".pdf"
_MOST_CHARTS = 6
_SURE_RISES = 20  # steps, before readings that never fall are taken for a running count


Forecasts: TypeAlias = dict[str | None, Forecast]  # by key


def forecast_source(source: str, options: ForecastOptions) -> None:
    output, level = options.output, chance("level", options.level)
    file = check_source(source, "forecast")
    options.check()
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"--output cannot be {output.suffix}; any spreadsheet opens a .csv")
    low, high = open_ended((options.below, options.above))
    if not low <= high:
        raise UsageError("--below and --above must be numbers, and --below the lower")
    refuse_overwriting({"SOURCE": file, "--future": options.future, "--output": output})
    if file and _is_state(file):
        target, made = _from_state(file, options)
    else:
        target, made = _from_rows(source, options)
    if output and output.suffix.lower() in _FIGURES:
        from .figures import save_fans

        left_out = save_fans(made, target, level, output)
    elif output or not sys.stdout.isatty():
        _write(made, level, output)
        left_out = 0
    else:
        left_out = _draw(made, target, level)
    for key, forecast in list(made.items())[:_MOST_CHARTS]:
        for remark in _remarks(forecast, options):
            say(f"{key}: " * (key is not None) + remark)
    if left_out:
        say(f"{left_out:,} more keys are not drawn; choose one with --only, or write a .csv")


def _remarks(forecast: Forecast, options: ForecastOptions) -> Iterator[str]:
    from ..tui.text import number

    for side, limit in ("above", options.above), ("below", options.below):
        if limit is not None:
            odds = forecast.chance_outside(**{"upper" if side == "above" else "lower": limit})
            yield f"the chance that a step is {side} {limit:g} is {odds:.0%}"
    past = forecast._past[~np.isnan(forecast._past)]
    if len(past) >= _SURE_RISES and np.diff(past).min() >= 0 and np.mean(np.diff(past) > 0) > 0.25:
        ends = forecast.mean, *forecast.interval(options.level)
        rise, least, most = (number(end[-1] - past[-1]) for end in ends)
        yield (
            "the latest readings never fall. If they are a meter's running count, ignore the "
            f"total: the count rises by {rise} ({options.level * 100:g}%: {least} to {most})"
        )


def _is_state(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK" and b"header.npy" in file.read(64)


def _from_rows(source: str, options: ForecastOptions) -> tuple[str, Forecasts]:
    for flag, value in ("--target", options.target), ("--horizon", options.horizon):
        if value is None:
            raise UsageError(f"{flag} is needed to forecast from rows")
    if (options.feature or options.category) and not options.future:
        raise UsageError("--feature and --category need their values to come; give --future FILE")
    # Only features whose future is given can help.
    features = options.feature or (None if options.future else ())
    spec = make_spec(**options.arguments() | {"features": features})
    controls = Controls()
    with stopping_on_signals(controls):
        pipeline = build_pipeline(source, spec, options.as_run(), controls, False, say)
        if pipeline.source.live:
            raise UsageError(
                "a live feed has no end to forecast from; use 'streamblr run --horizon --state', "
                "and forecast from that state"
            )
        core = pipeline.watches[0].core
        assert core.horizon
        core.horizon.hold_back()
        core.inference.expects_order = False
        pipeline.run()
        core.horizon.catch_up()
    if controls.stopped:
        raise KeyboardInterrupt
    conclude(pipeline, say if core.scores.skipped else lambda _: None)
    return spec.target, _of_monitor(core, options.only, options)


def _from_state(path: Path, options: ForecastOptions) -> tuple[str, Forecasts]:
    saved = stored.read(path)
    spec, bounds = saved.spec(), options.bounds()
    if not any(state.kind == FORECASTER for _, state in saved.parts):
        raise UsageError(f"{path} has learned no forecast; give 'streamblr run' a --horizon")
    # The run's own flags may be repeated. A shorter horizon only cuts the forecast short.
    asked = options.given_arguments()
    asked = {name: asked[name] for name in asked.keys() - {"horizon", "key", "level"}}
    names_columns = spec and list(map(normal, options.key)) == list(map(normal, spec.key))
    only = options.only or (None if names_columns else "/".join(options.key) or None)
    if spec:
        spec = make_spec(**msgspec.structs.asdict(spec) | asked)
        return spec.target, _of_monitor(
            stored.restore(saved, saved.template(), spec), only, options
        )
    if options.future or asked.keys() - {"bounds"}:
        raise UsageError(f"{path} holds a Forecaster, which has no columns and keeps its settings")
    made: Forecasts = {}
    for key, state in saved.parts:
        if only in (None, key_text(key)):
            with archive.blaming(path):
                own = SeriesForecaster.from_state(state)
            if bounds:
                own.settings = own.settings._replace(bounds=value_range("bounds", bounds))
            own = own.ready()
            made[key_text(key)] = own.forecast(own.count_of(options.horizon), None)
    if not made:
        raise UsageError(f"{path} has no key {only!r}")
    return "", made


def _of_monitor(core: MonitorCore, only: str | None, options: ForecastOptions) -> Forecasts:
    """Of many keys, one that cannot be forecast is reported and left out."""
    fleet, made = core.fleet, Forecasts()
    chosen = [fleet.known(only)] if only else list(fleet.series.values())
    try:
        future = list(_blocks(options.future, core, options)) if options.future else None
    except ValueError as error:
        kind = UsageError if isinstance(error, UsageError) else ValueError
        raise kind(f"--future {options.future}: {explained(error)}") from None
    errors = []
    for series in chosen or [fleet.known(None)]:
        try:
            made[series.key] = core.forecast(series.key, future, options.horizon)
        except ValueError as error:
            errors.append((series.key, error))
    if not made:
        raise errors[0][1]
    forecaster = fleet.known(next(iter(made))).forecaster
    if forecaster and (count := forecaster.ready().readings_per_step()) >= 1.5:
        say(
            f"each step is the mean of about {count:.3g} readings, and the total adds those means. "
            f"For amounts such as kWh, multiply by {count:.3g}, or give times and --every as fine "
            "as the readings"
        )
    for key, failure in errors[:_MOST_CHARTS]:
        say(f"no forecast for {key}: {failure}")
    return made


def _blocks(path: Path, core: MonitorCore, options: ForecastOptions) -> Iterator[Block]:
    """A header is known by a column's name, and this file has no target."""
    features = core.inference.schema.features
    if not features:
        raise UsageError("it is of no use, since the rows have no features")
    hints = hints_of(core.spec, options)._replace(target=features[0], columns=())
    source = open_source(SourceSpec(str(path), encoding=options.encoding), None, {}, say)
    reader = FormatReader(hints, False)
    with closing(source), closing(source.read()) as batches:
        for batch in filter(None, batches):
            yield from (parsed.block for parsed in reader.read(batch) if parsed.block.size)


def _write(made: Forecasts, level: float, output: Path | None) -> None:
    """A row for each step. The totals go to stderr, or they would be summed with the rows."""
    from ..tui.fan import total_text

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
    for key, forecast in list(made.items())[:_MOST_CHARTS]:
        say(f"{key}: " * (key is not None) + total_text(forecast, level))


def _draw(made: Forecasts, target: str, level: float) -> int:
    from rich.console import Console

    from ..tui.fan import fan_chart, fan_legend, total_text
    from ..tui.text import line

    console = Console(highlight=False)
    height = max(min(console.height - 5, 24 if len(made) == 1 else 14), 8)
    for key, forecast in list(made.items())[:_MOST_CHARTS]:
        title = " of ".join(filter(None, [target, key]))
        first = forecast._labels()[-len(forecast)]
        since = f"from {str(first).replace('T', ' ')}"
        console.print(line((printable(f"{title} " * bool(title)), "bold"), (since, "dim")))
        console.print(fan_chart(forecast, level, console.width // 20), height=height)
        console.print(line(total_text(forecast, level)))
    console.print(fan_legend(level))
    return max(len(made) - _MOST_CHARTS, 0)
