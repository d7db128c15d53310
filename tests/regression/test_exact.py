"""The exact model against the batch formula."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from streamblr import BayesianLinearRegression as Model
from tests.support.oracle import (
    Batch,
    close,
    default_alpha,
    dicts,
    learn,
    linear_data,
    state,
    with_ones,
)


@pytest.mark.parametrize("solver", ["factored", "sherman-morrison"])
@given(
    seed=st.integers(0, 2**32),
    features=st.integers(1, 20),
    alpha=st.sampled_from([1e-6, 0.1, 10]),
    beta=st.sampled_from([None, 0.5, 25]),
    intercept=st.booleans(),
)
def test_any_stream_gives_the_batch_posterior(solver, seed, features, alpha, beta, intercept):
    rng = np.random.default_rng(seed)
    x, y = linear_data(60 + 5 * features, features, seed)
    present = (rng.random(x.shape) < 0.7) & (np.c_[: len(x)] >= rng.integers(0, 30, features))
    w = rng.choice([0, 0.5, 1, 1, 1, 3], len(y))
    model = Model(alpha, beta, intercept, solver=solver)
    for i in range(len(y)):
        row = {int(j): x[i, j] for j in rng.permutation(features) if present[i, j]}
        if i % 3:
            model.predict_dist_one(row)
        model.learn_one(row, y[i], w[i])
    Batch(x * present, y, w, alpha, beta, intercept).check(model)
    assert model.posterior.n == w.sum()


@pytest.mark.parametrize("features", [0, 1, 6, 7, 8, 15, 16, 17, 70])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.usefixtures("engine")
def test_rows_and_batches_agree_at_every_width(solver, features, intercept):
    if not features and not intercept:
        intercept = True
    x, y = linear_data(333, features)
    w = np.random.default_rng(1).uniform(0, 3, len(y))
    oracle = Batch(x, y, w, 0.1, intercept=intercept)
    models = [Model(0.1, intercept=intercept, solver=solver) for _ in range(3)]
    learn(models[0], x, y, w=w)
    models[1].learn_many(x[:100], y[:100], w[:100])
    models[1].learn_many(np.asfortranarray(x[100:]), y[100:], w[100:])
    models[2].predict_learn_many(x, y, w)
    for model in models:
        oracle.check(model)
        close(model.predict_many(x), [oracle.predict(row)[0] for row in x])


def test_batches_may_lack_columns_and_bring_new_ones(solver):
    x, y = linear_data(300, 12)
    x[:100, 6:] = x[200:, :3] = 0
    frame, model = pd.DataFrame(x), Model(solver=solver)
    model.learn_many(frame.iloc[:100, :6], y[:100])
    model.learn_many(frame.iloc[100:200, ::-1], y[100:200])
    model.learn_many(frame.iloc[200:, 3:], y[200:])
    Batch(x, y, alpha=default_alpha(solver)).check(model)


def test_predict_learn_many_forecasts_each_row_before_learning_it(solver):
    x, y = linear_data(40, 3)
    forecasts = Model(default_alpha(solver), solver=solver).predict_learn_many(x, y)
    lower, upper = forecasts.interval(0.8)
    assert forecasts.variance[:4].tolist() == [np.inf] * 4
    assert (lower[0], upper[0]) == (-np.inf, np.inf)
    for i in range(17, 40):
        oracle = Batch(x[:i], y[:i], alpha=default_alpha(solver))
        mean, inflation = oracle.predict(x[i])
        expected = stats.t(oracle.df, mean, np.sqrt(oracle.squared_scale * inflation))
        close([forecasts.mean[i], forecasts.variance[i]], [mean, expected.var()], 1e-8)
        close([lower[i], upper[i]], expected.interval(0.8), 1e-8)


@pytest.mark.parametrize("beta", [None, 2.0])
@pytest.mark.parametrize("rows", [9, 30_000])
def test_the_predictive_is_students_t_or_gaussian(solver, beta, rows):
    x, y = linear_data(rows, 2)
    model, oracle = Model(0.3, beta, solver=solver), Batch(x, y, None, 0.3, beta)
    model.learn_many(x, y)
    mean, inflation = oracle.predict([0.5, -2])
    scale = np.sqrt(oracle.squared_scale * inflation)
    expected = stats.norm(mean, scale) if beta else stats.t(rows - 1, mean, scale)
    p = model.predict_one({0: 0.5, 1: -2}, with_dist=True)
    close([p.mu, p.sigma, p.std**2], [mean, expected.std(), p.model_variance + p.noise_variance])
    close(p.noise_variance, oracle.noise)
    close([*p.interval(0.9), p.quantile(0.01)], expected.ppf([0.05, 0.95, 0.01]))
    close([p.cdf(1.0), p.logpdf(1.0)], [expected.cdf(1.0), expected.logpdf(1.0)])
    assert stats.kstest(p.sample(4000, seed=0), expected.cdf).pvalue > 0.01
    assert p.sample(3, seed=1).tolist() == p.sample(3, seed=1).tolist()


def test_the_learned_noise_predictive_matches_numerical_integration():
    """Nothing conjugate is assumed: the noise variance is integrated out by quadrature."""
    x, y = linear_data(7, 2)
    model, probe = learn(Model(0.5, intercept=False), x, y), np.array([0.3, 1.0])

    def evidence(x, y):
        covariance = np.eye(len(y)) + x @ x.T / 0.5
        return integrate.quad(
            lambda s: stats.multivariate_normal.pdf(y, cov=np.exp(s) * covariance),
            *(-8, 15),
            epsabs=0,
        )[0]

    expected = np.log(evidence(np.vstack([x, probe]), np.r_[y, 2.0]) / evidence(x, y))
    close(model.predict_dist_one(dict(enumerate(probe))).logpdf(2.0), expected, 1e-7)
    close(model.posterior.log_evidence, np.log(evidence(x, y)), 1e-7)


def test_an_unbounded_forecast_is_infinite_and_never_nan(solver):
    model = Model(solver=solver)
    for step in range(5 if solver == "factored" else 4):
        p, posterior = model.predict_dist_one({"x": 1.5}), model.posterior
        assert p.variance == p.std == posterior.noise_variance == np.inf
        values = [p.mean, *p.interval(), p.cdf(0), p.logpdf(0), p.model_variance, p.quantile(0.5)]
        arrays = [posterior.std, posterior.covariance, posterior.precision, *posterior.interval()]
        assert not any(np.isnan(value).any() for value in values + arrays)
        model.learn_one({"x": step}, step**2)
    assert model.predict_dist_one({"x": 1.5}).variance < np.inf


def test_an_unknown_name_adds_its_prior_variance(solver):
    x, y = linear_data(30, 2)
    oracle = Batch(np.c_[x, np.zeros(30)], y, None, 2.0, 4.0)
    model = learn(Model(2.0, 4.0, solver=solver), x, y)
    expected = oracle.noise * oracle.predict([1, 2, 3])[1]
    close(model.predict_dist_one({0: 1, 1: 2, 2: 3}).variance, expected)
    close(model.predict_many([[1, 2, 3]], with_dist=True).variance, [expected])


NIST_DIGITS = {"Wampler4": 7.5, "Filip": 7, "Wampler5": 5.5}


def nist_sets(data):
    for name, case in json.loads((data / "nist/strd.json").read_text()).items():
        x = np.array(case["x"], dtype=float)
        x = x if case["degree"] is None else x ** np.arange(1, case["degree"] + 1)
        yield name, x, np.array(case["y"], float), case["intercept"], np.array(case["coef"], float)


@pytest.mark.parametrize("by_row", [True, False])
@pytest.mark.usefixtures("engine")
def test_nist_certified_coefficients(data, by_row):
    digits = {}
    for name, x, y, intercept, certified in nist_sets(data):
        model = Model(alpha=1e-40, intercept=intercept)
        learn(model, x, y) if by_row else model.learn_many(x, y)
        digits[name] = -np.log10(np.abs(model.posterior.mean / certified - 1).max() + 1e-16)
    print({name: round(float(found), 1) for name, found in digits.items()})
    assert len(digits) == 11
    assert not {name: found for name, found in digits.items() if found < NIST_DIGITS.get(name, 9)}


@pytest.mark.parametrize("by_row", [True, False])
def test_ill_conditioned_data_against_exact_arithmetic(by_row):
    t = np.linspace(1, 2, 120)
    x, y = t[:, None] ** np.arange(1, 7), np.sin(3 * t)
    model = Model(alpha=1e-40)
    learn(model, x, y) if by_row else model.learn_many(x, y)
    with mpmath.workdps(60):
        exact = mpmath.qr_solve(mpmath.matrix(with_ones(x).tolist()), mpmath.matrix(y.tolist()))[0]
    close(model.posterior.mean, [float(value) for value in exact], 1e-8)


def test_nearly_collinear_first_rows_leave_no_trace():
    x, y = linear_data(50, 3)
    x[:6, 1] = 3 * x[:6, 0]
    Batch(x, y, alpha=1e-40).check(learn(Model(alpha=1e-40), x, y))


def test_sherman_morrison_says_when_it_has_lost_its_digits():
    x = np.linspace(1, 2, 60)[:, None] ** np.arange(1, 9)
    model, before = Model(alpha=1e-40, solver="sherman-morrison"), None
    with pytest.raises(FloatingPointError, match="factored"):
        for row in dicts(x):
            before = state(model)
            model.learn_one(row, 1.0)
    assert state(model) == before
