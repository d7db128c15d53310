"""What the readings leave unsaid must not be taken for 0, or lost."""

import io
import logging
import pickle
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from streamblr import Forecaster, Monitor

TIMES = pd.date_range("2025-10-01", periods=24 * 30, freq="h")
HOURS = np.arange(len(TIMES))
RNG = np.random.default_rng(0)
AUTUMN = 15 - HOURS / 70 + 3 * np.sin(HOURS * np.pi / 12) + RNG.normal(0, 0.4, len(TIMES))
HEAT = RNG.uniform(20, 30, len(TIMES) + 2)
LOAD = 5 * HEAT[:-2] + RNG.normal(size=len(TIMES))


def test_a_first_frost_is_forecast():
    model = Forecaster(horizon="10d", unit="°C")
    model.learn_many(AUTUMN, t=TIMES)
    assert AUTUMN.min() > 0 and model.forecast_dist().chance_outside(lower=-0.01) > 0.9


@pytest.mark.parametrize("name", ["Temperature", "T_out"])
@pytest.mark.parametrize(
    ("noise", "options", "is_signed"),
    [
        ("even", {}, True),
        ("even", {"bounds": (0, None)}, False),
        ("even", {"unit": "kW"}, False),
        ("shrinking", {}, False),
        ("shrinking", {"below": 0}, True),
    ],
)
def test_a_floor_at_zero_follows_from_the_readings(name, noise, options, is_signed):
    shares = np.random.default_rng(0).normal(1, 0.05, len(AUTUMN))
    monitor = Monitor(name, time="t", horizon="10d", **options)
    monitor.process(
        pd.DataFrame({"t": TIMES, name: AUTUMN if noise == "even" else AUTUMN * shares})
    )
    for copy in monitor, pickle.loads(pickle.dumps(monitor)):
        assert (copy.forecast().quantile(0.01).min() < 0) == is_signed


def test_a_measurement_that_a_row_lacks_is_missing():
    lacking, told = Forecaster(horizon=2), Forecaster(horizon=2)
    for k, time in enumerate(TIMES):
        is_out = k % 20 == 19
        lacking.learn_one(LOAD[k], {"open": 1} | ({} if is_out else {"heat": HEAT[k]}), time)
        told.learn_one(LOAD[k], {"open": 1, "heat": None if is_out else HEAT[k]}, time)
    xs = [{"open": 1, "heat": 21}, {"open": 1, "heat": 29}]
    assert lacking.forecast(xs=xs) == told.forecast(xs=xs)
    with pytest.raises(ValueError, match="'heat' is missing for step 2"):
        pickle.loads(pickle.dumps(lacking)).forecast(xs=[xs[0], {"open": 1}])


def test_a_rare_amount_that_a_row_lacks_is_0():
    sparse, dense = Forecaster(horizon=1), Forecaster(horizon=1)
    for k, time in enumerate(TIMES):
        discount = 0.3 * (k % 11 == 10)
        x, y = {"heat": HEAT[k]}, LOAD[k] + 100 * discount
        sparse.learn_one(y, x | ({"discount": discount} if discount or not k else {}), time)
        dense.learn_one(y, x | {"discount": discount}, time)
    assert sparse.forecast(xs=[{"heat": 25}]) == dense.forecast(xs=[{"heat": 25, "discount": 0}])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("as_frame", [True, False])
@pytest.mark.parametrize("is_read", [True, False])
def test_expected_features_outlast_a_restart(tmp_path, zone, as_frame, is_read):
    times = pd.date_range(TIMES[0], periods=len(HEAT), freq="h", tz=zone)
    frame = pd.DataFrame({"t": times, "heat": HEAT})
    monitor = Monitor("y", time="t", horizon=2)
    monitor.process(frame[:-2].assign(y=LOAD))
    monitor.expect(frame[-2:] if as_frame else frame[-2:].to_dict("records"))
    if is_read:
        monitor.forecast()
    for _ in range(2):
        monitor.save(tmp_path / "state")
        monitor = Monitor.load(tmp_path / "state")
    assert monitor.forecast().mean == pytest.approx(5 * HEAT[-2:], abs=2)


def test_too_many_features_for_a_forecast_are_told_of(caplog):
    frame = pd.DataFrame(RNG.normal(size=(50, 40))).add_prefix("x")
    with caplog.at_level(logging.INFO, "streamblr"):
        Monitor("x0", horizon=2).process(frame)
    assert "a forecast takes at most 32 features" in caplog.text


@pytest.mark.parametrize("features", [64, 65])
def test_a_monitor_says_when_its_alarms_leave_features_out(features, caplog):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 1 + features))).add_prefix("x")
    with caplog.at_level(logging.INFO, "streamblr"):
        Monitor("x0", alarms=True).process(frame)
    assert ("alarms use only the first 64 features" in caplog.text) == (features > 64)


@pytest.mark.parametrize("step", [60, 3600, 86400])
def test_a_young_series_keeps_its_trend_at_any_step(step):
    model = Forecaster(horizon=3)
    model.learn_many(40 + 10 * HOURS[:20] + np.cos(HOURS[:20] ** 2), t=step * HOURS[:20])
    assert model.forecast() == pytest.approx([240, 250, 260], abs=15)


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),  # whose clocks go back meanwhile
        TIMES.tz_localize("UTC").tz_convert(timezone(timedelta(hours=5.5))),
    ],
)
def test_an_index_of_dates_that_were_left_as_text_gives_the_times(times):
    dated = pd.DataFrame({"y": AUTUMN}, index=times).drop(times[300:307])
    as_text = pd.read_csv(io.StringIO(dated.to_csv()), index_col=0)
    ahead, records = [], []
    for frame in dated, as_text:
        (model := Forecaster(horizon=24)).learn_many(frame["y"])
        ahead.append(model.forecast_dist().to_frame())
        records.append(Monitor("y", horizon=3).process(frame)["ahead_mean"].to_numpy())
    pd.testing.assert_frame_equal(*ahead)
    np.testing.assert_allclose(*records)


def test_an_index_of_other_text_counts_rows():
    (model := Forecaster(horizon=1)).learn_many(pd.Series([3, 4], index=["2011-12", "2012-13"]))
    assert model.forecast_dist().times.tolist() == [2]
