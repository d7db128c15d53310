"""The public surface changes only on purpose."""

import ast
import importlib
import inspect
import re
from collections.abc import Mapping
from pathlib import Path

import pytest
from river.bandit.base import ContextualPolicy
from river.base import (
    Estimator,
    MiniBatchClassifier,
    MiniBatchRegressor,
    MiniBatchTransformer,
    MultiTargetRegressor,
)
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import streamblr

MODEL = "debug_one merge predict_dist_one predict_learn_many save"
PUBLIC = {
    "streamblr": {
        "AdaptiveRegression": f"{MODEL} max_features trust delay weights",
        "AnomalyDetector": "event_rate season kind unit threshold learn_one score_one save",
        "Event": "key cause start end peak expected observed message opened signals",
        "BayesianLinearRegression": f"{MODEL} max_features posterior alpha beta intercept prior"
        " solver forgetting half_life drift robust window weights drift_per",
        "BayesianLogisticRegression": f"{MODEL} posterior",
        "BayesianPoissonRegression": f"{MODEL} posterior",
        "MultiTargetRegression": "learn_many predict_dist_one predict_many posteriors save",
        "JointPredictive": "correlation covariance given mean names sample",
        "Forecast": "times mean quantile interval sample total integral kind unit chance_outside"
        " to_frame components",
        "Backtest": "crps mae naive_crps naive_mae coverage to_frame",
        "backtest": "",
        "Forecaster": "horizon every seasons tz bounds kind unit learn_one learn_many forecast"
        " forecast_dist save holidays settled",
        "ModelsByKey": "save",
        "Monitor": "events expect forecast forecast_frame load models process save scores step",
        "Record": "row time key y mean std lower upper p_value anomaly status reason",
        "Posterior": "as_prior band coefficients covariance df equivalent_kernel information"
        " interval log_evidence mean n names noise_variance precision predict_joint sample"
        " sample_curves std residual_variance undetermined",
        "Predictions": "df interval mean std variance names coefficients coefficient_std to_frame",
        "Predictive": "cdf df interval logpdf mean model_variance mu noise_variance quantile"
        " sample sigma std variance",
        "Prior": "covariance mean names",
        "Trust": "coefficient_std coefficients last_value memory n noise_std",
        "bandit": "",
        "bases": "",
        "hyperparameters": "",
        "load": "",
    },
    "streamblr.bases": dict.fromkeys(["Fourier", "GaussianRBF", "Polynomial", "RandomFourier"], ""),
    "streamblr.hyperparameters": {
        "Draws": "alpha beta model predict_dist_one predict_one",
        "Tuned": "alpha beta lower_bounds model predict_dist_one predict_one",
        **dict.fromkeys(["empirical_bayes", "gibbs", "variational"], ""),
    },
    "streamblr.plot": dict.fromkeys(
        ["band", "components", "contours", "curves", "fan", "paths", "records"], ""
    ),
    "streamblr.bandit": {
        "LinearThompson": "seed forgetting max_features posteriors pull_many save update_many"
    },
    "streamblr.sklearn": {
        "BayesianClassifier": "fit partial_fit posterior_ predict predict_proba",
        "BayesianPoissonRegressor": "fit partial_fit posterior_ predict",
        "BayesianRegressor": "fit partial_fit posterior_ predict",
        "MultiTargetRegressor": "fit partial_fit posteriors_ predict",
    },
    "streamblr.spark": dict.fromkeys(["fit", "load", "process"], ""),
    "streamblr.dask": dict.fromkeys(["fit", "fit_by_key", "predict"], ""),
}
REFERENCE = (Path(__file__).parent.parent / "docs/api.md").read_text()
# Users get these from calls, and never make them.
RETURNED = "Draws Event Forecast ModelsByKey Posterior Predictions Predictive Record Trust Tuned"
RETURNED = [*RETURNED.split(), "Backtest", "JointPredictive"]
TABULATED = "BayesianLinearRegression", "Monitor"
ESTIMATOR = ["clone", "learn_one", "learn_many", "predict_one", "predict_many"]
INHERITED = {"AdaptiveRegression": ESTIMATOR, "BayesianLinearRegression": ESTIMATOR}


def own_members(thing):
    if not inspect.isclass(thing):
        return set()
    bases = MiniBatchRegressor, MiniBatchTransformer, dict, BaseEstimator, RegressorMixin
    bases += Estimator, MiniBatchClassifier, MultiTargetRegressor, ContextualPolicy, Mapping
    bases += (ClassifierMixin,)
    inherited = {name for base in bases if base in thing.__mro__ for name in dir(base)}
    names = {*dir(thing), *inspect.get_annotations(thing)} - inherited
    return {name for name in names if not name.startswith("_") and not name.endswith("_request")}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_these_and_are_documented(name):
    if name == "streamblr.spark":
        pytest.importorskip(name, exc_type=ImportError)
    module = importlib.import_module(name)
    found = {public: own_members(getattr(module, public)) for public in module.__all__}
    assert found == {public: set(members.split()) for public, members in PUBLIC[name].items()}
    assert set(found).union(*found.values()) <= set(re.findall(r"\w+", REFERENCE))


def as_written(function):
    """Its parameters without `self` or annotations, in the reference's spelling."""
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain)).replace("'", '"')


def as_meant(arguments):
    """So that 1e-4 equals 0.0001."""
    return ast.unparse(ast.parse(f"def f{arguments}: pass").body[0].args)


def public_calls(module):
    for name, members in PUBLIC[module].items():
        thing = getattr(importlib.import_module(module), name)
        if inspect.isfunction(thing) or (inspect.isclass(thing) and name not in RETURNED):
            yield name, thing
        for member in members.split() + INHERITED.get(name, []):
            if callable(found := getattr(thing, member, None)):
                yield member, found


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_gives_every_signature(module):
    if module == "streamblr.spark":
        pytest.importorskip(module, exc_type=ImportError)
    sections = REFERENCE.split("\n## ")
    text = "".join(s for s in sections if s.startswith(f"`{module}`")) or "".join(
        s for s in sections if not s.startswith("`streamblr.")
    )
    written = re.findall(r"`(?:\w+\.)?(\w+)(\([^`]*\))`", text)
    documented = {(name, as_meant(own)) for name, own in written if "..." not in own}
    documented.discard(("to_frame", ""))  # of a monitor's events
    calls = [(name, call) for name, call in public_calls(module) if name not in TABULATED]
    assert documented == {(name, as_meant(as_written(call))) for name, call in calls}


@pytest.mark.parametrize("name", TABULATED)
def test_the_reference_tabulates_long_signatures(name):
    table = REFERENCE.split(f"`{name}(")[1].split("\n\n")[1]
    documented = {}
    for row in table.splitlines()[2:]:
        names, defaults = (re.findall(r"`([^`]+)`", cell) for cell in row.split("|")[1:3])
        defaults = [*map(ast.literal_eval, defaults)] or ["untold"]
        documented |= zip(names, defaults * (len(names) // len(defaults)), strict=True)
    parameters = inspect.signature(getattr(streamblr, name)).parameters.values()
    untold = "target", "alpha"
    assert documented == {p.name: "untold" if p.name in untold else p.default for p in parameters}
