"""A part's times. Each part may write them in its own way."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from ..._errors import UsageError
from ..._types import Array
from ...checkpoint.states import Schema
from ...config.monitor import MonitorConfig
from ..formats.block import Block, Problem
from ..formats.inference import SchemaInference
from ..formats.names import find
from ..formats.readings import FIRST_FEATURE, SECONDS, ColumnReader
from ..formats.schema import SourceTraits, counted
from ..formats.time_columns import are_serial_days
from .parts import Part


class PartTimes:
    """Reads them as a monitor does. If the part does not show whether its days or its months come
    first, the `others` settle that. With `guesses`, what may be a spreadsheet's days are."""

    def __init__(
        self,
        part: Part,
        names: Sequence[str],
        config: MonitorConfig,
        needs_time: str | None,
        guesses: bool,
        others: Callable[[], "list[PartTimes]"],
    ) -> None:
        self._part, self._needs_time, self._others = part, needs_time, others
        assert part.sample
        self._sample = sample = part.sample
        self.columns = [find(name, sample.names()) or counted(name, sample)[0] for name in names]
        time_format = config.time_format
        if guesses and not time_format and are_serial_days(sample, self.columns):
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
            if not (order := next(self._date_orders(), None)):
                raise inference
            inference = self._settled(order)
        self.notices += inference.notices
        return ColumnReader(inference)

    def _date_orders(self) -> Iterator[str]:
        for other in self._others():
            if isinstance(other._alone, SchemaInference) and other._alone.schema.date_order:
                yield other._alone.schema.date_order

    def read(self, block: Block) -> tuple[Array, dict[int, Problem]]:
        """With the block's problems, and those of its times."""
        self._reader.inference.infer_times(block)
        readings = self._reader.read_times(block)
        return readings.values[SECONDS:FIRST_FEATURE], readings.problems
