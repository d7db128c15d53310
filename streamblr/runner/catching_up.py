"""Passing over a file's rows that a state has had already, by their times."""

from collections.abc import Collection

import numpy as np

from ..io.formats.block import Block
from ..io.formats.labels import key_identity
from ..io.formats.readings import OFFSET, SECONDS, TARGET, Readings
from ..monitor.engine import Engine
from ..monitor.results import Reach
from ..time.durations import HOUR


class CatchingUp:
    """Each key's rows are passed over until the first that lies beyond its clock. With `keys`, the
    others have caught up already."""

    def __init__(self, engine: Engine, keys: Collection[str | None] | None = None) -> None:
        self._engine = engine
        self.behind = engine.reaches()
        if keys is not None:
            self.behind = {key: self.behind[key] for key in keys if key in self.behind}
        self.latest = max((reach.seconds for reach in self.behind.values()), default=-np.inf)
        self._is_over = not self.behind

    def new_rows(self, block: Block) -> list[int] | None:
        """None if all are new."""
        if self._is_over:
            return None
        readings = self._engine.read(block)
        seconds = readings.values[SECONDS]
        # A count such as elapsed seconds starts again in each file, and so tells nothing.
        if np.isnan(seconds).all() or np.isinf(readings.values[OFFSET]).any() or readings.arrived:
            self._is_over = not readings.is_timed or not np.isnan(seconds).all()
            return None
        places = block.placing.places if block.placing else seconds
        rows = self._new_among(readings, places.tolist())
        self._is_over = not self.behind
        return rows if len(rows) < block.size else None

    def _new_among(self, readings: Readings, places: list[float]) -> list[int]:
        keys = readings.keys or [None] * readings.size
        has_targets = (~np.isnan(readings.values[TARGET])).tolist()
        rows, is_old = [], False
        for row, seconds in enumerate(readings.values[SECONDS].tolist()):
            if (key := keys[row]) is not None or not readings.keys:  # or it goes with the last row
                identity = key and key_identity(key)
                reach = self.behind.get(identity)
                is_old = reach is not None and self._is_old(
                    identity, reach, seconds, places[row], has_targets[row]
                )
            if not is_old:
                rows.append(row)
        return rows

    def _is_old(
        self, key: str | None, reach: Reach, seconds: float, place: float, has_target: bool
    ) -> bool:
        if seconds in reach.suspects:
            reach.suspects.remove(seconds)
        elif place == reach.seconds and reach.ties:
            self.behind[key] = reach = reach._replace(
                ties=reach.ties - (has_target and 0 <= place - seconds < HOUR)
            )
        elif place >= reach.seconds:
            if has_target and not any(time > seconds for time in reach.suspects):
                del self.behind[key]
            return False
        if not (reach.ties or reach.suspects):
            del self.behind[key]
        return True
