"""A checkpoint: what a monitor knows as a whole, what each key knows, and a job's position."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from .._types import Json, Name
from ..config.monitor import MonitorConfig
from ..time.stamps import TimeForm
from .model import MODEL, VERSION, ModelState
from .position import Position


class Schema(Struct, frozen=True):
    """What the first rows showed, so that later rows are read the same way."""

    features: tuple[str, ...] | None = None
    late: tuple[str, ...] = ()  # the last of those, which had no values in the first rows
    # Columns that have had values and are no features, where the features were not named.
    passed_over: tuple[str, ...] | None = None
    is_text: dict[str, bool] = {}  # a feature that is not here has yet to show its kind
    text_cells: dict[str, int] = {}  # counted for such a feature
    decimal: str | None = None
    date_order: str | None = None
    digits: str | None = None  # what the bare numbers among its times are
    multipliers: tuple[str, ...] = ()  # columns in which K or B is a unit, since all cells have it
    index: str | None = None  # the name of the frames' index, if that gives the times
    zone: str | None = None  # of the frames' times
    unit: str | None = None  # the target's, if its header gives one


class Scores(Struct):
    """Counts over all keys, since the first row."""

    rows: int = 0
    learned: int = 0
    predicted: int = 0
    anomalies: int = 0
    # Over learned rows whose forecast was bounded.
    scored: int = 0
    covered: int = 0
    absolute_error: float = 0.0
    skipped: dict[str, int] = {}  # by kind of problem
    headings: int = 0  # lines of a source that were titles, names, units or comments
    events: dict[str, int] = {}  # by cause

    @property
    def mean_error(self) -> float:
        return self.absolute_error / self.scored if self.scored else math.nan

    @property
    def coverage(self) -> float:
        return self.covered / self.scored if self.scored else math.nan

    def _copy(self) -> Scores:
        return replace(self, skipped=dict(self.skipped), events=dict(self.events))

    def __add__(self, other: Scores) -> Scores:
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: Any = (dict(Counter(a) + Counter(b)) if type(a) is dict else a + b for a, b in pairs)
        return Scores(*sums)


class EventState(Struct):
    """An `Event` whose times are still numbers."""

    key: str | None
    slot: int  # a key has at most one open event in each
    cause: str
    form: TimeForm
    start: float
    opened: float
    end: float | None
    peak: float
    expected: float
    observed: float
    message: str
    signals: tuple[str, ...] = ()
    answer: str = ""  # "fine" suppresses similar events; "past" was closed at a history's end
    severity: float = 0.0
    # What "fine" goes by: its furthest departure, with its sign, and for how long it has gone on.
    size: float = 0.0
    lasted: float = 0.0
    row: int = 0  # that raised it, or 0 if the clock did


class MonitorState(Struct, frozen=True):
    config: MonitorConfig
    model: tuple[str, Json]  # the kind and the parameters of a new key's
    schema: Schema = Schema()
    scores: Scores = field(default_factory=Scores)
    last_row: int = 0  # ahead of the scores if a crash cost the models some rows
    unwatched: tuple[float, ...] = ()  # a silence that spans one of these times is no event
    left_out: tuple[tuple[str | None, float, float], ...] = ()  # keys' spans, never to be learned
    events: list[EventState] = []  # oldest first
    future: tuple[Json, ...] = ()  # rows that `expect` was given
    has_learned: bool = True  # if not, the next run may use any config
    lacks_time: bool = False  # its rows are timed, but its config does not say how


class KeyCheckpoint(Struct):
    key: Name  # None for a lone model
    parts: dict[str, ModelState]  # by component. With no model, the key has had no target yet
    text: str | None = None  # as rows spell it, where that is not plain from the key
    place: int = 0  # among the keys


class Checkpoint(Struct):
    """Models that were saved alone have no `monitor`."""

    keys: list[KeyCheckpoint]
    monitor: MonitorState | None = None
    position: Position | None = None
    name: str = ""  # what errors call it
    version: int = VERSION  # of its file

    @property
    def has_learned(self) -> bool:
        return not self.monitor or self.monitor.has_learned

    def models(self) -> dict[Name, ModelState]:
        return {
            saved_key.key: saved_key.parts[MODEL]
            for saved_key in self.keys
            if MODEL in saved_key.parts
        }

    def take_keys(self) -> Iterator[KeyCheckpoint]:
        """Lets go of each, so that thousands of models need no second copy in memory."""
        self.keys.reverse()
        while self.keys:
            yield self.keys.pop()

    def split(self, share_of: Callable[[KeyCheckpoint], int]) -> dict[int | None, Checkpoint]:
        """Split the keys by `share_of`. The first share gets all the scores. The result also has a
        checkpoint with no keys, under None."""
        assert self.monitor
        empty = replace(self.monitor, scores=Scores(), last_row=0)
        shares: dict[int | None, list[KeyCheckpoint]] = {}
        for saved_key in self.keys:
            shares.setdefault(share_of(saved_key), []).append(saved_key)
        parts: dict[int | None, Checkpoint] = {}
        shares[None] = []
        for share, keys in shares.items():
            names = {saved_key.key for saved_key in keys}
            events = [event for event in self.monitor.events if event.key in names]
            monitor = empty if parts or not keys else self.monitor
            parts[share] = Checkpoint(keys, replace(monitor, events=events))
        return parts

    @staticmethod
    def join(parts: Iterable[Checkpoint], name: str) -> Checkpoint:
        """The reverse of `split`."""
        keys, monitors = list[KeyCheckpoint](), list[MonitorState]()
        for part in parts:
            keys += part.keys
            monitors += filter(None, [part.monitor])
        events = (event for monitor in monitors for event in monitor.events)
        whole = replace(
            max(monitors, key=lambda monitor: len(monitor.schema.is_text)),
            scores=sum((monitor.scores for monitor in monitors), Scores()),
            last_row=sum(monitor.last_row for monitor in monitors),
            events=sorted(events, key=lambda event: event.start),
            has_learned=any(monitor.has_learned for monitor in monitors),
        )
        return Checkpoint(keys, whole, name=name)
