"""Horizons, zones, bounds and lags in time: in the monitor, and on the command line."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from rich.console import Console

import streamblr
from streamblr import BayesianLinearRegression, Forecaster, Monitor, plot
from streamblr.charts.terminal import canvas_of
from streamblr.forecasting.describing import chart_of
from streamblr.runner.controls import Controls
from streamblr.tui.dashboard import Dashboard

COLUMNS = "--target", "y", "--time", "time"
AHEAD = ["ahead_time", "ahead_mean", "ahead_lower", "ahead_upper"]


def meter(rows=400, seed=0, start="2024-03-20", **options):
    rng, time = np.random.default_rng(seed), pd.date_range(start, periods=rows, freq="h", **options)
    heat, shift = rng.normal(size=rows), rng.choice(["Day", "Night"], rows)
    y = 20 + 5 * np.sin(time.hour * np.pi / 12) + 3 * heat + 4 * (shift == "Day")
    y += rng.normal(0, 0.2, rows)
    return pd.DataFrame({"time": time, "heat": heat, "shift": shift, "y": y})


def alone(frame, **settings):
    model = Forecaster(**settings)
    model.learn_many(frame["y"], t=frame["time"])
    return model.forecast_dist()


def test_records_end_with_what_a_forecaster_says_after_the_row():
    frame = meter(tz="Europe/Paris")
    frame.loc[[50, 51, 300], "y"] = np.nan
    settings = {"horizon": "12h", "tz": "Europe/Paris", "bounds": (15, None)}
    monitor = Monitor("y", time="time", lags=1, level=0.8, **settings)
    records = monitor.process(frame)
    assert list(records)[12:] == AHEAD and records[AHEAD].iloc[0].isna().all()
    for row in 5, 52, 260, 300, 399:  # a row that lacks its lag or its target has them too
        wanted = alone(frame[: row + 1].dropna(), **settings).to_frame(0.8).iloc[-1]
        assert records["ahead_time"][row] == wanted["time"]
        np.testing.assert_allclose(records.loc[row, AHEAD[1:]].astype(float), list(wanted[1:]))
    np.testing.assert_array_equal(monitor.forecast().mean, alone(frame.dropna(), **settings).mean)
    plain = Monitor("y", time="time", lags=1, level=0.8, bounds=(15, None)).process(frame)
    pd.testing.assert_frame_equal(records.iloc[:, :12], plain)


def test_step_process_run_and_a_restart_agree_for_each_key(run, tmp_path):
    frame = pd.concat([meter(120, k).assign(site=site) for k, site in enumerate("ab")])
    frame = frame.sort_values("time", kind="stable", ignore_index=True)
    settings = {"time": "time", "key": "site", "features": ["heat", "shift"], "horizon": 6}
    whole = Monitor("y", **settings).process(frame)
    monitor, stepped = Monitor("y", **settings), []
    for k, row in enumerate(frame.to_dict("records")):
        stepped.append(monitor.step(row).ahead_upper)
        if k in (9, 100):
            monitor.save(tmp_path / "state")
            monitor = pickle.loads(pickle.dumps(Monitor.load(tmp_path / "state")))
    flags = *COLUMNS, "--key", "site", "--feature", "heat", "--feature", "shift", "--horizon", "6"
    ran = run(frame.to_csv(index=False), *flags).column("ahead_upper")
    polars = Monitor("y", **settings).process(pl.DataFrame(frame.to_dict("list")))["ahead_upper"]
    for uppers in stepped, ran, polars:
        np.testing.assert_array_equal(np.array(uppers, float), whole["ahead_upper"])
    np.testing.assert_array_equal(monitor.forecast("b").mean, alone(meter(120, 1), horizon=6).mean)
    assert list(streamblr.load(tmp_path / "state")) == ["a", "b"]
    for key, cause in (None, "say which key; the keys are 'a', 'b'"), ("c", "no key 'c'"):
        with pytest.raises(ValueError, match=cause):
            monitor.forecast(key)


def test_rows_with_no_times_are_steps_and_one_with_no_target_is_a_gap():
    y = np.tile([1.0, 5, 3, 9, 2, 7], 100)
    y[[200, 301, 302]] = np.nan
    monitor = Monitor("y", horizon=6)
    assert monitor.process(pd.DataFrame({"y": y}))["ahead_time"].iloc[-1] == 606
    np.testing.assert_allclose(monitor.forecast().mean, y[:6], atol=0.1)


def test_the_future_may_be_a_frame_or_rows_with_or_without_times():
    frame, monitor = meter(1024), Monitor("y", time="time", features=["heat", "shift"], horizon=24)
    monitor.process(frame[:1000])
    future = frame[1000:].drop(columns="y")
    helped = monitor.forecast(future=future).mean
    assert abs(helped - frame["y"][1000:]).max() < 1 < abs(monitor.forecast().mean - helped).max()
    for other in (
        future.drop(columns="time").to_dict("records"),
        frame[::-1].assign(shift=frame["shift"].str.upper()),
        pl.DataFrame(future.to_dict("list")),
    ):
        np.testing.assert_array_equal(monitor.forecast(future=other).mean, helped)
    for other, cause in [
        (future[:20], "no row for 2024-05-01T12:00:00"),
        (future.drop(columns="heat"), "heat is missing"),
        (future.assign(heat="hot"), "heat is not a number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            monitor.forecast(future=other)


def test_bounds_hold_for_one_rows_interval():
    counts = pd.DataFrame({"y": np.random.default_rng(0).poisson(0.7, 500)})
    free, held = (Monitor("y", lags=1, bounds=b).process(counts) for b in (None, (0, 2)))
    assert (free["lower"] < 0).mean() > 0.5
    for name in "mean", "lower", "upper":
        pd.testing.assert_series_equal(held[name], free[name].clip(0, 2))
    pd.testing.assert_series_equal(held["p_value"], free["p_value"])


def exact_monitor(**settings):
    return Monitor("y", time="time", model=BayesianLinearRegression(), **settings)


@pytest.mark.parametrize("jitter", [0, 20])
def test_a_lag_in_time_is_right_when_rows_are_missing(jitter):
    rng = np.random.default_rng(0)
    y = np.zeros(600)
    for k in range(600):
        y[k] = 0.8 * y[k - 24] + rng.normal()
    time = pd.date_range("2024-01-01", periods=600, freq="h")
    frame = pd.DataFrame({"time": time + pd.to_timedelta(rng.uniform(0, jitter, 600), "s"), "y": y})
    kept = frame[rng.random(600) > 0.15]
    monitor = exact_monitor(lags="24h")
    records = monitor.process(kept[:300])
    monitor = pickle.loads(pickle.dumps(monitor))
    records = pd.concat([records, monitor.process(kept[300:])])
    paired = kept.index[(kept.index - 24).isin(kept.index)]
    assert list(records.index[records["status"] == "learned"]) == list(paired)
    assert set(records["reason"].dropna()) == {"lag 1d is missing"}
    slope = monitor.models[None].posterior.coefficients["y_lag1d"]
    assert slope == pytest.approx(np.polyfit(y[paired - 24], y[paired], 1)[0])


def test_a_lag_in_time_serves_uneven_rows():
    seconds = 1.7e9 + np.cumsum(np.random.default_rng(0).exponential(60, 3000))
    frame = pd.DataFrame({"time": seconds, "y": np.sin(seconds / 5000)})
    assert (exact_monitor(lags="1h").process(frame)["status"] == "learned").mean() > 0.93


@pytest.mark.parametrize("start", ["2024-03-20", "2024-10-15"])
@pytest.mark.parametrize("settings", [{"lags": "1d"}, {"seasons": "1d"}])
def test_days_and_seasons_keep_to_the_zones_clock(start, settings):
    time = meter(start=start, tz="Europe/Paris")["time"]
    frame = pd.DataFrame(
        {"time": time.dt.tz_convert("UTC"), "y": np.sin(time.dt.hour * np.pi / 12)}
    )
    local, utc = (exact_monitor(tz=tz, **settings).process(frame) for tz in ("Europe/Paris", None))
    assert (local["y"] - local["mean"])[50:].abs().max() < 1e-9
    assert (utc["y"] - utc["mean"])[50:].abs().max() > 0.1


def test_forecasters_count_towards_the_memory():
    monitor = Monitor("y", key="k", horizon=24, max_memory="2MB")
    records = monitor.process(pd.DataFrame({"k": np.arange(50), "y": 1.0}))
    assert 4 < len(monitor.models) < 20 and "more than 2 MB" in records["reason"].iloc[-1]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.concat([meter(624, k).assign(site=site) for k, site in enumerate(["a", "=b$x$"])])
    past = frame["time"] < frame["time"].iloc[600]
    frame[past].to_csv("all.csv", index=False)
    frame[~past].drop(columns="y").to_csv("future.csv", index=False, sep=";", decimal=",")
    meter(624)[:600].to_csv("a.csv", index=False)
    return frame


def test_forecast_from_a_file_a_state_and_a_saved_forecaster(cli, files):
    wanted = alone(meter(624)[:600], bounds=(14, None))
    keyed = *COLUMNS, "--key", "site", "--horizon", "1d"
    assert cli("run", "all.csv", *keyed, "--state", "state").status == 0
    model = Forecaster()
    model.learn_many(files["y"][:600], t=files["time"][:600])
    model.save("bare")
    meter(624)[599::-1].to_csv("newest_first.csv", index=False)
    for arguments in [
        ("newest_first.csv", *COLUMNS, "--horizon", "24h"),
        ("a.csv", *COLUMNS, "--horizon", "24h"),
        ("all.csv", *keyed, "--only", "a"),
        ("state", "--key", "a"),
        ("state", *keyed, "--only", "a"),
        ("bare",),
    ]:
        result = cli("forecast", *arguments, "--min", "14", "--level", "0.9")
        assert result.column("time") == [time.isoformat() for time in files["time"][600:624]]
        assert result.column("mean") == wanted.mean.tolist()
        assert result.column("lower") == wanted.interval(0.9)[0].tolist()
        assert f"total of 24 steps of 1h: {wanted.total().mean:.4g} (90%" in result.err
    assert cli("forecast", "state", "--horizon", "2h").column("key") == ["a"] * 2 + ["=b$x$"] * 2
    assert "2 forecasters with a horizon of 1d" in cli("inspect", "state").out
    assert json.loads(cli("inspect", "bare", "--json").out)["forecasters"][0]["rows"] == 600
    assert "holds a forecaster alone" in cli("run", "a.csv", *COLUMNS, "--state", "bare").err


def test_forecast_writes_a_table_or_a_figure_and_reads_the_future(cli, files):
    flags = *COLUMNS, "--key", "site", "--horizon", "24", "--feature", "heat", "--feature", "shift"
    for name in "out.csv", "out.jsonl", "out.png":
        assert (
            cli("forecast", "all.csv", *flags, "--future", "future.csv", "--output", name).status
            == 0
        )
    table, lines = pd.read_csv("out.csv"), pd.read_json("out.jsonl", lines=True)
    assert list(table) == list(lines) == ["time", "key", "mean", "lower", "upper"]
    assert set(table["key"]) == {"a", "'=b$x$"}
    actual = files["y"][files["time"] >= files["time"].iloc[600]].to_numpy()
    assert abs(lines["mean"] - actual).mean() < 0.4
    assert plt.imread("out.png").std() > 0.05


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--time time", 2, "--horizon is needed"),
        ("--time time --horizon 5m", 2, "--horizon is 5m, which is shorter than one step of 1h"),
        ("--time time --horizon 10y", 2, "the most is 10,080"),
        ("--time time --horizon 1h --every 1m", 2, "--every is 1m, but the readings lie"),
        ("--time time --horizon 0", 2, "--horizon must be"),
        ("--time time --horizon 3 --tz Paris", 2, "--tz takes a zone's name"),
        ("--time time --horizon 3 --min 3 --max 1", 2, "--min and --max must be"),
        ("--time time --horizon 3 --feature heat", 2, "give --future"),
        ("--time time --horizon 30 --future future.csv", 1, "no row for 2024-04-15T00:00:00"),
        ("--time time --horizon 3 --output a.csv", 2, "the same file"),
        ("--time time --horizon 3 --output -", 2, "--output takes a path, not -"),
    ],
)
def test_what_makes_no_sense_is_refused(cli, files, arguments, status, cause):
    result = cli("forecast", "a.csv", "--target", "y", *arguments.split())
    assert (result.status, result.out) == (status, "") and cause in result.err


def test_a_horizon_can_be_added_to_a_state_but_not_changed_or_dropped(cli, files):
    flags = "a.csv", *COLUMNS, "--lag", "1", "--state", "state", "--output", "out.csv"
    meter(624)[:300].to_csv("a.csv", index=False)
    assert cli("run", *flags).status == 0
    assert "has learned no forecast" in cli("forecast", "state").err
    meter(624).to_csv("a.csv", index=False)
    assert "out.csv has other columns" in cli("run", *flags, "--horizon", "6").err
    assert cli("run", *flags[:-1], "new.csv", "--horizon", "6").status == 0
    assert (
        cli("forecast", "state").column("mean") == alone(meter(624)[300:], horizon=6).mean.tolist()
    )
    assert cli("plot", "new.csv", "--output", "new.png").status == 0
    for more in (), ("--horizon", "7"):
        assert "learned its forecasts with --horizon 6" in cli("run", *flags, *more).err
    assert "learned only 6 ahead" in cli("forecast", "state", "--horizon", "7").err


def test_one_slow_device_does_not_stop_a_fleet(cli, files):
    slow = meter(50).assign(site="slow", time=pd.date_range("2024", periods=50, freq="7D"))
    pd.concat([slow, files[:600]]).to_csv("all.csv", index=False)
    result = cli("forecast", "all.csv", *COLUMNS, "--key", "site", "--horizon", "1d")
    assert result.status == 0 and set(result.column("key")) == {"a"}
    assert "no forecast for slow: --horizon is 1d, which is shorter" in result.err


def test_the_fan_shows_the_forecasts_own_intervals():
    forecast = alone(meter(tz="Europe/Paris"))
    ax = plot.fan(forecast, levels=[0.9], ax=plt.subplots()[1])
    readings, mean = ax.lines
    np.testing.assert_array_equal(readings.get_ydata(), meter(tz="Europe/Paris")["y"][-48:])
    np.testing.assert_array_equal(mean.get_ydata(), forecast.mean)
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {
        *np.ravel(forecast.interval(0.9))
    }
    plt.close("all")


def shown(renderable, width=100):
    console = Console(width=width, height=24)
    with console.capture() as captured:
        console.print(renderable, height=24)
    return captured.get().splitlines()


@pytest.mark.parametrize("horizon", [1, 24])
def test_in_the_terminal_the_fan_lies_ahead_of_the_readings(horizon):
    monitor = Monitor("y", time="time", lags=1, horizon=horizon)
    dashboard = Dashboard("meter", monitor._engine, Controls(), lambda: None)
    assert "waiting for rows" in "".join(shown(dashboard.draw(100, 24)))
    dashboard.add([monitor.step(row) for row in meter().to_dict("records")])
    live = shown(dashboard.draw(100, 24))
    assert f"{monitor.forecast().total().mean:.4g} (95%" in live[-2]
    for lines in live[2:-2], shown(canvas_of(chart_of(monitor.forecast(), [0.5, 0.95]), 5)):
        last_reading = max(line.rfind("•") for line in lines)
        assert 40 < last_reading < min(line.find("▒") for line in lines if "▒" in line)


def fleet(rows, step):
    rng, times = np.random.default_rng(0), pd.date_range("2026-01-05", periods=rows, freq=step)
    return pd.concat(
        [pd.DataFrame({"t": times, "k": k, "y": rng.normal(50 * k, 1, rows)}) for k in (1, 2)]
    )


def test_a_backtest_of_a_monitor_is_that_of_each_key():
    frame = fleet(120, "D")
    whole = streamblr.backtest(Monitor("y", time="t", key="k", horizon=7), frame, origins=5)
    for key, rows in frame.groupby("k"):
        alone = streamblr.backtest(streamblr.Forecaster(7), rows["y"], t=rows["t"], origins=5)
        found = whole.to_frame().query(f"key == {key}").drop(columns="key").reset_index(drop=True)
        pd.testing.assert_frame_equal(found, alone.to_frame())
    with pytest.raises(ValueError, match="horizon"):
        streamblr.backtest(Monitor("y"), frame)


def test_a_backtest_does_not_see_the_future_of_a_column_that_nobody_named():
    frame, monitor = fleet(120, "D"), Monitor("y", time="t", key="k", horizon=7)
    with_revenue = frame.assign(revenue=3 * frame["y"])
    assert streamblr.backtest(monitor, with_revenue).mae == streamblr.backtest(monitor, frame).mae


@pytest.mark.parametrize("options", [{"horizon": 7}, {"alarms": True}], ids=str)
def test_a_frame_that_is_not_in_time_order_is_refused(options):
    frame, monitor = fleet(120, "D"), Monitor("y", time="t", key="k", **options)
    for disordered in frame.sample(frac=1, random_state=0), frame[::-1]:
        with pytest.raises(ValueError, match="not in time order"):
            monitor.process(disordered)
    fresh = Monitor("y", time="t", key="k", **options)
    pd.testing.assert_frame_equal(monitor.process(frame), fresh.process(frame))


def test_a_frame_of_forecasts_keeps_several_levels():
    monitor = Monitor("y", time="t", key="k", horizon=7)
    monitor.process(fleet(60, "D"))
    both = monitor.forecast_frame([0.8, 0.995])
    assert list(both)[3:] == ["lower_80", "upper_80", "lower_99.5", "upper_99.5"]
    assert both["upper_80"].equals(monitor.forecast_frame(0.8)["upper"])


@pytest.mark.parametrize("step", ["min", "15min", "h", "D"])
def test_a_key_takes_under_250_kb_with_its_alarms(step):
    monitor = Monitor("y", time="t", horizon=60, alarms=True)
    monitor.process(fleet(2500, step)[:2500][["t", "y"]])
    assert monitor._engine._fleet.states[None].size() < 250_000
