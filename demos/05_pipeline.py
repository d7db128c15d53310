"""A river pipeline that forecasts airline passengers a month ahead, with intervals."""

import matplotlib.pyplot as plt
import numpy as np
from river import compose, datasets, metrics

from streamblr import BayesianLinearRegression
from streamblr.bases import Fourier

pipeline = (compose.Select("month") + Fourier(period=12, harmonics=5)) | BayesianLinearRegression(
    forgetting=0.96
)

error, history = metrics.MAE(), []
for month, (x, passengers) in enumerate(datasets.AirlinePassengers()):
    forecast = pipeline.predict_one({"month": month}, with_dist=True)
    if month >= 24:
        median, lower, upper = np.exp([forecast.mean, *forecast.interval(0.95)])
        error.update(passengers, median)
        history.append((x["month"], passengers, median, lower, upper))
    pipeline.learn_one({"month": month}, np.log(passengers))  # the seasons scale with the level
print(error)

dates, passengers, median, lower, upper = zip(*history, strict=True)
figure, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
ax.fill_between(dates, lower, upper, color="#2a78b5", alpha=0.2, linewidth=0, label="95% interval")
ax.plot(dates, median, color="#2a78b5", label="forecast")
ax.plot(dates, passengers, "ko", markersize=3, label="actual")
ax.set(ylabel="passengers (thousands)", title="Each month is forecast before it is learned")
ax.legend(frameon=False)
figure.savefig("pipeline.png", dpi=110)
