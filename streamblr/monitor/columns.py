"""Records as the columns of a frame."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._loop import NUMBER_FIELDS, STATUSES, Outcome, Results
from .spec import Spec


def record_columns(parts: list[Results], spec: Spec) -> dict[str, Any]:
    numbers = np.concatenate([np.empty((len(NUMBER_FIELDS), 0)), *(p.numbers for p in parts)], 1)
    outcomes = np.concatenate([np.empty(0, np.uint8), *(part.outcomes for part in parts)])
    times, keys, reasons = np.full((3, len(outcomes)), None)
    first = parts[0].first_row if parts else 0
    counts = False
    for part in parts:
        start = part.first_row - first
        for column, values in (times, part.times), (keys, part.keys):
            if values is not None:
                column[start : start + part.size] = np.fromiter(values, object, part.size)
        counts |= type(next((t for t in part.times or () if t is not None), None)) is float
        for i, problem in part.problems.items():
            reasons[start + i] = str(problem)
    columns: dict[str, Any] = {
        "row": np.arange(first, first + len(outcomes)),
        "time": times.astype(float) if counts else times,
        "key": keys,
        **dict(zip(NUMBER_FIELDS, numbers, strict=True)),
        "anomaly": outcomes == Outcome.ANOMALY,
        "status": np.array(STATUSES, object)[outcomes],
        "reason": reasons,
    }
    if spec.alarms:
        alarms = np.full(len(outcomes), None)
        for part in parts:
            for i, cause in part.alarms.items():
                alarms[part.first_row - first + i] = cause
        columns |= {
            "score": np.concatenate([[], *(part.scores for part in parts)]),
            "alarm": alarms,
        }
    return columns | (_ahead_columns(parts) if spec.horizon else {})


def _ahead_columns(parts: list[Results]) -> dict[str, Any]:
    ends = [end or (None,) * 4 for part in parts for end in (part.ahead or ())[: part.size]]
    times, *numbers = np.array(ends, object).reshape(-1, 4).T
    counts = any(type(time) is float for time in times)
    names = "ahead_mean", "ahead_lower", "ahead_upper"
    return {"ahead_time": times.astype(float) if counts else times} | {
        name: values.astype(float) for name, values in zip(names, numbers, strict=True)
    }
