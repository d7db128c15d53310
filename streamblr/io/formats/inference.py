"""Working out a schema from the first rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from ..._errors import OptionError, Phrase, UsageError, option
from ..._types import ABSENT
from ...checkpoint.states import Schema
from ...config.monitor import MonitorConfig
from ...config.rules import MOST_SENSORS
from ...signals.units import unit_in_name
from ...time.reading import TimeReader, digits_kind, may_be_days, refuse_unclear_digits, time_text
from ...time.zones import ZoneName, name_of
from .block import HIDDEN, Block, Messages, Table
from .bookkeeping import is_bookkeeping
from .frames import TimeColumn, as_list
from .kinds import holds_readings, is_number, numeric_share
from .names import find, listed, matches, no_such_column, normal, visible
from .numbers import (
    MULTIPLIERS,
    Numbers,
    decimal_mark,
    interpretations,
    looks_faulty,
    looks_missing,
    mark_beside,
    refusal,
)
from .schema import SourceTraits, Spellings, counted
from .time_columns import date_parts

SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 50_000
# Fewer rows than this cannot tell a column of text from numbers with a fault at the start.
SURE_ROWS = 5
# A live feed gets a warning about a name that this many rows have lacked.
_PATIENCE_ROWS = 50
_MOST_NAMES_SEEN = 1000


class SchemaInference:
    """Settles a monitor's schema from the first rows of each source, and keeps what it has to
    tell the user in `notices`.

    `needs_time` is an option that goes by each row's time, and `drifting` are coefficients that
    the model names, which the columns must supply.
    """

    def __init__(
        self,
        config: MonitorConfig,
        schema: Schema,
        needs_time: str | None = None,
        drifting: Sequence[str] = (),
    ) -> None:
        self.config, self.needs_time, self._drifting = config, needs_time, drifting
        self.spellings, self.notices = Spellings(), list[str]()
        self._was_known = schema.features is not None
        self._seen: dict[str, None] = {}
        self._unseen = {*config.targets, *config.key, *config.time, *config.categories}
        self._unseen |= set(schema.features or config.named_features or ()) - set(schema.late)
        self.optional: set[str] = set()  # names that it does without, if the first rows lack them
        self.takes_text = False  # among the features that it chooses itself
        self._rows_seen = 0
        self.begin(SourceTraits())
        self.adopt(schema)

    def adopt(self, schema: Schema) -> None:
        self.schema = schema
        self.numbers = Numbers(self.config.missing, self.config.decimal or schema.decimal)
        self.times = TimeReader(self.config.time_format, schema.date_order, schema.digits)

    def begin(self, source: SourceTraits) -> None:
        """Another file or connection may write its numbers and times in another way."""
        self.source, self.settled, self._times_settled = source, False, False
        self.time_columns = list(self.config.time or source.time)
        self._latest_date = ""

    @property
    def is_settled(self) -> bool:
        return self.settled and self._times_settled and not self._unseen

    @property
    def _may_refuse(self) -> bool:
        """One doubtful row must not stop a live feed that has been running."""
        return self.source.attended and not (self.source.live and self._was_known)

    def lacks_a_column(self) -> bool:
        """Whether a configured column has been in no row since the first run. A column that was
        seen before a restart does not count."""
        return bool(self._unseen and self._seen) and not self._was_known

    def never_seen(self) -> str | None:
        """What to say of a name that no row has had."""
        if self._unseen and self._seen:
            return no_such_column(min(self._unseen), list(self._seen))
        return None

    def infer_schema(self, block: Block) -> None:
        """Look at these rows, unless all is settled."""
        index = self.schema.index
        if not self.time_columns and (found := block.time_column or index):
            if found in block.names():
                self.time_columns, self._times_settled = [found], False
            elif index and not self.source.live and block.size:
                raise lacking_time("a monitor that a frame's index has timed", f", or as {index!r}")
        if self.is_settled:
            return
        is_streamed = self.source.attended and not self.source.is_finished_file
        if is_streamed and not (self.time_columns or self._times_settled):
            self._take_date_parts(block)
        rows = SAMPLE_ROWS
        if isinstance(block, Table) and self.config.named_features is None:
            rows = min(rows, max(_SAMPLE_CELLS // max(len(block.columns), 1), 2 * SURE_ROWS))
        sample = block.part(0, rows)
        self._check_names(sample)
        name = self.spellings.usual.get(self.config.target_name, "")
        if not self.schema.unit and (unit := block.units.get(name) or unit_in_name(name)):
            self.adopt(replace(self.schema, unit=unit))
        if len(sample.problems) < sample.size:
            if not self._times_settled:
                self._settle_times(sample, block)
            if not self.settled:
                self._settle_features(sample)

    def infer_times(self, block: Block) -> None:
        """Settle only how the times are written."""
        if not self._times_settled:
            self._settle_times(block.part(0, SAMPLE_ROWS), block)

    def _take_date_parts(self, block: Block) -> None:
        """Take the time from columns of date parts, unless one is a target, key or feature."""
        config = self.config
        used = [
            *config.targets,
            *config.key,
            *(self.schema.features or config.named_features or ()),
        ]
        if (parts := date_parts(block)) and not any(matches(name, parts) for name in used):
            self.time_columns = list(parts)
            self.notices.append(Phrase("time: {} (choose with {time})", listed(parts)))

    def _ahead(self) -> Iterable[Block]:
        return self.source.look_ahead() if self.source.look_ahead else ()

    def _check_names(self, sample: Block) -> None:
        source, is_table = self.source, isinstance(sample, Table)
        self._note_names(sample)
        if (absent := self.optional & self._unseen).intersection(self.config.time):
            self.config = replace(self.config, time=())
            self.time_columns, self.needs_time = [], None
        self._unseen -= absent
        if self._unseen and not is_table and not source.live:
            for block in self._ahead():
                self._note_names(block)
                if not self._unseen:
                    break
        complete = is_table or source.is_finished_file
        # Once a monitor has rows, a frame without a column is like a row without it.
        if complete and (source.attended or not self._was_known) and (why := self.never_seen()):
            raise UsageError("the state was made with other columns: " * self._was_known + why)
        before, self._rows_seen = self._rows_seen, self._rows_seen + sample.size
        if before < _PATIENCE_ROWS <= self._rows_seen and (why := self.never_seen()):
            self.notices.append(f"so far {why}")

    def _note_names(self, block: Block) -> None:
        if len(self._seen) > _MOST_NAMES_SEEN:
            self._seen.clear()
        count = len(self._seen)
        self._seen |= dict.fromkeys(block.names())
        if len(self._seen) == count:
            return
        seen, usual = list(self._seen), self.spellings.usual
        for name in list(self._unseen):
            found = [name] if name in self._seen else matches(name, seen) or counted(name, block)
            if len(found) > 1 and not self.source.by_topic:
                find(name, seen)  # raises
            if found:
                usual[name] = found[0] if len(found) == 1 else name
            if found or HIDDEN + name in self._seen:
                self._unseen.remove(name)
            if found and re.search(r"\.\d+\.", found[0]) and isinstance(block, Messages):
                self.notices.append(
                    Phrase(
                        "{} is picked by its position in a list; if a field names the list's "
                        "items, give {tag}",
                        repr(name),
                    )
                )

    def _cells(self, block: Block, name: str) -> list[Any]:
        cells = as_list(self.spellings.column(block, name))
        return [cell for i, cell in enumerate(cells) if i not in block.problems]

    def time_cells(self, block: Block) -> Any:
        """Several columns are joined as text. A blank date is that of the row above."""
        columns = [self.spellings.column(block, name) for name in self.time_columns]
        if len(columns) == 1:
            return columns[0]
        joined = []
        for cells in zip(*map(as_list, columns), strict=True):
            date, *rest = map(time_text, cells)
            self._latest_date = date = date or self._latest_date
            is_missing = looks_missing(date) or any(map(looks_missing, rest))
            joined.append("" if is_missing else " ".join([date, *rest]).replace(" 00:00:00 ", " "))
        return joined

    def _time_texts(self, blocks: Iterable[Block]) -> Iterator[str]:
        cells = chain.from_iterable(as_list(self.time_cells(block)) for block in blocks)
        return (text for text in map(time_text, cells) if not looks_missing(text))

    def _settle_times(self, sample: Block, block: Block) -> None:
        source = self.source
        if not self.time_columns:
            if self.needs_time and source.is_finished_file:
                raise lacking_time(self.needs_time)
            if self.needs_time:
                needing = option(self.needs_time)
                self.notices.append(Phrase("no {time}, so {} goes by when rows arrive", needing))
            self._times_settled = True
            return
        if sample.placing and sample.placing.times is not None:
            self.adopt(replace(self.schema, date_order=source.date_order or self.schema.date_order))
            self._times_settled = True
            return
        if isinstance(cells := self.time_cells(sample), TimeColumn):
            self.adopt(replace(self.schema, zone=cells.zone))
        elif isinstance(zone := _zone_of(cells), str):
            self.adopt(replace(self.schema, zone=zone))
        if not (texts := list(self._time_texts([sample]))):
            return
        if not self.times.format:
            if source.attended and not self.schema.digits and not self._was_known:
                refuse_unclear_digits(texts, needed=bool(self.needs_time))
                if may_be_days(texts[0]):
                    self.notices.append(
                        Phrase(
                            "times are read as counts; for a spreadsheet's days, "
                            "give {time_format:excel}"
                        )
                    )
            self.adopt(replace(self.schema, digits=digits_kind(texts, self.schema.digits)))
        if any(map(self.times.needs_order, texts)):
            try:
                order = self.times.find_order(self._time_texts(chain([block], self._ahead())))
            except UsageError:
                if self._may_refuse:
                    raise
                return  # such rows are skipped with the advice, until one settles it
            self.adopt(replace(self.schema, date_order=order))
        self._times_settled = True

    def _settle_features(self, sample: Block) -> None:
        features = self.schema.features
        if features is None and (features := self._choose_features(sample)) is None:
            return
        usual, read = self.spellings.usual, [*features, *filter(None, [self.config.target_name])]
        columns = [usual.get(name, name) for name in read]
        if len(set(columns)) < len(columns):
            raise UsageError(Phrase("a column is named twice among {target} and {features}"))
        cells = {name: self._cells(sample, name) for name in read}
        is_text = (
            dict.fromkeys(features, False) if self.config.is_machine else dict(self.schema.is_text)
        )
        for name in features:
            if name not in is_text and (kind := self._holds_text(name, cells[name])) is not None:
                is_text[name] = kind
        numeric = {name: cells[name] for name in cells if not is_text.get(name)}
        _check_drifting(self._drifting, features, is_text)
        multipliers = [name for name in numeric if _all_have_a_multiplier(cells[name])]
        decimal = self._find_decimal(sample, numeric)
        multipliers = list(dict.fromkeys([*self.schema.multipliers, *multipliers]))
        self.adopt(
            replace(
                self.schema,
                features=features,
                is_text=is_text,
                decimal=decimal,
                multipliers=tuple(multipliers),
            )
        )
        self.settled = self._was_known = True

    def _holds_text(self, name: str, cells: list[Any]) -> bool | None:
        if self._is_category(name):
            return True
        share = numeric_share(cells, self.numbers)
        if share is None or (share < 0.5 and len(cells) < SURE_ROWS):
            return None
        if share < 0.5:
            self.note_text(name)
        return share < 0.5

    def note_text(self, name: str) -> None:
        if not self.takes_text:
            self.notices.append(f"{name!r} holds text, so its values are categories")

    def _is_category(self, name: str) -> bool:
        categories, usual = self.config.categories, self.spellings.usual
        return name in categories or usual.get(name, name) in map(usual.get, categories)

    def is_number(self, cell: Any) -> bool | None:
        return is_number(cell, self.numbers)

    def _choose_features(self, sample: Block) -> tuple[str, ...] | None:
        config, usual = self.config, self.spellings.usual
        if config.named_features is not None:
            names = []
            for name in config.named_features:  # prefer the source's spelling
                spelt = usual.get(name, name)
                names.append(spelt if normal(spelt) == normal(name) else name)
                if name in usual:
                    usual[names[-1]] = spelt
            return tuple(names)
        if config.all:
            return self._choose_sensors(sample)
        targets = as_list(self.spellings.column(sample, config.target_name))
        with_target = [i for i, cell in enumerate(targets) if cell is not ABSENT]
        if not with_target:
            return None
        names = visible(self._seen if config.hold else sample.names())
        if isinstance(sample, Messages) and not config.hold:
            # Where messages differ, only what comes with every target.
            rows = [sample.row(i) for i in with_target]
            names = [name for name in visible(rows[0]) if all(name in row for row in rows)]
        used = [config.target_name, *config.key, *self.time_columns]
        taken = {column for name in used for column in (*matches(name, names), usual.get(name))}
        features = [
            name
            for name in names
            if name not in taken and (self.takes_text or self._is_feature(sample, name))
        ]
        self.notices.append(
            Phrase("features: {} (choose with {features} or {lags})", listed(features, 100))
            if features
            else Phrase("no other numeric column, so the forecasts go by the target's own past")
        )
        return tuple(features)

    def _choose_sensors(self, sample: Block) -> tuple[str, ...] | None:
        names, usual = visible(sample.names()), self.spellings.usual
        used = [*self.config.key, *self.time_columns]
        taken = {column for name in used for column in (*matches(name, names), usual.get(name))}
        sensors = [name for name in names if name not in taken and self._is_sensor(sample, name)]
        if not sensors and self.source.live:
            return None
        if not 0 < len(sensors) <= MOST_SENSORS:
            found = (
                f"finds {len(sensors):,} numeric columns; a machine has from 1 to {MOST_SENSORS}"
            )
            raise OptionError("all", found)
        self.notices.append(Phrase("sensors: {} (choose with {target})", listed(sensors, 100)))
        return tuple(sensors)

    def _is_sensor(self, sample: Block, name: str) -> bool:
        cells = self._cells(sample, name)
        is_numeric = self._is_feature(sample, name) or holds_readings(cells, self.numbers)
        return bool(is_numeric) and not is_bookkeeping(name, cells)

    def _is_feature(self, sample: Block, name: str) -> bool:
        cells = self._cells(sample, name)
        share = numeric_share(cells, self.numbers)
        if share is None and len(cells) < SURE_ROWS:  # a NaN or a fault stands for a number
            share = any(
                isinstance(c, float) or (isinstance(c, str) and looks_faulty(c)) for c in cells
            )
        return self._is_category(name) or (share or 0) >= 0.5

    def _find_decimal(self, sample: Block, numeric: dict[str, list[Any]]) -> str | None:
        delimiter, mark = sample.delimiter, self.schema.decimal
        if delimiter and not self.config.decimal:
            mark = decimal_mark(chain.from_iterable(numeric.values()))
            mark = mark or mark_beside(sample) or self.schema.decimal
        numbers = Numbers(mark=self.config.decimal or mark)
        for name, cells in numeric.items() if self._may_refuse else ():
            if cell := numbers.first_ambiguous(cells, points_too=delimiter == ";"):
                raise refusal(name, cell)
        return mark


def lacking_time(name: str, more: str = "") -> OptionError:
    return OptionError(name, Phrase("needs each row's time; name its column with {time}{}", more))


def _check_drifting(
    names: Iterable[str], features: Sequence[str], is_text: dict[str, bool]
) -> None:
    for name in names:
        if is_text.get(name):
            raise OptionError(
                "drift", f"names {name!r}, which holds categories; name one: {name}=red"
            )
        if name not in features and not any(name.startswith(f"{f}=") for f in features):
            raise OptionError(
                "drift", f"names {name!r}, which is not among the features, {list(features)}"
            )


def _all_have_a_multiplier(cells: list[Any]) -> bool:
    found = False
    for cell in cells:
        values, unit = interpretations(str(cell).strip())
        if unit in MULTIPLIERS:
            found = True
        elif values:
            return False
    return found


def _zone_of(times: Any) -> ZoneName | None:
    """Of datetimes from Python, by the first."""
    zone = getattr(times[0], "tzinfo", None) if len(times) else None
    return zone and name_of(zone)
