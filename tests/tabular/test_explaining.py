"""A tabular model explains itself in the user's own features."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamblr import TabularClassifier, TabularRegression, plot
from tests.tabular.tables import shops, taught

ROWS, Y, _ = shops(3000)


@pytest.fixture(scope="module")
def model():
    return taught(TabularRegression(), ROWS, Y)


def test_effects_follow_the_truth(model):
    effects = model.effects()
    assert list(effects.columns) == ["feature", "value", "effect", "lower", "upper"]
    assert effects.feature.iloc[-1] == "useless"
    size, age, kind, useless = (
        effects[effects.feature == name].set_index("value") for name in ROWS[0]
    )
    truth = np.sin(2 * size.index.to_numpy(float))
    np.testing.assert_allclose(size.effect, truth - truth.mean(), atol=0.12)
    assert ((size.lower < size.effect) & (size.effect < size.upper)).all()
    assert kind.effect["bakery"] - kind.effect["florist"] == pytest.approx(1, abs=0.06)
    assert age.effect[age.index.isna()].item() == pytest.approx(1.8, abs=0.15)
    assert useless.effect.abs().max() < 0.05


def test_contributions_add_up_to_the_prediction(model):
    x = {"size": np.pi / 4, "age": 0.0, "kind": "bakery", "useless": 1.0}
    lines = [line.split() for line in model.debug_one(x).splitlines()[1:]]
    parts = {line[0]: float(line[-1]) for line in lines}
    assert sum(parts.values()) == pytest.approx(model.predict_one(x), abs=1e-4)
    assert list(parts)[:2] == ["size", "kind"]
    assert parts["useless"] == pytest.approx(0, abs=0.03)


def test_a_classifier_explains_its_log_odds():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    model = TabularClassifier()
    model.learn_many(x[:, None], np.where(rng.logistic(size=4000) < 1.5 * x, "yes", "no"))
    scores = model.effects().pivot(index="value", columns="label", values="effect")
    slope = np.polyfit(scores.index.to_numpy(float), scores["yes"] - scores["no"], 1)[0]
    assert slope == pytest.approx(1.5, rel=0.15)
    assert model.debug_one({0: 2.0}).startswith("yes, with a probability of 0.9")


def test_the_figure_has_a_panel_for_each_feature_and_keeps_text_as_text():
    rows = [{"$a_{": x["size"], "kind": f"${x['kind']}^$"} for x in ROWS[:500]]
    axes = plot.effects(taught(TabularRegression(), rows, Y[:500]))
    axes[0].figure.canvas.draw()
    assert [ax.get_xlabel() for ax in axes] == ["$a_{", "kind"]


@pytest.mark.parametrize("kind", [TabularRegression, TabularClassifier])
def test_a_new_model_has_no_effects(kind):
    assert len(kind().effects()) == 0
    with pytest.raises(ValueError, match="no feature yet"):
        plot.effects(kind())


def test_dates_are_shown_as_dates():
    dates = pd.date_range("2024", periods=300)[np.arange(300) * 7 % 300]
    model = TabularRegression()
    model.learn_many(pd.DataFrame({"sold": dates}), Y[:300] + dates.day_of_year)
    assert set(pickle.loads(pickle.dumps(model)).effects().value) <= set(dates)
    (ax,) = plot.effects(model)
    assert ax.get_xticklabels()[1].get_text().startswith("2024")
