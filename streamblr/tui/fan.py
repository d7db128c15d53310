"""A forecast in the terminal: a fan after the readings, and its total."""

import numpy as np
from rich.text import Text

from .._text import printable
from .._types import Array
from ..forecasting.config import shown_step
from ..forecasting.forecast import Forecast
from ..signals._signal import Measure
from ..signals.units import integral_of, measure_of
from .chart import BAND, LINE, Chart, padded
from .text import line, number, time_labels

INNER_LEVEL = 0.5


def add_fan(chart: Chart, x: Array, forecast: Forecast, level: float) -> None:
    if len(x) == 1:  # a band needs some width
        x = x + np.array([-0.3, 0.3])
    outer, inner = forecast.interval(level), forecast.interval(min(INNER_LEVEL, level))
    lower, upper, low, high, mean = (np.resize(y, len(x)) for y in (*outer, *inner, forecast.mean))
    chart.band(x, lower, upper)
    chart.band(x, low, high, shade="▒")
    chart.line(x, mean)


def fan_chart(forecast: Forecast, level: float, labels: int) -> Chart:
    past, (lower, upper) = forecast._past, forecast.interval(level)
    read = np.flatnonzero(~np.isnan(past))
    first = read[0] if len(read) else len(past)
    # One spike must not flatten the rest.
    usual = np.quantile(past[read], [0.01, 0.99], method="nearest") if len(read) else forecast.mean
    limits = padded(np.nanmin([*usual, *lower]), np.nanmax([*usual, *upper]))
    ticks = [(first + x, text) for x, text in time_labels(forecast._labels()[first:], labels)]
    chart = Chart((first - 0.5, len(past) + len(forecast) - 0.5), limits, ticks)
    add_fan(chart, len(past) + np.arange(len(forecast), dtype=float), forecast, level)
    chart.points(read, past[read], "•" if len(past) <= 100 else "braille")
    return chart


def fan_legend(level: float) -> Text:
    return line(
        "• reading  ",
        ("⠒⠒", f"color({LINE})"),
        " forecast  ",
        ("▒▒", f"color({BAND})"),
        f" {min(INNER_LEVEL, level) * 100:g}%  ",
        ("░░", f"color({BAND})"),
        f" {level * 100:g}% interval",
    )


def total_text(forecast: Forecast, level: float) -> str:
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
