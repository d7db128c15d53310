"""Notices go through `logging`, at the level INFO. A front end decides where they are shown."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ._errors import Wording, worded

log = logging.getLogger("streamblr")
_subject: ContextVar[Callable[[], str]] = ContextVar("subject", default=str)


@contextmanager
def about(subject: str | Callable[[], str]) -> Iterator[None]:
    """Notices within the block start with this name of a job or a source."""
    token = _subject.set(subject if callable(subject) else lambda: subject)
    try:
        yield
    finally:
        _subject.reset(token)


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[str], None], wording: Wording) -> None:
        super().__init__()
        self._show, self._wording = show, wording

    def emit(self, record: logging.LogRecord) -> None:
        self._show(": ".join(filter(None, [_subject.get()(), worded(record.msg, self._wording)])))


@contextmanager
def showing_notices(show: Callable[[str], None], wording: Wording) -> Iterator[None]:
    """Within the block, notices go to `show` and nowhere else."""
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = [_Handler(show, wording)], False
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
