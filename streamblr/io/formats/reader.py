"""A source's lines or messages as blocks: recognising each stream's format, then parsing it."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any

from ...config.job import SourceConfig
from ..sources.base import Batch, Delivery, Lines, Source, Stream, Typed
from .block import Block, Messages
from .delimited import DELIMITERS, body_rows, has_data, split
from .header import Header, NoHeader, explain_missing_header, with_line_above
from .header_search import find_header, numbered_header
from .json_rows import DocumentParser
from .messages import LineParser, is_influx, parse_delivery, parse_pairs
from .names import matches
from .numbers import looks_missing
from .parser import Parsed, Parser
from .table import TableParser

_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 1 << 21
# A live source with no header after this many lines is not going to send one.
_PATIENCE_LINES = 50
# Rows that trickle in must not wait longer than this for a full sample.
_PATIENCE_SECONDS = 0.25

Layout = dict[str, Any]


class FormatReader:
    """Recognises each stream's format from its first lines, and hands it to that format's parser.

    A header is known by the first of the `anchors` that it has as a column's name.
    """

    def __init__(
        self, config: SourceConfig, anchors: Sequence[str], live: bool, layout: Layout | None = None
    ) -> None:
        self._config, self.anchors, self._live = config, anchors, live
        self._delimiters = [config.delimiter] if config.delimiter else DELIMITERS
        self.layout = layout  # the latest: a rotated file or a device may not repeat its header
        self._newest: Stream | None = None
        self._parsers: dict[Stream, Parser] = {}
        self._samples: dict[Stream, tuple[list[str], float]] = {}

    def read(self, batch: Batch) -> Iterator[Parsed]:
        if isinstance(batch, Typed):
            yield batch.parsed
            return
        if isinstance(batch, Delivery):
            yield parse_delivery(batch, self._config.tag)
            return
        for parsed in self._read_lines(batch):
            parsed.block.arrivals = [batch.arrival] * parsed.block.size if self._live else None
            parsed.block.backlog = batch.backlog
            if batch.stream is self._newest and parsed.layout != {"format": "unreadable"}:
                self.layout = parsed.layout or self.layout
            yield parsed
        if batch.last:
            self._parsers.pop(batch.stream, None)
            self._samples.pop(batch.stream, None)

    def _read_lines(self, batch: Lines) -> Iterator[Parsed]:
        stream, lines, first = batch.stream, batch.lines, batch.first
        if stream not in self._parsers and stream.layout:
            self._newest = stream
            self._parsers[stream] = self._parser(stream.layout, started=True)
        if stream not in self._parsers:
            sample, since = self._samples.pop(stream, ([], time.monotonic()))
            first, lines = first - len(sample), sample + lines
            layout, skip = self._recognise(lines, batch, since) or (None, len(lines))
            if not layout and not batch.last:
                self._samples[stream] = lines, since if sample else time.monotonic()
                return
            above = [number for number, line in enumerate(lines[:skip], first) if line.strip()]
            yield Parsed(Messages([]), (), first + skip - 1, above, None)
            if not layout:
                return
            first, lines, self._newest = first + skip, lines[skip:], stream
            self._parsers[stream] = self._parser(layout, started=False, sample=lines)
        yield from self._parsers[stream].read(lines, first, batch.last)

    def _parser(self, layout: Layout, started: bool, sample: Sequence[str] = ()) -> Parser:
        fields, tag = dict(layout), self._config.tag
        kind = fields.pop("format")
        if kind == "csv":
            rows = body_rows(list(sample[:_SAMPLE_LINES]), 0, fields["delimiter"])
            return TableParser(Header(**fields), self._anchor_among(fields["names"]), started, rows)
        return DocumentParser(tag) if kind == "json-document" else LineParser(kind, tag)

    def _recognise(self, lines: list[str], batch: Lines, since: float) -> tuple[Layout, int] | None:
        """The layout and how many lines precede the rows, or None while too few lines tell."""
        size = count = 0
        while count < min(len(lines), _SAMPLE_LINES) and size < _SAMPLE_CHARACTERS:
            size, count = size + len(lines[count]), count + 1
        full = count == _SAMPLE_LINES or size >= _SAMPLE_CHARACTERS
        paused = not batch.lines or time.monotonic() - since > _PATIENCE_SECONDS
        if not (full or batch.last or (paused and batch.may_wait)):
            return None
        final = full or count >= _PATIENCE_LINES or (batch.last and not self._live)
        try:
            return self._sniff(lines[:count], final)
        except NoHeader:
            if batch.stream.is_leftover:  # or it would stop every later run
                return {"format": "unreadable"}, 0
            raise

    def _sniff(self, lines: list[str], final: bool) -> tuple[Layout, int] | None:
        config, target = self._config, self.anchors[0]
        content = [line.strip() for line in lines if line.strip()]
        if not content:
            return None
        kind = config.format or (None if config.columns else _message_format(content, target))
        if kind == "json":
            return {"format": "json-document" if _spans_lines(content) else "json"}, 0
        if kind in ("influx", "pairs"):
            return {"format": kind}, 0
        anchor = self._anchor_in(lines)
        if found := find_header(lines, anchor, config.columns, self._delimiters, final):
            header, start = found
            header = header if config.columns else with_line_above(header, lines, start, anchor)
            return _as_layout(header), start
        layout = self.layout or {}
        if layout.get("format") == "csv":
            delimiter, names = layout["delimiter"], layout["names"]
            like_rows = layout["labelled"] or any(c.lstrip('"-')[:1].isdigit() for c in content[:2])
            found = find_header(lines, self._anchor_among(names), names, [delimiter], final=False)
            if like_rows and found and not _starts_with_names(content[0], delimiter, len(names)):
                return layout, 0
        if final and not config.columns and (found := self._unlike_anchors(lines)):
            return _as_layout(found[0]), found[1]
        if final:
            raise explain_missing_header(lines, anchor)
        return None

    def _unlike_anchors(self, lines: list[str]) -> tuple[Header, int] | None:
        """A table whose names take two lines, or that has none."""
        if found := find_header(lines, "", (), self._delimiters, final=True):
            header = with_line_above(found[0], lines, found[1], "")
            return (header, found[1]) if matches(self.anchors[0], header.names) else None
        return numbered_header(lines, self._delimiters) if "" in self.anchors else None

    def _anchor_in(self, lines: list[str]) -> str:
        anchors = self._spelt_anchors()
        for name in anchors if len(anchors) > 1 else ():
            with suppress(ValueError):
                if find_header(lines, name, self._config.columns, self._delimiters, final=False):
                    return name
        return "" if "" in anchors else self.anchors[0]

    def _anchor_among(self, names: Sequence[str]) -> str:
        found = (name for name in self._spelt_anchors() if not name or matches(name, names))
        return next(found, self.anchors[0])

    def _spelt_anchors(self) -> list[str]:
        """A header has the name Usage, where it is repeated and the user must say Usage#3."""
        plain = (re.sub(r"#\d+$", "", name) for name in self.anchors)
        return list(dict.fromkeys([*self.anchors, *plain]))

    def blocks(self, source: Source) -> Iterator[Block]:
        """All of a source that has an end."""
        with closing(source), closing(source.read()) as batches:
            for batch in filter(None, batches):
                yield from (parsed.block for parsed in self.read(batch) if parsed.block.size)


def _as_layout(header: Header) -> Layout:
    return {"format": "csv", **asdict(header)}


def _starts_with_names(line: str, delimiter: str, width: int) -> bool:
    """A header that lacks the target is another table's, not a sign that none was sent."""
    cells = split(line, delimiter)
    return len(cells) == width and not has_data(cells) and not any(map(looks_missing, cells))


def _spans_lines(lines: list[str]) -> bool:
    return lines[0][0] == "[" or lines[0] == "{" or all(line.endswith("},") for line in lines[:2])


def _message_format(lines: list[str], target: str) -> str | None:
    if lines[0] == "[" or lines[0].startswith("[{"):
        return "json"
    lines = [line[:10_000] for line in lines if line[0] != "#"] or ["#"]
    if lines[0][0] == "{" or 2 * sum(line[0] == "{" for line in lines) >= len(lines):
        return "json"
    # A logger's preamble is often pairs too, one to a line.
    pairs = [cells for cells in map(parse_pairs, lines) if isinstance(cells, dict)]
    if 2 * len(pairs) > len(lines) and any(len(c) > 1 or matches(target, list(c)) for c in pairs):
        return "pairs"
    return "influx" if 2 * sum(map(is_influx, lines)) >= len(lines) else None
