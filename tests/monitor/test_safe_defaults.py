"""Lags under a delay, and columns with many values."""

import numpy as np
import pandas as pd
import pytest

from streamblr import AdaptiveRegression, Monitor


@pytest.mark.parametrize("lags", [1, [1, 2, 24], [1, 30], "1h", "48h"])
def test_no_forecast_depends_on_a_target_that_has_not_arrived(lags):
    y = np.random.default_rng(0).normal(size=600).cumsum()
    frame = pd.DataFrame({"y": y}, pd.date_range("2026-01-05", periods=600, freq="h"))
    changed = frame + (np.arange(600) >= 500)[:, None]
    before, after = (
        Monitor("y", lags=lags, model=AdaptiveRegression(delay=24)).process(rows)["mean"].to_numpy()
        for rows in (frame, changed)
    )
    assert np.flatnonzero(np.abs(before - after) > 0)[0] == 525
    assert np.isfinite(before[100:]).all()


def test_values_past_the_limit_share_a_coefficient(caplog):
    caplog.set_level("INFO", "streamblr")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "store": rng.integers(300, size=3000)})
    frame = frame.assign(y=rng.normal(2 * frame["x"]), store="s" + frame["store"].astype(str))
    monitor = Monitor("y", features=["x", "store"], max_categories=20)
    records = monitor.process(frame)
    assert (records["status"] == "learned").all()
    assert (records["y"] - records["mean"])[500:].std() < 1.1
    assert len(monitor.models[None].trust.coefficients) == 23
    assert caplog.text.count("store has more than 20 values") == 1
