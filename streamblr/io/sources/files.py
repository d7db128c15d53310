"""A file as a source: read to its end, or followed as it grows and is rotated."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from copy import copy
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from ..._errors import OptionError
from ..._log import log
from ...checkpoint.position import FileFingerprint, Position
from ...config.job import SourceConfig
from .base import POLL_SECONDS, Batch, Handled, Lines, Source, Stream
from .fingerprints import FingerprintedStream
from .opened import OpenFile, Truncated
from .rotation import Rotation, Start, rotated_files

_MOST_FINGERPRINTS = 64
# A writer that has yet to notice a rotation goes on with an old file, so some stay open.
_MOST_ROTATED = 2
# How long a rotated file's writer gets to end its last line.
_GRACE_SECONDS = 1.0


class _Cursor:
    """A file that is being read, and its fingerprint."""

    def __init__(self, file: OpenFile, stream: Stream, line: int) -> None:
        self.file, self.stream, self.line = file, stream, line
        self.inode = file.status().st_ino
        self.caught_up = False

    @property
    def has_rows(self) -> bool:
        return isinstance(self.stream, FingerprintedStream) and self.stream.fingerprint.first > 0

    def offer(self, lines: list[str], last: bool = False) -> Lines:
        first, self.line = self.line + 1, self.line + len(lines)
        if isinstance(self.stream, FingerprintedStream):
            self.stream.unhandled += lines
            if lines:
                self.stream.fingerprint.size, self.stream.fingerprint.modified = (
                    None,
                    self.file.modified,
                )
        return Lines(self.stream, first, lines, last, time.time(), not self.caught_up, not lines)

    def drain(self) -> Iterator[Lines]:
        while (lines := self.file.read()) is not None:
            yield self.offer(lines)._replace(may_wait=False)
        self.caught_up = True
        self.note_end()

    def note_end(self) -> None:
        if isinstance(self.stream, FingerprintedStream) and self.stream.fingerprint.first:
            self.stream.fingerprint.size = self.file.offset


class FileSource(Source):
    """With no `position`, and unless it is followed, no place is kept. `time` are the columns that
    give its rows' times. With `by_clock`, a state passes over the rows that it has had."""

    def __init__(
        self,
        config: SourceConfig,
        position: Position | None,
        time: tuple[str, ...] = (),
        by_clock: bool = False,
    ) -> None:
        self._config, self._path, self._encoding = config, Path(config.source), config.encoding
        self.name, self.live, self.time = str(self._path), config.follow, time
        self._by_clock = by_clock
        self._keeps_place = config.follow or position is not None
        self._fingerprints = list(map(copy, position.files if position else ()))
        self._latest_name = self._fingerprints[-1].name if self._fingerprints else None
        self._rotated: list[_Cursor] = []
        self._progress, self._was_watched = 0.0, False

    def position(self, others: Position) -> Position:
        files = tuple(map(copy, self._worth_keeping()))
        return replace(others, files=files, tables=() if self.time else others.tables)

    def _worth_keeping(self) -> list[FileFingerprint]:
        """The fingerprints to save. A file with no handled row is known only by its inode and age,
        and is kept only until a file of the source's name has a handled row."""
        fingerprints = [fingerprint for fingerprint in self._fingerprints if fingerprint.first]
        if all(fingerprint.name != self._path.name for fingerprint in fingerprints):
            fingerprints += [
                fingerprint
                for fingerprint in self._fingerprints
                if not fingerprint.first and not fingerprint.size
            ][:1]
        return fingerprints[-_MOST_FINGERPRINTS:]

    def outage(self) -> str | None:
        is_missing = self.live and not self._path.exists()
        return f"the file {self.name} is missing" if is_missing else None

    def again(self) -> Source:
        return FileSource(replace(self._config, follow=False), None)

    def progress(self) -> float | None:
        return None if self.live else self._progress

    def read(self) -> Generator[Batch | None, None, None]:
        try:
            yield from self._follow() if self.live else self._read_once()
        except Truncated:
            raise ValueError(f"{self.name} was rewritten while it was being read") from None
        finally:
            for cursor in self._rotated:
                cursor.file.close()

    def _plan(self, live: OpenFile) -> list[Start]:
        kept = self._fingerprints = self._worth_keeping()
        fingerprints = [fingerprint for fingerprint in kept if fingerprint.first]
        rotation = Rotation(
            self._path, fingerprints, self._encoding, bool(self.time), self._by_clock, self.name
        )
        drained = {cursor.inode for cursor in self._rotated}
        unread = (m for m in kept if not m.first and m.name == self._path.name)
        starts = [
            start
            for fingerprint in unread
            for start in rotation.rotated_unread(fingerprint, drained)
        ]
        return starts + rotation.plan(live, drained, self._was_watched)

    def _read_once(self) -> Iterator[Lines]:
        with closing(OpenFile(self._path, self._encoding)) as live:
            *earlier, start = self._plan(live)
            for other in earlier:
                with closing(OpenFile(other.path, self._encoding)) as file:
                    yield from self._read_whole(file, other)
            yield from self._read_whole(live, start)

    def _read_whole(self, file: OpenFile, start: Start) -> Iterator[Lines]:
        cursor, lines = self._open(file, start)
        size = file.status().st_size
        for batch in chain([cursor.offer(lines)._replace(may_wait=False)], cursor.drain()):
            self._progress = file.offset / max(size, file.offset, 1)
            yield batch
        if is_unfinished := self._keeps_place and file.is_half_written():
            log.info(f"line {cursor.line + 1:,} is still being written, so the next run takes it")
        yield cursor.offer([] if is_unfinished else file.splitter.finish(whole=True), last=True)
        cursor.note_end()
        if isinstance(cursor.stream, FingerprintedStream) and not cursor.stream.fingerprint.settled:
            cursor.stream.fingerprint.first = 0  # it only asked for forecasts, and may ask again

    def _open(self, file: OpenFile, start: Start) -> tuple[_Cursor, list[str]]:
        """A cursor past the lines that were handled, and the first lines after them."""
        file.rewind()
        if not self._keeps_place:
            return _Cursor(file, Stream(), 0), []
        former = start.fingerprint or FileFingerprint()
        fingerprint = FileFingerprint(
            self._path.name, layout=former.layout, inode=file.status().st_ino
        )
        stream = FingerprintedStream(fingerprint)
        # A followed file's successors are new, whatever their clock says.
        stream.may_repeat = not self.live or not self._fingerprints or start.skip > 0
        stream.goes_on = former.name == self._latest_name and start.skip > 0
        while fingerprint.lines < start.skip:
            lines = file.read()
            stream.unhandled += file.splitter.finish(whole=True) if lines is None else lines
            line = min(fingerprint.lines + len(stream.unhandled), start.skip)
            if lines is None and line < start.skip:
                raise Truncated
            first, settled = (
                number if fingerprint.lines < number <= line else None
                for number in (former.first, former.settled)
            )
            stream.handled(Handled(line, first, settled))
        # Rotated files keep their order, and the one that has the name comes last.
        places = [k for k, other in enumerate(self._fingerprints) if other is former]
        if places and start.path != self._path:
            self._fingerprints[places[0]] = fingerprint
        else:
            self._fingerprints[:] = [
                *(other for other in self._fingerprints if other is not former),
                fingerprint,
            ]
        fingerprint.modified = file.modified
        lines, stream.unhandled = stream.unhandled, []
        return _Cursor(file, stream, start.skip), lines

    def _follow(self) -> Iterator[Lines | None]:
        while True:
            try:
                live = OpenFile(self._path, self._encoding)
            except FileNotFoundError:
                if not self._fingerprints:
                    raise
                time.sleep(POLL_SECONDS)  # between a rotation's two steps
                yield None
                continue
            try:
                yield from self._follow_file(live)
            except Truncated:  # as it was being opened
                continue
            finally:
                if not any(cursor.file is live for cursor in self._rotated):
                    live.close()

    def _follow_file(self, live: OpenFile) -> Iterator[Lines | None]:
        if live.is_gzip:
            raise OptionError("follow", "cannot read a gzip file")
        rotations, opened = rotated_files(self._path), live.modified
        *earlier, start = self._plan(live)
        for cursor in list(self._rotated):
            # A file that is saved by replacing it goes on in its new copy, half line and all.
            if start.fingerprint is getattr(cursor.stream, "fingerprint", None):
                self._rotated.remove(cursor)
                cursor.file.close()
        self._was_watched = True
        yield from self._end_rotated()
        for other in earlier:
            cursor, lines = self._open(OpenFile(other.path, self._encoding), other)
            self._rotated.append(cursor)
            yield cursor.offer(lines)
            yield from self._end_rotated()
        cursor, lines = self._open(live, start)
        yield cursor.offer(lines)._replace(may_wait=False)
        try:
            while True:
                replaced, line = self._is_replaced(cursor.inode), cursor.line
                # Truncation goes unseen in a file that had only a header, so look for new rotated
                # files instead.
                is_blind = not (replaced or cursor.has_rows) and live.status().st_mtime_ns != opened
                if is_blind and rotated_files(self._path) != rotations:
                    yield cursor.offer([], last=True)
                    return
                yield from self._drain_rotated()
                yield from cursor.drain()
                if replaced:
                    log.info(f"{self.name} was replaced; going on with the new file")
                    self._rotated.append(cursor)
                    return
                yield cursor.offer([])
                if cursor.line == line:
                    time.sleep(POLL_SECONDS)
        except Truncated:
            log.info(f"{self.name} was truncated after line {cursor.line:,}")
            yield cursor.offer([], last=True)

    def _drain_rotated(self) -> Iterator[Lines]:
        for cursor in list(self._rotated):
            try:
                yield from cursor.drain()
                yield cursor.offer([])
            except Truncated:  # it has been reused
                self._rotated.remove(cursor)
                cursor.file.close()

    def _end_rotated(self) -> Iterator[Lines | None]:
        """Finish the rotated files, even an incomplete last line, before a newer file's rows."""
        deadline = time.monotonic() + _GRACE_SECONDS
        yield from self._drain_rotated()
        while time.monotonic() < deadline and any(c.file.splitter.mid_line for c in self._rotated):
            time.sleep(POLL_SECONDS)
            yield from self._drain_rotated()
        for cursor in self._rotated:
            yield cursor.offer(cursor.file.splitter.finish(whole=False))
            cursor.note_end()
        while len(self._rotated) > _MOST_ROTATED:
            yield self._rotated[0].offer([], last=True)
            self._rotated.pop(0).file.close()

    def _is_replaced(self, inode: int) -> bool:
        """A logger goes on with the old file until it has written to the new one."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino != inode and status.st_size > 0
