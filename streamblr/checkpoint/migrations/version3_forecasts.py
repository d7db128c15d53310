"""Format version 3's forecasters, whose direct regressions had other bands than those of version 4.

Their steps carry over, from the history and from the shorter season's cells, and the new bands
learn those when the state is opened. What was learned of features and occasions stays as it is.
"""

import math
from typing import Any

import numpy as np

from ..._types import Json
from ...time.durations import duration

_Arrays = dict[str, Any]
_UNREAD, _DAY, _MOST_STEPS = -1e300, 86400.0, 34_000
_KEPT = "effect.", "feature.", "baseline.", "occasion."


def forecaster_arrays(stored: _Arrays, params: Json) -> _Arrays:
    if not params["steps"]:
        return stored
    every, newest = params["steps"][0], stored["open.step"][0]
    features = len(stored.get("with_features.open.features", ()))
    is_kept = ("steps.", "signal.", *_KEPT, *(f"with_features.{name}" for name in _KEPT))
    arrays = {name: values for name, values in stored.items() if name.startswith(is_kept)}
    size = next(
        n
        for most, n in [(_DAY / 2, 4096), (_DAY, 8192), (14 * _DAY, 2048), (math.inf, 1024)]
        if every <= most
    )
    recent = stored["recent"]
    latest = recent[(int(newest) + np.arange(1 - len(recent), 1)) % len(recent)]
    values = np.append(_steps_in_cells(stored, params, "")[: -len(recent)], latest)
    if features:  # those cells have the steps without the features' effect
        plain = _steps_in_cells(stored, params, "with_features.")
        arrays["with_features.unlearned"] = np.append(plain[:-1], _UNREAD) if len(plain) else values
    rows = np.full((max(len(values), size), 1 + features), _UNREAD)
    rows[len(rows) - len(values) :, 0] = values
    if "steps.history.ring" in stored:
        count = int(min(newest - stored["steps.history.first"][0] + 1, size))
        places = np.arange(int(newest) + 1 - count, int(newest) + 1) % size
        rows[len(rows) - count :] = stored["steps.history.ring"].reshape(size, -1)[places]
    else:  # versions 1 and 2 had no history
        arrays |= _history(rows[-size:], newest, params)
    rows = rows[np.argmax(rows[:, 0] != _UNREAD) :]
    counts = {"capacity": size, "adjacent": stored["open.adjacent"][0]}
    counts["steps"] = max(stored["origin.count"].max(), (rows[-size:, 0] != _UNREAD).sum())
    counts["usual_count"] = stored.get("open.usual_count", [1])[0]
    arrays |= {f"steps.history.{name}": np.array([count], float) for name, count in counts.items()}
    if "steps.cycles.ring" in stored:
        arrays |= _cycles(stored, rows[:, 0], _shorter_period(params))
    signal = {name: arrays.pop(name) for name in stored if name.startswith("signal.")}
    return arrays | {"unlearned": rows[:, 0].copy()} | signal  # which comes last


def _shorter_period(params: Json) -> float:
    is_timed = params["times"] and params["times"][0] != "rows"
    every = params["steps"][0] if is_timed else params["every"]
    if params["seasons"] is None:
        return _DAY / every if every else 24
    periods = (duration("", s) / every if isinstance(s, str) else s for s in params["seasons"])
    return min(periods, default=0)


def _steps_in_cells(stored: _Arrays, params: Json, prefix: str) -> Any:
    """The latest steps' values, oldest first."""
    core = {name.removeprefix(prefix): v for name, v in stored.items() if name.startswith(prefix)}
    period = _shorter_period(params)
    slots = int(min(period + 1e-9, 1440))
    if slots < 2 or not len(core["short.cells"]) or len(core["short.cells"]) % slots:
        return np.empty(0)
    cells, shifts = core["short.cells"].reshape(slots, -1), core["origin.shift"].reshape(-1, 2)
    clocks = core["open.clock"][0] + np.arange(1 - min(int(42 * period), _MOST_STEPS), 1)
    places = (np.floor(clocks * slots / period + 1e-4) + core["short.shift"][0]).astype(int)
    values = cells[places % slots, places // slots % cells.shape[1]]
    reading, value = shifts[(int(core["open.now"][0]) - 1) % len(shifts)]
    return np.where(values == _UNREAD, values, values - value + reading)


def _history(rows: Any, newest: float, params: Json) -> _Arrays:
    ring, is_read = np.empty_like(rows), rows[:, 0] != _UNREAD
    ring[np.arange(int(newest) + 1 - len(rows), int(newest) + 1) % len(rows)] = rows
    read, first = rows[is_read, 0], newest + 1 - len(rows) + is_read.argmax()
    facts = {"history.first": first, "history.newest": newest, "history.has_begun": 1}
    facts |= {"history.count": is_read[-1], "history.least": read.min(initial=0)}
    facts |= {"history.has_fractions": (read % 1).any(), "gathered.readings": 1}
    facts |= {"gathered.seconds": params["steps"][4], "gathered.step": newest}
    arrays = {f"steps.{name}": np.array([value], float) for name, value in facts.items()}
    return arrays | {"steps.history.ring": ring.ravel()}


def _cycles(stored: _Arrays, values: Any, period: float) -> _Arrays:
    """Each cycle gains its variance, where its steps are still known."""
    means, is_read = stored["steps.cycles.ring"], values != _UNREAD
    clocks = stored["open.clock"][0] + np.arange(1 - len(values), 1)
    places = np.floor(clocks[is_read] / period + 1e-9).astype(int) % len(means)
    away = np.where(means[places] == _UNREAD, 0, values[is_read] - means[places])
    counts = np.bincount(places, minlength=len(means))
    squares = np.bincount(places, away.clip(-1e150, 1e150) ** 2, len(means))
    variances = np.where(counts, squares / counts.clip(1), _UNREAD)
    ring = np.column_stack([means, variances]).ravel()
    return {"steps.cycles.ring": ring, "steps.cycles.capacity": np.array([float(len(means))])}
