"""A part is one table: a text file, a sheet, a Parquet file or a series of a JSON document."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from ..._errors import Phrase
from ...config.job import SourceConfig
from ..formats.block import Block, Messages, Table
from ..formats.parser import Parsed
from ..formats.reader import FormatReader
from ..sources.base import Lines, Stream
from ..sources.lines import LineSplitter
from .containers import File

_SAMPLE_ROWS = 200


class Part(ABC):
    """Its rows can be read any number of times, each with the number by which a user finds it."""

    counts = "row"  # what those numbers count
    layout: dict[str, Any] | None = None  # of its lines, which the next file may not repeat

    def __init__(self, file: File, inner: str | None = None) -> None:
        self.file = file
        self.name = file.name if inner is None else f"{inner} in {file.name}"
        self.stem = file.stem if inner is None else inner
        self.progress = 0.0  # of its latest reading

    @abstractmethod
    def _parse(self) -> Iterator[Parsed]: ...

    def parsed(self) -> Iterator[Parsed]:
        for parsed in self._parse():
            self.layout = parsed.layout or self.layout
            yield parsed._replace(block=_with_constants(parsed.block, self.file.partition))

    def blocks(self) -> Iterator[Block]:
        return (parsed.block for parsed in self.parsed() if parsed.block.size)

    @cached_property
    def sample(self) -> Block | None:
        """Its first rows, copied so that the rest of their block can be freed."""
        with closing(self.parsed()) as all_parsed:  # type: ignore[type-var]
            for block in (parsed.block for parsed in all_parsed):
                if rows := [row for row in range(block.size) if row not in block.problems]:
                    return block.taken(rows[:_SAMPLE_ROWS])
        return None


def _with_constants(block: Block, constants: dict[str, str]) -> Block:
    if constants and isinstance(block, Table):
        columns = {name: [value] * block.size for name, value in constants.items()}
        block.columns = columns | dict(block.columns)
    elif constants and isinstance(block, Messages):
        block.rows = [constants | dict(row) for row in block.rows]
    return block


class TextPart(Part):
    """Lines in any of the formats that a stream may have."""

    counts = "line"

    def __init__(
        self, file: File, config: SourceConfig, anchors: Sequence[str], former: Part | None
    ) -> None:
        super().__init__(file)
        self._config, self._anchors, self._former = config, anchors, former

    def _parse(self) -> Iterator[Parsed]:
        reader = FormatReader(self._config, self._anchors, False, self._inherited_layout)
        try:
            for lines in self._lines():
                yield from reader.read(lines)
        except ValueError as error:
            if self.name in str(error):
                raise
            raise type(error)(Phrase("{}: {}", self.name, error.args[0])) from None

    @cached_property
    def _inherited_layout(self) -> dict[str, Any] | None:
        return self._former.layout if self._former else None

    def _lines(self) -> Iterator[Lines]:
        stream, splitter = Stream(), LineSplitter(self._config.encoding)
        first, size = 1, 0
        for chunk in self.file.chunks():
            size += len(chunk)
            self.progress = min(size / max(self.file.size, 1), 1)
            lines = splitter.feed(chunk)
            yield Lines(stream, first, lines, may_wait=False)
            first += len(lines)
        yield Lines(stream, first, splitter.finish(whole=True), last=True)
