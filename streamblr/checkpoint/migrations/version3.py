"""Format version 3, which stored a signal's structs, and those of its steps, by position."""

from typing import Any

import numpy as np

from ..._types import Json
from . import version3_alarms as alarms
from .version3_forecasts import forecaster_arrays

# The members of each struct in order, under the names that version 4 gave them. A number is an
# array's length.
_MEMORY = """
    kind gathering rows keeps_first is_troubled
    outcome.for_rows outcome.for_series outcome.checksum shift vouched unread total late lost
    count.last count.seconds count.total count.former count.former_total count.rises count.falls
    count.resets count.falling count.drops count.last_rise count.least_rate count.most_rate
    count.rise count.moved_at count.rate count.change count.turns count.mean count.variance
    count.covariance count.reset_times:4
    habits.rows habits.first habits.seconds habits.last habits.change habits.moves
    habits.has_other_values habits.waits habits.pace habits.ties habits.uneven habits.on_the_hour
    habits.repeats habits.least_change habits.small_changes habits.mean_change habits.long_waits
    habits.after_jumps habits.mean habits.variance habits.wait_mean habits.wait_variance
    habits.covariance
    clock.now clock.wait clock.rows clock.waits clock.interval clock.longest clock.second_longest
    clock.is_lenient clock.was_behind clock.held clock.suspects:24
"""
_COLUMN = """
    count moves last low high has_lasted glitch below.value above.value below.row above.row
    below.gap above.gap below.alike above.alike
"""
_GIVEN = "number seconds offset clock_offset flags y"
_READING = f"{_GIVEN} gathering base scale total wait value"
_GATHERED = """
    gathering readings step position seconds before value total sum covered is_fed edge interval
    wait same_waits slow_waits slow_since slow_wait
"""
_VISITS = "first latest slots gaps again lost"
_RECORDED = "first newest has_begun count usual_count edits least has_fractions"

_Arrays = dict[str, Any]


def upgraded_model(entry: Json) -> Json:
    kind, params = entry["kind"], entry["params"]
    if kind == "forecaster":
        params = params | _forecaster_params(params)
    if kind == "detector" and "event_rate" in params:  # its numbers were all seconds
        params = params | {"given_times": {"digits": "counter"}}
    elif kind == "detector":
        params = alarms.detector_params(params)
    if "chance" in params:  # the facts of a forecast's open event
        params = params | {"severity": 0.8 * params["chance"]}
    if kind == "bandit":
        params = params | {"awaiting": {"names": []}}
    entry = entry | {"params": params}
    if not entry.get("fields"):
        return entry
    stored = _arrays_of(entry)
    arrays: _Arrays = {}
    for name, values in stored.items():
        if kind == "signal":
            arrays |= _signal_arrays("", name, values, params["width"])
        elif name.startswith("signal."):
            width = params["signal"]["width"]
            arrays |= _signal_arrays("signal.", name.removeprefix("signal."), values, width)
        else:
            arrays |= _model_arrays(name, values)
    if kind == "detector":
        arrays = alarms.detector_arrays(arrays)
    if kind == "forecaster":
        arrays = forecaster_arrays(arrays, params)
    arrays |= _presence_arrays(entry, stored)
    for prefix in "", "signal.":
        if f"{prefix}first.number" in arrays:  # the checksum now also has the series' rows
            numbers = arrays[f"{prefix}first.number"][~np.isnan(arrays[f"{prefix}first.y"])]
            name = f"{prefix}outcome.checksum"
            arrays[name] = arrays[name] + numbers.sum()
    return _with_arrays(entry, arrays)


def upgraded_header(header: Json) -> Json:
    models = list(header["models"])
    machines = {repr(entry["key"]) for entry in models if entry["kind"] == "machine"}
    for place, entry in enumerate(models):
        if entry["kind"] == "signal" and entry.get("fields") and repr(entry["key"]) in machines:
            models[place] = _without_first_rows(entry)
        if entry["kind"] == "machine" and entry.get("fields"):
            models[place] = _machine(entry, header["monitor"]["config"])
    if monitor := header.get("monitor"):
        events = list(map(alarms.upgraded_event, monitor.get("events", ())))
        header = header | {"monitor": monitor | {"events": events}}
    return header | {"models": models}


def _arrays_of(entry: Json) -> _Arrays:
    ends = np.cumsum(list(entry["fields"].values()))[:-1]
    return dict(zip(entry["fields"], np.split(entry["values"], ends), strict=True))


def _machine(entry: Json, config: Json) -> Json:
    """With `all`, there are no targets, and every sensor is watched."""
    watched = len(config.get("target") or entry["names"])
    return _with_arrays(entry, alarms.machine_arrays(_arrays_of(entry), watched))


def _presence_arrays(entry: Json, stored: _Arrays) -> _Arrays:
    """It is not known which features every row had, so any that a row lacks stays 0."""
    if entry["kind"] == "targets":
        groups = (name.removesuffix("diagonal") for name in stored if name.endswith(".diagonal"))
        return {f"{group}complete": 0 * stored[f"{group}diagonal"] for group in groups}
    is_regression = entry["kind"] in ("exact", "adaptive", "logistic", "poisson")
    if not is_regression:
        return {}
    if entry["params"].get("solver") == "diagonal":
        return {"complete": np.zeros(32)}
    columns = len(entry["names"]) + bool(entry["params"].get("intercept", True))
    return {"complete": np.zeros(columns)}


def _forecaster_params(params: Json) -> Json:
    """Each row that waits gains the sampling interval. Numbers were all seconds."""
    times = sorted({row[0] for row in params["waiting"]})
    interval = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    changes: Json = {"waiting": [[*row[:6], interval, *row[6:]] for row in params["waiting"]]}
    if params["times"] and params["times"][0] == "numbers":
        changes["given_times"] = {"digits": "counter"}
    return changes


def _with_arrays(entry: Json, arrays: _Arrays) -> Json:
    fields = {name: len(values) for name, values in arrays.items()}
    return entry | {"fields": fields, "values": np.concatenate(list(arrays.values()))}


def _without_first_rows(entry: Json) -> Json:
    """A machine's signal saw only its times, so it has no rows to replay."""
    arrays = _arrays_of(entry)
    kept = {name: values for name, values in arrays.items() if not name.startswith("first.")}
    return _with_arrays(entry, kept | {"keeps_first": np.zeros(1)})


def _named(prefix: str, members: str, values: Any) -> _Arrays:
    """Of one struct."""
    arrays, start = {}, 0
    for name, _, length in (member.partition(":") for member in members.split()):
        arrays[prefix + name] = values[start : start + int(length or 1)]
        start += int(length or 1)
    return arrays


def _by_member(prefix: str, members: str, values: Any, width: int = 0) -> _Arrays:
    """Of structs in a row, each followed by `width` features."""
    names = members.split()
    table = values.reshape(-1, len(names) + width).T
    arrays = {prefix + name: table[k] for k, name in enumerate(names)}
    return arrays | ({f"{prefix}x": table[len(names) :].ravel()} if width else {})


def _signal_arrays(prefix: str, name: str, values: Any, width: int) -> _Arrays:
    if name == "memory":
        arrays = _named(prefix, _MEMORY, values)
        arrays[f"{prefix}habits.off_grid"] = arrays[f"{prefix}habits.uneven"]
        arrays[f"{prefix}clock.mean_wait"] = arrays[f"{prefix}clock.interval"]
        return arrays | {f"{prefix}is_alert": np.ones(1)}
    if name == "columns":
        return _by_member(f"{prefix}columns.", _COLUMN, values)
    return _by_member(f"{prefix}{name}.", _READING if name == "waiting" else _GIVEN, values, width)


def _model_arrays(name: str, values: Any) -> _Arrays:
    if name == "steps.gathered":
        return _named(f"{name}.", _GATHERED, values)
    if name == "steps.visits":
        return _named(f"{name}.", _VISITS, values)
    if name in ("steps.history", "steps.cycles"):
        ring = values[len(_RECORDED.split()) :]
        return _named(f"{name}.", _RECORDED, values) | {f"{name}.ring": ring}
    if name == "clock.pace":
        return {"clock.interval": values}
    if name == "clock.longest":
        return {"clock.longest": values[:1], "clock.second_longest": values[1:]}
    return {name: values}
