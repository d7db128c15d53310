"""Figures with a panel for each key."""

import textwrap
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from .._errors import require
from .._text import printable
from ..charts.terminal import fan_levels
from ..forecasting.describing import total_text
from ..forecasting.forecast import Forecast
from ..plot import fan
from ..signals.units import with_unit
from ..tui.messages import say

MOST_PANELS = 6
Drawing: TypeAlias = Callable[[Any], object]  # on a panel's axes


def fitted(text: str, width: int, lines: int = 1) -> str:
    """Text that is too long would squeeze the panels to nothing."""
    cut = textwrap.wrap(printable(text), width)
    return "\n".join(cut[:lines]) + "…" * (len(cut) > lines)


def save_panels(
    drawings: Mapping[str | None, Drawing], path: Path, title: str = "", same_times: bool = False
) -> None:
    matplotlib = require("matplotlib", "plot")
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"date.converter": "concise", "text.parse_math": False}):
        figure = Figure(figsize=(11, 2 + 2.3 * len(drawings)), layout="constrained")
        axes = figure.subplots(len(drawings), squeeze=False, sharex=same_times)[:, 0]
        for (key, draw), ax in zip(drawings.items(), axes, strict=True):
            draw(ax)
            ax.margins(x=0.01)
            ax.spines[["top", "right"]].set_visible(False)
            if key is not None:
                ax.set_title(fitted(key, 60), loc="left", fontsize=10)
        for ax in axes[:-1]:
            ax.set_xlabel("")
        if title:
            figure.suptitle(fitted(title, 80, 2), x=0.01, ha="left", fontsize=14)
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=5, frameon=False)
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph")
            figure.savefig(path, dpi=130)
    if any("Glyph" in str(warning.message) for warning in caught):
        say("the font lacks some characters; set font.family in matplotlibrc to one that has them")


def save_fans(forecasts: dict[str | None, Forecast], target: str, level: float, path: Path) -> int:
    """Returns how many keys were left out."""

    def draw(forecast: Forecast, ax: Any) -> None:
        fan(forecast, levels=fan_levels(level), ax=ax)
        ax.set_ylabel(fitted(with_unit(target, forecast.unit), 28, 2))
        ax.set_title(total_text(forecast, level), loc="right", fontsize=10)

    first = list(forecasts.items())[:MOST_PANELS]
    save_panels({key: partial(draw, shown) for key, shown in first}, path)
    return len(forecasts) - len(first)
