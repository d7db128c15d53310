"""The batch formulas, written without any of the package's code."""

import pickle

import numpy as np


def close(actual, expected, tolerance=1e-9):
    """Relative to the largest expected value."""
    expected = np.asarray(expected, dtype=float)
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(scale, 1e-300))


def linear_data(rows, features, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    return x, 3 + x @ rng.normal(size=features) + noise * rng.normal(size=rows)


def dicts(x):
    return [dict(enumerate(row)) for row in np.asarray(x).tolist()]


def learn(model, x, y, **columns):
    for i, row in enumerate(dicts(x)):
        model.learn_one(row, float(y[i]), **{name: values[i] for name, values in columns.items()})
    return model


def state(model):
    return pickle.dumps(model)


def with_ones(x):
    return np.c_[np.ones(len(x)), x]


def default_alpha(solver):
    """The textbook recursion cannot start from a flat prior."""
    return 0 if solver == "factored" else 1e-6


class Batch:
    """The posterior by the normal equations. With `beta=None` the noise is learned.

    With `alpha=0` it is least squares, whose slopes cost degrees of freedom.
    """

    def __init__(self, x, y, w=None, alpha=1e-6, beta=None, intercept=True):
        self.intercept = intercept
        design = with_ones(x) if intercept else np.asarray(x)
        w = np.ones(len(y)) if w is None else np.asarray(w, dtype=float)
        prior = np.full(design.shape[1], alpha / (beta or 1))
        prior[: int(intercept)] = 0
        self.gram = np.diag(prior) + (design.T * w) @ design
        self.mean = np.linalg.solve(self.gram, design.T @ (w * y))
        self.df = np.inf if beta else w.sum() - (intercept if alpha else len(prior))
        residual = w @ (y - design @ self.mean) ** 2 + prior @ self.mean**2
        self.squared_scale = 1 / beta if beta else residual / self.df
        self.noise = self.squared_scale / (1 - 2 / self.df) if self.df > 2 else np.inf
        self.spread = self.noise if alpha else self.squared_scale
        self.inverse = np.linalg.inv(self.gram)

    def predict(self, row):
        """The mean, and one plus the leverage."""
        phi = np.r_[[1.0] * self.intercept, row]
        return phi @ self.mean, 1 + phi @ self.inverse @ phi

    def check(self, model, tolerance=1e-9):
        """For a model whose features are named by their column, in any order."""
        posterior = model.posterior
        order = [0 if name == "intercept" else name + self.intercept for name in posterior.names]
        assert sorted(order) == list(range(len(self.mean)))
        close(posterior.mean, self.mean[order], tolerance)
        probe = np.linspace(-1, 2, len(order) - self.intercept)
        mean, inflation = self.predict(probe)
        forecast = model.predict_dist_one(dict(enumerate(probe.tolist())))
        assert abs(forecast.mean - mean) <= tolerance * (1 + np.abs(self.mean).sum())
        if np.isfinite(self.noise):
            square = np.ix_(order, order)
            close(forecast.variance, self.noise * inflation, tolerance)
            close(posterior.covariance, self.spread * self.inverse[square], tolerance)
            close(posterior.precision, self.gram[square] / self.spread, tolerance)
            close(posterior.information, (self.gram @ self.mean)[order] / self.spread, tolerance)
