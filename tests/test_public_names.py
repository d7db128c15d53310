"""The public surface changes only on purpose."""

import importlib
import inspect
import re
from collections.abc import Mapping
from pathlib import Path

import pytest
from river.bandit.base import ContextualPolicy
from river.base import (
    Classifier,
    Estimator,
    MultiTargetRegressor,
    Regressor,
    Transformer,
)
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

MODEL = "debug_one learn_many merge predict_dist_one predict_learn_many predict_many save"
PUBLIC = {
    "streamblr": {
        "AdaptiveRegression": f"{MODEL} max_features trust delay weights",
        "AnomalyDetector": "event_rate season kind unit threshold learn_one score_one save",
        "Event": "key cause start end peak expected observed message opened signals severity",
        "BayesianLinearRegression": f"{MODEL} max_features posterior alpha beta intercept prior"
        " solver forgetting half_life drift robust window weights drift_per",
        "BayesianLogisticRegression": f"{MODEL} posterior posteriors classes predict_proba_many",
        "BayesianPoissonRegression": f"{MODEL} posterior",
        "MultiTargetRegression": "learn_many predict_dist_one predict_many posteriors save",
        "TabularRegression": f"{MODEL} effects",
        "TabularClassifier": "debug_one merge save effects classes learn_many predict_many"
        " predict_proba_many",
        "JointPredictive": "correlation covariance given mean names sample",
        "Forecast": "times mean quantile interval sample total integral kind unit chance_outside"
        " to_frame components",
        "Backtest": "crps mae naive_crps naive_mae coverage to_frame",
        "backtest": "",
        "Forecaster": "horizon every seasons tz bounds kind unit learn_one learn_many forecast"
        " forecast_dist save holidays settled time_format",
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
    "streamblr.bases": dict.fromkeys(
        ["Fourier", "GaussianRBF", "Polynomial", "RandomFourier"], "transform_many"
    ),
    "streamblr.hyperparameters": {
        "Draws": "alpha beta model predict_dist_one predict_one",
        "Tuned": "alpha beta lower_bounds model predict_dist_one predict_one",
        **dict.fromkeys(["empirical_bayes", "gibbs", "variational"], ""),
    },
    "streamblr.plot": dict.fromkeys(
        ["band", "components", "contours", "curves", "effects", "fan", "paths", "records"], ""
    ),
    "streamblr.bandit": {
        "LinearThompson": "seed forgetting max_features posteriors pull_many save update_many"
    },
    "streamblr.sklearn": {
        "BayesianClassifier": "fit partial_fit posterior_ predict predict_proba",
        "BayesianPoissonRegressor": "fit partial_fit posterior_ predict",
        "BayesianRegressor": "fit partial_fit posterior_ predict",
        "MultiTargetRegressor": "fit partial_fit posteriors_ predict",
        "TabularClassifier": "fit partial_fit predict predict_proba",
        "TabularRegressor": "fit partial_fit predict",
    },
    "streamblr.spark": dict.fromkeys(["fit", "load", "process"], ""),
    "streamblr.dask": dict.fromkeys(["fit", "fit_by_key", "predict"], ""),
}
REFERENCE = (Path(__file__).parent.parent / "docs/api.md").read_text()


def own_members(thing):
    if not inspect.isclass(thing):
        return set()
    bases = Regressor, Transformer, dict, BaseEstimator, RegressorMixin
    bases += Estimator, Classifier, MultiTargetRegressor, ContextualPolicy, Mapping
    bases += (ClassifierMixin,)
    inherited = {name for base in bases if base in thing.__mro__ for name in dir(base)}
    # river 0.27 has a further base for batches, which gives a transformer a `learn_many`.
    if issubclass(thing, Transformer):
        inherited.add("learn_many")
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
