"""Each of the eight causes of an event, on a simulated daily cycle."""

import matplotlib.pyplot as plt
import numpy as np

from streamblr import Monitor

steps = np.arange(2400)
times = np.datetime64("2026-03-02T00:00") + np.timedelta64(5, "m") * steps
noise = np.random.default_rng(0).normal(size=len(steps))
clean, since = 50 + 10 * np.sin(2 * np.pi * steps / 288) + noise, np.maximum(steps - 2000, 0)
faults = {
    "spike": (clean + 12 * (steps == 2000), {}),
    "shift": (clean + 5 * (since > 0), {}),
    "drift": (clean + 0.02 * since, {}),
    "noise": (clean + 3 * noise * (since > 0), {}),
    "stuck": (np.where((since > 0) & (since < 120), clean[2000], clean), {}),
    "silent": (np.where((since > 0) & (since < 72), np.nan, clean), {}),
    "limit": (clean + 0.02 * since, {"above": 64}),
    "forecast": (clean + 0.02 * since, {"above": 66, "horizon": "3h"}),
}

figure, axes = plt.subplots(4, 2, figsize=(11, 8), sharex=True, layout="constrained")
for ax, (cause, (y, settings)) in zip(axes.flat, faults.items(), strict=True):
    monitor = Monitor("y", time="time", lags=1, alarms=True, **settings)
    for time, value in zip(times, y, strict=True):
        monitor.step({"time": time, "y": value})
    event = next(event for event in monitor.events if event.cause == cause)
    print(event.message)
    start, end = np.datetime64(event.start), np.datetime64(event.end or times[-1])
    ax.plot(times[1750:], y[1750:], color="black", linewidth=0.6)
    ax.axvspan(start, end, facecolor=("#d62728", 0.15), edgecolor=("#d62728", 0.4), linewidth=1.5)
    if "above" in settings:
        ax.axhline(settings["above"], color="#d62728", linewidth=0.8, linestyle="--")
    ax.set_title(cause, loc="left")
    ax.xaxis.set_major_formatter(plt.matplotlib.dates.DateFormatter("%H:%M"))
figure.savefig("alarms.png", dpi=100)
