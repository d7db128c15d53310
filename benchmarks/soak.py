"""100 million rows, one at a time: does memory stay flat, and the posterior right?

python benchmarks/soak.py

The oracle solves the normal equations from sums that are kept in extended precision.
"""

from pathlib import Path

import numpy as np
from timing import machine

from streamblr import AdaptiveRegression, BayesianLinearRegression

CHUNKS, ROWS, SLOPES = 20_000, 5000, np.array([1.0, -2.0, 0.5, 3.0])


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def chunks():
    rng = np.random.default_rng(0)
    for _ in range(CHUNKS):
        x = rng.normal(size=(ROWS, len(SLOPES)))
        yield x, 10 + x @ SLOPES + rng.normal(size=ROWS)


def soak(name, model, forgetting=1.0):
    weights = forgetting ** np.arange(ROWS)[::-1]
    sums, memory = np.zeros((6, 6), np.longdouble), []
    for x, y in chunks():
        for (a, b, c, d), target in zip(x.tolist(), y.tolist(), strict=True):
            row = {"a": a, "b": b, "c": c, "d": d}
            model.predict_dist_one(row)
            model.learn_one(row, target)
        table = np.c_[np.ones(ROWS), x, y]
        sums = forgetting**ROWS * sums + (table.T * weights) @ table
        memory.append(resident_megabytes())
    if isinstance(model, AdaptiveRegression):
        x, y = next(chunks())
        misses = model.predict_learn_many(x, y).mean - (10 + x @ SLOPES)
        errors = f"forecasts are {np.sqrt(np.mean(misses**2)):.2f} from the truth | –"
    else:
        gram = sums[:5, :5].astype(float)
        mean, posterior = np.linalg.solve(gram, sums[:5, 5].astype(float)), model.posterior
        relative = posterior.precision * posterior.residual_variance
        errors = " | ".join(
            f"{np.abs(found - expected).max() / np.abs(expected).max():.1e}"
            for found, expected in [(posterior.mean, mean), (relative, gram)]
        )
    print(f"| {name} | {memory[199]:.0f} MB | {memory[-1]:.0f} MB | {errors} |", flush=True)


if __name__ == "__main__":
    print(machine())
    print(
        "\n| model | after 1 million | after 100 million | error of the mean | of the precision |"
    )
    print("|---" * 5 + "|")
    soak("exact", BayesianLinearRegression())
    soak("forgetting 0.999", BayesianLinearRegression(forgetting=0.999), 0.999)
    soak("adaptive", AdaptiveRegression())
