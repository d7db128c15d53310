"""What a notebook shows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from streamblr import Monitor, plot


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
