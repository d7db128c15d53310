"""One-step forecasts of AdaptiveRegression() against rivals that are tuned in hindsight.

python benchmarks/forecasts.py

It uses the data that river ships and, if STREAMBLR_DATA names it, the folder of public streams.
The score is the CRPS from 20 quantiles, after 100 rows. Each rival gets its best setting for
the stream, and the quantiles of all its own errors as its distribution.
"""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from bayesianbandits import NormalInverseGammaRegressor, StabilizedForgetting
from river import datasets, linear_model, preprocessing

from streamblr import AdaptiveRegression

LEVELS = (np.arange(20) + 0.5) / 20
SCORED = slice(100, None)


def stream(frame, target, features=(), lags=()):
    x = frame[list(features)].assign(**{f"lag{k}": frame[target].shift(k) for k in lags})
    whole = x.notna().all(axis=1) & frame[target].notna()
    return x[whole].astype(float), frame[target][whole].to_numpy(float)


def river_streams():
    def table(dataset):
        return pd.DataFrame([x | {"y": y} for x, y in dataset])

    yield "water flow", stream(table(datasets.WaterFlow()), "y", lags=[1, 2, 24])
    polls = table(datasets.TrumpApproval())
    yield "polls", stream(polls, "y", polls.columns[:-1])
    yield "chick weights", stream(table(datasets.ChickWeights()), "y", ["time", "chick", "diet"])
    stocks = pd.read_csv(datasets.WaterFlow().path.with_name("sp500.csv.gz"))
    yield "stock returns", stream(stocks, stocks.columns[-1], stocks.columns[1:-1])


def public_streams(folder):
    air = pd.read_csv(folder / "AirQualityUCI.csv", sep=";", decimal=",", na_values=[-200])
    sensors = [name for name in air if name.startswith("PT08")]
    yield "air quality", stream(air, "CO(GT)", [*sensors, "T", "RH", "AH"])
    turbine = pd.read_csv(folder / "gas_turbine_2015.csv")
    yield "gas turbine", stream(turbine, "NOX", turbine.columns[:9])
    beijing = pd.read_csv(folder / "beijing_pm25.csv")
    yield "Beijing PM2.5", stream(beijing, "pm2.5", beijing.columns[[6, 7, 8, 10, 11, 12]], [1])
    bikes = pd.read_csv(folder / "bike_hour.csv")
    yield "bike hire", stream(bikes, "cnt", bikes.columns[[8, 9, 10, 12, 13]], [1, 2, 24, 168])
    machine = pd.read_csv(folder / "nab_machine_temperature.csv")
    yield "machine temperature", stream(machine, "value", lags=[1, 2, 3])
    room = pd.read_csv(folder / "occupancy_datatraining.txt")
    yield "room CO2", stream(room, "CO2", ["Temperature", "Humidity", "Light", "Occupancy"])


def crps(errors, offsets):
    """Twice the mean pinball loss, for quantiles that lie `offsets` from the forecast."""
    excess = errors[:, None] - offsets
    return 2 * np.mean(excess * (LEVELS - (excess < 0)))


def river_means(x, y, smoothing, scale):
    model = linear_model.BayesianLinearRegression(smoothing=smoothing)
    scaler, means = preprocessing.StandardScaler(), []
    for row, target in zip(x.to_dict("records"), y, strict=True):
        scaler.learn_one(row)
        features = {**(scaler.transform_one(row) if scale else row), "constant": 1.0}
        means.append(model.predict_one(features))
        model.learn_one(features, target)
    return means


def bandit_means(x, y, rate):
    model = NormalInverseGammaRegressor(lam=0.01, forgetting=StabilizedForgetting(rate))
    means = []
    for row, target in zip(x.assign(constant=1.0).to_numpy()[:, None], y[:, None], strict=True):
        means.append(model.predict(row)[0])
        model.partial_fit(row, target)
    return means


def best_rival(x, y):
    entries = [("last value", np.roll, (y, 1))]
    for smoothing in None, 0.999, 0.99, 0.97, 0.9:
        entries += [("river", river_means, (x, y, smoothing, scale)) for scale in (False, True)]
    entries += [("bayesianbandits", bandit_means, (x, y, rate)) for rate in (0.999, 0.98, 0.9)]
    scores = []
    for name, forecast, arguments in entries:
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            errors = (y - forecast(*arguments))[SCORED]
            if np.isfinite(errors).all():
                scores.append((crps(errors, np.quantile(errors, LEVELS)), name))
    return min(scores)


def main():
    streams = list(river_streams())
    if "STREAMBLR_DATA" in os.environ:
        streams += public_streams(Path(os.environ["STREAMBLR_DATA"], "streams"))
    else:
        print("STREAMBLR_DATA is not set, so only river's data is scored\n")
    print("| stream | rows | best rival | CRPS ratio | 50% | 80% | 95% |\n" + "|---" * 7 + "|")
    ratios = []
    for name, (x, y) in streams:
        forecasts = AdaptiveRegression().predict_learn_many(x, y)
        errors = (y - forecasts.mean)[SCORED]

        def half_width(level, forecasts=forecasts):
            return (forecasts.interval(level)[1] - forecasts.mean)[SCORED]

        offsets = np.transpose([np.sign(p - 0.5) * half_width(abs(2 * p - 1)) for p in LEVELS])
        score, rival = best_rival(x, y)
        ratios.append(crps(errors, offsets) / score)
        covered = [f"{np.mean(np.abs(errors) <= half_width(p)):.1%}" for p in (0.5, 0.8, 0.95)]
        cells = [name, f"{len(y):,}", rival, f"{ratios[-1]:.3f}", *covered]
        print("| " + " | ".join(cells) + " |", flush=True)
    print(f"\ngeometric mean {np.exp(np.mean(np.log(ratios))):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
