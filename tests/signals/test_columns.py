"""A column has one unit, and one that starts late is taken up."""

import json

import numpy as np
import pandas as pd
import pytest

from streamblr import BayesianLinearRegression, Monitor
from streamblr.signals.units import conversion, unit_in_name


def logger(rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": pd.date_range("2026-01-05", periods=rows, freq="h")})
    frame["load"] = rng.normal(10, 2, rows).round(3)
    frame["fan"] = rng.normal(50, 2, rows).round(3)
    frame["y"] = rng.normal(2 * frame["load"] + 0.5 * frame["fan"], 0.1).round(3)
    return frame


@pytest.mark.parametrize(
    ("value", "unit", "wanted", "expected"),
    [(1500, "W", "kW", 1.5), (212, "°F", "°C", 100), (0, "°C", "K", 273.15), (2, "bar", "kPa", 200),
     (3.6, "m³/h", "L/s", 1), (1, "MWh", "kWh", 1000)],
)  # fmt: skip
def test_units_of_one_quantity_convert(value, unit, wanted, expected):
    factor, shift = conversion(unit, wanted)
    assert factor * value + shift == pytest.approx(expected)
    assert conversion(unit, "V") is None


@pytest.mark.parametrize(
    ("name", "unit"), [("Active energy Wh (A)", "Wh"), ("Current (A)", "A"), ("Voltage (A)", "")]
)
def test_a_phase_is_no_unit(name, unit):
    assert unit_in_name(name) == unit


def test_files_in_two_units_are_one_series(cli, tmp_path):
    frame = logger()[["time", "y"]]
    for name, unit, part in ("a", "kW", frame[:200]), ("b", "W", frame[200:].eval("y = 1000 * y")):
        text = part.to_csv(index=False, header=False)
        (tmp_path / f"{name}.csv").write_text(f"time,y\n,{unit}\n{text}")
    files = tmp_path / "a.csv", tmp_path / "b.csv"
    result = cli("run", *files, "--target", "y", "--time", "time", "--lag", 1)
    assert result.column("y") == pytest.approx(frame["y"].tolist())
    found = json.loads(cli("report", *files, "--json", "--output", tmp_path / "report.html").out)
    assert found["events"] == [] and found["signals"][0]["unit"] == "kW"


def test_a_feature_that_starts_late_is_learned():
    frame = logger(3000).drop(columns="time")
    frame.loc[:1199, "y"] -= 0.5 * (frame["fan"] - 50)
    frame.loc[:1199, "fan"] = np.nan
    monitor = Monitor("y", model=BayesianLinearRegression())
    records = monitor.process(frame)
    assert (records["status"] == "learned").all()
    assert (records["y"] - records["mean"])[2000:].std() < 0.15


def test_a_sensor_that_starts_late_is_watched():
    frame = logger(4000).set_index("time")
    frame.iloc[:1200, 1] = np.nan
    frame.iloc[3500, 1] += 40
    monitor = Monitor(list(frame), alarms=True)
    monitor.process(frame)
    last = monitor.events[-1]
    assert (last.signals, last.start) == (["fan"], frame.index[3500].isoformat())
    assert len(monitor.events) <= 2, "a machine that has just gained a sensor may raise one more"


def test_a_late_sensor_is_soon_explained_by_the_others():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        rng.normal(rng.normal(size=(2000, 1)), 0.1, (2000, 3)), columns=list("abc")
    )
    frame.loc[:1099, "c"] = np.nan
    frame.loc[1900:, "c"] += 1.5
    monitor = Monitor(all=True, alarms=True)
    records = monitor.process(frame)
    assert (records["y_c"] - records["mean_c"])[1800:1900].std() < 0.16
    assert [(event.signals[0], event.start) for event in monitor.events] == [("c", 1901)]


@pytest.mark.parametrize(("code", "unit", "wanted"), [(-9999, "°C", "°F"), (65535, "W", "kW")])
def test_a_code_is_known_in_any_unit(code, unit, wanted):
    monitor = Monitor("y", unit=wanted)
    for k in range(300):
        monitor.step({"y": f"{20 + k % 7} {unit}"})
    assert monitor.step({"y": f"{code} {unit}"}).reason == f"y is a glitch: {code}"


def test_a_unit_in_a_name_counts_for_steps_as_for_frames():
    frame = pd.DataFrame({"Power (W)": 1000.0 + np.arange(50) % 7})
    stepped, processed = (Monitor("Power (W)", unit="kW") for _ in range(2))
    values = [stepped.step(row).y for row in frame.to_dict("records")]
    assert values == processed.process(frame)["y"].tolist() and values[0] == 1
