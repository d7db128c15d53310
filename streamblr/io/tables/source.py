"""Finished files as a job's source."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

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
from ..formats.names import listed, matches
from ..formats.parser import Parsed
from ..sources.base import Batch, Source, Typed
from ..sources.files import FileSource
from ..sources.rotation import is_begun
from .containers import MOST_FILES
from .long_form import WideRows, find_long_form
from .reader import Files, Search, TableReader
from .resuming import Fingerprints, TableStream
from .rows import Rows
from .sorting import SortedRows, Steps, steps_in

# Rows, each with the time by which it is placed. They can be read any number of times.
Run: TypeAlias = Callable[[], Iterator[tuple[Rows, Array]]]
# Dates that nobody has named are the time only if few steps go against the rest.
_MOST_ODD_STEPS = 0.1


class Purpose(NamedTuple):
    """What a job wants of its files."""

    config: MonitorConfig = MonitorConfig()
    written: Sequence[Path] = ()  # its own files, which are no input
    needs_time: str | None = None  # an option that goes by each row's time
    has_times: bool | None = False  # whether its rows so far had times; None if it has had none


class Plan(NamedTuple):
    """How the rows are to be read."""

    reader: TableReader
    names: list[str]
    units: dict[str, str]
    runs: list[Run]  # a state knows each of them by its content
    remarks: list[str]
    size: int | None = None  # in rows, if they have all been read already
    is_as_stored: bool = False
    is_pivoted: bool = False


def open_finished(config: SourceConfig, position: Position | None, purpose: Purpose) -> Source:
    """One text that is in order streams as it is. Anything else is read as typed rows."""
    with ExitStack() as stack:
        files = stack.enter_context(closing(Files(config, purpose.config.targets, purpose.written)))
        path = files.plain_path
        # A file that a state has begun goes on as it stands, or rows would come twice.
        keeps_order = bool(path and position and is_begun(path, position, config.encoding))
        try:
            plan = Planner(files, purpose, stack).plan(keeps_order)
        except ValueError:
            if not path:
                raise
            # What is wrong with a single text is best told as it is read, after its good rows.
            return FileSource(replace(config, source=str(path)), position, purpose.config.time)
        if not (path or plan.reader.parts):
            raise files.left_out.in_error(f"no row came from {config.source}")
        _tell(plan, files, purpose.config)
        if path and plan.is_as_stored:
            time = purpose.config.time or plan.reader.time
            by_clock = not purpose.config.hold and _has_dates(plan.reader)
            return FileSource(replace(config, source=str(path)), position, time, by_clock)
        return TableSource(config, plan, position, stack.pop_all())


def _has_dates(reader: TableReader) -> bool:
    with suppress(UsageError):  # a state may know the order of day and month, or else it will say
        return reader.has_dates
    return True


def _tell(plan: Plan, files: Files, config: MonitorConfig) -> None:
    reader = plan.reader
    if files.left_out:
        log.info(Phrase("left out: {}", files.left_out.told()))
    if reader.time and not (config.time or reader.has_own_time):
        log.info(Phrase("time: {} (choose with {time})", listed(reader.time)))
    is_streamed = files.plain_path and plan.is_as_stored
    for notice in [*(() if is_streamed else reader.time_notices()), *plan.remarks]:
        log.info(notice)


class Planner:
    """Finds the time, the layout and the order. What it opens joins the `resources`."""

    def __init__(self, files: Files, purpose: Purpose, resources: ExitStack) -> None:
        self._files, self._purpose, self._resources = files, purpose, resources

    def _reader(self, search: Search) -> TableReader:
        return TableReader(self._files, self._purpose.config, search, self._purpose.needs_time)

    def _search(self) -> Search:
        """A plain regression on one file has no use for a time, and should not pay for one."""
        config, _, needs_time, has_times = self._purpose
        if has_times is False and not needs_time:
            return "nowhere"
        goes_by_order = needs_time or config.lags or config.horizon or config.alarms
        return "dates" if has_times or goes_by_order or len(self._files.parts) > 1 else "date parts"

    def plan(self, keeps_order: bool) -> Plan:
        config, search = self._purpose.config, self._search()
        reader = self._reader(search)
        if keeps_order or not reader.parts:
            return self._as_stored(reader)
        lacks_target = not any(matches(name, reader.names()) for name in config.targets)
        if lacks_target and not reader.time and (config.targets or config.all):
            timed = self._reader("dates")  # the other layouts cannot do without a time
            if timed.is_folded or find_long_form(timed):
                reader = timed
        if form := find_long_form(reader):
            wide = WideRows(reader, form)
            told = f"each {form.naming} is read as a column, and lines are counted in that table"
            remarks = [told, *wide.remarks]
            return Plan(
                reader, wide.names, wide.units, [wide.blocks], remarks, len(wide), False, True
            )
        if not reader.time or config.hold:  # with `hold`, late targets are expected
            return self._as_stored(reader)
        if not self._is_a_guess(reader):
            return self._in_order(reader, is_guess=False)
        try:
            return self._in_order(reader, is_guess=True)
        except UsageError as error:
            why = Phrase("{} is not taken for the time: {}", listed(reader.time), error.args[0])
            return self._as_stored(self._reader("nowhere"))._replace(remarks=[why])

    def _is_a_guess(self, reader: TableReader) -> bool:
        """Whether the job could do without these times, which may be any dates."""
        config, _, needs_time, has_times = self._purpose
        is_wanted = config.time or needs_time or has_times
        return not (is_wanted or reader.has_own_time or reader.has_date_parts or reader.is_folded)

    def _as_stored(self, reader: TableReader, is_one_run: bool = False) -> Plan:
        parts = [None] if is_one_run else range(len(reader.parts))
        runs: list[Run] = [partial(_stored_rows, reader, part) for part in parts]
        remarks = ["each time of day is read as a row of the column 'value'"] * reader.is_folded
        units, names = reader.columns.units, reader.names()
        return Plan(reader, names, units, runs, remarks, is_as_stored=not reader.is_folded)

    def _in_order(self, reader: TableReader, is_guess: bool) -> Plan:
        keys = reader.key_columns()
        # Most files are in order whatever their keys, and that is quicker to see.
        counter = steps_in(reader, keys if is_guess else (), until_back=not is_guess)
        if keys and counter.steps.back and len(reader.parts) == 1 and not is_guess:
            counter = steps_in(reader, keys, until_back=True)
        if is_guess:
            _check_steady(counter.steps)
        is_mixed = keys and is_guess and len(reader.parts) > 1  # their keys must take turns
        plan = self._as_stored(reader, is_one_run=True)
        if not (counter.steps.back or counter.parts_overlap or is_mixed):
            return plan
        ordered = self._resources.enter_context(closing(SortedRows(reader, reader.rows(), keys)))
        if is_guess:
            _check_steady(ordered.steps)
        remarks = [*plan.remarks, *ordered.order.remarks()]
        return plan._replace(
            runs=[ordered.blocks], remarks=remarks, size=len(ordered), is_as_stored=False
        )


def _check_steady(steps: Steps) -> None:
    odd = min(steps.forward, steps.back) + steps.still + steps.untimed
    if odd > _MOST_ODD_STEPS * sum(steps):
        raise UsageError(Phrase("it does not advance steadily; see {time} and {key}"))


def _stored_rows(reader: TableReader, part: int | None) -> Iterator[tuple[Rows, Array]]:
    return ((rows, rows.seconds) for rows in reader.rows(part=part))


class TableSource(Source):
    """Gives typed rows. With no `position`, no place is kept."""

    def __init__(
        self, config: SourceConfig, plan: Plan, position: Position | None, resources: ExitStack
    ) -> None:
        self._config, self._plan, self._resources = config, plan, resources
        self.name = config.source + (f" and {len(config.others)} more" if config.others else "")
        self.time = plan.reader.time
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
