"""Raw tables whose true means are known."""

import numpy as np


def shops(count, seed=0, noise=0.3):
    """A curve, a product, a text, a gap that matters and a useless column. Rows, targets, truth."""
    rng = np.random.default_rng(seed)
    size, age, useless = rng.uniform(-2, 2, (3, count))
    kinds = rng.choice(["bakery", "garage", "florist"], count)
    is_gap = rng.random(count) < 0.1
    truth = np.sin(2 * size) + np.where(is_gap, 2, age * (kinds == "garage")) + (kinds == "bakery")
    rows = [
        {"size": a, "age": None if gap else b, "kind": kind, "useless": c}
        for a, b, c, kind, gap in zip(
            size.tolist(), age.tolist(), useless.tolist(), kinds.tolist(), is_gap, strict=True
        )
    ]
    return rows, truth + noise * rng.normal(size=count), truth


def taught(model, rows, targets):
    for x, y in zip(rows, targets, strict=True):
        model.learn_one(x, y)
    return model


def error(model, rows, truth):
    return np.sqrt(np.mean((np.array([model.predict_one(x) for x in rows]) - truth) ** 2))
