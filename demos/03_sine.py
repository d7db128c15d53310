"""Bishop's figure 3.8: a sine wave from nine Gaussian bumps."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import BayesianLinearRegression, plot
from streamblr.bases import GaussianRBF

rng = np.random.default_rng(2)
x = rng.uniform(0, 1, 25)
y = np.sin(2 * np.pi * x) + rng.normal(0, 0.2, 25)

basis = GaussianRBF(np.linspace(0, 1, 9), width=0.1)
model = BayesianLinearRegression(alpha=2, beta=25, intercept=False)

grid = np.linspace(0, 1, 200)
figure, axes = plt.subplots(1, 4, figsize=(11, 3.3), sharey=True, layout="constrained")
for ax, count in zip(axes, [0, 2, 4, 25], strict=True):
    for i in range(int(model.posterior.n), count):
        model.learn_one(basis.transform_one({"x": x[i]}), y[i])
    plot.band(model.posterior, grid, basis, data=(x[:count], y[:count]), ax=ax)
    plot.curves(model.posterior, grid, basis, n=5, seed=0, ax=ax)
    ax.plot(grid, np.sin(2 * np.pi * grid), "--", color="green", linewidth=1.2, label="sin 2πx")
    ax.set(xlim=(0, 1), ylim=(-2.2, 2.2), xlabel="x", title=f"{count} points")
axes[0].set_ylabel("y")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
figure.savefig("sine.png", dpi=110)
