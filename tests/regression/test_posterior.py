"""Priors, draws, curves and kernels."""

import pickle

import numpy as np
import pytest
from rich.console import Console
from scipy import stats
from sklearn.linear_model import Ridge

from streamblr import BayesianLinearRegression as Model
from streamblr import Prior
from tests.support.oracle import Batch, close, dicts, learn, linear_data, with_ones

X, Y = linear_data(25, 3)
PROBES = np.random.default_rng(5).normal(size=(4, 3))


def test_the_mean_is_ridge_regression(solver):
    ridge = Ridge(alpha=3.0 / 0.5).fit(X, Y)
    close(
        learn(Model(3.0, 0.5, solver=solver), X, Y).posterior.mean, [ridge.intercept_, *ridge.coef_]
    )


@pytest.mark.parametrize("beta", [None, 4.0])
@pytest.mark.parametrize("names", [[2, 0], [2, "intercept"]])
def test_a_correlated_prior_gives_the_batch_formula(solver, beta, names):
    mean, covariance = np.array([1.0, -2.0]), np.array([[0.5, 0.3], [0.3, 0.4]])
    model = Model(0.7, beta, prior=Prior(names, mean, covariance), solver=solver).clone()
    posterior = learn(model, X, Y).posterior
    columns = [0 if name == "intercept" else name + 1 for name in names]
    precision, centre = np.diag([0, 0.7, 0.7, 0.7]), np.zeros(4)
    precision[np.ix_(columns, columns)], centre[columns] = np.linalg.inv(covariance), mean
    design, weight = with_ones(X), beta or 1
    inverse = np.linalg.inv(precision + weight * design.T @ design)
    expected = inverse @ (precision @ centre + weight * design.T @ Y)
    residual = np.sum((Y - design @ expected) ** 2) + (expected - centre) @ precision @ (
        expected - centre
    )
    noise = 1 if beta else residual / (25 - ("intercept" not in names) - 2)
    order = [0 if name == "intercept" else name + 1 for name in posterior.names]
    close(posterior.mean, expected[order])
    close(posterior.covariance, noise * inverse[np.ix_(order, order)])
    if beta and "intercept" in names:
        spread = design @ np.linalg.inv(precision) @ design.T + np.eye(25) / beta
        close(posterior.log_evidence, stats.multivariate_normal.logpdf(Y, design @ centre, spread))


def test_the_evidence_under_a_flat_intercept_is_the_limit_of_a_wide_one(solver):
    spread = 1e7 + X @ X.T / 0.7 + np.eye(25) / 4
    expected = stats.multivariate_normal.logpdf(Y, cov=spread) + np.log(2 * np.pi * 1e7) / 2
    close(learn(Model(0.7, 4.0, solver=solver), X, Y).posterior.log_evidence, expected, 1e-6)
    assert learn(Model(forgetting=0.9), X, Y).posterior.log_evidence is None


def test_yesterdays_posterior_is_todays_prior(solver):
    yesterday = learn(Model(0.7, 4.0, solver=solver), X[:10], Y[:10]).posterior
    for prior in yesterday.as_prior(), Prior(yesterday.names, yesterday.mean, yesterday.covariance):
        today = learn(Model(0.7, 4.0, prior=prior, solver=solver), X[10:], Y[10:])
        Batch(X, Y, None, 0.7, 4.0).check(today)


def test_as_prior_keeps_its_digits_with_unix_time_and_learned_noise():
    x, y = 1.7e9 + np.arange(40.0)[:, None], linear_data(40, 1)[1]
    prior = learn(Model(), x[:20], y[:20]).posterior.as_prior()
    today = learn(Model(prior=pickle.loads(pickle.dumps(prior))), x[20:], y[20:])
    close(today.predict_one({0: x[-1, 0]}), np.polyval(np.polyfit(range(40), y, 1), 39), 1e-6)


@pytest.mark.parametrize(
    ("names", "mean", "covariance", "message"),
    [
        (["a", "b"], [0, 0], [[1, 2], [2, 1]], "not positive definite"),
        (["a", "b"], [0, 0], [[1, 0.5], [0, 1]], "symmetric"),
        (["a", "b"], [0, 0], np.eye(3), r"shape \(2, 2\)"),
        (["a", "b"], [0], np.eye(2), r"shape \(2,\)"),
        (["a", "a"], [0, 0], np.eye(2), "differ"),
        (["a"], [np.nan], [[1]], "finite"),
    ],
)
def test_a_bad_prior_is_explained(names, mean, covariance, message):
    with pytest.raises(ValueError, match=message):
        Prior(names, mean, covariance)


@pytest.mark.parametrize("beta", [None, 4.0])
def test_joint_predictions_bands_and_draws(solver, beta):
    posterior = learn(Model(0.7, beta, solver=solver), X, Y).posterior
    oracle, design, xs = Batch(X, Y, None, 0.7, beta), with_ones(PROBES), dicts(PROBES)
    mean, relative = design @ oracle.mean, design @ oracle.inverse @ design.T
    for noisy in False, True:
        shape = relative + noisy * np.eye(4)
        close(posterior.predict_joint(xs, noisy)[0], mean)
        close(posterior.predict_joint(xs, noisy)[1], oracle.noise * shape)
        scale = np.sqrt(oracle.squared_scale * np.diag(shape))
        close(
            posterior.band(xs, 0.8, noisy), [mean, *stats.t.interval(0.8, oracle.df, mean, scale)]
        )
        curves = posterior.sample_curves(xs, 100_000, seed=0, noisy=noisy)
        close(curves.mean(axis=0), mean, 0.01)
        close(np.cov(curves.T), oracle.noise * shape, 0.02)
    draws = posterior.sample(100_000, seed=0)
    close(draws.mean(axis=0), oracle.mean, 0.01)
    close(np.cov(draws.T), oracle.noise * oracle.inverse, 0.02)
    assert (posterior.sample(2, seed=1) == posterior.sample(2, seed=1)).all()


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 2.0}, {"beta": 4.0}, {"forgetting": 0.9}], ids=str
)
def test_single_draws_follow_the_posterior_of_their_own_row(options):
    """Few rows, so that Student's tails show; and one column is a copy."""
    x, y = linear_data(16, 9)
    model = learn(Model(**options), np.c_[x, x[:, 0]], y)
    posterior, rng = model.posterior, np.random.default_rng(0)
    model.learn_one({0: 1.0, "new": 1.0}, 1e6)
    draws = np.concatenate([posterior.sample(seed=rng) for _ in range(20_000)])
    lower, upper = posterior.interval(0.9)
    close(np.mean([draws < lower, draws > upper], axis=1), np.full((2, 11), 0.05), 0.2)
    row = dict(enumerate(np.linspace(1, 2, 9).tolist())) | {9: 1.0}
    _, low, high = posterior.band([row], 0.9)
    curve = draws @ [1, *row.values()]
    close(np.mean((low < curve) & (curve < high)), 0.9, 0.01)


def test_curves_are_sound_when_the_covariance_is_not():
    u = np.linspace(-1, 1, 50)
    x, y = (100 + u[:, None]) ** np.arange(1, 4), np.sin(u)
    posterior = learn(Model(1e-30, 100.0), x, y).posterior
    centred = Batch(u[:, None] ** np.arange(1, 4), y, None, 1e-30, 100.0)
    means, inflations = np.transpose([centred.predict(v ** np.arange(1, 4)) for v in u])
    curves = posterior.sample_curves(dicts(x), 20_000, seed=0)
    close(curves.mean(axis=0), means, 0.01)
    close(curves.var(axis=0), (inflations - 1) / 100, 0.05)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_kernel_weighted_sum_of_targets_is_the_prediction(solver, intercept):
    posterior = learn(Model(0.7, 4.0, intercept, solver=solver), X, Y).posterior
    oracle = Batch(X, Y, None, 0.7, 4.0, intercept)
    kernel = posterior.equivalent_kernel(dicts(PROBES), dicts(X))
    close(kernel @ Y, [oracle.predict(row)[0] for row in PROBES])


def test_curves_can_be_drawn_from_the_prior_alone():
    posterior = Model(4.0, 1.0, intercept=False).posterior
    close(posterior.sample_curves([{"x": 3.0}], 50_000, seed=0).std(), 1.5, 0.02)
    with pytest.raises(ValueError, match="improper"):
        Model().posterior.sample()


def test_a_posterior_is_an_immutable_snapshot():
    model = learn(Model(), X, Y)
    posterior = model.posterior
    model.learn_one({0: 1, "new": 1}, 100)
    close(pickle.loads(pickle.dumps(posterior)).mean, Batch(X, Y, alpha=0).mean)
    with pytest.raises(ValueError, match="read-only"):
        posterior.mean[0] = 1
    with pytest.raises(AttributeError):
        posterior.mean = 1


def test_names_print_as_text():
    model = Model()
    model.learn_one({"[red]<b>\x1b[2J": 1.0}, 1.0)
    console = Console(width=100, color_system=None)
    with console.capture() as captured:
        console.print(model.posterior)
    assert r"[red]<b>\x1b[2J" in captured.get() and r"[red]<b>\x1b[2J" in repr(model.posterior)
    assert "[red]&lt;b&gt;" in model.posterior._repr_html_()
