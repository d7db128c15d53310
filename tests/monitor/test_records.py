"""`Monitor`: one set of records, however the rows are given."""

import pickle
from datetime import timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamblr
from streamblr import AdaptiveRegression, BayesianLinearRegression, Monitor
from tests.support.monitor_jobs import JOBS, as_csv, as_dicts, messy_rows, numbers_of, without_lines
from tests.support.oracle import close, linear_data


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("job", JOBS)
def test_step_process_saving_and_run_give_the_same_records(job, seed, run, tmp_path):
    (spec, flags), rows, rng = JOBS[job], messy_rows(seed), np.random.default_rng(seed)
    stepped = Monitor("y", **spec)
    expected = as_dicts([stepped.step(row) for row in rows])
    assert {record["status"] for record in expected} == {"learned", "predicted", "skipped"}
    assert without_lines(run(as_csv(rows), "--target", "y", *flags.split()).records) == expected

    monitor, found = Monitor("y", **spec), []
    for piece in np.split(np.array(rows), np.sort(rng.integers(0, len(rows), 8))):
        library = [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist][rng.integers(3)]
        found += as_dicts(monitor.process(library(piece.tolist()))) if len(piece) else []
        if rng.random() < 0.6:
            monitor.save(tmp_path / "state")
            monitor = Monitor.load(tmp_path / "state")
        elif rng.random() < 0.5:
            monitor = pickle.loads(pickle.dumps(monitor))
    assert numbers_of(found) == numbers_of(expected) and monitor.scores == stepped.scores


@pytest.mark.parametrize("job", ["lags", "held", "exact"])
def test_a_key_gives_the_same_records_alone_as_in_a_fleet(job):
    spec, frame = JOBS[job][0] | {"max_categories": 3}, pd.DataFrame(messy_rows(7, 600))
    monitor = Monitor("y", **spec)
    fleet = monitor.process(frame).drop(columns="row")
    assert any("(other)" in str(name) for name in monitor.models["a"]._names())
    for key in "a", "b":
        alone = Monitor("y", **spec).process(frame[frame["id"] == key]).drop(columns="row")
        assert as_dicts(alone) == as_dicts(fleet[frame["id"] == key])


def test_many_interleaved_keys_match_their_own_models():
    x, y = linear_data(6000, 2)
    frame = pd.DataFrame(x).assign(y=y, id=np.random.default_rng(0).integers(0, 60, 6000))
    monitor = Monitor("y", key="id")
    means = pd.concat(monitor.process(frame[i : i + 2000]) for i in range(0, 6000, 2000))["mean"]
    for key, device in frame.groupby("id"):
        forecasts = AdaptiveRegression().predict_learn_many(device[[0, 1]], device["y"])
        assert means[device.index].tolist()[1:] == forecasts.mean.tolist()[1:]
        assert monitor.models[str(key)].trust.n == len(device)


def test_the_bike_file_by_the_command_line_pandas_and_polars(cli, data, monkeypatch):
    path = data / "streams/bike_hour.csv"
    spec = {"features": ["temp", "hum"], "categories": ["hr"], "lags": [1, 24], "time": "dteday"}
    flags = "--feature temp --feature hum --category hr --lag 1 --lag 24 --time dteday --key season"
    slow, read = [], streamblr.io.formats.numbers.Numbers.read
    monkeypatch.setattr(
        "streamblr.io.formats.numbers.Numbers.read", lambda *cell: slow.append(cell) or read(*cell)
    )
    expected = without_lines(cli("run", path, "--target", "cnt", *flags.split()).records)
    assert [record["status"] for record in expected].count("learned") == 17379 - 4 * 24
    for frame in pd.read_csv(path), pl.read_csv(path, try_parse_dates=True):
        assert numbers_of(Monitor("cnt", key="season", **spec).process(frame)) == numbers_of(
            expected
        )
    assert not slow  # no number left the compiled path


def test_typed_columns_read_like_their_text():
    times = pd.date_range("2024-03-31", periods=40, freq="7min", tz="Europe/Paris") + timedelta(
        hours=1
    )
    frame = pd.DataFrame(
        {
            "t": times.where(np.arange(40) != 9),
            "id": pd.array([2**60 + i % 2 if i != 5 else None for i in range(40)], "Int64"),
            "on": np.arange(40) % 3 == 0,
            "kind": pd.Categorical(["a", "b", "c", None] * 10),
            "x": pd.array([i % 7 if i != 12 else None for i in range(40)], "Float64"),
            "y": np.where(np.arange(40) == 20, np.inf, np.sin(np.arange(40))),
        },
        index=np.arange(40)[::-1],
    )
    spec = {
        "features": ["on", "kind", "x"],
        "time": "t",
        "key": "id",
        "seasons": timedelta(hours=1),
    }
    records = Monitor("y", **spec).process(frame)
    assert records.index.equals(frame.index)
    monitor = Monitor("y", **spec)
    stepped = [monitor.step(row) for row in frame.to_dict("records")]
    assert [record.time for record in stepped[:9]] == [time.isoformat() for time in times[:9]]
    assert list(monitor.models) == [str(2**60), str(2**60 + 1)]
    assert numbers_of(stepped) == numbers_of(records)
    assert numbers_of(Monitor("y", **spec).process(pl.from_pandas(frame))) == numbers_of(records)


def test_a_counter_and_an_empty_frame():
    monitor, frame = Monitor("y", time="t"), pl.DataFrame({"t": [1, 2], "y": [3.0, None]})
    assert monitor.process(frame[:0]).columns == list(streamblr.Record.__struct_fields__)
    records = monitor.process(frame)
    assert records["time"].to_list() == [1, 2] and records["y"].to_list() == [3, None]


@pytest.mark.parametrize(
    "cell", [object(), [1, 2], b"1", 1j, Decimal("sNaN"), float("inf"), "\ud800", pd.NaT]
)
def test_any_cell_gives_a_record(cell):
    monitor = Monitor("y", features=["x"], categories=["c"], key="k", time="t")
    good = {"y": 1, "x": 2, "c": 3, "k": 4, "t": "2024-01-01"}
    assert monitor.step(good).status == "learned"
    for name in good:
        record = monitor.step(good | {name: cell})
        assert name in "ck" or record.status != "learned"
        msgspec.json.encode(record)
    assert monitor.step(good | {"x": 10**5000}).status == "skipped"


def test_a_refused_row_leaves_only_its_target_for_later_lags():
    spec = {"features": ["x", "c"], "categories": "c", "lags": 1, "max_categories": 3}
    monitor = Monitor("y", **spec, model=BayesianLinearRegression(max_features=4))
    rows = [{"x": i, "c": c, "y": i * i} for i, c in enumerate("aabcab")]
    records = [monitor.step(row) for row in rows]
    assert "max_features" in records[3].reason and records[3].mean is None
    assert monitor.models[None].posterior.names == ("intercept", "x", "y_lag1", "c=a", "c=b")
    assert monitor.models[None].posterior.n == 4 and monitor.scores.skipped["refused by the model"]


def learned_state(monitor):
    series = [
        (saved_key.key, saved_key.parts["history"].params)
        for saved_key in monitor._engine.checkpoint().keys
    ]
    return series, {key: pickle.dumps(model) for key, model in monitor.models.items()}


@pytest.mark.parametrize("job", [job for job in JOBS if job != "held"])
@pytest.mark.parametrize("ahead", [1, 4])
def test_asking_for_a_forecast_leaves_no_trace(job, ahead):
    rows = list({row["t"] + row["x"]: row for row in messy_rows(3)}.values())
    rows = [row for row in rows if row["y"][:1].isdigit() and len(row["t"]) == 19]
    asked, plain = (Monitor("y", **JOBS[job][0], max_keys=40) for _ in range(2))
    for i, row in enumerate(rows):
        for later in 2 * rows[i : i + ahead]:
            assert asked.step(later | {"y": None}).status != "learned"
        asked.step(
            row | {"y": None, "id": f"unknown{i}"} if "key" in JOBS[job][0] else rows[i] | {"y": ""}
        )
        ours, theirs = as_dicts([asked.step(row), plain.step(row)])
        assert ours | {"row": 0} == theirs | {"row": 0}
    for row in rows[-20:]:  # answers what was asked of each key
        asked.step(row), plain.step(row)
    assert learned_state(asked) == learned_state(plain)


def test_rows_ahead_are_forecast_from_the_right_lags():
    monitor = Monitor("y", lags=3, time="t", model=BayesianLinearRegression())
    for t in range(30):
        monitor.step({"t": t, "y": [1, 5, 2][t % 3]})
    ahead = [monitor.step({"t": t}) for t in (30,)] + [
        monitor.step({"t": t, "y": None}) for t in range(30, 34)
    ]
    close([record.mean for record in ahead[:4]], [1, 1, 5, 2], 1e-6)
    assert ahead[4].reason == "lag 3 is missing"
    close(monitor.step({"t": 31, "y": 5}).mean, 5, 1e-6)  # 30 never came
    assert monitor.step({"t": 32, "y": 2}).status == "learned"
    assert monitor.step({"t": 33, "y": 1}).reason == "lag 3 is missing"


def test_a_key_gets_a_model_only_with_a_target():
    monitor = Monitor("y", features="x", key="id", time="t", hold=10, max_keys=1)
    for t, row in enumerate([{"id": "battery", "x": 1}, {"id": "a", "x": 2}, {"id": "a", "y": 3}]):
        record = monitor.step(row | {"t": t})
    assert record.status == "learned" and list(monitor.models) == ["a"]
    assert "more than 1 keys" in monitor.step({"id": "b", "x": 1, "y": 1, "t": 4}).reason


def test_a_date_with_a_time_of_day_and_as_a_key():
    frame = pd.DataFrame({"d": pd.to_datetime(["2024-01-01"] * 2), "h": ["05:00", "06:00"], "y": 1})
    whole, stepped = (Monitor("y", time=["d", "h"], key="d") for _ in range(2))
    records = as_dicts([stepped.step(row) for row in frame.to_dict("records")])
    processed = whole.process(frame)
    assert numbers_of(records) == numbers_of(processed)
    assert records[1]["time"] == processed["time"][1] == "2024-01-01T06:00:00"


def test_a_model_is_found_by_its_key_s_number_or_text():
    monitor = Monitor("y", key="id")
    monitor.step({"id": 7, "y": 1.0})
    assert monitor.models[7] is monitor.models["7"]
    with pytest.raises(KeyError):
        monitor.models[8]
