"""A measurement that a row lacks is unknown, but a category or a word that it lacks is 0."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamblr import (
    AdaptiveRegression,
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianPoissonRegression,
    MultiTargetRegression,
)

MODELS = [
    BayesianLinearRegression(),
    BayesianLinearRegression(alpha=0.1, solver="sherman-morrison"),
    BayesianLinearRegression(forgetting=0.999),
    BayesianLinearRegression(window=500),
    AdaptiveRegression(),
    BayesianPoissonRegression(),
]


def plant(rows, centre=50, seed=0):
    rng = np.random.default_rng(seed)
    flow = rng.normal(size=rows)
    x = pd.DataFrame({"flow": flow, "pressure": rng.normal(centre + flow, 1)})
    return x, (200 + 5 * flow + 20 * (x["pressure"] - centre) + rng.normal(size=rows)).round()


@pytest.mark.parametrize("centre", [0, 50])
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_its_interval_covers_the_target(model, at_once, centre):
    model, (x, y) = model.clone(), plant(1500, centre)
    if at_once:
        model.learn_many(x[:1200], y[:1200])
    for row, target in zip(x.to_dict("records")[: 0 if at_once else 1200], y, strict=False):
        model.learn_one(row, target)
    model = pickle.loads(pickle.dumps(model))
    ends = [model.predict_dist_one({"flow": flow}).interval(0.9) for flow in x["flow"][1200:]]
    lower, upper = np.transpose(ends)
    assert ((lower <= y[1200:]) & (y[1200:] <= upper)).mean() > 0.85
    assert np.mean(upper - lower) < (250 if isinstance(model, AdaptiveRegression) else 90)


def test_the_diagonal_solver_knows_a_price_from_a_store():
    rng, model = np.random.default_rng(0), BayesianLinearRegression(solver="diagonal")
    for price, store in zip(
        rng.normal(100, 10, 1000), rng.integers(50, size=1000).tolist(), strict=True
    ):
        model.learn_one({"price": price, store: 1}, 0.2 * price + rng.normal(0, 0.3))
    assert model.predict_dist_one({7: 1}).interval() == pytest.approx((16, 24), abs=0.5)
    assert model.predict_dist_one({"price": 100}).std < 0.5


def test_it_is_the_regression_on_the_features_that_remain():
    (x, y), whole, part = plant(400), BayesianLinearRegression(), BayesianLinearRegression()
    whole.learn_many(x, y)
    part.learn_many(x[["flow"]], y)
    ours, theirs = (model.predict_dist_one({"flow": 1.0}) for model in (whole, part))
    assert ours.mean == pytest.approx(theirs.mean) == whole.predict_one({"flow": 1.0})
    assert ours.std == pytest.approx(theirs.std, rel=0.02)
    assert whole.merge(whole).predict_one({"flow": 1.0}) == pytest.approx(theirs.mean)
    several = MultiTargetRegression()
    several.learn_many(x, pd.DataFrame({"a": y, "b": -y}))
    assert several.predict_dist_one({"flow": 1.0})["a"].std == pytest.approx(ours.std)
    assert several.predict_one({"flow": 1.0})["b"] == pytest.approx(-ours.mean)


@pytest.mark.parametrize("edges", [[200], [180, 220]])
def test_probabilities_are_averaged_over_it(edges):
    x, y = plant(3000)
    whole, part = BayesianLogisticRegression(), BayesianLogisticRegression()
    whole.learn_many(x, np.digitize(y, edges))
    part.learn_many(x[["flow"]], np.digitize(y, edges))
    ours, theirs = (model.predict_proba_one({"flow": 0.5}) for model in (whole, part))
    assert ours == pytest.approx(theirs, abs=0.08)


def test_categories_and_words_keep_their_zeros():
    rng, model = np.random.default_rng(0), BayesianLinearRegression()
    flags = pd.DataFrame(np.eye(3)[rng.integers(3, size=100), 1:], columns=["b", "c"])
    model.learn_many(flags, 5 * flags["b"] + rng.normal(size=100))
    assert (
        model.predict_dist_one({}).interval() == model.predict_dist_one({"b": 0, "c": 0}).interval()
    )
    model = BayesianLinearRegression()
    for word in rng.integers(4, size=100).tolist():
        model.learn_one({word: (count := rng.integers(1, 5))}, word * count + rng.normal())
    assert model.predict_one({2: 3}) == model.predict_one({0: 0, 1: 0, 2: 3, 3: 0})


def with_dropouts(x, share=0.2, seed=1):
    """Rows of which some, after the first 100, lack the pressure."""
    is_dropped = np.random.default_rng(seed).random(len(x)) < share
    is_dropped[:100] = False
    rows = x.to_dict("records")
    return [{"flow": r["flow"]} if drops else r for r, drops in zip(rows, is_dropped, strict=True)]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_learning_from_dropouts_costs_little(model):
    (x, y), whole, patchy = plant(700), model.clone(), model.clone()
    whole.learn_many(x[:500], y[:500])
    for row, target in zip(with_dropouts(x[:500]), y, strict=False):
        patchy.learn_one(row, target)
    patchy = pickle.loads(pickle.dumps(patchy))
    theirs, ours = (each.predict_learn_many(x[500:], y[500:]) for each in (whole, patchy))
    assert np.abs(ours.mean - y[500:]).mean() < 1.2 * np.abs(theirs.mean - y[500:]).mean()
    assert np.median(ours.std) == pytest.approx(np.median(theirs.std), rel=0.2)


@pytest.mark.parametrize("weight", [1.0, 1e-4])
@pytest.mark.parametrize("seed", range(10))
def test_zeros_that_are_left_unsaid_give_the_batch_fit(seed, weight):
    """A heater runs at first, and is then left out of the rows whenever it is off."""
    rng, model = np.random.default_rng(seed), BayesianLinearRegression(weights="precision")
    is_on = (np.arange(300) < 100) | (rng.random(300) < 0.5)
    x = np.column_stack([np.ones(300), rng.normal(size=300), is_on * rng.normal(2, 0.1, 300)])
    y = x @ [1, 2, seed] + rng.normal(size=300)
    for (_, outside, heater), target in zip(x, y, strict=True):
        row = {"outside": outside, "heater": heater} if heater else {"outside": outside}
        model.learn_one(row, target, weight)
    assert model.posterior.mean == pytest.approx(np.linalg.lstsq(x, y)[0])


def test_a_batch_that_lacks_a_measurement_is_its_rows_in_turn():
    (x, y), one, many = plant(130), BayesianLinearRegression(), BayesianLinearRegression()
    for model in one, many:
        model.learn_many(x[:100], y[:100])
    later = x[["flow"]][100:].copy()
    later.iloc[3] = np.nan
    before = pickle.dumps(many)
    with pytest.raises(ValueError, match="row 3"):
        many.learn_many(later, y[100:])
    assert pickle.dumps(many) == before
    forecasts = many.predict_learn_many(later, y[100:], coefficients=True, missing="skip")
    means = []
    for row, target in zip(later.dropna().to_dict("records"), y[100:].drop(103), strict=True):
        means.append(one.predict_one(row))
        one.learn_one(row, target)
    assert np.delete(forecasts.mean, 3) == pytest.approx(means)
    assert len(forecasts.to_frame()) == 30
    assert many.posterior.mean == pytest.approx(one.posterior.mean)
    assert many.posterior.coefficients["pressure"] == pytest.approx(20, abs=0.5)


def test_several_targets_all_inform_a_dropout():
    (x, y), model = plant(500), MultiTargetRegression()
    other = 3 * x["pressure"] + np.random.default_rng(2).normal(0, 0.05, 500)
    for row, a, b in zip(with_dropouts(x), y, other, strict=True):
        model.learn_one(row, {"a": a, "b": b})
    joint = model.predict_dist_one({"flow": 0.0, "pressure": 52.0})
    assert (joint["a"].mean, joint["b"].mean) == pytest.approx((240, 156), abs=0.3)
    assert (joint["a"].std, joint["b"].std) == pytest.approx((1, 0.05), rel=0.25)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("seed", range(3))
def test_an_adaptive_model_comes_through_an_outage_of_two_sensors(seed, delay):
    rng, model = np.random.default_rng(seed), AdaptiveRegression(delay=delay)
    x = pd.DataFrame(rng.normal([5, 20, 0], 1, (700, 3)), columns=list("abc"))
    y = x @ [2, 3, -1] + rng.normal(0, 0.5, 700)
    model.learn_many(x[:200], y[:200])
    during = model.predict_learn_many(x[["c"]][200:500], y[200:500])
    after = model.predict_learn_many(x[500:], y[500:])
    lower, upper = during.interval(0.9)
    assert y[200:500].between(lower, upper).mean() > 0.75
    assert np.median(upper - lower) < 8 * y.std()
    assert np.sqrt(np.mean((after.mean - y[500:])[50:] ** 2)) < 0.7


def test_rows_without_a_measurement_tell_nothing_of_its_slope():
    (x, y), model = plant(400), BayesianLinearRegression()
    model.learn_many(x[:100], y[:100])
    before = model.posterior
    model.learn_many(x[["flow"]][100:], y[100:])
    assert model.posterior.mean[2] == pytest.approx(before.mean[2])
    assert model.posterior.std[2] == pytest.approx(before.std[2], rel=0.05)


def test_a_lacking_column_does_not_show_a_delayed_model_its_targets_early():
    (x, y), means = plant(260), []
    for bump in 0, 3:
        model = AdaptiveRegression(delay=10)
        model.learn_many(x[:200], y[:200])
        targets = y[200:] + bump * (np.arange(60) == 20)
        means.append(model.predict_learn_many(x[["flow"]][200:], targets).mean)
    assert np.flatnonzero(means[0] != means[1])[0] == 31


@pytest.mark.parametrize("seed", range(10))
def test_a_curve_that_falls_to_zero_is_no_dropout(seed):
    rng, model = np.random.default_rng(seed), BayesianLinearRegression()
    x = rng.uniform(1, 10, 200) * ((np.arange(200) < 30) | (rng.random(200) < 0.5))
    y = 10 * np.sqrt(x) + rng.normal(size=200)
    for value, target in zip(x, y, strict=True):
        model.learn_one({"x": value} if value else {}, target)
    assert model.posterior.mean == pytest.approx(np.polyfit(x, y, 1)[::-1])


@pytest.mark.parametrize("exposure", [1, 365])
def test_a_rates_dropout_is_judged_by_its_count(exposure):
    rng, model = np.random.default_rng(0), BayesianPoissonRegression()
    size = rng.normal(20, 1, 520)
    rates = rng.poisson(np.exp(0.5 * size - 7)) / exposure
    model.learn_many(size[:500, None], rates[:500], w=exposure)
    for rate in rates[500:]:
        model.learn_one({}, rate, w=exposure)
    assert model.posterior.mean[1] == pytest.approx(0.5, abs=0.03)
