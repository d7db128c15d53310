"""The diagonal solver's error and coverage on wide, sparse rows, beside river's SGD.

python benchmarks/wide.py
"""

from itertools import product

import numpy as np
from river.linear_model import LinearRegression
from timing import sparse_stream

from streamblr import BayesianLinearRegression

ROWS = 100_000


def scores(rows):
    ours = BayesianLinearRegression(solver="diagonal", max_features=200_000)
    theirs, results = LinearRegression(), []
    for x, y in rows:
        forecast = ours.predict_dist_one(x)
        lower, upper = forecast.interval()
        errors = y - forecast.mean, y - theirs.predict_one(x)
        results.append((errors[0] ** 2, errors[1] ** 2, lower <= y <= upper))
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    return np.mean(results, axis=0)


if __name__ == "__main__":
    signals = 0.1, 1, 10
    print("| names | values | " + " | ".join(f"slopes of {s:g}" for s in signals) + " |")
    print("|---" * 5 + "|")
    for is_skewed, is_binary in product([False, True], repeat=2):
        cells = ["skewed" if is_skewed else "uniform", "1" if is_binary else "Gaussian"]
        for signal in signals:
            ours, theirs, covered = scores(sparse_stream(ROWS, signal, is_skewed, is_binary))
            cells.append(f"{ours / theirs:.2f}, {covered:.1%}")
        print("| " + " | ".join(cells) + " |", flush=True)
