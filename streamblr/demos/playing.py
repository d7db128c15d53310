"""`streamblr demo`: the data and models of each demonstration, and playing them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rich.console import Console

from .._errors import as_argument
from ..bases import GaussianRBF, Polynomial
from ..config.job import JobConfig
from ..forecasting.describing import total_text
from ..io.sinks.encoding import csv_lines
from ..monitor.monitor import Monitor
from ..regression.adaptive import AdaptiveRegression
from ..regression.exact import BayesianLinearRegression
from ..regression.prior import Prior
from ..runner.controls import Controls, stopping_on_signals
from ..tui.live import run_job
from ..tui.terminal import full_screen
from .scenes import Contest, Lesson, Scene


def _cubic() -> Scene:
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(0, 1, 10))
    return Lesson(
        "cubic: y = x³ − x² + 0.3x",
        BayesianLinearRegression(1.0, 0.008**-2, prior=Prior(["intercept"], [0], [[1]])),
        Polynomial(3),
        lambda x: x**3 - x**2 + 0.3 * x,
        x,
        rng.normal(0, 0.008, 10),
        limits=((-0.1, 1.1), (-0.1, 0.5)),
        draws=25,
        level=0.8664,  # 1.5 standard deviations
    )


def _line() -> Scene:
    rng = np.random.default_rng(1)
    return Lesson(
        "line: y = −0.3 + 0.5x (Bishop's figure 3.7)",
        BayesianLinearRegression(2.0, 25.0, prior=Prior(["intercept", "x"], [0, 0], np.eye(2) / 2)),
        Polynomial(1),
        lambda x: -0.3 + 0.5 * x,
        rng.uniform(-1, 1, 20),
        rng.normal(0, 0.2, 20),
        limits=((-1, 1), (-1.2, 1)),
        draws=6,
        true_weights=(-0.3, 0.5),
    )


def _sine() -> Scene:
    rng = np.random.default_rng(2)
    return Lesson(
        "sine: y = sin(2πx) (Bishop's figure 3.8)",
        BayesianLinearRegression(2.0, 25.0, intercept=False),
        GaussianRBF(np.linspace(0, 1, 9), 0.1),
        lambda x: np.sin(2 * np.pi * x),
        rng.uniform(0, 1, 25),
        rng.normal(0, 0.2, 25),
        limits=((0, 1), (-1.8, 1.8)),
        draws=5,
    )


def _drift() -> Scene:
    rng = np.random.default_rng(0)
    step = np.arange(900)
    x = np.sin(step / 9) + 0.5 * np.sin(step / 23 + 1)
    y = 20 + 3 * x + 8 * (step >= 350) + rng.normal(0, 0.4, len(step))
    y[150] += 300
    x[550:700], y[550:700] = x[549], y[549]
    phases = {0: "steady", 151: "after a spike", 350: "after a shift", 550: "stuck", 700: "back"}
    models = {"adaptive": AdaptiveRegression(), "plain": BayesianLinearRegression()}
    forecasts = {name: model.predict_learn_many(x[:, None], y) for name, model in models.items()}
    return Contest("drift: a spike, a shift and a stuck sensor", y, forecasts, phases)


def _race() -> Scene:
    from .race import Race  # river's forests are slow to import

    return Race()


# With each one's rows a second.
_SCENES: dict[str, tuple[Callable[[], Scene], float]] = {
    "cubic": (_cubic, 1),
    "line": (_line, 1.5),
    "sine": (_sine, 2),
    "drift": (_drift, 35),
    "race": (_race, 30),
}


def _water(speed: float | None) -> None:
    from river.datasets import WaterFlow

    columns = {"target": "Water flow [l/s]", "time": "Time", "lags": [1, 2, 24]}
    _run(source=str(WaterFlow().path), speed=speed, **columns)


def _run(**options: Any) -> None:
    run_job(JobConfig.of(options), as_argument, print, records=False)


def _replay(rows: Iterable[tuple[Any, ...]], *target: str, **options: Any) -> Monitor:
    """Made-up readings through `run`. Returns the monitor that it leaves."""
    with TemporaryDirectory() as folder:
        source, state = Path(folder, "simulated.csv"), Path(folder, "state")
        source.write_bytes(csv_lines([("time", *target), *rows]))
        _run(source=str(source), target=target, time="time", state=state, **options)
        return Monitor.load(state)


def _tomorrow(speed: float | None) -> None:
    """Six weeks of an office: busy on working days, under a slowly changing weather."""
    rng, hours = np.random.default_rng(0), np.arange(6 * 168 - 80)
    busy = np.exp(-(((hours % 24 - 13) / 5) ** 4)) * np.where(hours % 168 < 120, 1, 0.15)
    weather = np.convolve(rng.normal(size=len(hours) + 71), np.hanning(72) / 5, "valid")
    load = 20 + 3 * weather + busy * (60 + 6 * weather) + rng.normal(0, 1.5, len(hours))
    times = (np.datetime64("2026-03-02T00:00") + np.timedelta64(60, "m") * hours).astype(str)
    rows = zip(times.tolist(), load.round(1).tolist(), strict=True)
    monitor = _replay(
        rows, "load (kW)", lags=[1, 2, "1d"], horizon="24h", bounds=(0, None), speed=speed
    )
    print(total_text(monitor.forecast(), 0.95))


def _fault(speed: float | None) -> None:
    """A week of a cold store, in which a door opens, the probe sticks, and the radio drops out."""
    rng, steps = np.random.default_rng(0), np.arange(1100)
    celsius = 4 + np.sin(2 * np.pi * steps / 144) + rng.normal(0, 0.1, len(steps))
    celsius[520] += 2
    celsius[620:680] += 1.5
    celsius[800:850] = celsius[800]
    heard = (steps < 950) | (steps > 990)
    times = (np.datetime64("2026-03-02T00:00") + np.timedelta64(10, "m") * steps).astype(str)
    rows = zip(times[heard].tolist(), celsius[heard].round(3).tolist(), strict=True)
    for event in _replay(rows, "celsius", lags=1, seasons="1d", alarms=True, speed=speed).events:
        print(event.message)


def _machine(speed: float | None) -> None:
    """A pump under a changing demand. Its flow meter slips, well within its usual range, and later
    a bearing begins to shake."""
    rng, seconds = np.random.default_rng(0), np.arange(1500)
    demand = np.convolve(rng.normal(size=len(seconds) + 59), np.hanning(60) / 5, "valid")
    names = "flow (l/min)", "pressure (bar)", "current (A)", "speed (rpm)", "vibration (mm/s)"
    noise = rng.normal(size=(len(seconds), 5)) * [0.5, 0.02, 0.05, 4, 0.04]
    noise[700:850, 0] -= 5
    noise[1150:1300, 4] *= 6
    values = np.outer(demand, [12, -0.4, 1.1, 90, 0.3]) + noise + np.array([120, 4, 11, 1450, 2])
    times = (np.datetime64("2026-03-02T08:00:00") + seconds.astype("m8[s]")).astype(str).tolist()
    rows = zip(times, *values.round(3).T.tolist(), strict=True)
    for event in _replay(rows, *names, alarms=True, speed=speed).events:
        print(event.message)


def play(name: str, speed: float | None) -> None:
    on_screen = sys.stdout.isatty()
    if name == "service":
        from .service import play_service

        return play_service(speed or (15 if on_screen else None))
    replays = {"water": _water, "tomorrow": _tomorrow, "fault": _fault, "machine": _machine}
    if replay := replays.get(name):
        replay(speed or (40 if on_screen else None))
        return
    make, pace = _SCENES[name]
    scene, controls = make(), Controls(speed or pace)
    if on_screen:
        controls.allowance(1)  # the prior has the first moment to itself
        with (
            stopping_on_signals(controls),
            full_screen(partial(scene.draw, controls=controls), controls.press),
        ):
            while scene.remaining and not controls.stopped:
                scene.advance(controls.allowance(scene.remaining))
    else:
        scene.advance(scene.remaining)
    Console(highlight=False).print(scene.summary())
