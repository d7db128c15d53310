"""The command line's way to a service: a file in its private folder, and another in reply."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from .._errors import EXPECTED, worded
from ..checkpoint.files import holding, replacing
from ..config.service import as_key
from .answers import Answer, Answerer
from .health import Trouble
from .learning import load_job
from .overview import Overview
from .plan import Plan
from .status import JobStatus
from .store import STORE, Store, has_run

UNSAVED = ".unsaved"  # a file that a service leaves behind only if it is killed
_ANSWER_SECONDS, _STATUS_SECONDS, _POLL_SECONDS = 60.0, 10.0, 0.02
_OF_MODELS = "fine", "undo", "replaced", "withdraw"
_STOPPED = "the service is not running, so nothing is being watched"
_SILENT = "the service does not reply, so this is only what it last stored"


def reply_to_requests(folder: Path, outcome: Callable[[Answer | None], Any]) -> None:
    for path in (folder / "requests").glob("*.asked"):
        with suppress(OSError):  # it has been taken back, or the disk is full
            data = path.read_bytes()
            is_stale = time.time() - path.stat().st_mtime > _ANSWER_SECONDS
            path.unlink()
            if is_stale:
                continue
            try:
                reply = {"outcome": outcome(msgspec.json.decode(data, type=Answer | None))}
            except (*EXPECTED, msgspec.MsgspecError) as error:
                reply = {"error": worded(error, as_key)}
            with replacing(path.with_suffix(".replied")) as file:
                file.write(msgspec.json.encode(reply))


def ask(plan: Plan, answer: Answer | None) -> Any:
    """With no answer, for the status. If the service is not running, this process does the work."""
    folder = plan.service.state
    if not has_run(folder):
        raise ValueError(f"the service has never run: {folder} has no state")
    with ExitStack() as held:
        try:
            held.enter_context(holding(folder / STORE))
        except ValueError:
            return _ask_running(plan, answer)
        if not answer:
            held.close()  # so that the service may start meanwhile
            return _stored_status(plan, _STOPPED)
        if answer.verb in _OF_MODELS and (folder / UNSAVED).exists():
            raise ValueError(
                "the service was killed, so its latest events are not saved; start it first"
            )
        store = held.enter_context(closing(Store.open(folder)))
        return Answerer(_alone(plan, store, answer.watch, _STOPPED), store).answer(answer)


def _alone(plan: Plan, store: Store, only: str | None, why: str) -> Overview:
    """With no feeds. A watch whose state cannot be read still has its events."""
    jobs = {name: JobStatus(config, store, None) for name, config in plan.jobs.items()}
    for name, status in jobs.items():
        try:
            status.stand_alone(
                load_job(status.config, store.readings) if only in (None, name) else None
            )
        except (OSError, ValueError) as error:
            if only:
                raise
            status.note_failure(error)
    return Overview(lambda: jobs, store, lambda: [Trouble(why, time.monotonic())])


def _stored_status(plan: Plan, why: str) -> Any:
    with closing(Store.peek(plan.service.state)) as store:
        return _alone(plan, store, None, why).status()


def _ask_running(plan: Plan, answer: Answer | None) -> Any:
    folder = plan.service.state / "requests"
    try:
        return _ask_service(folder, answer, _ANSWER_SECONDS if answer else _STATUS_SECONDS)
    except OSError as error:
        if not answer:
            return _stored_status(plan, _SILENT)
        if isinstance(error, TimeoutError):
            raise ValueError(
                "the service does not reply; 'streamblr status' shows what it has done"
            ) from None
        raise


def _ask_service(folder: Path, answer: Answer | None, seconds: float) -> Any:
    folder.mkdir(exist_ok=True, mode=0o700)
    asked = folder / f"{os.urandom(8).hex()}.asked"
    replied, deadline = asked.with_suffix(".replied"), time.monotonic() + seconds
    try:
        with replacing(asked) as file:
            file.write(msgspec.json.encode(answer))
        while not replied.exists():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL_SECONDS)
        reply = msgspec.json.decode(replied.read_bytes())
    finally:
        asked.unlink(missing_ok=True)
        replied.unlink(missing_ok=True)
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["outcome"]
