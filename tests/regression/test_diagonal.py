"""The diagonal solver: its recursion written out, the exact posterior where that is diagonal too,
and river's SGD on wide, sparse rows."""

import pickle

import numpy as np
import pytest
from river import linear_model, optim

import streamblr
from streamblr import BayesianLinearRegression
from tests.support.oracle import close, dicts, learn, linear_data, state


def diagonal(**options):
    return BayesianLinearRegression(solver="diagonal", **{"max_features": 200_000} | options)


def sparse_rows(count, names, each=20, signal=1.0, zipf=False, units=1.0, seed=0):
    rng = np.random.default_rng(seed)
    slopes, odds = rng.normal(0, signal, names), 1 / np.arange(1, names + 1) ** zipf
    picks = rng.choice(names, (count, each), p=odds / odds.sum()).tolist()
    values = rng.normal(size=(count, each)).tolist()
    for picked, sizes, noise in zip(picks, values, rng.normal(size=count).tolist(), strict=True):
        x = dict(zip(picked, sizes, strict=True))
        y = 2 + sum(slopes[name] * value for name, value in x.items()) + noise
        yield {f"w{name}": value * units for name, value in x.items()}, float(y)


def test_each_row_is_an_exact_update_whose_correlations_are_dropped():
    x, y = linear_data(200, 6)
    x[np.random.default_rng(1).random(x.shape) < 0.5] = 0
    weights = np.random.default_rng(2).uniform(0.5, 2, 200)
    model = learn(
        diagonal(alpha=0.5, beta=2.0, intercept=False, weights="precision"), x, y, w=weights
    )
    mean, variances = np.zeros(6), np.full(6, 2.0)
    for row, target, weight in zip(x, y, weights, strict=True):
        covariance = np.linalg.inv(np.diag(1 / variances) + 2 * weight * np.outer(row, row))
        mean = covariance @ (mean / variances + 2 * weight * target * row)
        variances = np.diag(covariance)
    close(model.posterior.mean, mean)
    close(model.posterior.std**2, variances)
    forecast = model.predict_dist_one({1: 2.0, 4: -1.0, "unseen": 3.0})
    close(forecast.mean, 2 * mean[1] - mean[4])
    close(forecast.variance, 0.5 + 4 * variances[1] + variances[4] + 9 * 2.0)


@pytest.mark.parametrize("beta", [None, 2.0])
def test_with_one_name_a_row_it_is_exact(beta):
    options = {"alpha": 0.5, "beta": beta, "intercept": False}
    model, exact = diagonal(**options), BayesianLinearRegression(**options)
    for x, y in sparse_rows(300, 12, each=1):
        model.learn_one(x, y)
        exact.learn_one(x, y)
    ours, theirs = model.posterior, exact.posterior
    assert ours.names == theirs.names and (ours.n, ours.df) == (theirs.n, theirs.df)
    for name in "mean", "std", "covariance", "precision", "information", "noise_variance":
        close(getattr(ours, name), getattr(theirs, name))
    rows = [{"w3": 1.0, "w5": 2.0}, {"w5": -1.0, "new": 1.0}]
    for found, expected in zip(ours.predict_joint(rows), theirs.predict_joint(rows), strict=True):
        close(found, expected)
    close(ours.band(rows), theirs.band(rows))
    close(ours.interval(), theirs.interval())
    close(ours.as_prior().covariance, theirs.as_prior().covariance)
    close(ours.sample(20_000, 0).std(axis=0), theirs.std, 0.03)


@pytest.mark.parametrize("zipf", [False, True])
@pytest.mark.parametrize("signal", [0.1, 1, 10])
def test_on_wide_rows_it_beats_sgd_and_its_intervals_hold(signal, zipf):
    model = diagonal()
    peers = [linear_model.LinearRegression(optim.SGD(rate)) for rate in (0.002, 0.01, 0.02)]
    errors, covered = [], []
    for x, y in sparse_rows(12_000, 5000, signal=signal, zipf=zipf):
        forecast = model.predict_dist_one(x)
        lower, upper = forecast.interval()
        covered.append(lower <= y <= upper)
        errors.append([y - forecast.mean, *(y - peer.predict_one(x) for peer in peers)])
        for learner in model, *peers:
            learner.learn_one(x, y)
    ours, *theirs = np.square(errors).mean(axis=0)
    assert ours < min(theirs)
    for part in np.split(np.array(covered), 4):
        assert 0.9 <= part.mean() <= 0.98


def test_by_default_units_common_to_all_features_change_nothing():
    found = []
    for units in 1e-6, 1, 1e9:
        model = diagonal()
        for x, y in sparse_rows(500, 300, units=units):
            forecast = model.predict_dist_one(x)
            model.learn_one(x, y)
        found.append([forecast.mean, forecast.std])
    close(found, [found[1]] * 3, 1e-8)


def test_many_names_grow_save_and_pickle(tmp_path):
    model, rows = diagonal(), list(sparse_rows(3000, 100_000))
    for x, y in rows[:2500]:
        model.learn_one(x, y)
    model.save(tmp_path / "state")
    copies = [streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model))]
    for x, y in rows[2500:]:
        for each in model, *copies:
            each.learn_one(x, y)
    assert state(model) == state(copies[0]) == state(copies[1])
    posterior = model.posterior
    assert len(posterior.names) == 1 + len({name for x, _ in rows for name in x}) > 40_000
    assert posterior.sample(2, 0).shape == (2, len(posterior.names))
    close(
        posterior.band([rows[0][0]], noisy=True)[1][0],
        model.predict_dist_one(rows[0][0]).interval()[0],
    )
    with pytest.raises(ValueError, match="mean and std say everything"):
        _ = posterior.covariance


def test_batches_equal_rows():
    x, y = linear_data(1500, 30)
    x[np.random.default_rng(1).random(x.shape) < 0.8] = 0
    by_row, by_batch = diagonal(), diagonal()
    forecasts = by_batch.predict_learn_many(x, y, coefficients=True)
    for row, target, mean in zip(dicts(x), y, forecasts.mean, strict=True):
        assert by_row.predict_one(row) == pytest.approx(mean)
        by_row.learn_one(row, target)
    close(forecasts.coefficients[-1], by_row.posterior.mean)
    close(forecasts.coefficient_std[-1], by_row.posterior.std)


def test_a_refused_row_leaves_no_names():
    model = diagonal(max_features=4)
    model.learn_one({"a": 1.0}, 1.0)
    model.learn_one({"a": 2.0, "b": 1.0}, 3.0)
    before = state(model)
    with pytest.raises(ValueError, match="max_features=4"):
        model.learn_one(dict.fromkeys("cde", 1.0), 1.0)
    with pytest.raises(ValueError, match="too large"):
        model.learn_one({"c": 1e150}, 1e150, w=1e150)
    assert state(model) == before


def test_the_error_at_max_features_points_to_it():
    with pytest.raises(ValueError, match="solver='diagonal'"):
        BayesianLinearRegression(max_features=1).learn_one({"a": 1, "b": 1}, 1)


@pytest.mark.parametrize("option", [{"forgetting": 0.9}, {"window": 9}, {"robust": True}], ids=str)
def test_what_it_lacks_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"(?s)(?=.*diagonal).*{next(iter(option))}"):
        diagonal(**option)


def test_it_is_no_sum_over_rows():
    model = learn(diagonal(), *linear_data(20, 2))
    with pytest.raises(ValueError, match="keeps no sum over the rows"):
        model.merge(model)
    with pytest.raises(ValueError, match="cannot change solver"):
        model.clone({"solver": "factored"}, include_attributes=True)
    assert model.posterior.log_evidence is None


@pytest.mark.parametrize("alpha", [{}, {"alpha": 0.5}])
@pytest.mark.parametrize(("centre", "spread"), [(6, 1), (0.5, 0.3), (1e5, 300)])
def test_measurements_beside_categories_get_their_slopes(centre, spread, alpha):
    rng, model = np.random.default_rng(0), diagonal(**alpha)
    effects = rng.normal(size=500)
    for store, (a, b) in zip(rng.integers(500, size=8000), rng.normal(size=(8000, 2)), strict=True):
        row = {"price": centre + spread * a, "size": 20 + a + b, f"store{store}": 1}
        model.learn_one(row, 2.5 * a + row["size"] + effects[store] + rng.normal())
    posterior = model.posterior
    for name, slope in ("price", 2.5 / spread), ("size", 1):
        error = posterior.std[posterior.names.index(name)]
        assert abs(posterior.coefficients[name] - slope) < 3 * error < 0.1 * slope
    linear = sum(posterior.coefficients[name] * value for name, value in row.items())
    assert model.predict_one(row) == pytest.approx(posterior.coefficients["intercept"] + linear)
