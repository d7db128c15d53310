"""Format version 2, which kept each key's history in the monitor's header, and times as text."""

import json
from datetime import UTC, datetime
from typing import Any

import numpy as np

from ..._types import Json

_HISTORY = [
    "targets",
    "timed",
    "gaps",
    "asked",
    "held",
    "earlier",
    "waiting",
    "previous",
    "categories",
    "units",
]
# Parameters that some states lack.
_DEFAULTS: dict[str, Json] = {
    "exact": {"window": None, "weights": "count", "drift_per": None},
    "adaptive": {"delay": 0, "weights": "count"},
}


def upgraded_model(entry: Json) -> Json:
    return entry | {"params": _DEFAULTS.get(entry["kind"], {}) | entry["params"]}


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
    known = monitor.get("series") or [{"key": key} for key in parts]
    for place, own in enumerate([*known, *monitor.get("candidates", ())]):
        counts = {name: own.get("counts", {}).get(name, 0) for name in ("learned", "anomalies")}
        found = [*parts[own["key"]], _plain("counts", counts)] if place < len(known) else []
        found.append(_plain("history", _history(own)))
        whose = {"key": own["key"], "text": own.get("text"), "place": place}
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
    return entry | {"part": entry["kind"]} if entry["kind"] in ("detector", "forecaster") else entry


def _history(own: Json) -> Json:
    """A row that had been asked about went by its time as text."""
    asked = {
        name if time is None else repr(float(time)): (place, time)
        for name, (place, time) in own.get("asked", {}).items()
    }
    return {name: own[name] for name in _HISTORY if own.get(name)} | {"asked": asked}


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
    run["files"] = [own | {"quotes": dict(own.get("ends") or ())} for own in run.get("files", ())]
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
