"""A forecast in the terminal: a fan after the readings, and its total."""

import numpy as np
from rich.text import Text

from .._types import Array
from ..forecasting.forecast import Forecast
from .chart import BAND, LINE, Chart, padded
from .text import line, time_labels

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
