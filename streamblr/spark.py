"""A keyed monitor on Spark (the `spark` extra).

Spark partitions, checkpoints and recovers. Keys are hashed into buckets, and each bucket's state
is one stored `Monitor`, which does all the rest.
"""

from __future__ import annotations

import copy
import os
import shutil
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from ._errors import require
from .formats.names import find, no_such_column
from .monitor import shards
from .monitor.buckets import Job, advance, buckets_of, open_state
from .monitor.core import MonitorCore
from .monitor.monitor import Monitor

__all__ = ["fit", "load", "process"]

_sql, _pandas, _ = (require(name, "spark") for name in ("pyspark.sql", "pandas", "pyarrow"))
_functions, _types = require("pyspark.sql.functions", "spark"), _sql.types
if not (shutil.which("java") or {"JAVA_HOME", "SPARK_HOME", "SPARK_REMOTE"} & set(os.environ)):
    raise ImportError(
        "Spark needs Java 17 or later, and there is no java on the PATH. Install one, as with "
        "'apt install default-jre-headless', or set JAVA_HOME; for Spark Connect, set SPARK_REMOTE"
    )

_BUCKETS = 64
_STATE = "monitor binary, terms string"
_FIELD_TYPES = {"row": "long", "anomaly": "boolean"}
_FIELD_TYPES |= dict.fromkeys(["key", "status", "reason", "alarm"], "string")
_TIME_FIELDS = "time", "ahead_time"


def process(monitor: Monitor, frame: Any, *, buckets: int = _BUCKETS) -> Any:
    """A frame of records, one for each row of a streaming or batch frame.

    The monitor needs `key` and `time`, and stays as it is: what it has learned is where a new
    checkpoint starts. `row` counts each key's own rows.
    """
    rows, job = _prepared(monitor, frame, buckets)
    layout = rows.layout

    def of_batch(group: tuple[int], chunk: Any) -> Any:
        return layout.records(job.start(group[0]), chunk)[0]

    def of_stream(group: tuple[int], chunks: Iterable[Any], state: Any) -> Iterator[Any]:
        stored, terms = state.getOption or (job.start(group[0]), job.terms)
        job.check(terms)
        given = _pandas.concat(chunks, ignore_index=True)
        given = given[~given["is_call"]]
        if len(given):
            records, stored = layout.records(bytes(stored), given)
            yield records
        if len(given) or not state.exists:
            state.update((stored, terms))

    if not frame.isStreaming:
        return rows.grouped().applyInPandas(_untyped(of_batch), layout.schema)
    return rows.grouped(calling_all=True).applyInPandasWithState(
        _untyped(of_stream), layout.schema, _STATE, "append", "NoTimeout"
    )


def fit(monitor: Monitor, frame: Any, *, buckets: int = _BUCKETS) -> Monitor:
    """A new monitor that knows what `monitor` knows, and every row of a batch frame."""
    rows, job = _prepared(monitor, frame, buckets)
    if frame.isStreaming:
        raise ValueError("fit needs a frame that ends; for a stream, use process and then load")
    layout = rows.layout

    def learn(group: tuple[int], chunk: Any) -> Any:
        stored = layout.records(job.start(group[0]), chunk)[1]
        return _pandas.DataFrame({"bucket": [group[0]], "monitor": [stored]})

    fitted = rows.grouped().applyInPandas(_untyped(learn), "bucket int, monitor binary")
    states = {bucket: bytes(stored) for bucket, stored in fitted.toLocalIterator()}
    return _joined("the job", (states.get(k) or job.start(k) for k in range(buckets)))


def load(spark: Any, checkpoint: str | os.PathLike[str]) -> Monitor:
    """One monitor with every key in a query's checkpoint, as of its last complete batch."""
    stored = spark.read.format("statestore").load(os.fspath(checkpoint))
    states = stored.select("value.groupState.monitor").toLocalIterator()
    return _joined(os.fspath(checkpoint), (bytes(row[0]) for row in states))


def _joined(name: str, states: Iterable[bytes]) -> Monitor:
    return Monitor._of(open_state(name, shards.join(name, states)))


def _untyped(function: Any) -> Any:
    """Spark would choose its kind of function by the annotations."""
    function.__annotations__ = {}
    return function


def _prepared(monitor: Monitor, frame: Any, buckets: int) -> tuple[_Rows, Job]:
    if not isinstance(monitor, Monitor):
        raise TypeError(f"expected a streamblr.Monitor, not {type(monitor).__name__}")
    if not hasattr(frame, "isStreaming"):
        raise TypeError(f"expected a Spark data frame, not {type(frame).__name__}")
    if type(buckets) is not int or not 1 <= buckets <= 100_000:
        raise ValueError(f"buckets must be a whole number from 1 to 100,000; got {buckets!r}")
    core = copy.deepcopy(monitor)._core
    if not (core.spec.key and core.spec.time):
        raise ValueError(
            "the monitor needs key=, by which Spark shares out the rows, and time=, by which "
            "each key's are put back in order"
        )
    return _Rows(core, frame, buckets), Job(core, buckets)


class _Rows:
    """The columns that the monitor reads, in types that reach pandas whole."""

    def __init__(self, core: MonitorCore, frame: Any, buckets: int) -> None:
        spec, schema = core.spec, core.inference.schema
        types = {field.name: field.dataType for field in frame.schema}

        def column(name: str) -> str:
            if (found := find(name, list(types))) is None:
                raise ValueError(no_such_column(name, list(types)))
            return found

        keys, times = list(map(column, spec.key)), list(map(column, spec.time))
        used, features = [column(spec.target), *keys, *times], schema.features
        if features is None and (named := spec.named_features()) is not None:
            features = tuple(named)
        elif features is None:  # by their types, so that all buckets agree
            numeric = _types.NumericType | _types.BooleanType
            others = [n for n, kind in types.items() if isinstance(kind, numeric) and n not in used]
            features = tuple(dict.fromkeys([*others, *map(column, spec.categories)]))
        core.inference.adopt(replace(schema, features=features))
        core.check_names(features)
        names = list(dict.fromkeys([*used, *map(column, features)]))
        labels = {*keys, *map(column, spec.categories)}
        self._frame = frame.select(
            [
                _cells(name, types[name], name in labels).alias(f"c{k}")
                for k, name in enumerate(names)
            ]
        )
        self._keys, self._buckets = [f"c{names.index(key)}" for key in keys], buckets
        stamps = {
            name: types[name].typeName() for name in names if "timestamp" in types[name].typeName()
        }
        time_type = stamps.get(times[0], "string") if len(times) == 1 else "string"
        kinds = _FIELD_TYPES | dict.fromkeys(_TIME_FIELDS, time_type)
        fields = {name: kinds.get(name, "double") for name in spec.record_type().__struct_fields__}
        self.layout = _Layout(names, stamps, times[0], fields)

    def grouped(self, calling_all: bool = False) -> Any:
        """If `calling_all`, each bucket also gets a row that is only a call. So every batch holds
        every bucket to the job's terms, and the first puts all keys in the checkpoint."""
        count, f = self._buckets, _functions

        def place(*parts: Any) -> Any:
            places = buckets_of(list(parts), count)
            places[:1] += count * calling_all  # marks the row that makes the calls
            return _pandas.Series(places)

        placed = self._frame.withColumn("place", f.pandas_udf(_untyped(place), "int")(*self._keys))
        own = f.array(f.col("place") % count)
        everyone = f.concat(own, f.sequence(f.lit(0), f.lit(count - 1)))
        copies = f.posexplode(f.when(f.col("place") < count, own).otherwise(everyone))
        called = placed.select(*self._frame.columns, copies.alias("is_call", "bucket"))
        return called.withColumn("is_call", f.col("is_call") > 0).groupBy("bucket")


def _cells(name: str, kind: Any, is_label: bool) -> Any:
    f, column = _functions, _functions.col("`" + name.replace("`", "``") + "`")
    # As microseconds, a time has no zone to be ambiguous in, and no range to pass.
    if isinstance(kind, _types.TimestampType):
        return f.unix_micros(column)
    if isinstance(kind, _types.TimestampNTZType):
        return f.timestamp_diff("MICROSECOND", f.expr("TIMESTAMP_NTZ '1970-01-01'"), column)
    if isinstance(kind, _types.FloatType | _types.DoubleType | _types.BooleanType):
        return column
    # Beside a null, a long identifier would become a float and lose digits.
    if isinstance(kind, _types.NumericType) and not is_label:
        return column if isinstance(kind, _types.IntegralType) else column.cast("double")
    return column.cast("string")


class _Layout:
    """Between Spark's columns and the monitor's, on a worker."""

    def __init__(
        self, names: list[str], stamps: dict[str, str], time: str, fields: dict[str, str]
    ) -> None:
        self._names, self._stamps, self._time, self._fields = names, stamps, time, fields
        self.schema = ", ".join(f"`{name}` {kind}" for name, kind in fields.items())

    def records(self, state: bytes, chunk: Any) -> tuple[Any, bytes]:
        columns = {name: chunk[f"c{k}"].array for k, name in enumerate(self._names)}
        for name, kind in self._stamps.items():
            stamps = _pandas.DatetimeIndex(np.asarray(columns[name]).astype("M8[us]"))
            columns[name] = stamps.tz_localize("UTC" if kind == "timestamp" else None)
        records, state = advance(state, _pandas.DataFrame(columns))
        for name in filter(self._fields.get, _TIME_FIELDS):
            shown, kind = records[name], self._fields[name]
            if kind == "string":
                records[name] = shown.map(str, na_action="ignore").astype(object)
            elif name == "time":
                records[name] = columns[self._time][records.index].where(shown.notna().to_numpy())
            else:
                records[name] = _pandas.to_datetime(
                    shown, format="ISO8601", utc=kind == "timestamp"
                )
        return records, state
