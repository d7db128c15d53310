"""Every key's series, within the limits on keys and memory."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ..checkpoint.model import DETECTOR, ModelState
from ..io.formats.block import Problem
from ..io.formats.labels import (
    distinct_key,
    join_key,
    key_identity,
    key_text,
    label,
    plain_key,
    quoted,
)
from ..io.formats.names import listed
from ..regression.estimator import Estimator
from ._loop import Series
from .features.builder import History
from .spec import Spec

MAX_KEY = 200
# When memory runs short, the models of keys that have been idle this long go to disk.
IDLE_SECONDS = 3600.0
_SEARCH_SECONDS = 60.0
# A series's Python objects, and each feature's name in them.
_SERIES_BYTES, _NAME_BYTES = 2000, 150
_HELD_SHARE, _HELD_BYTES, _FEWEST_HELD, _MOST_HELD = 0.1, 40, 16, 100_000
_LONG_KEY = Problem(f"a key longer than {MAX_KEY} characters")


class Fleet:
    def __init__(self, spec: Spec, template: Estimator) -> None:
        self.template: Any = template
        self._spec, self._features = spec, spec.feature_spec()
        self.series: dict[str | None, Series] = {}  # by key as records show it, in order
        self.by_text: dict[str | None, Series] = {}  # as rows spell it
        self._by_identity: dict[str | None, Series] = {}
        # Keys with held values but no target yet. They have no model, and count for no limit.
        self.candidates: dict[str | None, Series] = {}
        self.memory = 0
        self.snapshot: Any = None  # one that is being taken
        self.is_frozen = False  # it learns nothing, so it takes no new key
        self.resident_bytes = 0  # what a new key is expected to need beside its model
        self._empty = template._state()
        self._parking = _Parking()
        self._searched = -math.inf
        self._sizes: dict[int, int] = {}
        self._too_many = Problem(
            f"more than {spec.max_keys:,} keys", "check --key, or raise --max-keys"
        )
        self.too_large = Problem(
            f"the models need more than {spec.max_memory / 1e6:,.0f} MB",
            "check --key and --category, or raise --max-memory",
        )

    def is_limit(self, problem: Problem) -> bool:
        return problem in (self._too_many, self.too_large)

    def find(self, key: str | None, has_target: bool) -> tuple[Series | None, Problem | None]:
        """The series for a row, or why there is none. Only a target brings a new key a model."""
        if key is None and self._spec.key:
            return None, None
        shown = plain_key(key) if key and len(self._spec.key) > 1 else key
        if len(shown or "") > MAX_KEY:
            return None, _LONG_KEY
        identity = key and key_identity(key)
        series = self.by_text.get(key) or self._by_identity.get(identity) or self._claim(key, shown)
        if series:
            if len(self.by_text) < 4 * len(self.series):
                self.by_text[key] = series
            problem = self._wake(series)
            return None if problem else series, problem
        if self.is_frozen:
            return None, Problem("no model for the key", quoted(shown or ""))
        series = self.candidates.pop(identity, None)
        series = series or Series(shown, key, self.template, History(self._features))
        if series.key in self.series:
            series.key = distinct_key(key or "", self.series)
        problem = None
        if has_target:
            problem = self._too_many if len(self.series) >= self._spec.max_keys else None
            if not (problem := problem or self.make_room(series, 0, self.resident_bytes)):
                series.model = self.template._twin(self._empty)
                self._enter(series)
                return series, None
        if self._spec.hold:
            self.candidates[identity] = series
            if len(self.candidates) > max(self._spec.max_keys, 1000):
                del self.candidates[next(iter(self.candidates))]
        return None if problem else series, problem

    def known(self, key: Any) -> Series:
        """For a key as records show it, or as its parts."""
        parts = list(map(label, key)) if isinstance(key, tuple | list) else None
        text = join_key(parts) if parts else key_text(key)
        if key is None and len(self.series) == 1:
            return next(iter(self.series.values()))
        if found := self.series.get(text) or self._by_identity.get(text and key_identity(text)):
            return found
        if not self.series:
            raise ValueError("there is no reading to forecast from")
        if not self._spec.key:
            raise ValueError(f"the monitor has no keys, so {key!r} names nothing")
        asked = "say which key" if key is None else f"there is no key {key!r}"
        raise ValueError(f"{asked}; the keys are {listed([str(own) for own in self.series])}")

    def _claim(self, key: str | None, shown: str | None) -> Series | None:
        """A stored key such as a/b/c belongs to the first pair of parts that spells it."""
        series = self.series.get(shown)
        if not key or not series or series.text is not None:
            return None
        series.text = key
        self._enter(series)
        return series

    def _enter(self, series: Series) -> None:
        self.series[series.key] = series
        if (text := series.text) or not self._spec.key:
            self.by_text[text] = series
            self._by_identity.setdefault(text and key_identity(text), series)

    def add(self, series: Series) -> None:
        """One that was saved. Past the limit on memory, its model waits on disk."""
        self._enter(series)
        series.last_seen, series.is_restored = -math.inf, True
        series.reserved = self.bytes_for(len(series.model._names()))
        self.memory += series.reserved
        if self.memory > self._spec.max_memory:
            self._park(series)

    def resize(self, series: Series) -> None:
        """Count what its forecaster and detector now take. Only a new key is refused for that."""
        size = series.forecaster.nbytes if series.forecaster else 0
        size += series.detector._nbytes if series.detector else 0
        self.memory += size - series.resident
        series.resident = size
        if series.forecaster and series.forecaster.nbytes:
            self.resident_bytes = size

    def bytes_for(self, features: int) -> int:
        if features not in self._sizes:
            # A model refuses a row that would take it past its own limit.
            size = self.template._bytes(min(features, self.template.max_features))
            lags = 8 * max(self._spec.row_lags(), default=0)
            self._sizes[features] = size + lags + _SERIES_BYTES + _NAME_BYTES * features
        return self._sizes[features]

    def most_held(self, features: int) -> int:
        """How many values of each feature a key may keep for late targets."""
        keys = len(self.series) + len(self.candidates)
        share = self._spec.max_memory * _HELD_SHARE / (_HELD_BYTES * max(keys * features, 1))
        return int(min(max(share, _FEWEST_HELD), _MOST_HELD))

    def make_room(self, series: Series, features: int, resident: int = 0) -> Problem | None:
        more = self.bytes_for(features) - series.reserved + resident
        if self.memory + more > self._spec.max_memory:
            self._park_idle(more)
        if self.memory + more > self._spec.max_memory:
            return self.too_large
        self.memory += more
        series.reserved += more - resident
        series.resident += resident
        return None

    def _park_idle(self, needed: int) -> None:
        now = time.monotonic()
        if now - self._searched < min(_SEARCH_SECONDS, IDLE_SECONDS):
            return
        for series in sorted(self.series.values(), key=lambda series: series.last_seen):
            # A tenth to spare saves a search for every new key.
            if self.memory + needed <= 0.9 * self._spec.max_memory:
                return
            if now - series.last_seen < IDLE_SECONDS:
                break
            if series.model is not None:
                self._park(series)
        self._searched = now

    def _park(self, series: Series) -> None:
        self._parking.put(series, series.model._state())
        self.memory -= series.reserved
        series.model, series.reserved = None, 0

    def _wake(self, series: Series) -> Problem | None:
        if series.model is not None:
            return None
        state = self._parking.get(series)
        if not (problem := self.make_room(series, len(state.names))):
            series.model = Estimator._from_state(state)
        return problem

    def model_of(self, series: Series) -> Any:
        """A parked model is read, and stays parked."""
        model = series.model
        return Estimator._from_state(self._parking.get(series)) if model is None else model

    def states_of(self, series: Series) -> Iterator[ModelState]:
        """Of its model, and of its forecaster and detector if it has them."""
        model = series.model
        yield self._parking.get(series) if model is None else model._state()
        if series.forecaster:
            yield series.forecaster.state()
        if detector := series.detector:
            params = {"last_time": series.last_time}
            yield ModelState(DETECTOR, params, detector._names(), *detector._dump())


class _Parking:
    """Models in a temporary file. One that comes back takes its old place if it still fits.

    Other threads read it too, so reading leaves its position alone.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[Series, tuple[int, int, ModelState]] = {}
        self._size = 0

    def put(self, series: Series, state: ModelState) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        offset, size, _ = self._places.get(series, (0, -1, None))
        if size != state.values.nbytes:
            offset, size = self._size, state.values.nbytes
            self._size += size
        self._file.seek(offset)
        self._file.write(state.values.data)
        self._file.flush()
        self._places[series] = offset, size, state._replace(values=np.empty(0))

    def get(self, series: Series) -> ModelState:
        offset, size, state = self._places[series]
        assert self._file
        return state._replace(values=np.frombuffer(os.pread(self._file.fileno(), size, offset)))
