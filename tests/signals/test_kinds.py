"""Counters, values sent on change, amounts and switches, against what was really used."""

import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks import kinds
from streamblr import AnomalyDetector, Forecaster, Monitor
from streamblr.signals.units import unit_in_name

DAY = kinds.DAY
QUARTERS = pd.date_range("2026-01-05", periods=96 * 28, freq="15min")


def forecast(t, y, horizon="24h", **options):
    model = Forecaster(horizon, **options)
    model.learn_many(np.asarray(y, float), t=t)
    return model.forecast_dist()


def used(seed=0, rows=96 * 28):
    """About 12 kWh a day, by the quarter of an hour."""
    return np.random.default_rng(seed).gamma(4, 1 / 32, rows)


def watch(t, y, **options):
    monitor = Monitor("y", time="t", lags=1, alarms=True, **options)
    return monitor, monitor.process(pd.DataFrame({"t": t, "y": y}))


SIGNALS = [(kind, signal) for kind, signals in kinds.SIGNALS.items() for signal in signals]


@pytest.mark.parametrize(("kind", "signal"), SIGNALS, ids=[s.__name__ for _, s in SIGNALS])
def test_its_kind_is_recognised(kind, signal):
    assert [kinds.recognised(signal, seed) for seed in range(500, 508)].count(kind) >= 7


def test_tomorrows_energy_is_the_same_from_every_kind_of_signal():
    for seed in range(3):
        t, power = kinds.household(np.random.default_rng(seed), days=29)
        t, power = t[:-600], power[:-600]
        energy = power.reshape(-1, 15).mean(axis=1) / 4
        count = pd.Series(energy).groupby((t[::15] + 900) // (7 * DAY)).cumsum().to_numpy()
        answers = [
            forecast(t[::5], power[::5], "tomorrow", unit="kW").integral(),
            forecast(t[::15], energy, "tomorrow", unit="kWh").total(),
            forecast(t[::15], energy, "tomorrow", unit="kWh", every="1h").total(),
            forecast(t[::15] + 900, count, "tomorrow").total(),
            forecast(*kinds.on_change(t, power), "tomorrow", unit="kW").integral(),
        ]
        lower, upper = np.array([answer.interval(0.8) for answer in answers]).T
        means = np.array([answer.mean for answer in answers])
        assert lower.max() < means.min() and means.max() < upper.min(), (means, lower, upper)
        assert means == pytest.approx(power.mean() * 24, rel=0.22)


@pytest.mark.parametrize(("last", "hours"), [("2026-03-28 14:00", 23), ("2026-10-24 23:00", 25)])
def test_tomorrow_is_a_calendar_day(last, hours):
    t = pd.date_range(end=last, periods=200, freq="h", tz="Europe/Paris")
    made = forecast(t, np.full(200, 2.0), "tomorrow")
    assert str(made.to_frame()["time"].iloc[-1])[8:16] == f"{t[-1].day + 1} 23:00"
    assert [made.total().mean, made.integral().mean] == pytest.approx([2 * hours] * 2)
    assert made.integral(per="1d").mean == pytest.approx(hours / 12)


def test_tomorrow_needs_dates_and_steps_within_a_day():
    with pytest.raises(ValueError, match="no times"):
        forecast(None, np.ones(30), "tomorrow")
    with pytest.raises(ValueError, match="is tomorrow, but a step is 7d"):
        forecast(pd.date_range("2026", periods=30, freq="W"), np.ones(30), "tomorrow")


def test_a_count_that_starts_again_each_day():
    count = pd.Series(used(), QUARTERS).groupby(QUARTERS.date).cumsum()[:-40]
    made = forecast(QUARTERS[:-40], count)
    assert made.kind == "counter" and made.total().mean == pytest.approx(12, rel=0.1)
    expected = np.r_[count.iloc[-1] + np.arange(1, 41) / 8, np.arange(1, 57) / 8]
    lower, upper = made.interval(0.95)
    assert (
        np.abs(made.mean - expected).max() < 0.6 and ((lower < expected) & (expected < upper)).all()
    )
    np.testing.assert_allclose(made.sample(2000, 0).mean(axis=0), made.mean, atol=0.1)


def test_a_counts_interval_covers():
    inside = []
    for seed in range(60):
        count = 5000 + used(seed, 1096).cumsum()
        lower, upper = forecast(QUARTERS[:1000], count[:1000]).interval(0.8)
        inside.append(lower[-1] <= count[-1] <= upper[-1])
    assert 0.7 <= np.mean(inside) <= 0.97


SPOILED = {
    "a blink": lambda c: np.where(np.arange(len(c)) % 211 == 7, 0, c),
    "hours at zero": lambda c: np.where(abs(np.arange(len(c)) - 2000) < 10, 0, c),
    "a first zero": lambda c: np.r_[0, c[1:]],
    "a reset": lambda c: np.r_[c[:1500], c[1500:] - c[1499]],
    "a rollover": lambda c: (c + 4800) % 10_000,
    "a new meter": lambda c: np.r_[c[:1500], c[1500:] + 77_000],
    "a code": lambda c: np.where(np.arange(len(c)) % 300 == 50, 65535, c),
}


@pytest.mark.parametrize("spoil", SPOILED.values(), ids=SPOILED)
def test_a_counts_rise_outlasts(spoil):
    count = spoil(5000 + used().cumsum())
    made = forecast(QUARTERS, count)
    assert made.kind == "counter" and made.total().mean == pytest.approx(12, rel=0.1)
    assert made.mean[-1] == pytest.approx(count[-1] + 12, abs=1.2)


def test_a_monitor_learns_a_counts_rate_and_shows_the_count():
    count = 5000 + used().cumsum()
    monitor, records = watch(QUARTERS, count, horizon="1h")
    late = records[500:]
    assert (late["y"] == count[500:]).all() and not monitor.events
    assert (late["mean"] - late["y"]).abs().mean() < 0.06
    assert 0.92 < late["y"].between(late["lower"], late["upper"]).mean() < 0.98
    assert np.abs(late["ahead_mean"][:-4] - count[504:]).mean() < 0.12


@pytest.mark.parametrize("seed", range(4))
def test_a_counts_faults_are_in_its_own_words(seed):
    rises = used(seed)
    rises[2000], rises[2300:2500] = 3, 0
    count = 5000 + rises.cumsum()
    count[-40:] = 0
    messages = [event.message for event in watch(QUARTERS, count, unit="kWh")[0].events]
    assert any(text.startswith("the hourly rise of y spiked up to 12") for text in messages)
    assert any(text.startswith("y stood still from") for text in messages)
    assert any(text.startswith("y fell by 5,3") for text in messages)


def test_a_detector_judges_a_count_by_its_rate():
    detector, count = AnomalyDetector(), 5000 + used().cumsum()
    for t, y in zip(QUARTERS[:-1], count[:-1], strict=True):
        detector.learn_one({}, y, t)
    detector = pickle.loads(pickle.dumps(detector))
    scores = [detector.score_one({}, y, QUARTERS[-1]) for y in (count[-1], count[-1] + 3, 0)]
    assert scores[0] < detector.threshold < min(scores[1:])


def test_a_kind_is_revised_and_what_was_learned_carries_over():
    level = np.r_[used(rows=2000).cumsum(), 250 - used(1, 688).cumsum()] + 100
    assert forecast(QUARTERS[:2000], level[:2000], 4).kind == "counter"
    made = forecast(QUARTERS[:2010], level[:2010], 4)
    assert made.kind == "sample" and np.abs(made.mean - level[2010:2014]).max() < 3


def test_a_kind_that_is_given_is_kept():
    count = 100 + used().cumsum()
    assert forecast(QUARTERS, count, kind="sample").total().mean > 96 * count[-1]
    months = pd.date_range("2025", periods=9, freq="MS")
    made = forecast(months, 300.0 * np.arange(9), 2, kind="counter")
    assert made.mean == pytest.approx([2700, 3000], rel=0.01)
    with pytest.raises(ValueError, match="kind is 'sample', 'held'"):
        Forecaster(kind="gauge")


def test_orders_add_up_and_an_hour_with_none_is_zero():
    rng = np.random.default_rng(0)
    t = kinds.START + np.sort(rng.uniform(0, 40 * DAY, 2400))
    t = t[t % DAY > DAY / 2]
    made = forecast(t, rng.integers(1, 4, len(t)), every="1h", kind="amount")
    assert made.total().mean == pytest.approx(60, rel=0.15) and made.mean[2:10].max() < 0.5


@pytest.mark.parametrize("every", [None, "1h"])
def test_a_value_sent_on_change_counts_for_as_long_as_it_lasts(every):
    t = kinds.START + 60 * np.arange(1440 * 21)
    power = ((t // 60) % 180 < 20) * np.random.default_rng(0).normal(2000, 10, len(t)).round()
    made = forecast(*kinds.on_change(t, power), every=every)
    assert made.kind == "held" and made.integral().mean == pytest.approx(power.mean() * 24, rel=0.1)


def test_a_switch_is_forecast_as_its_share_of_time():
    rng = np.random.default_rng(0)
    minutes = np.c_[rng.uniform(80, 130, 400), rng.uniform(10, 20, 400)].ravel().cumsum()
    made = forecast(kinds.START + 60 * minutes, np.arange(1, 801) % 2, every="1h")
    assert made.kind == "state" and made.integral().mean == pytest.approx(3, abs=0.7)
    assert np.min(made.interval(0.99)) >= 0 and np.max(made.interval(0.99)) <= 1


@pytest.mark.parametrize("signal", [s for _, s in SIGNALS], ids=lambda signal: signal.__name__)
def test_pieces_and_pickles_change_nothing(signal):
    rng = np.random.default_rng(1)
    t, y = (array[:700].copy() for array in signal(rng))
    t[[0, 40, 41, 90]] += 400 * DAY
    y[[3, 60]] = 1e7
    frame = pd.DataFrame({"t": t, "y": y})
    options = {"time": "t", "time_format": "s", "lags": 1, "alarms": True, "horizon": 3}
    whole, monitor, parts = Monitor("y", **options), Monitor("y", **options), []
    for rows in np.split(np.arange(len(t)), [1, 4, 9, 42, 61, 91, 200]):
        parts.append(monitor.process(frame.iloc[rows]))
        monitor = pickle.loads(pickle.dumps(monitor))
    numbers = ["mean", "upper", "score", "ahead_mean"]
    np.testing.assert_array_equal(pd.concat(parts)[numbers], whole.process(frame)[numbers])
    assert monitor.events == whole.events


UNITS = {
    "Power (kW)": "kW",
    "energy [kwh]": "kWh",
    "Temp, °F (LGR S/N: 1017)": "°F",
    "temperature_C": "°C",
    "gas_m3_total": "m³",
    "Flow (l/min)": "L/min",
    "w": "W",
    "CO(GT)": "",
    "price_per_kwh": "",
    "BattV_Min": "",
    "y": "",
}


@pytest.mark.parametrize(("name", "unit"), UNITS.items())
def test_a_unit_is_taken_from_the_name(name, unit):
    assert unit_in_name(name) == unit


@pytest.mark.parametrize(
    ("header", "cell", "figure"),
    [
        ("t,Power (kW)", "2", "total of tomorrow: 48 kWh"),
        ("t,Power\n,W", "2", "total of tomorrow: 48 Wh"),
        ("t,Power", "2 kW", "total of tomorrow: 48 kWh"),
        ("t,Flow (L/min)", "2", "total of tomorrow: 2,880 L"),
        ("t,Energy (kWh)", "2", "total of tomorrow: 192 kWh"),
        ("t,Outside (°C)", "2", ""),
    ],
)
def test_the_command_prints_the_figure_that_suits_the_unit(cli, tmp_path, header, cell, figure):
    rows = "".join(f"{t},{cell}\n" for t in QUARTERS[:300])
    (tmp_path / "in.csv").write_text(f"{header}\n{rows}")
    target = header.splitlines()[0][2:]
    flags = "--target", target, "--time", "t", "--horizon", "tomorrow"
    said = cli("forecast", tmp_path / "in.csv", *flags).err
    assert figure in said and bool(said) == bool(figure)


def test_every_key_has_its_figure_and_inspect_shows_its_kind(cli, tmp_path):
    frames = (
        pd.DataFrame({"t": QUARTERS, "k": k, "kwh": used(k).cumsum()})[:300] for k in range(10)
    )
    pd.concat(frames).to_csv(path := tmp_path / "in.csv", index=False)
    flags = "--target", "kwh", "--time", "t", "--key", "k"
    assert cli("forecast", path, *flags, "--horizon", "24h").err.count("it rises by") == 10
    assert "running count" in cli("run", path, *flags, "--state", tmp_path / "state").err
    assert "kind counter, in kWh" in cli("inspect", tmp_path / "state").out
