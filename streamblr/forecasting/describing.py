"""A forecast in words, and as a chart for a page."""

from typing import Any

import numpy as np

from .._text import number, printable
from ..pages.charts import Chart
from ..signals._signal import Measure
from ..signals.units import integral_of, measure_of
from .config import shown_step


def chart_of(forecast: Any) -> Chart:
    """After its latest steps."""
    past, line = forecast._past[-2 * len(forecast) - 10 :], forecast._line
    y = np.concatenate([past, np.full(len(forecast), np.nan)])
    ahead = (np.concatenate([past + np.nan, own]) for own in (forecast.mean, *forecast.interval()))
    mean, lower, upper = ahead
    x = line.labels[-len(y) :] + (line.form.kind == "rows")
    return Chart(x, y, mean, lower, upper, line.form)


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
