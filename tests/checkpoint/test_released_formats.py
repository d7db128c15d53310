"""What each released format version stored must open in every later release.

An exact model goes on as it would have, but for the rows that its data do not support. An adaptive
one may improve, so it must only forecast about as well as it did.
"""

import json
import pickle
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
from river import compose
from river.exceptions import InconsistentVersionWarning

import streamblr
from streamblr.io.sinks.events import read_events
from streamblr.regression.parameters import FLAT
from tests.support import stored_cases
from tests.support.command import STREAMBLR, records_in
from tests.support.oracle import close
from tests.support.servers import Receiver

FIXTURES = Path(__file__).parents[1] / "fixtures"
every_version = pytest.mark.parametrize("folder", sorted(FIXTURES.iterdir()), ids=lambda f: f.name)

SUPPORTED = slice(-10, None)
STEPS = np.arange(120.0)
X = np.c_[np.sin(STEPS), np.cos(STEPS / 3)]
Y = 2 + X @ [1, -3] + np.sin(STEPS**2) / 2
SKIES = "sun", "rain", "fog"
FEED = ["t,id,sky,x,y\n"] + [
    f"{1700000000 + 600 * i},{'ab'[i % 2]},{SKIES[i % 3]},{X[i, 0]:.4f},{Y[i]:.4f}\n"
    for i in range(120)
]
FLAGS = ["--target", "y", "--feature", "x", "--feature", "sky", "--lag", "2", "--key", "id"]
FLAGS += ["--time", "t", "--season", "1d", "--hold", "1h", "--dedupe", "1s"]


def every(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: str(p.relative_to(FIXTURES)))


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


def no_worse(means, former_means, y):
    """Over the first rows, where a model that had lost its past would be far off."""
    errors = (np.abs(np.subtract(forecasts, y))[:12].mean() for forecasts in (means, former_means))
    assert next(errors) <= 1.25 * next(errors)


def goes_on(model, found, expected, y):
    if isinstance(model, streamblr.AdaptiveRegression) or model.solver == "diagonal":
        no_worse(found[0], expected[0], y)
    else:
        (means, stds), (former_means, former_stds) = np.array([found, expected])[..., SUPPORTED]
        np.testing.assert_allclose(means, former_means, rtol=1e-7, atol=1e-9)
        # A weak prior's slopes cost degrees of freedom, which they did not in versions 1 and 2.
        is_flat = model.alpha is FLAT
        np.testing.assert_allclose(stds, former_stds, rtol=1e-7 if is_flat else 0.1)


@every_version
@pytest.mark.parametrize("age", stored_cases.AGES)
def test_models_of_every_kind_and_age_go_on(folder, age):
    expected, rows = expected_in(folder / "models")[age], stored_cases.AGES[age]
    saved = streamblr.load(folder / f"models/{age}.state")
    pickled = pickle.loads((folder / f"models/{age}.pickle").read_bytes())
    assert list(saved) == list(pickled) == list(expected) and len(expected) >= 10
    for models in saved, pickled:
        assert models["adaptive"].trust.n == rows
        for name, model in models.items():
            found = list(stored_cases.carry_on(model, age).values())
            y = stored_cases.Y[rows : rows + stored_cases.FOLLOWING_ROWS]
            goes_on(model, found, list(expected[name].values()), y)


@every_version
@pytest.mark.parametrize("name", stored_cases.RUNS)
def test_a_stopped_run_resumes_with_the_same_command(folder, name, tmp_path):
    content, _, flags = stored_cases.RUNS[name]
    expected = records_in(folder / f"runs/{name}.jsonl")
    feed, state, output = tmp_path / "feed", tmp_path / "state", tmp_path / "out.jsonl"
    feed.write_text(content)
    shutil.copy(folder / f"runs/{name}.state", state)
    stored_cases.run_until(feed, flags, state, output, len(expected))
    found = records_in(output)
    for field in "row", "time", "y", "status", "reason":
        assert [record[field] for record in found] == [record[field] for record in expected]
    if name in ("adaptive", "young"):  # the second has fewer rows than features
        learned = [(a["mean"], b["mean"], b["y"]) for a, b in zip(found, expected, strict=True)]
        no_worse(*zip(*(row for row in learned if None not in row), strict=True))
    else:
        for mine, theirs in zip(found[SUPPORTED], expected[SUPPORTED], strict=True):
            for field, value in theirs.items():
                is_spread = field in ("std", "lower", "upper", "p_value")
                rel = 0.15 if is_spread and name == "keys" else 1e-7  # its prior is weak
                slack = {"abs": rel * theirs["std"]} if is_spread and value else {"rel": rel}
                is_number = isinstance(value, float)
                assert mine[field] == (pytest.approx(value, **slack) if is_number else value)


def opened(path, load):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else load(path)


@every("series/old.*", "series/young.*")
def test_a_forecaster_goes_on(path):
    saved, fresh = opened(path, streamblr.load), stored_cases.series_models()[path.stem]
    first = 5 if path.stem == "young" else 350
    for row in stored_cases.watched_rows(range(first, first + 15)):
        for model in saved, fresh:
            model.learn_one(row["y"], {"x": row["x"]}, row["t"])
    ours, theirs = (model.forecast_dist(xs=[{"x": 0.5}] * 2) for model in (saved, fresh))
    assert ours.times.tolist() == theirs.times.tolist()
    np.testing.assert_allclose(ours.interval(0.5), theirs.interval(0.5), atol=1)


@every("series/detector.*")
def test_a_detector_goes_on(path):
    saved, (row,) = opened(path, streamblr.load), stored_cases.watched_rows([350])
    usual, strange = (saved.score_one({"x": row["x"]}, row["y"] + d, row["t"]) for d in (0, 100))
    assert usual < saved.threshold < strange


@every("service")
def test_a_service_resumes_and_delivers_what_waited(path, tmp_path):
    shutil.copytree(path, tmp_path / "state")
    with Receiver() as receiver:
        stored_cases.serve(tmp_path, receiver.url, 15)
        receiver.shutdown()
    assert [record["row"] for record in records_in(tmp_path / "out.jsonl")] == [13, 14, 15]
    assert [note["title"] for note in receiver.notes] == ["boiler: limit"]


@every("journal")
def test_a_journal_gives_back_its_rows(path, tmp_path):
    shutil.copytree(path, tmp_path, dirs_exist_ok=True)
    command = [*STREAMBLR, "run", *stored_cases.PIPED]
    subprocess.run(command, input=b"", cwd=tmp_path, check=True, capture_output=True)
    assert streamblr.load(tmp_path / "state").posterior.n == 20


@every("series/monitor.*")
def test_a_horizon_and_an_open_event_go_on(path):
    saved, fresh = opened(path, streamblr.Monitor.load), stored_cases.watched()
    for row in stored_cases.watched_rows(range(395, 420)):
        record, expected = saved.step(row), fresh.step(row)
        assert record.alarm is None
    assert record.ahead_lower <= expected.ahead_mean <= record.ahead_upper
    assert record.ahead_mean == pytest.approx(expected.ahead_mean, abs=10)  # it was 500
    assert [(e.cause, e.end) for e in saved.events] == [("stuck", None)]


@every("events/held.*", "events/asked.*")
def test_a_fleet_keeps_its_events_and_the_rows_that_wait(path):
    saved, fresh = opened(path, streamblr.Monitor.load), stored_cases.fleets()[path.stem]
    assert saved.scores.rows == fresh.scores.rows
    if path.stem == "held":
        latest = {event.cause: event for event in saved.events}
        assert latest["spike"].start == latest["spike"].opened == "2026-01-23T18:00:00+01:00"
        assert latest["forecast"].end is None
    for row in stored_cases.fleet_rows(range(506, 520)):
        row = {"t": row["t"], "id": "c", "y": 1} if row["id"] == "c" else row
        record, expected = saved.step(row), fresh.step(row)
        assert (record.status, record.reason) == (expected.status, expected.reason)
    if path.stem == "held":
        closed = {(event.cause, event.start) for event in saved.events if event.end}
        assert ("forecast", latest["forecast"].start) in closed


@every("events/csv", "events/jsonl")
def test_a_file_of_events_goes_on(path, tmp_path):
    shutil.copytree(path, tmp_path, dirs_exist_ok=True)
    stored_cases.run_with_events(tmp_path, name := f"events.{path.name}", 90)
    found = [(event.start[11:16], event.end[11:16]) for event in read_events(tmp_path / name)]
    assert found == [("22:23", "22:42"), ("23:13", "23:13")]


def test_version_1_with_a_spike_among_its_first_rows_and_a_pipeline():
    folder = FIXTURES / "v1"
    expected = expected_in(folder)
    saved = streamblr.load(folder / "models.state")
    pickled = pickle.loads((folder / "models.pickle").read_bytes())
    alone = {"factored": streamblr.load(folder / "one.state")}
    for name, model in [*saved.items(), *pickled.items(), *alone.items()]:
        forecasts = model.predict_learn_many(X[90:], Y[90:], t=STEPS[90:])
        goes_on(model, [forecasts.mean, forecasts.std], expected["models"][name], Y[90:])
    # river's own containers do not outlive its releases, so they are rebuilt as the manual says.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        old = pickle.loads((folder / "pipeline.pickle").read_bytes())
    union, model = vars(old)["steps"].values()
    pipeline = compose.TransformerUnion(*vars(union)["transformers"].items()) | model
    close(pipeline.predict_one({"x": 0.3}), expected["pipeline"], 1e-7)


def test_a_version_1_run_with_every_column_flag_resumes(run, tmp_path):
    state = shutil.copy(FIXTURES / "v1/run.state", tmp_path)
    result = run("".join(FEED), *FLAGS, "--state", state)
    assert result.column("row") == list(range(91, 121))
    no_worse(result.column("mean"), expected_in(FIXTURES / "v1")["run"], Y[90:])


@every("machine/machine.state")
def test_a_machine_keeps_its_event_and_its_culprit(path):
    machine = streamblr.Monitor.load(path)
    for row in stored_cases.machine_rows(range(500, 520)):
        record = machine.step(row)
    event = machine.events[-1]
    assert (event.end, event.signals[0], event.start) == (None, "b", "2027-01-15T16:00:00+00:00")
    assert record.y_b > record.upper_b


@every("signals/*.state")
def test_a_signal_goes_on_with_the_rows_that_it_held(path):
    saved = streamblr.Monitor.load(path)
    _, fresh, rows, stop = next(case for case in stored_cases.interrupted() if case[0] == path.stem)
    expected = [fresh.step(row) for row in rows][-1]
    found = [saved.step(row) for row in rows[stop:]][-1]
    if "machine" in path.stem:
        assert found.mean_b == pytest.approx(expected.mean_b, abs=0.01)
        return
    assert saved.models[None].trust.n == fresh.models[None].trust.n
    assert (found.ahead_time, found.status) == (expected.ahead_time, expected.status)
    assert found.mean == pytest.approx(expected.mean, abs=expected.std)
    assert saved.forecast().kind == fresh.forecast().kind
    np.testing.assert_allclose(saved.forecast().mean, fresh.forecast().mean, rtol=0.02)


@every("targets/*")
def test_models_of_other_targets_go_on_learning(path):
    stored = streamblr.load(path) if path.suffix == ".state" else pickle.loads(path.read_bytes())
    fresh, arguments = stored_cases.other_targets()[path.stem]
    stored_cases.teach_other(stored, arguments, range(300, 700))
    stored_cases.teach_other(fresh, arguments, range(700))
    ours, theirs = (
        [*model.posteriors.values()] if hasattr(model, "posteriors") else [model.posterior]
        for model in (stored, fresh)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert found.n == expected.n
        assert np.abs((found.mean - expected.mean) / expected.std).max() < 0.5
        np.testing.assert_allclose(found.std, expected.std, rtol=0.15)


@every("tabular/*.state")
def test_tabular_models_answer_as_they_did_and_go_on_learning(path):
    stored = streamblr.load(path)
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(stored_cases.tabular_answers(stored), expected, rtol=1e-4, atol=1e-5)
    for x, y in stored_cases.raw_rows(range(300, 700)):
        stored.learn_one(x, y if path.stem == "numbers" else f"class {int(y) // 3}")
    assert stored.effects().feature[0] in ("x", "z")
