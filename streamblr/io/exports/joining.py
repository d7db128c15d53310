"""Several texts as one, with its rows in time order."""

import mmap
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase
from ..._types import Array
from ...checkpoint.states import Schema
from ...config.job import SourceConfig
from ...config.monitor import MonitorConfig
from ...time.ordering import Stamps
from ...time.stamps import ROWS, form_of
from ..formats.block import Block
from ..formats.inference import SchemaInference
from ..formats.parser import Parsed
from ..formats.reader import FormatReader
from ..formats.readings import ColumnReader
from ..formats.schema import SourceTraits
from ..sources.files import FileSource
from .containers import Text


class Texts:
    """Files of rows that may be read any number of times."""

    def __init__(self, texts: Sequence[Text], source: SourceConfig, anchors: Sequence[str]) -> None:
        self.texts, self.source, self._anchors = texts, source, anchors
        self.progress, self.name = 0.0, ""  # of the latest reading, and the file that it is in

    def parsed(self) -> Iterator[tuple[Parsed, list[str], int]]:
        """With the lines up to its end that no earlier one had, and the number of the first."""
        reader = FormatReader(self.source, self._anchors, False)
        for k, text in enumerate(self.texts):
            file = FileSource(replace(self.source, source=str(text.path)), None)
            lines, first = list[str](), 1
            self.name = text.name
            try:
                with closing(file.read()) as batches:
                    for batch in filter(None, batches):
                        self.progress = (k + (file.progress() or 0)) / len(self.texts)
                        lines += batch.lines  # type: ignore[union-attr]
                        for parsed in reader.read(batch):
                            count = max(parsed.end + 1 - first, 0)
                            yield parsed, lines[:count], first
                            lines, first = lines[count:], first + count
            except ValueError as error:
                if len(self.texts) == 1:
                    raise
                raise type(error)(Phrase("{}: {}", text.name, error.args[0])) from None

    def blocks(self) -> Iterator[Block]:
        return (parsed.block for parsed, _, _ in self.parsed() if parsed.block.size)

    def _places(
        self, config: MonitorConfig, schema: Schema
    ) -> Iterator[tuple[Array, list[str | None] | None]]:
        """Each block's times and keys, unless the rows have no times."""
        inference = SchemaInference(config, schema)
        inference.begin(SourceTraits(False, True, self.blocks))
        reader = ColumnReader(inference)
        for block in self.blocks():
            inference.infer_schema(block)
            if not inference.time_columns:
                return
            yield reader.read_places(block)

    def never_steps_back(self, config: MonitorConfig, schema: Schema) -> bool:
        """Whether the rows have times that say so. Most files do, and this keeps nothing."""
        latest = -np.inf
        for times, _ in self._places(replace(config, key=()), schema):
            seconds = np.append(latest, times[0][~np.isnan(times[0])])
            if (np.diff(seconds) < 0).any():
                return False
            latest = seconds[-1]
        return bool(latest > -np.inf)

    def stamps(self, config: MonitorConfig, schema: Schema) -> Stamps | None:
        """None if the rows have no times."""
        seconds, keys, numbers, form = [], [], dict[str | None, int](), ROWS
        for times, texts in self._places(config, schema):
            form = next((form_of(*own) for own in times[:2].T if own[0] == own[0]), form)
            seconds.append(times[0].copy())
            for key in set(texts := texts or [None] * times.shape[1]) - numbers.keys():
                numbers[key] = len(numbers)
            keys.append(np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts)))
        return Stamps(np.concatenate(seconds), np.concatenate(keys), form) if keys else None


class Spool:
    """The rows' texts in a file, from which they can be written in any order."""

    def __init__(self, texts: Texts, path: Path) -> None:
        self._path, self._has_names = path, not texts.source.columns
        self._ends, self._headers, digests = array("q", [0]), array("i"), array("q")
        self._layouts: dict[bytes, tuple[int, bytes]] = {}  # each one's number, and its heading
        above, kinds = list[str](), set[tuple[str, str]]()
        with path.open("wb") as file:
            for parsed, lines, first in texts.parsed():
                above = [] if first == 1 else above
                if not (parsed.block.size and (layout := parsed.layout)):
                    above += lines
                    continue
                kinds.add((layout["format"].removesuffix("-document"), layout.get("delimiter", "")))
                if len(kinds) > 1:
                    raise ValueError(
                        "the files are in different formats, so they cannot be joined; "
                        "read them one by one"
                    )
                top = max((k for k in parsed.headings if k < parsed.lines[0]), default=first - 1)
                header = self._number_of(
                    layout, dict(parsed.block.units), [*above, *lines[: top + 1 - first]]
                )
                delimiter = layout.get("delimiter", ",").encode()  # the columns may have moved
                for row in _row_texts(parsed, lines, first):
                    self._ends.append(self._ends[-1] + file.write(row))
                    digests.append(hash(tuple(sorted(row.strip().split(delimiter)))))
                self._headers.extend([header] * parsed.block.size)
                above = []
        self.digests = np.array(digests)

    def _number_of(self, layout: dict[str, Any], units: Mapping[str, str], above: list[str]) -> int:
        """A header keeps the lines that came with it, which may give the units."""
        heading = "".join(f"{line}\n" for line in above) * (layout["format"] == "csv")
        names = msgspec.json.encode([layout.get("names"), units])
        return self._layouts.setdefault(names, (len(self._layouts), heading.encode()))[0]

    def write(self, rows: Any, path: Path) -> None:
        headings, ends, header = dict(self._layouts.values()), self._ends, None
        with path.open("wb") as out, self._path.open("rb") as file:
            if ends[-1]:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as texts:
                    for row in map(int, rows):
                        if header != self._headers[row]:
                            out.write(headings[header := self._headers[row]])
                        out.write(texts[ends[row] : ends[row + 1]])
        self._path.unlink()


def _row_texts(parsed: Parsed, lines: list[str], first: int) -> Iterator[bytes]:
    is_json = bool(parsed.layout and parsed.layout["format"].startswith("json"))
    is_spread = is_json and parsed.layout != {"format": "json"}
    headings, start = set(parsed.headings), first
    for i, last in enumerate(parsed.lines):
        shares_a_line = last < start or parsed.lines[i + 1 : i + 2] == [last]
        if is_json and (is_spread or shares_a_line) and i not in parsed.block.problems:
            yield msgspec.json.encode(parsed.block.row(i)) + b"\n"
        elif start == last:
            yield f"{lines[last - first]}\n".encode()
        else:
            own = (lines[k - first] for k in range(start, last + 1) if k not in headings)
            yield ("\n".join(own).strip("\n") + "\n").encode()
        start = last + 1
