"""What the tabular models learn, against the truth and against batch methods."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV
from sklearn.metrics import log_loss, r2_score
from statsmodels.datasets import fair
from statsmodels.regression.mixed_linear_model import MixedLM

from streamblr import AdaptiveRegression, TabularClassifier, TabularRegression
from tests.tabular.tables import error, shops, taught

NEW_ROWS, _, NEW_TRUTH = shops(1000, seed=99)


def categorical(rows):
    return pd.DataFrame(rows).astype({"kind": "category"})


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("count", [300, 3000])
def test_it_beats_boosting_on_a_raw_table(count):
    rows, y, _ = shops(count)
    boosted = HistGradientBoostingRegressor().fit(categorical(rows), y)
    theirs = rms(boosted.predict(categorical(NEW_ROWS)) - NEW_TRUTH)
    assert error(taught(TabularRegression(), rows, y), NEW_ROWS, NEW_TRUTH) < 0.8 * theirs


def test_it_goes_on_improving_past_its_sample_in_bounded_memory():
    rows, y, _ = shops(200_000, noise=2)
    model = taught(TabularRegression(), rows[:4096], y[:4096])
    early, size = error(model, NEW_ROWS, NEW_TRUTH), model._raw_memory_usage
    taught(model, rows[4096:], y[4096:])
    assert error(model, NEW_ROWS, NEW_TRUTH) < 0.5 * early
    assert model._raw_memory_usage < size + 1e6


@pytest.mark.parametrize("count", [2000, 12_000])
@pytest.mark.parametrize("key", ["size", "kind", "useless", "target"])
def test_sorted_rows_do_little_harm(key, count):
    rows, y, _ = shops(count)
    order = np.argsort(y if key == "target" else [x[key] for x in rows], kind="stable")
    model = taught(TabularRegression(), [rows[i] for i in order], y[order])
    assert error(model, NEW_ROWS, NEW_TRUTH) < 0.3  # the noise; the truth's spread is 1.2


def test_wild_values_do_little_harm():
    rows, y, _ = shops(3000)
    for i, wild in zip(range(5, 3000, 300), [1e9, -1e300, np.inf, -9999, 10**400] * 2, strict=True):
        rows[i]["size"], y[i + 100] = wild, 1e9
    model = taught(TabularRegression(), rows, y)
    assert error(model, NEW_ROWS, NEW_TRUTH) < 0.15
    assert abs(model.predict_one(NEW_ROWS[0] | {"size": 1e200})) < 10


def test_a_late_feature_and_a_late_value_are_taken_up():
    rows, y, _ = shops(12_000)
    extra = np.random.default_rng(1).uniform(-1, 1, 12_000)
    for i in range(10_000, 12_000):
        rows[i]["extra"], rows[i]["town"] = extra[i], "Leeds" if i % 4 else "Bath"
        y[i] += 2 * extra[i] + 3 * (i % 4 == 0)
    model, x = taught(TabularRegression(), rows, y), NEW_ROWS[0] | {"extra": 0, "town": "Leeds"}
    usual = model.predict_one(x)
    assert model.predict_one(x | {"extra": 0.5}) - usual == pytest.approx(1, abs=0.15)
    assert model.predict_one(x | {"town": "Bath"}) - usual == pytest.approx(3, abs=0.3)


def test_columns_of_noise_cost_little_more_than_they_cost_the_lasso():
    x, y = load_diabetes(return_X_y=True)
    shortfalls = []
    for rng in map(np.random.default_rng, range(3)):
        wide = np.c_[x / x.std(axis=0), rng.normal(size=(len(x), 150))]
        learned, tested = np.split(rng.permutation(len(x)), [330])
        model = TabularRegression()
        model.learn_many(wide[learned], y[learned])
        ours = r2_score(y[tested], model.predict_many(wide[tested]))
        lasso = LassoCV().fit(wide[learned], y[learned])
        shortfalls.append(lasso.score(wide[tested], y[tested]) - ours)
    assert np.mean(shortfalls) < 0.05


def test_small_groups_share_strength_as_in_a_mixed_model():
    rng = np.random.default_rng(0)
    schools, x = rng.integers(1500, size=9000), rng.normal(size=9000)
    y = 2 * x + 0.7 * rng.normal(size=1500)[schools] + rng.normal(size=9000)
    rows = [{"x": a, "school": f"s{school}"} for a, school in zip(x, schools, strict=True)]
    mixed = MixedLM(y[:7000], np.c_[np.ones(7000), x[:7000]], schools[:7000]).fit()
    effects = {school: effect.iloc[0] for school, effect in mixed.random_effects.items()}
    theirs = mixed.fe_params[0] + mixed.fe_params[1] * x + [effects.get(s, 0) for s in schools]
    model = taught(TabularRegression(), rows[:7000], y[:7000])
    assert error(model, rows[7000:], y[7000:]) < 1.01 * rms((theirs - y)[7000:])


def test_a_text_that_never_repeats_takes_bounded_memory():
    model = TabularRegression()
    for i in range(150_000):
        model.learn_one({"id": f"order {i}", "x": i * 37 % 11}, i * 37 % 11 + i * i % 7)
    assert model._raw_memory_usage < 5e6
    assert model.predict_one({"id": "new", "x": 5}) == pytest.approx(7, abs=1)


def test_a_prices_interval_widens_with_it_and_stops_at_zero():
    rng = np.random.default_rng(0)
    carats = rng.uniform(0.1, 3, 5000)
    prices = 1000 * carats**2 * rng.lognormal(0, 0.3, 5000)
    found = TabularRegression().predict_learn_many(carats[:, None], prices)
    lower, upper = found.interval(0.9)
    assert lower.min() >= 0
    is_covered, widths = (lower <= prices) & (prices <= upper), upper - lower
    fifths = np.array_split(500 + np.argsort(carats[500:]), 5)
    assert [is_covered[fifth].mean() for fifth in fifths] == pytest.approx([0.9] * 5, abs=0.07)
    assert widths[fifths[4]].mean() > 10 * widths[fifths[0]].mean()


def test_rows_in_time_order_gain_from_both_their_features_and_their_past():
    rows, y, _ = shops(4000, noise=0.1)
    y += np.cumsum(np.random.default_rng(1).normal(0, 0.1, 4000))
    numbers = np.array([[x["size"], x["age"] or 0] for x in rows])
    ours = TabularRegression().predict_learn_many(pd.DataFrame(rows), y).mean
    theirs = AdaptiveRegression().predict_learn_many(numbers, y).mean
    assert rms((ours - y)[1000:]) < 0.7 * rms((theirs - y)[1000:])


@pytest.mark.parametrize("seed", range(4))
def test_a_table_sorted_by_subject_is_not_forecast_from_its_last_row(seed):
    rng = np.random.default_rng(seed)
    subjects, x, levels = np.repeat(np.arange(40), 100), rng.normal(size=4000), rng.normal(size=40)
    truth = 10 * levels[subjects] + x
    rows = [{"subject": f"s{k}", "x": value} for k, value in zip(subjects, x, strict=True)]
    model = taught(TabularRegression(), rows, truth + rng.normal(size=4000))
    assert error(model, rows, truth) < 1


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_beat_boosting_and_are_near_the_truth(classes):
    rng = np.random.default_rng(1)
    rows, _, truth = shops(4000)
    chances = softmax(np.outer(truth, np.arange(classes)) - np.arange(classes) ** 2 / 3, axis=1)
    labels = (chances.cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    model = taught(TabularClassifier(), rows[:3000], labels[:3000])
    ours = model.predict_proba_many(pd.DataFrame(rows[3000:]))[list(range(classes))].to_numpy()
    boosted = HistGradientBoostingClassifier().fit(categorical(rows[:3000]), labels[:3000])
    theirs = boosted.predict_proba(categorical(rows[3000:]))
    assert log_loss(labels[3000:], ours) < log_loss(labels[3000:], theirs)
    assert np.abs(ours - chances[3000:]).mean() < 0.04


def test_classes_may_come_late_and_in_blocks():
    rng = np.random.default_rng(0)
    centres = {"ash": (0, 0), "elm": (5, 0), "oak": (0, 5)}
    model = TabularClassifier()
    for label, centre in centres.items():
        model.learn_many(centre + rng.normal(size=(3000, 2)), [label] * 3000)
    assert model.classes == list(centres)
    assert np.diag(model.predict_proba_many(np.array([*centres.values()]))).min() > 0.9


@pytest.mark.parametrize("count", [2000, 10_000])
def test_rows_sorted_by_label_give_the_true_probabilities(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 3))
    truth = 1 / (1 + np.exp(-2 * x[:, 0]))
    labels = rng.random(count) < truth
    model, order = TabularClassifier(), np.argsort(labels)
    model.learn_many(x[order], labels[order])
    assert rms(model.predict_proba_many(x)[:, 1] - truth) < 0.05


def test_a_file_that_ends_in_zeros_does_not_forecast_zero_for_everyone():
    table = fair.load_pandas().data
    y, model = table.pop("affairs"), TabularRegression()
    model.learn_many(table, y)
    found = model.predict_many(table, with_dist=True)
    assert found.mean.mean() == pytest.approx(y.mean(), rel=0.2)
    assert y.between(*found.interval(0.9)).mean() > 0.85


@pytest.mark.parametrize("unknown", [{"size": None}, {"kind": None}, {"kind": "a new kind"}])
def test_a_first_gap_or_a_new_value_widens_the_interval_by_its_effect(unknown):
    rows, y, _ = shops(3000, noise=0.05)
    model = taught(TabularRegression(), rows[:2000], y[:2000])
    intervals = [model.predict_dist_one(x | unknown).interval(0.9) for x in rows[2000:]]
    lower, upper = np.transpose(intervals)
    assert ((lower < y[2000:]) & (y[2000:] < upper)).mean() > 0.85


@pytest.mark.parametrize("change", ["level", "unit", "slope"])
def test_it_follows_a_stream_that_changes(change):
    rng = np.random.default_rng(0)
    x, is_late = rng.normal(size=(9000, 3)), np.arange(9000) > 8000
    plain = x[:, 0] + 0.3 * rng.normal(size=9000)
    y = {"level": plain + 50, "unit": plain / 1000, "slope": plain - 2 * x[:, 0]}[change]
    found = TabularRegression().predict_learn_many(x, np.where(is_late, y, plain))
    assert rms((found.mean - y)[8500:]) < (0.1 if change == "unit" else 0.45)


def test_many_small_effects_add_up():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 150))
    model = TabularRegression()
    model.learn_many(x[:4500], x[:4500].sum(axis=1) + rng.normal(size=4500))
    assert rms(model.predict_many(x[4500:]) - x[4500:].sum(axis=1)) < 0.5  # of a spread of 12
