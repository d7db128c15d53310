"""The models and stopped runs that each released format version keeps as fixtures.

`python -m tests.support.stored_cases tests/fixtures/vN` writes them with the installed release.
Folders that exist are never rewritten.
"""

import json
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamblr
from tests.support.command import STREAMBLR, records_in, wait_for
from tests.support.models import MAKERS
from tests.support.servers import Receiver

AGES = {"empty": 0, "young": 6, "screened": 20, "old": 700}
FOLLOWING_ROWS = 40
STEPS = np.arange(max(AGES.values()) + FOLLOWING_ROWS, dtype=float)
X = np.c_[np.sin(STEPS), np.cos(STEPS / 3), 1000 + STEPS % 7]
Y = 2 + X @ [1, -3, 0.5] + np.sin(STEPS**2) / 2


def carry_on(model, age):
    rows = slice(AGES[age], AGES[age] + FOLLOWING_ROWS)
    forecasts = model.predict_learn_many(X[rows], Y[rows], t=STEPS[rows])
    return {"mean": forecasts.mean.tolist(), "std": forecasts.std.tolist()}


def reading(i):
    return {
        "t": 1700000000 + 600 * i,
        "site": ["hall/east", "attic"][i % 2],
        "unit": ["a/1", "b"][i // 2 % 2],
        "sky": ["Sun", "rain", "sun", "fog", "RAIN"][i % 5],
        "x": round(X[i, 0], 4),
        "y": None if i % 29 == 28 else round(Y[i] + 2 * (i % 5 in (0, 2)), 4),
    }


def table(rows, delimiter=","):
    lines = [reading(0), *(reading(i).values() for i in range(rows))]
    cells = (["" if cell is None else str(cell) for cell in line] for line in lines)
    return "".join(delimiter.join(line) + "\n" for line in cells)


def apart(rows):
    """A feature and a target in messages of their own, each sent twice."""
    halves = (
        {"t": row["t"] + 5 * k, "site": row["site"], name: row[name]}
        for row in map(reading, range(rows))
        for k, name in enumerate("yx")
    )
    return "".join(2 * (json.dumps(half) + "\n") for half in halves)


COLUMNS = "--target y --feature x --feature sky --lag 1 --lag 3 --time t --season 1d"
HELD = "--target y --feature x --lag 1 --key site --time t --hold 1m --dedupe 1s"
# Each run's whole input, how many of its lines came before the stop, and its flags.
RUNS = {
    "keys": (table(240), 175, f"{COLUMNS} --key site --key unit --model exact --alpha 0.01"),
    "defaults": (table(240), 175, "--target y --time t --model exact"),
    "young": (table(60), 9, f"{COLUMNS} --key site --robust --half-life 1d --level 0.8"),
    "adaptive": (table(240), 175, f"{COLUMNS} --key site"),
    "held": (apart(60), 161, f"{HELD} --forgetting 0.99"),
    "commas": (table(90, ";").replace(".", ","), 50, "--target y --feature x --model exact"),
    "followed": (table(240), 175, f"{COLUMNS} --key site --model exact --follow"),
}


def run_until(feed, flags, state, output, rows):
    """Run to the end of the feed, which a followed file reaches at this row."""
    command = [*STREAMBLR, "run", feed, *flags.split(), "--state", state, "--output", output]
    with subprocess.Popen(command) as process:
        if "--follow" in flags:
            try:
                wait_for(lambda: len(records_in(output)) >= rows or process.poll())
            finally:
                process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def write_models(folder):
    folder.mkdir(parents=True)
    expected = {}
    for age, rows in AGES.items():
        models = streamblr.ModelsByKey({name: make() for name, make in MAKERS.items()})
        for model in models.values():
            model.learn_many(X[:rows], Y[:rows], t=STEPS[:rows])
        models.save(folder / f"{age}.state")
        (folder / f"{age}.pickle").write_bytes(pickle.dumps(models))
        expected[age] = {name: carry_on(model, age) for name, model in models.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def write_runs(folder):
    folder.mkdir(parents=True)
    for name, (content, stop, flags) in RUNS.items():
        lines = content.splitlines(True)
        with tempfile.TemporaryDirectory() as scratch:
            feed, state, output = (Path(scratch, file) for file in ("feed", "state", "out.jsonl"))
            feed.write_text("".join(lines[:stop]))
            run_until(feed, flags, state, output, stop - 1)
            shutil.copy(state, folder / f"{name}.state")
            before = len(records_in(output))
            feed.write_text(content)
            run_until(feed, flags, state, output, len(lines) - 1)
            after = output.read_text().splitlines(True)[before:]
            (folder / f"{name}.jsonl").write_text("".join(after))


def watched_rows(rows):
    """A cycle and a feature's effect. The value sticks from row 380 on."""
    for i in rows:
        y = 5 * np.sin(i * np.pi / 12) + Y[i] if i < 380 else 1.5
        yield {"t": 1700000000 + 3600 * i, "x": X[i, 0], "y": y, "z": X[i, 1]}


def watched():
    """A monitor with a forecaster, a detector and an open event."""
    columns = {"features": ["x", "z"], "lags": "1d", "time": "t"}
    monitor = streamblr.Monitor("y", horizon=2, alarms=True, **columns)
    for row in watched_rows(range(395)):
        monitor.step(row)
    return monitor


def series_models():
    """The young forecaster has yet to settle its step."""
    zoned = {"tz": "Europe/Paris", "bounds": (0, None), "seasons": ["1d"]}
    models = {"old": streamblr.Forecaster(2, **zoned), "young": streamblr.Forecaster(2, **zoned)}
    models["detector"] = streamblr.AnomalyDetector()
    for name, model in models.items():
        for row in watched_rows(range(5 if name == "young" else 350)):
            model.learn_one(x={"x": row["x"]}, y=row["y"], t=row["t"])
    return models


def write_series(folder):
    folder.mkdir(parents=True)
    for name, model in (series_models() | {"monitor": watched()}).items():
        model.save(folder / f"{name}.state")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))


def other_targets():
    """By name: a model, and what it makes of a row and of its target as a number."""
    from streamblr.bandit import LinearThompson

    return {
        "logistic": (streamblr.BayesianLogisticRegression(), lambda x, y: (x, y > 503.5)),
        "poisson": (streamblr.BayesianPoissonRegression(), lambda x, y: (x, round(y - 495))),
        "targets": (streamblr.MultiTargetRegression(), lambda x, y: (x, {"a": y, "b": -y})),
        "bandit": (LinearThompson(seed=1), lambda x, y: (int(x[0] > 0), x, y)),
    }


def teach_other(model, arguments, rows):
    learn = getattr(model, "learn_one", None) or model.update
    for i in rows:
        learn(*arguments(dict(enumerate(X[i].tolist())), Y[i] + 2 * np.sin(i**3)))


def write_targets(folder):
    folder.mkdir(parents=True)
    for name, (model, arguments) in other_targets().items():
        teach_other(model, arguments, range(300))
        model.save(folder / f"{name}.state")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))


def raw_rows(rows):
    """With a text of few values, one of many, and a gap."""
    for i in rows:
        x = {"x": X[i, 0], "z": X[i, 1] if i % 9 else None, "sky": "abc"[i * i % 3]}
        yield x | {"id": f"no. {i * i % 101}"}, Y[i] + 2 * X[i, 0] ** 2


def tabular_answers(model):
    rows = [x for x, _ in raw_rows(range(300, 320))]
    if isinstance(model, streamblr.TabularClassifier):
        return [list(model.predict_proba_one(x).values()) for x in rows]
    return [list(model.predict_dist_one(x).interval(0.9)) for x in rows]


def write_tabular(folder):
    folder.mkdir(parents=True)
    numbers, labels = streamblr.TabularRegression(), streamblr.TabularClassifier()
    for x, y in raw_rows(range(300)):
        numbers.learn_one(x, y)
        labels.learn_one(x, f"class {int(y) // 3}")
    for name, model in {"numbers": numbers, "labels": labels}.items():
        model.save(folder / f"{name}.state")
        (folder / f"{name}.json").write_text(json.dumps(tabular_answers(model)) + "\n")


def fleet_rows(rows):
    """Zoned times. Key a climbs towards its limit each day, b has a spike, and c has no target."""
    for i in rows:
        time = (np.datetime64("2026-01-05T00:00") + np.timedelta64(60, "m") * i).astype(
            str
        ) + "+01:00"
        y = 10 * np.sin(i * np.pi / 12) + np.sin(i**2) / 2
        yield {"t": time, "id": "a", "x": X[i, 0], "y": y}
        yield {"t": time, "id": "b", "x": X[i, 1], "y": Y[i] / 1000 - 60 * (i == 450)}
        yield {"t": time, "id": "c", "x": X[i, 0]}


def fleets():
    """With an open forecast event, a closed spike, a key that waits, and rows asked about."""
    common = {"features": "x", "time": "t", "key": "id"}
    held = streamblr.Monitor("y", **common, hold="2h", horizon=6, above=8)
    asked = streamblr.Monitor("y", **common, lags=2)
    for row in fleet_rows(range(506)):
        held.step(row), asked.step(row)
    for row in fleet_rows(range(506, 508)):
        asked.step(row | {"y": None})
    return {"held": held, "asked": asked}


EVENTFUL = "--target y --time t --lag 1 --above 1000 --state state --output out.jsonl --events"


def run_with_events(folder, name, rows):
    """Rows 10 to 29, and 60, pass the limit."""
    lines = (
        f"{1700000000 + 60 * i},{Y[i] + 5000 * (10 <= i < 30 or i == 60)}\n" for i in range(rows)
    )
    (folder / "feed.csv").write_text("t,y\n" + "".join(lines))
    command = [*STREAMBLR, "run", "feed.csv", *EVENTFUL.split(), name]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def machine_rows(rows):
    """The second sensor is biased from row 480 on."""
    for i in rows:
        yield {
            "t": 1.8e9 + 60 * i,
            "a": Y[i],
            "b": X[i, 0] + 9 * (i >= 480),
            "c": X[i, 1] + X[i, 0] ** 7,
        }


def write_machine(folder):
    machine = streamblr.Monitor(["a", "b", "c"], time="t", alarms=True)
    for row in machine_rows(range(500)):
        machine.step(row)
    folder.mkdir(parents=True)
    machine.save(folder / "machine.state")


def write_events(folder):
    folder.mkdir(parents=True)
    for name, monitor in fleets().items():
        monitor.save(folder / f"{name}.state")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(monitor))
    for suffix in "csv", "jsonl":
        (place := folder / suffix).mkdir()
        run_with_events(place, f"events.{suffix}", 20)
        for name in "feed.csv", "out.jsonl", ".state.lock":
            (place / name).unlink()


def interrupted():
    """By name: a monitor, its rows, and a row at which its signal is in the middle of something."""
    hours, wave = 1.8e9 + 3600 * STEPS[:400], 20 + np.sin(STEPS[:400] * np.pi / 12) + Y[:400] / 99
    is_late, is_open = STEPS[:400] >= 300, hours % 86400 >= 8 * 3600
    single = {"time": "t", "lags": 1, "horizon": 2}
    count = np.cumsum(wave - 20) % 900

    def rows(t, y):
        return [{"t": time, "y": value} for time, value in zip(t, y, strict=True)]

    cases = {
        "first rows": (single, rows(hours, np.r_[0, wave[1:]])[:40], 5),
        "far values": (single, rows(hours, wave + 900 * is_late)[:310], 302),
        "a jump in time": (single, rows(hours + 9e6 * is_late, wave)[:340], 303),
        "a count": (single, rows(hours, count), 390),
        "open hours": (
            single | {"unit": "L", "every": "4h"},
            rows(hours[is_open], wave[is_open]),
            250,
        ),
    }
    for name, (options, stream, stop) in cases.items():
        yield name, streamblr.Monitor("y", **options), stream, stop
    for stop in 10, 25:
        machine = streamblr.Monitor(["a", "b", "c"], time="t", alarms=True)
        yield f"a machine of {stop} rows", machine, list(machine_rows(range(60))), stop


def write_signals(folder):
    folder.mkdir(parents=True)
    for name, monitor, rows, stop in interrupted():
        for row in rows[:stop]:
            monitor.step(row)
        monitor.save(folder / f"{name}.state")


SERVICE = """
[[watch]]
name = "boiler"
source = "feed.csv"
target = "y"
features = ["x"]
time = "t"
above = 1000
output = "out.jsonl"
notify = ["{url}"]
"""


def serve(folder, url, rows):
    """To the end of a feed whose tenth row passes the limit."""
    lines = (f"{60 * i},{X[i, 0]},{Y[i] + 5000 * (i == 9)}\n" for i in range(rows))
    (folder / "feed.csv").write_text("t,x,y\n" + "".join(lines))
    (folder / "plant.toml").write_text(SERVICE.format(url=url))
    subprocess.run([*STREAMBLR, "serve", "plant.toml"], cwd=folder, check=True, timeout=60)


def write_service(folder):
    """Its receiver fails, so the event's opening waits in the outbox."""
    with tempfile.TemporaryDirectory() as scratch, Receiver() as receiver:
        receiver.status = 500
        serve(Path(scratch), receiver.url, 12)
        receiver.shutdown()
        shutil.copytree(f"{scratch}/state", folder, ignore=shutil.ignore_patterns(".*"))


PIPED = ["-", "--target", "y", "--feature", "x", "--model", "exact", "--state", "state"]


def write_journal(folder):
    """A pipe's rows, which a kill has kept from the state."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*STREAMBLR, "run", *PIPED, "--output", "out.jsonl"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=scratch) as process:
            process.stdin.write(table(20).encode())
            process.stdin.flush()
            wait_for(lambda: len(records_in(Path(scratch, "out.jsonl"))) == 20)
            process.kill()
        shutil.copytree(scratch, folder, ignore=shutil.ignore_patterns(".*"))


def spark_job():
    """What a Spark job's workers are given. No public call shows a bucket, or needs no Java."""
    from streamblr.spark.buckets import SparkJob

    monitor = streamblr.Monitor("y", features="x", lags=1, time="t", key="site", alarms=True)
    return SparkJob(monitor._engine.checkpoint(), 1)


def advance_bucket(state, rows):
    from streamblr.spark.buckets import advance

    fields = {"row": pa.int64(), "key": pa.string(), "status": pa.string(), "mean": pa.float64()}
    rows = pa.Table.from_pylist([*map(reading, rows)]).select(["t", "y", "site", "x"])
    return advance(state, rows, pa.schema(fields))


def write_bucket(folder):
    folder.mkdir(parents=True)
    (folder / "terms").write_text(spark_job().terms)
    (folder / "monitor").write_bytes(advance_bucket(spark_job().start(0), range(100))[1])


if __name__ == "__main__":
    writers = write_models, write_runs, write_series, write_events, write_service, write_journal
    writers += write_bucket, write_machine, write_signals, write_targets, write_tabular
    for write in writers:
        if not (folder := Path(sys.argv[1], write.__name__.removeprefix("write_"))).exists():
            write(folder)
