"""The live page: is the service healthy, what needs me now, and what happened since I looked."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup

from .._text import number, printable
from .._types import Json
from ..detection.events import grade_of
from ..forecasting.describing import forecast_text
from ..monitor.events import without_fine_mark
from ..monitor.results import KeyView
from ..pages.rendering import render
from ..signals.units import with_unit
from ..time.durations import DAY
from .health import length_in_words
from .overview import Overview, has_all, state_of
from .status import JobStatus
from .store import Store
from .store.events import StoredEvent

_EVENTS_A_PAGE, _KEYS_A_PAGE = 10, 20
_MOST_PROBLEMS, _MOST_WATCHES, _MOST_MUTES, _MOST_SENSORS, _MOST_WORDS = 8, 100, 50, 6, 10
_PageNumber = Annotated[int, msgspec.Meta(ge=0, le=10**6)]


class FrontQuery(msgspec.Struct):
    search: Annotated[str, msgspec.Meta(max_length=200)] = ""
    since: float | None = None  # by the service's clock; by default, a day ago
    open_page: _PageNumber = 0
    ended_page: _PageNumber = 0
    keys_page: _PageNumber = 0
    watch: str | None = None  # and the key, of the one that is looked at
    key: str = ""


class ListPage(NamedTuple):
    """Of a list."""

    name: str
    number: int
    size: int
    total: int

    @classmethod
    def of(cls, name: str, wanted: int, size: int, total: int) -> "ListPage":
        return cls(name, min(wanted, max(total - 1, 0) // size), size, total)

    @property
    def start(self) -> int:
        return self.number * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)


class FrontPage:
    """Gathers what the page shows. Any thread may use it."""

    def __init__(self, overview: Overview, store: Store) -> None:
        self._overview, self._store = overview, store

    def html(self, query: FrontQuery) -> Markup:
        now, overview = time.time(), self._overview
        words = printable(query.search).casefold().split()[:_MOST_WORDS]
        problems, watches = overview.problems(), overview.watches()
        waiting = overview.open_events(" ".join(words))
        open_page = ListPage.of("open_page", query.open_page, _EVENTS_A_PAGE, len(waiting))
        since = now - DAY if query.since is None else query.since
        ended, ended_page = self._ended(since, words, query.ended_page)
        keys, keys_page = self._keys(words, query.keys_page)
        mutes = [
            item for item in self._store.mutes.current().items() if item[0][0] in overview.jobs()
        ]
        page = render(
            "front.html",
            now=now,
            search=query.search,
            problems=problems[:_MOST_PROBLEMS],
            more_problems=max(len(problems) - _MOST_PROBLEMS, 0),
            watches=sorted(watches, key=lambda watch: watch["state"] == "connected")[
                :_MOST_WATCHES
            ],
            watch_count=len(watches),
            key_count=sum(watch["keys"] for watch in watches),
            chosen=self._chosen(query.watch, query.key or None) if query.watch else None,
            waiting=list(map(self._event, waiting[open_page.start : open_page.end])),
            unanswered=sum(not overview.is_answered(event) for event in waiting),
            open_page=open_page,
            ended=list(map(self._event, ended)),
            ended_page=ended_page,
            since=length_in_words(now - since) if since else None,
            mutes=[
                _subject(*subject) | {"left": length_in_words(until - now)}
                for subject, until in mutes[:_MOST_MUTES]
            ],
            mute_count=len(mutes),
            keys=keys,
            keys_page=keys_page,
        )
        return Markup(page)

    def _ended(
        self, since: float, words: list[str], wanted: int
    ) -> tuple[list[StoredEvent], ListPage]:
        def read(page: int) -> tuple[list[StoredEvent], int]:
            jobs, skipped = self._overview.jobs(), page * _EVENTS_A_PAGE
            return self._store.events.ended(jobs, since, words, skipped, _EVENTS_A_PAGE)

        events, total = read(wanted)
        page = ListPage.of("ended_page", wanted, _EVENTS_A_PAGE, total)
        return events if page.number == wanted else read(page.number)[0], page

    def _keys(self, words: list[str], wanted: int) -> tuple[list[Json], ListPage]:
        found = [
            (status, key)
            for name, status in self._overview.jobs().items()
            for key in status.keys
            if not words or has_all(f"{name} {key or ''}".casefold(), words)
        ]
        page, shown = ListPage.of("keys_page", wanted, _KEYS_A_PAGE, len(found)), []
        for status, pairs in groupby(found[page.start : page.end], lambda pair: pair[0]):
            keys = [key for _, key in pairs]
            views = status.job.engine.views(keys) if status.job else []
            shown += [self._key(status, key, view) for key, view in zip(keys, views, strict=False)]
        return shown, page

    def _key(self, status: JobStatus, key: str | None, view: KeyView | None) -> Json:
        name, config, reading, read_at = status.config.name, status.config.monitor, "", ""
        if view and not math.isnan(view.seconds):
            reading = "" if config.is_machine else f"{number(view.latest)} {view.signal.unit}"
            read_at = view.form.in_words(view.seconds, config.tz)
        events = self._store.events.open_of(name).get(key, {}).values()
        return _subject(name, key) | {
            "state": state_of(view),
            "causes": [event.state.cause for event in events],
            "is_muted": bool(self._store.mutes.until(name, key)),
            "reading": reading,
            "time": read_at,
        }

    def _event(self, event: StoredEvent) -> Json:
        state, config = event.state, self._overview.watch(event.watch).config.monitor
        message = state.message.removeprefix(printable(f"{state.key}: "))
        return _subject(event.watch, state.key) | {
            "id": event.id,
            "cause": state.cause,
            "message": without_fine_mark(message),
            "severity": f"{state.severity:.1f}",
            "grade": grade_of(state.severity),
            "is_open": event.is_open,
            # Readings still come for a while after an event's end.
            "is_live": event.is_open or time.time() - event.changed < 60 * event.interval,
            "age": length_in_words(time.time() - event.changed),
            "answer": event.answer,
            "is_muted": bool(self._store.mutes.until(event.watch, state.key)),
            "may_be_fine": state.cause not in ("limit", "forecast"),
            "may_withdraw": bool(config.horizon) and state.cause not in ("silent", "forecast"),
        }

    def _chosen(self, watch: str, key: str | None) -> Json | None:
        if not (status := self._overview.jobs().get(watch)):
            return None
        config, forecast = status.config.monitor, ""
        view = status.job.engine.view(key) if status.job else None
        events = self._store.events.of_key(watch, key, _EVENTS_A_PAGE)
        if not (view or events):
            return None
        if status.job and view and config.horizon:
            with suppress(ValueError):
                forecast = forecast_text(status.job.engine.forecast(key), config.level)
        return self._key(status, key, view) | {
            "charts": _charts(status, key, view, events) if view else {},
            "forecast": forecast,
            "level": config.level,
            "events": list(map(self._event, events)),
        }


def _subject(watch: str, key: str | None) -> Json:
    """The texts that go back to the service are in JSON, which no escaping for a page changes."""
    place: dict[str, Any] = {"watch": watch, "key": key or ""}
    title = watch if key is None else f"{watch} · {key}"
    return {"title": title, "query": urlencode(place), "subject": {"watch": watch, "key": key}}


def _charts(
    status: JobStatus, key: str | None, view: KeyView, events: Sequence[StoredEvent]
) -> dict[str, str]:
    """Each one's title and query. Of a machine's sensors, those that were blamed come first."""
    config, place = status.config.monitor, {"watch": status.config.name, "key": key or ""}
    if not (config.is_machine and status.job):
        return {with_unit(config.target_name, view.signal.unit): urlencode(place)}
    sensors = status.job.engine.record_type.sensors
    blamed = (name for event in events for name in event.state.signals[:1] if name in sensors)
    names = list(dict.fromkeys([*blamed, *sensors]))[:_MOST_SENSORS]
    return {name: urlencode(place | {"sensor": name}) for name in names}
