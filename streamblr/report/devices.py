"""From columns to devices, each with its own times and signals."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._errors import Phrase, UsageError
from .._types import Array
from ..config.monitor import MonitorConfig
from ..config.rules import MOST_SENSORS
from ..io.formats.bookkeeping import DEVICE, VALUE
from ..io.formats.names import find, listed, matches, no_such_column
from ..signals.units import as_unit, unit_in_name
from ..time.durations import HOUR
from ..time.ordering import Stamps, in_repeated_hour, sorted_rows, trusted_seconds
from .loading import Columns

_FEWEST_ROWS = 3  # of a device, on average
_UNIT = re.compile(r"(?i)units?([ _]of[ _]measure(ment)?)?|uom")


@dataclass
class Device:
    key: str | None
    seconds: Array  # in order, but for the repeated hour; the rows' numbers if there are no times
    is_repeated: Any  # which rows are of the hour that a wall clock shows again in autumn
    values: dict[str, Array]
    units: dict[str, str]

    def places(self) -> Any:
        """Times that tell the repeated hour from the first: each hour has room for two."""
        return self.seconds + HOUR * (self.seconds // HOUR + self.is_repeated)


@dataclass
class Arrangement:
    devices: list[Device] = field(default_factory=list)
    key: list[str] = field(default_factory=list)  # the columns that name them
    was_sorted: bool = False
    copies: int = 0  # rows that came twice
    wrong_times: int = 0


def arrange(columns: Columns, config: MonitorConfig) -> Arrangement:
    """It takes the columns' values."""
    count, digests = len(columns.seconds), _digests(columns)
    names = [str(find(name, list(columns.labels))) for name in config.key]
    names = names or _device_columns(columns, digests)
    if lacking := set(names) - columns.labels.keys():
        raise UsageError(Phrase("{key} has too many values: {}", listed(lacking)))
    keys, made = _grouped(columns, names), Arrangement(key=names)
    if not columns.time:
        columns.seconds = np.arange(1.0, count + 1)
    stamps, digests = Stamps(columns.seconds, keys, columns.form), digests + keys
    rows = sorted_rows(stamps, digests)
    made.was_sorted, rows = rows is not None, np.arange(count) if rows is None else rows
    rows, made.copies = rows[np.argsort(keys[rows], kind="stable")], count - len(rows)
    seconds = trusted_seconds(stamps, digests, rows)
    if not columns.form.has_dates:
        seconds[rows] = _carried_on(columns.seconds[rows], keys[rows])
    is_repeated = in_repeated_hour(stamps, digests, rows)
    seconds[is_repeated] = columns.seconds[is_repeated]
    made.wrong_times = int((np.isnan(seconds[rows]) & ~np.isnan(columns.seconds[rows])).sum())
    rows = rows[~np.isnan(seconds[rows])]
    leaders = rows[np.maximum.accumulate(np.where(is_repeated[rows], 0, np.arange(len(rows))))]
    rows = rows[np.lexsort([seconds[leaders], keys[rows]])]  # a repeated hour stays where it is
    if not len(rows):
        raise ValueError(Phrase("no row has a time that can be read; see {time} and {time_format}"))
    for name in columns.values:
        columns.values[name] = columns.values[name][rows]
    edges = [0, *np.flatnonzero(np.diff(keys[rows])) + 1, len(rows)]
    for part in map(slice, edges, edges[1:]):
        texts = {name: own[1][own[0][rows[part][-1]]] for name, own in columns.labels.items()}
        key = "/".join(filter(None, map(texts.get, names))) or None
        values = {name: own[part] for name, own in columns.values.items()}
        units = dict(columns.units)
        for unit in (texts[name] for name in texts if _UNIT.fullmatch(name) and len(values) == 1):
            units = dict.fromkeys(values, as_unit(unit) or unit[:40] * (not unit.isdigit()))
        made.devices.append(
            Device(key, seconds[rows[part]], is_repeated[rows[part]], values, units)
        )
    if names and len(columns.values) == 1 and VALUE.fullmatch(min(columns.values)):
        made.devices = _as_signals(made.devices, config)
    known = [name for device in made.devices for name in device.values]
    for name in (name for name in config.targets if not matches(name, known)):
        raise UsageError(no_such_column(name, [*dict.fromkeys(known), *columns.left_out]))
    return made


def _digests(columns: Columns) -> Any:
    """A number for each row, which tells it from any other with another time or value."""
    digests = np.zeros(len(columns.seconds), np.int64)
    for values in columns.seconds, *columns.values.values():
        digests = (digests ^ (digests >> 29) ^ values.view(np.int64)) * 6364136223846793005
    return digests


def _carried_on(counts: Array, keys: Any) -> Any:
    """Times from a counter that may start again, as if it had not."""
    dated = np.flatnonzero(~np.isnan(counts))
    steps, counts = np.diff(counts[dated], prepend=np.nan), counts.copy()
    is_restart = (steps < 0) & (np.diff(keys[dated], prepend=-1) == 0)
    if is_restart.any():
        counts[dated] += np.cumsum(np.where(is_restart, np.nanmedian(np.abs(steps)) - steps, 0))
    return counts


def _grouped(columns: Columns, names: list[str]) -> Any:
    keys = np.zeros(len(columns.seconds), np.int64)
    for numbers, texts in map(columns.labels.__getitem__, names):
        keys = np.unique(keys * len(texts) + numbers, return_inverse=True)[1]
    return keys


def _device_columns(columns: Columns, digests: Any) -> list[str]:
    """Those with a device's name, and any more that it takes to give each row a time of its own."""
    chosen, count, rows = list[str](), 1, len(digests)
    is_long = len(columns.values) == 1 and VALUE.fullmatch(min(columns.values))
    for name in filter(DEVICE.fullmatch, columns.labels):
        sizes = np.bincount(_grouped(columns, [*chosen, name]))
        more = len(sizes) if (sizes >= _FEWEST_ROWS).sum() > count else count  # not for a slip
        is_new = count < more <= (4 * count if chosen else rows / _FEWEST_ROWS)
        if is_new or (is_long and not chosen and more == 1 and not _UNIT.fullmatch(name)):
            chosen, count = [*chosen, name], more

    def clashes(names: list[str]) -> float:
        keys = _grouped(columns, names)
        order = np.lexsort([columns.seconds, keys])
        is_twice = (np.diff(columns.seconds[order]) == 0) & (np.diff(keys[order]) == 0)
        return float((is_twice & (np.diff(digests[order]) != 0)).sum() / rows)

    others = [name for name, own in columns.labels.items() if len(own[1]) <= rows / _FEWEST_ROWS]
    while (others := [name for name in others if name not in chosen]) and (
        now := clashes(chosen)
    ) > 0.3:
        share, name = min((clashes([*chosen, name]), name) for name in others[:20])
        if share > 0.9 * now:
            break
        chosen.append(name)
    return chosen or [name for name in others[:20] if _take_turns(columns, name)][:1]


def _take_turns(columns: Columns, name: str) -> bool:
    """Whether its labels alternate, each at a steady pace, as devices with their own clocks do."""
    numbers, seconds = columns.labels[name][0], columns.seconds
    if (
        not columns.time
        or len(seconds) < 20
        or np.diff(numbers[np.argsort(seconds)]).astype(bool).mean() < 0.4
    ):
        return False
    order = np.lexsort([seconds, numbers])
    waits = np.diff(seconds[order])[np.diff(numbers[order]) == 0]
    return bool(np.isclose(waits, np.nanmedian(waits), rtol=0.05).mean() > 0.9)


def _as_signals(devices: list[Device], config: MonitorConfig) -> list[Device]:
    """Where each row has one value, its key names a signal. Those read together are one device."""
    for device in devices:
        (name, values), key = device.values.popitem(), device.key or "(no name)"
        device.key, device.values = None, {key: values}
        device.units = {key: device.units[name] or unit_in_name(key)}
    chosen = [
        own for own in devices if any(matches(name, [*own.values]) for name in config.targets)
    ]
    devices = chosen or devices
    places = np.unique(np.concatenate([device.places() for device in devices]))
    cells, readings = len(places) * len(devices), sum(len(device.seconds) for device in devices)
    if not (1 < len(devices) <= MOST_SENSORS and readings <= cells < 1.5 * readings):
        return devices
    whole = Device(None, np.empty(len(places)), np.empty(len(places), bool), {}, {})
    for device in devices:
        ((name, values),), rows = device.values.items(), np.searchsorted(places, device.places())
        whole.seconds[rows], whole.is_repeated[rows] = device.seconds, device.is_repeated
        whole.values[name], whole.units = np.full(len(places), np.nan), whole.units | device.units
        whole.values[name][rows] = values
    return [whole]
