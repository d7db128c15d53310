"""Each key's latest records, for the live page's charts."""

from collections import deque

import numpy as np

from .._types import Array
from ..io.records import RecordBatch

_LONGEST, _SHORTEST, _MOST_BYTES = 1000, 2, 20_000_000


class Trails:
    """With many keys, each keeps fewer. They take a twentieth of `max_memory` at most."""

    def __init__(self, max_memory: int) -> None:
        self._room, self._length = min(max_memory // 20, _MOST_BYTES), _LONGEST
        self._rows: dict[str | None, deque[bytes]] = {}

    def add(self, batch: RecordBatch, places: list[int]) -> None:
        """The records at these places."""
        data, size, keys = batch.numbers.tobytes(), 8 * batch.numbers.shape[1], batch.keys
        for place in places:
            if (rows := self._rows.get(key := keys and keys[place])) is None:  # type: ignore[arg-type]
                rows = self._start(key, size + 50)  # type: ignore[arg-type]
            rows.append(data[size * place : size * (place + 1)])

    def _start(self, key: str | None, size: int) -> deque[bytes]:
        if (len(self._rows) + 1) * self._length * size > self._room and self._length > _SHORTEST:
            self._length = max(self._length // 2, _SHORTEST)
            self._rows = {name: deque(rows, self._length) for name, rows in self._rows.items()}
        return self._rows.setdefault(key, deque(maxlen=self._length))

    def of(self, key: str | None) -> Array:
        rows = list(self._rows.get(key, ()))
        return np.frombuffer(b"".join(rows)).reshape(len(rows), -1) if rows else np.empty((0, 0))
