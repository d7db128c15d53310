"""Finished files as a job's source."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase, UsageError
from ..._log import log
from ..._text import counted
from ..._types import ABSENT, Array
from ...checkpoint.position import Position
from ...config.job import SourceConfig
from ...config.monitor import MonitorConfig
from ..formats.block import Block, Messages, Placing, Table
from ..formats.frames import as_list
from ..formats.names import listed
from ..formats.parser import Parsed
from ..sources.base import Batch, Source, Typed
from ..sources.files import FileSource
from ..sources.rotation import is_begun
from .containers import MOST_FILES
from .planning import Planner, Purpose, ReadingPlan, Run
from .reader import Files, TableReader
from .resuming import Fingerprints, TableStream
from .rows import Rows


def open_finished(config: SourceConfig, position: Position | None, purpose: Purpose) -> Source:
    """One text that is in order streams as it is. Anything else is read as typed rows."""
    with ExitStack() as stack:
        files = stack.enter_context(closing(Files(config, purpose.config.targets, purpose.written)))
        path = files.plain_path
        # A file that a state has begun goes on as it stands, or rows would come twice.
        keeps_order = bool(path and position and is_begun(path, position, config.encoding))
        planner = Planner(files, purpose, stack)
        try:
            plan = planner.plan(keeps_order)
        except ValueError:
            if not path:
                raise
            # What is wrong with a single text is best told as it is read, after its good rows.
            return FileSource(replace(config, source=str(path)), position, planner.time)
        if not (path or plan.reader.parts):
            raise files.left_out.in_error(f"no row came from {config.source}")
        _tell(plan, files, purpose.config)
        if path and plan.is_as_stored:
            by_clock = not purpose.config.hold and _has_dates(plan.reader)
            return FileSource(replace(config, source=str(path)), position, planner.time, by_clock)
        return TableSource(config, plan, position, stack.pop_all())


def _has_dates(reader: TableReader) -> bool:
    with suppress(UsageError):  # a state may know the order of day and month, or else it will say
        return reader.has_dates
    return True


def _tell(plan: ReadingPlan, files: Files, config: MonitorConfig) -> None:
    reader = plan.reader
    if files.left_out:
        log.info(Phrase("left out: {}", files.left_out.told()))
    if reader.time and not (config.time or reader.has_own_time):
        log.info(Phrase("time: {} (choose with {time})", listed(reader.time)))
    is_streamed = files.plain_path and plan.is_as_stored
    for notice in [*(() if is_streamed else reader.time_notices()), *plan.remarks]:
        log.info(notice)


class TableSource(Source):
    """Gives typed rows. With no `position`, no place is kept."""

    def __init__(
        self,
        config: SourceConfig,
        plan: ReadingPlan,
        position: Position | None,
        resources: ExitStack,
    ) -> None:
        self._config, self._plan, self._resources = config, plan, resources
        self.name = config.source + (f" and {len(config.others)} more" if config.others else "")
        self.time, self.date_order = plan.reader.time, plan.reader.date_order
        self._keeps_place = position is not None
        self._known = Fingerprints(position.tables if position else ())
        self._streams: list[TableStream] = []
        self._rows = self._known_rows = self._headings = 0
        self._is_first_reading = True

    def read(self) -> Generator[Batch | None, None, None]:
        for run in self._plan.runs:
            former = self._known.claim(rows for rows, _ in run()) if self._known else None
            stream = TableStream(former)
            stream.may_repeat = True
            stream.goes_on = former is not None and len(self._plan.runs) == 1
            self._streams.append(stream)
            yield from self._read_run(run, stream, former.handled[0] if former else 0)
        if self._is_first_reading:
            self._tell_at_end()

    def _read_run(self, run: Run, stream: TableStream, known: int) -> Iterator[Typed]:
        start = 0
        self._known_rows += known
        for rows, places in run():
            if self._keeps_place:
                stream.offer(rows)
            end = start + len(rows)
            self._rows += len(rows)
            headings = sum(self._plan.reader.headings.values()) - self._headings
            self._headings += headings
            if end > known:
                first = max(known - start, 0)
                block = self._block(rows, places).part(first, len(rows))
                numbers = range(start + first + 1, end + 1)
                above = [] if known else [numbers[0]] * headings
                yield Typed(stream, Parsed(block, numbers, end, above, None))
            start = end

    def _tell_at_end(self) -> None:
        if self._known_rows:
            log.info(f"resumed after {counted(self._known_rows, 'row')} of {self.name}")

    def _block(self, rows: Rows, places: Array) -> Block:
        plan, reader = self._plan, self._plan.reader
        names = dict.fromkeys([*plan.names, *rows.columns])
        columns = {name: _cells(rows.column(name)) for name in names}
        columns = _with_time(columns, reader.time_places(), rows.seconds)
        block = _messages(columns) if rows.are_messages else Table(columns, len(rows))
        block.problems = {row: rows.problems[row] for row in np.flatnonzero(rows.problems).tolist()}
        block.units = plan.units
        origins = np.column_stack([rows.parts, rows.lines])
        describe = _wide_line if plan.is_pivoted else reader.place
        block.placing = Placing(rows.times if reader.time else None, places, origins, describe)
        return block

    def position(self, others: Position) -> Position:
        """With times, a state's clocks know all that came before, so only these rows matter."""
        now = tuple(stream.fingerprint for stream in self._streams if stream.fingerprint)
        if now and self._plan.reader.has_dates and len(self._plan.runs) == 1:
            return replace(others, tables=now, files=())
        return replace(others, tables=(*self._known.unclaimed(), *now)[-MOST_FILES:])

    def again(self) -> Source:
        source = TableSource(self._config, self._plan, None, ExitStack())
        source._is_first_reading = False
        return source

    def progress(self) -> float | None:
        size = self._plan.size
        return self._plan.reader.progress if size is None else self._rows / max(size, 1)

    def close(self) -> None:
        self._resources.close()


def _wide_line(_: int, line: int) -> str:
    return f"line {line}"


def _cells(column: Any) -> Any:
    return column.tolist() if column.dtype == object else column


def _with_time(columns: dict[str, Any], places: dict[str, int], seconds: Array) -> dict[str, Any]:
    """The time's columns go back to their places, since a user may name a column by its number."""
    pairs = list(columns.items())
    for name, place in sorted(places.items(), key=lambda pair: pair[1]):
        pairs.insert(place, (name, seconds))
    return dict(pairs)


def _messages(columns: dict[str, Any]) -> Messages:
    rows = zip(*map(as_list, columns.values()), strict=True)
    pairs = (zip(columns, row, strict=True) for row in rows)
    return Messages([{name: cell for name, cell in row if cell is not ABSENT} for row in pairs])
