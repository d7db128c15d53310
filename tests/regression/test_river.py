"""The models as river estimators."""

import copy
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from river import (
    checks,
    compat,
    compose,
    datasets,
    ensemble,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    time_series,
    tree,
)

import streamblr
from streamblr import AdaptiveRegression, BayesianLinearRegression, Predictive, bases
from tests.support.models import MAKERS, every_model
from tests.support.oracle import Batch, close, default_alpha, dicts, learn, linear_data, state

UNTIMED = [name for name in MAKERS if name not in ("duration", "named-drift")]
both = pytest.mark.parametrize("kind", [BayesianLinearRegression, AdaptiveRegression])


@pytest.mark.parametrize(
    "estimator",
    [MAKERS[name]() for name in UNTIMED]
    + [
        bases.Polynomial(2),
        bases.GaussianRBF([40, 45], 5),
        bases.Fourier(7, 2),
        bases.RandomFourier(21, 1e3, seed=None),
    ],
    ids=[*UNTIMED, "polynomial", "rbf", "fourier", "random"],
)
def test_check_estimator_with_no_skips(estimator):
    assert not estimator._unit_test_skips()
    checks.check_estimator(estimator)


def test_a_pipeline_passes_the_weight_and_the_distribution(solver):
    x, y = linear_data(30, 2)
    w = np.tile([1, 2], 15)
    pipeline = learn(bases.Polynomial(1) | BayesianLinearRegression(solver=solver), x, y, w=w)
    Batch(x, y, w, default_alpha(solver)).check(pipeline[-1])
    forecast = pipeline.predict_one({0: 1.0}, with_dist=True)
    assert isinstance(forecast, Predictive)
    assert forecast.variance == pipeline[-1].predict_dist_one({0: 1.0}).variance


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda pipeline: pickle.loads(pickle.dumps(pipeline)),
        lambda pipeline: pipeline.clone(include_attributes=True),
    ],
    ids=["deepcopy", "pickle", "clone"],
)
@pytest.mark.parametrize(
    "name", [name for name in streamblr.__all__ if name.endswith(("Regression", "Classifier"))]
)
def test_a_pipeline_and_its_copy_learn_apart(name, duplicate):
    def taught(pipeline, level):
        for row in range(60):
            y = row % 7 > level
            pipeline.learn_one({"x": row % 7}, {"y": float(y)} if "Multi" in name else y)
        return pipeline

    def new():
        return taught(bases.Polynomial(2) | getattr(streamblr, name)(), 1)

    def answers(pipeline):
        ask = "predict_proba_one" if hasattr(pipeline[-1], "classes") else "predict_one"
        return [getattr(pipeline, ask)({"x": x}) for x in range(7)]

    original = new()
    twin = taught(duplicate(original), 5)
    assert answers(original) == answers(new()) != answers(twin)
    assert answers(twin) == answers(taught(new(), 5))


def test_a_detectors_pipeline_and_its_copy_learn_apart():
    def taught(pipeline, level):
        for noise in np.random.default_rng(0).normal(size=300):
            pipeline.learn_one({"x": 1.0}, level + noise)
        return pipeline

    def new():
        return taught(compose.Select("x") | streamblr.AnomalyDetector(), 0)

    def score(pipeline):
        return pipeline.score_one({"x": 1.0}, y=20.0)

    original = new()
    twin = taught(copy.deepcopy(original), 20)
    assert score(original) == score(new()) != score(twin)
    assert score(twin) == score(taught(new(), 20))


def test_bagged_pipelines_each_learn_their_own_sample():
    x, y = linear_data(50, 2)
    bag = ensemble.BaggingRegressor(bases.Polynomial(1) | BayesianLinearRegression(), 3, seed=1)
    learn(bag, x, y)
    assert len({member.predict_one(dicts(x)[0]) for member in bag}) == 3


def test_a_pipeline_that_ends_in_a_basis_expands_a_batch():
    pipeline = compose.Select("x") | bases.Polynomial(2)
    expanded = pipeline.transform_many(pd.DataFrame({"x": [3.0], "unused": [1.0]}))
    assert expanded.to_numpy().tolist() == [[3, 9]]


def test_a_pipeline_passes_the_time():
    pipeline = bases.Polynomial(1) | BayesianLinearRegression(half_life=1)
    pipeline.learn_one({}, 0.0, t=0)
    pipeline.learn_one({}, 3.0, t=1)
    close(pipeline.predict_one({}, t=1), 2)


@both
def test_progressive_validation(kind):
    ours, theirs = (
        evaluate.progressive_val_score(
            datasets.TrumpApproval(), preprocessing.StandardScaler() | model, metrics.MAE()
        ).get()
        for model in (kind(), linear_model.LinearRegression())
    )
    assert ours < theirs


@both
def test_snarimax(kind):
    model = time_series.SNARIMAX(p=2, d=0, q=0, regressor=kind())
    for step in range(600):
        model.learn_one(np.sin(step / 3))
    close(model.forecast(1), np.sin([600 / 3]), 0.05)


@both
def test_a_hoeffding_tree_leaf(kind):
    model = tree.HoeffdingTreeRegressor(leaf_prediction="model", leaf_model=kind())
    x = np.random.default_rng(0).uniform(-1, 1, (4000, 1))
    learn(model, x, np.abs(x[:, 0]))
    assert model.n_leaves > 1
    close([model.predict_one({0: v}) for v in (-0.8, 0.8)], [0.8, 0.8], 0.1)


def test_model_selection():
    candidates = [BayesianLinearRegression(alpha=alpha) for alpha in (1e6, 1e-3)]
    selector = learn(model_selection.GreedyRegressor(candidates), *linear_data(200, 3, noise=0.1))
    assert selector.best_model.alpha == 1e-3


def test_as_a_scikit_learn_estimator():
    x, y = linear_data(60, 3)
    fitted = compat.convert_river_to_sklearn(BayesianLinearRegression()).fit(x, y)
    close(fitted.predict(x), [Batch(x, y, alpha=0).predict(row)[0] for row in x])


@every_model
def test_copies_keep_what_was_learned_and_share_nothing(make):
    model = learn(make(), *linear_data(50, 3), t=range(50))
    model.site = "roof"
    before = state(model)
    copies = [copy.copy(model), copy.deepcopy(model), model.clone(include_attributes=True)]
    copies += [pickle.loads(pickle.dumps(model, protocol)) for protocol in (0, 2, 5)]
    for twin in copies:
        assert twin.site == "roof"
        assert twin._dump()[1].tolist() == model._dump()[1].tolist()
        twin.learn_one({0: 1.0}, 5.0, t=60)
    assert state(model) == before
    assert state(model.clone()) == state(make())


@both
def test_debug_one_adds_up_to_the_prediction(kind):
    model = learn(kind(), *linear_data(80, 3))
    row = {0: 1.0, 2: -2.0, "new\x1b[2J": 4.0}
    header, *lines = model.debug_one(row).splitlines()
    assert header.split() == ["Name", "Value", "Weight", "Contribution"]
    assert "\x1b" not in "".join(lines)
    close(sum(float(line.split()[-1]) for line in lines), model.predict_one(row), 1e-4)


@every_model
def test_per_row_calls_have_no_python_frame(make):
    x, y = linear_data(50, 3)
    model, rows, frames = learn(make(), x, y, t=range(50)), dicts(x), []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    try:
        for row in rows:
            model.predict_one(row)
            model.predict_dist_one(row)
            model.learn_one(row, 1.0, t=60.0)
    finally:
        sys.setprofile(None)
    assert frames == []
