"""Every kind of model, for the promises that all of them make."""

from datetime import timedelta
from functools import partial

import pytest

from streamblr import AdaptiveRegression, BayesianLinearRegression, Prior

PRIOR = Prior(["intercept", 0], [1.0, -1.0], [[2.0, 0.5], [0.5, 1.0]])
OPTIONS = {
    "factored": {},
    "sherman-morrison": {"solver": "sherman-morrison"},
    "prior": {"prior": PRIOR, "beta": 2.0},
    "forgetting": {"forgetting": 0.95},
    "half-life": {"half_life": 30.0},
    "drift": {"drift": 1e-3, "solver": "sherman-morrison"},
    "robust": {"robust": True},
    "robust-dense": {"robust": True, "solver": "sherman-morrison"},
    "robust-forgetting": {"robust": True, "forgetting": 0.98},
    "ridge": {"alpha": 0.5},
    "ridge-forgetting": {"alpha": 0.5, "forgetting": 0.95},
    "window": {"window": 21},
    "duration": {"window": timedelta(seconds=37)},
    "diagonal": {"solver": "diagonal"},
    "precision": {"weights": "precision"},
    "named-drift": {"drift": {1: 1e-3}, "drift_per": 2.0, "solver": "sherman-morrison"},
}
MAKERS = {name: partial(BayesianLinearRegression, **options) for name, options in OPTIONS.items()}
MAKERS["adaptive"] = AdaptiveRegression
MAKERS["delayed"] = partial(AdaptiveRegression, delay=3)

every_model = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
