"""AdaptiveRegression through the faults of real sensors. The oracle is the noiseless truth."""

import numpy as np
import pytest

from streamblr import AdaptiveRegression
from tests.support.oracle import close, dicts

SLOPES = np.array([1.0, -2.0, 0.5, 3.0])
seeds = pytest.mark.parametrize("seed", range(5))


def sensor(rows, seed=0):
    """Features, the truth, and readings with unit noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    truth = 10 + x @ SLOPES
    return x, truth, truth + rng.normal(size=rows)


def forecast(x, y, t=None):
    forecasts = AdaptiveRegression().predict_learn_many(x, y, t=t)
    assert np.isfinite(forecasts.mean).all() and np.isfinite(forecasts.variance[40:]).all()
    assert not np.isnan([forecasts.variance, *forecasts.interval()]).any()
    return forecasts


def error(forecasts, truth, start):
    found = np.sqrt(np.mean((forecasts.mean - truth)[start : start + 100] ** 2))
    print(f"error {found:.3f}")
    return found


def coverage(forecasts, y, start, level=0.95):
    lower, upper = forecasts.interval(level)
    return np.mean(((lower <= y) & (y <= upper))[start:])


@seeds
@pytest.mark.parametrize("size", [30, 1e3, 1e6])
@pytest.mark.parametrize("where", ["x", "y"])
def test_a_spike(seed, size, where):
    x, truth, y = sensor(1200, seed)
    (x[:, 1] if where == "x" else y)[1000] += size
    assert error(forecast(x, y), truth, 1001) < 0.6


@seeds
def test_tiny_units(seed):
    x, truth, y = sensor(1100, seed)
    scaled = forecast(x * 1e-9, y * 1e-6)
    assert error(scaled, truth * 1e-6, 1000) < 0.6e-6
    close(scaled.mean * 1e6, forecast(x, y).mean, 1e-6)


@seeds
def test_identical_features(seed):
    x, truth, y = sensor(20_100, seed)
    change = (x[:, 0] - x[:, 1]) * SLOPES[1]
    x[:, 1] = x[:, 0]
    assert error(forecast(x, y + change), truth + change, 20_000) < 0.6


@seeds
@pytest.mark.parametrize("frozen", ["both", "x", "y"])
def test_a_frozen_feed_comes_back(seed, frozen):
    x, truth, y = sensor(101_500, seed)
    if frozen != "y":
        x[1000:101_000] = x[999]
    if frozen != "x":
        y[1000:101_000] = y[999]
    forecasts = forecast(x, y)
    assert error(forecasts, truth, 101_300) < 0.6
    assert coverage(forecasts, y, 101_300) > 0.88


@seeds
@pytest.mark.parametrize("size", [10, 50, 1000, 1e9])
def test_a_lasting_jump(seed, size):
    x, truth, y = sensor(1400, seed)
    jump = size * (np.arange(1400) >= 1000)
    forecasts = forecast(x, y + jump)
    assert error(forecasts, truth + jump, 1200) < 1
    assert np.median(forecasts.std[1300:]) < 3


@seeds
@pytest.mark.parametrize("row", [0, 1, 3, 9, 20, 35])
@pytest.mark.parametrize("where", ["x", "y"])
def test_a_spike_among_the_first_rows(seed, row, where):
    x, truth, y = sensor(200, seed)
    (x[:, 1] if where == "x" else y)[row] += 1e6
    forecasts = forecast(x, y)
    assert error(forecasts, truth, 100) < 0.6
    assert np.median(forecasts.std[100:]) < 2


@seeds
def test_spikes_in_one_row_of_twenty(seed):
    x, truth, y = sensor(3000, seed)
    y[np.random.default_rng(seed + 9).random(3000) < 0.05] += 1e6
    assert np.sqrt(np.mean((forecast(x, y).mean - truth)[200:] ** 2)) < 0.6


@pytest.mark.parametrize("value", [0.0, 21.5])
def test_a_constant_target(value):
    x, truth, y = sensor(3000)
    y[:2000] = value
    y[700] = 1e6
    forecasts = forecast(x, y)
    assert (forecasts.mean[1:2000] == value).all()
    assert (forecasts.std[10:2000] < 1e-6).all() and (forecasts.std > 0).all()
    assert error(forecasts, truth, 2300) < 0.6


def test_a_quantised_target():
    truth = 20 + 2 * np.sin(np.arange(6000) / 300)
    y = np.round(2 * truth) / 2
    forecasts = forecast(np.empty((6000, 0)), y)
    assert np.abs(forecasts.mean - y)[200:].mean() < 0.02
    assert coverage(forecasts, y, 200) > 0.95
    assert forecasts.std[200:].min() > 1e-4 and forecasts.std[200:].max() < 2


def test_a_feature_that_first_moves_after_hours():
    x, truth, y = sensor(10_300)
    rain = np.r_[np.zeros(10_000), np.random.default_rng(1).exponential(1000, 300)]
    forecasts = forecast(np.c_[x, rain], y + rain / 200)
    assert abs(forecasts.mean[10_000] - truth[10_000]) < 1
    assert forecasts.std[10_000] > 1.5 * forecasts.std[9_999]
    assert error(forecasts, truth + rain / 200, 10_050) < 0.6


def test_a_new_name_mid_stream():
    x, _, y = sensor(1500)
    model = AdaptiveRegression()
    for i, row in enumerate(dicts(x)):
        extra = {"new": float(i % 3)} if i >= 1000 else {}
        model.learn_one(row | extra, y[i] + 4 * extra.get("new", 0))
    close(list(model.trust.coefficients.values()), [10, *SLOPES, 4], 0.03)


def test_a_gap_of_a_year_widens_one_forecast():
    x, truth, y = sensor(700)
    forecasts = forecast(x, y, t=60.0 * np.arange(700) + 365 * 86400 * (np.arange(700) >= 500))
    assert error(forecasts, truth, 500) < 0.6
    assert 2 < forecasts.std[500] < 20 and forecasts.std[501] < 1.5


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_follow_changing_noise(level):
    x, truth, y = sensor(20_000)
    y = truth + (y - truth) * np.repeat([1, 10, 0.1, 3], 5000)
    assert abs(coverage(forecast(x, y), y, 100, level) - level) < 0.025


def test_a_cycle_that_no_feature_shows():
    x, truth, y = sensor(6000)
    cycle = np.tile(np.random.default_rng(3).normal(0, 3, 24), 250)
    assert error(forecast(x, y + cycle), truth + cycle, 5900) < 0.6 * cycle.std()


def test_trust_shows_the_memory_and_the_noise():
    x, _, y = sensor(3000)
    steady, changing, walking = (AdaptiveRegression() for _ in range(3))
    assert steady.trust.noise_std == np.inf
    steady.learn_many(x, y)
    changing.learn_many(x, y + 10 * x[:, 0] * np.sin(np.arange(3000) / 30))
    walking.learn_many(x, np.cumsum(y - 10))
    assert steady.trust.memory > 5 * changing.trust.memory
    assert walking.trust.last_value > 0.7 > 0.2 > steady.trust.last_value
    close(steady.trust.noise_std, 1, 0.2)
    close(list(steady.trust.coefficients.values()), [10, *SLOPES], 0.02)


@pytest.mark.parametrize(("effect", "period", "length"), [(100, 10, 1), (50, 50, 1), (1e4, 300, 3)])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_rare_feature_with_a_large_effect(effect, period, length, noise):
    active = (np.arange(6000) % period >= period - length) * 1.0
    y = effect * active + noise * np.random.default_rng(0).normal(size=6000)
    misses = np.abs(forecast(active[:, None], y).mean - effect * active)[3 * period :]
    assert np.median(misses[active[3 * period :] > 0]) < 0.02 * effect
    assert np.median(misses) < 0.5


@pytest.mark.parametrize("features", [0, 1])
def test_an_on_off_target_settles_on_each_plateau(features):
    y = np.arange(20_000) // 500 % 2 * 2000.0
    forecasts = forecast(sensor(20_000)[0][:, :features], y)
    assert np.abs(forecasts.mean - y)[-350:].max() < 1
    assert coverage(forecasts, y, 500) > 0.94


def test_rare_events_give_a_constant_target_a_scale():
    y = (np.arange(2000) % 40 == 39) * 1.0
    assert forecast(np.empty((2000, 0)), y).std[200:].min() > 0.001
