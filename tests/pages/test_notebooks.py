"""Charts' thinning, and what a notebook shows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from streamblr import Monitor, plot
from streamblr.pages.charts import Chart
from streamblr.time.stamps import NUMBERS


def test_thinning_keeps_every_stretchs_extremes():
    x, y = np.arange(100_000.0), np.random.default_rng(0).standard_cauchy(100_000)
    thin = Chart(x, y, y + np.nan, y - 1, y + 1, NUMBERS).thinned(200)
    stretches = y.reshape(100, -1)
    assert len(thin.y) <= 202 and {*stretches.min(1), *stretches[:-1].max(1)} <= set(thin.y)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_monitor_its_events_and_its_forecast_show_and_plot(library):
    y = np.random.default_rng(0).normal(size=900)
    y[700] = 20
    times = pd.date_range("2026", periods=900, freq="h").to_numpy()
    monitor = Monitor("<y>", time="t", lags=1, alarms=True, horizon=6)
    records = monitor.process(library.DataFrame({"t": times, "<y>": y}))
    for shown in monitor, monitor.events:
        assert (
            "&lt;y&gt; spiked up to 20" in shown._repr_html_() and "<y>" not in shown._repr_html_()
        )
    assert '<path class="band" d="M' in monitor.forecast()._repr_html_()
    ax = plot.records(records, monitor.events, ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == [" spike"]
    assert ax.lines[1].get_ydata().tolist() == y.tolist()
