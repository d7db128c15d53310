import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import PolynomialFeatures

from streamblr import BayesianLinearRegression
from streamblr.bases import Fourier, GaussianRBF, Polynomial, RandomFourier
from tests.support.oracle import close, dicts

X = np.random.default_rng(0).uniform(-2, 2, (30, 2))


def test_polynomial_terms_are_scikit_learns():
    close(
        Polynomial(3).transform_many(X), PolynomialFeatures(3, include_bias=False).fit_transform(X)
    )


def test_gaussian_bumps_and_fourier_waves():
    close(
        list(GaussianRBF([0, 1], 0.5).transform_one({"x": 0.25}).values()), np.exp([-1 / 8, -9 / 8])
    )
    waves = Fourier(86400, 2).transform_one({"t": 86400 * 20_000 + 21_600})
    close(list(waves.values()), [1, 0, 0, -1], 1e-14)


@pytest.mark.parametrize(
    "basis", [Polynomial(2), GaussianRBF([0, 1], 0.5), Fourier(3, 2), RandomFourier(7)], ids=str
)
def test_batches_equal_rows_in_any_order(basis):
    columns = {"b": X[:, 1], "a": X[:, 0]}
    expected = pd.DataFrame([basis.clone().transform_one({"a": a, "b": b}) for a, b in X])
    for frame in pd.DataFrame(columns), pl.DataFrame(columns):
        found = basis.transform_many(frame)
        assert type(found) is type(frame)
        close(found[list(expected.columns)].to_numpy(), expected.to_numpy())
    with pytest.raises(ValueError, match="'a'"):
        basis.transform_one({"a": np.nan})
    with pytest.raises(ValueError, match="row 1: feature 'a'"):
        basis.transform_many(pd.DataFrame({"a": [1, np.inf]}))


def test_random_waves_approach_a_gaussian_process():
    y, probes = np.sin(2 * X[:, 0]) + X[:, 1], X[:10] + 0.3
    process = GaussianProcessRegressor(kernels.RBF(0.8), alpha=0.01, optimizer=None).fit(X, y)
    mean, std = process.predict(probes, return_std=True)
    misses = []
    for components in 20, 200, 2000:
        basis, model = RandomFourier(components, 0.8), BayesianLinearRegression(1, 100, False)
        (basis | model).learn_many(X, y)
        found = [model.predict_dist_one(basis.transform_one(x)) for x in dicts(probes)]
        means, variances = np.transpose([(p.mean, p.model_variance) for p in found])
        misses.append(np.abs(means - mean).mean() + np.abs(np.sqrt(variances) - std).mean())
    print(misses)
    assert misses[0] > misses[1] > misses[2] and misses[2] < 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda: Polynomial(0),
        lambda: GaussianRBF([], 1),
        lambda: GaussianRBF([0], 0),
        lambda: Fourier(1, 1.5),
        lambda: RandomFourier(10, -1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_a_clone_keeps_the_draw_but_not_the_old_length_scale():
    basis = RandomFourier(4, seed=None)
    waves = basis.transform_one({"x": 1.0})
    stretched = basis.clone({"length_scale": 5}, include_attributes=True)
    close(list(stretched.transform_one({"x": 5.0}).values()), list(waves.values()))
