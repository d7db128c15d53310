"""Faults that users of similar tools have met."""

import numpy as np
import pytest

from streamblr import BayesianLinearRegression as Model
from tests.support.oracle import Batch, close, learn, linear_data, state


def test_variance_is_not_deviation(solver):
    forecast = Model(beta=0.01, intercept=False, solver=solver).predict_dist_one({})
    assert (forecast.std, forecast.variance) == (10, 100)


def test_precision_is_not_variance(solver):
    one, many = (Model(100, 1, intercept=False, solver=solver) for _ in range(2))
    one.learn_one({0: 1}, 1)
    many.learn_many([[1]], [1])
    close([one.predict_one({0: 1}), many.predict_one({0: 1})], [1 / 101] * 2, 1e-14)


def test_an_empty_batch_changes_nothing(solver):
    model = learn(Model(solver=solver), *linear_data(9, 2))
    before = state(model)
    model.learn_many(np.empty((0, 5)), [])
    model.learn_many([], [])
    assert len(model.predict_learn_many(np.empty((0, 2)), [])) == 0
    assert model.predict_many(np.empty((0, 2))).shape == (0,)
    assert state(model) == before


def test_the_defaults_fit_a_line_through_two_points(solver):
    model = learn(Model(solver=solver), [[0], [1]], [0, 1])
    close([model.predict_one({0: 0.5}), model.predict_one({0: 2})], [0.5, 2], 1e-5)


def test_unix_time_works_as_a_feature(solver):
    k = np.arange(2000)
    x, y = 1.7e9 + k[:, None], 20 + 0.01 * k
    one, many = learn(Model(solver=solver), x, y), Model(solver=solver)
    many.learn_many(x, y)
    for model in one, many:
        close([model.predict_one({0: x[-1, 0]}), model.predict_many(x)[-1]], [39.99] * 2, 1e-8)


def test_rows_may_be_empty(solver):
    model = Model(solver=solver)
    for y in 1, 2, 6:
        model.learn_one({}, y)
    Batch(np.empty((3, 0)), np.array([1, 2, 6])).check(model)


def test_silence_does_not_wind_the_filter_up():
    model = Model(forgetting=0.99)
    silent = model.predict_learn_many(np.zeros((1_000_000, 1)), np.zeros(1_000_000))
    x = np.random.default_rng(0).normal(size=(2000, 1))
    after = model.predict_learn_many(x, 2 * x[:, 0])
    assert np.isfinite(silent.variance[10:]).all() and np.isfinite(after.variance).all()
    close(model.posterior.coefficients[0], 2, 1e-6)


@pytest.mark.parametrize(("forgetting", "rows"), [(0.8, 100_000), (0.99, 20_000)])
def test_forgetting_stays_finite_and_calibrated(forgetting, rows):
    x, y = linear_data(rows, 2)
    forecasts = Model(forgetting=forgetting).predict_learn_many(x, y)
    lower, upper = forecasts.interval()
    assert np.isfinite(forecasts.variance[20:]).all()
    assert 0.93 < np.mean((lower <= y) & (y <= upper)) < 0.97
