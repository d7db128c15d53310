"""Any number of classes, against scikit-learn's multinomial regression."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.api import MNLogit, add_constant

import streamblr
from streamblr import BayesianLogisticRegression as Logistic
from streamblr.sklearn import BayesianClassifier
from tests.support.oracle import dicts, state

NAMES = np.array(["rain", "fog", "sun", "hail"])


def weather(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    y = (x @ rng.normal(size=(3, 4)) + [0, 1, 0, -1] + rng.gumbel(size=(rows, 4))).argmax(axis=1)
    return x * [1, 100, 0.01] + [0, 1000, 5], y


def taught(x, labels):
    model = Logistic()
    for row, label in zip(dicts(x), labels, strict=True):
        model.learn_one(row, label)
    return model


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("labels", [NAMES, np.arange(4), np.array([1, 7, -1, 0])])
def test_its_probabilities_are_the_multinomial_fits(is_sorted, at_once, labels):
    x, y = weather()
    scaled = add_constant(StandardScaler().fit_transform(x))
    expected = MNLogit(y, scaled).fit(disp=False).predict(scaled)
    rows, model = np.argsort(y) if is_sorted else np.arange(len(y)), Logistic()
    if at_once:
        model.learn_many(x[rows], labels[y[rows]])
    else:
        model = taught(x[rows], labels[y[rows]].tolist())
    found = model.predict_proba_many(pd.DataFrame(x))[labels.tolist()].to_numpy()
    assert np.abs(found - expected).mean() < 0.005
    one = model.predict_proba_one(dicts(x)[0])
    assert [one[label] for label in labels] == pytest.approx(found[0])
    assert model.predict_one(dicts(x)[0]) == model.predict_many(x)[0] == labels[found[0].argmax()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_on_real_data_it_is_near_a_tuned_batch_fit(load):
    x, x_later, y, y_later = train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=5, cv=3, scoring="neg_log_loss"))
    ours, theirs = BayesianClassifier().fit(x, y), peer.fit(x, y)
    assert ours.score(x_later, y_later) > theirs.score(x_later, y_later) - 0.03
    # Averaging over the posterior costs a little where the classes are all but separable.
    losses = [log_loss(y_later, model.predict_proba(x_later)) for model in (ours, theirs)]
    assert losses[0] < losses[1] + 0.11


def test_classes_may_come_at_any_time_in_scikit_learn():
    x, y = weather()
    order, wrapper = np.argsort(y, kind="stable"), BayesianClassifier()
    for rows in np.array_split(order, 20):
        wrapper.partial_fit(x[rows], NAMES[y[rows]])
        assert wrapper.predict_proba(x[:5]).sum(axis=1) == pytest.approx(1)
    whole = BayesianClassifier().fit(x, NAMES[y])
    assert wrapper.classes_.tolist() == sorted(NAMES) and wrapper.coef_.shape == (4, 3)
    assert np.abs(wrapper.predict_proba(x) - whole.predict_proba(x)).mean() < 0.005


def test_two_labels_of_any_kind_are_a_yes_and_a_no():
    x, y = weather(300)
    is_second = y != y[0]
    named, plain = taught(x, np.where(is_second, "b", "a").tolist()), taught(x, is_second.tolist())
    assert named.classes == ["a", "b"] and plain.classes == [False, True]
    assert named.posterior.mean == pytest.approx(plain.posterior.mean)


def test_a_model_of_many_classes_is_saved_and_goes_on(tmp_path):
    x, y = weather(300)
    labels = [("sky", int(k)) for k in y]
    model = taught(x[:200], labels[:200])
    model.save(tmp_path / "state")
    copies = [streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model))]
    copies.append(model.clone(include_attributes=True))
    for learner in model, *copies:
        for row, label in zip(dicts(x[200:]), labels[200:], strict=True):
            learner.learn_one(row | {"late": row[0] ** 2}, label)
    for copy in copies:
        assert copy.classes == model.classes
        assert copy.predict_proba_one(dicts(x)[0]) == model.predict_proba_one(dicts(x)[0])
    assert set(model.posteriors) == set(labels)


def test_a_refused_row_adds_no_class():
    x, y = weather(50)
    model = taught(x, NAMES[y % 2].tolist())
    before = state(model)
    with pytest.raises(ValueError, match="finite"):
        model.learn_one({0: np.nan}, "snow")
    with pytest.raises(ValueError, match="row 1"):
        model.learn_many([[1, 2, 3], [1, np.nan, 3]], ["snow", "rain"])
    with pytest.raises(ValueError, match="share of successes"):
        model.learn_one({0: 1.0}, 0.5)
    assert state(model) == before and len(model.classes) == 2


def test_labels_keep_their_order_and_each_has_a_table(cli, tmp_path):
    model = taught(np.array([[1.0], [2]] * 50), [1, 2] * 50)
    assert model.classes == [1, 2] and model.posterior.mean[1] > 0
    assert Logistic().predict_one({0: 1.0}) is None
    model.learn_one({0: 3.0}, 3)
    model.save(tmp_path / "state")
    assert cli("inspect", tmp_path / "state").out.count("intercept") == 3
