"""How the forecaster turns readings' times into steps: gaps, calendars, zones and wrong clocks."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets

from streamblr import Forecaster
from tests.forecasting.test_forecaster import daily, fitted, hours, same, wave


def test_readings_within_a_step_are_averaged_and_a_gap_is_no_zero():
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.uniform(0, 40 * 86400, 3000))
    seconds = seconds[(seconds < 20 * 86400) | (seconds > 23.5 * 86400)]
    uneven = pd.Series(wave(seconds // 3600) + rng.normal(size=len(seconds)))
    uneven.index = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    means = uneven.resample("1h").mean()
    ours, theirs = (fitted(y, every="1h").forecast_dist() for y in (uneven, means.dropna()))
    assert ours.times[0] == means.index[-1] + pd.Timedelta("1h") and means.isna().sum() > 84
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-6)
    assert abs(ours.mean - wave(len(means) + np.arange(24))).max() < 1


@pytest.mark.parametrize(
    ("gaps", "step"),
    [
        ([60], 60),
        ([59, 61, 60], 60),
        ([3600, 3600, 7200, 3600, 86400], 3600),
        ([420], 420),
        ([1, 1, 58], 60),
        ([0.1], 0.1),
        ([86400 * 7], 86400 * 7),
    ],
)
def test_the_first_times_settle_the_step(gaps, step):
    t = 1.7e9 + np.cumsum(np.resize(gaps, 100))
    assert np.diff(fitted(daily(100), t=t).forecast_dist().times) == pytest.approx(step, rel=1e-4)


@pytest.mark.parametrize("stamp", ["MS", "ME"])
def test_months_are_steps(stamp):
    y = [float(y) for _, y in datasets.AirlinePassengers()]
    t = pd.date_range("1949-01-01", periods=len(y), freq=stamp)
    forecast = fitted(y[:-12], t=t[:-12], horizon="1y").forecast_dist()
    assert list(forecast.times) == list(t[-12:])
    assert abs(forecast.mean - y[-12:]).mean() < 0.6 * abs(np.subtract(y[-24:-12], y[-12:])).mean()


@pytest.mark.parametrize(
    "last", ["2024-03-30 20:00", "2024-04-01", "2024-10-26 20:00", "2024-10-28"]
)
@pytest.mark.parametrize("form", ["zoned", "utc", "unix", "wall", "polars"])
def test_seasons_keep_to_the_local_clock(last, form):
    zone = "Europe/Paris"
    t = pd.date_range(end=pd.Timestamp(last, tz=zone), periods=1500, freq="h")
    y = 10.0 * (t.hour == 8) + np.random.default_rng(0).normal(0, 0.1, len(t))
    given = {
        "zoned": t,
        "utc": t.tz_convert("UTC"),
        "unix": [time.timestamp() for time in t],
        "wall": t.tz_localize(None),
        "polars": pl.Series(t.to_pydatetime().tolist()),
    }[form]
    forecast = fitted(y, t=given, tz=None if form in ("zoned", "polars") else zone).forecast_dist()
    coming = t[-1] + pd.to_timedelta(np.arange(1, 25), "h")
    np.testing.assert_allclose(forecast.mean, 10.0 * (coming.hour == 8), atol=0.5)
    if form != "unix":
        wanted = coming.tz_localize(None) if form == "wall" else coming
        assert list(forecast.to_frame()["time"]) == list(wanted)


def test_a_day_is_one_step_however_long_it_is():
    t = hours(24 * 28, "2024-03-01", tz="Europe/Paris")
    frame = fitted(t.day.to_numpy(), t=t, every="1d", horizon="1w").forecast_dist().to_frame()
    assert list(frame["time"]) == list(pd.date_range("2024-03-29", periods=7, tz="Europe/Paris"))
    assert list(frame) == ["time", "mean", "lower", "upper"]


def test_hours_start_on_the_local_hour():
    t = hours(50, tz="Asia/Kolkata") + pd.Timedelta("40min")
    assert set(fitted(daily(50), t=t).forecast_dist().to_frame()["time"].dt.minute) == {0}


def test_a_jittery_clock_a_stray_date_and_an_unfinished_day_do_no_harm():
    t, rng = hours(672), np.random.default_rng(0)
    y = 20 + 50 * t.hour.isin(range(8, 18)) + rng.normal(size=672)
    clean = fitted(y, t=t).forecast_dist()
    same(
        fitted(y, t=t + pd.to_timedelta(rng.normal(0, 2, 672), "s"), every="1h").forecast_dist(),
        clean,
    )
    same(fitted(pd.Series(y, t.to_period())).forecast_dist(), clean)
    assert fitted(y, t=t.where(t != t[300], "2035")).forecast_dist().times[0] == clean.times[0]
    unfinished = fitted(y[:-18], t=t[:-18], every="1d", horizon=2).forecast_dist()
    np.testing.assert_allclose(unfinished.mean, y.mean(), atol=0.5)
    assert unfinished.times[0] == clean.times[0]


@pytest.mark.parametrize("stamp", ["QS", "YS"])
def test_quarters_and_years_are_steps(stamp):
    t = pd.date_range("1980", periods=44, freq=stamp)
    assert list(fitted(daily(40), t=t[:40], horizon=4).forecast_dist().times) == list(t[40:])


def test_a_silence_or_a_wrong_clock_costs_no_season():
    y, t = daily(1000), 3600.0 * np.arange(1000)
    for times in np.where(t < t[990], t, t + 86400 * 700), np.where(t == t[900], 4e9, t):
        model = Forecaster()
        for value, time in zip(y, times, strict=True):
            model.learn_one(value, t=time)
        forecast = model.forecast_dist()
        assert forecast.times[0] == times[-1] + 3600
        assert abs(forecast.mean - wave(1000 + np.arange(24))).max() < 2
