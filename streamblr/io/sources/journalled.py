"""Sources that cannot be replayed. What they send goes into the journal before it is
acknowledged or handled, and from there on it is read like a file."""

from __future__ import annotations

import math
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextvars import copy_context
from typing import NamedTuple

from msgspec.structs import replace

from ..._errors import Phrase
from ..._log import log
from ..._text import counted
from ..._types import Json
from ...checkpoint.files import is_for_want_of_room
from ...checkpoint.position import JournalPlace, JournalPosition, Position
from .base import POLL_SECONDS, Batch, Delivery, Handled, Lines, Source, Stream
from .journal import Frame, Journal

_MOST_MESSAGES = 4096
# Handling rows holds the GIL, so a busy receiver is left this long to gather more of them.
_GATHER_SECONDS = 0.01
# What is kept for a watch that has failed must not fill the disk for the others.
_MOST_KEPT_BYTES = 10**9


class Transport(ABC):
    """A pipe, a port or a subscription, which gives frames of lines or messages."""

    name: str
    live = False  # it sends whether or not anyone reads, so it gets a thread of its own
    ended = False

    def open(self, unhandled: Iterable[Frame]) -> None:  # noqa: B027
        """Connect. The journal already holds these frames from an earlier run."""

    @abstractmethod
    def receive(self) -> Frame | None:
        """Waits no longer than `POLL_SECONDS` for something to come."""

    def acknowledge(self, frame: Frame | None) -> None:  # noqa: B027
        """What `receive` last returned is on disk."""

    @abstractmethod
    def close(self) -> Frame | None:
        """Returns what was left over."""

    def position(self, others: Position) -> Position:
        return others

    def is_connected(self) -> bool:
        return True


class _Offered(NamedTuple):
    stream: Stream
    last: int  # the number of its last line or message
    after: JournalPlace


class _JournalStream(Stream):
    def __init__(self, source: JournalledSource, began: int, layout: Json | None) -> None:
        self._source, self.began, self.layout = source, began, layout

    def handled(self, handled: Handled) -> None:
        self._source.advance(self, handled)


class JournalledSource(Source):
    """First what an earlier run left in the journal, then the transport, or else a file.

    A pipe with no state needs no journal.
    """

    def __init__(
        self, then: Transport | Source, journal: Journal | None, position: Position
    ) -> None:
        self.name, self.live = then.name, then.live
        self._then, self._journal = then, journal
        if isinstance(then, Source):
            self.time, self.date_order = then.time, then.date_order
        self._waiting, self._is_short_of_room = deque[Frame](), False
        saved = position.journal
        self._place = self._saved_place = self._cursor = position.journal.place
        # The messages handled; and the stream, by when it began, and line that were handled last.
        self._messages, self._began, self._line = position.journal.progress
        self._kept_from: JournalPlace | None = None
        self._layout: Json | None = saved.layout
        self._offered: deque[_Offered] = deque()
        self._text: _JournalStream | None = None
        self._next_line = 1
        self._mail = _JournalStream(self, 0, None)
        self._arrived, self._stopping = threading.Event(), threading.Event()
        self._failure: BaseException | None = None
        waiting = journal.bytes_after(self._place) if journal else 0
        self.has_leftovers = waiting > 0
        if journal and waiting < saved.waiting:
            log.info(
                f"the journal lacks {saved.waiting - waiting:,} bytes "
                "that had been received but not handled; their rows are missed"
            )

    def advance(self, stream: _JournalStream, handled: Handled) -> None:
        offered = self._offered
        if stream is self._mail:
            self._messages = handled.line
        else:
            self._layout = handled.layout or (self._layout if stream.began == self._began else None)
            self._began, self._line = stream.began, handled.line
        while offered and (offered[0].stream is not stream or offered[0].last <= handled.line):
            self._place = offered.popleft().after
        if self._journal and self._journal.is_temporary:
            self._journal.trim(self._place)

    def position(self, others: Position) -> Position:
        waiting = self._journal.bytes_after(self._place) if self._journal else 0
        progress = self._messages, self._began, self._line
        position = JournalPosition(self._place, waiting, *progress, self._layout)
        return replace(self._then.position(others), journal=position)

    def saved(self, positions: Sequence[Position]) -> None:
        self._saved_place = min(position.journal.place for position in positions)
        if not (journal := self._journal):
            return
        if self._kept_from and journal.bytes_after(self._kept_from) > _MOST_KEPT_BYTES:
            self._kept_from = None
            log.info("a failed watch is over 1 GB behind, so its rows are no longer kept")
        journal.trim(min(self._saved_place, self._kept_from or self._saved_place))

    def is_behind(self, position: Position) -> bool:
        return (self._messages, self._began, self._line) < position.journal.progress

    def first_after(self, position: Position, stream: Stream) -> float:
        messages, began, line = position.journal.progress
        assert isinstance(stream, _JournalStream)
        if stream is self._mail:
            return messages + 1
        return line + 1 if stream.began == began else math.inf if stream.began < began else 0

    def keep_from(self, position: Position) -> None:
        place = position.journal.place
        self._kept_from = min(place, self._kept_from or place)

    def is_connected(self) -> bool:
        return self._then.is_connected()

    def outage(self) -> str | None:
        return self._then.outage() if isinstance(self._then, Source) else super().outage()

    def abandon(self) -> None:
        if self._journal and not self.live:
            self._journal.discard_own()

    def close(self) -> None:
        if isinstance(self._then, Source):
            self._then.close()
        if not (journal := self._journal):
            return
        if left := journal.bytes_after(self._place if journal.is_temporary else self._saved_place):
            log.info(
                Phrase("{} bytes were received but not handled; {state} keeps them", f"{left:,}")
                if journal.is_temporary
                else f"{left:,} bytes of input wait in {journal.folder}, and are read first next "
                "time; do not send them again, or else delete that folder"
            )
        journal.close()

    def again(self) -> Source | None:
        return self._then.again() if isinstance(self._then, Source) else None

    def progress(self) -> float | None:
        return self._then.progress() if isinstance(self._then, Source) else None

    def read(self) -> Generator[Batch | None, None, None]:
        then, journal = self._then, self._journal
        if journal and (waiting := journal.bytes_after(self._place)):
            log.info(f"first reading {waiting:,} bytes that wait in {journal.folder}")
        if isinstance(then, Source):
            yield from self._replay()
            yield from self._end_text()
            yield from then.read()
            return
        try:
            then.open(journal.frames(self._place) if journal else ())
            yield from self._receive_apart(then) if then.live else self._receive_in_turn(then)
        finally:
            self._waiting += [rest] if (rest := then.close()) else []
            while journal and self._waiting and not self._failure:
                journal.append(self._waiting.popleft())
            if journal:
                journal.seal()

    def _receive_in_turn(self, transport: Transport) -> Iterator[Batch | None]:
        """A pipe's writer waits for us, which bounds the journal."""
        yield from self._replay()
        yield from self._end_text()
        while not transport.ended:
            if not (frame := transport.receive()):
                yield self._idle()
            elif self._journal:
                self._waiting.append(frame)
                self._append_waiting(self._journal)
                while self._waiting:
                    time.sleep(POLL_SECONDS)
                    yield None
                    self._append_waiting(self._journal)
                yield from self._replay()
            else:
                yield from self._offer(frame, JournalPlace())

    def _append_waiting(self, journal: Journal) -> None:
        """As many lines as there is room for. Their sender cannot repeat them, so the rest wait."""
        while self._waiting:
            try:
                journal.append(self._waiting[0])
                self._waiting.popleft()
            except OSError as error:
                if not is_for_want_of_room(error):
                    raise
                if len(self._waiting[0].lines) > 1:
                    self._waiting.extendleft(reversed(self._waiting.popleft().halves()))
                    continue
                if not self._is_short_of_room:
                    lines = counted(sum(len(frame.lines) for frame in self._waiting), "line")
                    log.info(f"{error.filename}: {error.strerror}; {lines} wait for room")
                self._is_short_of_room = True
                return
        self._is_short_of_room = False

    def _receive_apart(self, transport: Transport) -> Iterator[Batch | None]:
        receiver = threading.Thread(
            target=copy_context().run, args=(self._receive, transport), daemon=True
        )
        receiver.start()
        try:
            while True:
                self._arrived.clear()
                failure, before = self._failure, self._cursor
                yield from self._replay()
                if failure:
                    raise failure
                if self._cursor != before:
                    self._stopping.wait(_GATHER_SECONDS)
                elif not self._arrived.wait(POLL_SECONDS):
                    yield self._idle()
        finally:
            self._stopping.set()
            receiver.join()

    def _receive(self, transport: Transport) -> None:
        assert self._journal
        try:
            while not self._stopping.is_set():
                if (frame := transport.receive()) and frame.messages:
                    self._journal.append(frame)  # if that fails, the broker keeps them
                    self._arrived.set()
                elif frame or self._waiting:
                    self._waiting += [frame] if frame else []
                    self._append_waiting(self._journal)
                    self._arrived.set()
                transport.acknowledge(frame)
        except Exception as error:
            self._failure = error
            self._arrived.set()

    def _idle(self) -> Lines | None:
        return Lines(self._text, self._next_line, []) if self._text else None

    def _replay(self) -> Iterator[Batch]:
        """All that the journal holds by now."""
        while self._journal and (found := self._journal.read(self._cursor)):
            frame, after = found
            while frame.messages and len(frame.messages) < _MOST_MESSAGES:
                more = self._journal.read(after, quiet=True)
                follows = more and more[0].first == frame.first + len(frame.messages)
                if not (more and follows and more[0].messages and more[0].backlog == frame.backlog):
                    break
                frame.messages += more[0].messages
                after = more[1]
            self._cursor = after
            yield from self._offer(frame, after)

    def _offer(self, frame: Frame, after: JournalPlace) -> Iterator[Batch]:
        if frame.messages:
            yield from self._end_text()
            skip = max(self._messages + 1 - frame.first, 0)
            if not self._offered and 0 < self._messages < frame.first - 1:
                log.info(
                    f"messages {self._messages + 1:,} to {frame.first - 1:,} have left the "
                    "journal, so a watch that was behind misses them"
                )
            self._offered.append(_Offered(self._mail, frame.first + len(frame.messages) - 1, after))
            yield Delivery(self._mail, frame.first + skip, frame.messages[skip:], frame.backlog)
            return
        skip = 0
        if not self._text or self._text.began != frame.stream:
            yield from self._end_text()
            resumes = frame.stream == self._began
            self._text = _JournalStream(self, frame.stream, self._layout if resumes else None)
            self._text.is_leftover = bool(self._journal and not self._journal.is_own(after.segment))
            skip = max(self._line + 1 - frame.first, 0) if resumes else 0
        self._next_line = frame.first + len(frame.lines)
        stream, lines = self._text, frame.lines[skip:]
        self._offered.append(_Offered(stream, self._next_line - 1, after))
        self._text = None if frame.last else stream
        yield Lines(stream, frame.first + skip, lines, frame.last, frame.arrival, frame.backlog)

    def _end_text(self) -> Iterator[Lines]:
        if stream := self._text:
            self._text = None
            yield Lines(stream, self._next_line, [], last=True)
