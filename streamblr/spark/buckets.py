"""What a cluster's worker does with one bucket of keys: a stored monitor and an Arrow table in,
records and a stored monitor out. It knows nothing of the cluster."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import UsageError
from ..io.formats.block import BLOCK_ROWS
from ..io.formats.frames import read_frame
from ..io.formats.labels import join_key, key_identity, label
from ..io.formats.readings import SECONDS, TARGET, Readings
from ..monitor import shards, stored
from ..monitor.columns import record_columns
from ..monitor.core import MonitorCore
from ..monitor.spec import make_spec

_LATE = "late"
_GLANCE_ROWS = 16
# By key: its count of rows, and the time of its latest target.
_Marks: TypeAlias = dict[str, list[Any]]


def scatter(table: Any, keys: Sequence[str], count: int) -> Iterator[Any]:
    """Each bucket's rows."""
    coded = [table[key].combine_chunks().dictionary_encode("encode") for key in keys]
    codes = np.zeros(len(table), np.int64)
    for column in coded:
        codes = pd.factorize(codes * len(column.dictionary) + column.indices.to_numpy())[0]
    examples = np.empty(codes.max() + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    parts = (map(label, table[key].take(examples).to_pylist()) for key in keys)
    texts = (join_key(key) if len(key) > 1 else key[0] for key in zip(*parts, strict=True))
    buckets = np.array([shards.shard_of(text, count) for text in texts], np.uint16)[codes]
    ordered, start = table.take(np.argsort(buckets, kind="stable")), 0
    for size in np.bincount(buckets, minlength=count).tolist():
        yield ordered.slice(start, size)
        start += size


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


def advance(state: bytes, table: Any, schema: Any) -> tuple[Any, bytes]:
    """The records of these rows in this Arrow schema, and the state after them."""
    core = open_state("the checkpoint's state", state)
    marks: _Marks = (core.run or {}).get("keys") or _first_marks(core)
    block = read_frame(table)[1]
    is_settled = core.last_row and pa.types.is_timestamp(table.schema.types[0])
    core.study(block.part(0, _GLANCE_ROWS) if is_settled else block)
    readings = core.reader.read(block)
    order, rows, is_late = _arrange(readings, marks)
    # Under a hold, a late target is paired with the readings of its own time.
    is_late &= not core.spec.hold
    on_time = table.take(order[~is_late])
    block = read_frame(on_time)[1]
    starts = range(0, block.size, BLOCK_ROWS)
    results = [core.handle(block.part(start, start + BLOCK_ROWS)) for start in starts]
    parts = [(record_columns(results, core.spec) | {"row": rows[~is_late]}, on_time)]
    if len(late := order[is_late]):
        parts.append((_skip_late(core, readings, late) | {"row": rows[is_late]}, table.take(late)))
    if len(marks) > 2 * core.spec.max_keys:  # keys that have no model must not pile up
        marks = {key: marks[key] for key in marks.keys() & {"", *_first_marks(core)}}
    core.run = {"keys": marks}
    records = (_typed(columns, own, schema) for columns, own in parts)
    return pa.concat_tables(records), shards.to_bytes(core)


def _first_marks(core: MonitorCore) -> _Marks:
    fleet = core.fleet.series.items()
    return {key_identity(own.text or str(key)): [own.counts["learned"], None] for key, own in fleet}


class _Arrangement(NamedTuple):
    order: Any  # of the rows, by key and time; the others follow it
    rows: Any  # their numbers
    is_late: Any


def _arrange(readings: Readings, marks: _Marks) -> _Arrangement:
    """Also moves the marks on."""
    values = readings.values
    spellings, texts = pd.factorize(np.array(readings.keys, object), use_na_sentinel=False)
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
    reached = np.fmax.reduceat(np.where(np.isnan(values[TARGET, order]), np.nan, seconds), firsts)
    counted, timed = np.maximum.reduceat(rows, firsts).tolist(), np.fmax(latest, reached).tolist()
    for name, count, time in zip(names, counted, timed, strict=True):
        marks[name] = [count, None if time != time else time]
    return _Arrangement(order, rows, seconds < latest[codes])


def _skip_late(core: MonitorCore, readings: Readings, late: Any) -> dict[str, Any]:
    """They are kept from the monitor, which would use even a skipped row's target for lags."""
    count, keys, times = len(late), readings.keys or [], readings.times or []
    core.scores.rows += count
    core.last_row += count
    core.scores.skipped[_LATE] = core.scores.skipped.get(_LATE, 0) + count
    found = (core.fleet.find(keys[place], False)[0] for place in late)
    return {
        "time": np.array([times[place] for place in late], object),
        "key": [series and series.key for series in found],
        "y": readings.values[TARGET, late],
        "anomaly": [False] * count,
        "status": ["skipped"] * count,
        "reason": [f"{_LATE}: its key has had a later reading"] * count,
    }


def _typed(columns: dict[str, Any], rows: Any, schema: Any) -> Any:
    """If `time` is a timestamp, it is the rows' first column."""
    arrays = []
    for field in schema:
        values = columns.get(field.name)
        if values is None:
            arrays.append(pa.nulls(len(rows), field.type))
        elif field.name == "time" and pa.types.is_timestamp(field.type):
            arrays.append(rows.column(0))
        elif field.name.endswith("time"):
            if values.dtype == float:
                values = [None if value != value else str(value) for value in values.tolist()]
            elif pa.types.is_timestamp(field.type):
                values = pd.to_datetime(
                    values, format="ISO8601", utc=bool(field.type.tz), errors="coerce"
                )
            arrays.append(pa.array(values, field.type, safe=False))
        else:
            arrays.append(pa.array(values, field.type, from_pandas=True))
    return pa.table(arrays, schema=schema)
