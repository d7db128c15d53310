"""Format version 2, which kept each key's history in the monitor's header, and times as text."""

import json
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ..._types import Json

_HISTORY = "targets", "timed", "gaps", "asked", "held", "earlier", "waiting", "categories"
_NO_TIME, _SERIES = -1e300, ("detector", "forecaster")
# Parameters that some states lack.
_DEFAULTS: dict[str, Json] = {
    "exact": {"window": None, "weights": "count", "drift_per": None},
    "adaptive": {"delay": 0, "weights": "count"},
}


def upgraded_model(entry: Json) -> Json:
    params = _DEFAULTS.get(entry["kind"], {}) | entry["params"]
    if entry["kind"] == "forecaster":
        rows = params["waiting"]  # each gains its total, its wait, its flags and its gathering
        params["waiting"] = [[t, y, y, 1, 0, 0, *x] for t, y, *x in rows]
    if entry["kind"] in _SERIES and "last_time" not in params:
        params["signal"] = {"clock": _clock(entry)}
    latest = max(
        [_NO_TIME, *_array(entry, "forgetting.clock"), *filter(None, _array(entry, "window.t"))]
    )
    if latest > _NO_TIME and (params["half_life"] or params["drift_per"] or params["window"]):
        fields = entry["fields"] | {"clock.now": 1, "clock.rows": 1}
        entry = entry | {"fields": fields, "values": np.append(entry["values"], [latest, 1])}
    return entry | {"params": params}


def _array(entry: Json, name: str) -> Any:
    fields = entry.get("fields", {})
    start = sum(takewhile(lambda size: size >= 0, (-1 if n == name else fields[n] for n in fields)))
    return entry["values"][start : start + fields[name]].tolist() if name in fields else []


def _clock(entry: Json) -> list[float] | None:
    """The latest time of a forecaster or a detector, and its pace."""
    params = entry["params"]
    if entry["kind"] == "detector":
        clock = [*_array(entry, "pace.time"), *_array(entry, "pace.usual_wait")]
        return clock if clock[0] > _NO_TIME else None
    if not params["steps"] or not params["times"] or params["times"][0] == "rows":
        return None
    (every, *_, now), (kind, zone, *_) = params["steps"], params["times"]
    if kind == "wall" and isinstance(zone, str):
        now = datetime.fromtimestamp(now, ZoneInfo(zone)).replace(tzinfo=UTC).timestamp()
    elif kind == "wall":
        now += zone or 0
    return [now, every]


def upgraded_header(header: Json) -> Json:
    monitor, models, run = header["monitor"], list(header["models"]), header["run"]
    if not monitor:
        return {"monitor": None, "run": _position(run), "models": models}
    alarms, parts = monitor.get("alarms", {}), dict[Any, list[Json]]()
    for entry in models:
        parts.setdefault(entry["key"], []).append(_part(entry))
    for key, facts in alarms.get("foreseen", ()):
        parts[key].append(_plain("forecast alarm", facts))
    entries = []
    reached = {key.casefold(): time for key, (_, time) in ((run or {}).get("keys") or {}).items()}
    known = monitor.get("series") or [{"key": key} for key in parts]
    for place, old_key in enumerate([*known, *monitor.get("candidates", ())]):
        counts = {name: old_key.get("counts", {}).get(name, 0) for name in ("learned", "anomalies")}
        found = [*parts[old_key["key"]], _plain("counts", counts)] if place < len(known) else []
        clocks = filter(None, (_clock(entry) for entry in found if entry["kind"] in _SERIES))
        signal = {name: old_key[name] for name in ("units", "previous") if old_key.get(name)}
        latest = reached.get(str(old_key.get("text") or old_key["key"]).casefold())
        clock = next(clocks, None if latest is None else [latest, 0])
        signal["clock"] = clock and [*clock, counts["learned"]]
        found += [_plain("history", _history(old_key)), _plain("signal", signal)]
        whose = {"key": old_key["key"], "text": old_key.get("text"), "place": place}
        entries += [entry | whose for entry in found]
    model, scores = upgraded_model(monitor.get("model") or models[0]), monitor.get("scores", {})
    state = {
        "config": monitor["spec"],
        "model": [model["kind"], model["params"]],
        "schema": monitor["schema"] | {"text_cells": monitor.get("text_cells", {})},
        "scores": scores,
        "last_row": monitor.get("last_row", scores.get("rows", 0)),
        "events": [_event(slot, event) for slot, event in alarms.get("events", ())],
        "has_learned": not monitor.get("untrained"),
        "lacks_time": monitor.get("time_unknown", False),
    }
    return {"monitor": state, "run": _position(run), "models": entries}


def _plain(part: str, params: Json) -> Json:
    return {"part": part, "kind": part, "params": params}


def _part(entry: Json) -> Json:
    if entry["kind"] == "detector":
        entry = entry | {"params": {"form": _form(entry["params"]["last_time"])}}
    return entry | {"part": entry["kind"]} if entry["kind"] in _SERIES else entry


def _history(old_key: Json) -> Json:
    """A row that had been asked about went by its time as text."""
    asked = {
        name if time is None else repr(float(time)): (place, time)
        for name, (place, time) in old_key.get("asked", {}).items()
    }
    return {name: old_key[name] for name in _HISTORY if old_key.get(name)} | {"asked": asked}


def _form(time: Any) -> list[Any]:
    if not isinstance(time, str):
        return ["numbers" if isinstance(time, float) else "rows", None]
    offset = datetime.fromisoformat(time).utcoffset()
    return ["wall", None] if offset is None else ["zoned", offset.total_seconds()]


def _seconds(time: Any) -> float | None:
    if not isinstance(time, str):
        return None if time is None else float(time)
    moment = datetime.fromisoformat(time)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _event(slot: int | None, event: Json) -> Json:
    """When it was opened was not kept, so its start stands for that."""
    start, end = _seconds(event["start"]), _seconds(event["end"])
    times = {"form": _form(event["start"]), "start": start, "opened": start, "end": end}
    return event | times | {"slot": slot or 0}


def _position(run: Json | None) -> Json | None:
    if run is None:
        return None
    run = {name: value for name, value in run.items() if value is not None}
    run["files"] = [
        file | {"quotes": dict(file.get("ends") or ())} for file in run.get("files", ())
    ]
    run["keys"] = {key: count for key, (count, _) in run.get("keys", {}).items()}
    if events := run.get("events"):
        run["events"] = events | {"start": events["from"]}
    return run


def pickled_monitor(pickled: Json) -> Json:
    models = [{"key": key, **model._state()._asdict()} for key, model in pickled["models"].items()]
    for key, part in pickled.get("parts", ()):
        models.append(part | {"key": key, "values": np.frombuffer(part["values"], "<f8")})
    return pickled | {"models": models}


def upgrade_outbox(database: Any) -> None:
    for number, body in database.execute("SELECT id, body FROM notices").fetchall():
        if event := (notice := json.loads(body))["event"]:
            event["opened"] = event["start"]
            query = "UPDATE notices SET body = ? WHERE id = ?"
            database.execute(query, [json.dumps(notice).encode(), number])
