"""`streamblr serve`: a service under signals."""

from __future__ import annotations

import gc
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from .._errors import UsageError, explained
from ..runner.controls import Controls
from ..service.plan import Plan
from ..service.service import Service
from ..service.status import load_monitor
from .config import in_keys, read_plan
from .report import say
from .running import stopping_on_signals

_POLL_SECONDS = 0.05
# A feed that gives up the GIL for each write would otherwise wait 5 ms to get it back.
_SWITCH_SECONDS = 0.001
# A full collection stops a large fleet for 0.1 s, and finds little. Python's default is 10.
_FULL_COLLECTION_AFTER = 1000


def serve_file(path: Path, check: bool) -> None:
    try:
        plan = read_plan(path)
        return _check(path, plan) if check else _serve(path, plan)
    except UsageError as error:
        raise UsageError(in_keys(str(error))) from None


def _check(path: Path, plan: Plan) -> None:
    """What is missing now may be there by the time it is needed, so that is no mistake."""
    for watch in plan.watches.values():
        try:
            load_monitor(watch)
        except UsageError:
            raise
        except (OSError, ValueError) as error:
            say(f"warning: watch {watch.name!r} will fail: {explained(error)}")
        needed = {"source": None if watch.is_connection else Path(watch.source.name)}
        needed |= {"output": watch.output and watch.output.parent}
        needed |= {"events": watch.events and watch.events.parent}
        for key, place in needed.items():
            if place and not place.exists():
                say(f"warning: watch {watch.name!r}: {key}: there is no {place}")
    say(f"{path} is in order: {_watches(plan)}")


def _watches(plan: Plan) -> str:
    count = len(plan.watches)
    return f"{count:,} watch{'es' * (count != 1)}"


def _serve(path: Path, plan: Plan) -> None:
    controls, reloads = Controls(), list[int]()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_AFTER)
    with stopping_on_signals(controls):
        signal.signal(signal.SIGHUP, lambda number, _: reloads.append(number))
        with closing(Service(plan.state, lambda message: say(in_keys(message)))) as service:
            service.apply(plan)
            say(f"serving {_watches(plan)}")
            while service.has_work() and not controls.stopped:
                time.sleep(_POLL_SECONDS)
                for served in service.watches.values():
                    served.tell_of_trouble()
                if reloads:
                    reloads.clear()
                    _reload(path, service)
    failed = [name for name, served in service.watches.items() if served.has_failed]
    if failed and not controls.stopped:
        raise ValueError(f"these watches failed: {', '.join(failed)}")
    say("stopped")


def _reload(path: Path, service: Service) -> None:
    try:
        service.apply(plan := read_plan(path))
        say(f"reloaded: {_watches(plan)}")
    except (OSError, ValueError, ImportError) as error:
        say(f"not reloaded, so all goes on as before: {in_keys(explained(error))}")
