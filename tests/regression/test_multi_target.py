"""Several targets, against least squares for each."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from river import checks
from scipy import stats

import streamblr
from streamblr import BayesianLinearRegression, MultiTargetRegression
from tests.support.oracle import close, dicts, state, with_ones

MIXING = np.array([[1, 0.8, -0.5], [0, 0.6, 0.2], [0, 0, 30]])


def drawn(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    return x, 5 + x @ rng.normal(size=(4, 3)) + rng.normal(size=(rows, 3)) @ MIXING


def learned(x, y, **params):
    model = MultiTargetRegression(**params)
    for row, targets in zip(dicts(x), dicts(y), strict=True):
        model.learn_one(row, targets)
    return model


def test_rivers_checks():
    checks.check_estimator(MultiTargetRegression())


@pytest.mark.parametrize("missing", [0, 0.2])
def test_each_target_is_least_squares_on_its_own_rows(missing, engine):
    x, y = drawn()
    y[np.random.default_rng(1).random(y.shape) < missing] = np.nan
    model = learned(x, y)
    joint = model.predict_dist_one(dicts(x)[0])
    for k in range(3):
        fit = sm.OLS(y[:, k], with_ones(x), missing="drop").fit()
        close(model.posteriors[k].mean, fit.params, 1e-12)
        close(model.posteriors[k].std, fit.bse)
        close(joint[k].interval(), fit.get_prediction(with_ones(x[:1])).conf_int(obs=True)[0])
        close(model.predict_many(x)[:, k], fit.predict(with_ones(x)))


@pytest.mark.parametrize("forgetting", [1, 0.95])
def test_it_forecasts_as_single_models_do_from_the_first_row(forgetting):
    model, single = (
        MultiTargetRegression(forgetting),
        BayesianLinearRegression(forgetting=forgetting),
    )
    for count, (row, targets) in enumerate(zip(*map(dicts, drawn(60)), strict=True)):
        row = row if count > 20 else dict(list(row.items())[:3])
        if count:
            ours, theirs = model.predict_dist_one(row)[2], single.predict_dist_one(row)
            np.testing.assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std], 1e-7)
        model.learn_one(row, targets), single.learn_one(row, targets[2])


def test_given_is_least_squares_with_the_known_targets_as_features():
    x, y = drawn()
    found = learned(x[1:], y[1:]).predict_dist_one(dicts(x)[0]).given({0: y[0, 0], 2: y[0, 2]})
    design = with_ones(np.c_[x, y[:, [0, 2]]])
    expected = sm.OLS(y[1:, 1], design[1:]).fit().get_prediction(design[:1])
    assert found.names == (1,)
    close(found[1].interval(), expected.conf_int(obs=True)[0])


def test_the_joint_distribution_is_calibrated():
    x, y = drawn(2100)
    model, distances = learned(x[:100], y[:100]), []
    for row, values in zip(dicts(x[100:]), y[100:], strict=True):
        joint = model.predict_dist_one(row)
        distances.append((error := values - joint.mean) @ np.linalg.solve(joint.covariance, error))
        model.learn_one(row, dict(enumerate(values)))
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > 0.01
    close(np.cov(joint.sample(50_000, seed=0).T), joint.covariance, 0.03)


def test_batches_files_and_pickles_go_on_alike(tmp_path, cli):
    x, y = drawn()
    y[::7, 1] = np.nan
    (model := MultiTargetRegression(0.99)).learn_many(x[:100], y[:100])
    model.save(tmp_path / "state")
    for copy in streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)):
        copy.learn_many(pd.DataFrame(x[100:]), pd.DataFrame(y[100:]))
        assert state(copy) == state(learned(x, y, forgetting=0.99))
    assert "2: exact model" in cli("inspect", tmp_path / "state").out


@pytest.mark.parametrize("y", [{0: 1.0, 1: np.inf}, {"new": "high"}, 3.0])
def test_a_wrong_target_changes_nothing(y):
    before = state(model := learned(*drawn(20)))
    with pytest.raises((TypeError, ValueError), match="target"):
        model.learn_one({"fresh": 1.0}, y)
    assert state(model) == before
