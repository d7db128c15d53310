"""The defaults are least squares: statsmodels and NIST are the oracles."""

import json
import pickle
from functools import reduce

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from river import datasets, time_series

import streamblr
import streamblr.dask
from streamblr import AdaptiveRegression, Prior, hyperparameters
from streamblr import BayesianLinearRegression as Model
from streamblr.bases import Fourier
from tests.regression.test_exact import nist_sets
from tests.support.oracle import Batch, close, dicts, learn, linear_data, state, with_ones


def same(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance)


def check(model, x, y, units=1.0, w=None, tolerance=1e-6):
    """statsmodels is given unit-free columns, since its own rank test has units."""
    fit = sm.WLS(y, with_ones(x), 1.0 if w is None else w).fit(method="qr")
    posterior, units = model.posterior, np.r_[1, np.broadcast_to(units, x.shape[1])]
    same(posterior.mean * units, fit.params, tolerance)
    same(posterior.std * units, fit.bse, tolerance)
    same(np.transpose(posterior.interval()) * units[:, None], fit.conf_int(), tolerance)
    same([posterior.df, posterior.residual_variance], [fit.df_resid, fit.scale], tolerance)
    probe = np.linspace(-1, 2, x.shape[1])
    forecast = model.clone({"alpha": 0}, include_attributes=True).predict_dist_one(
        dict(zip(posterior.names[1:], probe * units[1:], strict=True))
    )
    expected = fit.get_prediction(np.r_[1, probe], weights=1.0).conf_int(obs=True)[0]
    same(forecast.interval(), expected, tolerance)
    assert posterior.undetermined == ()


def batched(x, y, w=None, **params):
    model = Model(**params)
    model.learn_many(x, y, w)
    return model


def merged(x, y):
    return reduce(Model.merge, [batched(x[i : i + 3], y[i : i + 3]) for i in range(0, len(y), 3)])


def on_dask(x, y):
    frame = dd.from_pandas(pd.DataFrame(x).assign(y=y), npartitions=4)
    return streamblr.dask.fit(Model(), frame, "y")


WAYS = {
    "rows": lambda x, y: learn(Model(), x, y),
    "batch": batched,
    "merge": merged,
    "dask": on_dask,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", [(10, 7), (55, 50), (200, 4)])
@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1, 1e9, "mixed"])
def test_the_default_is_ordinary_least_squares(way, shape, unit):
    x, y = linear_data(*shape)
    units = np.resize([1e-9, 1e9, 1, 1e-5], shape[1]) if unit == "mixed" else unit
    check(WAYS[way]((x + 3) * units, y), x + 3, y, units)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_so_is_the_command_line(run, tmp_path, unit):
    x, y = linear_data(12, 7)
    content = pd.DataFrame(x * unit).add_prefix("x").assign(y=y).to_csv(index=False)
    run(content, "--target", "y", "--model", "exact", "--state", tmp_path / "state")
    check(streamblr.load(tmp_path / "state"), x, y, unit)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.usefixtures("engine")
def test_forgetting_is_weighted_least_squares_in_any_units(unit):
    x, y = linear_data(400, 5)
    fit = sm.WLS(y, with_ones(x), 0.97 ** np.arange(400)[::-1]).fit()
    forecasts = [
        Model(forgetting=0.97).predict_learn_many(x * u, y, coefficients=True) for u in (unit, 1)
    ]
    same(forecasts[0].coefficients[-1] * np.r_[1, [unit] * 5], fit.params, 1e-9)
    same(forecasts[0].std[12:], forecasts[1].std[12:], 1e-9)


@pytest.mark.parametrize("stuck", [0.0, 3.7, "twin"])
@pytest.mark.parametrize("forgetting", [0.9, 0.999])
def test_forgetting_outlasts_a_feature_that_sticks(stuck, forgetting):
    x, _ = linear_data(120_000, 2)
    x[1000:-500, 1] = 3 * x[1000:-500, 0] + 1 if stuck == "twin" else stuck
    y = 1 + x @ [2, -1] + np.random.default_rng(1).normal(0, 0.1, len(x))
    found = Model(forgetting=forgetting).predict_learn_many(x, y, coefficients=True)
    assert np.isfinite(found.variance[20:]).all() and np.abs(found.coefficients[20:]).max() < 100
    assert np.abs(found.mean - y)[20:-500].max() < 1 and np.abs(found.mean - y)[-490:].max() < 1


NIST_DIGITS = {"Filip": 7, "Longley": 10, "Pontius": 11, "Wampler4": 7.5, "Wampler5": 5.5}


@pytest.mark.parametrize("way", ["rows", "batch"])
@pytest.mark.usefixtures("engine")
def test_nist_by_default(data, way):
    cases, digits = json.loads((data / "nist/strd.json").read_text()), {}
    for name, x, y, intercept, certified in nist_sets(data):
        model = Model(intercept=intercept)
        learn(model, x, y) if way == "rows" else model.learn_many(x, y)
        errors = np.array(cases[name]["coef_sd"], float)
        worst = np.abs(model.posterior.mean / certified - 1).max()
        worst_std = np.abs(model.posterior.std / errors - 1).max() if errors.all() else 0
        digits[name] = tuple(round(float(-np.log10(e + 1e-16)), 1) for e in (worst, worst_std))
    print(digits)
    assert not {name: d for name, d in digits.items() if min(d) < NIST_DIGITS.get(name, 9)}


def deficient(kind, seed, rows=400):
    """Columns, the names that they leave open, and columns of full rank with the same span."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)) * 10.0 ** rng.integers(-6, 7, (3, 1))
    dummies = np.eye(4)[rng.integers(0, 4, rows)]
    if kind == "dummies":
        return np.c_[dummies, a], ("intercept", 0, 1, 2, 3), np.c_[dummies[:, 1:], a]
    if kind == "constant":
        return np.c_[a, np.full(rows, 0.1), np.zeros(rows), b], ("intercept", 1, 2), np.c_[a, b]
    if kind == "difference":
        start = 1.7e9 + 1e4 * a / a.std()
        end = start + 60 + b / b.std()
        return np.c_[start, end, end - start, c], (0, 1, 2), np.c_[start - 1.7e9, end - start, c]
    if kind == "printed":  # with 15 digits, as a spreadsheet saves them
        return (
            np.char.mod("%.15g", np.c_[a, 1.8 * a + 32 * a.std(), c]).astype(float),
            ("intercept", 0, 1),
            np.c_[a, c],
        )
    return np.c_[a, c, 0.3 * a / a.std() - c / c.std() / 7, b], (0, 1, 2), np.c_[a, c, b]


@pytest.mark.parametrize("way", ["rows", "batch", "merge"])
@pytest.mark.parametrize("kind", ["dummies", "constant", "difference", "printed", "sum"])
def test_collinear_columns_stay_sane_and_are_named(way, kind):
    for seed in range(12):
        x, open_names, basis = deficient(kind, seed, 120 if way == "merge" else 400)
        basis = basis / basis.std(axis=0)
        y = basis.sum(axis=1) + np.random.default_rng(99).normal(size=len(x))
        model, fit = WAYS[way](x, y), sm.OLS(y, with_ones(basis)).fit()
        posterior, forecasts = model.posterior, model.predict_many(x, with_dist=True)
        assert (posterior.undetermined, posterior.df) == (open_names, fit.df_resid)
        close(forecasts.interval(), fit.get_prediction().conf_int(obs=True).T, 1e-5)
        same(
            [posterior.mean[-1] * x[:, -1].std(), posterior.std[-1] * x[:, -1].std()],
            [fit.params[-1], fit.bse[-1]],
            1e-5,
        )
        assert np.isfinite(
            [posterior.log_evidence, *posterior.std, *posterior.sample(seed=0)[0]]
        ).all()
        assert np.abs(posterior.sample_curves(dicts(x[:5]), 20, seed=0) - y[:5]).max() < 8
    assert "0 *" in repr(posterior) or "1 *" in repr(posterior)


def test_a_direction_that_no_row_has_taken_is_unknown_in_any_units():
    x, y = linear_data(50, 1)
    model = batched(np.c_[x, 2 * x] * 1e-9, y, alpha=0)
    assert model.predict_dist_one({0: 1e-9, 1: 2e-9}).std < 2
    assert 500 < model.predict_dist_one({0: 1e-9, 1: 0}).std < np.inf
    assert 500 < model.predict_dist_one({"new": 1e-9}).std < np.inf
    x[40:] *= 0
    late = learn(Model(), np.c_[x[::-1], np.arange(50) >= 30], y)
    check(late, np.c_[x[::-1], np.arange(50) >= 30], y)


@pytest.mark.parametrize("shape", [(10, 7), (55, 50)])
def test_intervals_cover_with_few_rows(shape):
    covered = []
    for seed in range(400):
        x, y = linear_data(shape[0] + 1, shape[1], seed)
        lower, upper = batched(x[1:], y[1:], alpha=0).predict_dist_one(dicts(x)[0]).interval()
        covered.append(lower <= y[0] <= upper)
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("params", [{}, {"beta": 4.0}, {"solver": "sherman-morrison"}])
def test_released_calls_stay_finite_after_two_rows(params):
    x, y = linear_data(2, 3)
    model = learn(Model(**params), x, y)
    posterior, forecast = model.posterior, model.predict_dist_one({0: 1, 1: 2})
    today = learn(Model(**params, prior=posterior.as_prior()), x, y)
    tuned = hyperparameters.empirical_bayes(model), hyperparameters.variational(model)
    values = [1 / model.alpha, *forecast.interval(), *forecast.sample(2, 0), *posterior.mean]
    values += [*posterior.sample(seed=0)[0], today.predict_one({0: 1}), *(t.alpha for t in tuned)]
    assert np.isfinite(values).all() and json.dumps(model.alpha) == "1e-06"
    same(posterior.log_evidence, learn(Model(1e-6, **params), x, y).posterior.log_evidence)


def test_the_default_stays_flat_and_a_given_alpha_stays_given(tmp_path):
    x, y = linear_data(30, 2)
    x *= 1e-4
    for alpha, model in (0, Model()), (1e-6, Model(1e-6)):
        model.save(tmp_path / "state")
        twins = model.clone(), pickle.loads(pickle.dumps(model)), streamblr.load(tmp_path / "state")
        for twin in *twins, Model(alpha=model.alpha), model.clone({"max_features": 9}, True):
            close(learn(twin, x, y).posterior.mean, Batch(x, y, alpha=alpha).mean)
    assert "alpha=flat" in repr(Model())
    flat, given = batched(x[:9], y[:9]), batched(x[9:], y[9:], alpha=1e-6)
    for joint in flat.merge(given), given.merge(flat), batched(x, y).clone({"alpha": 1e-6}, True):
        Batch(x, y).check(joint)


def test_a_prior_for_some_names_leaves_the_others_flat():
    x, y = linear_data(12, 3)
    model = learn(Model(prior=Prior([0], [2], [[0.25]])), x * [1, 1e-8, 1e8], y)
    fit = sm.OLS(np.r_[y, 4], np.vstack([with_ones(x), [0, 2, 0, 0]])).fit()
    same(model.posterior.mean * [1, 1, 1e-8, 1e8], fit.params)
    assert model.posterior.df == fit.df_resid == model.merge(model.clone()).posterior.df


def test_the_tuners_see_tiny_and_collinear_columns():
    x, y = linear_data(60, 2)
    x = np.c_[x, x.sum(axis=1)]
    tuned = [hyperparameters.empirical_bayes(batched(x * unit, y)) for unit in (1, 1e-9)]
    oracle = hyperparameters.empirical_bayes(batched(x, y, alpha=1.0))
    same(
        [tuned[0].alpha, tuned[1].alpha * 1e18, tuned[1].beta],
        [oracle.alpha] * 2 + [oracle.beta],
        1e-4,
    )


@pytest.mark.parametrize(("regressor", "q"), [(Model(), 0), (AdaptiveRegression(), 1)])
def test_rivers_snarimax_is_stable(regressor, q):
    model = time_series.SNARIMAX(p=2, d=0, q=q, m=24, sp=1, sq=q, regressor=regressor)
    y, errors = np.array([y for _, y in datasets.WaterFlow()]), []
    for i in range(len(y) - 12):
        model.learn_one(y[i])
        errors.append(np.abs(model.forecast(12) - y[i + 1 : i + 13]).mean())
    assert np.mean(errors[12:]) < y.std()


@pytest.mark.parametrize("way", ["rows", "batch", "merge"])
def test_precision_weights_are_weighted_least_squares(way):
    x, y = linear_data(150, 3)
    w, params = 10 ** np.random.default_rng(0).uniform(-2, 3, 150), {"weights": "precision"}
    model = learn(Model(**params), x, y, w=w) if way == "rows" else batched(x, y, w, **params)
    if way == "merge":
        model = batched(x[:50], y[:50], w[:50], **params).merge(
            batched(x[50:], y[50:], w[50:], **params)
        )
    check(model, x, y, w=w, tolerance=1e-8)
    assert model.posterior.n == 150


def test_the_evidence_under_precision_weights():
    from scipy import stats

    (x, y), w = linear_data(9, 2), np.linspace(0.5, 7, 9)
    model = learn(Model(2.0, 3.0, intercept=False, weights="precision"), x, y, w=w)
    expected = stats.multivariate_normal.logpdf(y, cov=x @ x.T / 2 + np.diag(1 / (3 * w)))
    same(model.posterior.log_evidence, expected, 1e-9)


@pytest.mark.parametrize(
    "model",
    [
        AdaptiveRegression(),
        AdaptiveRegression(delay=3),
        Model(),
        Model(forgetting=0.99, robust=True),
        Model(window=99),
    ],
)
@pytest.mark.parametrize("unit", [1e-3, 40])
def test_precision_weights_keep_the_intervals_honest(model, unit):
    (x, y), rng = linear_data(6000, 3, noise=0), np.random.default_rng(1)
    w = rng.choice([0.04, 1, 25], 6000)
    y += rng.normal(size=6000) / np.sqrt(w)
    found = model.clone({"weights": "precision"}).predict_learn_many(x, y, w * unit)
    lower, upper = found.interval()
    for weight in 0.04, 1, 25:
        assert 0.92 < np.mean(((lower <= y) & (y <= upper))[300:][w[300:] == weight]) < 0.985
    assert np.std((found.mean - y)[300:][w[300:] == 25]) < 0.25


@pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.DataFrame, lambda rows: np.array(pd.DataFrame(rows), object)]
)
def test_rows_with_a_missing_value_are_skipped_on_request(library):
    x, y = linear_data(90, 2)
    cells, targets, w = x.astype(object), y.copy(), np.ones(90)
    cells[3, 0], cells[40, 1], targets[50], w[60] = None, np.nan, np.nan, np.nan
    X, keep = (
        library({"a": cells[:, 0].tolist(), "b": cells[:, 1].tolist()}),
        ~np.isin(range(90), [3, 40, 50, 60]),
    )
    one, other = Model(), Model()
    with pytest.raises((TypeError, ValueError), match="row 3"):
        one.learn_many(X, targets)
    one.learn_many(X, targets, w, missing="skip")
    found = other.predict_learn_many(X, targets, w, missing="skip", coefficients=True)
    for model in one, other:
        check(model, x[keep], y[keep])
    assert np.flatnonzero(np.isnan(found.std)).tolist() == [3, 40]
    assert found.coefficients[50].tolist() == found.coefficients[49].tolist()
    before, targets[70] = state(one), np.inf
    with pytest.raises(ValueError, match="row 70"):
        one.learn_many(X, targets, missing="skip")
    assert state(one) == before


def test_pandas_labels_are_respected():
    x, y = linear_data(40, 2)
    X, w = pd.DataFrame(x, index=np.arange(40) + 100), np.linspace(1, 2, 40)
    targets, weights = (pd.Series(values, X.index) for values in (y, w))
    check(
        batched(X, targets[::-1], weights.sample(frac=1, random_state=0), weights="precision"),
        x,
        y,
        w=w,
    )
    check(batched(X[5:], targets), x[5:], y[5:])
    check(batched(X, pd.Series(y)), x, y)
    with pytest.raises(ValueError, match="index of y"):
        batched(X, targets.set_axis(X.index + 7))
    with pytest.raises(ValueError, match="pair their rows by label, or"):
        batched(pd.DataFrame(x)[::-1], pd.Series(y[::-1]))


@pytest.mark.parametrize("rows", [20, 9000])
def test_booleans_are_numbers_with_no_look_at_each(rows, monkeypatch):
    x, y = linear_data(rows, 2)
    monkeypatch.setattr("streamblr.regression.arrays.check_in_row", None)
    for frame in (
        pd.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0}),
        pl.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0}),
    ):
        check(batched(frame, y), np.c_[x[:, 0], x[:, 1] > 0], y)


def test_a_dask_key_may_be_a_feature_too():
    x, y = linear_data(60, 1)
    table = pd.DataFrame({"x": x[:, 0], "k": np.arange(60) % 2, "y": y})
    frame = dd.from_pandas(table, npartitions=3)
    models = streamblr.dask.fit_by_key(Model(), frame, "y", "k", features=["x", "k"])
    fit = sm.OLS(y[1::2], with_ones(x[1::2])).fit()
    same(streamblr.dask.predict(models, frame, "k").compute()["mean"][1::2], fit.fittedvalues)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [2, 5, 40])
@pytest.mark.usefixtures("engine")
def test_among_equally_good_fits_the_standardised_slopes_are_least(intercept, rows):
    x, y = linear_data(rows + 3, 12)
    x[3:, 4], x[3:, 9] = x[3:, 0] - x[3:, 7], 2 * x[3:, 11]
    centre, level = intercept * x[3:].mean(axis=0), intercept * y[3:].mean()
    spread = np.linalg.norm(x[3:] - centre, axis=0)
    slopes = np.linalg.pinv((x[3:] - centre) / spread, 1e-12) @ (y[3:] - level) / spread
    expected, order = level + (x - centre) @ slopes, np.random.default_rng(0).permutation(12)
    for columns in x, x[:, order] * 10.0 ** np.arange(-6, 6):
        model = learn(Model(0, intercept=intercept), columns[3:], y[3:])
        close([model.predict_one(row) for row in dicts(columns)], expected, 1e-8)
        close(model.predict_many(columns), expected, 1e-8)
        close(model.posterior.predict_joint(dicts(columns))[0], expected, 1e-8)


def test_a_wide_young_model_forecasts_from_its_leading_columns():
    x, y = linear_data(70, 200)
    model = batched(x[:60], y[:60], alpha=0)
    close(model.predict_many(x[:60]), y[:60], 1e-8)
    close(model.predict_many(x[:60] + 1e-7), y[:60], 1e-4)
    for row, found in zip(with_ones(x[60:]), model.predict_many(x[60:]), strict=True):
        inverses = [np.linalg.pinv(with_ones(x[:60])[:, :k]) for k in range(1, 61)]
        shares = [row[: len(inverse)] @ inverse for inverse in inverses]
        close(found, [share for share in shares if share @ share <= 4][-1] @ y[:60], 1e-8)


def test_a_wave_that_is_zero_at_every_row_gets_no_slope(run):
    y = np.sin(np.pi * np.arange(400) / 3) + np.random.default_rng(0).normal(0, 0.2, 400)
    model = Fourier(12, 6) | Model()
    for t, target in enumerate(y):
        model.learn_one({"t": t}, target)
    assert abs(model.predict_one({"t": 400.5})) < 1.5
    times = 1_700_006_400 + 4 * 3600 * np.arange(400) + 60 * (np.arange(400) == 300)
    feed = pd.DataFrame({"t": times, "y": y}).to_csv(index=False)
    found = run(feed, *["--target", "y", "--time", "t", "--season", "1d", "--model", "exact"])
    assert np.abs(found.column("mean")[50:] - y[50:]).max() < 1
