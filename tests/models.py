"""Every kind of model, for the promises that all of them make."""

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
}
MAKERS = {name: partial(BayesianLinearRegression, **options) for name, options in OPTIONS.items()}
MAKERS["adaptive"] = AdaptiveRegression

every_model = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
