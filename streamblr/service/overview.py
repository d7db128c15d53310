"""What the service can say of itself: its health, its events and its keys."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from .._types import Json
from ..detection.events import show_event
from ..io.formats.names import listed
from ..monitor.results import KeyView
from ..time.durations import DAY
from .health import Trouble, gathered
from .status import JobStatus
from .store import Store
from .store.events import StoredEvent

_WARMING_ROWS = 300
_MOST_ENDED = 20  # in a status


class Overview:
    """Any thread may use it. `problems` gives those that are of no single watch."""

    def __init__(
        self,
        jobs: Callable[[], dict[str, JobStatus]],
        store: Store,
        problems: Callable[[], Iterable[Trouble]],
    ) -> None:
        self.jobs, self._store, self._problems = jobs, store, problems

    def watch(self, name: str) -> JobStatus:
        if name not in (jobs := self.jobs()):
            raise ValueError(f"there is no watch {name!r}; they are {listed(jobs)}")
        return jobs[name]

    def problems(self) -> list[str]:
        of_jobs = (problem for status in self.jobs().values() for problem in status.problems())
        return [problem.in_words() for problem in gathered([*self._problems(), *of_jobs])]

    def is_answered(self, event: StoredEvent) -> bool:
        return bool(event.answer or self._store.mutes.until(event.watch, event.state.key))

    def open_events(self, search: str = "") -> list[StoredEvent]:
        """Those with no answer first, and then the worst."""
        events = self._store.events.all_open(self.jobs())
        if words := search.casefold().split():
            events = [event for event in events if has_all(event.words, words)]
        events.sort(key=lambda event: (self.is_answered(event), -event.state.severity, event.id))
        return events

    def watches(self) -> list[Json]:
        return [
            {
                "watch": name,
                "state": status.condition(),
                "rows": status.job.summary.scores.rows if status.job else 0,
                "keys": status.job.summary.keys if status.job else 0,
                "open_events": len(self._store.events.all_open([name])),
            }
            for name, status in self.jobs().items()
        ]

    def describe(self, status: JobStatus, keys: Sequence[str | None]) -> list[Json]:
        views = status.job.engine.views(keys) if status.job else [None] * len(keys)
        return [self._describe(status, *pair) for pair in zip(keys, views, strict=True)]

    def _describe(self, status: JobStatus, key: str | None, view: KeyView | None) -> Json:
        name, reading, read_at = status.config.name, None, None
        if view and not math.isnan(view.seconds):
            reading = None if status.config.monitor.is_machine else view.latest
            read_at = view.form.show(view.seconds)
        until = self._store.mutes.until(name, key)
        events = self._store.events.open_of(name).get(key, {}).values()
        return {
            "watch": name,
            "key": key,
            "state": state_of(view),
            "reading": reading,
            "unit": view.signal.unit if view else "",
            "time": read_at,
            "muted_until": until and datetime.fromtimestamp(until, UTC).isoformat("T", "seconds"),
            "events": [_as_json(e) for e in sorted(events, key=lambda e: -e.state.severity)],
        }

    def status(self) -> Json:
        """Every key, those with events first; and the worst events that ended in the last day."""
        jobs, ranks = self.jobs(), dict[tuple[str, str | None], int]()
        for event in self.open_events():
            ranks.setdefault((event.watch, event.state.key), len(ranks))
        keys = []
        for name, status in jobs.items():
            troubled = list(self._store.events.open_of(name))
            keys += self.describe(status, list(dict.fromkeys([*troubled, *status.keys])))
        keys.sort(key=lambda key: ranks.get((key["watch"], key["key"]), len(ranks)))
        ended, count = self._store.events.ended(jobs, time.time() - DAY, (), 0, _MOST_ENDED)
        return {
            "problems": self.problems(),
            "watches": self.watches(),
            "keys": keys,
            "ended": [{"watch": event.watch} | _as_json(event) for event in ended],
            "ended_count": count,
        }


def state_of(view: KeyView | None) -> str:
    if view is None:
        return "limits only"
    return "watching" if view.learned >= _WARMING_ROWS else "warming up"


def has_all(text: str, words: Iterable[str]) -> bool:
    return all(word in text for word in words)


def _as_json(event: StoredEvent) -> Json:
    fields = msgspec.structs.asdict(show_event(event.state))
    return fields | {"id": event.id, "acked": event.answer == "ack"}
