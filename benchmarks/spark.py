"""A keyed monitor on Spark's two local cores, beside river's models in the same operator.

python benchmarks/spark.py [race] [sizing] [state]

Rows have four features. Each file is one batch; the first is left out, and the rest give a median.
Both sides hash keys into 64 buckets, sort by time, and write the same fields to no sink.
"""

import cProfile
import math
import os
import pickle
import pstats
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession, functions
from timing import machine, seconds

import streamblr
import streamblr.spark
from streamblr.spark import buckets, operator

FEATURES, CORES, BATCHES = [*"abcd"], 2, 4
SCHEMA = "id string, t timestamp, a double, b double, c double, d double, y double"
RECORD = "time timestamp, key string, y double, mean double, std double, lower double, "
RECORD += "upper double, p_value double, anomaly boolean"
MODELS = {"exact": streamblr.BayesianLinearRegression, "adaptive": streamblr.AdaptiveRegression}


def readings(first, count, keys):
    rng, places = np.random.default_rng(first), np.arange(first, first + count)
    frame = pd.DataFrame(rng.normal(size=(count, 4)), columns=FEATURES)
    times = pd.to_datetime(1_800_000_000 + 60 * (places // keys), unit="s", utc=True).as_unit("us")
    y = frame.sum(axis=1) + rng.normal(size=count)
    return frame.assign(id=[f"device-{k}" for k in (places % keys).tolist()], t=times, y=y)


def monitor(model, **more):
    return streamblr.Monitor(
        "y", features=FEATURES, time="t", key="id", model=MODELS[model](), **more
    )


def river_bucket(_, chunks, state):
    from river.linear_model import BayesianLinearRegression

    models = pickle.loads(state.get[0]) if state.exists else defaultdict(BayesianLinearRegression)
    rows, forecasts = pd.concat(chunks).sort_values("t", ignore_index=True), []
    for key, y, *values in zip(
        *(rows[name].tolist() for name in ["id", "y", *FEATURES]), strict=True
    ):
        x, model = dict(zip(FEATURES, values, strict=True)), models[key]
        forecast = model.predict_dist_one(x)
        mean, std = forecast.mu, forecast.sigma
        chance = math.erfc(abs(y - mean) / std / math.sqrt(2))
        forecasts.append((mean, std, mean - 1.96 * std, mean + 1.96 * std, chance, chance < 0.001))
        model.learn_one(x, y)
    state.update((pickle.dumps(models),))
    records = pd.DataFrame(
        forecasts, columns=["mean", "std", "lower", "upper", "p_value", "anomaly"]
    )
    yield records.assign(time=rows["t"], key=rows["id"], y=rows["y"])


def with_river(rows):
    grouped = rows.withColumn(
        "bucket", functions.pmod(functions.hash("id"), functions.lit(64))
    ).groupBy("bucket")
    return grouped.applyInPandasWithState(
        river_bucket, RECORD, "monitor binary", "append", "NoTimeout"
    )


def measure(spark, job, keys, count):
    """Rows a second for each core; and for each key, bytes of state and of a batch's checkpoint."""
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "in")).mkdir()
        for batch in range(BATCHES):
            readings(batch * count, count, keys).to_parquet(
                source / f"{batch}.parquet", row_group_size=50_000
            )
            os.utime(source / f"{batch}.parquet", (10**9 + batch,) * 2)
        rows = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1).parquet(str(source))
        writer = job(rows).writeStream.format("noop").option("checkpointLocation", f"{name}/check")
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
        times = [batch.durationMs["triggerExecution"] / 1000 for batch in query.recentProgress[1:]]
        stored = spark.read.format("statestore").load(f"{name}/check")
        size = stored.selectExpr("sum(length(value.groupState.monitor))").first()[0]
        written = sum(path.stat().st_size for path in Path(name).rglob(f"{BATCHES}.delta"))
    return count / statistics.median(times) / CORES, size / keys, written / keys


def race(spark):
    print("| keys | models | rows a second for each core | to river's | state for each key |")
    for keys in 100, 10_000:
        jobs = {name: partial(streamblr.spark.process, monitor(name)) for name in MODELS}
        jobs = {"river": with_river} | jobs
        figures = {name: measure(spark, job, keys, 250_000) for name, job in jobs.items()}
        for name, (pace, size, _) in figures.items():
            peer = figures["river"][0]
            print(f"| {keys:,} | {name} | {pace:,.0f} | {pace / peer:.1f}x | {size:,.0f} B |")


def sizing(spark):
    print("| one row for each key in a batch | rows a second for each core | state | checkpoint |")
    keys = 20_000
    for name, template in {
        "river": None,
        "exact": monitor("exact"),
        "adaptive": monitor("adaptive"),
        "adaptive, with alarms": monitor("adaptive", alarms=True),
    }.items():
        if template:  # past their warm-up, when their arrays are still mostly zeros
            template.process(
                readings(0, 40 * keys, keys).assign(t=lambda rows: rows.t - pd.Timedelta("1h"))
            )
        job = partial(streamblr.spark.process, template) if template else with_river
        pace, size, written = measure(spark, job, keys, keys)
        print(f"| {name} | {pace:,.0f} | {size:,.0f} B | {written:,.0f} B |")


def state(_):
    """Where one bucket's time goes, with 1,000 keys."""
    for name in MODELS:
        template = monitor(name)
        template.process(readings(0, 40_000, 1000))
        stored, rows = template.__getstate__(), readings(40_000, 1000, 1000)
        rows = pa.Table.from_pandas(rows[["t", "y", "id", *FEATURES]])
        schema = operator._record_schema(template._engine.checkpoint().monitor, "timestamp")
        works = {
            "load": partial(streamblr.Monitor.__new__(streamblr.Monitor).__setstate__, stored),
            "store": template.__getstate__,
            "all, with one row": partial(buckets.advance, stored, rows, schema),
        }
        costs = {part: min(seconds(work) for _ in range(7)) for part, work in works.items()}
        print(name, ", ".join(f"{part} {1000 * cost:.0f} µs a key" for part, cost in costs.items()))
    with cProfile.Profile() as profile:
        buckets.advance(stored, rows, schema)
    pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(12)


def main(chosen):
    print(machine())
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    os.environ["PYTHONWARNINGS"] = "ignore::FutureWarning"
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.sql.shuffle.partitions": CORES, "spark.driver.memory": "8g"}
    settings |= {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.streaming.maxBatchesToRetainInMemory": 1,
    }
    spark = None
    for part in race, sizing, state:
        if not chosen or part.__name__ in chosen:
            if part is not state:
                spark = (
                    SparkSession.builder.master(f"local[{CORES}]")
                    .config(map=settings)
                    .getOrCreate()
                )
                spark.sparkContext.setLogLevel("ERROR")
            part(spark)


if __name__ == "__main__":
    main(sys.argv[1:])
