"""A cheap sensor against a reference: late targets, `predict`, and the covariance."""

import json
import pickle

import numpy as np
import pytest
import statsmodels.api as sm

import streamblr

START = 1_800_000_000
RAW = np.random.default_rng(0).uniform(5, 50, 3000).round(2)
TRUE = 3 + 0.7 * RAW + np.random.default_rng(1).normal(0, 0.2, 3000)
SAMPLED = np.arange(10, 2000, 50)


def late_rows(delays):
    """The sensor each minute, and the lab's values, stamped 7 s off, in the order of arrival."""
    rows = [(k, {"t": START + 60 * k, "raw": raw}) for k, raw in enumerate(RAW.tolist())]
    for k, delay in zip(SAMPLED.tolist(), np.resize(delays, len(SAMPLED)), strict=True):
        rows.append(
            (k + delay + 0.5, {"t": START + 60 * k + (7 if k % 20 else -7), "ref": TRUE[k]})
        )
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


def monitor(**arguments):
    model = streamblr.BayesianLinearRegression()
    return streamblr.Monitor("ref", features="raw", time="t", hold="5m", model=model, **arguments)


@pytest.fixture
def fit():
    return sm.OLS(TRUE[SAMPLED], sm.add_constant(RAW[SAMPLED])).fit()


@pytest.fixture
def state(run, tmp_path):
    lines = "".join(json.dumps(row) + "\n" for row in late_rows([120]))
    flags = "--target", "ref", "--feature", "raw", "--time", "t", "--hold", "5m", "--model", "exact"
    result = run(lines, *flags, "--state", tmp_path / "state")
    assert result.status == 0 and "steps back" not in result.err
    return tmp_path / "state"


@pytest.mark.parametrize("delays", [[0], [2], [900], [300, 20, 130]])
def test_a_late_target_meets_the_reading_at_its_own_time(delays, fit):
    live = monitor()
    for count, row in enumerate(late_rows(delays)):
        live = live if count % 701 else pickle.loads(pickle.dumps(live))
        live.step(row)
    assert live.models[None].posterior.mean == pytest.approx(fit.params)


def test_a_target_with_no_reading_near_it_is_skipped():
    live = monitor()
    for minute in 0, 60:
        live.step({"t": START + 60 * minute, "raw": 1.0})
    assert live.step({"t": START + 1800, "ref": 2.0}).reason == "raw is missing"


def test_readings_that_wait_for_a_target_are_bounded():
    live = monitor(max_memory="1MB")
    for k in range(6000):
        live.step({"t": START + 600 * k, "raw": 1.0})
    assert live.step({"t": START, "ref": 2.0}).status == "skipped"
    assert live.step({"t": START + 600 * 4000, "ref": 2.0}).status == "learned"


@pytest.mark.parametrize(
    "text", ["RAW\n10\n40\n", "t;raw;ref\n1;10;\n2;40;99\n", '{"raw":10}\n{"raw":40}']
)
def test_predict_gives_least_squares_intervals_and_changes_nothing(cli, state, fit, tmp_path, text):
    saved = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (tmp_path / "new").write_text(text)
    result = cli("predict", state, tmp_path / "new")
    lower, upper = fit.get_prediction([[1, 10], [1, 40]]).conf_int(obs=True).T
    assert result.column("lower") == pytest.approx(lower) and result.column("row") == [1, 2]
    assert result.column("upper") == pytest.approx(upper)
    assert result.column("status") == ["predicted"] * 2
    assert saved == {path: path.read_bytes() for path in tmp_path.iterdir() if path.name != "new"}


def test_predict_takes_models_from_python_and_names_what_does_not_fit(cli, tmp_path):
    models = streamblr.ModelsByKey(a=streamblr.BayesianLinearRegression())
    for x in range(5):
        models["a"].learn_one({"x": x}, 2 * x + 1)
    models.save(tmp_path / "state")
    (tmp_path / "new").write_text("id,x\na,10\nb,10\na,jam\n")
    result = cli("predict", tmp_path / "state", tmp_path / "new", "--key", "id")
    assert result.column("mean") == [pytest.approx(21), None, None]
    assert "no model for the key: 'b'" in result.column("reason")[1]
    (tmp_path / "new").write_text("id,z\na,10\n")
    result = cli("predict", tmp_path / "state", tmp_path / "new", "--key", "id")
    assert result.status == 2 and "no column 'x'" in result.err
    assert (
        cli("predict", tmp_path / "state", tmp_path / "new", "--output", tmp_path / "state").status
        == 2
    )


def test_inspect_gives_the_covariance(cli, state, fit):
    (model,) = json.loads(cli("inspect", state, "--json").out)["models"]
    assert model["covariance"] == pytest.approx(fit.cov_params())


def test_the_adaptive_covariance_has_its_deviations_and_the_designs_correlation(cli, tmp_path):
    x = np.c_[RAW, RAW / 100 + np.random.default_rng(2).normal(0, 0.1, len(RAW))]
    model = streamblr.AdaptiveRegression()
    model.learn_many(x, TRUE)
    model.save(tmp_path / "state")
    (facts,) = json.loads(cli("inspect", tmp_path / "state", "--json").out)["models"]
    covariance, expected = np.array(facts["covariance"]), np.linalg.inv(np.cov(x.T))
    stds = np.sqrt(np.diag(covariance))
    assert stds == pytest.approx(list(facts["coefficient_std"].values()))
    correlation = expected[0, 1] / np.sqrt(expected[0, 0] * expected[1, 1])
    assert covariance[1, 2] / (stds[1] * stds[2]) == pytest.approx(correlation, abs=0.1)
