"""How a job is to read finished files: by which time, in which layout and in what order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..._errors import Phrase, UsageError
from ..._types import Array
from ...config.monitor import MonitorConfig
from ..formats.names import listed, matches
from .long_form import WideRows, find_long_form
from .reader import Files, Search, TableReader
from .rows import Rows
from .sorting import SortedRows, TimeSteps, steps_in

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
    date_order: str | None = None  # of those times
    keeps_state: bool = False


class ReadingPlan(NamedTuple):
    """How the rows are to be read."""

    reader: TableReader
    names: list[str]
    units: dict[str, str]
    runs: list[Run]  # a state knows each of them by its content
    remarks: list[str]
    size: int | None = None  # in rows, if they have all been read already
    is_as_stored: bool = False
    is_pivoted: bool = False


class Planner:
    """Finds the time, the layout and the order. What it opens joins the `resources`."""

    def __init__(self, files: Files, purpose: Purpose, resources: ExitStack) -> None:
        self._files, self._purpose, self._resources = files, purpose, resources
        self.time = purpose.config.time  # or the columns that it has found, even if it then fails

    def _reader(self, search: Search) -> TableReader:
        purpose = self._purpose
        reader = TableReader(
            self._files, purpose.config, search, purpose.needs_time, purpose.date_order
        )
        self.time = purpose.config.time or reader.time
        return reader

    def _search(self) -> Search:
        """A plain regression on one file has no use for a time, and should not pay for one."""
        purpose, config = self._purpose, self._purpose.config
        if purpose.has_times is False and not purpose.needs_time:
            return "nowhere"
        goes_by_order = purpose.needs_time or config.lags or config.horizon or config.alarms
        return (
            "dates" if purpose.has_times or goes_by_order or self._may_overlap() else "date parts"
        )

    def _may_overlap(self) -> bool:
        return self._purpose.keeps_state or len(self._files.parts) > 1

    def plan(self, keeps_order: bool) -> ReadingPlan:
        config, search = self._purpose.config, self._search()
        reader = self._reader(search)
        if keeps_order or not reader.parts:
            return self._as_stored(reader)
        lacks_target = not any(matches(name, reader.names()) for name in config.targets)
        if lacks_target and not reader.time and (config.targets or config.all):
            timed = self._reader("dates")  # the other layouts cannot do without a time
            if timed.is_folded or find_long_form(timed):
                reader = timed
            self.time = config.time or reader.time
        if form := find_long_form(reader):
            wide = WideRows(reader, form)
            how = (
                "the files are joined by their times"
                if form.is_split
                else f"each {form.naming} is read as a column"
            )
            told = f"{how}, and lines are counted in that table"
            remarks = [told, *wide.remarks]
            return ReadingPlan(
                reader, wide.names, wide.units, [wide.blocks], remarks, len(wide), False, True
            )
        if not reader.time or config.hold:  # with `hold`, late targets are expected
            return self._as_stored(reader)
        if not self._is_a_guess(reader):
            return self._in_order(reader, is_guess=False)
        try:
            plan = self._in_order(reader, is_guess=True)
            if plan.size is None and not (config.horizon or config.alarms or self._may_overlap()):
                return self._as_stored(self._reader("nowhere"))  # lags need only the order
            return plan
        except UsageError as error:
            if self._may_overlap() and not isinstance(error, _Unsteady):
                raise
            self._files.parts = reader.parts
            why = Phrase("{} is not taken for the time: {}", listed(reader.time), error.args[0])
            return self._as_stored(self._reader("nowhere"))._replace(remarks=[why])

    def _is_a_guess(self, reader: TableReader) -> bool:
        """Whether the job could do without these times, which may be any dates."""
        purpose = self._purpose
        is_wanted = purpose.config.time or purpose.needs_time or purpose.has_times
        return not (is_wanted or reader.has_own_time or reader.has_date_parts or reader.is_folded)

    def _as_stored(self, reader: TableReader, is_one_run: bool = False) -> ReadingPlan:
        parts = [None] if is_one_run else range(len(reader.parts))
        runs: list[Run] = [partial(_stored_rows, reader, part) for part in parts]
        remarks = ["each time of day is read as a row of the column 'value'"] * reader.is_folded
        units, names = reader.columns.units, reader.names()
        return ReadingPlan(reader, names, units, runs, remarks, is_as_stored=reader.can_stream)

    def _in_order(self, reader: TableReader, is_guess: bool) -> ReadingPlan:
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


class _Unsteady(UsageError):
    pass


def _check_steady(steps: TimeSteps) -> None:
    odd = min(steps.forward, steps.back) + steps.still + steps.untimed
    if odd > _MOST_ODD_STEPS * sum(steps):
        raise _Unsteady(Phrase("it does not advance steadily; see {time} and {key}"))


def _stored_rows(reader: TableReader, part: int | None) -> Iterator[tuple[Rows, Array]]:
    return ((rows, rows.seconds) for rows in reader.rows(part=part))
