"""Thompson sampling: pull the arm that is best under one draw from each arm's posterior."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import BayesianLinearRegression

ARMS, FEATURES, ROUNDS, RUNS = 5, 4, 600, 8


def thompson(model, x, rng):
    return model.posterior.sample(seed=rng)[0] @ list(x.values())


def greedy(model, x, rng):
    return model.predict_one(x)


def regret(score, seed):
    rng = np.random.default_rng(seed)
    payoffs = rng.normal(size=(ARMS, FEATURES))
    models = [BayesianLinearRegression(alpha=1, beta=1, intercept=False) for _ in range(ARMS)]
    for model in models:
        model.learn_one(dict.fromkeys(range(FEATURES), 0), 0)  # names the features, in order
    missed = []
    for context in rng.uniform(0, 1, (ROUNDS, FEATURES)):
        x, rewards = dict(enumerate(context)), payoffs @ context
        arm = np.argmax([score(model, x, rng) for model in models])
        models[arm].learn_one(x, rewards[arm] + rng.normal())
        missed.append(rewards.max() - rewards[arm])
    return np.cumsum(missed)


figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
for score, name, colour in (thompson, "Thompson", "#2a78b5"), (greedy, "greedy", "#e08a1e"):
    mean = np.mean([regret(score, seed) for seed in range(RUNS)], axis=0)
    print(f"{name}: regret {mean[-1]:.0f}")
    ax.plot(mean, color=colour, label=name)
ax.set(xlabel="round", ylabel="reward missed so far", title=f"Five arms, mean of {RUNS} runs")
ax.legend(frameon=False)
figure.savefig("bandit.png", dpi=110)
