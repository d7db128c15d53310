"""`learn_one` reuses what the forecast read from a dict, which must never show."""

from functools import partial

import numpy as np
import pytest

from streamblr import AdaptiveRegression, BayesianLinearRegression

MODELS = [
    BayesianLinearRegression,
    AdaptiveRegression,
    partial(BayesianLinearRegression, solver="diagonal"),
]


def rename(x, _):
    x["d"] = x.pop("c")


def swap(x, _):
    x["a"], x["b"] = x["b"], x["a"]


MEDDLING = {
    "nothing": lambda x, model: None,
    "a new value": lambda x, model: x.update(b=7.0),
    "a name gone": lambda x, model: x.pop("a"),
    "the last name changed": rename,
    "two values swapped": swap,
    "another forecast": lambda x, model: model.predict_one({"a": 1.0, "b": 2.0, "c": 3.0}),
    "a forecast of whole numbers": lambda x, model: model.predict_one({"c": 1, "a": 2}),
    "the same row learned": lambda x, model: model.learn_one(x, 1.0),
    "the coefficients read": lambda x, model: model.debug_one(x),
}


@pytest.mark.parametrize("meddle", MEDDLING.values(), ids=MEDDLING)
@pytest.mark.parametrize("make", MODELS)
def test_what_happens_between_a_forecast_and_learning_counts(make, meddle):
    asked, unasked = make(), make()
    for *values, y in np.random.default_rng(0).normal(size=(60, 4)).tolist():
        x, twin = (dict(zip("abc", values, strict=True)) for _ in range(2))
        asked.predict_dist_one(x)
        meddle(x, asked)
        asked.learn_one(x, y)
        meddle(twin, unasked)
        unasked.learn_one(dict(twin), y)
    assert np.array_equal(asked._state().values, unasked._state().values)


def test_an_object_s_attributes_may_change_too():
    class Reading:
        def __init__(self):
            self.a = 0.0

    model, reading = BayesianLinearRegression(), Reading()
    for k in range(200):
        model.predict_one(vars(reading))
        reading.a = float(k % 7)
        model.learn_one(vars(reading), 3.0 * reading.a)
    assert model.predict_one({"a": 10.0}) == pytest.approx(30)
