"""The logistic and Poisson models on real data, beside scikit-learn, river and statsmodels.

    python benchmarks/likelihoods.py
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from river import datasets, linear_model, preprocessing
from sklearn import datasets as bundled
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ROWS, REFIT_ROWS = 2000, 25


def shuffled(x, y):
    order = np.random.default_rng(0).permutation(len(y))[:ROWS]
    return np.asarray(x, float)[order], np.asarray(y, bool)[order]


def of_river(dataset, is_yes=bool):
    rows = list(dataset.take(ROWS))
    return pd.DataFrame([x for x, _ in rows]).to_numpy(float), np.array([is_yes(y) for _, y in rows])


def yes_or_no():
    """The last five were set aside while the model was made."""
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
