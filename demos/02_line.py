"""Bishop's figure 3.7: the posterior of a straight line, as points arrive."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import BayesianLinearRegression, Prior, plot

rng = np.random.default_rng(1)
x = rng.uniform(-1, 1, 20)
y = -0.3 + 0.5 * x + rng.normal(0, 0.2, 20)

alpha = 2.0
prior = Prior(["intercept", "x"], [0, 0], np.eye(2) / alpha)
model = BayesianLinearRegression(alpha, beta=25, prior=prior)

figure, axes = plt.subplots(2, 4, figsize=(11, 5.6), sharey="row", layout="constrained")
for (weights, lines), count in zip(axes.T, [0, 1, 2, 20], strict=True):
    for i in range(int(model.posterior.n), count):
        model.learn_one({"x": x[i]}, y[i])
    plot.contours(model.posterior, ax=weights)
    weights.plot(-0.3, 0.5, "k+", markersize=9)
    weights.set(xlim=(-1, 1), ylim=(-1, 1), ylabel="", title=f"{count} point{'s' * (count != 1)}")
    plot.curves(model.posterior, [-1, 1], n=6, seed=count, ax=lines)
    lines.plot(x[:count], y[:count], "ko", markersize=4.5)
    lines.set(xlim=(-1, 1), ylim=(-1.1, 1.1), xlabel="x")
axes[0, 0].set_ylabel("slope")
axes[1, 0].set_ylabel("y")
figure.suptitle("The weights' 1, 2 and 3σ contours with the truth (+), and six sampled lines")
figure.savefig("line.png", dpi=110)
