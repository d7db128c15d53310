"""`streamblr serve`: a service under signals."""

import gc
import os
import signal
import sys
import time
from contextlib import closing
from glob import has_magic
from pathlib import Path

from .._errors import UsageError, worded
from .._log import showing_notices
from ..config.service import as_key
from ..io.sources.opening import is_connection
from ..runner.controls import Controls, stopping_on_signals
from ..service.learning import load_job
from ..service.plan import Plan, read_plan
from ..service.service import Service
from ..service.store import Store
from ..tui.messages import say

_POLL_SECONDS = 0.05
# A feed that gives up the GIL for each write would otherwise wait 5 ms to get it back.
_SWITCH_SECONDS = 0.001
# A full collection stops a large fleet for 0.1 s, and finds little. Python's default is 10.
_FULL_COLLECTION_AFTER = 1000


def serve_file(path: Path, check: bool) -> None:
    try:
        with showing_notices(say, as_key):
            return (_check if check else _serve)(path, read_plan(path))
    except UsageError as error:
        raise UsageError(worded(error, as_key)) from None


def _check(path: Path, plan: Plan) -> None:
    """What is missing now may be there by the time it is needed, so that is no mistake."""
    with closing(Store.peek(plan.service.state, checks=True)) as store:
        _check_jobs(plan, store)
    say(f"{path} is in order: {_watches(plan)}")


def _check_jobs(plan: Plan, store: Store) -> None:
    for name, job in plan.jobs.items():
        try:
            load_job(job, store.readings)
        except UsageError:
            raise
        except (OSError, ValueError) as error:
            say(f"warning: watch {name!r} will fail: {worded(error, as_key)}")
        needed = {"source": None if is_connection(job.input.source) else Path(job.input.source)}
        needed |= {"output": job.output and job.output.parent}
        needed |= {"events": job.events and job.events.parent}
        for key, place in needed.items():
            if place and not place.exists() and not has_magic(str(place)):
                say(f"warning: watch {name!r}: {key}: there is no {place}")


def _watches(plan: Plan) -> str:
    count = len(plan.jobs)
    return f"{count:,} watch{'es' * (count != 1)}"


def _serve(path: Path, plan: Plan) -> None:
    controls, reloads = Controls(), list[int]()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_AFTER)
    with stopping_on_signals(controls):
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda number, _: reloads.append(number))
        with closing(Service(plan.service.state)) as service:
            service.apply(plan)
            say(f"serving {_watches(plan)}")
            while service.has_work() and not controls.stopped:
                time.sleep(_POLL_SECONDS)
                service.attend()
                if reloads:
                    reloads.clear()
                    _reload(path, service)
    if service.is_held_up():  # all is saved, and Python would wait for apprise's threads for ever
        say("stopped, though a receiver has not replied")
        os._exit(0)
    failed = [name for name, status in service.jobs.items() if status.has_failed]
    if failed and not controls.stopped:
        raise ValueError(f"these watches failed: {', '.join(failed)}")
    say("stopped")


def _reload(path: Path, service: Service) -> None:
    try:
        service.apply(plan := read_plan(path))
        say(f"reloaded: {_watches(plan)}")
    except (OSError, ValueError, ImportError) as error:
        say(f"not reloaded, so all goes on as before: {worded(error, as_key)}")
