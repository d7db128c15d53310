"""Closed hours, anchors, changes of pace and of the clock."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from streamblr import BayesianLinearRegression, Forecaster, Monitor

from .test_kinds import forecast, watch

START, HOUR, DAY = 1772409600.0, 3600.0, 86400.0


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize("weeks", [1, 3, 8])
@pytest.mark.parametrize("step", ["15min", "h"])
def test_a_shops_closed_hours_have_no_forecast(weeks, step):
    t = pd.date_range("2026-01-05", periods=7 * weeks + 1, freq="D")
    t = pd.date_range(t[0], t[-1], freq=step)[:-1]
    t = t[t.hour.isin([8, 9, 10, 11, 13, 14, 15, 16]) & ((t.day_of_week < 6) | (weeks < 2))]
    made = forecast(t, 100 + noise(len(t)), "72h")
    frame = made.to_frame().dropna()
    assert set(frame["time"].dt.hour) == set(t.hour) and set(frame["time"].dt.day_of_week) <= set(
        t.day_of_week
    )
    assert made.total().mean == pytest.approx(100 * len(frame), rel=0.01)
    assert made.total().interval()[0] > 90 * len(frame) and made.chance_outside(lower=50) == 0


def test_an_inverter_with_nan_at_night_forecasts_no_sunshine_then():
    t = pd.date_range("2026-04-01", periods=96 * 20, freq="15min")
    sun = 4000 * np.sin((np.asarray(t.hour + t.minute / 60) - 6) * np.pi / 12)
    power = np.where(sun > 1, sun * (1 + 0.05 * noise(len(t))), np.nan)
    made = forecast(t, power, unit="W")
    np.testing.assert_array_equal(np.isnan(made.mean), np.isnan(power[-96:]))
    assert made.integral().mean == pytest.approx(np.nansum(power) / 80, rel=0.05)
    records = watch(t, power, horizon="6h")[1][-96:].dropna(subset="y")
    assert records["ahead_mean"].isna().tolist() == (records["time"].dt.hour >= 12).tolist()


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_readings_that_are_only_lost_close_no_hour(share):
    for seed in range(10):
        t = START + HOUR * np.flatnonzero(np.random.default_rng(seed).random(24 * 30) > share)
        assert not np.isnan(forecast(t, noise(len(t)), "7d", every="1h").mean).any()


def test_business_days_step_by_business_days():
    days = pd.bdate_range("2025-01-01", periods=310)
    y, X = 100 + 10.0 * days.day_of_week + noise(310), pd.DataFrame({"x": noise(310, 1)}, days)
    model = Forecaster(10)
    model.learn_many((y + 5 * X["x"])[:300], X[:300])
    for future in X[300:], X[300:].to_dict("records"):
        made = model.forecast_dist(xs=future)
        assert list(made.times) == list(days[300:])
        assert np.abs(made.mean - (y + 5 * X["x"])[300:]).mean() < 2


@pytest.mark.parametrize("freq", ["ME", "QE", "YE", "W-SUN", "W-WED", "MS", "QS-FEB"])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_labels_keep_their_anchor(freq, zone):
    t = pd.date_range("2001-01-01", periods=40, freq=freq, tz=zone)
    assert list(forecast(t[:30], noise(30), 10).to_frame()["time"]) == list(t[30:])


def test_a_day_of_the_month_is_kept():
    t = pd.date_range("2021", periods=40, freq="MS") + pd.Timedelta("14D 9h")
    assert list(forecast(t[:30], noise(30), 10).times) == list(t[30:])


@pytest.mark.parametrize("unit", [None, "kWh"])
def test_a_slower_pace_is_followed_and_nothing_is_forgotten(unit):
    t = START + np.r_[60.0 * np.arange(1440 * 14), 14 * DAY + 900.0 * np.arange(96 * 2)]
    rate = 20 + 50 * (t % DAY >= 8 * HOUR) + noise(len(t))
    made = forecast(t, rate * (np.diff(t, prepend=t[0] - 60) / HOUR if unit else 1), unit=unit)
    expected = (20 + 50 * (made.times % DAY >= 8 * HOUR)) / (4 if unit else 1)
    assert len(made) == 96 and np.abs(made.mean / expected - 1).mean() < 0.03


def test_wrong_stamps_at_the_end_do_not_move_the_forecast():
    t = START + HOUR * np.arange(500)
    t[-5:] += 73 * 365 * DAY
    assert forecast(t, noise(500), 2).times[0] == START + 495 * HOUR


def test_a_clock_that_is_set_back_for_good_is_followed():
    t = START + HOUR * np.arange(900) - 400 * DAY * (np.arange(900) >= 600)
    model, window = Forecaster(2), BayesianLinearRegression(window=timedelta(days=2))
    for k, (time, error) in enumerate(zip(t, noise(900), strict=True)):
        model.learn_one(10 * np.sin(k * np.pi / 12) + error / 10, t=time)
        window.learn_one({}, k, t=time)
    made = model.forecast_dist()
    assert made.times[0] == t[-1] + HOUR and window.posterior.n == 48
    assert made.mean == pytest.approx(10 * np.sin(np.array([900, 901]) * np.pi / 12), abs=0.5)


def test_stamps_of_1970_hide_no_silence_and_raise_none():
    t = START + 60.0 * np.arange(1440 * 5)
    t[1440::1440], t[-100:] = 0, t[-100:] + 6 * HOUR
    events = watch(pd.to_datetime(t, unit="s"), noise(len(t)))[0].events
    (event,) = (event for event in events if event.cause == "silent")
    assert event.observed == 6 * HOUR + 60


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Chicago", "Australia/Sydney"])
@pytest.mark.parametrize("month", [3, 10])
def test_times_with_no_zone_go_through_daylight_saving(zone, month):
    t = pd.date_range(f"2026-{month}-01", periods=288 * 42, freq="5min", tz=zone).tz_localize(None)
    monitor, records = watch(t, noise(len(t)), event_rate=1e-6)
    assert not monitor.events and records["score"].notna().all()


def test_a_zone_of_dateutils_is_followed():
    t = pd.date_range("2026-03-01", periods=24 * 40, freq="h", tz=tz.gettz("Europe/Paris"))
    monitor = Monitor("y", time="t", lags=1, horizon=24)
    monitor.process(pd.DataFrame({"t": t, "y": (y := 10.0 * (t.hour == 8))}))
    for made in monitor.forecast(), forecast(t, y, 24):
        assert str(made.to_frame()["time"][made.mean.argmax()]) == "2026-04-10 08:00:00+02:00"


def test_a_zone_needs_no_database_of_the_systems():
    import zoneinfo

    zoneinfo.reset_tzpath(to=[])
    try:
        assert zoneinfo.ZoneInfo.no_cache("Asia/Kolkata").key == "Asia/Kolkata"
    finally:
        zoneinfo.reset_tzpath()


def test_a_season_shorter_than_the_readings_is_refused():
    with pytest.raises(ValueError, match="seasons has 24s, but readings come every 1h"):
        watch(START + HOUR * np.arange(50), noise(50), seasons=24)


def test_a_wrong_stamp_costs_no_lag_in_time():
    t = START + HOUR * np.arange(200)
    t[100] += 60 * DAY
    records = Monitor("y", time="t", lags="1d").process(pd.DataFrame({"t": t, "y": noise(200)}))
    assert list(np.flatnonzero(records["status"] == "skipped")[24:]) == [100, 124]
