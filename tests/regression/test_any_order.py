"""The logistic and Poisson models give statsmodels' batch fit, however their rows come."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

from streamblr import BayesianLogisticRegression as Logistic
from streamblr import BayesianPoissonRegression as Poisson
from streamblr.sklearn import BayesianClassifier, BayesianPoissonRegressor
from tests.support.oracle import dicts

both = pytest.mark.parametrize("kind", [Logistic, Poisson])
ORDERS = {
    "shuffled": lambda x, y: np.arange(len(y)),
    "by target": lambda x, y: np.argsort(y, kind="stable"),
    "by target, falling": lambda x, y: np.argsort(-y, kind="stable"),
    "by a feature": lambda x, y: np.argsort(x[:, 0]),
    "by both": lambda x, y: np.lexsort([x[:, 0], y]),
}


def problem(kind, seed, rows=3000, features=None):
    """Correlated features in any units, some of them skewed, flags or coarse, so that rows repeat.
    One problem in three has weights."""
    rng = np.random.default_rng(seed)
    count = features or rng.integers(1, 10)
    z = 0.8 * rng.normal(size=(rows, count)) + 0.6 * rng.normal(size=(rows, 1))
    shapes = [lambda v: v, lambda v: np.exp(v / 2), lambda v: 2.0 * (v > 0.8), np.round]
    for k in range(count):
        z[:, k] = shapes[rng.integers(4)](z[:, k])
    predictor = (z - z.mean(axis=0)) @ rng.normal(size=count) / np.sqrt(count)
    weights = rng.integers(1, 20, rows).astype(float) if seed % 3 == 2 else np.ones(rows)
    if kind is Logistic:
        y = rng.random(rows) < special.expit(rng.uniform(-3.5, 1) + 1.5 * predictor)
    else:
        spread = rng.gamma(3, 1 / 3, rows) if seed % 2 else 1
        y = rng.poisson(np.exp(rng.uniform(-1, 6) + 0.5 * predictor) * spread)
    x = z * 10.0 ** rng.integers(-3, 4, count) + rng.choice([0, 1000], count)
    return x, y.astype(float), weights


def batch_fit(kind, x, y, weights=None):
    """The coefficients and their standard errors. Counts may vary more than Poisson's."""
    centres, scales = x.mean(axis=0), x.std(axis=0)
    family = sm.families.Binomial() if kind is Logistic else sm.families.Poisson()
    fit = sm.GLM(y, sm.add_constant((x - centres) / scales), family, freq_weights=weights).fit()
    dispersion = 1 if kind is Logistic else max(fit.pearson_chi2 / fit.df_resid, 1)
    to_raw = np.diag(np.r_[1, 1 / scales])
    to_raw[0, 1:] = -centres / scales
    variances = dispersion * np.diag(to_raw @ fit.cov_params() @ to_raw.T)
    return to_raw @ fit.params, np.sqrt(variances)


def by_rows(kind, x, y, weights):
    model = kind()
    for row, target, weight in zip(dicts(x), y.tolist(), weights.tolist(), strict=True):
        model.learn_one(row, target, weight)
    return model


def at_once(kind, x, y, weights):
    model = kind()
    model.learn_many(x, y, weights)
    return model


def by_partial_fit(kind, x, y, weights):
    wrapper = BayesianClassifier() if kind is Logistic else BayesianPoissonRegressor()
    classes = {"classes": [0, 1]} if kind is Logistic else {}
    for rows in np.array_split(np.arange(len(y)), 12):
        wrapper.partial_fit(x[rows], y[rows], sample_weight=weights[rows], **classes)
    return wrapper.model_


def agrees(model, means, errors):
    posterior = model.posterior
    assert np.abs((posterior.mean - means) / errors).max() < 0.5
    np.testing.assert_allclose(posterior.std, errors, rtol=0.2)


@both
@pytest.mark.parametrize("way", [by_rows, at_once, by_partial_fit])
@pytest.mark.parametrize("seed", range(12))
def test_any_order_gives_the_batch_fit(kind, way, seed):
    x, y, weights = problem(kind, seed)
    expected = batch_fit(kind, x, y, weights)
    for order in ORDERS.values():
        rows = order(x, y)
        agrees(way(kind, x[rows], y[rows], weights[rows]), *expected)


@both
@pytest.mark.parametrize("rows", [300, 60_000])
def test_one_sorted_batch_of_any_size_gives_the_batch_fit(kind, rows, engine):
    x, y, weights = problem(kind, 1, rows, 3)
    order = np.argsort(y)
    agrees(at_once(kind, x[order], y[order], weights), *batch_fit(kind, x, y))


@both
def test_a_long_sorted_stream_is_never_confidently_wrong(kind):
    x, y, _ = problem(kind, 3, 200_000, 4)
    order, model = np.argsort(y, kind="stable"), kind()
    model.predict_learn_many(x[order], y[order])
    means, _ = batch_fit(kind, x, y)
    lower, upper = model.posterior.interval()
    assert ((lower < means) & (means < upper)).all()
    ours, theirs = (np.c_[np.ones(len(x)), x] @ found for found in (model.posterior.mean, means))
    assert np.abs(special.expit(ours) - special.expit(theirs)).mean() < 0.02
    assert len(pickle.dumps(model)) < 1e6


@both
def test_a_long_shuffled_stream_loses_nothing_to_its_sample(kind):
    x, y, _ = problem(kind, 4, 200_000, 4)
    (model := kind()).predict_learn_many(x, y)
    means, errors = batch_fit(kind, x, y)
    assert np.abs((model.posterior.mean - means) / errors).max() < 0.3
    np.testing.assert_allclose(model.posterior.std, errors, rtol=0.1)


def test_repeats_take_no_room_so_a_long_sorted_stream_of_them_is_exact():
    x, y, _ = problem(Logistic, 0, 100_000, 3)
    x = (x > np.median(x, axis=0)) * 1.0
    order, model = np.argsort(y), Logistic()
    model.predict_learn_many(x[order], y[order])
    agrees(model, *batch_fit(Logistic, x, y))


@pytest.mark.parametrize("way", [by_rows, at_once])
@pytest.mark.parametrize("scale", [1, 1e3])
def test_an_ab_test_may_come_as_counts_or_as_shares(way, scale):
    arms, counts = np.array([[0.0], [0], [1], [1]]), scale * np.array([200, 9800, 260, 9740])
    trials = np.full(2, 10_000.0 * scale)
    slope, error = np.log(260 / 9740 / (200 / 9800)), np.sqrt((1 / counts).sum())
    for model in (
        way(Logistic, arms, np.array([1.0, 0, 1, 0]), counts),
        way(Logistic, arms[::2], np.array([0.02, 0.026]), trials),
    ):
        assert model.predict_proba_many(arms[::2])[:, 1] == pytest.approx([0.02, 0.026], rel=0.02)
        assert model.posterior.mean[1] == pytest.approx(slope, abs=0.2 * error)
        assert model.posterior.std[1] == pytest.approx(error, rel=0.05)


def test_real_data_in_its_own_order():
    fair = sm.datasets.fair.load_pandas()
    x, y = fair.exog.to_numpy(), (fair.endog > 0).to_numpy(float)
    for way in by_rows, at_once:
        agrees(way(Logistic, x, y, np.ones(len(y))), *batch_fit(Logistic, x, y))


@pytest.mark.parametrize("level", [3e4, 3e6, 3e9])
@pytest.mark.parametrize("shape", [30, 400, 2500])
def test_huge_counts_get_the_right_intervals(level, shape):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"x": rng.normal(size=1500)})
    y = rng.poisson(level * np.exp(0.3 * x["x"]) * rng.gamma(shape, 1 / shape, 1500))
    forecasts = at_once(Poisson, x[:700], y[:700], None).predict_many(x[700:], with_dist=True)
    lower, upper = forecasts.interval(0.9)
    assert 0.86 < ((lower <= y[700:]) & (y[700:] <= upper)).mean() < 0.94
    assert ((upper - lower) / forecasts.std).max() < 3.4


@both
@pytest.mark.parametrize("way", [by_rows, at_once])
@pytest.mark.parametrize("design", ["twins", "a cubic", "years"])
def test_nearly_collinear_features_get_their_large_slopes(kind, way, design):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1.5, 1.5, (2, 3000))
    x, predictor = {
        "twins": (np.c_[a, a + 0.02 * b], 0.8 * a - 0.5 * b),
        "a cubic": ((50 + 20 * a[:, None]) ** [1, 2, 3], 0.5 * a**3 - a),
        "years": ((2005 + 10 * a[:, None]) ** [1, 2], 1 - a**2),
    }[design]
    y = (
        rng.random(3000) < special.expit(predictor)
        if kind is Logistic
        else rng.poisson(np.exp(predictor))
    )
    agrees(way(kind, x, 1.0 * y, np.ones(3000)), *batch_fit(kind, x, 1.0 * y))


@pytest.mark.parametrize("seed", range(20))
def test_a_large_early_count_does_not_derail_the_fit(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[np.eye(25)[rng.integers(25, size=1500), 1:], rng.normal(size=1500)]
    x[8, -1] = 4
    y = rng.poisson(np.exp(0.7 + x @ np.r_[rng.normal(0, 0.7, 24), 1])).astype(float)
    means, errors = batch_fit(Poisson, x, y)
    assert abs(by_rows(Poisson, x, y, np.ones(1500)).posterior.mean[-1] - means[-1]) < errors[-1]
