"""The scikit-learn estimators."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamblr import sklearn as ours
from tests.support.oracle import close, linear_data, with_ones

X, Y = linear_data(400, 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    assert {result["status"] for result in check_estimator(getattr(ours, name)())} <= {
        "passed",
        "skipped",
    }


def test_sparse_rows_are_learned_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(ours, "_DENSE_CELLS", 60)
    groups = np.arange(90)[:, None] % 3
    pipeline = make_pipeline(OneHotEncoder(), ours.BayesianRegressor()).fit(
        groups, groups[:, 0] ** 2
    )
    close(pipeline.predict(groups), groups[:, 0] ** 2)


def test_new_parameters_are_honoured_or_refused():
    regressor = ours.BayesianRegressor(alpha=1).fit(X[:200], Y[:200])
    regressor.set_params(alpha=100).partial_fit(X[200:], Y[200:])
    close(regressor.coef_, Ridge(100).fit(X, Y).coef_)
    with pytest.raises(ValueError, match="intercept"):
        regressor.set_params(fit_intercept=False).partial_fit(X, Y)


def test_the_classifier_is_logistic_regression():
    labels = np.where(Y > 3, "worn", "ok")
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-9)).fit(X, labels)
    classifier = ours.BayesianClassifier().fit(X, labels)
    away = classifier.coef_ - theirs[-1].coef_ / X.std(axis=0)
    assert np.abs(away / classifier.posterior_.std[1:]).max() < 0.5
    close(classifier.predict_proba(X), theirs.predict_proba(X), 0.03)
    assert classifier.partial_fit(X[:1], ["new"]).classes_.tolist() == ["new", "ok", "worn"]


def test_a_fit_to_sorted_counts_is_statsmodels():
    counts = np.random.default_rng(0).poisson(np.exp(Y))
    order, fit = (
        counts.argsort(),
        sm.GLM(counts, with_ones(X), sm.families.Poisson()).fit(scale="X2"),
    )
    posterior = ours.BayesianPoissonRegressor().fit(X[order], counts[order]).posterior_
    assert np.abs((posterior.mean - fit.params) / fit.bse).max() < 0.2
    np.testing.assert_allclose(posterior.std, fit.bse, rtol=0.05)


def test_several_targets_are_linear_regressions():
    targets = np.c_[Y, Y**2]
    regressor = ours.MultiTargetRegressor().fit(X[:9], targets[:9]).partial_fit(X[9:], targets[9:])
    close(regressor.coef_, LinearRegression().fit(X, targets).coef_)
