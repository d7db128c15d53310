"""Sharing a batch's rows among threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from threading import Thread
from typing import TypeVar

_Result = TypeVar("_Result")


def thread_count() -> int:
    """As BLAS would choose."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(given) or 1, cores or 1) if given.isdecimal() else cores or 1


def in_parts(work: Callable[[slice], _Result], start: int, end: int, parts: int) -> list[_Result]:
    """The results in the rows' order, whichever thread took each part. The caller works too."""
    ends = [start + (end - start) * k // parts for k in range(parts + 1)]
    spans = list(pairwise(ends))
    waiting, results = iter(spans), {}

    def take_parts() -> None:
        with suppress(MemoryError):  # the caller will try it again
            for first, last in waiting:
                results[first] = work(slice(first, last))

    helpers = []
    try:
        with suppress(RuntimeError):  # the system allows no more threads
            for _ in range(min(parts, thread_count()) - 1):
                (helper := Thread(target=take_parts)).start()
                helpers.append(helper)
                _keep_off_this_core(helper)
        take_parts()
    finally:
        spans.clear()
        for helper in helpers:
            helper.join()
    return [results[a] if a in results else work(slice(a, b)) for a, b in pairwise(ends)]


def _keep_off_this_core(helper: Thread) -> None:
    """BLAS's idle threads spin for a while, so Linux sees no free core and would share this one."""
    with suppress(OSError):
        core = int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
        if helper.native_id and helper.is_alive():
            os.sched_setaffinity(helper.native_id, os.sched_getaffinity(0) - {core})
