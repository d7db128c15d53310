"""Ten noisy points of a cubic: curves from the posterior, and the 1.5 sigma band."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

from streamblr import BayesianLinearRegression, Prior, plot
from streamblr.bases import Polynomial


def truth(x):
    return x**3 - x**2 + 0.3 * x


rng = np.random.default_rng(0)
x = rng.permutation(np.linspace(0, 1, 10))
y = truth(x) + rng.normal(0, 0.008, 10)

# alpha=1 makes the prior N(0, I); the Prior extends that to the intercept.
basis = Polynomial(3)
model = BayesianLinearRegression(alpha=1, beta=0.008**-2, prior=Prior(["intercept"], [0], [[1]]))
for value, target in zip(x, y, strict=True):
    model.learn_one(basis.transform_one({"x": value}), target)

grid = np.linspace(-0.1, 1.1, 200)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
plot.curves(model.posterior, grid, basis, n=25, seed=0, ax=left)
left.plot(x, y, "ko", markersize=4.5, label="data")
plot.band(model.posterior, grid, basis, (x, y), 2 * norm.cdf(1.5) - 1, noisy=False, ax=right)
for ax, title in (left, "25 sampled curves"), (right, "The function's 1.5σ band"):
    ax.plot(grid, truth(grid), "--", color="green", linewidth=1.2, label="x³ − x² + 0.3x")
    ax.set(title=title, xlabel="x")
    ax.legend(frameon=False)
left.set_ylabel("y")
figure.savefig("cubic.png", dpi=110)
