"""The command line's way to a service: a file in its private folder, and another in reply."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from .._errors import EXPECTED, worded
from ..checkpoint.files import holding, replacing
from ..config.service import as_key
from .desk import Answer, Desk
from .learning import load_job
from .marks import Marks
from .outbox import OUTBOX, Outbox
from .plan import Plan
from .status import JobStatus

UNSAVED = ".unsaved"  # a file that a service leaves behind only if it is killed
_PATIENCE_SECONDS, _POLL_SECONDS = 60.0, 0.02


def _outcome(desk: Desk, answer: Answer | None) -> Any:
    return desk.answer(answer) if answer else desk.overview()


def reply_to_requests(folder: Path, desk: Desk) -> None:
    for path in (folder / "requests").glob("*.asked"):
        with suppress(OSError):  # it has been taken back, or the disk is full
            data, is_stale = (
                path.read_bytes(),
                time.time() - path.stat().st_mtime > _PATIENCE_SECONDS,
            )
            path.unlink()
            if is_stale:
                continue
            try:
                reply = {"outcome": _outcome(desk, msgspec.json.decode(data, type=Answer | None))}
            except (*EXPECTED, msgspec.MsgspecError) as error:
                reply = {"error": worded(error, as_key)}
            with replacing(path.with_suffix(".replied")) as file:
                file.write(msgspec.json.encode(reply))


def ask(plan: Plan, answer: Answer | None) -> Any:
    """With no answer, for the status. If the service is not running, this process does the work."""
    folder = plan.service.state
    if not (folder / OUTBOX).exists():
        raise ValueError(f"the service has never run: {folder} has no state")
    with ExitStack() as locks:
        try:
            locks.enter_context(holding(folder / OUTBOX))
        except ValueError:
            return _ask_service(folder / "requests", answer)
        if answer and "mute" not in answer.verb and (folder / UNSAVED).exists():
            raise ValueError(
                "the service was killed, so its latest events are not saved; start it first"
            )
        outbox, jobs = Outbox(folder / OUTBOX), dict[str, JobStatus]()
        marks = Marks(outbox)
        for name, config in plan.jobs.items():
            is_needed = not answer or answer.watch == name
            jobs[name] = status = JobStatus(
                config, outbox, marks, load_job(config) if is_needed else None
            )
            if is_needed:
                status.stand_alone()
        return _outcome(Desk(lambda: jobs, marks), answer)


def _ask_service(folder: Path, answer: Answer | None) -> Any:
    folder.mkdir(exist_ok=True, mode=0o700)
    asked = folder / f"{os.urandom(8).hex()}.asked"
    replied, deadline = asked.with_suffix(".replied"), time.monotonic() + _PATIENCE_SECONDS
    try:
        with replacing(asked) as file:
            file.write(msgspec.json.encode(answer))
        while not replied.exists():
            if time.monotonic() > deadline:
                raise ValueError(
                    "the service does not reply; 'streamblr status' shows what it has done"
                )
            time.sleep(_POLL_SECONDS)
        reply = msgspec.json.decode(replied.read_bytes())
    finally:
        asked.unlink(missing_ok=True)
        replied.unlink(missing_ok=True)
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["outcome"]
