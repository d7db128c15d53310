"""The evidence chooses a polynomial's degree, with no held-out data."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import BayesianLinearRegression, plot
from streamblr.bases import Polynomial
from streamblr.hyperparameters import empirical_bayes

rng = np.random.default_rng(0)
x = rng.uniform(-2, 2, 40)
y = x**3 - x**2 - 2 * x + rng.normal(0, 0.7, 40)

posteriors = {}
for degree in range(1, 10):
    pipeline = Polynomial(degree) | BayesianLinearRegression()
    for value, target in zip(x, y, strict=True):
        pipeline.learn_one({"x": value}, target)
    posteriors[degree] = empirical_bayes(pipeline[-1]).model.posterior

evidence = {degree: posterior.log_evidence for degree, posterior in posteriors.items()}
best = max(evidence, key=evidence.get)
print(f"the evidence chooses degree {best}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(evidence.keys(), evidence.values(), "o-", color="#2a78b5")
left.plot(best, evidence[best], "o", markersize=13, fillstyle="none", color="#e08a1e")
left.set(xlabel="degree", ylabel="log evidence", title="The evidence of each degree")
plot.band(posteriors[best], np.linspace(-2, 2, 200), Polynomial(best), data=(x, y), ax=right)
right.set(xlabel="x", ylabel="y", title=f"Degree {best}")
right.legend(frameon=False)
figure.savefig("evidence.png", dpi=110)
