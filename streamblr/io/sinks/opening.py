"""The sinks that a job asks for."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...checkpoint.files import RECEIPT, journal_folder
from ...monitor.records import Record
from .base import Sink
from .events import EventFile
from .file import RecordFile
from .stdout import StandardOutput


class SinkSpec(NamedTuple):
    output: Path | None = None
    to_stdout: bool = False
    dated: bool = False  # rows carry their own times
    resumes: bool = False
    record_type: type[Record] = Record
    events: Path | None = None


def open_sinks(
    spec: SinkSpec,
    state: Path | None,
    position: dict[str, Any],
    is_stopping: Callable[[], bool],
    notify: Callable[[str], None],
) -> list[Sink]:
    """A file comes first, since it may renumber records."""
    sinks: list[Sink] = []
    resumed = position if spec.resumes else None
    if spec.output:
        sinks.append(RecordFile(spec.output, resumed, spec.dated, spec.record_type, notify))
    if spec.events:
        sinks.append(EventFile(spec.events, resumed))
    if spec.to_stdout:
        receipt = journal_folder(state) / RECEIPT if state else None
        if receipt and not spec.resumes:  # its rows were another state's
            receipt.unlink(missing_ok=True)
        sinks.append(StandardOutput(position, is_stopping, receipt))
    return sinks
