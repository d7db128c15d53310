"""A job's features to come, from a file that may be replaced or from a topic."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from .._errors import EXPECTED, Phrase, UsageError
from .._log import log
from ..config.job import JobConfig
from ..io.formats.block import Block
from ..io.formats.reader import FormatReader
from ..io.sources.opening import is_connection, open_source

_MOST_WAITING, _RETRY_SECONDS = 1000, 5.0


class FutureFeed:
    """Supplies new rows of future features; the job calls `take` before each block. A file's header
    is the line that names one of the `anchors`."""

    def __init__(self, config: JobConfig) -> None:
        assert config.future
        self._source = replace(config.input, source=config.future, columns=(), follow=False)
        self._blocks: deque[Block] = deque(maxlen=_MOST_WAITING)
        self._stopped, self._seen = threading.Event(), (0, 0)
        self.failure: str | None = None
        self._is_topic = is_connection(config.future)
        if self._is_topic and not config.future.startswith("mqtt"):
            raise UsageError(Phrase("{future} is a file or an MQTT topic"))
        self._role = f"future-{config.name}".rstrip("-")
        self._thread = threading.Thread(target=self._listen, daemon=True)

    def open(self) -> None:
        if self._is_topic:
            self._thread.start()
        else:
            Path(self._source.source).stat()

    def _listen(self) -> None:
        while not self._stopped.is_set():
            try:
                source = open_source(self._source, role=self._role)
                reader = FormatReader(self._source, [""], True)
                with closing(source), closing(source.read()) as batches:
                    for batch in batches:
                        if self._stopped.is_set():
                            return
                        self.failure = source.outage()
                        self._blocks.extend(
                            parsed.block for parsed in (reader.read(batch) if batch else ())
                        )
            except EXPECTED as error:
                log.info(Phrase("{future} cannot be read: {}", error))
                self.failure = str(error)
                self._stopped.wait(_RETRY_SECONDS)

    def take(self, anchors: Sequence[str]) -> list[Block]:
        if self._is_topic:
            return [self._blocks.popleft() for _ in range(len(self._blocks))]
        try:
            status = Path(self._source.source).stat()
            if self._seen == (now := (status.st_mtime_ns, status.st_size)):
                return []
            self._seen, self.failure = now, None
            return list(
                FormatReader(self._source, anchors, False).blocks(open_source(self._source))
            )
        except FileNotFoundError:  # it may only be being replaced
            self._seen, self.failure = (0, 0), f"there is no {self._source.source}"
            return []
        except (OSError, ValueError) as error:
            log.info(Phrase("{future} cannot be read: {}", error))
            self.failure = str(error)
            return []

    def close(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()
