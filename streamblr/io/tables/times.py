"""A part's times. Each part may write them in its own way."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from ..._errors import UsageError
from ..._types import Array
from ...checkpoint.states import Schema
from ...config.monitor import MonitorConfig
from ...time.stamps import ROWS, TimeForm, form_of
from ...time.zones import ZoneName, from_wall_clock
from ..formats.block import Block, Problem
from ..formats.inference import SchemaInference
from ..formats.names import find
from ..formats.readings import FIRST_FEATURE, SECONDS, ColumnReader
from ..formats.schema import SourceTraits, counted
from ..formats.time_columns import are_serial_days
from .parts import Part


class PartTimes:
    """Reads them as a monitor does. If the part does not show whether its days or its months come
    first, the `other_orders` settle that. With `guesses`, what may be a spreadsheet's days are."""

    def __init__(
        self,
        part: Part,
        names: Sequence[str],
        config: MonitorConfig,
        needs_time: str | None,
        guesses: bool,
        other_orders: Callable[[], Iterator[str]],
    ) -> None:
        self._part, self._needs_time, self._other_orders = part, needs_time, other_orders
        self.name = part.name
        assert part.sample
        self._sample = sample = part.sample
        self.columns = [find(name, sample.names()) or counted(name, sample)[0] for name in names]
        time_format = config.time_format
        self.is_guessed = guesses and not time_format and are_serial_days(sample, self.columns)
        if self.is_guessed:
            time_format = "excel"
        self._config = replace(
            MonitorConfig(all=True), features=(), time=tuple(names), time_format=time_format
        )
        self.notices: list[str] = []

    def _settled(self, date_order: str | None) -> SchemaInference:
        schema = Schema(date_order=date_order)
        inference = SchemaInference(self._config, schema, self._needs_time)
        inference.begin(SourceTraits(attended=True, look_ahead=self._part.blocks))
        inference.infer_times(self._sample)
        return inference

    @cached_property
    def _alone(self) -> SchemaInference | UsageError:
        try:
            return self._settled(None)
        except UsageError as error:
            return error

    @cached_property
    def _reader(self) -> ColumnReader:
        inference = self._alone
        if isinstance(inference, UsageError):
            if not (order := next(self._other_orders(), None)):
                raise inference
            inference = self._settled(order)
        self.notices += inference.notices
        return ColumnReader(inference)

    def shown_date_order(self) -> str | None:
        return None if isinstance(self._alone, UsageError) else self._alone.schema.date_order

    def form(self) -> TimeForm:
        seconds, offsets, _ = self.read(self._sample)[0]
        timed = np.flatnonzero(~np.isnan(seconds))
        return form_of(seconds[timed[0]], offsets[timed[0]]) if len(timed) else ROWS

    def read(self, block: Block, zone: ZoneName | None = None) -> tuple[Array, dict[int, Problem]]:
        """With the block's problems, and those of its times. Times with no zone get this one."""
        self._reader.inference.infer_times(block)
        readings = self._reader.read_times(block)
        times = readings.values[SECONDS:FIRST_FEATURE]
        if zone is not None:
            seconds, offsets, _ = times
            instant = -np.inf
            for row in np.flatnonzero(np.isnan(offsets) & ~np.isnan(seconds)).tolist():
                instant = from_wall_clock(seconds[row], zone, instant)
                seconds[row], offsets[row] = instant, seconds[row] - instant
        return times, readings.problems
