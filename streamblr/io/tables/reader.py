"""Finished files as one table: which parts it has, which columns give its time, and its rows."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..._errors import Phrase
from ...config.job import SourceConfig
from ...config.monitor import MonitorConfig
from ...signals.units import unit_in_name
from ...time.zones import ZoneName
from ..formats.block import Block, Messages, Table
from ..formats.bookkeeping import counts_rows
from ..formats.frames import as_list
from ..formats.header import NoHeader
from ..formats.names import listed, matches, normal, visible
from ..formats.schema import counted
from ..formats.time_columns import date_parts, find_time
from .cells import CellReader, FileColumns
from .containers import File, LeftOut, OpenArchives, open_files
from .documents import series_of
from .layouts import times_of_day, unfolded
from .order import Census, Conflict
from .parquet import ParquetPart
from .parts import Part, TextPart
from .rows import Rows
from .times import PartTimes
from .workbooks import sheets_of

# How hard to look for a time that the user has not named.
Search = Literal["nowhere", "date parts", "dates", "any"]
_MOST_BLOCK_CELLS = 2_000_000


class Files:
    """The parts of all the files that a config names. They stay open until `close`."""

    def __init__(
        self, config: SourceConfig, targets: Sequence[str], written: Collection[Path] = ()
    ) -> None:
        self.left_out, self._archives = LeftOut(), OpenArchives()
        self._config, self._anchors = config, [*targets, ""]
        self.parts: list[Part] = []
        try:
            files = open_files(
                [config.source, *config.others], written, self.left_out, self._archives
            )
            for file in files:
                self.parts += self._parts_of(file, is_alone=len(files) == 1)
        except BaseException:
            self.close()
            raise

    def _parts_of(self, file: File, is_alone: bool) -> list[Part]:
        if file.is_workbook:
            return sheets_of(file, self._config, self._anchors, self.left_out)
        if file.head.startswith(b"PAR1"):
            return [ParquetPart(file, self.left_out)]
        if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)", file.head):
            if is_alone:
                raise ValueError(f"{file.name} is XML or HTML, which is not read; export it as CSV")
            self.left_out.add(file.name, "XML or HTML")
            return []
        if series := self._config.format in (None, "json") and series_of(
            file, self._config, self.left_out
        ):
            return series
        former = next((part for part in reversed(self.parts) if isinstance(part, TextPart)), None)
        return [TextPart(file, self._config, self._anchors, former)]

    @property
    def plain_path(self) -> Path | None:
        """If they are one text on disk, which can be streamed as it is."""
        part = self.parts[0] if len(self.parts) == 1 else None
        return part.file.path if isinstance(part, TextPart) and not part.file.partition else None

    def close(self) -> None:
        self._archives.close()


class _Source(NamedTuple):
    """A part that is read, and how."""

    part: Part
    sample: Block
    times: PartTimes | None
    cells: CellReader
    clock: dict[str, float]  # columns that each hold a time of day, with its seconds


class TableReader:
    """Reads the parts that have what is wanted, and names the others.

    `needs_time` is an option that goes by each row's time. `date_order` is of earlier files.
    """

    def __init__(
        self,
        files: Files,
        config: MonitorConfig,
        search: Search,
        needs_time: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.config, self.left_out = config, files.left_out
        self.columns, self._known_order = FileColumns(config), date_order
        self.notices: list[str] = []
        self.progress = 0.0  # of the latest reading
        self.headings: dict[int, int] = {}  # by part, its lines so far that were no rows
        samples = self._with_targets(self._samples(files.parts))
        self.time, timed = self._find_times(samples, search)
        self._sources: list[_Source] = []
        for part, sample in samples.items():
            if self.time and part not in timed:
                self.left_out.add(part.name, "it has no time")
                continue
            times = None
            if self.time:
                guesses = search == "any" or not config.time
                times = PartTimes(part, timed[part], config, needs_time, guesses, self._date_orders)
            clock = times_of_day(sample, timed.get(part, ()), config)
            self.columns.names_of(sample)
            self._sources.append(
                _Source(part, sample, times, CellReader(self.columns, sample), clock)
            )
        self.parts = [source.part for source in self._sources]

    def _other_times(self) -> list[PartTimes]:
        return [source.times for source in self._sources if source.times]

    def _date_orders(self) -> Iterator[str]:
        """Those of the parts that show whether days or months come first, and then the known."""
        yield from filter(None, (times.shown_date_order() for times in self._other_times()))
        yield from filter(None, [self._known_order])

    @property
    def date_order(self) -> str | None:
        return next(self._date_orders(), None)

    @cached_property
    def _zone_for_wall_times(self) -> ZoneName | None:
        """If only some parts give their times a zone."""
        if len(self.parts) < 2:
            return None
        kinds = {times.form().kind: times.name for times in self._other_times()}
        if not kinds.keys() >= {"wall", "zoned"}:
            return None
        if self.config.tz is None:
            fault = (
                f"the times of {kinds['zoned']} have a zone, and those of {kinds['wall']} have none"
            )
            raise Conflict(Phrase("{}; give their zone with {tz}", fault))
        return self.config.tz

    def _samples(self, parts: list[Part]) -> dict[Part, Block]:
        samples = {}
        for part in parts:
            try:
                if part.sample:
                    samples[part] = part.sample
                else:
                    self.left_out.add(part.name, "it has no rows")
            except NoHeader:
                if len(parts) == 1:
                    raise
                self.left_out.add(part.name, "it has no table")
        return samples

    def _with_targets(self, samples: dict[Part, Block]) -> dict[Part, Block]:
        """If any part has a target, those with no column that is wanted are other tables."""
        config = self.config
        having = {p: s for p, s in samples.items() if any(_has(s, name) for name in config.targets)}
        features = config.features or ()
        elsewhere = [name for name in features if not any(_has(s, name) for s in having.values())]
        if not having:
            return samples
        kept = {}
        for part, sample in samples.items():
            may_have_it_later = isinstance(part, TextPart) and isinstance(sample, Messages)
            has_feature = any(
                _has(sample, name) for name in (features if config.hold else elsewhere)
            )
            if (
                part in having
                or has_feature
                or may_have_it_later
                or self._has_in_other_unit(sample, having)
            ):
                kept[part] = sample
            else:
                self.left_out.add(part.name, f"it has no {listed(config.targets)}")
        return kept

    def _has_in_other_unit(self, sample: Block, having: dict[Part, Block]) -> bool:
        columns = FileColumns(self.config)
        columns.names_of(next(iter(having.values())))
        names = list(columns.names_of(sample).values())
        return any(matches(name, names) for name in self.config.targets)

    def _find_times(
        self, samples: dict[Part, Block], search: Search
    ) -> tuple[tuple[str, ...], dict[Part, tuple[str, ...]]]:
        """The table's names for its time, and the names that each part has for it."""
        time = self.config.time
        if not time:
            by_size = sorted(samples, key=lambda part: -samples[part].size)
            found = (self._search(samples[part], search) for part in by_size)
            time = next(filter(None, found), ())
        timed = {
            part: time for part, s in samples.items() if time and all(_has(s, n) for n in time)
        }
        for part in (part for part in samples if timed and part not in timed):
            if names := find_time(samples[part]):
                timed[part] = names
                self.notices.append(f"{part.name} has its time in {listed(names)}")
        return (time if timed else ()), timed

    def _search(self, sample: Block, search: Search) -> tuple[str, ...]:
        if sample.time_column:
            return (sample.time_column,)
        if search == "nowhere":
            return ()
        config = self.config
        used = [*config.targets, *config.key, *(config.named_features or ())]
        if search == "date parts":
            found = date_parts(sample)
        else:
            found = find_time(sample, counters=search == "any")
        return () if any(matches(name, found) for name in used) else found

    def names(self) -> list[str]:
        """Of the columns that any part starts with."""
        return list({name: None for names in self.names_by_part() for name in names})

    def names_by_part(self) -> list[list[str]]:
        return list(map(self._unfolded_names, self._sources))

    def _unfolded_names(self, source: _Source) -> list[str]:
        names = self.columns.names_of(source.sample)
        skipped = {*source.clock, *(source.times.columns if source.times else ())}
        kept = [names[name] for name in visible(names) if name not in skipped]
        return [*kept, "value"] if source.clock else kept

    @property
    def is_folded(self) -> bool:
        """Whether it has a column for each time of day."""
        return any(source.clock for source in self._sources)

    @property
    def can_stream(self) -> bool:
        """Whether a monitor would make the same of the parts' own cells."""
        return not (self.is_folded or any(times.is_guessed for times in self._other_times()))

    @property
    def has_own_time(self) -> bool:
        """Whether its format gives its time."""
        return any(source.sample.time_column for source in self._sources)

    @cached_property
    def has_dates(self) -> bool:
        """As opposed to no times, or a count such as elapsed seconds."""
        return any(times.form().has_dates for times in self._other_times()[:1])

    @property
    def has_date_parts(self) -> bool:
        return bool(self.time) and self.time == date_parts(self._sources[0].sample)

    def time_places(self) -> dict[str, int]:
        """Each of the time's names, and its place among the first part's columns."""
        source = self._sources[0]
        names = source.sample.names()
        places = [names.index(column) for column in source.times.columns] if source.times else []
        return dict(zip(self.time, [*places, *[0] * len(self.time)], strict=False))

    def _incidental(self) -> set[str]:
        """Columns in which two copies of a row may differ: those that number an export's rows, and
        those that only the wider exports have."""
        config = self.config
        named = [*config.targets, *config.key, *(config.named_features or ())]
        found = set()
        for source in self._sources[:2]:
            for name, known in self.columns.names_of(source.sample).items():
                cells = as_list(source.sample.column(name, lambda _: None))
                if counts_rows(cells) and not any(matches(wanted, [name]) for wanted in named):
                    found.add(known)
        sets = sorted({frozenset(self._unfolded_names(s)) for s in self._sources}, key=len)
        are_tables = all(isinstance(source.sample, Table) for source in self._sources)
        if sets and are_tables and all(a <= b for a, b in pairwise(sets)):
            found |= sets[-1] - sets[0]
        return found

    def new_census(self) -> Census:
        widths = [len(source.sample.names()) for source in self._sources]
        return Census([part.name for part in self.parts], widths, self._incidental())

    def time_notices(self) -> list[str]:
        told = (notice for times in self._other_times() for notice in times.notices)
        return list(dict.fromkeys([*self.notices, *told]))

    def rows(self, only: Collection[str] | None = None, part: int | None = None) -> Iterator[Rows]:
        """In the files' order. With `only`, the other columns are not read."""
        for number in range(len(self._sources)) if part is None else [part]:
            source = self._sources[number]
            headings = 0
            for parsed in source.part.parsed():
                headings += len(parsed.headings)
                self.headings[number] = max(headings, self.headings.get(number, 0))
                self.progress = (number + source.part.progress) / len(self._sources)
                block = parsed.block
                step = max(_MOST_BLOCK_CELLS // max(len(block.names()), 1), 1)
                for start in range(0, block.size, step):
                    lines = parsed.lines[start : start + step]
                    yield self._typed(block.part(start, start + step), lines, number, only)

    def _typed(
        self, block: Block, lines: Sequence[int], number: int, only: Collection[str] | None
    ) -> Rows:
        source = self._sources[number]
        if source.times:
            times, found = source.times.read(block, self._zone_for_wall_times)
        else:
            times, found = np.full((3, block.size), np.nan), block.problems
        problems = np.full(block.size, None, object)
        for row, problem in found.items():
            problems[row] = problem
        columns = {}
        for name, known in self.columns.names_of(block).items():
            is_time = source.times and name in source.times.columns
            if not is_time and (only is None or known in only or name in source.clock):
                unit = block.units.get(name) or unit_in_name(name)
                columns[known] = source.cells.read(known, block.column(name, lambda _: None), unit)
        numbers = (
            np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)
        )
        parts = np.full(block.size, number, np.int32)
        rows = Rows(times, columns, parts, numbers, problems, _is_ragged(block))
        rows = unfolded(rows, source.clock) if source.clock else rows
        if (origin := self.origin_key) and (only is None or origin in only):
            rows.columns[origin] = np.full(len(rows), self.origins[number], object)
        return rows

    @cached_property
    def origins(self) -> list[str]:
        """The shortest names that tell the parts apart."""
        stems = [part.stem for part in self.parts]
        return stems if len(set(stems)) == len(stems) else [part.name for part in self.parts]

    @cached_property
    def origin_key(self) -> str | None:
        """A key that is no column, and stands for each row's file or sheet."""
        keys = (name for name in self.config.key if normal(name) in ("file", "sheet"))
        return next((name for name in keys if not matches(name, self.names())), None)

    def key_columns(self) -> list[str]:
        """Those that the config names, as far as the table has them."""
        names = [*self.names(), *filter(None, [self.origin_key])]
        return [found[0] for name in self.config.key if (found := matches(name, names))]

    def place(self, part: int, line: int) -> str:
        """Where a user finds a row."""
        found = self.parts[part]
        return f"{found.counts} {line}" + (f" of {found.name}" if len(self.parts) > 1 else "")


def _has(sample: Block, name: str) -> bool:
    return bool(matches(name, sample.names()) or counted(name, sample))


def _is_ragged(block: Block) -> bool:
    """Messages that all have the same plain names are as good as a table."""
    if not isinstance(block, Messages):
        return False
    names = block.names()
    return len(visible(names)) < len(names) or any(len(row) < len(names) for row in block.rows)
