"""The default regression where people put it, beside river's Bayesian model and `alpha=1`.

python benchmarks/safety.py [first seed]
"""

import sys
from itertools import product

import numpy as np
from river import compose, datasets, feature_extraction, linear_model, preprocessing
from sklearn.datasets import load_diabetes

from streamblr import BayesianLinearRegression, bases

ROWS = 400


def numeric(dataset):
    return [
        ({name: float(v) for name, v in x.items() if isinstance(v, int | float)}, float(y))
        for x, y in dataset.take(ROWS)
    ]


def table(x, y):
    return [(dict(enumerate(row)), target) for row, target in zip(x.tolist(), y, strict=False)][
        :ROWS
    ]


def streams(rng):
    yield "polls", numeric(datasets.TrumpApproval())
    yield "chicks", numeric(datasets.ChickWeights())
    yield "diabetes", table(*load_diabetes(return_X_y=True))
    flow = np.array([y for _, y in datasets.WaterFlow()])
    yield "flow", table(np.lib.stride_tricks.sliding_window_view(flow, 4), flow[4:])
    x = np.sort(rng.uniform(0, 1, (ROWS // 2, 1)), axis=0)
    yield "sine", table(x, np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.2, len(x)))
    x = rng.uniform(0, 1, (ROWS, 5))
    smooth = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    yield "Friedman", table(x, smooth + rng.normal(size=ROWS))
    x = rng.normal(size=(ROWS // 2, 40))
    yield "wide", table(x, x[:, :5].sum(axis=1) + rng.normal(0, 2, len(x)))


def transformers(seed, features):
    scaler = preprocessing.StandardScaler
    yield "raw", compose.FuncTransformer(dict)
    yield "scaled", scaler()
    yield "random waves", scaler() | bases.RandomFourier(60, 2.0, seed)
    if features <= 10:
        for count in 3, 10, 25:
            yield f"RBFSampler({count})", scaler() | feature_extraction.RBFSampler(1, count, seed)
        yield "squares", scaler() | feature_extraction.PolynomialExtender()
        yield (
            "Gaussians",
            preprocessing.MinMaxScaler() | bases.GaussianRBF(np.linspace(0, 1, 9), 0.1),
        )
        yield "Fourier", scaler() | bases.Fourier(8, 3)
    if features <= 6:
        yield "cubes", scaler() | bases.Polynomial(3)
    if features == 1:
        yield "bare Gaussians", bases.GaussianRBF(np.linspace(0, 1, 20), 0.05)
        yield "ninth degree", bases.Polynomial(9)


def cases(seed):
    """Each one's name, and its rows as a pipeline hands them on to predict, and to learn."""
    rng = np.random.default_rng(seed)
    for (name, rows), order in product(streams(rng), ["in order", "reversed", "shuffled"]):
        rows = {"in order": rows, "reversed": rows[::-1]}.get(order) or list(rng.permutation(rows))
        for basis, transformer in transformers(seed, len(rows[0][0])):
            made = []
            for x, y in rows:
                asked = dict(transformer.transform_one(x))
                transformer.learn_one(x)
                made.append((asked, dict(transformer.transform_one(x)), y))
            yield f"{name}, {order}, {basis}", made


def scores(model, rows):
    """The mean error after the first row, and the coverage from the tenth."""
    errors, inside = [], []
    for asked, x, y in rows:
        forecast = model.predict_dist_one(asked)
        errors.append(abs(forecast.mu - y))
        if hasattr(forecast, "interval"):
            inside.append(forecast.interval()[0] <= y <= forecast.interval()[1])
        model.learn_one(x, y)
    return np.mean(errors[1:]), np.mean(inside[9:] or [np.nan])


def main():
    first, results = int(sys.argv[1]) if len(sys.argv) > 1 else 0, []
    for name, rows in (case for seed in (first, first + 1) for case in cases(seed)):
        error, coverage = scores(BayesianLinearRegression(), rows)
        rivals = linear_model.BayesianLinearRegression(), BayesianLinearRegression(alpha=1)
        results.append((error / min(scores(rival, rows)[0] for rival in rivals), coverage, name))
    ratios, coverages, _ = map(np.array, zip(*results, strict=True))
    print(f"{len(results)} cases. Mean error to the better rival's:", end=" ")
    print(f"{np.exp(np.log(ratios).mean()):.2f} on average, and over 1.5 in {sum(ratios > 1.5)}")
    print(f"coverage: {coverages.mean():.1%} on average, and under 90% in {sum(coverages < 0.9)}")
    for ratio, coverage, name in [
        *sorted(results)[:-6:-1],
        *sorted(results, key=lambda r: r[1])[:5],
    ]:
        print(f"{ratio:8.2f} {coverage:7.1%}  {name}")


if __name__ == "__main__":
    main()
