"""`Forecaster`: its speed beside river's SNARIMAX, and its error on real streams.

The streams need STREAMBLR_DATA. Each is forecast from 400 origins after its first third, beside
the best in hindsight of the last value, the last day and the last week.
"""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from forecasts import LEVELS, crps
from river import time_series
from timing import duration, machine, race, seconds

from streamblr import Forecaster

LONG_DAYS = 120


def cycle(rows, period):
    noise = np.random.default_rng(0).normal(size=rows)
    return (10 * np.sin(2 * np.pi * np.arange(rows) / period) + noise).tolist()


def weekly(model, forecast, y):
    for k, value in enumerate(y):
        model.learn_one(value)
        if k % 7 == 6:
            forecast(model)
    return model


def speed():
    y = cycle(5000, 24)

    def ours():
        weekly(Forecaster(24, seasons=(24, 168)), lambda m: m.forecast_dist(24).interval(), y)

    def theirs():
        weekly(time_series.SNARIMAX(p=2, d=0, q=1, m=24, sp=1, sq=1), lambda m: m.forecast(24), y)

    ratio, mine, other = race((ours, len(y)), (theirs, len(y)))
    print(f"horizon 24: {duration(mine)} a row, against {duration(other)}: {ratio:.1f}x")
    y, model = cycle(30_000, 1440), Forecaster(1440, seasons=(1440, 10_080))
    learning = seconds(lambda: [model.learn_one(value) for value in y]) / len(y)
    forecasting = min(seconds(lambda: model.forecast_dist().interval()) for _ in range(5))
    print(
        f"horizon 1,440: {duration(learning)} to learn a row, {duration(forecasting)} to forecast, "
        f"{model._stream.series.nbytes / 1e6:.1f} MB, {len(pickle.dumps(model)) / 1e6:.1f} MB saved"
    )


def streams(folder):
    """Each one's name, its frame by steps with the target first, and its horizon."""

    def read(name, columns, time, step, **options):
        frame = pd.read_csv(folder / name, **options)
        times = pd.to_datetime(time(frame) if callable(time) else frame[time])
        return frame[columns].set_axis(times.dt.round("1min")).resample(step).mean()

    def by_parts(frame):
        return frame[["year", "month", "day", "hour"]]

    def by_hour(frame):
        return pd.to_datetime(frame["dteday"]) + pd.to_timedelta(frame["hr"], "h")

    def italian(frame):
        return pd.to_datetime(frame["Date"] + frame["Time"], format="%d/%m/%Y%H.%M.%S")

    def nab(name, step):
        return read(f"nab/{name}.csv", ["value"], "timestamp", step)

    grid = read(
        "streams/victoria_demand.csv", ["Demand", "Temperature", "WorkDay"], "time", "30min"
    )
    beijing = read("streams/beijing_pm25.csv", ["pm2.5", "TEMP", "Iws"], by_parts, "1h")[-17_520:]
    bikes = read("streams/bike_hour.csv", ["cnt", "casual"], by_hour, "1h")
    street = {"sep": ";", "decimal": ",", "na_values": [-200], "nrows": 9357}
    yield "bike hire", bikes[["cnt"]], 24
    yield "dust", beijing[["pm2.5"]], 24
    yield "grid demand", grid[["Demand"]], 48
    yield "grid demand, given temperature and working days", grid, 48
    yield (
        "solar power",
        read("streams/solar_serf_east.csv", ["ac_power"], "measured_on", "15min"),
        96,
    )
    yield "room CO2", read("streams/occupancy_datatraining.txt", ["CO2"], "date", "1min"), 60
    yield "taxi rides", nab("nyc_taxi", "30min"), 48
    yield "air temperature", beijing[["TEMP"]], 48
    yield "wind", beijing[["Iws"]], 24
    yield (
        "street CO",
        read("streams/AirQualityUCI.csv", ["CO(GT)"], italian, "1h", **street),
        24,
    )
    yield (
        "machine temperature",
        read("streams/nab_machine_temperature.csv", ["value"], "timestamp", "5min"),
        48,
    )
    yield "casual riders", bikes[["casual"]], 48
    yield "tweets", nab("Twitter_volume_IBM", "1h"), 24
    yield "database load", nab("rds_cpu_utilization_cc0c53", "5min"), 72


def naive_crps(y, origins, horizon, day):
    """Each lead gets the quantiles of its own errors."""
    filled, scores = pd.Series(y).ffill().to_numpy(), []
    for period in (p for p in (1, day, 7 * day) if p + horizon < origins[0]):
        leads = []
        for lead in range(horizon):
            errors = y[origins + lead] - filled[origins + lead % period - period]
            errors = errors[~np.isnan(errors)]
            leads.append(crps(errors, np.quantile(errors, LEVELS)))
        scores.append(np.mean(leads))
    return min(scores)


def accuracy(folder):
    print("\n| stream | CRPS to naive | 80% | 95% | total 80% |\n" + "|---" * 5 + "|")
    for name, frame, horizon in streams(folder):
        y, X = frame.iloc[:, 0].to_numpy(), frame.iloc[:, 1:]
        origins = np.linspace(len(y) // 3, len(y) - horizon, 400).astype(int)
        origins = origins[~np.isnan(y[origins - 1])]
        model, done, errors, offsets, covered, totals = Forecaster(horizon), 0, [], [], [], []
        for origin in origins:
            model.learn_many(y[done:origin], X[done:origin], frame.index[done:origin])
            done, actual = origin, y[origin : origin + horizon]
            forecast, read = model.forecast_dist(xs=X[origin : origin + horizon]), ~np.isnan(actual)
            errors.append(actual[read])
            offsets.append(np.transpose([forecast.quantile(p) for p in LEVELS])[read])
            ends = np.array([forecast.interval(level) for level in (0.8, 0.95)])
            covered.append(((ends[:, 0] <= actual) & (actual <= ends[:, 1])).T[read])
            low, high = forecast.total().interval(0.8)
            totals += [low <= actual.sum() <= high] * bool(read.all())
        day = round(pd.Timedelta("1D") / (frame.index[1] - frame.index[0]))
        ratio = crps(np.concatenate(errors), np.concatenate(offsets)) / naive_crps(
            y, origins, horizon, day
        )
        shares = [
            f"{share:.0%}" for share in (*np.concatenate(covered).mean(axis=0), np.mean(totals))
        ]
        print("| " + " | ".join([name, f"{ratio:.2f}", *shares]) + " |", flush=True)


def months_ahead(folder, origins=10):
    print(f"\n| stream | CRPS, {LONG_DAYS} days ahead | 80% |\n" + "|---" * 3 + "|")
    for name, frame, _ in streams(folder):
        y, step = frame.iloc[:, 0], frame.index[1] - frame.index[0]
        horizon = int(pd.Timedelta(days=LONG_DAYS) / step)
        if frame.shape[1] > 1 or len(y) < 3 * horizon:
            continue
        model, done, actuals, quantiles, covered = Forecaster(horizon), 0, [], [], []
        for origin in np.linspace(0.55 * len(y), len(y) - horizon, origins).astype(int):
            model.learn_many(y[done:origin])
            done, forecast = origin, model.forecast_dist()
            actual = y.reindex(forecast.times).to_numpy()
            read = ~np.isnan(actual + forecast.mean)
            lower, upper = forecast.interval(0.8)
            actuals.append(actual[read])
            quantiles.append(forecast.quantile(LEVELS).T[read])
            covered.extend(((lower <= actual) & (actual <= upper))[read])
        score = crps(np.concatenate(actuals), np.concatenate(quantiles))
        print(f"| {name} | {score:.3g} | {np.mean(covered):.0%} |", flush=True)


if __name__ == "__main__":
    print(machine())
    speed()
    if "STREAMBLR_DATA" in os.environ:
        accuracy(Path(os.environ["STREAMBLR_DATA"]))
        months_ahead(Path(os.environ["STREAMBLR_DATA"]))
