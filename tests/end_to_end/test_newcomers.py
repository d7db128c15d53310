"""What newcomers try first gives the right answer, or says what is wrong."""

import pickle
from datetime import timedelta

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from streamblr import BayesianLinearRegression as Model
from streamblr import Forecaster, Monitor, plot
from streamblr.sklearn import BayesianRegressor
from tests.monitor.test_horizon import COLUMNS, meter
from tests.support.oracle import close

STACK = sm.datasets.stackloss.load_pandas()
X, Y = STACK.exog, STACK.endog


@pytest.fixture
def model():
    model = Model()
    model.learn_many(X, Y)
    return model


def test_frames_keep_their_names_in_the_regressor_and_in_bands(model):
    fit = sm.OLS(Y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(X))
    close(BayesianRegressor(alpha=0).fit(X, Y).model_.predict_many(X), fit.predicted_mean)
    close(np.c_[model.posterior.band(X)[1:]], fit.conf_int())


def test_columns_or_times_that_would_go_unused_are_refused(model):
    with pytest.raises(ValueError, match="lacks the column 'AIRFLOW'"):
        model.predict_many(X.rename(columns=str.lower))
    dated = X.set_index(pd.date_range("2024-01-01", periods=len(X)))
    with pytest.raises(ValueError, match="window is a span of time"):
        Model(window=timedelta(days=7)).learn_many(dated, Y.to_numpy())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: Model(weights=np.ones(21)), r"learn_many\(X, y, w\)"),
        (lambda m: m.learn_many(X, Y[:-1]), "21 rows.*only 20"),
        (lambda m: m.learn_many(X, Y.where(Y < 40)), "missing='skip'"),
        (lambda m: m.learn_many(X.assign(c=1j), Y), "feature 'c'"),
        (plot.paths, "predict_learn_many"),
    ],
)
def test_an_analysts_mistakes_are_named(model, call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(model)


def test_figures_survive_unsorted_points_and_an_undetermined_stretch():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"flag": (np.arange(600) % 200 < 60) & (rng.random(600) < 0.5)})
    y, model = 2 * x["flag"] + rng.normal(size=600), Model(window=50)
    path = model.predict_learn_many(x, y, coefficients=True)
    ax = plot.paths(path, "flag", ax=plt.figure().gca())
    assert np.ptp(ax.get_ylim()) < 30 and np.isnan(ax.lines[0].get_ydata()[150])
    ax = plot.band(model.posterior, [3, 1, 2], ax=plt.figure().gca())
    assert ax.lines[0].get_xdata().tolist() == [1, 2, 3]
    plt.close("all")


@pytest.mark.parametrize("params", [{}, {"alpha": 1e-3}])
def test_narrow_gaussian_bases_in_order_fit_by_batches(params):
    """Their tails pass through the subnormal numbers."""
    x = np.linspace(0, 1, 24_000)
    design = np.exp(-0.5 * ((x[:, None] - np.linspace(0, 1, 30)) / 0.03) ** 2)
    model = Model(**params)
    model.learn_many(design, np.sin(6 * x))
    errors = pickle.loads(pickle.dumps(model)).predict_many(design) - np.sin(6 * x)
    assert errors.std() < 0.002


def test_the_future_goes_by_its_times_however_they_are_given():
    frame = meter(524).assign(time=pd.date_range("2024-01-01", periods=524, freq="30min"))
    past, future = frame[:500], frame[500:][["time", "heat"]]
    future = future.assign(heat=np.repeat(future["heat"].to_numpy()[::2], 2))
    monitor, alone = Monitor("y", features="heat", time="time", horizon=24), Forecaster(24)
    monitor.process(past)
    alone.learn_many(past["y"], past[["heat"]], past["time"])
    expected = alone.forecast(xs=future[["heat"]])
    for other in future[::-1].set_index("time"), future[::2].set_index("time"):
        close(alone.forecast(xs=other), expected)
        close(monitor.forecast(future=other).mean, expected)
    with pytest.raises(ValueError, match="times in 'date'; they must be in 'time'"):
        monitor.forecast(future=future.rename(columns={"time": "date"}))


def test_an_overlapping_or_a_newest_first_update_never_winds_a_forecast_back(cli, tmp_path):
    frame, whole, pieces = meter(600), Forecaster(), Forecaster()
    series = frame.set_index("time")["y"]
    whole.learn_many(series)
    for part in series[:400], series[200:]:
        pieces.learn_many(part)
    close(pieces.forecast(), whole.forecast())
    with pytest.warns(UserWarning, match="older than the latest"):
        pieces.learn_many(series[:100])

    flags = *COLUMNS, "--lag", 1, "--horizon", 24, "--state", tmp_path / "state"
    for name, part in ("old.csv", frame[:400]), ("new.csv", frame[400:][::-1]):
        part.to_csv(tmp_path / name, index=False)
        result = cli("run", tmp_path / name, *flags)
    assert "read in time order" in result.err
    first = cli("forecast", tmp_path / "state").column("time")[0]
    assert pd.Timestamp(first) > frame["time"].iloc[-1]


@pytest.mark.parametrize(
    ("change", "flags", "remark"),
    [
        (lambda f: f, "--every 1d", "mean of about 24 readings"),
        (lambda f: f, "--above 1000", "a step is above 1000 is 0%"),
        (lambda f: f, "--below 20", "a step is below 20 is 100%"),
        (lambda f: f, "", "total of 24 steps of 1h:"),
        (lambda f: f.assign(y=np.arange(480) * 2), "", "--kind counter: it rises by 48"),
        (lambda f: meter(480, tz="Europe/Paris"), "", "give --tz"),
        (lambda f: f.assign(time=f["time"].dt.time), "", "has no date"),
        (lambda f: f, "--output out.xlsx", "opens a .csv"),
    ],
)
def test_a_meters_export_is_explained(cli, tmp_path, change, flags, remark):
    change(meter(480)).to_csv(tmp_path / "meter.csv", index=False)
    result = cli("forecast", tmp_path / "meter.csv", *COLUMNS, "--horizon", "24h", *flags.split())
    assert remark in result.err


@pytest.mark.parametrize("form", ["%Y-%m", "%b %Y", "%m/%Y", "%B-%Y"])
def test_monthly_bills(cli, tmp_path, form):
    months = pd.date_range("2020-01-01", periods=36, freq="MS").strftime(form)
    pd.DataFrame({"time": months, "y": np.arange(36) % 12}).to_csv(tmp_path / "f.csv", index=False)
    result = cli("forecast", tmp_path / "f.csv", *COLUMNS, "--horizon", 2)
    assert result.column("time") == ["2023-01-01T00:00:00", "2023-02-01T00:00:00"]
    assert "1 month" in cli("forecast", tmp_path / "f.csv", *COLUMNS, "--horizon", "3m").err
