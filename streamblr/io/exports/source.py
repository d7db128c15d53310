"""Finished files as one source. What is unpacked, joined or sorted goes to a private folder."""

from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase, UsageError
from ..._log import log
from ...checkpoint.position import Position
from ...checkpoint.states import Schema
from ...config.job import SourceConfig
from ...config.monitor import MonitorConfig
from ...time.ordering import Stamps, is_in_order, sorted_rows
from ..formats.time_columns import find_time
from ..sources.files import FileSource
from .containers import Text, Unpacker, files_of
from .joining import Spool, Texts
from .long_form import long_columns, write_wide


class Workroom:
    """A temporary folder, which is made only if it is needed."""

    def __init__(self) -> None:
        self._folder: TemporaryDirectory[str] | None = None
        self._numbers = count()

    def new_path(self) -> Path:
        self._folder = self._folder or TemporaryDirectory(prefix="streamblr-")
        (own := Path(self._folder.name, str(next(self._numbers)))).mkdir()
        return own / "rows"

    def unpack(self, config: SourceConfig, written: Collection[Path] = ()) -> list[Text]:
        unpacker = Unpacker(self.new_path, config.sheet)
        paths = files_of([config.source, *config.others], written)
        return [text for path in paths for text in unpacker.texts(Text(path, str(path)))]

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


class Export(FileSource):
    """With a monitor's `columns`, its rows come in time order. `written` are the job's files."""

    def __init__(
        self,
        config: SourceConfig,
        position: Position | None,
        columns: MonitorConfig | None,
        written: Collection[Path] = (),
    ) -> None:
        self._room, self._config = Workroom(), config
        try:
            texts = self._room.unpack(config, written)
            # If an earlier run began this file unsorted, keep that order, or rows would repeat.
            is_begun = position and any(own.name == texts[0].path.name for own in position.files)
            is_plain = len(texts) == 1 and texts[0].name == str(texts[0].path)
            self._use(texts[0].path, config.encoding)
            if not (is_begun and is_plain and Path(config.source).is_file()):
                self._arrange(texts, columns)
        except BaseException:
            self._room.close()
            raise
        super().__init__(self._config, position, bool(columns and columns.time))
        self.name = config.source + f" and {len(config.others)} more" * bool(config.others)

    def _use(self, path: Path, encoding: str | None = "utf-8") -> None:
        self._config = replace(self._config, source=str(path), encoding=encoding, others=())

    def _arrange(self, files: list[Text], columns: MonitorConfig | None) -> None:
        texts, stamps = (
            Texts(files, self._config, [*(columns.targets if columns else ()), ""]),
            None,
        )
        # What is wrong with a single file is best told as it is read.
        with suppress(*[ValueError] * (len(files) == 1)):
            first = next(texts.blocks(), None)
            if columns and first and (long := long_columns(first, columns)):
                if write_wide(texts, long, columns, path := self._room.new_path()):
                    self._config = replace(self._config, delimiter=None, format=None, columns=())
                    return self._use(path)
            elif columns and not columns.hold:  # with `hold`, late targets are expected
                named = {name: getattr(columns, name) for name in ("time", "time_format", "key")}
                own = replace(MonitorConfig(all=True), features=columns.named_features, **named)
                if not texts.never_steps_back(own, Schema(features=())):
                    stamps = texts.stamps(own, Schema(features=()))
                    if not stamps and first and (columns.lags or columns.horizon or columns.alarms):
                        stamps = _if_newest_first(texts, replace(own, time=find_time(first)))
        is_ordered = not stamps or is_in_order(stamps)
        if is_ordered and len(files) == 1:
            return None
        spool = Spool(texts, self._room.new_path())
        rows = sorted_rows(stamps, spool.digests) if stamps else None
        if rows is None and len(files) == 1:
            return None
        if rows is not None and stamps and len(files) > 1:
            places = np.unique(np.column_stack([stamps.seconds, stamps.keys])[rows], axis=0)
            if len(places) < 0.7 * len(rows):
                doubt = "the files have different readings for the same times"
                advice = "if each is a device, name its column with {key}, or read them one by one"
                raise UsageError(Phrase("{}, so they are not one series; " + advice, doubt))
        if rows is not None:
            copies = len(spool.digests) - len(rows)
            left_out = f", and {copies:,} that came twice are left out" * bool(copies)
            log.info(f"the rows are read in time order{left_out}; lines are counted in that order")
        spool.write(
            np.arange(len(spool.digests)) if rows is None else rows, path := self._room.new_path()
        )
        return self._use(path)

    def close(self) -> None:
        self._room.close()


def _if_newest_first(texts: Texts, config: MonitorConfig) -> Stamps | None:
    """Times from a date column that the user did not name, if they run newest first. In any other
    order, the dates may not be the times of the readings."""
    stamps = texts.stamps(config, Schema(features=()))
    is_reversed = stamps and is_in_order(stamps._replace(seconds=-stamps.seconds))
    return stamps if stamps and is_reversed and stamps.form.has_dates else None
