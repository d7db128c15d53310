"""Forgetting, half-life, drift and the gate."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression as Model
from tests.support.oracle import Batch, close, dicts, learn, linear_data, state, with_ones


def check_weighted_fit(model, x, y, weights):
    oracle = Batch(x, y, weights, alpha=1e-9, beta=1.0)
    close(model.posterior.mean, oracle.mean, 1e-8)
    close(model.posterior.covariance, oracle.inverse, 1e-8)


@pytest.mark.parametrize("features", [1, 4, 30])
@pytest.mark.usefixtures("engine")
def test_forgetting_is_the_exponentially_weighted_fit(features):
    x, y = linear_data(500, features)
    model = learn(Model(1e-9, 1.0, forgetting=0.97), x, y)
    check_weighted_fit(model, x, y, 0.97 ** np.arange(500)[::-1])


def test_half_life_weights_rows_by_their_age():
    x, y = linear_data(300, 3)
    t = np.cumsum(np.random.default_rng(0).choice([0, 0.5, 1, 7, -2], 300))
    model = learn(Model(1e-9, 1.0, half_life=40), x, y, t=t)
    clock = np.maximum.accumulate(t)  # a late row counts as arriving now
    check_weighted_fit(model, x, y, 0.5 ** ((clock[-1] - clock) / 40))
    now, later = (model.predict_dist_one({0: 1}, t=clock[-1] + wait) for wait in (0, 40))
    close(later.model_variance, 2 * now.model_variance)


def test_half_life_takes_any_kind_of_time():
    x, y = linear_data(50, 2)
    seconds = 1.7e9 + np.arange(50) ** 2
    expected = state(learn(Model(half_life=600.0), x, y, t=seconds))
    aware = [datetime.fromtimestamp(second, UTC) for second in seconds]
    naive = [time.replace(tzinfo=None) for time in aware]
    stamps = np.array(naive, dtype="datetime64[ms]")
    for times in aware, naive, pd.Series(aware), stamps, stamps - np.datetime64(0, "us"):
        looped, batched = (Model(half_life=timedelta(minutes=10)) for _ in range(2))
        batched.learn_many(x, y, t=times)
        assert state(learn(looped, x, y, t=times)) == state(batched) == expected
    with pytest.raises(ValueError, match="time"):
        looped.learn_one({}, 1.0, t=pd.NaT)


def test_a_row_without_a_time_takes_one_unit_of_it():
    x, y = linear_data(60, 2)
    untimed, timed = learn(Model(half_life=9), x, y), learn(Model(half_life=9), x, y, t=range(60))
    close(untimed.posterior.covariance, timed.posterior.covariance, 1e-6)


def test_one_stamp_from_the_future_does_not_stop_the_forgetting():
    t = np.arange(400.0)
    t[50] = 4e9
    model = learn(Model(half_life=10), np.empty((400, 0)), np.repeat([0, 5], 200), t=t)
    close(model.predict_one({}), 5, 1e-4)


@pytest.mark.parametrize("robust", [False, True])
def test_a_gap_of_a_year(robust):
    x, y = linear_data(400, 3, noise=0.1)
    y[200:] += 5
    t = np.arange(400.0) + 365 * 86400 * (np.arange(400) >= 200)
    forecasts = Model(half_life=50, robust=robust).predict_learn_many(x, y, t=t)
    assert np.isfinite(forecasts.variance[20:]).all()
    close(forecasts.mean[200], y[200] - 5, 0.2)
    assert forecasts.std[200] > 5
    assert np.abs(forecasts.mean - y)[230:].max() < 0.5 and forecasts.std[230:].max() < 0.3


@pytest.mark.parametrize("intercept", [False, True])
def test_drift_is_a_kalman_filter(intercept):
    x, y = linear_data(200, 3)
    x += 5
    model = Model(0.5, 4.0, intercept, solver="sherman-morrison", drift=0.02)
    design = with_ones(x) if intercept else x
    mean, covariance = np.zeros(design.shape[1]), np.eye(design.shape[1]) / 0.5
    covariance[0, 0] += 1e9 * intercept
    for i, phi in enumerate(design):
        covariance = covariance + 0.02 / 4.0 * np.eye(len(phi))
        variance = phi @ covariance @ phi + 1 / 4.0
        forecast = model.predict_dist_one(dicts(x)[i])
        if i:
            close([forecast.mean, forecast.variance], [phi @ mean, variance], 1e-5)
        gain = covariance @ phi / variance
        mean, covariance = (
            mean + gain * (y[i] - phi @ mean),
            covariance - np.outer(gain, gain) * variance,
        )
        model.learn_one(dicts(x)[i], y[i])
    close(model.posterior.mean, mean, 1e-6)
    close(model.posterior.covariance, covariance, 1e-6)


@pytest.mark.parametrize("row", [0, 2, 12, 150])
@pytest.mark.parametrize("where", ["x", "y"])
def test_the_gate_ignores_a_spike(solver, row, where):
    x, y = linear_data(300, 3)
    clean = Batch(np.delete(x, row, 0), np.delete(y, row))
    (x[:, 0] if where == "x" else y)[row] += 1e6 if solver == "factored" else 1e3
    posterior = learn(Model(1e-3, robust=True, solver=solver), x, y).posterior
    close(posterior.mean, clean.mean, 0.01)
    close(posterior.noise_variance, clean.noise, 0.05)


def test_the_gate_leaves_clean_data_alone(solver):
    x, y = linear_data(2000, 3)
    close(learn(Model(robust=True, solver=solver), x, y).posterior.mean, Batch(x, y).mean, 2e-3)


def test_the_gate_opens_for_a_lasting_shift():
    x, y = linear_data(1000, 3)
    y[500:] += 1000
    forecasts = Model(robust=True, forgetting=0.95).predict_learn_many(x, y)
    assert np.std((forecasts.mean - y)[800:]) < 1.3


def test_the_gate_does_not_lock_on_a_quantised_sensor():
    y = np.repeat([20.0, 20.5, 20.0, 21.0], 300)
    forecasts = Model(robust=True, forgetting=0.9).predict_learn_many(np.empty((1200, 0)), y)
    close(forecasts.mean[[360, 660, 960]], [20.5, 20, 21], 1e-3)


def test_the_gate_ignores_a_spike_straight_after_a_gap():
    x, y = linear_data(260, 2)
    y[200] = 1e6
    t = np.arange(260.0) + 500 * (np.arange(260) >= 200)
    forecasts = Model(half_life=50, robust=True).predict_learn_many(x, y, t=t)
    assert np.abs(forecasts.mean - y)[230:].max() < 4 and forecasts.std[230:].max() < 2


def test_an_early_shift_that_looked_like_a_spike_is_learned_after_all():
    y = linear_data(16, 0)[1] + 1000 * (np.arange(16) >= 6)
    assert learn(Model(robust=True), np.empty((16, 0)), y).posterior.n == 16


@pytest.mark.parametrize("params", [{"robust": True}, {"forgetting": 0.9}])
def test_an_empty_model_converts_to_a_fresh_one(params):
    models = Model().clone(params, include_attributes=True), Model(**params)
    converted, fresh = (learn(model, *linear_data(6, 1)).posterior for model in models)
    close([converted.df, *converted.std], [fresh.df, *fresh.std])
