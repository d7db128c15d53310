"""Coefficient paths, windows, drift, late targets and scikit-learn."""

import pickle
from collections import deque
from datetime import timedelta

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.regression.rolling import RollingOLS

import streamblr
from streamblr import AdaptiveRegression, plot
from streamblr import BayesianLinearRegression as Model
from streamblr.sklearn import BayesianRegressor
from tests.support.models import every_model
from tests.support.oracle import Batch, close, dicts, learn, linear_data, state, with_ones

KALMAN = {"solver": "sherman-morrison"}


@pytest.mark.parametrize("features", [1, 4, 17])
@pytest.mark.usefixtures("engine")
def test_the_path_is_recursive_least_squares(features):
    x, y = linear_data(120, features)
    found = Model().predict_learn_many(x, y, coefficients=True)
    fit, start = sm.RecursiveLS(y, with_ones(x)).fit(), features + 2
    close(found.coefficients[start:], fit.recursive_coefficients.filtered.T[start:], 1e-8)
    for rows in start, 60, 120:
        close(
            found.coefficient_std[rows - 1], sm.OLS(y[:rows], with_ones(x[:rows])).fit().bse, 1e-8
        )


@every_model
def test_a_path_is_the_models_own_account_after_each_row(make):
    x, y = linear_data(45, 3)
    x[:20, 2] = 2 * x[:20, 1] if make().__class__ is Model and make()._diffuse else x[:20, 2]
    found, model = make().predict_learn_many(x, y, t=np.arange(45), coefficients=True), make()
    for i, row in enumerate(dicts(x)):
        model.learn_one(row, y[i], t=i)
        if isinstance(model, Model):
            names, mean, std = model.posterior.names, model.posterior.mean, model.posterior.std
        else:
            names, mean = tuple(model.trust.coefficients), list(model.trust.coefficients.values())
            std = list(model.trust.coefficient_std.values())
        assert found.names == names
        np.testing.assert_allclose(found.coefficients[i], mean, rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(found.coefficient_std[i], std, rtol=1e-5)


def test_paths_as_a_frame_and_as_a_figure():
    x, y = linear_data(50, 2)
    X = pd.DataFrame(x, pd.date_range("2024", periods=50), ["a", r"_$\bad{$"])
    found = pickle.loads(pickle.dumps(Model().predict_learn_many(X, y, coefficients=True)))
    frame = found.to_frame()
    assert (
        frame.index.equals(X.index)
        and frame["coef_a"].tolist() == found.coefficients[:, 1].tolist()
    )
    assert isinstance(Model().predict_learn_many(pl.from_pandas(X), y).to_frame(), pl.DataFrame)
    ax = plot.paths(found, ax=plt.figure().gca())
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(X.columns)
    band = ax.collections[0].get_paths()[0].vertices
    last = np.unique(band[band[:, 0] == band[:, 0].max(), 1])
    close(last, sm.OLS(y, with_ones(x)).fit().conf_int()[1])
    with pytest.raises(ValueError, match="coefficients=True"):
        plot.paths(Model().predict_learn_many(x, y))
    plt.close("all")


def test_a_window_of_four():
    found = Model(window=4).predict_learn_many(np.c_[1:7], [1, 2, 3, 8, 10, 13], coefficients=True)
    close(found.coefficients[2:, 1], [1, 2.2, 2.9, 3.2])


@pytest.mark.parametrize(("window", "features"), [(5, 2), (16, 4), (17, 9), (100, 3), (129, 17)])
@pytest.mark.usefixtures("engine")
def test_a_window_is_rolling_least_squares_once_a_spike_has_left(window, features):
    x, y = linear_data(5 * window + 40, features)
    fit = RollingOLS(y, with_ones(x), window).fit(method="pinv", reset=1)
    x[window + 3, 0], y[window + 9] = 1e12, -1e12
    found = Model(window=window).predict_learn_many(x, y, coefficients=True)
    for rows in slice(window - 1, window + 3), slice(2 * window + 9, None):
        close(found.coefficients[rows], fit.params[rows], 1e-8)
        close(found.coefficient_std[rows], fit.bse[rows], 1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_a_window_in_time_is_the_fit_to_its_rows_however_it_is_fed(seed, tmp_path):
    rng, (x, y) = np.random.default_rng(seed), linear_data(500, 3)
    t, w = (
        np.cumsum(rng.choice([0, 0.1, 1, 1, 40], 500, p=[0.2, 0.3, 0.3, 0.19, 0.01])),
        rng.uniform(1, 3, 500),
    )
    x[:200, 2] = 0
    params = {"window": timedelta(seconds=30), "weights": "precision", "alpha": 0.1}
    model, straight = Model(**params), learn(Model(**params), x, y, w=w, t=t)
    for rows in np.split(np.arange(500), np.unique([200, *rng.integers(1, 500, 12)])):
        model.learn_many(x[rows, : 2 + (rows[0] >= 200)], y[rows], w[rows], t[rows])
        last = rows[-1] - int(model._state().arrays()["clock.held"][0])  # after an unheard-of gap
        inside = (t > t[last] - 30) & (np.arange(500) <= last)
        oracle = Batch(x[inside], y[inside], w[inside], 0.1)
        close(model.posterior.mean, oracle.mean[: len(model.posterior.mean)])
        assert model.posterior.n == inside.sum()
        if rng.random() < 0.5:
            model.save(tmp_path / "state")
            model = streamblr.load(tmp_path / "state")
    close(model.posterior.mean, straight.posterior.mean, 1e-12)


def test_a_column_that_leaves_the_window_is_undetermined_again():
    x, y = linear_data(60, 2)
    x[30:, 1] = 5
    posterior = learn(Model(window=20), x, y).posterior
    assert posterior.undetermined == ("intercept", 1) and posterior.df == 18


@pytest.mark.parametrize(("flag", "window"), [("25", 25), ("25m", timedelta(minutes=25))])
def test_a_window_on_the_command_line_resumes(run, tmp_path, flag, window):
    (x, y), t = linear_data(90, 1), 60 * np.arange(90)
    frame = pd.DataFrame({"t": t, "x": x[:, 0], "y": y})
    flags = "--target", "y", "--time", "t", "--window", flag, "--state", tmp_path / "state"
    means = [
        m for rows in (50, 90) for m in run(frame[:rows].to_csv(index=False), *flags).column("mean")
    ]
    assert means[1:] == Model(window=window).predict_learn_many(x, y, t=t).mean.tolist()[1:]
    close(streamblr.load(tmp_path / "state").posterior.mean, Batch(x[-25:], y[-25:], alpha=0).mean)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"window": 0}, "window must"),
        ({"window": 2.5}, "window must"),
        ({"window": 5, "robust": True}, "cannot be"),
        ({"weights": "variance"}, "weights must"),
        ({"drift_per": 5}, "needs a drift"),
        ({"drift": {"a": -1}, **KALMAN}, "drift must"),
    ],
)
def test_bad_parameters_name_their_cause(params, message):
    with pytest.raises(ValueError, match=message):
        Model(**params)


def test_drift_by_name_and_by_time_is_a_kalman_filter(run, tmp_path):
    (x, y), t = linear_data(80, 2), np.cumsum(np.random.default_rng(0).choice([0, 60, 600], 80))
    drift = {"intercept": 0.3, "b": 0.02}
    model = Model(0.5, 4.0, drift=drift, drift_per=timedelta(minutes=1), **KALMAN)
    mean, covariance, expected = np.zeros(3), np.diag([1e9, 2, 2]), []
    for phi, target, wait in zip(with_ones(x), y, np.diff(t, prepend=t[0] - 60), strict=True):
        covariance = covariance + np.diag([0.3, 0, 0.02]) * wait / 60 / 4
        variance, gain = phi @ covariance @ phi + 1 / 4, covariance @ phi
        expected.append([phi @ mean, variance])
        mean = mean + gain * (target - phi @ mean) / variance
        covariance = covariance - np.outer(gain, gain) / variance
    frame = pd.DataFrame(x, columns=["a", "b"])
    first = model.predict_learn_many(frame[:30], y[:30], t=t[:30])
    rest = pickle.loads(pickle.dumps(model)).predict_learn_many(frame[30:], y[30:], t=t[30:])
    close(
        np.c_[np.r_[first.mean, rest.mean], np.r_[first.variance, rest.variance]][1:],
        expected[1:],
        1e-5,
    )
    flags = "--alpha .5 --beta 4 --drift intercept=0.3 --drift b=0.02 --drift-per 1m --time t"
    found = run(frame.assign(y=y, t=t).to_csv(index=False), "--target", "y", *flags.split())
    close(found.column("mean")[30:], rest.mean)


@pytest.mark.parametrize("by_name", [False, True])
def test_drift_and_the_gate_in_pascals_as_in_kilopascals(by_name):
    rng = np.random.default_rng(0)
    pressure = 101.3 + rng.normal(0, 0.5, 1500)
    y = 0.4 * pressure + np.cumsum(rng.normal(0, 0.05, 1500)) + rng.normal(0, 0.1, 1500)
    spiked = y + 500 * (np.arange(1500) == 1000)
    for unit in 1, 1000:
        drift = {"intercept": 0.25, 0: 1e-6 / unit**2} if by_name else 1e-4
        found = Model(drift=drift, robust=True, **KALMAN).predict_learn_many(
            np.c_[pressure * unit], spiked
        )
        lower, upper = found.interval()
        assert np.isfinite(found.std[20:]).all() and found.std[100:].max() < 1.5
        assert np.abs(found.mean - y)[1000:1100].max() < 1.2
        assert 0.92 < np.mean(((lower <= y) & (y <= upper))[100:]) < 0.98


def late_stream(kind, rows=8000):
    rng, (x, y) = np.random.default_rng(1), linear_data(rows, 2, noise=0.3)
    cycle = 3 * np.sin(np.arange(rows) * np.pi / 12)
    return x, y + {"walk": np.cumsum(rng.normal(size=rows)), "steady": 0, "cycle": cycle}[kind]


@pytest.mark.parametrize("delay", [1, 5, 24])
@pytest.mark.parametrize("kind", ["walk", "steady", "cycle"])
def test_intervals_cover_with_late_targets(delay, kind):
    (x, y), model, waiting, intervals = (
        late_stream(kind),
        AdaptiveRegression(delay=delay),
        deque(),
        [],
    )
    for row, target in zip(dicts(x), y, strict=True):
        intervals.append(model.predict_dist_one(row).interval())
        waiting.append((row, target))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())
    backtest = AdaptiveRegression(delay=delay).predict_learn_many(x, y).interval()
    for lower, upper in np.transpose(intervals), backtest:
        coverage = np.mean(((lower <= y) & (y <= upper))[200:])
        print(kind, delay, round(coverage, 3), np.mean((upper - lower)[200:]).round(2))
        assert 0.92 < coverage < 0.98
    close(np.transpose(backtest)[200:], intervals[200:], 1e-9)


@pytest.mark.parametrize("where", ["x", "y"])
@pytest.mark.parametrize(
    ("code", "run"),
    [*((code, 12) for code in (9.9e37, -9.9e37, 1e12, 2**32 - 1, 9999)), (9.9e37, 300)],
)
def test_a_run_of_overrange_codes_is_shrugged_off(code, where, run):
    x, y = linear_data(1500 + run, 2, noise=0.1)
    clean = AdaptiveRegression().predict_learn_many(x, y)
    spoilt = x.copy(), y.copy()
    (spoilt[0][:, 0] if where == "x" else spoilt[1])[1000 : 1000 + run] = code
    found, after = AdaptiveRegression().predict_learn_many(*spoilt), slice(1100 + run, 1300 + run)
    print(code, where, run, np.abs(found.mean - y)[after].mean(), found.std[after].mean())
    assert np.abs(found.mean - y)[after].mean() < 1.3 * np.abs(clean.mean - y)[after].mean()
    assert found.std[after].mean() < 1.5 * clean.std[after].mean()


@pytest.mark.parametrize(
    ("where", "run"), [("x", 3), ("x", 12), ("x", 28), ("y", 3), ("y", 12), ("y", 32), ("y", 300)]
)
@pytest.mark.parametrize("first", [0, 2])
def test_overrange_codes_among_the_first_rows(first, run, where):
    x, y = linear_data(run + 300, 2, noise=0.1)
    clean = AdaptiveRegression().predict_learn_many(x[run:], y[run:])
    (x[:, 0] if where == "x" else y)[first : first + run] = 9.9e37
    found = AdaptiveRegression().predict_learn_many(x, y)
    assert np.abs(found.mean - y)[-200:].mean() < 1.5 * np.abs(clean.mean - y[run:])[-200:].mean()
    assert found.std[-200:].mean() < 2 * clean.std[-200:].mean()


@pytest.mark.parametrize(("name", "cause"), [("typo", "typo"), ("c", "holds categories")])
def test_drift_for_no_coefficient_is_refused(run, name, cause):
    feed = "a,c,y\n" + "".join(f"{i % 7},{'pq'[i % 2]},{i % 5}\n" for i in range(100))
    refused = run(feed, "--target", "y", "--feature", "c", "--drift", f"{name}=0.01")
    assert refused.status == 2 and cause in refused.err
    flags = [
        "--target",
        "y",
        "--feature",
        "c",
        "--lag",
        "1",
        "--drift",
        "c=p=0.01",
        "--drift",
        "y_lag1=0.01",
    ]
    assert run(feed, *flags).status == 0


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2024", periods=50, freq="M"),
        pd.MultiIndex.from_product([range(25), [0, 1]]),
    ],
)
def test_paths_are_drawn_on_any_index(index):
    x, y = linear_data(50, 2)
    found = Model().predict_learn_many(pd.DataFrame(x, index), y, coefficients=True)
    ax = plot.paths(found, ax=plt.figure().gca())
    ax.figure.canvas.draw()
    assert ax.lines[0].get_ydata()[-1] == found.coefficients[-1, 1]


def test_a_wide_regressor_with_alpha_zero_predicts_by_its_coefficients():
    x, y = linear_data(70, 200)
    regressor = BayesianRegressor(alpha=0).fit(x[:60], y[:60])
    close(regressor.predict(x[:60]), y[:60], 1e-8)
    close(regressor.predict(x[60:]), x[60:] @ regressor.coef_ + regressor.intercept_)


def test_a_refused_row_leaves_a_window_as_it_was():
    model = learn(Model(window=40), *linear_data(16, 2))
    before = state(model)
    with pytest.raises(ValueError, match="row 30"):
        model.learn_many(linear_data(40, 2)[0], np.where(np.arange(40) == 30, np.nan, 1))
    assert state(model) == before


@parametrize_with_checks([BayesianRegressor(), BayesianRegressor(alpha=1.0, fit_intercept=False)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_regressor_in_a_pipeline_and_in_pieces():
    x, y = linear_data(120, 3)
    ours, theirs = (
        cross_val_score(make_pipeline(PolynomialFeatures(2), regressor), x, y)
        for regressor in (BayesianRegressor(alpha=0), LinearRegression())
    )
    close(ours, theirs)
    regressor = BayesianRegressor().partial_fit(x[:50], y[:50]).partial_fit(x[50:], y[50:])
    fit = sm.OLS(y, with_ones(x)).fit()
    close([regressor.intercept_, *regressor.coef_], fit.params)
    close(regressor.posterior_.std, fit.bse)
    mean, std = regressor.predict(x, return_std=True)
    close([mean, std], [fit.fittedvalues, fit.get_prediction().se_obs * np.sqrt(116 / 114)])
