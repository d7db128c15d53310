"""`LinearThompson` beside river's `LinUCBDisjoint` and bayesianbandits, on seeded problems.

python benchmarks/bandits.py [first seed]
"""

import sys
import time
from functools import partial

import bayesianbandits as bb
import numpy as np
from river import bandit
from scipy.special import expit
from sklearn.datasets import load_digits, load_wine

from streamblr.bandit import LinearThompson

ROUNDS, SEEDS = 2000, 10


def linear(rng, arms, features, noise, size=1.0, levels=0.0, draw="normal"):
    """The contexts, each arm's expected reward, and the rewards that it would give."""
    x = getattr(rng, draw)(size=(ROUNDS, features))
    means = x @ rng.normal(0, size, (features, arms)) + levels * rng.normal(size=arms)
    return x, means, means + rng.normal(0, noise, means.shape)


def clicks(rng, base):
    x, predictor, _ = linear(rng, 5, 6, 0, size=0.6)
    chances = expit(predictor + base)
    return x, chances, rng.random(chances.shape) < chances


def groups(rng):
    x = np.eye(6)[rng.integers(6, size=ROUNDS)]
    means = x @ rng.normal(size=(6, 4))
    return x, means, means + rng.normal(0, 0.5, means.shape)


def in_dollars(rng):
    x, means, rewards = linear(rng, 5, 5, 0.5, levels=0.5)
    return 40 + 10 * x, 500 + 100 * means, 500 + 100 * rewards


def labels(load, rng):
    x, y = load(return_X_y=True)
    rows = rng.integers(len(y), size=ROUNDS)
    rewards = np.eye(y.max() + 1)[y[rows]]
    return x[rows] / np.abs(x).max(axis=0).clip(1), rewards, rewards


PROBLEMS = {
    "5 arms, 5 features": partial(linear, arms=5, features=5, noise=0.5),
    "the same, with unit noise": partial(linear, arms=5, features=5, noise=1),
    "10 arms, 16 features": partial(linear, arms=10, features=16, noise=0.1, size=0.25),
    "weak effects": partial(linear, arms=4, features=8, noise=1, size=0.15),
    "arms with levels": partial(linear, arms=8, features=4, noise=0.5, size=0.5, levels=1),
    "positive contexts": partial(linear, arms=5, features=5, noise=0.3, draw="uniform"),
    "groups of users": groups,
    "clicks": partial(clicks, base=0),
    "rare clicks": partial(clicks, base=-3),
    "in dollars": in_dollars,
    "wine": partial(labels, load_wine),
    "digits": partial(labels, load_digits),
}


def with_river(policy, x, rewards):
    arms, chosen = list(range(rewards.shape[1])), []
    contexts, rewards = [dict(enumerate(row)) for row in x.tolist()], rewards.tolist()
    start = time.perf_counter()
    for context, offered in zip(contexts, rewards, strict=True):
        chosen.append(arm := policy.pull(arms, context))
        policy.update(arm, context, offered[arm])
    return chosen, time.perf_counter() - start


def with_bayesianbandits(seed, x, rewards):
    arms = [bb.Arm(k, learner=bb.NormalInverseGammaRegressor()) for k in range(rewards.shape[1])]
    agent, chosen = bb.ContextualAgent(arms, bb.ThompsonSampling(), random_seed=seed), []
    start = time.perf_counter()
    for context, offered in zip(x[:, None], rewards.astype(float), strict=True):
        chosen += agent.pull(context)
        agent.update(context, offered[chosen[-1:]])
    return chosen, time.perf_counter() - start


def regret(means, chosen):
    return (means.max(axis=1) - means[np.arange(len(means)), chosen]).sum()


def main():
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"{'regret; time over ours':28}{'ours':>9}{'LinUCB':>16}{'bayesianbandits':>18}")
    for name, make in PROBLEMS.items():
        found = []
        for seed in range(first, first + SEEDS):
            x, means, rewards = make(np.random.default_rng(seed))
            policies = LinearThompson(seed), bandit.LinUCBDisjoint(seed=seed)
            runs = [with_river(policy, x, rewards) for policy in policies]
            runs.append(with_bayesianbandits(seed, x, rewards))
            found.append([(regret(means, chosen), seconds) for chosen, seconds in runs])
        (our_regret, seconds), *rivals = np.mean(found, axis=0)
        print(
            f"{name:28}{our_regret:9.0f}", *(f"{r:10.0f} {s / seconds:4.0f}x " for r, s in rivals)
        )


if __name__ == "__main__":
    main()
