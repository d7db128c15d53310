"""A watch's readings as columns, and as the bytes that the store keeps of them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from ..._types import Array
from ...io._records import Column
from ...io.formats.readings import FIRST_FEATURE, OFFSET, SECONDS, TARGET
from ...io.records import SENSOR_PARTS, RecordBatch
from ...monitor.past import Past

# A row's numbers are these, and then the values of `Readings`.
_ROW, _SHOWN, _VALUES = range(3)


class _Chunk(msgspec.Struct, array_like=True):
    names: tuple[str, ...]
    signals: int
    keys: list[str | None]  # each once
    codes: bytes  # for each row, its key's place among those
    numbers: bytes
    bands: bytes
    labels: list[list[str | None]] | None


_decode = msgspec.msgpack.Decoder(_Chunk).decode


class StoredRows(NamedTuple):
    """Each array has a row for each reading."""

    names: tuple[str, ...]  # the target's, which a machine leaves empty, and the features'
    keys: Any
    numbers: Array
    bands: Any  # for each signal, how far the ends of its interval lay from its reading
    labels: Any  # for each feature, its category; or None if there is no text

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        keys: Sequence[str | None] | None,
        values: Array,
        labels: Sequence[Sequence[str | None] | None],
        rows: Any,
        shown: Array,
        bands: Any,
    ) -> Self:
        """`values` and `labels` are as `Readings` has them. `shown` is the target in its unit."""
        count, texts = len(rows), None
        if any(column and any(column) for column in labels):
            texts = np.array([(column or [None] * count)[:count] for column in labels], object).T
        keys_array = np.array(keys[:count] if keys else [None] * count, object)
        numbers = np.column_stack([rows, shown, values[:, :count].T])
        return cls(tuple(names), keys_array, numbers, bands, texts)

    @classmethod
    def of_batch(cls, batch: RecordBatch, values: Array, labels: Any, names: list[str]) -> Self:
        records = batch.numbers
        signals = records[:, None, [Column.Y, Column.MEAN, Column.LOWER, Column.UPPER]]
        if records.shape[1] > Column.COLUMNS:
            signals = records[:, Column.COLUMNS :].reshape(len(records), -1, len(SENSOR_PARTS))
        with np.errstate(over="ignore", invalid="ignore"):
            bands = (signals[..., 2:] - signals[..., :1]).astype("<f4")
        rows, shown = records[:, Column.ROW], records[:, Column.Y]
        return cls.of(names, batch.keys, values, labels, rows, shown, bands)

    @property
    def row_numbers(self) -> Array:
        return self.numbers[:, _ROW]

    @property
    def places(self) -> Array:
        """Each one's time, or else its number."""
        seconds = self.numbers[:, _VALUES + SECONDS]
        return np.where(np.isnan(seconds), self.row_numbers, seconds)

    def taken(self, rows: Any) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        arrays = self.keys[rows], self.numbers[rows], self.bands[rows]
        return type(self)(self.names, *arrays, labels)

    def signal(self, sensor: str | None) -> Array:
        """The target's or a sensor's places, values, their intervals' ends, and row numbers."""
        if sensor is None:
            values, place = self.numbers[:, _SHOWN], 0
        elif sensor in self.names[1:]:
            place = self.names.index(sensor, 1) - 1
            values = self.numbers[:, _VALUES + FIRST_FEATURE + place]
        else:
            return np.empty((5, 0))
        has_band = place < self.bands.shape[1]
        ends = values + (self.bands[:, place].T if has_band else np.full((2, 1), np.nan))
        seconds = self.numbers[:, _VALUES + SECONDS]
        # Among readings that have times, one that has none has no place.
        places = self.places if np.isnan(seconds).all() else seconds
        return np.array([places, values, *ends, self.row_numbers])

    def past(self) -> Past:
        (target, *features), values = self.names, self.numbers[:, _VALUES:].T.copy()
        columns: dict[str, Any] = {target: values[TARGET]} if target else {}
        for k, name in enumerate(features):
            is_text = self.labels is not None and self.labels[:, k].any()
            columns[name] = self.labels[:, k].tolist() if is_text else values[FIRST_FEATURE + k]
        keys = self.keys.tolist()
        return Past(values[SECONDS], values[OFFSET], keys if any(keys) else None, columns)

    def encoded(self) -> bytes:
        keys = self.keys.tolist()
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        codes = np.fromiter(map(places.__getitem__, keys), "<u4", len(keys))
        arrays = codes.tobytes(), self.numbers.astype("<f8").tobytes(), self.bands.tobytes()
        labels = None if self.labels is None else self.labels.tolist()
        chunk = _Chunk(self.names, self.bands.shape[1], list(places), *arrays, labels)
        return msgspec.msgpack.encode(chunk)


def decoded(bodies: Iterable[bytes]) -> Iterator[StoredRows]:
    """One for each set of columns. A slow feed makes very many small chunks."""
    alike: dict[tuple[tuple[str, ...], int], list[_Chunk]] = {}
    for chunk in map(_decode, bodies):
        alike.setdefault((chunk.names, chunk.signals), []).append(chunk)
    for (names, signals), chunks in alike.items():
        counts = [len(chunk.codes) // 4 for chunk in chunks]
        codes = np.frombuffer(b"".join(chunk.codes for chunk in chunks), "<u4")
        firsts = np.cumsum([0, *(len(chunk.keys) for chunk in chunks[:-1])])
        keys = np.array([key for chunk in chunks for key in chunk.keys], object)
        numbers = np.frombuffer(b"".join(chunk.numbers for chunk in chunks), "<f8")
        bands = np.frombuffer(b"".join(chunk.bands for chunk in chunks), "<f4")
        labels = _joined_labels([chunk.labels for chunk in chunks], counts, len(names) - 1)
        yield StoredRows(
            names,
            keys[codes + np.repeat(firsts, counts)],
            numbers.reshape(len(codes), -1),
            bands.reshape(len(codes), signals, 2),
            labels,
        )


def _joined_labels(parts: Sequence[Any], counts: Sequence[int], features: int) -> Any:
    if all(part is None for part in parts):
        return None
    return np.concatenate(
        [
            np.full((count, features), None) if part is None else np.array(part, object)
            for part, count in zip(parts, counts, strict=True)
        ]
    )


def joined(parts: Iterable[StoredRows]) -> list[StoredRows]:
    """Neighbours that have the same columns become one."""
    whole = []
    for _, run in groupby(parts, lambda rows: (rows.names, rows.bands.shape[1])):
        names, keys, numbers, bands, labels = zip(*run, strict=True)
        texts = _joined_labels(labels, list(map(len, keys)), len(names[0]) - 1)
        arrays = np.concatenate(keys), np.concatenate(numbers), np.concatenate(bands)
        whole.append(StoredRows(names[0], *arrays, texts))
    return whole


def in_order(parts: Sequence[StoredRows]) -> list[StoredRows]:
    """By their numbers, and each once. After a crash, rows come again under the same numbers."""
    if not parts:
        return []
    numbers = np.concatenate([rows.row_numbers for rows in parts])
    sources = np.repeat(np.arange(len(parts)), [len(rows.numbers) for rows in parts])
    places = np.concatenate([np.arange(len(rows.numbers)) for rows in parts])
    order = len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1]
    runs = np.split(order, np.flatnonzero(np.diff(sources[order])) + 1)
    return [parts[sources[run[0]]].taken(places[run]) for run in runs if len(run)]
