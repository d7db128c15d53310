"""Live horizons that use the features to come, every key's forecast, and the flags."""

import json
import threading

import numpy as np
import pandas as pd
import pytest

import streamblr
from tests.support.command import records_in, wait_for
from tests.support.oracle import close

FRAME = pd.DataFrame({"t": pd.date_range("2026-01-05", periods=404, freq="h")})
FRAME["heat"] = np.random.default_rng(0).uniform(0, 30, 404)
FRAME["y"] = 10 + 2 * FRAME["heat"] + np.random.default_rng(1).normal(0, 0.3, 404)
OPTIONS = {"time": "t", "features": "heat", "horizon": 4}
FLAGS = "--target", "y", "--time", "t", "--feature", "heat", "--horizon", "4"


def error_of(means):
    return np.abs(np.array(means[-50:]) - FRAME["y"][-50:]).mean()


def test_records_use_the_features_that_are_expected():
    monitor = streamblr.Monitor("y", future=FRAME[["t", "heat"]], **OPTIONS)
    assert error_of(monitor.process(FRAME[:400])["ahead_mean"]) < 1
    monitor.expect([{"t": FRAME["t"][400], "heat": 20.0}])
    close(monitor.forecast().mean[:2], [50, FRAME["y"][401]], 0.04)
    assert error_of(streamblr.Monitor("y", **OPTIONS).process(FRAME[:400])["ahead_mean"]) > 10


def test_a_run_takes_them_from_a_file(run, tmp_path):
    FRAME[["t", "heat"]].to_csv(future := tmp_path / "future.csv", index=False)
    result = run(FRAME[:400].to_csv(index=False), *FLAGS, "--future", future)
    assert error_of(result.column("ahead_mean")) < 1
    assert "needs --horizon" in run("t,y\n", *FLAGS[:4], "--future", future).err


def test_a_service_takes_them_from_a_topic(broker, start, tmp_path):
    from paho.mqtt import publish

    broker.start()
    rows = FRAME[["t", "heat"]].to_json(orient="records", date_format="iso")
    publish.single("weather", rows, 1, True, "127.0.0.1", broker.port)
    (feed := tmp_path / "feed.csv").write_text(FRAME[:300].to_csv(index=False))
    watch = {"name": "a", "source": "feed.csv", "follow": True, "target": "y", "output": "out"}
    watch |= OPTIONS | {"future": f"mqtt://127.0.0.1:{broker.port}/weather", "holidays": "DE-BY"}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in watch.items())
    (tmp_path / "plant.toml").write_text("[[watch]]\n" + "".join(lines))
    start(tmp_path / "plant.toml", command="serve")
    wait_for(lambda: "subscribed" in (tmp_path / "stderr0").read_text())
    threading.Event().wait(0.5)
    with feed.open("a") as file:
        file.write(FRAME[300:400].to_csv(index=False, header=False))
    wait_for(lambda: len(records_in(tmp_path / "out")) == 400)
    assert error_of([record["ahead_mean"] for record in records_in(tmp_path / "out")]) < 1


def test_every_keys_forecast_is_in_one_frame():
    fleet = pd.concat(
        [FRAME[:100].assign(k=k, y=FRAME["y"] + k) for k in (7, 8)] + [FRAME[:1].assign(k=9)]
    )
    monitor = streamblr.Monitor("y", key="k", **OPTIONS)
    monitor.process(fleet)
    frame = monitor.forecast_frame(0.8)
    assert frame["key"].tolist() == [7] * 4 + [8] * 4
    expected = monitor.forecast(8).to_frame(0.8)
    pd.testing.assert_frame_equal(frame[4:].drop(columns="key").reset_index(drop=True), expected)


@pytest.mark.parametrize("flags", [(), ("--holidays", "US,2026-01-20")])
def test_the_command_backtests(cli, tmp_path, flags):
    FRAME[["t", "y"]].to_csv(path := tmp_path / "feed.csv", index=False)
    model = streamblr.Forecaster(4, holidays=flags[1:])
    expected = streamblr.backtest(model, FRAME.set_index("t")["y"])
    told = cli("forecast", path, *FLAGS[:4], "--horizon", "4", "--backtest", *flags).err
    assert float(told.split("mean error ")[1].split()[0]) == pytest.approx(expected.mae, rel=1e-3)
