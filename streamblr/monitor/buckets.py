"""What a cluster's worker does with one bucket of keys: a stored monitor and a pandas frame in,
records and a stored monitor out. It knows nothing of the cluster."""

from __future__ import annotations

import json
from typing import Any

import msgspec
import numpy as np

from .._errors import UsageError
from ..formats.block import BLOCK_ROWS, Block
from ..formats.frames import read_frame
from ..formats.labels import join_key, key_identity, label
from ..formats.readings import SECONDS, TARGET
from . import shards, stored
from .columns import record_columns
from .core import MonitorCore
from .spec import make_spec

STATE_NAME = "the checkpoint's state"
_LATE = "late"


def buckets_of(parts: list[Any], count: int) -> Any:
    """For the pandas columns of a key."""
    import pandas as pd

    whole = parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
    codes, keys = pd.factorize(whole, use_na_sentinel=False)
    texts = (label(key) if len(parts) == 1 else join_key(list(map(label, key))) for key in keys)
    return np.array([shards.shard_of(text, count) for text in texts], np.int32)[codes]


def open_state(name: str, state: bytes, **changes: Any) -> MonitorCore:
    saved = stored.read(name, state)
    spec = saved.spec()
    assert spec
    return stored.restore(saved, saved.template(), msgspec.structs.replace(spec, **changes))


class Job:
    """What every worker needs, as plain data."""

    def __init__(self, core: MonitorCore, count: int) -> None:
        self._empty, self._starts = shards.split(core, count)
        template, features = core.fleet.template, core.inference.schema.features
        model = {"model": template._kind} | template._plain_params()
        layout = {"buckets": count, "columns": sorted(features or ())}
        self.terms = json.dumps([msgspec.to_builtins(core.spec), model | layout])

    def check(self, terms: str) -> None:
        """That a stored bucket was made on this job's terms."""
        if terms == self.terms:
            return
        before, now = (
            msgspec.structs.asdict(make_spec(**spec)) | rest
            for spec, rest in map(json.loads, (terms, self.terms))
        )
        for name in (name for name in now if before.get(name, now[name]) != now[name]):
            raise UsageError(
                f"the checkpoint was made with {name}={before[name]!r}, but this job has "
                f"{name}={now[name]!r}. Put that back, or use a new checkpoint; "
                "streamblr.spark.load gives the old one's monitor to start from"
            )

    def start(self, bucket: int) -> bytes:
        return self._starts.get(bucket, self._empty)


def advance(state: bytes, frame: Any) -> tuple[Any, bytes]:
    """The records of these rows in the order of their times, and the state after them."""
    import pandas as pd

    core = open_state(STATE_NAME, state)
    # By key: its count of rows, and the time of its latest target.
    marks: dict[str, list[Any]] = (core.run or {}).get("keys") or {
        key_identity(own.text or str(key)): [own.counts["learned"], None]
        for key, own in core.fleet.series.items()
    }
    table = read_frame(frame)[1]
    core.study(table)
    order, rows, late = _arrange(core, table, marks)
    on_time = read_frame(frame.take(order[~late.mask]))[1]
    starts = range(0, on_time.size, BLOCK_ROWS)
    results = [core.handle(on_time.part(start, start + BLOCK_ROWS)) for start in starts]
    columns = record_columns(results, core.spec) | {"row": rows[~late.mask]}
    records = pd.DataFrame(columns, order[~late.mask], copy=False)
    if count := int(late.mask.sum()):
        own = pd.DataFrame(late.columns | {"row": rows[late.mask]}, order[late.mask])
        records = pd.concat([own, records])[list(columns)]
        core.scores.rows += count
        core.last_row += count
        core.scores.skipped[_LATE] = core.scores.skipped.get(_LATE, 0) + count
    if len(marks) > 2 * core.spec.max_keys:  # those that have no model must not pile up
        known = {key_identity(own.text or str(key)) for key, own in core.fleet.series.items()}
        marks = {key: mark for key, mark in marks.items() if key in known or not key}
    core.run = {"keys": marks}
    return records, shards.to_bytes(core)


class _Late(msgspec.Struct):
    mask: Any
    columns: dict[str, Any]  # of their records


def _arrange(
    core: MonitorCore, table: Block, marks: dict[str, list[Any]]
) -> tuple[Any, Any, _Late]:
    """The rows' order, by key and time; and in that order, their numbers and which are late."""
    import pandas as pd

    readings = core.reader.read(table)
    values, keys = readings.values, np.array(readings.keys, object)
    spellings, texts = pd.factorize(keys, use_na_sentinel=False)
    identities = [key_identity(text) if isinstance(text, str) else "" for text in texts]
    codes, names = pd.factorize(np.array(identities, object))
    order = np.lexsort([values[SECONDS], codes[spellings]])
    codes, seconds = codes[spellings][order], values[SECONDS, order]
    if ((np.diff(seconds) == 0) & (np.diff(codes) == 0)).any():
        # A shuffle has no order, and a retried task must give the same records.
        order = order[np.lexsort([*values[::-1, order], seconds, codes])]
    counts, latest = np.array([marks.get(name, [0, None]) for name in names], float).T
    firsts = np.searchsorted(codes, np.arange(len(names)))
    rows = (np.arange(1, len(order) + 1) + (counts - firsts)[codes]).astype(np.int64)
    # Under a hold, a late target is paired with the readings of its own time.
    mask = (seconds < latest[codes]) & (not core.spec.hold)
    reached = np.fmax.reduceat(np.where(np.isnan(values[TARGET, order]), np.nan, seconds), firsts)
    ends = zip(
        np.maximum.reduceat(rows, firsts).tolist(), np.fmax(latest, reached).tolist(), strict=True
    )
    marks |= zip(names, ([row, None if time != time else time] for row, time in ends), strict=True)
    places = order[mask].tolist()
    found = (core.fleet.find(key, False)[0] for key in keys[places])
    columns = {
        "time": [(readings.times or [])[place] for place in places],
        "key": [series and series.key for series in found],
        "y": values[TARGET, places],
        "anomaly": False,
        "status": "skipped",
        "reason": f"{_LATE}: its key has had a later reading",
    }
    return order, rows, _Late(mask, columns)
