"""A forecast in words, and as a chart for any renderer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._text import number, printable
from .._types import Array
from ..charts.axis import TimeAxis
from ..charts.data import ChartData, Fan
from ..signals._signal import Measure
from ..signals.units import integral_of, measure_of
from ..time.durations import DAY
from ..time.stamps import TimeForm
from ..time.zones import offsets_at
from .config import shown_step

_TOTAL_VERBS = {"counter": "rise by", "state": "be on for"}


def chart_of(forecast: Any, levels: Sequence[float] = (0.95,), first_row: int = 1) -> ChartData:
    """After its latest steps. Steps with no times are numbered from `first_row`."""
    form, past = forecast._line.form, forecast._past
    x = _places(form, forecast._line.labels) + first_row * (form.kind == "rows")
    fan = Fan(x[len(past) :], forecast.mean, {level: forecast.interval(level) for level in levels})
    return ChartData.of(TimeAxis.of(form), x[: len(past)], past, fan=fan, unit=forecast.unit)


def _places(form: TimeForm, seconds: Array) -> Array:
    """A forecaster's times are instants, even where its readings' were on a wall clock."""
    if form.kind == "wall":
        return seconds + offsets_at(seconds, form.zone or 0.0)
    return seconds * (form.per_second or 1)


def total_unit(kind: str, unit: str, has_dates: bool = True) -> tuple[str, float] | None:
    """The unit of the one total that suits a signal and, for an integral, the seconds that it is
    per. A temperature has none."""
    if kind == "state" and has_dates:
        return "h", 3600.0
    if kind in ("counter", "amount"):
        return unit, 0.0
    if has_dates and (integral := integral_of(unit)):
        return integral
    return None if measure_of(unit) == Measure.LEVEL else (unit, 0.0)


def total_of(forecast: Any) -> tuple[Any, str] | None:
    if not (found := total_unit(forecast.kind, forecast.unit, forecast._line.form.has_dates)):
        return None
    return forecast.integral(found[1]) if found[1] else forecast.total(), found[0]


def total_text(forecast: Any, level: float) -> str:
    if not (found := total_of(forecast)):
        return ""
    line, steps, (total, unit) = forecast._line, len(forecast), found
    span = f"{steps:,} step{'s' * (steps != 1)}"
    span += f" of {shown_step(line.every)}" if line.form.has_dates else ""
    span = "tomorrow" if line.is_for_tomorrow else span
    if forecast.kind == "counter":
        words = f"{'' if line.is_for_tomorrow else 'over '}{span}, it rises by"
    else:
        words = f"{'time on,' if forecast.kind == 'state' and unit == 'h' else 'total'} of {span}:"
    lower, upper = map(number, total.interval(level))
    figure = f"{number(total.mean)} {printable(unit)}".rstrip()
    return f"{words} {figure} ({level * 100:g}%: {lower} to {upper})"


def forecast_text(forecast: Any, level: float) -> str:
    """Whole sentences, with the dates, the figure that suits the signal, and its interval."""
    chart = chart_of(forecast, [level])
    assert chart.fan
    steps = np.flatnonzero(~np.isnan(forecast.mean))
    if not len(steps):
        return "No reading is expected in the steps that are forecast."
    times, line = chart.fan.x[steps], forecast._line

    def when(place: float) -> str:
        words = chart.axis.in_words(place)
        return words[:10] if line.every >= DAY and chart.axis.has_dates else words

    def figure(mean: float, lower: float, upper: float, unit: str) -> str:
        low, high, middle = _told_apart(lower, upper, mean)
        unit = f" {printable(unit)}".rstrip()
        return f"about {middle}{unit} ({100 * level:g}% interval: {low} to {high}{unit})"

    # The total of a measurement with no unit may mean nothing.
    if (forecast.kind in ("amount", "counter", "state") or forecast.unit) and (
        found := total_of(forecast)
    ):
        total, unit = found
        if forecast.kind not in ("sample", "held") or unit != forecast.unit:
            first = times[min(line.first_counted, len(times) - 1)]
            if forecast.kind == "counter":  # its rise is from the count before
                counted_from = np.append(chart.x, chart.fan.x[: line.first_counted])
                first = counted_from[-1] if len(counted_from) else first
            is_short = line.every < DAY and chart.axis.has_dates and forecast.kind != "counter"
            last = times[-1] + line.every * is_short
            verb = _TOTAL_VERBS.get(forecast.kind, "total")
            least, most = total.interval(level)
            said = figure(total.mean, least, most, unit)
            return f"From {when(first)} to {when(last)}, it should {verb} {said}."
    mean, (lower, upper) = forecast.mean[steps], (ends[steps] for ends in chart.fan.widest)
    said = figure(mean[-1], lower[-1], upper[-1], forecast.unit)
    is_day = line.every >= DAY and chart.axis.has_dates
    return f"{'On' if is_day else 'At'} {when(times[-1])}, it should read {said}."


def _told_apart(lower: float, upper: float, mean: float) -> list[str]:
    """With the decimals that show two digits of the interval's width."""
    if not 1e-9 < upper - lower < 1e15:
        return list(map(number, (lower, upper, mean)))
    decimals = max(1 - math.floor(math.log10(upper - lower)), 0)
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in (lower, upper, mean)]
