"""Spark's side: a frame's columns to the buckets and back, in its stateful operator.

Spark partitions, checkpoints and recovers. Keys are hashed into buckets, and each bucket's state
is one stored `Monitor`, which does all the rest. Spark's stateful operator is slow for each row, so
rows cross it in parcels: Arrow tables as bytes.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from msgspec.structs import replace
from pyspark.sql import types as _types

from ..checkpoint import archive
from ..checkpoint.states import Checkpoint, MonitorState
from ..io.formats.bookkeeping import is_bookkeeping
from ..io.formats.names import find, no_such_column
from ..io.records import machine_record, record_type, shown_fields
from ..monitor.engine import Engine
from ..monitor.monitor import Monitor
from .buckets import SparkJob, advance, scatter, with_date_order

_BUCKETS, _MOST_BUCKETS = 64, 65_536
_GATHERED_BYTES, _PARCEL_RECORDS = 1 << 25, 100_000
_STATE, _PARCEL = "monitor binary, terms string", "parcel binary"
_STAMPS = {"timestamp": pa.timestamp("us", "UTC"), "timestamp_ntz": pa.timestamp("us")}
_FIELD_TYPES = {"row": pa.int64(), "anomaly": pa.bool_()}
_FIELD_TYPES |= dict.fromkeys(["key", "status", "reason", "alarm"], pa.string())
_SPARK_TYPES = {
    pa.int64(): "long",
    pa.bool_(): "boolean",
    pa.string(): "string",
    pa.float64(): "double",
}
_SPARK_TYPES |= {kind: name for name, kind in _STAMPS.items()}


def process(monitor: Monitor, frame: Any, *, buckets: int = _BUCKETS) -> Any:
    """A frame of records, one for each row of a streaming or batch frame.

    The monitor needs `key` and `time`, and stays as it is: what it has learned is where a new
    checkpoint starts. `row` counts each key's own rows.
    """
    grouped, job, schema = _prepared(monitor, frame, buckets)

    def of_batch(group: Any, parcels: Any) -> Any:
        if not (tables := _unpacked(parcels["parcel"])):
            return pd.DataFrame()
        stored = with_date_order(job.start(group[0]), parcels["dates"])
        return _as_parcels(advance(stored, pa.concat_tables(tables), schema)[0])

    def of_stream(group: Any, chunks: Any, state: Any) -> Iterator[Any]:
        stored, terms = state.getOption or (job.start(group[0]), job.terms)
        job.check(terms)
        parcels = pd.concat(chunks)
        newer = with_date_order(stored := bytes(stored), parcels["dates"])
        if tables := _unpacked(parcels["parcel"]):
            records, newer = advance(newer, pa.concat_tables(tables), schema)
            yield _as_parcels(records)
        if newer is not stored or not state.exists:
            state.update((newer, terms))

    if frame.isStreaming:
        parcels = grouped.applyInPandasWithState(of_stream, _PARCEL, _STATE, "append", "NoTimeout")
    else:
        parcels = grouped.applyInPandas(_untyped(of_batch), _PARCEL)
    fields = (f"`{field.name}` {_SPARK_TYPES[field.type]}" for field in schema)
    return parcels.mapInArrow(_unparcel, ", ".join(fields))


def fit(monitor: Monitor, frame: Any, *, buckets: int = _BUCKETS) -> Monitor:
    """A new monitor that knows what `monitor` knows, and every row of a batch frame."""
    grouped, job, schema = _prepared(monitor, frame, buckets)
    if frame.isStreaming:
        raise ValueError("fit needs a frame that ends; for a stream, use process and then load")

    def learn(group: Any, parcels: Any) -> Any:
        stored = with_date_order(job.start(group[0]), parcels["dates"])
        if tables := _unpacked(parcels["parcel"]):
            stored = advance(stored, pa.concat_tables(tables), schema)[1]
        return pd.DataFrame({"monitor": [stored]})

    states = grouped.applyInPandas(_untyped(learn), "monitor binary").toLocalIterator()
    return _joined("the job", [bytes(row[0]) for row in states] or map(job.start, range(buckets)))


def load(spark: Any, checkpoint: str | os.PathLike[str]) -> Monitor:
    """One monitor with every key in a query's checkpoint, as of its last complete batch."""
    stored = spark.read.format("statestore").load(os.fspath(checkpoint))
    states = stored.select("value.groupState.monitor").toLocalIterator()
    return _joined(os.fspath(checkpoint), (bytes(row[0]) for row in states))


def _joined(name: str, states: Iterable[bytes]) -> Monitor:
    joined = Checkpoint.join((archive.read(name, state) for state in states), name)
    return Monitor._over(Engine(joined))


def _untyped(function: Any) -> Any:
    """Spark would choose its kind of function by the annotations."""
    function.__annotations__ = {}
    return function


def _prepared(monitor: Monitor, frame: Any, buckets: int) -> tuple[Any, SparkJob, Any]:
    """Parcels of rows grouped by bucket, the job, and the records' Arrow schema."""
    if not isinstance(monitor, Monitor):
        raise TypeError(f"expected a streamblr.Monitor, not {type(monitor).__name__}")
    if not hasattr(frame, "isStreaming"):
        raise TypeError(f"expected a Spark data frame, not {type(frame).__name__}")
    if type(buckets) is not int or not 1 <= buckets <= _MOST_BUCKETS:
        raise ValueError(f"buckets must be a count from 1 to {_MOST_BUCKETS:,}; got {buckets!r}")
    saved, config = monitor._engine.checkpoint(), monitor._engine.config
    if not (saved.monitor and config.key and config.time):
        raise ValueError(
            "the monitor needs key=, by which Spark shares out the rows, and time=, by which "
            "each key's are put back in order"
        )
    rows, keys, saved.monitor = _columns_read(saved.monitor, frame)
    Engine(Checkpoint([], saved.monitor))  # which checks the features' names
    time_type = rows.schema[0].dataType.typeName() if len(config.time) == 1 else "string"
    # Spark takes a column's name apart at its dots.
    names, rows = rows.columns, rows.toDF(*(f"c{k}" for k in range(len(rows.columns))))

    job = SparkJob(saved, buckets)

    def parcel(batches: Iterable[Any]) -> Iterator[Any]:
        """Every bucket gets one, if only an empty one. So each batch holds all buckets to the
        job's terms, and the first puts all keys in the checkpoint."""
        for table in _gathered(batches):
            parts = scatter(named := _in_utc(table.rename_columns(names)), keys, buckets)
            dates = pa.array([job.date_order(named) or ""] * buckets, pa.string())
            parcels = pa.array(
                [_packed(part) if len(part) else None for part in parts], pa.binary()
            )
            yield pa.record_batch(
                [pa.array(range(buckets), pa.int32()), parcels, dates],
                ["bucket", "parcel", "dates"],
            )

    grouped = rows.mapInArrow(parcel, "bucket int, parcel binary, dates string").groupBy("bucket")
    return grouped, job, _record_schema(saved.monitor, time_type)


def _record_schema(state: MonitorState, time_type: str) -> Any:
    config = state.config
    times = dict.fromkeys(["time", "ahead_time"], _STAMPS.get(time_type, pa.string()))
    kind = record_type(config.alarms, bool(config.horizon))
    if config.is_machine:
        kind = machine_record(config.targets or state.schema.features or (), config.alarms)
    types, fields = _FIELD_TYPES | times, shown_fields(kind)
    return pa.schema([(name, types.get(name, pa.float64())) for name in fields])


def _columns_read(state: MonitorState, frame: Any) -> tuple[Any, list[str], MonitorState]:
    """Those that the monitor reads, the time first; the names of the key's; and the monitor's
    state with its features settled."""
    config, schema = state.config, state.schema
    types = {field.name: field.dataType for field in frame.schema}

    def column(name: str) -> str:
        if (found := find(name, list(types))) is None:
            raise ValueError(no_such_column(name, list(types)))
        return found

    keys = list(map(column, config.key))
    used, features = (
        [*map(column, config.time), *map(column, config.targets), *keys],
        schema.features,
    )
    if features is None and (named := config.named_features) is not None:
        features = tuple(named)
    elif features is None:  # by their types, so that all buckets agree
        numeric = _types.NumericType | _types.BooleanType
        others = [n for n, kind in types.items() if isinstance(kind, numeric) and n not in used]
        others = [name for name in others if not (config.all and is_bookkeeping(name, ()))]
        features = tuple(dict.fromkeys([*others, *map(column, config.categories)]))

    def cells(name: str) -> Any:
        column, kind = frame["`" + name.replace("`", "``") + "`"], types[name]
        is_plain = isinstance(kind, _types.NumericType | _types.BooleanType)
        is_plain = (
            is_plain and not isinstance(kind, _types.DecimalType)
        ) or kind.typeName() in _STAMPS
        return (column if is_plain else column.cast("string")).alias(name)

    read = frame.select([*map(cells, dict.fromkeys([*used, *map(column, features)]))])
    return read, keys, replace(state, schema=replace(schema, features=features))


def _gathered(batches: Iterable[Any]) -> Iterator[Any]:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= _GATHERED_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if any(map(len, waiting)):
        yield pa.Table.from_batches(waiting)


def _in_utc(table: Any) -> Any:
    """Spark gives instants in its session's zone, which must not change any record."""
    zoned = (getattr(field.type, "tz", None) for field in table.schema)
    types = [
        _STAMPS["timestamp"] if tz else kind
        for tz, kind in zip(zoned, table.schema.types, strict=True)
    ]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def _packed(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def _unpacked(parcels: Iterable[bytes | None]) -> list[Any]:
    return [pa.ipc.open_stream(parcel).read_all() for parcel in parcels if parcel]


def _as_parcels(records: Any) -> Any:
    starts = range(0, len(records), _PARCEL_RECORDS)
    return pd.DataFrame({"parcel": [_packed(records.slice(k, _PARCEL_RECORDS)) for k in starts]})


def _unparcel(batches: Iterable[Any]) -> Iterator[Any]:
    for batch in batches:
        for table in _unpacked(batch["parcel"].to_pylist()):
            yield from table.to_batches()
