"""The watches of one source: keeping each one's failure to itself, and saving them together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from ..sources.base import Json, Source
from .saving import BackgroundSave
from .watch import Watch

OnFailure: TypeAlias = Callable[[Watch, Exception], None]
_Result = TypeVar("_Result")


class Roster:
    def __init__(
        self, source: Source, watches: Sequence[Watch], on_failure: OnFailure | None
    ) -> None:
        self._source, self._on_failure = source, on_failure
        self._saving: BackgroundSave | None = None
        self.watches: list[Watch] = []
        self.replace(watches)

    def replace(self, watches: Sequence[Watch]) -> None:
        for watch in watches:
            watch.is_ahead = self._source.is_behind(watch.saved_position)
        self.watches = list(watches)

    def current(self) -> list[Watch]:
        """Those that are where the source is."""
        for watch in self.watches:
            watch.is_ahead = watch.is_ahead and self._source.is_behind(watch.saved_position)
        return [watch for watch in self.watches if not watch.is_ahead]

    def each(
        self, action: Callable[[Watch], _Result], watches: list[Watch] | None = None
    ) -> list[_Result]:
        """The results of those, by default all, that come through it."""
        watches = self.watches if watches is None else watches
        if not self._on_failure:
            return list(map(action, watches))
        results = []
        for watch in watches:
            try:
                result = action(watch)
                if watch.refusal:
                    raise ValueError(watch.refusal)
                results.append(result)
            except Exception as error:
                self._drop(watch)
                self._on_failure(watch, error)
        return results

    def _drop(self, watch: Watch) -> None:
        """Its models may be ahead of its sinks, so it goes back to its last save."""
        self._finish_saving()
        self.watches = [other for other in self.watches if other is not watch]
        self._source.keep_from(watch.saved_position)
        with suppress(OSError):
            watch.close()

    def save(self, layout: Json | None, in_background: bool = False) -> None:
        self._finish_saving()
        position = self._source.position() | {"layout": layout}
        self.each(lambda watch: watch.prepare_save(position), self.current())
        if not any(watch.state for watch in self.watches):
            return
        if in_background:
            self._saving = BackgroundSave([watch for watch in self.current() if watch.state])
        else:
            self.each(Watch.save, self.current())
            self._source.saved()

    def is_saving(self) -> bool:
        """Raises OSError once for a save that has failed."""
        if self._saving and self._saving.is_done():
            self._take_save()
        return self._saving is not None

    def _take_save(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.wait()
            for watch in saving.watches:
                watch.note_saved()
            self._source.saved()

    def _finish_saving(self) -> None:
        with suppress(OSError):  # the last good state stays
            self._take_save()

    def close(self) -> None:
        self._finish_saving()
        for watch in self.watches:
            watch.close()
