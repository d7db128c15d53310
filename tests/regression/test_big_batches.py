"""A big batch takes the Gram matrix only where that loses nothing. The oracle is a Householder QR
in extended precision."""

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression as Model
from streamblr import Prior
from streamblr.regression import big_batches
from tests.regression.test_exact import nist_sets
from tests.support.oracle import Batch, close, linear_data, state, with_ones

ROWS, FEATURES = 3000, 11


@pytest.fixture(autouse=True)
def ways(monkeypatch):
    """Small batches count as big ones. Lists the ways that they took."""
    taken = []
    monkeypatch.setattr(big_batches, "_LEAST_PRODUCTS", 1)
    monkeypatch.setattr(big_batches, "thread_count", lambda: 2)

    def noted(name):
        function = getattr(big_batches, f"_by_{name}")

        def call(*arguments):
            if factor := function(*arguments):
                taken.append(name)
            return factor

        monkeypatch.setattr(big_batches, f"_by_{name}", call)

    noted("gram_matrix")
    noted("reflections")
    return taken


def fit(x, y, w=None, **options):
    model = Model(**options)
    model.learn_many(x, y, w)
    return model


def in_small_batches(x, y, w=None, **options):
    model = Model(**options)
    for k in range(0, len(y), 500):
        model.learn_many(x[k : k + 500], y[k : k + 500], None if w is None else w[k : k + 500])
    return model


def extended_fit(x, y):
    """The slopes and the residual sum of squares."""
    a = np.c_[x, y].astype(np.longdouble)
    a -= a[0].copy()
    a -= a.mean(axis=0)
    for k in range(a.shape[1]):
        v = a[k:, k].copy()
        v[0] += np.copysign(np.sqrt(v @ v), v[0])
        a[k:, k:] -= np.outer(v, 2 * (v @ a[k:, k:]) / (v @ v))
    count = x.shape[1]
    slopes = np.zeros(count, np.longdouble)
    for k in reversed(range(count)):
        slopes[k] = (a[k, count] - a[k, :count] @ slopes) / a[k, k]
    return slopes, a[count, count] ** 2


def errors(model, x, y):
    slopes, residual = extended_fit(x, y)
    posterior, spreads = model.posterior, (x - x[0]).std(axis=0)
    worst = np.abs((posterior.mean[1:] - slopes) * spreads).max() / np.abs(slopes * spreads).max()
    return float(worst), float(abs(posterior.residual_variance * posterior.df / residual - 1))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("features", [1, 5, 6, 7, 8, 22, 23, 41])
@pytest.mark.parametrize("layout", ["rows", "columns", "strided", "frame"])
def test_the_gram_matrix_gives_least_squares(ways, features, layout):
    x, y = linear_data(ROWS + features, features)
    given = {
        "rows": x,
        "columns": np.asfortranarray(x),
        "strided": x.repeat(2, axis=1)[::-1].copy()[::-1, ::2],
        "frame": pd.DataFrame(x),
    }[layout]
    Batch(x, y, alpha=0).check(fit(given, y), 1e-12)
    assert ways == ["gram_matrix"]


@pytest.mark.parametrize("weights", [None, "count", "precision"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 3.0},
        {"alpha": 3.0, "beta": 0.5},
        {"intercept": False},
        {"intercept": False, "alpha": 2.0},
        {"prior": Prior(["intercept", 3], [1.0, -1.0], [[2.0, 0.5], [0.5, 1.0]])},
    ],
    ids=str,
)
@pytest.mark.parametrize("way", ["gram_matrix", "reflections"])
def test_it_joins_what_a_model_knows_in_any_order_of_columns(
    ways, monkeypatch, options, weights, way
):
    if way == "reflections":
        monkeypatch.setattr(big_batches, "_WORST_CONDITION", 1e-3)
    x, y = linear_data(ROWS, FEATURES)
    w = weights and np.random.default_rng(1).integers(0, 4, ROWS).astype(float)
    big, small = (Model(weights=weights or "count", **options) for _ in range(2))
    for model in big, small:
        model.learn_one({4: 1.0, "other": 2.0, 1: -1.0}, 3.0)
    big.learn_many(x + 2, y, w)
    assert set(ways) == {way}
    for k in range(0, ROWS, 500):
        small.learn_many(x[k : k + 500] + 2, y[k : k + 500], weights and w[k : k + 500])
    assert big.posterior.names == small.posterior.names
    for name in "mean", "covariance", "n", "df", "log_evidence":
        close(getattr(big.posterior, name), getattr(small.posterior, name), 1e-10)


def hard_case(seed):
    """From well to badly conditioned, with offsets, trends, spikes and close fits."""
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(FEATURES, FEATURES)))[0]
    x = rng.normal(size=(ROWS, FEATURES)) * np.logspace(0, -rng.exponential(1), FEATURES) @ turn
    if seed % 5 == 1:
        x[:, 0] = np.arange(ROWS) / ROWS
    elif seed % 5 == 2:
        x[rng.integers(ROWS) * (seed % 2), : rng.integers(1, 3)] = 10 ** rng.uniform(0, 8)
    elif seed % 5 == 3:
        x[ROWS // 4 :, 1] = x[ROWS // 4 :, 2] * 1e3
    y = x @ rng.normal(size=FEATURES) + rng.normal(size=ROWS) * 10 ** -rng.exponential(1.5)
    x += 10 ** rng.uniform(-3, 9, FEATURES) * (seed % 3 == 0)
    return x * 10 ** rng.uniform(-30, 30, FEATURES), y + 1e6 * (seed % 4 == 0)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("blas_columns", [1, 1000])
def test_no_input_takes_the_gram_matrix_and_loses_digits(ways, monkeypatch, blas_columns):
    monkeypatch.setattr(big_batches, "_BLAS_COLUMNS", blas_columns)
    found = {"gram_matrix": [], "reflections": []}
    for seed in range(120):
        x, y = hard_case(seed)
        whole = errors(fit(x, y), x, y)
        found[ways[-1]].append((*whole, *errors(in_small_batches(x, y), x, y)))
    gram, reflections = (np.array(rows) for rows in found.values())
    print(len(gram), gram.max(axis=0), np.median(gram, axis=0), np.median(reflections, axis=0))
    assert min(len(gram), len(reflections)) > 25
    assert gram[:, 0].max() < 1e-13 and gram[:, 1].max() < 1e-11
    assert np.median(reflections[:, 0] / reflections[:, 2]) < 2


def test_nist_repeated_into_big_batches_keeps_its_digits(data, ways):
    for name, x, y, intercept, certified in nist_sets(data):
        copies = 2000 // len(y) + 1
        x, y = np.tile(x, (copies, 1)), np.tile(y, copies)
        big, small = (
            np.abs(way(x, y, intercept=intercept).posterior.mean / certified - 1).max()
            for way in (fit, in_small_batches)
        )
        assert big <= max(20 * small, 1e-12), name
    assert len(ways) >= 11


def test_collinear_and_constant_columns_are_still_named(ways):
    x, y = linear_data(ROWS, 3)
    x = np.c_[x, x[:, 0] - x[:, 1], np.full(ROWS, 0.1)]
    model = fit(x, y)
    assert ways == ["reflections"] * 2
    assert model.posterior.undetermined == ("intercept", 0, 1, 3, 4)
    assert model.posterior.df == ROWS - 4
    close(model.predict_many(x), with_ones(x) @ np.linalg.lstsq(with_ones(x), y)[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("row", [0, 7, ROWS - 1])
def test_a_bad_value_is_named_and_changes_nothing(row, bad):
    x, y = linear_data(ROWS, FEATURES)
    model = fit(x, y)
    before = state(model)
    for column, complaint in (x[:, 2], "feature 2"), (y, "target"):
        kept, column[row] = column[row], bad
        with pytest.raises(ValueError, match=f"row {row}.*{complaint}"):
            model.learn_many(x, y)
        column[row] = kept
    assert state(model) == before


def test_max_features_holds():
    model = Model(max_features=5)
    with pytest.raises(ValueError, match="max_features=5"):
        model.learn_many(*linear_data(ROWS, FEATURES))
    assert model.posterior.names == ("intercept",)
