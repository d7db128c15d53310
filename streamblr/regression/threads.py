"""Sharing a batch's rows among threads."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

_Result = TypeVar("_Result")


def thread_count() -> int:
    """As BLAS would choose."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(given) or 1, cores or 1) if given.isdecimal() else cores or 1


def in_parts(work: Callable[[slice], _Result], start: int, end: int, parts: int) -> list[_Result]:
    """The results in the rows' order. The caller works too, from the last part backwards."""
    spans = [slice(*ends) for ends in pairwise(np.linspace(start, end, parts + 1, dtype=int))]
    futures, helpers = {}, min(parts, thread_count()) - 1
    with ExitStack() as stack:
        with suppress(RuntimeError):  # no more threads are allowed, or the main one has ended
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(helpers or 1, initializer=_keep_off, initargs=(_this_core(),))
            stack.enter_context(pool)
            for span in spans[:-1] if helpers else ():
                futures[span.start] = pool.submit(work, span)
        done_here = {
            span.start: work(span)
            for span in reversed(spans)
            if span.start not in futures or futures[span.start].cancel()
        }
    return [
        done_here[s.start] if s.start in done_here else futures[s.start].result() for s in spans
    ]


def _this_core() -> int | None:
    with suppress(OSError):
        return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
    return None


def _keep_off(core: int | None) -> None:
    """Keep this worker off the caller's core. BLAS's idle threads spin for a while, so Linux sees
    no free core and would put the worker on the caller's."""
    if core is not None and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, os.sched_getaffinity(0) - {core})
