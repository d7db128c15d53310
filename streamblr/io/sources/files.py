"""A file as a source: read to its end, or followed as it grows and is rotated."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import msgspec

from ..._errors import UsageError
from .base import POLL_SECONDS, Batch, Handled, Json, Lines, Notify, Source, Stream
from .fingerprints import Mark, MarkedStream
from .opened import OpenFile, Truncated
from .rotation import Rotation, Start, rotated_files

_MOST_MARKS = 64
# A writer that has yet to notice a rotation goes on with an old file, so some stay open.
_MOST_ROTATED = 2
# How long a rotated file's writer gets to end its last line.
_GRACE_SECONDS = 1.0


class _Cursor:
    """A file that is being read, and its mark."""

    def __init__(self, file: OpenFile, stream: Stream, line: int) -> None:
        self.file, self.stream, self.line = file, stream, line
        self.inode = file.status().st_ino
        self.caught_up = False

    @property
    def has_rows(self) -> bool:
        return isinstance(self.stream, MarkedStream) and self.stream.mark.first > 0

    def offer(self, lines: list[str], last: bool = False) -> Lines:
        first, self.line = self.line + 1, self.line + len(lines)
        if isinstance(self.stream, MarkedStream):
            self.stream.unhandled += lines
            if lines:
                self.stream.mark.size, self.stream.mark.modified = None, self.file.modified
        return Lines(self.stream, first, lines, last, time.time(), not self.caught_up, not lines)

    def drain(self) -> Iterator[Lines]:
        while (lines := self.file.read()) is not None:
            yield self.offer(lines)._replace(may_wait=False)
        self.caught_up = True
        self.note_end()

    def note_end(self) -> None:
        if isinstance(self.stream, MarkedStream) and self.stream.mark.first:
            self.stream.mark.size = self.file.offset


class FileSource(Source):
    def __init__(
        self,
        path: Path,
        follow: bool = False,
        encoding: str | None = None,
        position: Json | None = None,
        dated: bool = False,
        notify: Notify = print,
    ) -> None:
        """With no `position`, and unless it is followed, no place is kept."""
        self.name, self.live = str(path), follow
        self._path, self._encoding, self._notify = path, encoding, notify
        self._keeps_place = follow or position is not None
        self._marks = msgspec.convert((position or {}).get("files", []), list[Mark], str_keys=True)
        self._dated = dated
        self._rotated: list[_Cursor] = []
        self._progress, self._was_watched = 0.0, False

    def position(self) -> Json:
        return {"files": msgspec.to_builtins(self._worth_keeping(), str_keys=True)}

    def _worth_keeping(self) -> list[Mark]:
        """A file with no row handled is known by its inode and age, until there is a better."""
        marks = [mark for mark in self._marks if mark.first]
        if all(mark.name != self._path.name for mark in marks):
            marks += [mark for mark in self._marks if not mark.first and not mark.size][:1]
        return marks[-_MOST_MARKS:]

    def again(self) -> Source:
        return FileSource(self._path, encoding=self._encoding)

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
        kept = self._marks = self._worth_keeping()
        marks = [mark for mark in kept if mark.first]
        rotation = Rotation(self._path, marks, self._encoding, self._dated, self._notify)
        drained = {cursor.inode for cursor in self._rotated}
        unread = (m for m in kept if not m.first and m.name == self._path.name)
        starts = [start for mark in unread for start in rotation.rotated_unread(mark, drained)]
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
        yield cursor.offer(file.splitter.finish(whole=True), last=True)
        cursor.note_end()
        if isinstance(cursor.stream, MarkedStream) and not cursor.stream.mark.settled:
            cursor.stream.mark.first = 0  # it only asked for forecasts, and may ask again

    def _open(self, file: OpenFile, start: Start) -> tuple[_Cursor, list[str]]:
        """A cursor past the lines that were handled, and the first lines after them."""
        file.rewind()
        if not self._keeps_place:
            return _Cursor(file, Stream(), 0), []
        former = start.mark or Mark()
        mark = Mark(self._path.name, layout=former.layout, inode=file.status().st_ino)
        stream = MarkedStream(mark)
        while mark.lines < start.skip:
            lines = file.read()
            stream.unhandled += file.splitter.finish(whole=True) if lines is None else lines
            line = min(mark.lines + len(stream.unhandled), start.skip)
            if lines is None and line < start.skip:
                raise Truncated
            first, settled = (
                number if mark.lines < number <= line else None
                for number in (former.first, former.settled)
            )
            stream.handled(Handled(line, first, settled))
        # Rotated files keep their order, and the one that has the name comes last.
        places = [k for k, other in enumerate(self._marks) if other is former]
        if places and start.path != self._path:
            self._marks[places[0]] = mark
        else:
            self._marks[:] = [*(other for other in self._marks if other is not former), mark]
        mark.modified = file.modified
        lines, stream.unhandled = stream.unhandled, []
        return _Cursor(file, stream, start.skip), lines

    def _follow(self) -> Iterator[Lines | None]:
        while True:
            try:
                live = OpenFile(self._path, self._encoding)
            except FileNotFoundError:
                if not self._marks:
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
            raise UsageError("--follow cannot read a gzip file")
        rotations, opened = rotated_files(self._path), live.modified
        *earlier, start = self._plan(live)
        for cursor in list(self._rotated):
            # A file that is saved by replacing it goes on in its new copy, half line and all.
            if start.mark is getattr(cursor.stream, "mark", None):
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
                # Emptied to its header, a file that had shown no more looks the same as before.
                is_blind = not (replaced or cursor.has_rows) and live.status().st_mtime_ns != opened
                if is_blind and rotated_files(self._path) != rotations:
                    yield cursor.offer([], last=True)
                    return
                yield from self._drain_rotated()
                yield from cursor.drain()
                if replaced:
                    self._notify(f"{self.name} was replaced; going on with the new file")
                    self._rotated.append(cursor)
                    return
                yield cursor.offer([])
                if cursor.line == line:
                    time.sleep(POLL_SECONDS)
        except Truncated:
            self._notify(f"{self.name} was truncated after line {cursor.line:,}")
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
        """Before a newer file's rows: all of the older ones', to their last half line."""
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
