"""People's answers to events. The page, the command line and MQTT all give them here."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import msgspec

from .._errors import CellError
from .._text import counted
from ..checkpoint.states import EventState
from ..detection.events import EventUpdate
from ..io.formats.labels import key_text
from ..monitor.engine import Engine
from ..runner.job import Job
from ..time.durations import duration, shown_duration
from ..time.reading import TimeReader
from .learning import withdraw
from .overview import Overview
from .status import JobStatus
from .store import Store
from .store.events import Answered, StoredEvent

_MUTED_FOR = "1d"
_OF_LIMITS = "limit", "forecast"


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    """It is to some `events`, to all the open ones that were raised `before` a moment and fit a
    `search`, or else to a watch and its key."""

    verb: Literal["ack", "mute", "unmute", "fine", "undo", "replaced", "withdraw"]
    watch: str | None = None
    key: str | None = None
    time: str | None = None  # how long, for mute; else the start of an event, or a reading's time
    events: list[int] | None = None
    before: float | None = None
    search: str = ""


class Answerer:
    """Any thread may use it. A mistake raises ValueError, and changes nothing."""

    def __init__(self, overview: Overview, store: Store) -> None:
        self._overview, self._store = overview, store

    def answer(self, answer: Answer) -> str:
        """Returns what it did, once that is on disk."""
        if answer.events is None and answer.before is None:
            return self._to_key(answer)
        if answer.before is not None:
            waiting = self._overview.open_events(answer.search)
            events = [event for event in waiting if event.raised <= answer.before]
        else:
            events = self._store.events.find(answer.events or [])
        if not events:
            raise ValueError("there is no such event")
        return self._to_events(answer, events)

    def _to_key(self, answer: Answer) -> str:
        if answer.watch is None:
            raise ValueError("say which watch, or which events")
        status, verb = self._overview.watch(answer.watch), answer.verb
        is_for_all = answer.key is None and verb in ("ack", "mute", "unmute")
        key = None if is_for_all else self._key(status, answer.key)
        if verb in ("mute", "unmute"):
            done = self._mute(answer, [(answer.watch, key)])
        elif verb == "replaced":
            done = status.change(partial(_replaced, key))
            status.readings.pop(key, None)
        elif verb == "withdraw":
            event = self._event(status, key, answer)
            done = status.change(partial(_withdraw, self._store, key, event, answer.time))
        elif verb == "ack":
            events = self._store.events.all_open([answer.watch])
            done = self._acknowledge([e for e in events if is_for_all or e.state.key == key])
        elif event := self._event(status, key, answer):
            return self._to_events(answer, [event])
        else:
            raise ValueError(f"there is no such event{' to undo' * (verb == 'undo')}")
        status.touch(status.keys if is_for_all else [key])
        return status.config.name + f" {key}" * (key is not None) + f": {done}"

    def _to_events(self, answer: Answer, events: list[StoredEvent]) -> str:
        subjects = list(dict.fromkeys((event.watch, event.state.key) for event in events))
        statuses = {watch: self._overview.watch(watch) for watch, _ in subjects}
        if answer.verb == "ack":
            done = self._acknowledge([event for event in events if event.is_open])
        elif answer.verb in ("mute", "unmute"):
            done = self._mute(answer, subjects)
        elif answer.verb == "fine":
            done = self._call_fine(events)
        elif answer.verb == "undo":
            done = self._undo(events)
        elif answer.verb == "withdraw" and len(events) == 1:
            change = partial(_withdraw, self._store, subjects[0][1], events[0], None)
            done = statuses[events[0].watch].change(change)
        else:
            raise ValueError(
                f"{answer.verb} is for one {'key' if answer.verb == 'replaced' else 'event'}"
            )
        for watch, key in subjects:
            statuses[watch].touch([key])
        whom = " ".join(filter(None, subjects[0]))
        return f"{whom if len(subjects) == 1 else counted(len(subjects), 'key')}: {done}"

    def _key(self, status: JobStatus, key: str | None) -> str | None:
        """One that there is no room for has events, and no model."""
        name, key = status.config.name, key_text(key)
        if key in self._store.events.open_of(name) or (name, key) in self._store.mutes.current():
            return key
        if not (status.job and status.job.summary.keys):
            raise ValueError(f"{name} has had no reading")
        return status.job.engine.key(key)

    def _event(self, status: JobStatus, key: str | None, answer: Answer) -> StoredEvent | None:
        """The one under way at that time; or else the latest, an open one first."""
        self._store.write()
        events = self._store.events.of_key(status.config.name, key, most=10_000)
        if answer.verb == "undo":
            events = [event for event in events if event.answer]
        if answer.time:
            view = status.job.engine.view(key) if status.job else None
            at, now = _seconds(answer.time), view.seconds if view else math.inf
            events = [
                e for e in events if e.state.start - 1e-3 <= at <= (e.state.end or now) + 1e-3
            ]
        return max(
            events,
            key=lambda event: (event.is_open and not answer.time, event.state.start),
            default=None,
        )

    def _mute(self, answer: Answer, subjects: list[tuple[str, str | None]]) -> str:
        seconds = duration("time", answer.time or _MUTED_FOR)
        self._store.mutes.set(subjects, seconds if answer.verb == "mute" else -1)
        if answer.verb == "mute":
            return f"no notices for {shown_duration(seconds)}"
        if any(self._store.mutes.until(*subject) for subject in subjects):
            return "still muted, since its whole watch is"
        return "notices are on again"

    def _record(self, events: Sequence[StoredEvent], answered: Answered) -> None:
        """In one transaction, however many they are."""
        self._store.events.answer(events, answered)
        try:
            self._store.write()
        except OSError:
            for event in events:
                self._store.events.answer([event], event.answer)
            raise

    def _acknowledge(self, events: list[StoredEvent]) -> str:
        if not events:
            raise ValueError("there is no open event")
        self._record(events, "ack")
        causes = ", ".join(dict.fromkeys(event.state.cause for event in events))
        return f"known, and not repeated: {counted(len(events), 'event')} ({causes})"

    def _change_models(
        self,
        events: list[StoredEvent],
        change: Callable[..., list[EventUpdate]],
        record: Callable[[list[StoredEvent]], None],
    ) -> None:
        """Each watch is saved once. `change` is a method of its engine, which takes the events,
        and `record` then tells the store."""

        def apply(events: list[StoredEvent], job: Job) -> str:
            job.report(change(job.engine, *(event.state for event in events)))
            record(events)
            return ""

        for watch in dict.fromkeys(event.watch for event in events):
            of_watch = [event for event in events if event.watch == watch]
            self._overview.watch(watch).change(partial(apply, of_watch))

    def _call_fine(self, events: list[StoredEvent]) -> str:
        faults = [event for event in events if event.state.cause not in _OF_LIMITS]
        if not faults:
            raise ValueError(
                "that event comes from a limit that you set; change the limit, or ack it"
            )
        self._change_models(
            faults, Engine.excuse, partial(self._store.events.answer, answer="fine")
        )
        left = len(events) - len(faults)
        others = f"; {counted(left, 'event')} of limits stayed as before" if left else ""
        were = "was no fault" if len(faults) == 1 else "were no faults"
        return f"{self._named(faults)} {were}, and similar events will not be raised{others}"

    def _undo(self, events: list[StoredEvent]) -> str:
        if not (events := [event for event in events if event.answer]):
            raise ValueError("that event has no answer to undo")
        excused = [event for event in events if event.answer == "fine"]
        self._change_models(excused, Engine.unexcuse, self._store.events.take_back_fine)
        self._record([event for event in events if event.answer == "ack"], "")
        return f"the answer to {self._named(events)} is undone"

    def _named(self, events: list[StoredEvent]) -> str:
        if len(events) > 1:
            return counted(len(events), "event")
        state: EventState = events[0].state
        zone = self._overview.watch(events[0].watch).config.monitor.tz
        return f"the {state.cause} of {state.form.in_words(state.start, zone)}"


def _seconds(text: str) -> float:
    try:
        return float(text) if text.replace(".", "", 1).isdigit() else TimeReader().read(text)[0]
    except CellError:
        raise ValueError(f"{text!r} is no time; write it as in 2026-03-01T06:00:00Z") from None


def _replaced(key: str | None, job: Job) -> str:
    job.report(job.engine.renew(job.engine.key(key)))
    return "it is learned afresh"


def _withdraw(
    store: Store, key: str | None, event: StoredEvent | None, time: str | None, job: Job
) -> str:
    if not job.config.monitor.horizon:
        raise ValueError("it has no horizon, so there is no forecast to withdraw a reading from")
    view = job.engine.view(job.engine.key(key))
    assert view
    if not event:
        first = last = _seconds(time) if time else view.seconds
    elif event.state.end is not None:
        first, last = event.state.start, event.state.end
    else:  # a spike stays open for some quiet rows after it
        first = event.state.start
        last = first if event.state.cause == "spike" else view.seconds
    withdraw(job, store.readings, key, first - 1e-3, last + 1e-3)
    ends = (view.form.in_words(end, job.config.monitor.tz) for end in (first, last))
    return f"the forecast now leaves out the readings of {' to '.join(dict.fromkeys(ends))}"
