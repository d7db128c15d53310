"""What a cluster's worker does with one bucket of keys: a stored monitor and an Arrow table in,
records and a stored monitor out. It knows nothing of the cluster."""

import gc
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import asdict, replace

from .._errors import UsageError
from .._json import loads
from .._text import label
from ..checkpoint import archive
from ..checkpoint.position import Position
from ..checkpoint.states import Checkpoint
from ..config.monitor import MonitorConfig
from ..io.formats.block import BLOCK_ROWS
from ..io.formats.frames import read_frame
from ..io.formats.inference import SchemaInference
from ..io.formats.labels import join_key, key_identity, plain_key
from ..io.formats.readings import SECONDS, Readings
from ..monitor.components import Counts
from ..monitor.engine import Engine
from ..monitor.frames import record_columns
from ..time.stamps import as_datetimes, show_times

_GLANCE_ROWS = 16
_Progress: TypeAlias = dict[str, int]  # each key's count of rows


def bucket_of(key: str, count: int) -> int:
    """The same for all spellings of a key, and for keys that would be shown alike. Checkpoints
    rest on it, so it must never change."""
    return zlib.crc32(key_identity(plain_key(key)).encode()) % count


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
    buckets = np.array([bucket_of(text, count) for text in texts], np.uint16)[codes]
    ordered, start = table.take(np.argsort(buckets, kind="stable")), 0
    for size in np.bincount(buckets, minlength=count).tolist():
        yield ordered.slice(start, size)
        start += size


class SparkJob:
    """What every worker needs, as plain data."""

    def __init__(self, saved: Checkpoint, count: int) -> None:
        monitor = saved.monitor
        assert monitor
        parts = saved.split(
            lambda saved_key: bucket_of(saved_key.text or str(saved_key.key), count)
        )
        self._starts = {bucket: archive.to_bytes(part) for bucket, part in parts.items()}
        self._reading = monitor.config, monitor.schema
        layout = {"buckets": count, "columns": sorted(monitor.schema.features or ())}
        terms = monitor.config, {"model": monitor.model[0]} | monitor.model[1] | layout
        self.terms = msgspec.json.encode(terms).decode()

    def check(self, terms: str) -> None:
        """That a stored bucket was made on this job's terms."""
        if terms == self.terms:
            return
        before, now = (
            asdict(MonitorConfig.of(config)) | rest
            for config, rest in map(loads, (terms, self.terms))
        )
        for name in (name for name in now if before.get(name, now[name]) != now[name]):
            raise UsageError(
                f"the checkpoint was made with {name}={before[name]!r}, but this job has "
                f"{name}={now[name]!r}. Put that back, or use a new checkpoint; "
                "streamblr.spark.load gives the old one's monitor to start from"
            )

    def start(self, bucket: int) -> bytes:
        return self._starts.get(bucket, self._starts[None])

    def date_order(self, table: Any) -> str | None:
        """Whether these rows' dates are day first, if they show it and that is not yet known."""
        config, schema = self._reading
        if schema.date_order or config.time_format or not pa.types.is_string(table.schema.types[0]):
            return None
        (inference := SchemaInference(config, schema)).infer_schema(read_frame(table)[1])
        return inference.schema.date_order


def with_date_order(state: bytes, orders: Iterable[str | None]) -> bytes:
    """Every bucket hears of the order that any rows have shown, so all read dates alike."""
    if not (order := min(filter(None, orders), default=None)):
        return state
    saved = archive.read("the checkpoint's state", state)
    if not saved.monitor or saved.monitor.schema.date_order:
        return state
    saved.monitor = replace(saved.monitor, schema=replace(saved.monitor.schema, date_order=order))
    return archive.to_bytes(saved)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """A bucket's many new objects would set off collections of all that a worker has imported."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collection_paused()
def advance(state: bytes, table: Any, schema: Any) -> tuple[Any, bytes]:
    """The records of these rows in this Arrow schema, and the state after them."""
    saved = archive.read("the checkpoint's state", state)
    known = saved.monitor
    assert known
    progress = (saved.position and saved.position.keys) or _first_progress(saved)
    engine, block = Engine(saved), read_frame(table)[1]
    is_settled = known.last_row and pa.types.is_timestamp(table.schema.types[0])
    engine.study(block.part(0, _GLANCE_ROWS) if is_settled else block)
    order, rows = _arrange(engine.read(block), progress)
    block, batches = read_frame(table := table.take(order))[1], []
    for start in range(0, block.size, BLOCK_ROWS):
        batches.append(engine.handle(block.part(start, start + BLOCK_ROWS), True).batch)
    saved = engine.checkpoint()
    if len(progress) > 2 * known.config.max_keys:  # keys that have no model must not pile up
        progress = {key: progress[key] for key in progress.keys() & {"", *_first_progress(saved)}}
    records = _typed(record_columns(batches, schema.names) | {"row": rows}, table, schema)
    return records, archive.to_bytes(replace(saved, position=Position(keys=progress)))


def _first_progress(saved: Checkpoint) -> _Progress:
    counts = ((saved_key, saved_key.parts.get(Counts.name)) for saved_key in saved.keys)
    return {key_identity(o.text or str(o.key)): n.params["learned"] if n else 0 for o, n in counts}


def _arrange(readings: Readings, progress: _Progress) -> tuple[Any, Any]:
    """The rows' order by key and time, and their numbers in it. It moves the progress on."""
    values = readings.values
    spellings, texts = pd.factorize(np.array(readings.keys, object), use_na_sentinel=False)
    identities = [key_identity(text) if isinstance(text, str) else "" for text in texts]
    codes, names = pd.factorize(np.array(identities, object))
    order = np.lexsort([values[SECONDS], codes[spellings]])
    codes, seconds = codes[spellings][order], values[SECONDS, order]
    if ((np.diff(seconds) == 0) & (np.diff(codes) == 0)).any():
        # A shuffle has no order, and a retried task must give the same records.
        order = order[np.lexsort([*values[::-1, order], seconds, codes])]
    counts = np.array([progress.get(name, 0) for name in names])
    firsts = np.searchsorted(codes, np.arange(len(names)))
    rows = (np.arange(1, len(order) + 1) + (counts - firsts)[codes]).astype(np.int64)
    progress.update(zip(names, np.maximum.reduceat(rows, firsts).tolist(), strict=True))
    return order, rows


def _typed(columns: dict[str, Any], rows: Any, schema: Any) -> Any:
    """If `time` is a timestamp, it is the rows' first column."""
    arrays = []
    for field in schema:
        values = columns[field.name]
        if field.name == "time" and pa.types.is_timestamp(field.type):
            values = rows.column(0)
        elif pa.types.is_timestamp(field.type):
            values = pa.array(as_datetimes(values[0]), field.type)
        elif field.name in ("time", "ahead_time"):
            values = pa.array(
                [time if time is None else str(time) for time in show_times(values)], field.type
            )
        else:
            values = pa.array(values, field.type, from_pandas=True)
        arrays.append(values)
    return pa.table(arrays, schema=schema)
