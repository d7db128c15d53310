"""An office's load for the next day: the fan, the total, and the chance of crossing a limit."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import Forecaster, plot

rng, hours = np.random.default_rng(1), np.arange(6 * 168 - 100)
times = np.datetime64("2026-03-02T00:00") + np.timedelta64(60, "m") * hours
busy = np.exp(-(((hours % 24 - 13) / 5) ** 4)) * np.where(hours % 168 < 120, 1, 0.15)
weather = np.convolve(rng.normal(size=len(hours) + 71), np.hanning(72) / 5, "valid")
load = 20 + 3 * weather + busy * (60 + 6 * weather) + rng.normal(0, 2.5, len(hours))

model = Forecaster(horizon="2d", bounds=(0, None))
model.learn_many(load[:-48], t=times[:-48])
forecast = model.forecast_dist()
low, high = forecast.total().interval(0.8)
print(f"{forecast.total().mean:,.0f} kWh, and with 80% between {low:,.0f} and {high:,.0f}")
print(f"chance of passing 95 kW: {forecast.chance_outside(upper=95):.0%}")

figure, ax = plt.subplots(figsize=(10, 3.6), layout="constrained")
plot.fan(forecast, ax=ax)
ax.plot(times[-48:], load[-48:], "x", color="#e08a1e", markersize=4, label="what came")
ax.xaxis.set_major_formatter(plt.matplotlib.dates.DateFormatter("%a"))
ax.set(ylabel="load (kW)", title="Two days ahead, from a simulated office's meter")
ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig("tomorrow.png", dpi=110)
