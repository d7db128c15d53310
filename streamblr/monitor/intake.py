"""Rows on their way into a monitor: from Python or a source to typed readings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._errors import Phrase, UsageError
from .._types import INTERCEPT
from ..checkpoint.model import TABULAR
from ..checkpoint.states import Schema
from ..config.monitor import MonitorConfig
from ..config.rules import MOST_SENSORS
from ..io.formats._cells import RowReader
from ..io.formats.block import BLOCK_ROWS, Block, Messages
from ..io.formats.frames import read_frame, with_index
from ..io.formats.inference import SchemaInference, lacking_time
from ..io.formats.json_rows import flatten
from ..io.formats.labels import category_identity, key_identity
from ..io.formats.late_columns import take_up_late_columns
from ..io.formats.names import matches
from ..io.formats.readings import SECONDS, TARGET, ColumnReader, Readings
from ..io.formats.schema import SourceTraits
from ..regression.estimator import Estimator
from ..time.ordering import Stamps, is_random_or_reversed
from ..time.stamps import NUMBERS
from ._loop import FeatureBuilder
from .features.names import derived_names
from .fleet import Fleet
from .shared import Shared

# Once models take this share of `max_memory`, the rest of the file is scanned to see if it fits.
_WORRYING_SHARE = 1 / 50


class Intake:
    """Settles the schema, checks it against the model, and types each block's cells."""

    def __init__(
        self, config: MonitorConfig, schema: Schema, template: Estimator, learns: bool
    ) -> None:
        self._config, self._template, self._derived = config, template, derived_names(config)
        drift, built_in = getattr(template, "drift", None), [INTERCEPT, *self._derived]
        drifting = [str(n) for n in drift if n not in built_in] if isinstance(drift, dict) else []
        self.inference = SchemaInference(config, schema, config.needing_time(template), drifting)
        self.inference.takes_text = template._kind == TABULAR
        if not learns:  # scoring can do without times: `hold` and `dedupe` are then skipped
            needs_time = replace(config, hold=None, dedupe=None).needing_time(template)
            self.inference.optional = {config.target_name, *(() if needs_time else config.time)}
        self._learns = learns
        self._reader = ColumnReader(self.inference)
        self.notices = self.inference.notices
        self.stops = False  # at a limit, instead of skipping the row
        self._features: tuple[str, ...] | None = None  # that the builder was made for
        self._looked_ahead = False
        self._check_names(schema.features or config.named_features or ())

    @property
    def schema(self) -> Schema:
        return self.inference.schema

    def take_notices(self) -> list[str]:
        notices, self.notices[:] = self.notices[:], ()
        return notices

    def of_row(self, row: Mapping[str, Any]) -> Block:
        cells = _cells(row)
        return Messages([cells]) if type(cells) is dict else Messages.of([cells])

    def for_single_rows(self) -> RowReader | None:
        """A reader for the fast path of `step`, or None if a row needs more than its own cells."""
        config, source = self._config, self.inference.source
        if config.hold or source != SourceTraits():
            return None
        return self._reader.for_single_rows() if config.time or not self.schema.index else None

    def of_frame(self, frame: Any) -> tuple[Any, Block]:
        """The frame in narwhals' wrapping, and as a block. An index of dates is one more column,
        which gives the times unless the config names others."""
        frame, index = with_index(frame, self._config.time, self.schema.index)
        like, table = read_frame(frame)
        table.time_column = index
        return like, table

    def of_future(self, future: Any) -> Block:
        return (
            self.of_frame(future)[1]
            if hasattr(future, "columns")
            else Messages.of(list(map(_cells, future)))
        )

    def study_python(self, block: Block, is_first: bool) -> None:
        """Rows from Python have no time of arrival. If options go by the time, and the first rows
        had it in their index, later rows must give it too."""
        config, inference, known = self._config, self.inference, self.schema
        needing = inference.needs_time or (
            "alarms" if config.alarms else config.horizon and "horizon"
        )
        if not config.time:
            if not (is_first or known.index or inference.needs_time) and needing:
                block.time_column = None  # they have counted rows so far
            inference.time_columns = []
            if inference.needs_time and not (block.time_column or known.index):
                raise lacking_time(inference.needs_time, ", or index a frame by it")
        self.study(block)
        if needing and block.time_column and not (config.time or known.index):
            inference.adopt(replace(self.schema, index=block.time_column))

    def sources_in(self, frame: Any) -> dict[str, Any]:
        """The frame's columns of the time and of the key, where one column gives that."""
        names = {str(name): name for name in frame.columns}
        usual, found = self.inference.spellings.usual, {}
        for field, columns in ("time", self.inference.time_columns), ("key", self._config.key):
            if len(columns) == 1 and (
                name := matches(usual.get(columns[0], columns[0]), list(names))
            ):
                found[field] = frame.get_column(names[name[0]])
        return found

    def study(self, block: Block, new_source: SourceTraits | None = None) -> None:
        if new_source:
            self.inference.begin(new_source)
            self.stops = new_source.attended and not new_source.live
        known = self.schema.features
        self.inference.infer_schema(block)
        if self._learns and self._config.named_features is None:
            take_up_late_columns(self.inference, block, self._room_for_features())
        if self.schema.features is not known:
            self._check_names(self.schema.features or ())

    def _room_for_features(self) -> int:
        if self._config.is_machine:
            return MOST_SENSORS
        return int(self._template.max_features) - len(self._derived)

    def peek(self, block: Block) -> Readings:
        return ColumnReader(self.inference).read(block)

    def refuse_shuffled(self, block: Block) -> None:
        """Forecasts and alarms leave out late rows, so they would go by a few chance ones."""
        config = self._config
        if not (config.horizon or config.alarms) or config.hold:
            return
        readings = self.peek(block.part(0, BLOCK_ROWS))
        seconds = np.where(np.isnan(readings.values[TARGET]), np.nan, readings.values[SECONDS])
        numbers: dict[str | None, int] = {}
        keys = [numbers.setdefault(k, len(numbers)) for k in readings.keys or [None] * len(seconds)]
        if is_random_or_reversed(Stamps(seconds, np.array(keys), NUMBERS)):
            advice = "sort the frame by its time, and tell its series apart with {key}"
            raise UsageError(Phrase("the rows are not in time order; " + advice))

    def read(self, block: Block, shared: Shared, fleet: Fleet) -> Readings:
        """Also sets the shared builder up for them."""
        readings, features = self._reader.read(block), self.inference.schema.features
        shared.use(self.schema)
        if features is not self._features:
            shared.builder = FeatureBuilder(
                self._config, features or (), self.schema.late, shared.delay, shared.takes_raw_rows
            )
            self._features = features
        if self._config.hold:
            shared.builder.share_memory(len(fleet.states) + len(fleet.candidates))
        if self.stops and not self._looked_ahead and readings.keys and any(readings.labels):
            memory = max(fleet.memory, len(set(readings.keys)) * fleet.new_key_bytes)
            if memory >= _WORRYING_SHARE * self._config.max_memory:
                self._looked_ahead = True
                self._check_memory(shared, fleet)
        return readings

    def _check_names(self, features: Iterable[str]) -> None:
        template, features = self._template, set(features)
        taken = [*self._derived, *[INTERCEPT] * getattr(template, "intercept", True)]
        if not self._config.is_machine and (clash := features.intersection(taken)):
            fault = f"the column {min(clash)!r} has a name that streamblr uses itself"
            raise UsageError(
                Phrase("{}; rename it, or choose other columns with {features}", fault)
            )
        if (count := len(features) + len(self._derived)) > template.max_features:
            fault = f"there are {count:,} features, and the model's max_features is "
            fault += f"{template.max_features:,}"
            raise UsageError(Phrase("{}; choose fewer with {features}", fault))

    def _check_memory(self, shared: Shared, fleet: Fleet) -> None:
        """Scan the file, and fail now if its keys and categories will not fit in memory. Otherwise
        the run could take an hour to reach the limit."""
        config, schema, look_ahead = self._config, self.schema, self.inference.source.look_ahead
        inference, categories = SchemaInference(config, schema), Counter[str]()
        reader, text_columns = ColumnReader(inference), sum(schema.is_text.values())
        numeric = len(schema.features or ()) - text_columns + len(self._derived)
        other_bytes = fleet.new_key_bytes - shared.model_bytes(0)
        seen: list[set[tuple[str, str]]] = [set() for _ in schema.features or ()]
        for block in look_ahead() if look_ahead else ():
            inference.infer_schema(block)
            readings = reader.read(block)
            has_target = (~np.isnan(readings.values[TARGET])).tolist()
            for known, labels in zip(seen, readings.labels, strict=True):
                pairs = compress(zip(readings.keys or (), labels or (), strict=False), has_target)
                new = {
                    (key_identity(k), category_identity(c)) for k, c in set(pairs) if k and c
                } - known
                categories.update(key for key, _ in new)
                known |= new
            if len(categories) > config.max_keys:
                return  # that limit comes first, at its own row
            most = (config.max_categories + 1) * text_columns
            counts = (min(count, most) for count in categories.values())
            sizes = (other_bytes + shared.model_bytes(numeric + count) for count in counts)
            if sum(sizes) > config.max_memory:
                raise ValueError(fleet.too_large.reason())


def _cells(row: Mapping[str, Any]) -> Any:
    if not hasattr(row, "items"):
        raise TypeError(f"a row maps column names to values; got {type(row).__name__}")
    return flatten({name if type(name) is str else str(name): cell for name, cell in row.items()})
