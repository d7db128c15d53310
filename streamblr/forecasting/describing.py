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


def total_text(forecast: Any, level: float) -> str:
    """The one figure that suits the signal's kind and unit. A temperature has none."""
    line, unit, steps = forecast._line, forecast.unit, len(forecast)
    if line.is_for_tomorrow:
        span = "tomorrow"
    else:
        span = f"{steps:,} step{'s' * (steps != 1)}"
        span += f" of {shown_step(line.every)}" if line.form.has_dates else ""
    integral = integral_of(unit) if line.form.has_dates else None
    if forecast.kind == "counter":
        words, total = (
            f"{'' if line.is_for_tomorrow else 'over '}{span}, it rises by",
            forecast.total(),
        )
    elif forecast.kind == "state" and line.form.has_dates:
        words, total, unit = f"time on, of {span}:", forecast.integral(), "h"
    elif integral and forecast.kind != "amount":
        words, total, unit = f"total of {span}:", forecast.integral(integral[1]), integral[0]
    elif measure_of(unit) != Measure.LEVEL or forecast.kind == "amount":
        words, total = f"total of {span}:", forecast.total()
    else:
        return ""
    lower, upper = map(number, total.interval(level))
    figure = f"{number(total.mean)} {printable(unit)}".rstrip()
    return f"{words} {figure} ({level * 100:g}%: {lower} to {upper})"
