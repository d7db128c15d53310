"""The watches of one source: keeping each one's failure to itself, and saving them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from ..io.sources.base import Json, Source
from .job import Saving, Watch

OnFailure: TypeAlias = Callable[[Watch, Exception], None]
_Result = TypeVar("_Result")


class Roster:
    def __init__(
        self,
        source: Source,
        position: Callable[[], Json],
        watches: Sequence[Watch],
        on_failure: OnFailure | None,
    ) -> None:
        self._source, self._position, self._on_failure = source, position, on_failure
        self._saving: Saving | None = None
        self._due: list[Watch] = []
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
        self._stop_saving()
        self.watches = [other for other in self.watches if other is not watch]
        self._source.keep_from(watch.saved_position)
        with suppress(OSError):
            watch.close()

    def save(self) -> None:
        """All at once, while the feed waits."""
        self._stop_saving()
        position, self._due = self._position(), []
        self.each(lambda watch: watch.save(position), self.current())
        self._trim()

    def begin_saving(self) -> None:
        """One after another, beside the feed. Each is saved where it then is."""
        self._due = self.current()
        self.is_saving()

    def is_saving(self) -> bool:
        """Raises once for each save that fails."""
        if self._saving and self._saving.is_alive():
            return True
        saving, self._saving = self._saving, None
        if saving and saving.error:
            raise saving.error
        while self._due and not self._saving:
            if (watch := self._due.pop(0)) in self.watches:
                begun = self.each(lambda own: own.save(self._position(), True), [watch])
                self._saving = next(iter(begun), None)
        if saving and not self._saving:
            self._trim()
        return self._saving is not None

    def _trim(self) -> None:
        if positions := [watch.saved_position for watch in self.watches if watch.state]:
            self._source.saved(positions)

    def _stop_saving(self) -> None:
        """If the one in hand fails, the last good state stays."""
        if self._saving:
            self._saving.finish()
        self._saving = None

    def close(self) -> None:
        self._stop_saving()
        for watch in self.watches:
            watch.close()
