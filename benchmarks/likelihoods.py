"""The logistic and Poisson models on real data, beside scikit-learn, river and statsmodels.

python benchmarks/likelihoods.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from river import datasets, linear_model, optim, preprocessing
from scipy.special import expit
from sklearn import datasets as bundled
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import dict_stream, duration, machine, race

from streamblr import (
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianPoissonRegression,
    MultiTargetRegression,
)

ROWS, REFIT_ROWS = 2000, 25


def shuffled(x, y):
    order = np.random.default_rng(0).permutation(len(y))[:ROWS]
    return np.asarray(x, float)[order], np.asarray(y, bool)[order]


def of_river(dataset, is_yes=bool):
    rows = list(dataset.take(ROWS))
    return pd.DataFrame([x for x, _ in rows]).to_numpy(float), np.array(
        [is_yes(y) for _, y in rows]
    )


def yes_or_no():
    yield "phishing", *of_river(datasets.Phishing())
    yield "bananas", *of_river(datasets.Bananas())
    yield "breast cancer", *shuffled(*bundled.load_breast_cancer(return_X_y=True))
    yield "segments: window", *of_river(datasets.ImageSegments(), lambda y: y == "window")
    yield "segments: sky", *of_river(datasets.ImageSegments(), lambda y: y == "sky")
    yield "shuttle", *of_river(datasets.Shuttle())
    x, y = bundled.load_digits(return_X_y=True)
    yield "odd digits", *shuffled(x, y % 2)
    x, y = bundled.load_wine(return_X_y=True)
    yield "wine", *shuffled(x, y == 1)
    votes = sm.datasets.anes96.load_pandas().data
    yield "votes", *shuffled(votes.drop(columns="vote"), votes["vote"])
    affairs = sm.datasets.fair.load_pandas()
    yield "affairs", *shuffled(affairs.exog, affairs.endog > 0)
    x, y = bundled.load_diabetes(return_X_y=True, scaled=False)
    yield "diabetes", *shuffled(x, y > 140)
    yield "yeast", *of_river(datasets.Yeast(), lambda y: y["Class1"])


def log_loss(chances, y):
    return -np.log(np.clip(np.where(y, chances, 1 - chances), 1e-15, 1)).mean()


def refitted(x, y):
    chances = np.full(len(y), 0.5)
    for end in range(REFIT_ROWS, len(y), REFIT_ROWS):
        rows = slice(end, end + REFIT_ROWS)
        chances[rows] = (y[:end].sum() + 1) / (end + 2)
        if 0 < y[:end].sum() < end:
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            chances[rows] = model.fit(x[:end], y[:end]).predict_proba(x[rows])[:, 1]
    return chances


def progressive(model, x, y):
    chances = []
    for row, label in zip(pd.DataFrame(x).to_dict("records"), y.tolist(), strict=True):
        chances.append(model.predict_proba_one(row)[True])
        model.learn_one(row, label)
    return np.array(chances)


def rivers():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def counts(folder):
    bikes = pd.read_csv(folder / "streams/bike_hour.csv")
    x = pd.get_dummies(bikes["hr"], drop_first=True).join(
        bikes[["yr", "workingday", "temp", "hum", "weathersit"]]
    )
    yield "bike hires", x.to_numpy(float), bikes["cnt"].to_numpy()
    yield "casual riders", x.to_numpy(float), bikes["casual"].to_numpy()
    visits = sm.datasets.randhie.load_pandas()
    yield "doctor visits", visits.exog.to_numpy(), visits.endog.to_numpy()


def long_streams():
    """For each width and order: the mean error of a probability, the furthest coefficient from the
    batch fit's in the stream's own standard errors, and those errors over the batch fit's."""
    rng = np.random.default_rng(0)
    for features in 3, 20:
        x = rng.normal(size=(10**6, features))
        y = rng.random(len(x)) < expit(x @ rng.normal(size=features) / np.sqrt(features) - 1)
        (batch := BayesianLogisticRegression()).learn_many(x, y)
        for order, rows in ("sorted", np.argsort(y)), ("shuffled", slice(None)):
            (model := BayesianLogisticRegression()).predict_learn_many(x[rows], y[rows])
            ours, exact = model.posterior, batch.posterior
            error = np.abs(model.predict_proba_many(x[:9999]) - batch.predict_proba_many(x[:9999]))
            furthest = np.abs((ours.mean - exact.mean) / ours.std).max()
            yield (
                f"{features} features, {order}",
                error.mean(),
                furthest,
                (ours.std / exact.std).mean(),
            )


def steps(model, predict, rows):
    def work():
        learner = model()
        forecast, learn = getattr(learner, predict), learner.learn_one
        for x, y in rows:
            forecast(x)
            learn(x, y)

    return work, len(rows)


def speeds():
    rows = dict_stream(5000, 16)
    labels = [(x, y > 0) for x, y in rows]
    sides = (steps(m, "predict_proba_one", labels) for m in (BayesianLogisticRegression, rivers))
    yield "logistic, against river's scaler and logistic regression", race(*sides)

    def poisson():
        model = linear_model.LinearRegression(loss=optim.losses.Poisson())
        return preprocessing.StandardScaler() | model

    tallies = [(x, float(int(np.exp(y / 5)))) for x, y in rows]
    sides = (steps(m, "predict_one", tallies) for m in (BayesianPoissonRegression, poisson))
    yield "Poisson, against river's scaler and Poisson loss", race(*sides)
    several = [(x, {k: y + k * x["x0"] for k in range(8)}) for x, y in rows]

    def singles():
        models = [BayesianLinearRegression() for _ in range(8)]
        for x, y in several:
            for model, value in zip(models, y.values(), strict=True):
                model.predict_one(x)
                model.learn_one(x, value)

    ours = steps(MultiTargetRegression, "predict_one", several)
    yield "8 targets, against 8 single models", race(ours, (singles, len(rows)))


def main():
    print(f"{'progressive log loss':22}{'ours':>8}{'scikit-learn':>14}{'river':>8}")
    for name, x, y in yes_or_no():
        ours, river = (progressive(m, x, y) for m in (BayesianLogisticRegression(), rivers()))
        losses = [log_loss(chances, y) for chances in (ours, refitted(x, y), river)]
        print("{:22}{:8.3f}{:14.3f}{:8.3f}".format(name, *losses))
    print(
        f"\n{'counts':22}80% and 95% cover; furthest coefficient from statsmodels', in its errors"
    )
    for name, x, y in counts(Path(sys.argv[1])):
        forecasts = (model := BayesianPoissonRegression()).predict_learn_many(x, y)
        ends = [forecasts.interval(level) for level in (0.8, 0.95)]
        covers = [((lower <= y) & (y <= upper)).mean() for lower, upper in ends]
        fit = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(scale="X2")
        furthest = np.abs((model.posterior.mean - fit.params) / fit.bse).max()
        print("{:22}{:7.1%}{:7.1%}{:7.2f}".format(name, *covers, furthest))
    print("\na million rows: error of a probability; furthest coefficient; standard errors")
    for figures in long_streams():
        print("{:22}{:8.4f}{:7.2f}{:7.2f}".format(*figures))
    print(f"\nA step at 16 features, from an empty model. {machine()}")
    for name, (ratio, ours, _) in speeds():
        print(f"{name:58}{ratio:5.1f}x {duration(ours)}")


if __name__ == "__main__":
    main()
