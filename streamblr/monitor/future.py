"""The features to come, from rows like those that a monitor has learned."""

import re
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import numpy as np
from msgspec.structs import replace

from .._types import ABSENT, Array, Json, Name
from ..forecasting.future import averaged, rows_by_step
from ..forecasting.outlook import Leads, Outlook
from ..io.formats.block import Block
from ..io.formats.frames import as_list
from ..io.formats.inference import SchemaInference
from ..io.formats.labels import key_identity
from ..io.formats.names import matches
from ..io.formats.readings import FIRST_FEATURE, OFFSET, SECONDS, ColumnReader, Readings
from ..time.durations import DAY
from ..time.reading import time_text
from .features.names import category, category_of

_MOST_ROWS = 100_000  # for each key
_DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\d:\d\d")


class Future:
    """Rows with times are averaged within each step, and a later row for a time replaces the
    earlier. Rows with none are one to a step, in order. Rows with no key are for every key."""

    def __init__(self, known: SchemaInference, blocks: Iterable[Block] = ()) -> None:
        self._known, self._unread = known, list(blocks)
        self._timed: dict[str | None, dict[float, tuple[Readings, int]]] = {}
        self._in_order: list[tuple[str | None, Readings, int]] = []
        self._times: dict[str | None, Array] = {}
        self.version = 0
        self._kept = WeakSet[Block]()  # blocks to save, since no source will resend them

    def add(self, blocks: list[Block], keeps: bool = False) -> None:
        self._unread += blocks
        self._kept.update(blocks if keeps else ())
        self.version += 1

    def kept_rows(self) -> tuple[Json, ...]:
        """As plain cells. Of those that have been read, only each time's latest."""
        timed = (row for rows in self._timed.values() for row in rows.values())
        places = [(read.block, i) for read, i in [*(row[1:] for row in self._in_order), *timed]]
        places += [(block, i) for block in self._unread for i in range(block.size)]
        cells = {block: _plain_cells(block) for block in self._kept}
        return tuple(
            {name: column[i] for name, column in cells[block].items() if column[i] is not ABSENT}
            for block, i in places
            if block in cells
        )

    def __bool__(self) -> bool:
        return bool(self._unread or self._timed or self._in_order)

    def _catch_up(self) -> None:
        while self._unread:
            readings, self._times = _read(self._unread.pop(0), self._known), {}
            for i in range(readings.size):
                key = readings.keys and readings.keys[i]
                key, seconds = key_identity(key) if key else None, readings.values[SECONDS, i]
                if readings.is_timed and seconds == seconds:
                    self._timed.setdefault(key, {})[seconds] = readings, i
                else:
                    self._in_order.append((key, readings, i))
        for rows in self._timed.values() if not self._times else ():
            for seconds in sorted(rows)[:-_MOST_ROWS]:
                del rows[seconds]

    def features(self, key_text: str | None, outlook: Outlook, leads: Leads) -> list[Any]:
        """Of each step that is shown."""
        if not (names := outlook.series.names):
            raise ValueError("future features are of no use: the monitor has learned with none")
        self._catch_up()
        key, count = key_identity(key_text) if key_text else None, len(leads.shown)
        timed = self._timed.get(key) or self._timed.get(None, {})
        rows = [row[1:] for row in self._in_order if row[0] in (key, None)]
        if timed and not rows and outlook.form.kind != "rows":
            times = self._times.get(key)
            times = self._times[key] = np.array(sorted(timed)) if times is None else times
            first, end = np.searchsorted(times, leads.edges[[0, -1]] + [-DAY, DAY])
            times = times[max(first - 2, 0) : end + 2]
            rows = [timed[seconds] for seconds in times.tolist()]
            on_wall = np.isnan([readings.values[OFFSET, i] for readings, i in rows])
            steps = rows_by_step(leads, outlook.form, times, on_wall)
        elif len(rows := rows + list(timed.values())) < count:
            start = float(leads.edges[leads.shown[len(rows)]])
            raise ValueError(f"the future has no row for {outlook.form.show(start)}")
        else:
            steps = [[step] for step in range(count)]
        for readings, i in rows:
            if problem := readings.problems.get(i):
                raise ValueError(f"a row of the future cannot be read: {problem.reason()}")
        return [averaged([_features(self._known, names, *rows[k]) for k in step]) for step in steps]


def _plain_cells(block: Block) -> dict[str, list[Any]]:
    def plain(cell: Any) -> Any:
        is_plain = cell is ABSENT or type(cell) in (str, bool, int, float)
        return cell if is_plain else time_text(cell)

    columns = {name: block.column(name, lambda _: None) for name in block.names()}
    return {name: list(map(plain, as_list(cells))) for name, cells in columns.items()}


def _read(block: Block, known: SchemaInference) -> Readings:
    """With no target, and with or without times and keys."""
    names, config = block.names(), known.config
    given: Any = config.time or [known.schema.index] * bool(known.schema.index)
    time, key = (
        columns if all(matches(name, names) for name in columns) else ()
        for columns in (given, config.key)
    )
    if given and not time:
        _refuse_other_times(block, known, given)
    inference = SchemaInference(replace(config, time=tuple(time), key=tuple(key)), known.schema)
    inference.infer_schema(block)
    return ColumnReader(inference).read(block)


def _refuse_other_times(block: Block, known: SchemaInference, columns: Any) -> None:
    """Refuse rows whose times are in an unexpected column. Otherwise their times would be ignored,
    and each row assigned to the next step."""
    features = known.schema.features or ()
    for name, cell in block.row(0).items() if block.size else ():
        text = time_text(cell)
        if _DATE.search(text) and not any(matches(feature, [name]) for feature in features):
            wanted = " and ".join(map(repr, columns))
            raise ValueError(f"the future has its times in {name!r}; they must be in {wanted}")


def _features(
    known: SchemaInference, names: list[Name], readings: Readings, row: int
) -> dict[Name, float]:
    """A category that is new to the model counts as none of the known ones."""
    features: dict[Name, float] = {}
    for k, column in enumerate(known.schema.features or ()):
        if column in known.schema.late:  # a forecast goes without it
            continue
        labels, value = readings.labels[k], float(readings.values[FIRST_FEATURE + k, row])
        if text := labels and labels[row]:
            shared = category(column, text)[0]
            spelt = (str(name) for name in names if str(name).startswith(f"{column}="))
            features |= {name: float(category_of(column, name) == shared) for name in spelt}
        elif value != value:
            raise ValueError(f"{column} is missing in a row of the future")
        else:
            features[column] = value
    return features
