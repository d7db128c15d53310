"""Questions and answers from people. The page, the command line and MQTT all come through here."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Literal

import msgspec

from .._errors import CellError
from .._types import Json
from ..checkpoint.states import EventState
from ..detection.events import show_event
from ..io.formats.labels import key_text
from ..io.formats.names import listed
from ..runner.job import Job
from ..time.durations import duration, shown_duration
from ..time.reading import TimeReader
from .learning import withdraw
from .marks import Marks
from .status import JobStatus

_WARMING_ROWS = 300
_MUTED_FOR = "1d"


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    verb: Literal["ack", "mute", "unmute", "fine", "replaced", "withdraw"]
    watch: str
    key: str | None = None
    time: str | None = None  # how long, for mute; else the start of an event, or a reading's time


class Desk:
    """Any thread may use it. A mistake raises ValueError, and changes nothing."""

    def __init__(self, jobs: Callable[[], dict[str, JobStatus]], marks: Marks) -> None:
        self._jobs, self._marks = jobs, marks

    def watch(self, name: str) -> JobStatus:
        if name not in (jobs := self._jobs()):
            raise ValueError(f"there is no watch {name!r}; they are {listed(jobs)}")
        return jobs[name]

    def overview(self, search: str = "", most: int | None = None) -> Json:
        """The watches; and the keys that have each word of the search, those with events first."""
        words, jobs = search.casefold().split(), list(self._jobs().values())

        def found(troubled: bool) -> Iterator[tuple[JobStatus, str | None]]:
            for status in (status for status in jobs if status.job):
                name, events = status.config.name, status.open_events
                for key in list(events) if troubled else status.keys():
                    is_wanted = bool(events.get(key)) == troubled
                    if is_wanted and all(
                        word in f"{name} {key or ''}".casefold() for word in words
                    ):
                        yield status, key

        keys = list(islice(chain(found(True), found(False)), most and most + 1))
        watches = [
            {
                "watch": status.config.name,
                "state": status.condition(),
                "rows": status.job.summary.scores.rows if status.job else 0,
                "keys": status.job.summary.keys if status.job else 0,
                "open_events": sum(map(len, list(status.open_events.values()))),
            }
            for status in jobs
        ]
        shown = [self.describe(*own) for own in keys[:most]]
        return {"watches": watches, "keys": shown, "has_more": len(keys) > len(shown)}

    def describe(self, status: JobStatus, key: str | None) -> Json:
        name, view = status.config.name, status.job and status.job.engine.view(key)
        has_read, until = view and not math.isnan(view.seconds), self._marks.muted_until(name, key)
        events = [
            msgspec.structs.asdict(show_event(event)) | {"acked": self._marks.is_known(name, event)}
            for event in status.open_events.get(key, {}).values()
        ]
        return {
            "watch": name,
            "key": key,
            "state": "watching" if view and view.learned >= _WARMING_ROWS else "warming up",
            "reading": view.latest
            if view and has_read and not status.config.monitor.is_machine
            else None,
            "unit": view.signal.unit if view else "",
            "time": view.form.show(view.seconds) if view and has_read else None,
            "muted_until": until and datetime.fromtimestamp(until, UTC).isoformat("T", "seconds"),
            "events": events,
        }

    def answer(self, answer: Answer) -> str:
        """Returns what it did, once that is on disk."""
        status, verb = self.watch(answer.watch), answer.verb
        is_for_all = answer.key is None and verb in ("ack", "mute", "unmute")
        key = None if is_for_all else self._key(status, answer.key)
        subject = status.config.name + f" {key}" * (key is not None)
        if verb in ("mute", "unmute"):
            length = answer.time or _MUTED_FOR
            shown = shown_duration(seconds := duration("time", length))
            self._marks.mute(answer.watch, key, seconds if verb == "mute" else -1)
            done = f"no notices for {shown}" if verb == "mute" else "notices are on again"
            if verb == "unmute" and self._marks.muted_until(answer.watch, key):
                done = "still muted, since its whole watch is"
        elif verb == "ack":
            done = self._acknowledge(status, None if is_for_all else [key])
        else:
            change = {"fine": _fine, "replaced": _replaced, "withdraw": _withdraw}[verb]
            done = status.change(lambda job: change(job, key, answer.time))
        status.touch(status.keys() if is_for_all else [key], forget=verb == "replaced")
        return f"{subject}: {done}"

    @staticmethod
    def _key(status: JobStatus, key: str | None) -> str | None:
        if not (status.job and status.job.summary.keys):
            raise ValueError(f"{status.config.name} has had no reading")
        return status.job.engine.key(key_text(key))

    def _acknowledge(self, status: JobStatus, keys: list[str | None] | None) -> str:
        own = [status.open_events.get(key, {}) for key in keys or list(status.open_events)]
        if not (events := [event for by_slot in own for event in by_slot.values()]):
            raise ValueError("there is no open event")
        if status.runner:  # save first, or after a kill the event could reopen as a new one
            status.change(lambda _: "")
        for event in events:
            self._marks.acknowledge(status.config.name, event)
        return f"known, and not repeated: {', '.join(event.cause for event in events[:10])}"


def _seconds(text: str) -> float:
    try:
        return float(text) if text.replace(".", "", 1).isdigit() else TimeReader().read(text)[0]
    except CellError:
        raise ValueError(f"{text!r} is no time; write it as in 2026-03-01T06:00:00Z") from None


def _event(job: Job, key: str | None, time: str | None) -> EventState | None:
    """The one under way at that time; or else the latest, an open one first."""
    events = job.engine.events_of(key)
    if time:
        at, view = _seconds(time), job.engine.view(key)
        now = view.seconds if view else math.inf
        events = [e for e in events if e.start - 1e-3 <= at <= (e.end or now) + 1e-3]
    return max(events, key=lambda own: (own.end is None and not time, own.start), default=None)


def _fine(job: Job, key: str | None, time: str | None) -> str:
    if not (event := _event(job, key, time)):
        raise ValueError("there is no such event")
    if event.cause in ("limit", "forecast"):
        raise ValueError("that event comes from a limit that you set; change the limit, or ack it")
    job.report(job.engine.excuse(event))
    when = event.form.in_words(event.start)
    return f"the {event.cause} of {when} was no fault, and similar events will not be raised"


def _replaced(job: Job, key: str | None, _: str | None) -> str:
    job.report(job.engine.renew(key))
    return "it is learned afresh"


def _withdraw(job: Job, key: str | None, time: str | None) -> str:
    if not job.config.monitor.horizon:
        raise ValueError("it has no horizon, so there is no forecast to withdraw a reading from")
    event, view = _event(job, key, time), job.engine.view(key)
    assert view
    first = event.start if event else _seconds(time) if time else view.seconds
    last = first if not event else event.end
    if last is None:  # a spike stays open for some quiet rows after it
        last = first if event and event.cause == "spike" else view.seconds
    withdraw(job, key, first - 1e-3, last + 1e-3)
    span = " to ".join(dict.fromkeys(map(view.form.in_words, (first, last))))
    return f"the forecast now leaves out the readings of {span}"
