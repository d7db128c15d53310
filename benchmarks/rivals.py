"""`Forecaster` beside its rivals, by the CRPS at the nine deciles.

    python benchmarks/rivals.py DATA_FOLDER calendar|streams|speed [RIVAL ...]

The rivals are ets, chronos-bolt-small and chronos-2. They need the `rivals` extra,
and the last two also chronos-forecasting. Each sees the latest 2,048 steps.
"""

import json
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from horizon import streams

from streamblr import Forecaster

DECILES, CONTEXT = np.arange(1, 10) / 10, 2048
SEASONS = {"D": [7, 365], "7D": [52], "MS": [12], "QS": [4], "YS": [1]}
STREAMS = "bike hire", "dust", "air temperature", "street CO", "grid demand", "solar power"
STREAMS += "machine temperature", "room CO2"


def calendar_sets(folder):
    """Each set's name, its seasons, and its cases: a history, what followed, and a scale."""
    for path in sorted(folder.glob("calendar/*.json")):
        task, cases = json.loads(path.read_text()), []
        ahead, seasons = task["horizon"], SEASONS[task["step"]]
        for values in task["series"]:
            dates = pd.date_range(task["start"], periods=len(values), freq=task["step"])
            series = pd.Series(values, dates, float)
            for end in np.linspace(
                len(values) - ahead, len(values) // 2, task["origins"], dtype=int
            ):
                past, actual = series[:end], series.to_numpy()[end : end + ahead]
                if past.notna().iloc[-1] and not np.isnan(actual).all():
                    cases.append((past, actual, past.diff(seasons[0]).abs().mean()))
        yield path.stem, seasons, cases


def stream_sets(folder):
    for name, frame, ahead in (each for each in streams(folder) if each[0] in STREAMS):
        series = frame.iloc[:, 0]
        ends = 1 + np.flatnonzero(series.notna()[:-ahead])
        ends = ends[ends >= len(series) // 2]
        day = round(pd.Timedelta("1D") / (series.index[1] - series.index[0]))
        chosen = ends[np.linspace(0, len(ends) - 1, 60, dtype=int)]
        cases = [(series[:end], series.to_numpy()[end : end + ahead], 1) for end in chosen]
        yield name, [day, 7 * day], [case for case in cases if not np.isnan(case[1]).all()]


def ours(past, ahead, seasons):
    (model := Forecaster(ahead)).learn_many(past.dropna())
    return model.forecast_dist().quantile(DECILES).T


def statistical(name, past, ahead, seasons):
    from statsforecast import models

    y = past.interpolate(limit_direction="both").to_numpy()[-CONTEXT:]
    seasons = [season for season in seasons if 2 * season < len(y)] or [1]
    model = models.MSTL(seasons) if seasons[-1] > 12 else models.AutoETS(seasons[0])
    made = model.forecast(y, ahead, level=[20, 40, 60, 80])
    lower, upper = (
        [made[f"{side}-{level}"] for level in (20, 40, 60, 80)] for side in ("lo", "hi")
    )
    return np.transpose([*lower[::-1], made["mean"], *upper])


@cache
def pipeline(name):
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained(f"amazon/{name}", device_map="cpu")


def pretrained(name, past, ahead, seasons):
    import torch

    context = [torch.tensor(past.to_numpy()[-CONTEXT:], dtype=torch.float32)]
    made = pipeline(name).predict_quantiles(
        context, prediction_length=ahead, quantile_levels=DECILES.tolist()
    )
    return np.asarray(made[0][0]).reshape(ahead, len(DECILES))


def crps(forecast, seasons, cases):
    scores = []
    for past, actual, scale in cases:
        miss = actual[:, None] - forecast(past, len(actual), seasons)
        scores.append(2 * np.nanmean(np.maximum(DECILES * miss, (DECILES - 1) * miss)) / scale)
    return np.mean(scores)


def speed(folder):
    for name, seasons, cases in calendar_sets(folder):
        seconds = []
        for forecast in (ours, partial(statistical, "ets")) if seasons == [12] else ():
            crps(forecast, seasons, cases[:2])
            start = time.process_time()
            crps(forecast, seasons, cases[:100])
            seconds.append((time.process_time() - start) / 100)
        if seconds:
            print(f"{name}: {1e3 * seconds[0]:.1f} ms each, {seconds[1] / seconds[0]:.0f}x AutoETS")


def main():
    folder, kind, *names = Path(sys.argv[1]), *sys.argv[2:]
    if kind == "speed":
        return speed(folder)
    rivals = {
        n: partial(pretrained if "chronos" in n else statistical, n) for n in names or ["ets"]
    }
    table = {}
    for name, *task in (calendar_sets if kind == "calendar" else stream_sets)(folder):
        our_score = crps(ours, *task)
        table[name] = {
            rival: our_score / crps(forecast, *task) for rival, forecast in rivals.items()
        }
    table = pd.DataFrame(table).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
