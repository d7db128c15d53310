"""The same readings give the same answer, whichever way they come in."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import asdict

from streamblr import AnomalyDetector, Forecaster, Monitor
from streamblr.config.job import JobConfig, SourceConfig
from streamblr.config.monitor import MonitorConfig
from streamblr.service.history import read_history
from tests.support.command import records_in

SEEDS = range(8)
WRITTEN_TIMES = {
    "dates": lambda times: times,
    "ISO": lambda times: times.strftime("%Y-%m-%dT%H:%M:%S"),
    "day first": lambda times: times.strftime("%d.%m.%Y %H:%M"),
    "date's": lambda times: times.strftime("%a %b %d %I:%M:%S %p UTC %Y"),
    "seconds": lambda times: times.as_unit("s").astype(int),
    "milliseconds": lambda times: times.as_unit("ms").astype(int),
    "nanoseconds": lambda times: times.as_unit("ns").astype(int),
}


def readings(seed):
    """A sample or a count, with codes, spikes, a set point, a gap and a wrong time. The first rows
    may be hit too."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2026-01-13", periods=900, freq=rng.choice(["15min", "h"]))
    y = 30 + 5 * np.sin(np.asarray(times.hour) * np.pi / 12) + rng.normal(0, 0.4, 900)
    if seed % 4 == 3:
        y = 1000 + np.cumsum(rng.gamma(2, y))
    elif seed % 4 == 2:
        y[times.hour.isin([18, 19])] = -500
    y[rng.choice(850, 6)] = rng.choice([-9999, 65535, -127])
    y[rng.integers(6)] = -9999
    y[rng.integers(300, 800)] += 1e5
    frame = pd.DataFrame({"t": times, "y": y.round(2)})
    frame.loc[rng.integers(100, 800), "t"] += pd.Timedelta(days=4000)
    gap = rng.integers(100, 700)
    return frame.drop(range(gap, gap + 30)).reset_index(drop=True)


def pieces(frame, seed):
    cuts = [0, *np.sort(np.random.default_rng(seed).choice(len(frame), 5, False)), len(frame)]
    return [frame[start:end] for start, end in itertools.pairwise(cuts) if start < end]


def summary(events):
    events = [event if isinstance(event, dict) else asdict(event) for event in events]
    return sorted((str(event["start"]), event["cause"], event["observed"]) for event in events)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_in_gives_one_forecast(seed, cli, tmp_path):
    frame = readings(seed)
    whole, by_row = Forecaster(12), Forecaster(12)
    whole.learn_many(frame["y"], t=frame["t"])
    for t, y in frame.itertuples(index=False):
        by_row.learn_one(y, t=t)
    stepped, processed = (Monitor("y", time="t", horizon=12) for _ in range(2))
    for row in frame.to_dict("records"):
        stepped.step(row)
    for piece in pieces(frame, seed):
        processed.process(piece)
        processed.save(tmp_path / "monitor.state")
        processed = Monitor.load(tmp_path / "monitor.state")
    frame.to_csv(tmp_path / "in.csv", index=False)
    flags = "--target", "y", "--time", "t", "--horizon", 12
    cli("run", tmp_path / "in.csv", *flags, "--state", tmp_path / "run.state")
    found = {
        "learn_one": by_row.forecast(),
        "step": stepped.forecast().mean,
        "process": processed.forecast().mean,
        "forecast": cli("forecast", tmp_path / "in.csv", *flags).column("mean"),
        "run": cli("forecast", tmp_path / "run.state").column("mean"),
    }
    for way, means in found.items():
        np.testing.assert_allclose(means, whole.forecast(), rtol=1e-9, err_msg=way)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_in_gives_the_same_events(seed, cli, tmp_path):
    frame = readings(seed)
    monitor, detector = Monitor("y", time="t", lags=1, alarms=True), AnomalyDetector()
    records, scores = monitor.process(frame), []
    for t, y in frame.itertuples(index=False):
        scores.append(detector.score_one({}, y, t=t))
        detector.learn_one({}, y, t=t)
    frame.to_csv(tmp_path / "in.csv", index=False)
    flags = "--target", "y", "--time", "t", "--lag", 1, "--events", tmp_path / "events.jsonl"
    cli("run", tmp_path / "in.csv", *flags)
    expected = summary(monitor.events)
    assert expected and summary(records_in(tmp_path / "events.jsonl")) == expected
    is_plain = (records["status"] == "learned") & (records["score"] > 0)
    assert np.isclose(scores, records["score"])[is_plain].mean() > 0.97


@pytest.mark.parametrize("seed", SEEDS)
def test_a_report_and_a_history_have_the_readings_that_a_monitor_has(seed, cli, tmp_path):
    frame, path = readings(seed), tmp_path / "in.csv"
    frame.to_csv(path, index=False)
    result = cli("report", path, "--json", "--output", tmp_path / "report.html")
    (signal,) = json.loads(result.out)["signals"]
    assert signal["kind"] == ("counter" if seed % 4 == 3 else "sample")
    assert -500 not in map(float, signal.get("codes") or ())
    config = MonitorConfig("y", time=("t",))
    (past,) = read_history(JobConfig(SourceConfig("-"), config, history=str(path)))
    assert np.isin(past.columns["y"], frame["y"]).all() and len(past.seconds) >= len(frame) - 1


@pytest.mark.parametrize("form", WRITTEN_TIMES)
def test_a_forecaster_reads_the_times_that_a_monitor_reads(form):
    frame = readings(0)
    expected, model = Forecaster("6h"), Forecaster("6h")
    expected.learn_many(frame["y"], t=frame["t"])
    frame["t"] = WRITTEN_TIMES[form](pd.DatetimeIndex(frame["t"]))
    model.learn_many(frame["y"], t=frame["t"].tolist())
    monitor = Monitor("y", time="t", horizon="6h")
    monitor.process(frame)
    np.testing.assert_allclose(model.forecast(), expected.forecast(), rtol=1e-9)
    np.testing.assert_allclose(monitor.forecast().mean, expected.forecast(), rtol=1e-9)


def test_a_forecaster_reads_a_list_of_periods():
    months, models = (
        pd.period_range("2020-01", periods=60, freq="M"),
        [Forecaster(4), Forecaster(4)],
    )
    for model, t in zip(models, [list(months), months.to_timestamp()], strict=True):
        model.learn_many(np.sin(np.arange(60)), t=t)
    assert models[0].forecast() == models[1].forecast()
