from functools import reduce
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression as Model
from tests.support.models import MAKERS, PRIOR
from tests.support.oracle import Batch, close, learn, linear_data, state


def fitted(frame, y, **options):
    model = Model(**options)
    model.learn_many(frame, y)
    return model


@pytest.mark.parametrize("beta", [None, 3.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_any_grouping_equals_the_single_pass(solver, beta, intercept):
    x, y = linear_data(90, 5)
    x[:2, 3:] = x[40:, 0] = 0
    options = {"alpha": 2.0, "beta": beta, "intercept": intercept, "solver": solver}
    frame = pd.DataFrame(x)
    parts = [
        fitted(frame.iloc[:2, :3], y[:2], **options),
        fitted(frame.iloc[2:40, ::-1], y[2:40], **options),
        fitted(frame.iloc[40:, 1:], y[40:], **options),
        Model(**options),
    ]
    before = list(map(state, parts))
    whole, oracle = fitted(x, y, **options).posterior, Batch(x, y, None, 2.0, beta, intercept)
    for a, b, c, d in permutations(parts):
        for merged in a.merge(b).merge(c).merge(d), a.merge(b).merge(c.merge(d)):
            oracle.check(merged)
            close([merged.posterior.n, merged.posterior.log_evidence], [90, whole.log_evidence])
    assert list(map(state, parts)) == before


def test_a_custom_prior_is_counted_once(solver):
    x, y = linear_data(30, 3)
    options = {"prior": PRIOR, "solver": solver}
    merged = fitted(x[:9], y[:9], **options).merge(fitted(x[9:], y[9:], **options)).posterior
    whole = fitted(x, y, **options).posterior
    close(merged.mean, whole.mean)
    close(merged.covariance, whole.covariance)
    close(merged.log_evidence, whole.log_evidence)


def test_no_digits_are_lost_with_unix_time():
    x, y = linear_data(2000, 2)
    x[:, 0] = np.arange(2000)
    y += 0.01 * x[:, 0]
    oracle = Batch(x, y, alpha=0)
    x[:, 0] += 1.7e9
    pieces = np.array_split(np.arange(2000), 50)
    merged = reduce(Model.merge, [fitted(x[rows], y[rows]) for rows in pieces[::-1]])
    close(merged.posterior.mean[1:], oracle.mean[1:], 1e-8)
    close(merged.posterior.noise_variance, oracle.noise, 1e-8)
    close(merged.predict_many(x[-1:]), oracle.predict(x[-1] - [1.7e9, 0])[0], 1e-9)


def test_single_rows_merge_under_a_vanishing_prior():
    x, y = linear_data(20, 3)
    models = [learn(Model(1e-40), x[i : i + 1], y[i : i + 1]) for i in range(20)]
    Batch(x, y, alpha=1e-40).check(reduce(Model.merge, models))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        *[
            (MAKERS[name](), name.replace("-", "_"))
            for name in ("forgetting", "half-life", "drift", "robust")
        ],
        (MAKERS["adaptive"](), "AdaptiveRegression"),
        (Model(alpha=1.0), "alpha"),
        (Model(beta=1.0), "beta"),
        (Model(intercept=False), "intercept"),
        (Model(prior=PRIOR), "prior"),
    ],
)
def test_inexact_merges_are_refused_with_the_reason(other, reason):
    for a, b in (Model(), other), (other, Model()):
        with pytest.raises((TypeError, ValueError), match=reason):
            a.merge(b)


def test_an_exact_model_can_take_new_parameters():
    x, y = linear_data(60, 3)
    model = learn(Model(alpha=9.0, prior=PRIOR), x, y)
    params = {"alpha": 0.2, "beta": 3.0, "prior": None, "solver": "sherman-morrison"}
    Batch(x, y, None, 0.2, 3.0).check(model.clone(params, include_attributes=True))
    for params in {"alpha": 1.0}, {"forgetting": 1.0}:
        with pytest.raises(ValueError, match="forgetting"):
            Model(forgetting=0.9).clone(params, include_attributes=True)
