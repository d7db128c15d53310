"""How often a signal's kind is recognised: on seeded signals, and on every column of public data.

The public data's right kinds were labelled by a model, from each set's description.

    STREAMBLR_DATA=folder python benchmarks/kinds.py [first seed]
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import streamblr
from streamblr.signals.signal import facts_of

START, DAY = 1772409600.0, 86400.0
SEEDS = 100


def _times(rng, paces=(60, 300, 900, 3600)):
    pace = rng.choice(paces)
    t = (
        START
        + rng.uniform(0, DAY) // pace * pace
        + pace * np.arange(int(rng.uniform(4, 20) * DAY / pace))
    )
    return t + rng.uniform(0, 0.02 * pace, len(t)) * rng.integers(2)


def _wave(t):
    return np.sin(2 * np.pi * t / DAY)


def _wander(rng, t, size):
    return pd.Series(rng.normal(0, size, len(t))).ewm(halflife=len(t) / 100).mean().to_numpy() * 10


def household(rng, days=14):
    """Power in kW for each minute: a standing load, a fridge, and appliances by day."""
    t = START + 60 * np.arange(1440 * days)
    power = 0.1 + 0.12 * ((t / 60 + rng.uniform(0, 50)) % 50 < 15)
    starts = rng.random(len(t)) < 0.015 * (t % DAY > 7 * 3600)
    for first in np.flatnonzero(starts):
        power[first : first + int(rng.lognormal(2.3, 0.8)) + 1] += rng.choice([0.3, 0.9, 2.0])
    return t, power.round(3)


def on_change(t, y, band=0.0):
    sent, kept = np.inf, np.zeros(len(y), bool)
    for i, value in enumerate(y):
        if abs(value - sent) > band:
            sent, kept[i] = value, True
    return t[kept], y[kept]


def temperature(rng):
    t = _times(rng)
    return t, (15 + 5 * _wave(t) + _wander(rng, t, 1) + rng.normal(0, 0.05, len(t))).round(1)


def filling_disk(rng):
    t = _times(rng)
    return t, 40 + (t - t[0]) / DAY + rng.normal(0, 10 ** rng.uniform(-4, -0.5), len(t))


def disk_in_whole_numbers(rng):
    t = _times(rng)
    return t, (400 + rng.uniform(2, 30) * (t - t[0]) / DAY).round()


def disk_with_clean_ups(rng):
    t = _times(rng)
    used, day = rng.gamma(2, 20 * (t[1] - t[0]) / DAY, len(t)).cumsum(), (t - t[0]) // DAY
    return t, 300 + used - 25 * day


def lossy_radio(rng):
    t, y = temperature(rng)
    kept = rng.random(len(t)) < rng.uniform(0.5, 0.95)
    return t[kept], y[kept]


def random_polls(rng):
    t = START + rng.exponential(600, 2000).cumsum()
    return t, 15 + 5 * _wave(t) + rng.normal(0, 1, len(t))


def shop(rng):
    t = _times(rng, (900, 1800, 3600))
    t = t[(t % DAY >= 8 * 3600) & (t % DAY < 18 * 3600)]
    return t, rng.poisson(60 - 40 * np.cos(2 * np.pi * (t % DAY - 8 * 3600) / 36000)).astype(float)


def rare_sales(rng):
    return START + DAY * np.arange(400), rng.poisson(0.5, 400).astype(float)


def power_on_change(rng):
    return on_change(*household(rng))


def temperature_on_change(rng):
    t = _times(rng, (60,))
    return on_change(t, (15 + 3 * _wave(t) + _wander(rng, t, 1)).round(1), 0.15)


def heater_that_reports_while_on(rng):
    t = START + 60 * np.arange(1440 * 14)
    is_on = (t / 60) % rng.integers(60, 600) < rng.integers(5, 40)
    return on_change(t, is_on * rng.normal(2000, 10, len(t)).round())


def meter(rng):
    t = _times(rng)
    return t, (rng.uniform(0, 1e5) + (rng.gamma(3, 1, len(t)) * (1.5 + _wave(t))).cumsum()).round(1)


def meter_that_mostly_stands(rng):
    t = _times(rng, (60, 300, 900))
    return t, (1500 + ((rng.random(len(t)) < 0.08) * rng.exponential(0.05, len(t))).cumsum()).round(
        3
    )


def energy_today(rng):
    t = _times(rng, (60, 300, 900))
    made = pd.Series(np.maximum(_wave(t - 6 * 3600), 0) * rng.uniform(0.3, 1, len(t)))
    return t, made.groupby(t // DAY).cumsum().round(2).to_numpy()


def packets_that_roll_over(rng):
    t = _times(rng, (60, 300))
    return t, (rng.poisson(rng.gamma(4, 100, len(t))).cumsum() % 65536).astype(float)


def meter_that_blinks(rng):
    t, count = meter(rng)
    return t, count * (rng.random(len(t)) > 0.01)


def pulses(rng):
    t = START + rng.exponential(600, 2000).cumsum()
    return t, 8000.0 + np.arange(2000)


def switch(rng):
    return START + rng.exponential(3000, 300).cumsum(), np.arange(300.0) % 2


def polled_door(rng):
    t = _times(rng, (60, 300))
    return t, (rng.random(len(t)) < 0.03).cumsum() % 2.0


def energy_by_interval(rng):
    t, power = household(rng)
    return t[::15], power.reshape(-1, 15).mean(axis=1) / 4


SIGNALS = {
    "sample": [
        *(temperature, filling_disk, disk_in_whole_numbers, disk_with_clean_ups),
        *(lossy_radio, random_polls, shop, rare_sales),
    ],
    "held": [power_on_change, temperature_on_change, heater_that_reports_while_on],
    "amount": [energy_by_interval],
    "counter": [
        *(meter, meter_that_mostly_stands, energy_today, packets_that_roll_over),
        *(meter_that_blinks, pulses),
    ],
    "state": [switch, polled_door],
}


def kind_of(t, y, unit=None):
    model = streamblr.Forecaster(1, seasons=(), unit=unit)
    model.learn_many(y, t=t)
    return facts_of(model._stream.signal, unit).kind


def recognised(signal, seed):
    unit = "kWh" if signal is energy_by_interval else None
    return kind_of(*signal(np.random.default_rng(seed)), unit)


# The columns that are no samples. Those that count hours of rain or sum the wind start again at 0.
KINDS = {
    "counter": {"Iws", "Is", "Ir", "RECORD", "#", "No", "instant", "state"},
    "state": {"holiday", "workingday", "yr", "WorkDay", "Occupancy", "battery_ok"},
}


def tables(data):
    """Each file's name, times and columns."""
    streams, loggers = data / "streams", data / "loggers"
    air = pd.read_csv(streams / "AirQualityUCI.csv", sep=";", decimal=",").dropna(subset="Date")
    yield "air", pd.to_datetime(air["Date"] + air["Time"], format="%d/%m/%Y%H.%M.%S"), air
    yield "turbine", None, pd.read_csv(streams / "gas_turbine_2015.csv")
    dust = pd.read_csv(streams / "beijing_pm25.csv")
    yield "dust", pd.to_datetime(dust[["year", "month", "day", "hour"]]), dust
    bikes = pd.read_csv(streams / "bike_hour.csv")
    yield "bikes", pd.to_datetime(bikes["dteday"]) + pd.to_timedelta(bikes["hr"], "h"), bikes
    for path, time, options in (
        (streams / "nab_machine_temperature.csv", "timestamp", {}),
        (streams / "occupancy_datatraining.txt", "date", {}),
        (streams / "solar_serf_east.csv", "measured_on", {}),
        (streams / "victoria_demand.csv", "time", {}),
        (loggers / "campbell_toa5.dat", "TIMESTAMP", {"skiprows": [0, 2, 3], "na_values": "NAN"}),
        (loggers / "hobo_u23_hoboware.csv", "Date Time, GMT-08:00", {"skiprows": 1}),
    ):
        frame = pd.read_csv(path, **options)
        yield path.stem, pd.to_datetime(frame[time], format="mixed", utc=True), frame
    buoy = pd.read_csv(loggers / "ndbc_46097_historical.txt", sep=r"\s+", skiprows=[1])
    parts = buoy.iloc[:, :5].set_axis(["year", "month", "day", "hour", "minute"], axis=1)
    yield "buoy", pd.to_datetime(parts), buoy
    log = pd.read_csv(loggers / "arduino_weather_log.txt", header=None, na_values=" NAN")
    yield "arduino", pd.to_datetime(log[0], format="%Y%m%d_%H%M%S"), log
    history = pd.read_csv(loggers / "home_assistant_history.csv", na_values="unavailable")
    for name, device in history.groupby("entity_id"):
        yield name, pd.to_datetime(device["last_changed"]), device
    radios = pd.DataFrame(map(json.loads, (loggers / "rtl_433.jsonl").read_text().splitlines()))
    for name, device in radios.groupby("model"):
        yield name, pd.to_datetime(device["time"]), device
    birds = pd.read_csv(
        loggers / "influx_bird_migration.line", sep="[ ,=]", header=None, engine="python"
    )
    for name, device in birds.sort_values(9).groupby(2):
        yield name, pd.to_datetime(device[9], unit="us"), device[[6, 8]]


def main():
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    for kind, signals in SIGNALS.items():
        for signal in signals:
            found = Counter(recognised(signal, seed) for seed in range(first, first + SEEDS))
            print(f"{kind:8} {signal.__name__:30} {found.pop(kind, 0) / SEEDS:4.0%}", dict(found))
    right = count = 0
    for name, times, frame in tables(Path(os.environ["STREAMBLR_DATA"])):
        for column, values in frame.select_dtypes("number").items():
            if values.nunique() < 2 or values.count() < 16:
                continue
            known = values.notna().to_numpy()
            found = kind_of(None if times is None else times[known], values[known].to_numpy())
            kind = next((kind for kind, names in KINDS.items() if column in names), "sample")
            right, count = right + (found == kind), count + 1
            if found != kind:
                print(f"{name}, {column}: {found}, not {kind}")
    print(f"public data: {right} of {count} columns are right")


if __name__ == "__main__":
    main()
