"""Yes or no, and counts, against statsmodels, scikit-learn and scipy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from river import checks, datasets
from scipy import integrate, special, stats
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamblr
from streamblr import BayesianLogisticRegression as Logistic
from streamblr import BayesianPoissonRegression as Poisson
from tests.support.oracle import close, dicts, learn, state

both = pytest.mark.parametrize("kind", [Logistic, Poisson])


def drawn(kind, rows=3000, level=0.5, shape=None, seed=0):
    """The features have unlike units and offsets."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 3))
    predictor = level + z @ [0.6, -0.4, 0]
    extra = rng.gamma(shape, 1 / shape, rows) if shape else 1
    if kind is Logistic:
        y = rng.random(rows) < special.expit(predictor)
    else:
        y = rng.poisson(np.exp(predictor) * extra)
    return z * [1, 1e4, 1e-3] + [0, 1e6, 5], y.astype(float)


def log_loss(chances, y):
    return -np.log(np.where(y, chances, 1 - chances)).mean()


@both
def test_rivers_checks(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@pytest.mark.parametrize(
    ("kind", "family", "shape"),
    [(Logistic, "Binomial", None), (Poisson, "Poisson", None), (Poisson, "Poisson", 2)],
)
def test_the_table_is_statsmodels(kind, family, shape, engine):
    x, y = drawn(kind, shape=shape)
    glm = sm.GLM(y, sm.add_constant(x), getattr(sm.families, family)())
    fit = glm.fit(scale="X2" if shape else None)
    posterior = learn(kind(), x, y).posterior
    assert np.abs((posterior.mean - fit.params) / fit.bse).max() < 0.3
    np.testing.assert_allclose(posterior.std, fit.bse, rtol=0.1)
    assert "intercept" in str(posterior)


def test_a_chance_is_averaged_over_the_posterior():
    x, y = drawn(Logistic, 25)
    model, row = learn(Logistic(), x, y), dicts(x)[0] | {0: 3.0}
    mean, covariance = model.posterior.predict_joint([row])
    density = stats.norm(mean[0], covariance[0, 0] ** 0.5).pdf
    expected = integrate.quad(lambda eta: special.expit(eta) * density(eta), -40, 40)[0]
    chance = model.predict_proba_one(row)[True]
    assert chance == pytest.approx(expected, abs=1e-3)
    assert abs(chance - 0.5) < abs(special.expit(mean[0]) - 0.5) - 0.01
    assert model.predict_one(row) is bool(expected > 0.5)


@pytest.mark.parametrize("name", ["phishing", "cancer"])
def test_the_log_loss_is_that_of_a_scaled_refit(name):
    x, y = load_breast_cancer(return_X_y=True)
    if name == "phishing":
        rows = list(datasets.Phishing().take(600))
        x, y = pd.DataFrame([row for row, _ in rows]).to_numpy(), np.array([y for _, y in rows])
    refit, chances = make_pipeline(StandardScaler(), LogisticRegression()), [0.5] * 25
    for end in range(25, len(y), 25):
        chances.extend(refit.fit(x[:end], y[:end]).predict_proba(x[end : end + 25])[:, 1])
    ours = Logistic().predict_learn_many(x, y).mean
    assert log_loss(ours, y) < 1.05 * log_loss(np.array(chances), y)


def test_separable_classes_give_finite_slopes_and_sure_answers():
    x = np.random.default_rng(0).normal(size=(5000, 2))
    chances = (model := Logistic()).predict_learn_many(x, x[:, 0] > 0).mean
    assert np.isfinite(model.posterior.std).all() and (chances > 0).all() and (chances < 1).all()
    assert log_loss(chances[1000:], x[1000:, 0] > 0) < 0.08


def test_one_case_in_a_thousand_is_calibrated():
    x, y = drawn(Logistic, 100_000, level=-7.2)
    chances = Logistic().predict_learn_many(x, y).mean
    assert chances[5000:].sum() == pytest.approx(y[5000:].sum(), rel=0.25)
    assert log_loss(chances[5000:], y[5000:]) < log_loss(y.mean(), y[5000:])


@pytest.mark.parametrize(("level", "shape"), [(5, None), (3, 2), (6, 0.7)])
def test_intervals_cover_counts_of_any_spread(level, shape):
    x, y = drawn(Poisson, level=level, shape=shape)
    lower, upper = Poisson().predict_learn_many(x, y).interval(0.9)
    assert 0.88 < ((lower <= y) & (y <= upper)).mean() < 0.94 and lower.min() >= 0


def test_intervals_cover_the_bike_hires(data):
    bikes = pd.read_csv(data / "streams/bike_hour.csv")
    x = pd.get_dummies(bikes["hr"]).join(bikes[["yr", "workingday", "temp", "hum"]])
    forecasts = Poisson().predict_learn_many(x, y := bikes["cnt"])
    lower, upper = forecasts.interval()
    assert ((lower <= y) & (y <= upper)).mean() > 0.92
    assert forecasts.mean.min() >= 0 and forecasts.mean.max() < 1.5 * y.max()


def test_a_counts_distribution_is_scipys_negative_binomial():
    x, y = drawn(Poisson, level=2, shape=3)
    ours = learn(Poisson(), x, y).predict_dist_one(dicts(x)[0])
    theirs = stats.nbinom(ours.mean**2 / (ours.variance - ours.mean), ours.mean / ours.variance)
    assert ours.quantile([0.01, 0.5, 0.99]).tolist() == theirs.ppf([0.01, 0.5, 0.99]).tolist()
    assert ours.interval(0.8) == theirs.interval(0.8)
    close([ours.cdf(7), ours.logpdf(7)], [theirs.cdf(7), theirs.logpmf(7)], 1e-8)
    draws = pickle.loads(pickle.dumps(ours)).sample(20_000, seed=0)
    assert draws.dtype.kind == "i" and draws.std() == pytest.approx(ours.std, rel=0.05)


@both
def test_forgetting_follows_a_reversal(kind):
    x, y = drawn(kind)
    x[1500:, 0] *= -1
    assert learn(kind(forgetting=0.995), x, y).posterior.coefficients[0] < -0.3


@both
def test_batches_files_and_pickles_go_on_alike(kind, tmp_path):
    x, y = drawn(kind, 200)
    (model := kind(0.99)).learn_many(x[:100], y[:100])
    model.save(tmp_path / "state")
    for copy in streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)):
        assert state(learn(copy, x[100:], y[100:])) == state(learn(kind(0.99), x, y))


@pytest.mark.parametrize(
    ("kind", "y", "cause"),
    [(Poisson, -1, "negative"), (Logistic, 2.5, "True or False"), (Logistic, None, "target")],
)
def test_a_wrong_target_is_named_and_changes_nothing(kind, y, cause):
    before = state(model := learn(kind(), *drawn(kind, 20)))
    with pytest.raises((TypeError, ValueError), match=cause):
        model.learn_one({"new": 1.0}, y)
    with pytest.raises((TypeError, ValueError), match="row 1"):
        model.learn_many([[1, 2, 3]] * 2, [1, y])
    assert state(model) == before


@pytest.mark.parametrize(("kind", "name"), [(Logistic, "logistic"), (Poisson, "poisson")])
def test_the_monitor_and_the_command_line_give_the_models_forecasts(kind, name, run, cli, tmp_path):
    x, y = drawn(kind, 300)
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=y)
    expected = kind(0.999).predict_learn_many(x, y).mean[1:]
    close(streamblr.Monitor("y", model=kind(0.999)).process(frame)["mean"][1:], expected)
    flags = "--target", "y", "--model", name, "--forgetting", "0.999", "--state", tmp_path / "s"
    result = run(frame.to_csv(index=False) + "1,1e6,5,-1\n", *flags)
    close(result.column("mean")[1:-1], expected)
    assert result.records[-1]["status"] == "skipped" and "-1" in result.records[-1]["reason"]
    assert f"{name} model, 300 rows" in cli("inspect", tmp_path / "s").out
    assert "covariance" in cli("inspect", tmp_path / "s", "--json").out
    assert len(cli("predict", tmp_path / "s", tmp_path / "feed.txt").records) == 301
    assert "only --forgetting" in run("a,y\n", *flags[:4], "--robust").err
