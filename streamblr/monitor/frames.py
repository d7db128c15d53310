"""Records as a frame that joins to the one that its rows came from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._kernel.core import checked_level
from ..detection.events import CAUSES
from ..forecasting.forecast import Forecast
from ..io._records import STATUSES, Column, Outcome
from ..io.records import SENSOR_PARTS, RecordBatch
from ..time.frames import series_of
from ..time.stamps import as_datetimes, show_times
from .events import Frames


def record_columns(
    batches: Sequence[RecordBatch], fields: Sequence[str], has_keys: bool = True
) -> dict[str, Any]:
    """Each time is still its three rows of numbers."""
    of_sensors = [name for name in fields if name.partition("_")[0] in SENSOR_PARTS and "_" in name]
    numbers = np.empty((Column.COLUMNS + len(of_sensors), sum(map(len, batches))))
    keys, reasons = np.full((2, numbers.shape[1]), None)
    places, start = [Column[name.upper()] for name in _numeric(fields)], 0
    for batch in batches:
        rows = slice(start, start + len(batch))
        numbers[: max(places) + 1, rows] = batch.numbers[:, : max(places) + 1].T
        if of_sensors:
            numbers[Column.COLUMNS :, rows] = batch.numbers[:, Column.COLUMNS :].T
        if batch.keys is not None and has_keys:
            keys[rows] = np.fromiter(batch.keys, object, len(batch))
        reasons[[start + i for i in batch.reasons]] = list(map(str, batch.reasons.values()))
        start = rows.stop
    columns: dict[str, Any] = {name: numbers[Column[name.upper()]] for name in _numeric(fields)}
    columns |= zip(of_sensors, numbers[Column.COLUMNS :], strict=True)
    for name in {"time", "ahead_time"} & columns.keys():
        columns[name] = numbers[Column[name.upper()] :][:3]
    if "alarm" in columns:
        columns["alarm"] = np.array(CAUSES, object)[np.nan_to_num(columns["alarm"]).astype(int)]
    outcomes = numbers[Column.OUTCOME].astype(int)
    columns |= {"row": columns["row"].astype(np.int64), "key": keys, "reason": reasons}
    columns |= {
        "anomaly": outcomes >= Outcome.ANOMALY,
        "status": np.array(STATUSES, object)[outcomes],
    }
    return {name: columns[name] for name in fields}


def _numeric(fields: Sequence[str]) -> list[str]:
    return [name for name in fields if name.upper() in Column.__members__]


def write_frame(like: Any, columns: dict[str, Any], sources: Mapping[str, Any]) -> Any:
    """In that frame's library, with its index. `sources` are its own columns of times and keys,
    which go back as they came."""
    import narwhals.stable.v2 as nw

    library, series = nw.get_native_namespace(like), dict(sources)
    for name in {"time", "ahead_time"} & columns.keys() - sources.keys():
        times = _like_times(columns[name], sources.get("time"), columns["time"])
        columns = columns | {name: times}
        if times.dtype.kind in "Mm":
            dtype = sources["time"].dtype
            series[name] = series_of(name, times, library, getattr(dtype, "time_zone", None))
            series[name] = series[name].cast(dtype) if dtype != nw.Date else series[name]
    if like.implementation.is_pandas_like():
        index = like.to_native().index
        made = {name: values.to_native().set_axis(index) for name, values in series.items()}
        made |= {
            name: library.Series(values, index, values.dtype, copy=False)
            for name, values in columns.items()
            if name not in made
        }
        return library.DataFrame({name: made[name] for name in columns}, copy=False)
    series |= {name: series_of(name, columns[name], library) for name in columns.keys() - series}
    # polars would take a wrapped series by way of Arrow, which panics on times in version 1.32.
    natives = {name: series[name].to_native() for name in columns}
    return nw.from_dict(natives, backend=library).to_native()


def _like_times(times: Any, source: Any, stamps: Any) -> Any:
    """In the type of the `source` of the rows' `stamps`, or else as records show them."""
    if source is not None and source.dtype.is_temporal():
        dates = as_datetimes(times[0])
        return dates - np.datetime64(0, "us") if np.isinf(stamps[1]).any() else dates
    if np.isinf(times[1]).any():
        return times[0]
    if source is not None and source.dtype.is_numeric() and (stamps[1] == 0).any():
        first = int(np.argmax(stamps[1] == 0))  # Unix time, in some unit
        return times[0] * 10.0 ** round(
            np.log10(source[first] / stamps[0, first] if stamps[0, first] else 1)
        )
    return np.array(
        show_times(times) if np.isfinite(times[0]).any() else [None] * len(times[0]), object
    )


def forecast_frame(made: Mapping[str | None, Forecast], level: Any, frames: Frames) -> Any:
    def joined(part: Any) -> Any:
        return np.concatenate([part(key, forecast) for key, forecast in made.items()], axis=-1)

    columns = {
        "key": joined(lambda key, forecast: np.full(len(forecast), key, object)),
        "time": joined(lambda _, forecast: forecast.times),
        "mean": joined(lambda _, forecast: forecast.mean),
    }
    levels = {f"_{100 * checked_level(p):g}": p for p in level} if np.ndim(level) else {"": level}
    for suffix, chance in levels.items():
        ends = joined(lambda _, forecast, chance=chance: forecast.interval(chance))
        columns[f"lower{suffix}"], columns[f"upper{suffix}"] = ends
    return frames.of(columns, next(iter(made.values()))._line.form)
