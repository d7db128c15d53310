"""Runs of text in a column of numbers, such as ERR or Low, as events."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._text import counted, printable
from ..checkpoint.states import EventState
from ..detection.events import LIMIT_SLOT
from ..io.tables.devices import Device
from ..time.stamps import TimeForm
from ..time.zones import ZoneName

# Text in more than this share of a column's cells, or in more runs, is its way of saying things.
_HABITUAL_SHARE, _HABITUAL_RUNS = 0.2, 50


def worded_events(device: Device, form: TimeForm, zone: ZoneName | None) -> Iterator[EventState]:
    """Columns whose text begins and ends together share one event."""
    found: dict[tuple[float, float], list[tuple[str, str, int]]] = {}
    for name in (name for name in device.values if name in device.words):
        words, read = device.words[name], np.sort(device.seconds[~np.isnan(device.values[name])])
        numbers_before = read.searchsorted([seconds for seconds, _ in words])
        edges = [0, *np.flatnonzero(np.diff(numbers_before)) + 1, len(words)]
        runs = [words[first:last] for first, last in pairwise(edges) if first < last]
        if len(runs) <= _HABITUAL_RUNS and len(words) <= _HABITUAL_SHARE * len(device.seconds):
            for run in runs:
                found.setdefault((run[0][0], run[-1][0]), []).append((name, run[0][1], len(run)))
    for (start, end), columns in found.items():
        (name, text, rows), names = columns[0], tuple(column[0] for column in columns)
        message = f"{name} gave {text!r} in place of a reading at {form.in_words(start, zone)}"
        message += f", for {counted(rows, 'row')} until {form.in_words(end, zone)}" * (rows > 1)
        message += f"; also {', '.join(names[1:4])}" * (len(names) > 1)
        message += f" and {len(names) - 4} more" * (len(names) > 4)
        figures = 0.0, 0.0, end - start
        yield EventState(
            *(device.key, LIMIT_SLOT, "silent", form, start, start, end, *figures),
            message=printable(message),
            signals=names,
            severity=round(0.4 + math.log10(rows) / 2, 2),
        )
