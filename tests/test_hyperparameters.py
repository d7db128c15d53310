import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge

from streamblr import AdaptiveRegression, Prior
from streamblr import BayesianLinearRegression as Model
from streamblr.hyperparameters import empirical_bayes, gibbs, variational
from tests.support.oracle import Batch, close, learn, linear_data, state

METHODS = [empirical_bayes, variational, lambda model: gibbs(model, 300, seed=0)]


@pytest.mark.parametrize(("rows", "intercept"), [(40, False), (3000, True)])
@pytest.mark.parametrize("start", [{}, {"alpha": 50.0, "beta": 0.1}])
def test_empirical_bayes_agrees_with_bayesian_ridge(solver, rows, intercept, start):
    x, y = linear_data(rows, 6)
    y -= 3 * (not intercept)
    ridge = BayesianRidge(tol=1e-12, max_iter=5000, fit_intercept=intercept).fit(x, y)
    tuned = empirical_bayes(learn(Model(**start, intercept=intercept, solver=solver), x, y))
    print(tuned.alpha / ridge.lambda_ - 1, tuned.beta / ridge.alpha_ - 1)
    close([tuned.alpha / ridge.lambda_, tuned.beta / ridge.alpha_], [1, 1], 1e-3)
    close(tuned.predict_one(dict(enumerate(x[0]))), ridge.predict(x[:1])[0], 1e-3)


def test_empirical_bayes_maximises_the_evidence():
    x, y = linear_data(20, 4)
    tuned = empirical_bayes(learn(Model(), x, y))
    for a, b in (1.01, 1), (0.99, 1), (1, 1.01), (1, 0.99):
        nearby = learn(Model(tuned.alpha * a, tuned.beta * b), x, y)
        assert nearby.posterior.log_evidence < tuned.model.posterior.log_evidence


@pytest.mark.parametrize("method", METHODS)
def test_streaming_carries_on_with_the_tuned_values(solver, method):
    x, y = linear_data(80, 4)
    model = learn(Model(alpha=5.0, solver=solver), x[:40], y[:40])
    before = state(model)
    tuned = learn(method(model).model, x[40:], y[40:])
    Batch(x, y, None, tuned.alpha, tuned.beta).check(tuned)
    assert state(model) == before


@pytest.fixture(scope="module")
def integrated():
    """A small problem, and its posterior on a grid over log alpha and log beta."""
    x, y = linear_data(15, 3, noise=0.7)
    y -= 3
    logs = np.linspace(-6, 4, 70)
    alphas, betas = (grid.ravel() for grid in np.meshgrid(np.exp(logs), np.exp(logs)))
    joint = [
        stats.multivariate_normal.pdf(y, cov=x @ x.T / a + np.eye(15) / b)
        for a, b in zip(alphas, betas, strict=True)
    ]
    joint *= stats.gamma.pdf(alphas, 2) * stats.gamma.pdf(betas, 2) * alphas * betas
    return x, y, alphas, betas, joint / joint.sum(), np.log(joint.sum() * (logs[1] - logs[0]) ** 2)


def test_gibbs_agrees_with_numerical_integration(integrated):
    x, y, alphas, betas, weights, _ = integrated
    draws = gibbs(learn(Model(intercept=False), x, y), 20_000, 0, (2, 1), (2, 1))
    for found, grid in (draws.alpha, alphas), (draws.beta, betas):
        print(found.mean() / (weights @ grid))
        close(found.mean(), weights @ grid, 0.02)
        close(np.mean(found**2), weights @ grid**2, 0.04)
    fits = [Batch(x, y, None, a, b, False) for a, b in zip(alphas, betas, strict=True)]
    means, inflations = np.transpose([fit.predict([1, 2, -1]) for fit in fits])
    variance = weights @ (inflations / betas + means**2) - (weights @ means) ** 2
    forecast = draws.predict_dist_one({0: 1, 1: 2, 2: -1})
    close(forecast.mean, weights @ means, 0.01)
    close(forecast.variance, variance, 0.02)


def test_the_variational_bound_rises_to_just_under_the_evidence(integrated):
    x, y, _, betas, weights, log_evidence = integrated
    fit = variational(learn(Model(intercept=False), x, y), (2, 1), (2, 1))
    assert len(fit.lower_bounds) > 3 and np.diff(fit.lower_bounds).min() > -1e-12
    assert log_evidence - 0.5 < fit.lower_bounds[-1] < log_evidence
    close(fit.beta, weights @ betas, 0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ["noise", "wide", "exact", "constant", "still"])
def test_degenerate_data_gives_finite_results(method, case):
    x, y = linear_data(6 if case == "wide" else 60, 12, noise=case != "exact")
    y = {"noise": np.random.default_rng(8).normal(size=60), "constant": np.ones(60)}.get(case, y)
    result = method(learn(Model(), x * (case != "still"), y))
    forecast = result.predict_dist_one({0: 1.0})
    assert np.isfinite([*np.ravel([result.alpha, result.beta]), forecast.mean, forecast.std]).all()
    if getattr(result, "lower_bounds", None) is not None:
        assert np.diff(result.lower_bounds).min(initial=0) > -1e-9


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model(), "rows"),
        (Model(forgetting=0.9), "forgetting"),
        (Model(prior=Prior(["a"], [0], [[1]])), "prior"),
        (AdaptiveRegression(), "BayesianLinearRegression"),
    ],
)
def test_what_cannot_be_tuned_is_refused(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        empirical_bayes(model)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    x, y = linear_data(100, 2)
    a, b = (method(learn(Model(), x, y * unit)).predict_dist_one({0: 1}) for unit in (1, 1e-7))
    close([b.mean * 1e7, b.std * 1e7], [a.mean, a.std], 1e-4)


def test_a_huge_column_does_not_hide_the_others():
    x, y = linear_data(300, 1, noise=0.1)
    tuned = empirical_bayes(learn(Model(), np.c_[1.7e18 + 3.6e12 * np.arange(300), x], y))
    close(tuned.model.posterior.coefficients[1], Batch(x, y).mean[1], 0.01)
