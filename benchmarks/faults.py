"""Faults put into real streams that the score was not fitted on. It needs STREAMBLR_DATA.

A fault is 4 times the deviation of the stream's change over 12 rows. It counts as found
if an event opens during it that the untouched stream does not raise.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from streamblr import Monitor

STREAMS = [  # the file, its column, and its step
    ("victoria_demand.csv", "Demand", "30min"),
    ("victoria_demand.csv", "Temperature", "30min"),
    ("beijing_pm25.csv", "PRES", "1h"),
    ("beijing_pm25.csv", "TEMP", "1h"),
    ("bike_hour.csv", "atemp", "1h"),
    ("gas_turbine_2015.csv", "AT", "1h"),
    ("gas_turbine_2015.csv", "NOX", "1h"),
    ("occupancy_datatraining.txt", "Humidity", "1min"),
]
MACHINES = [
    ("victoria_demand.csv", ["Demand", "Temperature"], "30min"),
    ("beijing_pm25.csv", ["DEWP", "TEMP", "PRES"], "1h"),
    ("bike_hour.csv", ["temp", "hum", "windspeed", "cnt"], "1h"),
    ("gas_turbine_2015.csv", ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TEY", "CDP"], "1h"),
]
BEFORE, LENGTH, TRIALS = 3000, 100, 10


def faulty(y, kind, size, rng):
    """These values, with the fault from the first."""
    return {
        "spike": y + size * (np.arange(len(y)) == 0),
        "bias": y + size,
        "drift": y + size * np.arange(1, len(y) + 1) / len(y),
        "noise": y + size * rng.normal(size=len(y)) / 4,
        "freeze": np.full(len(y), y[0]),
    }[kind]


def opened(y, step):
    times = pd.date_range("2024", periods=len(y), freq=step)
    records = Monitor("y", lags=1, alarms=True).process(pd.DataFrame({"y": y}, times))
    return set(np.flatnonzero(records["alarm"].notna()))


def score(folder):
    rng, found, unprovoked, rows = np.random.default_rng(0), {}, 0, 0
    for name, column, step in STREAMS:
        whole = pd.read_csv(folder / name)[column].to_numpy(float)
        unprovoked, rows = unprovoked + len(opened(whole, step)), rows + len(whole)
        for start in rng.integers(0, len(whole) - BEFORE - LENGTH, TRIALS):
            y = whole[start : start + BEFORE + LENGTH]
            usual, size = opened(y, step), rng.choice([-4, 4]) * np.std(y[12:] - y[:-12])
            for kind in "spike", "bias", "drift", "noise", "freeze":
                changed = np.r_[y[:BEFORE], faulty(y[BEFORE:], kind, size, rng)]
                found.setdefault(kind, []).append(bool(opened(changed, step) - usual))
    return {kind: np.mean(hits) for kind, hits in found.items()}, 1e4 * unprovoked / rows


def untouched(folder, event_rate):
    """The events of those streams alone, and of some machines, over what the rate promises."""

    def ratio(tables):
        events = rows = 0
        for name, columns, step in tables:
            frame = pd.read_csv(folder / name).rename(columns=str.strip)[columns]
            monitor = Monitor(columns if len(columns) > 1 else columns[0], event_rate=event_rate)
            monitor.process(frame.set_axis(pd.date_range("2024", periods=len(frame), freq=step)))
            events, rows = events + len(monitor.events), rows + len(frame)
        return events / rows / event_rate

    return ratio([(name, [column], step) for name, column, step in STREAMS]), ratio(MACHINES)


if __name__ == "__main__":
    streams = Path(os.environ["STREAMBLR_DATA"], "streams")
    shares, rate = score(streams)
    print(*(f"{kind} {share:.0%}" for kind, share in shares.items()), sep=", ", end="; ")
    print(f"{rate:.1f} events in 10,000 untouched rows")
    for asked in 1e-5, 1e-4, 1e-3:
        print(
            "at {:g}: {:.1f} times as many; machines {:.1f}".format(
                asked, *untouched(streams, asked)
            )
        )
