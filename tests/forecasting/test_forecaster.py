"""The forecaster against streams whose true distribution is known."""

import pickle
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, metrics, time_series
from scipy import stats

import streamblr
from streamblr import Forecaster

DECILES = np.arange(1, 10) / 10


def wave(steps):
    return 50 + 10 * np.sin(2 * np.pi * np.asarray(steps) / 24)


def daily(n, seed=0, noise=1.0):
    return wave(np.arange(n)) + np.random.default_rng(seed).normal(0, noise, n)


def hours(n, start="2024-01-01", **options):
    return pd.date_range(start, periods=n, freq="h", **options)


def fitted(y, X=None, t=None, **settings):
    model = Forecaster(**settings)
    model.learn_many(y, X, t)
    return model


def same(a, b):
    np.testing.assert_array_equal(a.times, b.times)
    for p in 0.01, 0.5, 0.9:
        np.testing.assert_array_equal(a.quantile(p), b.quantile(p))
    assert a.total().interval() == b.total().interval()


def rolling(y, first, stride, horizon=24, X=None, **settings):
    """Each forecast, and what then came."""
    model, done = Forecaster(horizon, **settings), 0
    for origin in range(first, len(y) - horizon, stride):
        model.learn_many(y[done:origin], None if X is None else X[done:origin])
        done, coming = origin, slice(origin, origin + horizon)
        yield model.forecast_dist(xs=None if X is None else X[coming]), y[coming]


def crps(deciles, actual):
    miss = actual[:, None] - deciles
    return 2 * np.maximum(DECILES * miss, (DECILES - 1) * miss).mean()


def score(made):
    return np.mean([crps(np.transpose([f.quantile(p) for p in DECILES]), y) for f, y in made])


def coverage(made, level):
    return np.mean([(f.interval(level)[0] <= y) & (y <= f.interval(level)[1]) for f, y in made])


def autoregression(n, phi, seed):
    y, noise = np.zeros(n), np.random.default_rng(seed).normal(size=n)
    for k in range(1, n):
        y[k] = phi * y[k - 1] + noise[k]
    return y


@pytest.mark.parametrize("phi", [0, 0.9, 1])
def test_it_is_nearly_as_good_as_the_true_model_and_as_honest(phi):
    noise = autoregression(12_000, phi, seed=1)
    y, leads = wave(np.arange(len(noise))) + noise, np.arange(1, 25)
    made = list(rolling(y, 3000, 59))
    std = np.sqrt(np.cumsum(float(phi) ** (2 * leads - 2)))
    best = [
        crps(stats.norm.ppf(DECILES, mean[:, None], std[:, None]), actual)
        for origin, (_, actual) in zip(range(3000, len(y), 59), made, strict=False)
        for mean in [wave(origin + leads - 1) + noise[origin - 1] * phi**leads]
    ]
    assert score(made) < 1.1 * np.mean(best)
    assert 0.76 < coverage(made, 0.8) < 0.85 and 0.93 < coverage(made, 0.95) < 0.98

    # A sum's spread is five times as large for a random walk as if steps erred apart.
    totals = [f.total().interval(0.8)[0] <= y.sum() <= f.total().interval(0.8)[1] for f, y in made]
    assert 0.7 < np.mean(totals) < 0.9
    limits = [f.quantile(0.8).max() for f, _ in made]
    chances = [f.chance_outside(upper=limit) for (f, _), limit in zip(made, limits, strict=True)]
    crossed = [y.max() > limit for (_, y), limit in zip(made, limits, strict=True)]
    assert np.mean(chances) == pytest.approx(np.mean(crossed), abs=0.08)


def test_paths_have_the_forecasts_margins_and_a_random_walks_correlation():
    forecast = fitted(autoregression(6000, 1, seed=2)).forecast_dist()
    paths = forecast.sample(20_000, seed=0)
    assert paths.shape == (20_000, 24)
    np.testing.assert_array_equal(forecast.sample(5, seed=1), forecast.sample(5, seed=1))
    for p in 0.1, 0.5, 0.975:
        np.testing.assert_allclose((paths <= forecast.quantile(p)).mean(axis=0), p, atol=0.015)
    np.testing.assert_allclose(paths.mean(axis=0), forecast.mean, atol=0.15)
    assert np.corrcoef(paths[:, 5], paths[:, 23])[0, 1] == pytest.approx(0.5, abs=0.17)
    assert forecast.total().mean == pytest.approx(forecast.mean.sum())
    assert np.mean(paths.sum(axis=1) <= forecast.total().quantile(0.9)) == pytest.approx(
        0.9, abs=0.02
    )
    low, high = forecast.mean[0] - 5, forecast.mean[0] + 7
    outside = ((paths < low) | (paths > high)).any(axis=1).mean()
    assert forecast.chance_outside(low, high) == pytest.approx(outside, abs=0.03)
    assert forecast.chance_outside() == 0


def test_a_forecast_uses_only_the_past_and_changes_nothing():
    y = daily(900)
    other = np.concatenate([y[:600], 1000 - y[600:]])
    first, changed = (list(rolling(values, 100, 100)) for values in (y, other))
    for (a, _), (b, _) in zip(first[:6], changed[:6], strict=True):
        same(a, b)
    assert abs(first[6][0].mean - changed[6][0].mean).min() > 100
    same(first[7][0], fitted(y[:800]).forecast_dist())


def test_rows_one_by_one_equal_a_batch_in_any_order(engine):
    rng = np.random.default_rng(0)
    y, X, t = daily(400), pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"]), hours(400)
    model = Forecaster("1d")
    for value, x, time in zip(y, X.to_dict("records"), t, strict=True):
        model.learn_one(value, x, time)
        if time > t[0] and time.hour % 5 == 0:
            model.forecast(3)
    order = rng.permutation(400)
    batch = fitted(y[order], X.iloc[order], t[order], horizon="1d")
    same(model.forecast_dist(xs=X[:24].to_dict("records")), batch.forecast_dist(xs=X[:24]))
    same(model.forecast_dist(), fitted(pd.Series(y, t), horizon=24).forecast_dist())
    assert model.forecast(5) == model.forecast_dist().mean[:5].tolist()


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (1e140, 0)])
def test_units_do_not_matter(scale, shift):
    y = daily(1500)
    plain, scaled = (fitted(values).forecast_dist() for values in (y, scale * y + shift))
    np.testing.assert_allclose(
        (scaled.quantile(0.9) - shift) / scale, plain.quantile(0.9), atol=0.1
    )


def test_it_tells_weekends_from_working_days():
    steps = np.arange(168 * 6 + 120)
    truth = np.where(steps % 168 < 120, wave(steps), 40)
    y = truth + np.random.default_rng(0).normal(size=len(steps))
    assert (
        abs(fitted(y, horizon=72).forecast_dist().mean - [*[40] * 48, *wave(range(24))]).max() < 2.5
    )


@pytest.mark.parametrize("spike", [200, 1e4, 9.9e37, -1e150])
@pytest.mark.parametrize("rows", [[5], [999], [990], [300, 640, 980], range(900, 912)])
def test_spikes_leave_no_mark(spike, rows):
    y = daily(1000)
    y[list(rows)] = spike
    forecast = fitted(y).forecast_dist()
    assert abs(forecast.mean - wave(1000 + np.arange(24))).max() < 2
    assert np.ptp(forecast.interval(), axis=0).max() < 9


@pytest.mark.parametrize(("shift", "steps"), [(8, 48), (20, 48), (100, 3), (-1e6, 3)])
def test_it_follows_a_shift(shift, steps):
    y = daily(1000 + steps)
    y[1000:] += shift
    error = fitted(y).forecast_dist().mean - shift - wave(len(y) + np.arange(24))
    assert abs(error).mean() < max(3, 0.01 * abs(shift)) and abs(error).mean() < 0.35 * abs(shift)


@pytest.mark.parametrize(("period", "length"), [(24, 1), (168, 1), (48, 4)])
def test_a_peak_that_keeps_coming_is_no_spike(period, length):
    truth = 1 + 200.0 * (np.arange(period * 10 + 24) % period < length)
    y = truth + np.random.default_rng(0).normal(0, 0.1, len(truth))
    forecast = fitted(y[:-24]).forecast_dist()
    assert forecast.mean[0] > 100 and forecast.chance_outside(upper=100) > 0.7


def test_a_change_of_units_or_a_device_that_wakes_is_learned():
    for before in daily(1000) / 1000, np.zeros(1000):
        y = np.concatenate([before, daily(1500)[1000 % 24 :]])
        made = list(rolling(y, 1700, 23))
        assert score(made) < 1.2 and coverage(made, 0.95) > 0.85


def test_long_runs_of_zeros():
    assert fitted(np.zeros(20_000)).forecast_dist().interval()[1].max() < 1e-9
    rng, steps = np.random.default_rng(0), np.arange(4000)
    sun = np.maximum(np.sin(2 * np.pi * steps / 24), 0) * (steps % 24 < 12)
    made = list(
        rolling(sun * np.repeat(rng.uniform(50, 100, 167), 24)[:4000], 1500, 23, bounds=(0, 100))
    )
    assert np.mean([f.interval(0.8)[1][y == 0].mean() for f, y in made]) < 1
    by_day = [((f.interval(0.8)[0] <= y) & (y <= f.interval(0.8)[1]))[y > 0] for f, y in made]
    assert 0.72 < np.concatenate(by_day).mean() < 0.88
    for forecast, _ in made[:5]:
        for values in forecast.sample(200, 0), *forecast.interval(1 - 1e-9), forecast.mean:
            assert values.min() >= 0 and values.max() <= 100


def test_rare_bursts_count_in_the_total():
    rng = np.random.default_rng(0)
    y = rng.exponential(5, 8000) * (rng.random(8000) < 0.05)
    made = list(rolling(y, 3000, 50, bounds=(0, None)))
    assert np.mean([f.total().mean for f, _ in made]) == pytest.approx(6, rel=0.35)
    assert coverage(made, 0.95) > 0.93


@pytest.mark.parametrize("rows", [1, 2, 4, 8, 16, 24, 36, 60, 120])
def test_a_short_history_gives_wide_honest_intervals(rows):
    streams = [daily(200, seed)[seed:] for seed in range(24)]
    made = [(fitted(y[:rows]).forecast_dist(), y[rows : rows + 24]) for y in streams]
    assert coverage(made, 0.95) > 0.88 and coverage(made, 0.8) > 0.7
    assert all(np.isfinite(forecast.interval()).all() for forecast, _ in made)


def test_a_horizon_of_many_seasons_and_one_of_a_day_in_minutes():
    assert (
        abs(fitted(daily(6000), horizon=1440).forecast_dist().mean - wave(range(1440))).mean() < 0.7
    )
    truth = 10 * np.sin(2 * np.pi * np.arange(1440 * 9) / 1440)
    y = (truth + np.random.default_rng(0).normal(size=len(truth)))[:-1440]
    model = fitted(y, every="1m", horizon="1d")
    assert abs(model.forecast_dist().mean - truth[-1440:]).mean() < 0.6
    assert len(pickle.dumps(model)) < 10e6


def test_features_known_ahead():
    rng = np.random.default_rng(0)
    X = np.column_stack([1e5 + 100 * rng.normal(size=3000), rng.normal(size=3000)])
    y = daily(3000) + 0.05 * X[:, 0]
    made = list(rolling(y, 1500, 23, X=X))
    assert score(made) < 1.15 * score(list(rolling(daily(3000), 1500, 23)))
    assert 0.72 < coverage(made, 0.8) < 0.88
    same(fitted(y, X).forecast_dist(), fitted(y).forecast_dist())  # unless they are not given


def test_a_bent_effect_and_a_category_that_comes_late():
    rng, model = np.random.default_rng(0), Forecaster()
    for k, y in enumerate(daily(3000)):
        heat, kind = rng.uniform(0, 30), rng.choice(["a", "b", "c"][: 2 + (k > 1000)])
        model.learn_one(y + abs(heat - 15) + 8 * (kind == "c"), {"heat": heat, kind: 1})
    xs = [{"heat": heat, kind: 1} for heat in range(0, 30, 4) for kind in "abc"]
    truth = wave(range(24)) + [abs(x["heat"] - 15) + 8 * ("c" in x) for x in xs]
    assert abs(model.forecast(24, xs) - truth).max() < 1.5
    with pytest.raises(ValueError, match="'heat' is missing for step 1"):
        model.forecast(1, [{"a": 1}])
    with pytest.raises(ValueError, match="for 24 steps, but 3"):
        model.forecast(3, xs)


def test_weather_and_working_days_help_to_forecast_grid_demand(data):
    frame = pd.read_csv(data / "streams/victoria_demand.csv")
    y, X = frame["Demand"].to_numpy(), frame[["Temperature", "WorkDay"]].to_numpy()
    plain, helped = (score(rolling(y, 8760, 143, 48, x, every="30m")) for x in (None, X))
    assert helped < 0.85 * plain


@pytest.mark.parametrize("rows", [0, 3, 500])
def test_it_goes_on_from_a_file_or_a_pickle(rows, tmp_path):
    y, t = daily(700), hours(700, "2024-10-10", tz="Europe/Paris").tz_localize(None)
    X = np.random.default_rng(0).normal(size=(700, 1))
    settings = {
        "horizon": timedelta(hours=12),
        "tz": ZoneInfo("Europe/Paris"),
        "bounds": (45, None),
    }
    model = fitted(y[:rows], X[:rows], t[:rows], **settings)
    model.save(tmp_path / "state")
    whole = fitted(y, X, t, **settings).forecast_dist(xs=X[:12])
    copies = streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model))
    for twin in *copies, model.clone(include_attributes=True):
        twin.learn_many(y[rows:], X[rows:], t[rows:])
        same(twin.forecast_dist(xs=X[:12]), whole)
        assert twin.clone()._stream.series.config == model._stream.series.config
    same(pickle.loads(pickle.dumps(whole)), whole)


def test_memory_is_constant():
    short, long = (len(pickle.dumps(fitted(daily(rows)))) for rows in (5000, 30_000))
    assert long - short < 10


def test_it_is_a_river_forecaster():
    assert isinstance(Forecaster(), time_series.base.Forecaster)
    checks.check_estimator(Forecaster())
    rival = time_series.HoltWinters(alpha=0.3)
    ours, theirs = (
        np.mean(evaluate.evaluate(datasets.WaterFlow(), model, metrics.MAE(), 12).get())
        for model in (Forecaster(12), rival)
    )
    assert ours < theirs
    assert Forecaster().forecast(2) == [0, 0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"horizon": 0}, "horizon must be a count"),
        ({"horizon": 2.5}, "horizon must be a count"),
        ({"horizon": "soon"}, "horizon must be a count"),
        ({"horizon": 10_081}, "10,080"),
        ({"horizon": "30d", "every": "1m"}, "43,200 steps of 1m; the most is 10,080"),
        ({"horizon": "30m", "every": "1h"}, "shorter than one step of 1h"),
        ({"every": "-1h"}, "every takes a time"),
        ({"seasons": 1}, "two steps"),
        ({"seasons": "1d", "every": "1d"}, "two steps of 1d"),
        ({"seasons": range(2, 20)}, "at most 12"),
        ({"tz": "Mars/Olympus"}, "tz takes a zone"),
        ({"tz": "../etc"}, "tz takes a zone"),
        ({"bounds": (1, 0)}, "bounds must be"),
        ({"bounds": 0}, "bounds must be"),
        ({"bounds": (np.nan, None)}, "bounds must be"),
    ],
)
def test_settings_that_make_no_sense(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Forecaster(**settings)


def test_settings_that_do_not_fit_the_readings():
    y, t = daily(100), hours(100)
    with pytest.raises(ValueError, match="is a time, 1d, but the readings have no times"):
        fitted(y, horizon="24h")
    with pytest.raises(ValueError, match="shorter than one step of 1h"):
        fitted(y, t=t, horizon="5m")
    with pytest.raises(ValueError, match="every is 1m, but the readings lie much further apart"):
        fitted(y, t=t, every="1m").forecast_dist()
    with pytest.raises(ValueError, match="25 steps, but the model has learned only 24"):
        fitted(y).forecast(25)
    with pytest.raises(ValueError, match="no reading"):
        Forecaster().forecast_dist()
    with pytest.raises(ValueError, match="two different times"):
        fitted([1], t=[datetime(2024, 1, 1, tzinfo=UTC)]).forecast_dist()
    backwards = Forecaster()
    for value, time in zip(y, t[::-1], strict=True):
        backwards.learn_one(value, t=time)
    with pytest.raises(ValueError, match="put them in order"):
        backwards.forecast_dist()


def test_a_bad_value_is_named_and_changes_nothing():
    model = fitted(daily(100))
    before = model.forecast_dist()
    for call, cause in [
        (lambda: model.learn_one(np.inf), "target y is inf"),
        (lambda: model.learn_one("3"), "not a real number"),
        (lambda: model.learn_one(1, {"a": "7"}), "feature 'a'"),
        (lambda: model.learn_one(1, t=5), "had no times"),
        (lambda: model.learn_one(1, dict.fromkeys(range(33), 1)), "at most 32 features"),
        (lambda: model.learn_many([1, 2, np.inf]), "row 2"),
        (lambda: model.learn_many([1, 2], [[1]]), "X has 1 rows"),
        (lambda: model.forecast_dist().quantile(2), "between 0 and 1"),
        (lambda: model.forecast_dist().chance_outside(2, 1), "above upper"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()
    same(model.forecast_dist(), before)


@pytest.mark.parametrize("seed", range(20))
def test_any_readings_give_finite_ordered_quantiles(seed):
    rng, n = np.random.default_rng(seed), 600
    sizes = rng.choice([0, 1e-300, 1e-9, 1, 1e9, 1e150], size=(3, 12)).repeat(n // 12, axis=1)
    y, *X = sizes * rng.uniform(-1, 1, (3, n)) * (rng.random((3, n)) < rng.random())
    y[rng.random(n) < 0.1] = np.nan
    t = np.cumsum(rng.choice([0, 1, 1, 1, 1, 2, 50, -40, 1e7], n))
    seasons = [(), (2,), (7.5, 30), (24, 168), (5000, 1e6)][seed % 5]
    model = Forecaster(int(rng.integers(1, 60)), every=1, seasons=seasons)
    for k in range(n):
        model.learn_one(y[k], {0: X[0][k], 1: X[1][k]}, t[k])
        if k % 50 == 49:
            model = pickle.loads(pickle.dumps(model))
            forecast = model.forecast_dist(1, [{0: X[0][k], 1: 1.0}])
            quantiles = np.array([forecast.quantile(p) for p in (1e-6, 0.3, 0.5, 0.99)])
            assert np.isfinite([*quantiles[:, 0], forecast.total().quantile(0.9)]).all()
            assert (np.diff(quantiles, axis=0) >= 0).all()
