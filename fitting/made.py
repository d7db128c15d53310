"""Faults that are put into real sensors' streams, and into streams of known shapes."""

import numpy as np
import pandas as pd

from .streams import Stream

# None of these is among the columns that benchmarks/faults.py scores.
SENSORS = [
    ("streams/AirQualityUCI.csv", ["T", "RH", "AH"], 3600),
    ("streams/beijing_pm25.csv", ["DEWP"], 3600),
    ("streams/bike_hour.csv", ["hum", "cnt"], 3600),
    ("streams/gas_turbine_2015.csv", ["AP", "AH", "AFDP", "GTEP", "TIT", "TEY", "CDP"], 3600),
    ("streams/occupancy_datatraining.txt", ["Temperature", "CO2"], 60),
    ("plants/pump healthy.csv.gz", ["Temperature", "Thermocouple", "Current"], 1),
]
HEALTHY_MACHINES = {"pump healthy.csv.gz": 1, "eastman-history.csv.gz": 180}
# Drifts are the hardest to find.
KINDS = "spike", "bias", "noise", "drift", "drift", "drift"
SHAPES = "gaussian", "flat", "quantised", "solar", "poisson", "on and off", "heavy tails", "bursts"
SHAPES += "wandering", "rising", "job"


def departure(kind, rows, rng):
    """A fault of size 1, with either sign."""
    shapes = {
        "spike": np.arange(rows) == 0,
        "bias": np.ones(rows),
        "drift": np.arange(1, rows + 1) / rows,
        "noise": rng.normal(size=rows),
    }
    return rng.choice([-1, 1]) * shapes[kind]


def with_fault(group, values, step, kind, rows, size, rng, sensor=0):
    """The fault takes the stream's last rows."""
    values = values.reshape(len(values), -1).astype(float)
    values[-rows:, sensor] += size * departure(kind, rows, rng)
    first = len(values) - rows
    return Stream(group, values, step, [(first, len(values) - 1)], first, kind=kind)


def age(rng, least, most):
    return int(np.exp(rng.uniform(np.log(least), np.log(most))))


def in_real_sensors(data, rng, trials=16):
    for name, columns, step in SENSORS:
        dialect = {"sep": ";", "decimal": ","} if "AirQuality" in name else {}
        frame = pd.read_csv(data / name, **dialect).rename(columns=str.strip)[columns]
        for whole in frame.mask(frame == -200).dropna().to_numpy(float).T:
            yield Stream("sensors", whole[:, None], step, [])
            change = np.std(whole[12:] - whole[:-12])
            for kind in KINDS * trials:
                rows = 4 if kind == "spike" else 100
                length = age(rng, 800, 6000) + rows
                start = rng.integers(len(whole) - length)
                size = change * rng.uniform(3.5, 5) / (4 if kind == "noise" else 1)
                piece = whole[start : start + length]
                yield with_fault("sensors", piece, step, kind, rows, size, rng)


def shaped(shape, rows, day, rng):
    """Its ordinary noise is about 1."""
    steps = np.arange(rows) + rng.integers(day)
    wave, noise = np.sin(2 * np.pi * steps / day), rng.normal(size=rows)
    return {
        "gaussian": lambda: rng.uniform(3, 20) * wave + noise,
        "flat": lambda: noise,
        "quantised": lambda: 3 * np.round(3 * wave + 0.3 * noise),
        "solar": lambda: np.maximum(wave, 0) * (20 + noise),
        "poisson": lambda: rng.poisson(5 + 4 * wave) / 2,
        "on and off": lambda: 100 * (np.cumsum(rng.random(rows) < 0.04) % 2) + noise,
        "heavy tails": lambda: 10 * wave + rng.standard_t(rng.uniform(3, 6), rows),
        "bursts": lambda: (
            noise + (rng.random(rows) < 0.15) * rng.lognormal(rng.uniform(4, 5.5), 1, rows)
        ),
        "wandering": lambda: 0.3 * rng.normal(size=rows).cumsum() + noise,
        "rising": lambda: rng.gamma(4, 0.5, rows).cumsum(),
        "job": lambda: noise + 50 * (steps % (day * rng.choice([1, 7])) < 6),
    }[shape]().astype(float)


def in_known_shapes(rng, trials=150):
    for shape in SHAPES:
        for day in [24, 48, 96, 144, 288, 1440] * 2 + [8640, 86400]:
            learned = 22 * min(day, 1440) if shape == "job" else 0
            clean = shaped(shape, learned + 12_000, day, rng)
            yield Stream("shapes", clean[:, None], 86400 / day, [], learned)
    faults = [("spike", 1, 9), ("bias", 15, 4.5), ("drift", 300, 3), ("noise", 30, 3.5)]
    faults += [("drift", 450, 4.5)]
    for _ in range(trials):
        day, shape = rng.choice([24, 96, 288, 288, 1440, 86400]), rng.choice(["gaussian", "flat"])
        step = 86400 / day
        yield Stream("shapes", shaped(shape, 4000, day, rng)[:, None], step, [])
        for kind, rows, size in faults:
            clean = shaped(shape, age(rng, 1200, 8000) + rows, day, rng)
            yield with_fault("shapes", clean, step, kind, rows, size * rng.uniform(1, 1.5), rng)
        yield Stream("shapes", shaped(rng.choice(SHAPES[:-1]), 300, day, rng)[:, None], step, [])
        young = shaped("flat", age(rng, 25, 400), day, rng)
        yield with_fault("shapes", young, step, "spike", 1, rng.uniform(20, 60), rng)
        young = shaped(shape, age(rng, 150, 1200), day, rng)
        yield with_fault("shapes", young, step, "bias", 3, rng.uniform(10, 20), rng)
        twice = shaped(shape, age(rng, 1500, 4000), 1440, rng)
        twice[-age(rng, 70, 400) :] += rng.choice([-1, 1]) * rng.uniform(8, 40)
        yield with_fault("shapes", twice, 60, "spike", 1, rng.uniform(11, 20), rng)
        floor = shaped("bursts", age(rng, 2000, 8000), day, rng)
        floor[-150:] += rng.uniform(12, 35)
        yield with_fault("shapes", floor, step, "bias", 150, 0, rng)


def in_machines(data, rng, trials=80):
    def made(rows):
        sensors, loads = age(rng, 2, 30), rng.normal(size=(rows, 2))
        loads[:, 0] += rng.choice([0, 0.2]) * shaped("gaussian", rows, 288, rng)
        return loads @ rng.normal(0, 3, (2, sensors)) + rng.normal(size=(rows, sensors))

    real = []
    for name, step in HEALTHY_MACHINES.items():
        frame = pd.read_csv(data / "plants" / name).drop(columns=["time", "fault"], errors="ignore")
        real.append((frame.to_numpy(float), step))
    for _ in range(30):
        yield Stream("machines", made(10_000), 300, [])
    faults = [("spike", 1, 11), ("bias", 40, 5), ("drift", 200, 5), ("noise", 40, 4)]
    for trial in range(trials):
        for kind, rows, size in faults:
            whole, step = real[trial % 2] if trial % 3 == 0 else (made(3300), 300)
            length = age(rng, 600, min(len(whole) - 250, 3000)) + rows
            piece = whole[rng.integers(len(whole) - length) :][:length]
            sensor = rng.integers(piece.shape[1])
            deviation = np.linalg.pinv(np.cov(piece.T), 1e-14)[sensor, sensor] ** -0.5
            yield with_fault("machines", piece, step, kind, rows, size * deviation, rng, sensor)
        twice = made(age(rng, 800, 2000))
        twice[-age(rng, 70, 400) :, 1] += rng.uniform(10, 40)
        yield with_fault("machines", twice, 300, "bias", 6, rng.uniform(15, 40), rng)


def made(data):
    rng = np.random.default_rng(0)
    return [*in_real_sensors(data, rng), *in_known_shapes(rng), *in_machines(data, rng)]
