"""Notifications through apprise. Each receiver has a thread, so a slow one delays no other."""

import copy
import hashlib
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from .._errors import UsageError, require
from .._log import log
from .._text import printable
from ..detection.events import NOW_NORMAL
from ..io.backoff import Backoff
from ..io.sources.mqtt_session import VARIABLE
from .health import Trouble
from .store import Store
from .store.outbox import Notice

_POLL_SECONDS = 0.25
# A message waits until events pause this long, or at most that long.
_QUIET_SECONDS, _MOST_GATHER_SECONDS = 1.5, 30.0
# After a few messages in a row, a storm that goes on gets one digest in this time.
_BURST, _DIGEST_SECONDS = 5, 120.0
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 60.0
_MOST_NOTICES, _MOST_LINES = 20_000, 10
_SHORT_TEXT = 400  # after a failure the text is cut to this, which any receiver takes


class Receiver(NamedTuple):
    """One target of a URL. Each has its own place in the outbox, so one that is down loses nothing,
    and the others are told nothing twice."""

    name: str  # in the outbox, and it gives nothing of the URL away
    shown: str  # in the log
    sender: Any


def receivers_of(url: str, shown: str) -> list[Receiver]:
    """An error calls the URL as `shown`, since it may hold a secret."""
    apprise = require("apprise", "serve")
    if unset := [name for name in VARIABLE.findall(url) if not os.environ.get(name)]:
        raise UsageError(f"{shown} needs {unset[0]} in the environment")
    asset = apprise.AppriseAsset(
        app_id="streamblr", app_desc="streamblr", interpret_emojis=False, async_mode=False
    )
    whole = apprise.Apprise(asset=asset)
    if not whole.add(VARIABLE.sub(lambda found: os.environ[found[1]], url)):
        raise UsageError(
            f"{shown} is not a URL that apprise can send to, such as ntfy://host/topic"
        )
    servers = [single for server in whole for single in _by_target(server)]
    if any(len(server) > 1 for server in servers):
        raise UsageError(f"{shown} has several targets; give each a URL of its own")
    name = "apprise:" + hashlib.sha256(url.encode()).hexdigest()[:16]
    senders = [apprise.Apprise(server, asset=asset) for server in servers]
    if len(senders) == 1:
        return [Receiver(name, shown, senders[0])]
    return [
        Receiver(f"{name}/{number}", f"target {number} of {shown}", sender)
        for number, sender in enumerate(senders, 1)
    ]


def _by_target(server: Any) -> Iterator[Any]:
    if server.overflow_mode == "upstream":
        server.overflow_mode = type(server.overflow_mode)("split")
    name = next((n for n in ("topics", "targets") if type(vars(server).get(n)) is list), "")
    # Some plugins keep their targets in a set's order, which differs in each process.
    for target in sorted(vars(server).get(name) or [None], key=repr):
        single = copy.copy(server)
        if target is not None:
            setattr(single, name, [target])
        yield single


def _headline(notice: Notice) -> str:
    event = notice.event
    if not event:
        return f"{notice.watch}: {'failed' if notice.is_new else 'working again'}"
    if notice.is_reminder:
        return f"{notice.watch}: {event.cause} is still open"
    ending = " has lasted" if notice.message.endswith(NOW_NORMAL) else " is over"
    return f"{notice.watch}: {event.cause}" + ending * (not notice.is_new)


def compose(notices: Sequence[Notice]) -> tuple[str, str, str]:
    """A title, a body and apprise's type of message."""
    if len(notices) == 1:
        title, lines = _headline(notices[0]), [notices[0].message]
    else:
        watches = Counter(notice.watch for notice in notices)
        subject = notices[0].watch if len(watches) == 1 else f"{len(watches)} watches"
        causes = Counter(n.event.cause if n.event else "failed" for n in notices if n.is_new)
        counts = [f"{count:,} {cause}" for cause, count in causes.most_common()]
        if over := sum(not notice.is_new for notice in notices):
            counts.append(f"{over:,} ended")
        title = f"{subject}: {', '.join(counts)}"
        shown = sorted(notices, key=lambda notice: not notice.is_new)[:_MOST_LINES]
        lines = [f"{_headline(notice)}: {notice.message}" for notice in shown]
        lines += [f"and {len(notices) - len(shown):,} more"] * (len(notices) > len(shown))
    kind = "warning" if any(notice.is_new for notice in notices) else "success"
    return _inert(title), "\n".join(map(_inert, lines)), kind


def _inert(text: str) -> str:
    """A key such as @everyone must call nobody. A word joiner is not seen."""
    return re.sub(r"(?<!\w)@", "@\u2060", printable(text))


class NotificationSender:
    """Sends one receiver what waits for it, as digests."""

    def __init__(self, receiver: Receiver, store: Store) -> None:
        self._receiver, self._shown, self._sender = receiver
        self._mutes, self._outbox = store.mutes, store.outbox
        self.problem: Trouble | None = None
        self._stopping = threading.Event()
        self._allowance, self._counted_at = float(_BURST), time.monotonic()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def stop(self) -> None:
        """After one more try at what waits."""
        self._stopping.set()

    def _run(self) -> None:
        backoff, is_last = Backoff(_FIRST_RETRY, _LONGEST_RETRY), False
        while not is_last:
            is_last = self._stopping.wait(backoff.wait or _POLL_SECONDS)
            try:
                if has_sent := bool(self.problem) or self._gather():
                    self._send()
                self.problem = None
                if backoff.succeed() and has_sent:
                    log.info(f"{self._shown} is reached again")
            except OSError as error:
                text = f"cannot notify {self._shown}, so its events wait: {error}"
                self.problem = Trouble(
                    text, self.problem.since if self.problem else time.monotonic()
                )
                if backoff.fail():
                    log.info(text)

    def _gather(self) -> bool:
        """Returns whether anything waits, once it is time to send it."""
        began, waiting = time.monotonic(), 0
        while (now := self._outbox.count_for(self._receiver)) > waiting:
            waiting = now
            if time.monotonic() - began > _MOST_GATHER_SECONDS:
                break
            self._stopping.wait(_QUIET_SECONDS)
        if waiting:
            earned = (time.monotonic() - self._counted_at) / _DIGEST_SECONDS
            self._allowance, self._counted_at = (
                min(self._allowance + earned, _BURST),
                time.monotonic(),
            )
            self._stopping.wait(max(1 - self._allowance, 0) * _DIGEST_SECONDS)
        return waiting > 0

    def _is_wanted(self, notice: Notice) -> bool:
        is_muted = notice.event and self._mutes.until(notice.watch, notice.event.key)
        return not (is_muted or notice.is_muted or self._receiver in notice.told)

    def _send(self) -> None:
        """Raises if the receiver does not take them."""
        # A notice that is not yet on disk gets a negative number.
        notices = self._outbox.waiting(self._receiver, _MOST_NOTICES)
        notices = notices or dict(zip(count(-1, -1), self._outbox.unwritten(self._receiver)))
        if wanted := list(filter(self._is_wanted, notices.values())):
            self._notify(*compose(wanted))
            self._allowance -= 1
        for notice in notices.values():
            notice.told.append(self._receiver)
        if (last := max(notices, default=0)) > 0:
            self._outbox.delivered(self._receiver, last)

    def _notify(self, title: str, body: str, kind: str) -> None:
        notify = partial(self._sender.notify, title=title, notify_type=kind, body_format="text")
        if notify(body) or (len(body) > _SHORT_TEXT and notify(f"{body[: _SHORT_TEXT - 1]}…")):
            return
        raise OSError("apprise could not deliver; 'apprise -vv -b test URL' says why")
