"""An update leaves part of its work to the next row. Nothing that comes between may show that."""

import copy
import pickle

import numpy as np
import pytest

from streamblr import BayesianLinearRegression
from tests.support.oracle import dicts, linear_data, state

LOOKS = [
    lambda model, x: model.posterior.mean,
    lambda model, x: pickle.dumps(model),
    lambda model, x: copy.deepcopy(model),
    lambda model, x: model.predict_dist_one({name: 50 * value for name, value in x.items()}),
    lambda model, x: model.predict_many(np.ones((40, len(x)))),
    lambda model, x: model.posterior.covariance,
]


@pytest.mark.parametrize("options", [{}, {"alpha": 1.0}, {"forgetting": 0.98}], ids=str)
@pytest.mark.parametrize("features", [8, 11, 12, 16, 23, 27, 41])
def test_a_look_between_rows_changes_no_bit(engine, features, options):
    rng, (x, y) = np.random.default_rng(features), linear_data(150, features)
    left_alone, watched = BayesianLinearRegression(**options), BayesianLinearRegression(**options)
    for row, target in zip(dicts(x), y, strict=True):
        left_alone.learn_one(row, target)
        watched.learn_one(row, target)
        LOOKS[rng.integers(len(LOOKS))](watched, row)
    assert state(watched) == state(left_alone)
