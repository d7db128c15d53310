"""A saved monitor cut into parts by key, and put together again."""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from .._types import Name
from ..checkpoint import archive
from ..checkpoint.model import Json, ModelState
from ..io.formats.labels import key_identity, plain_key
from .core import MonitorCore
from .records import Scores
from .snapshot import Snapshot


def shard_of(key: str, count: int) -> int:
    """The same for all spellings of a key, and for keys that would be shown alike. Checkpoints
    rest on it, so it must never change."""
    return zlib.crc32(key_identity(plain_key(key)).encode()) % count


def to_bytes(core: MonitorCore) -> bytes:
    snapshot = Snapshot(core)
    return archive.to_bytes(snapshot.states(), snapshot.monitor, snapshot.run)


def split(core: MonitorCore, count: int) -> tuple[bytes, dict[int, bytes]]:
    """A shard with no keys, and those that have some. The first of these has all the scores."""
    snapshot = Snapshot(core)
    states, whole = list(snapshot.states()), snapshot.monitor
    described = whole["series"] + whole["candidates"]
    places = {own["key"]: shard_of(own["text"] or own["key"], count) for own in described}
    shards: dict[int, Json] = defaultdict(lambda: _without_keys(whole))
    models: dict[int, list[tuple[Name, ModelState]]] = defaultdict(list)
    for key, state in states:
        models[places[key]].append((key, state))
    for part in "series", "candidates":
        for own in whole[part]:
            shards[places[own["key"]]][part].append(own)
    for slot, event in whole.get("alarms", {}).get("events", ()):
        shards[places[event["key"]]]["alarms"]["events"].append([slot, event])
    for key, facts in whole.get("alarms", {}).get("foreseen", ()):
        shards[places[key]]["alarms"]["foreseen"].append([key, facts])
    for first in list(shards.values())[:1]:
        first |= {"scores": whole["scores"], "last_row": whole["last_row"]}
    filled = {k: archive.to_bytes(models[k], shard, None) for k, shard in shards.items()}
    return archive.to_bytes((), _without_keys(whole), None), filled


def _without_keys(monitor: Json) -> Json:
    alarms: Json = {"alarms": {"events": [], "foreseen": []}} if "alarms" in monitor else {}
    return monitor | {"series": [], "candidates": [], "scores": {}, "last_row": 0} | alarms


def join(name: str, shards: Iterable[bytes]) -> bytes:
    """`name` is what errors call them."""
    whole: Json = {}

    def states() -> Iterator[tuple[Name, ModelState]]:
        for data in shards:
            with archive.reading(name, data) as contents:
                yield from contents.models
                _add(whole, contents.monitor or {})
        whole.get("alarms", {}).get("events", []).sort(key=lambda pair: str(pair[1]["start"]))

    return archive.to_bytes(states(), whole, None)


def _add(whole: Json, shard: Json) -> None:
    if not whole:
        whole |= _without_keys(shard) | {"scores": msgspec.to_builtins(Scores())}
    for part in "series", "candidates", "last_row":
        whole[part] += shard[part]
    for part, items in shard.get("alarms", {}).items():
        whole["alarms"][part] += items
    scores: dict[str, Any] = whole["scores"]
    for name, value in shard["scores"].items():
        is_counter = isinstance(value, dict)
        scores[name] = (
            dict(Counter(scores[name]) + Counter(value)) if is_counter else scores[name] + value
        )
    whole["untrained"] &= shard["untrained"]
    whole["schema"] = max(whole["schema"], shard["schema"], key=lambda own: len(own["is_text"]))
