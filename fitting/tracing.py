"""Streams through the kernel's own detector, built with some trees, by way of trace.c."""

import ctypes
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

KERNEL = Path(__file__).parent.parent / "streamblr" / "_kernel"
MEASURED, OPENED = 1, 2  # as in trace.c


class Trace(NamedTuple):
    opened: np.ndarray  # the rows at which events opened
    rows: np.ndarray  # those that the trees were asked about
    measures: np.ndarray  # a line for each of those


def build(header):
    """The detector, with this text as its fitted.h."""
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(
            KERNEL,
            Path(folder, "kernel"),
            ignore=lambda _, names: [name for name in names if name.endswith((".so", ".c"))],
        )
        (source / "alarms" / "fitted.h").write_text(header)
        library = Path(folder, "trace.so")
        flags = ["-O2", "-march=native", "-shared", "-fPIC", f"-I{source}", "-o", library]
        subprocess.run(["cc", *flags, Path(__file__).with_name("trace.c"), "-lm"], check=True)
        return ctypes.CDLL(str(library))


def trace_all(library, streams, event_rate=1e-4):
    def trace(stream):
        values = np.ascontiguousarray(stream.values)
        flags = np.zeros(len(values), np.uint8)
        measures = np.empty((len(values) - stream.judged_from, library.measure_count()), np.float32)
        numbers = map(ctypes.c_double, (stream.start, stream.step, -np.log(event_rate)))
        sizes = *values.shape, stream.judged_from
        library.trace(values.ctypes, *sizes, *numbers, flags.ctypes, measures.ctypes)
        rows = np.flatnonzero(flags & MEASURED)
        return Trace(np.flatnonzero(flags & OPENED), rows, measures[: len(rows)].copy())

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(trace, streams))
