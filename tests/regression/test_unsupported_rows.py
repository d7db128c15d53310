"""The default where least squares would explode, and intervals that must cover."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from river import datasets, feature_extraction, linear_model, preprocessing, time_series

from streamblr import AdaptiveRegression, BayesianLinearRegression, bases
from tests.support.oracle import close, dicts, linear_data, state, with_ones


def errors(model, rows):
    found = []
    for x, y in rows:
        found.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    return np.array(found[1:])


def sweep():
    rng = np.random.default_rng(0)
    xs = np.sort(rng.uniform(0, 1, 200))
    return [({"x": x}, np.sin(2 * np.pi * x) + rng.normal(0, 0.2)) for x in xs]


def polls():
    return list(datasets.TrumpApproval().take(300))


@pytest.mark.parametrize(
    ("basis", "rows"),
    [
        (preprocessing.StandardScaler() | feature_extraction.RBFSampler(0.5, 10, 2), polls),
        (preprocessing.StandardScaler() | feature_extraction.PolynomialExtender(), polls),
        (bases.GaussianRBF(np.linspace(0, 1, 9), 0.1), sweep),
        (bases.Polynomial(9), sweep),
    ],
    ids=["random", "products", "bumps", "powers"],
)
def test_rich_bases_stay_near_the_better_ridge(basis, rows):
    rivals = linear_model.BayesianLinearRegression(), BayesianLinearRegression(alpha=1)
    ours, *theirs = (
        errors(basis.clone() | m, rows()) for m in (BayesianLinearRegression(), *rivals)
    )
    assert ours.mean() < 1.5 * min(errors.mean() for errors in theirs)
    assert ours.max() < 2 * max(errors.max() for errors in theirs)


def test_forecasts_that_are_fed_back_stay_bounded():
    regressor, found = BayesianLinearRegression(), []
    model = time_series.SNARIMAX(p=12, d=1, q=12, m=12, sd=1, regressor=regressor)
    for month, (_, y) in enumerate(datasets.AirlinePassengers()):
        found += [abs(model.forecast(1)[0] - y)] if month > 26 else []
        model.learn_one(y)
    assert np.mean(found) < 20


def test_supported_rows_and_alpha_zero_are_least_squares():
    x, y = linear_data(14, 10)
    fit = np.linalg.lstsq(with_ones(x), y)[0]
    default, plain = BayesianLinearRegression(), BayesianLinearRegression(alpha=0)
    for model in default, plain:
        model.learn_many(x, y)
        close(model.posterior.mean, fit)
        close(model.predict_many(x), with_ones(x) @ fit)
    far = 5 * linear_data(20, 10, seed=1)[0]
    close(plain.predict_many(far), with_ones(far) @ fit)
    assert np.abs(default.predict_many(far)).max() < np.abs(plain.predict_many(far)).max()


@pytest.mark.parametrize("alpha", [{}, {"alpha": 1e-4}])
def test_intervals_cover_while_rows_are_as_few_as_features(alpha):
    inside = []
    for seed in range(60):
        x, y = linear_data(40, 20, seed)
        lower, upper = BayesianLinearRegression(**alpha).predict_learn_many(x, y).interval()
        inside.append(((lower <= y) & (y <= upper))[9:])
    assert np.mean(inside) > 0.9


def test_adaptive_intervals_widen_for_a_batch_of_later_rows():
    inside = []
    for seed in range(20):
        x, y = linear_data(1500, 2, seed, noise=0.1)
        y += np.random.default_rng(100 + seed).normal(0, 0.2, 1500).cumsum()
        (model := AdaptiveRegression()).learn_many(x[:1000], y[:1000])
        lower, upper = model.predict_many(x[1000:], with_dist=True).interval()
        inside.append(((lower <= y[1000:]) & (y[1000:] <= upper)).mean())
    assert np.mean(inside) > 0.85


def test_a_feature_that_starts_with_an_overrange_code_is_learned():
    x, _ = linear_data(1500, 2)
    y = x @ [5, 1] + np.random.default_rng(1).normal(0, 0.1, 1500)
    x[:40, 0] = 9.9e37
    forecasts = AdaptiveRegression().predict_learn_many(x, y)
    assert np.abs(forecasts.mean - y)[500:].mean() < 0.15


def test_a_frame_may_lack_a_category_but_not_a_measurement():
    x, y = linear_data(50, 2)
    frame = pd.DataFrame({"flow": x[:, 0], "pressure": 50 + x[:, 1], "rain": x[:, 0] > 0})
    (model := BayesianLinearRegression()).learn_many(frame, y)
    close(model.predict_many(frame.iloc[:, :2]), model.predict_many(frame.assign(rain=0)))
    with pytest.raises(ValueError, match="lacks the column 'pressure'"):
        model.predict_many(frame[["flow", "rain"]])


def test_a_subclass_of_a_frame_is_aligned_by_its_index():
    class Table(pd.DataFrame):
        pass

    frame, model = Table({"x": np.arange(50.0)}), BayesianLinearRegression()
    model.learn_many(frame, (2 * frame["x"]).sample(frac=1, random_state=0))
    close(model.posterior.coefficients["x"], 2)


def test_a_drift_for_a_name_that_never_comes_is_an_error():
    model = BayesianLinearRegression(solver="sherman-morrison", drift={"lod": 1e-3})
    with pytest.raises(ValueError, match="drift names 'lod'"):
        model.learn_many(*linear_data(50, 2))


def test_a_window_in_time_needs_times():
    model, (x, y) = BayesianLinearRegression(window=timedelta(days=1)), linear_data(1, 2)
    before = state(model)
    with pytest.raises(ValueError, match="time"):
        model.learn_one(dicts(x)[0], y[0])
    assert state(model) == before


def test_several_quantiles_at_once():
    (model := BayesianLinearRegression()).learn_many(*linear_data(30, 1))
    forecast = model.predict_dist_one({0: 1.0})
    close(forecast.quantile([0.1, 0.9]), forecast.interval(0.8))
