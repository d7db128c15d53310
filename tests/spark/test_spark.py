"""Spark's records and models against those of one local monitor."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import streamblr
from tests.end_to_end.test_docs import ROOT, run_examples
from tests.support import spark_job
from tests.support.command import wait_for
from tests.support.spark_job import SCHEMA, monitor, start

pytest.importorskip("streamblr.spark", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pyspark")


@pytest.fixture(scope="module")
def spark():
    session = spark_job.session("local[2]")
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


def readings(minutes, keys=12):
    """They pass the hour that Paris has twice. One key sticks, and one is spelt in two ways."""
    rng, count = np.random.default_rng(0), minutes * keys
    times = pd.date_range("2026-10-24 23:30", periods=minutes, freq="min", tz="UTC", unit="us")
    x = rng.normal(size=count)
    frame = pd.DataFrame(
        {"id": np.tile(np.arange(keys).astype(str), minutes), "t": times.repeat(keys)}
    )
    frame = frame.assign(x=x, y=2 * x + rng.normal(size=count))
    frame.loc[(frame.id == "3") & (frame.index > 250 * keys), "y"] = 1.5
    frame.loc[(frame.id == "7") & (frame.index % 5 == 0) & (frame.index > 50), "id"] = "7.0"
    frame.loc[100, "x"], frame.loc[200, "y"], frame.loc[300, "y"] = np.nan, np.nan, np.inf
    return frame


def arrive(folder, *parts):
    (folder / "in").mkdir(exist_ok=True)
    for part in parts:
        number = len(os.listdir(folder / "in"))
        part.sample(frac=1, random_state=0).to_parquet(path := folder / f"in/{number}.parquet")
        os.utime(path, (now := time.time() - 1000 + number, now))


def finish(spark, template, folder, **options):
    start(spark, template, folder, availableNow=True, **options).awaitTermination()
    return collected(spark.read.parquet(f"{folder}/out"))


def collected(records):
    return records.toArrow().to_pandas()


def assert_same(records, local):
    """`row` counts within a key."""
    local = local.assign(key=local["key"].str.removesuffix(".0"))  # it has each as it came
    local = local.assign(row=local.groupby("key").cumcount() + 1)
    assert list(records) == list(local)
    records, local = (frame.sort_values(["key", "row"]) for frame in (records, local))
    for name in local:
        ours, theirs = records[name], local[name]
        if ours.dtype.kind == "M":
            theirs = pd.to_datetime(theirs, utc=ours.dt.tz is not None)
        ours, theirs = (
            column.astype(object).where(column.notna(), None) for column in (ours, theirs)
        )
        assert ours.tolist() == theirs.tolist(), name


def test_records_and_models_equal_local_ones_across_batches_and_a_restart(spark, tmp_path):
    frame, local = readings(300), monitor()
    arrive(tmp_path, frame[:600], frame[600:1500])
    finish(spark, monitor(), tmp_path)
    arrive(tmp_path, frame[1500:3000], frame[3000:])
    assert_same(finish(spark, monitor(), tmp_path), local.process(frame))
    loaded = streamblr.spark.load(spark, tmp_path / "checkpoint")
    assert loaded.events == local.events and [event.cause for event in local.events][-1] == "stuck"
    assert loaded.scores.skipped == local.scores.skipped
    assert loaded.forecast("5").mean.tolist() == local.forecast("5").mean.tolist()
    row = {"id": "7", "t": "2026-10-25T04:30Z", "x": 1.0, "y": 2.0}
    assert loaded.step(row) == local.step(row)
    stored = spark.read.format("statestore").load(f"{tmp_path}/checkpoint").first()
    (tmp_path / "bucket").write_bytes(stored.value.groupState.monitor)
    assert set(streamblr.Monitor.load(tmp_path / "bucket").models) < set(local.models)


def test_a_job_starts_from_a_saved_monitor_skips_late_rows_and_refuses_other_terms(spark, tmp_path):
    frame, local = readings(60), monitor()
    local.process(frame[:360])
    local.save(tmp_path / "saved")
    fresh = frame[360:][frame[360:].id == "1"]
    late = fresh[:2].assign(y=99.0)
    bad = pd.concat([fresh[-1:].assign(id=None), fresh[-1:].assign(t=pd.NaT, y=np.nan)])
    arrive(tmp_path, fresh[:20], pd.concat([late, bad.astype(fresh.dtypes), fresh[20:]]))
    records = finish(spark, streamblr.Monitor.load(tmp_path / "saved"), tmp_path).sort_values(
        "time"
    )
    skipped = records[records.status == "skipped"]
    assert sorted(skipped.reason.str[:7]) == ["id is m", "late: i", "late: i", "no time"]
    assert not records.duplicated(["key", "row"]).any()
    assert (
        records[records.status == "learned"].upper.tolist() == local.process(fresh).upper.tolist()
    )
    loaded = streamblr.spark.load(spark, tmp_path / "checkpoint")
    assert {k: m.trust for k, m in loaded.models.items()} == {
        k: m.trust for k, m in local.models.items()
    }

    arrive(tmp_path, fresh[-1:].assign(id="new"))
    with pytest.raises(Exception, match=r"made with lags=\(1,\), but this job has lags=\(2,\)"):
        finish(spark, monitor(lags=2), tmp_path)
    with pytest.raises(Exception, match="made with buckets=4"):
        finish(spark, monitor(), tmp_path, buckets=5)


def test_a_row_dated_2106_costs_only_itself(spark, tmp_path):
    frame = readings(90, 4).dropna().query("y < 1e9")
    frame.loc[[0, 101], "t"] = pd.Timestamp("2106-02-07", tz="UTC")
    arrive(tmp_path, frame[:1], frame[1:150], frame[150:])
    records = finish(spark, monitor(), tmp_path)
    assert not records.reason.str.startswith("late", na=False).any()
    assert records.ahead_time[records.row > 50].dt.year.max() == 2026


def test_every_bucket_reads_dates_in_the_order_that_any_row_shows(spark):
    rows = [("early", f"0{day}/03/2026", 1.0) for day in range(1, 9)] + [
        ("late", "25/03/2026", 1.0)
    ]
    frame = spark.createDataFrame(rows, "id string, t string, y double")
    records = collected(streamblr.spark.process(streamblr.Monitor("y", time="t", key="id"), frame))
    assert set(records.time.str[:7]) == {"2026-03"} and set(records.status) == {"learned"}


@pytest.mark.parametrize("time_type", ["timestamp_ntz", "string", "long"])
def test_batch_frames_of_other_types(spark, time_type):
    frame = readings(40, 4)[:100].rename(columns={"x": "a.b `c`"})
    frame["t"] = {
        "timestamp_ntz": frame.t.dt.tz_localize(None),
        "string": frame.t.astype(str),
        "long": frame.index // 4,
    }[time_type]
    frame = frame.assign(serial=2**60 + frame.index % 2, on=frame.index % 3 == 0, note="text")
    schema = f"id string, t {time_type}, `a.b ``c``` double, y double, "
    schema += "serial long, on boolean, note string"
    rows = spark.createDataFrame(frame.sample(frac=1, random_state=0), schema)
    template = streamblr.Monitor("y", time="t", key=["serial", "id"], horizon=2)
    records, fitted = (
        collected(streamblr.spark.process(template, rows)),
        streamblr.spark.fit(template, rows),
    )
    local = template.process(frame)
    if time_type == "string":  # Spark's are as records show them
        local["time"] = local["time"].str.replace(" ", "T")
    if time_type == "long":
        times = ["time", "ahead_time"]
        local[times] = local[times].astype(float).map(str, na_action="ignore")
    assert_same(records, local)
    assert {k: m.trust for k, m in fitted.models.items()} == {
        k: m.trust for k, m in template.models.items()
    }


def test_what_cannot_work_is_refused_before_a_query_starts(spark):
    rows = spark.createDataFrame([], SCHEMA)
    for template, complaint in (
        (streamblr.Monitor("y", key="id"), "time="),
        (monitor(features="z"), "no column 'z'"),
    ):
        with pytest.raises(ValueError, match=complaint):
            streamblr.spark.process(template, rows)
    with pytest.raises(TypeError, match="Spark data frame"):
        streamblr.spark.process(monitor(), readings(30))


@pytest.mark.parametrize(
    ("setup", "advice"),
    [("os.environ.clear()", "Java 17"), ("sys.modules['pyspark'] = None", "streamblr[spark]")],
)
def test_what_is_missing_is_named(setup, advice):
    code = f"import os, sys, shutil; {setup}; os.environ['PATH'] = ''; import streamblr.spark"
    assert (
        advice
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_killing_an_executor_and_then_the_job_leaves_each_record_once(spark, tmp_path):
    frame = readings(240)
    arrive(tmp_path, *(frame[k : k + 360] for k in range(0, len(frame), 360)))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYSPARK_GATEWAY")}
    with (tmp_path / "log").open("w") as log:
        command = [sys.executable, spark_job.__file__, tmp_path]
        job = psutil.Popen(
            command, stderr=log, env=environment | {"SPARK_WORKER_DIR": str(tmp_path)}
        )

    def begun(batch):
        wait_for((tmp_path / f"checkpoint/offsets/{batch}").exists, 240)
        time.sleep(0.3)

    try:
        begun(2)
        descendants = job.children(recursive=True)
        commands = {p: " ".join(p.as_dict(["cmdline"])["cmdline"] or ()) for p in descendants}
        executors = [p for p in descendants if "CoarseGrainedExecutorBackend" in commands[p]]
        assert len(executors) == 2
        executors[0].kill()
        begun(4)
    finally:
        for process in [job, *job.children(recursive=True)]:
            process.send_signal(signal.SIGKILL)
        job.wait()
    assert not (tmp_path / "checkpoint/commits/7").exists()
    assert_same(finish(spark, monitor(), tmp_path), monitor().process(frame))


def test_a_machine_gives_the_local_records(spark):
    def machine():
        return streamblr.Monitor(["x", "y"], time="t", key="id", alarms=True)

    frame = readings(120, keys=3)
    records = collected(streamblr.spark.process(machine(), spark.createDataFrame(frame)))
    assert_same(records, machine().process(frame))


def test_the_guide_s_example_runs(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(ROOT / "docs/scaling.md", ["python", "python spark"])
    assert "learned" in capsys.readouterr().out.split("p_value")[-1]
