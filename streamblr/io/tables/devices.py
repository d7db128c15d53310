"""Finished files as devices, each with its own times and signals, where nobody has named them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from ..._errors import Phrase, UsageError
from ..._text import counted
from ..._types import Array
from ...config.rules import MOST_SENSORS
from ...signals.units import as_unit, unit_in_name
from ...time.ordering import Stamps
from ...time.stamps import TimeForm
from ..formats.bookkeeping import DEVICE, NAMING, UNIT, VALUE
from ..formats.names import find, listed, matches, no_such_column
from .containers import LeftOut
from .keys import CLASHING_SHARE, KeyFinder, families_of, grouped, numeric_candidates
from .layouts import are_read_together, pivot, value_column
from .loading import LoadedTable, load
from .order import Conflict, Order, order_of
from .reader import TableReader

ORIGIN = "file or sheet"
_NO_NUMBER, _CONSTANT = "no numbers", "never changes"
_FEWEST_JUDGED = 10  # readings, to tell that a column never changes


@dataclass
class Device:
    key: str | None
    seconds: Array  # in order, but for the repeated hour; the rows' numbers if there are no times
    places: Array  # which never step back
    values: dict[str, Array]
    units: dict[str, str]
    texts: dict[str, Any] = field(default_factory=dict)  # of the features that hold text
    # For each signal, the time and the text of each cell that holds no number.
    words: dict[str, list[tuple[float, str]]] = field(default_factory=dict)


@dataclass
class Recording:
    """All that the files hold."""

    devices: list[Device]
    time: tuple[str, ...]
    form: TimeForm
    key: list[str]  # the columns that name the devices or the signals
    rows: int
    not_signals: LeftOut
    constants: dict[str, Array]  # the readings of those that never change
    remarks: list[str]  # on what else was not used as it stood


def read_devices(
    reader: TableReader, on_progress: Callable[[float], None] = lambda _: None
) -> Recording:
    return Arranger(reader, load(reader, on_progress)).recording()


class Arranger:
    """Groups a table's rows by device. The table's columns are emptied, to save memory."""

    def __init__(self, reader: TableReader, table: LoadedTable) -> None:
        self._reader, self._table, self._config = reader, table, reader.config
        self._not_signals, self._constants = LeftOut(), dict[str, Array]()
        self._remarks = list(self._unread())
        for name, reason in table.others.items():
            self._not_signals.add(name, reason)
        self._labels = {name: (found.codes, found.texts) for name, found in table.labels.items()}
        if len(reader.parts) > 1 and not reader.origin_key:
            self._labels[ORIGIN] = table.census.parts(), reader.origins
        signals = [table.values.keys() & names for names in reader.names_by_part()]
        numbers, self._family_signals = families_of(signals)
        self._families = np.repeat(np.array(numbers, np.int32), table.census.sizes)
        self._seconds = table.census.seconds

    def _unread(self) -> Iterator[str]:
        for kind, count in self._table.problems.most_common():
            yield f"{counted(count, 'row')} could not be used: {kind}"
        for name, column in self._table.values.items():
            for fault, count in column.unread.items():
                cells, example = counted(count, "cell"), column.examples[fault]
                yield f"{cells} of {name!r} could not be used: {fault}, such as {example!r}"

    def recording(self) -> Recording:
        table, rows = self._table, len(self._seconds)
        self._drop_empty_columns()
        key = self._find_key()
        try:
            keys, order = self._ordered(key)
        except Conflict:
            if self._config.key or ORIGIN not in self._labels:
                raise
            keys, order = self._ordered(key := [*key, ORIGIN])
        value = self._long_value(key)
        naming = self._naming(key) if value else None
        devices = list(self._devices(key, keys, order, naming))
        if value and naming:
            devices = self._as_signals(devices)
        elif self._families.any():
            devices = _joined_by_key(devices)
        self._drop_what_measures_nothing(devices)
        used = {*key, ORIGIN, *self._text_features()}
        for name in (name for name in self._labels if name not in used):
            self._not_signals.add(name, "text")
        reader = self._reader
        if notes := sum(max(lines - 1, 0) for lines in reader.headings.values()):
            self._remarks.append(f"passed over as titles, notes or units: {counted(notes, 'line')}")
        remarks = [*reader.time_notices(), *self._remarks, *order.remarks()]
        if reader.left_out:
            remarks.insert(0, Phrase("left out: {}", reader.left_out.told()))
        devices = [device for device in devices if device.values]
        return Recording(
            devices, reader.time, table.form, key, rows, self._not_signals, self._constants, remarks
        )

    def _drop_empty_columns(self) -> None:
        for name, column in list(self._table.values.items()):
            if np.isnan(column.values).all():
                self._not_signals.add(name, "text" if column.unread else "empty")
                del self._table.values[name]

    def _find_key(self) -> list[str]:
        table = self._table
        given = [find(name, list(self._labels)) for name in self._config.key]
        for name in (
            name for name, found in zip(self._config.key, given, strict=True) if not found
        ):
            if matches(name, list(table.others)):
                raise UsageError(Phrase("{key} has too many values: {}", listed([name])))
            raise UsageError(no_such_column(name, self._reader.names()))
        numeric = {} if given else numeric_candidates(table)
        codes = {name: found[0] for name, found in (self._labels | numeric).items()}
        if ORIGIN in codes:  # any column that does as well is better
            codes[ORIGIN] = codes.pop(ORIGIN)
        is_long = any(map(VALUE.fullmatch, table.values)) and len(table.values) == 1
        finder = KeyFinder(table, codes, self._families, is_long)
        key = finder.find(list(filter(None, given)))
        if (share := finder.clashes(key)) > CLASHING_SHARE:
            told = (
                "{} of the rows have the time of another; if they are of several devices, see {key}"
            )
            self._remarks.append(Phrase(told, f"{share:.0%}"))
        for name in numeric.keys() & key:
            self._labels[name] = numeric[name]
            del table.values[name]
        return key

    def _ordered(self, key: list[str]) -> tuple[Any, Order]:
        table, rows = self._table, len(self._seconds)
        keys = grouped({name: self._labels[name][0] for name in key}, key, self._families)
        if not self._reader.time:
            none = np.zeros(rows, bool)
            self._seconds = np.arange(1.0, rows + 1)
            return keys, Order(np.arange(rows), self._seconds, none, none, False, 0, 0)
        stamps = Stamps(self._seconds, keys, table.form)
        order = order_of(stamps, table.census)
        # Devices that come one after another are no disorder.
        by_key = order.rows[np.argsort(keys[order.rows], kind="stable")]
        order.was_sorted = bool(((np.diff(by_key) < 0) & (np.diff(keys[by_key]) == 0)).any())
        return keys, order

    def _long_value(self, key: list[str]) -> str | None:
        """The column of the readings, if the key names signals."""
        value, targets = value_column(self._table.values), self._config.targets
        if not (key and value) or any(matches(name, list(self._table.values)) for name in targets):
            return None
        is_only = len(self._table.values) == 1 and VALUE.fullmatch(value)
        return value if is_only or (targets and self._naming(key, must_hold_target=True)) else None

    def _naming(self, key: list[str], must_hold_target: bool = False) -> str | None:
        for name in key:
            if any(matches(target, self._labels[name][1]) for target in self._config.targets):
                return name
        if must_hold_target:
            return None
        columns = [name for name in key if name != ORIGIN] or key
        unlike_devices = [name for name in columns if not DEVICE.fullmatch(name)]
        return [*columns, *unlike_devices, *filter(NAMING.fullmatch, columns[::-1])][-1]

    def _text_features(self) -> list[str]:
        named = [*(self._config.features or ()), *self._config.categories]
        return [found for name in named if (found := find(name, list(self._labels)))]

    def _devices(
        self, key: list[str], keys: Any, order: Order, naming: str | None
    ) -> Iterator[Device]:
        table = self._table
        by_key = np.argsort(keys[order.rows], kind="stable")
        rows, places = order.rows[by_key], order.places[by_key]
        seconds = self._seconds[rows]
        if table.form.has_dates:
            is_wrong = (order.is_astray & ~order.is_repeated)[by_key]
            if wrong := int(is_wrong.sum()):
                self._remarks.append(f"left out for a wrong time: {counted(wrong, 'row')}")
            seconds[is_wrong] = np.nan
        else:
            seconds = places = _carried_on(seconds, keys[rows])
        is_kept = ~np.isnan(seconds) & ~(table.is_broken[rows] & bool(key))
        rows, seconds, places = rows[is_kept], seconds[is_kept], places[is_kept]
        if not len(rows):
            raise ValueError(
                Phrase("no row has a time that can be read; see {time} and {time_format}")
            )
        units = {name: column.unit for name, column in table.values.items()}
        words = {name: column.words for name, column in table.values.items() if column.words}
        values = {name: table.values.pop(name).values[rows] for name in units}
        edges = [0, *np.flatnonzero(np.diff(keys[rows])) + 1, len(rows)]
        for part in map(slice, edges, edges[1:]):
            last_row = rows[part][-1]
            labels = {name: texts[codes[last_row]] for name, (codes, texts) in self._labels.items()}
            shown = "/".join(filter(None, (labels[name] for name in key if name != naming)))
            device = Device(shown or None, seconds[part], places[part], {}, dict(units))
            family = self._family_signals[self._families[last_row]]
            others = set().union(*self._family_signals) - family
            device.values = {
                name: column[part] for name, column in values.items() if name not in others
            }
            for name, texts_by_row in words.items():
                worded = np.flatnonzero(np.isin(rows[part], list(texts_by_row))) + part.start
                device.words[name] = [(float(seconds[k]), texts_by_row[rows[k]]) for k in worded]
            for name in self._text_features():
                codes, texts = self._labels[name]
                device.texts[name] = np.array(texts, object)[codes[rows[part]]]
            unit = next((labels[name] for name in labels if UNIT.fullmatch(name)), "")
            if unit and not unit.isdigit() and (naming or len(values) == 1):
                device.units = dict.fromkeys(values, as_unit(unit) or unit[:40])
            if naming:
                self._name_signal(device, labels[naming] or "(no name)")
            yield device

    def _name_signal(self, device: Device, name: str) -> None:
        value = value_column(device.values)
        assert value
        for other in device.values.keys() - {value}:
            self._not_signals.add(other, "not chosen")
        device.values = {name: device.values[value]}
        device.words = {name: device.words.get(value, [])}
        device.units = {name: device.units[value] or unit_in_name(name)}

    def _as_signals(self, devices: list[Device]) -> list[Device]:
        """Those that are wanted."""
        names = [name for device in devices for name in device.values]
        wanted = [*self._config.targets, *(self._config.features or ())]
        chosen = {found for name in wanted for found in matches(name, names)} or set(names)
        for name in (name for name in names if name not in chosen):
            self._not_signals.add(name, "not chosen")
        devices = [device for device in devices if device.values.keys() & chosen]
        self._drop_what_measures_nothing(devices)
        return _joined_by_key(devices)

    def _drop_what_measures_nothing(self, devices: list[Device]) -> None:
        """A column that the user has named stays, and so do all if none would be left."""
        named = [*self._config.targets, *(self._config.features or ())]
        faults = [
            {
                name: _fault(values, device.seconds, self._table.form)
                for name, values in device.values.items()
            }
            for device in devices
        ]
        is_any_left = any(fault is None for found in faults for fault in found.values())
        useful = {name for found in faults for name, fault in found.items() if fault is None}
        for device, found in zip(devices, faults, strict=True):
            for name, fault in found.items():
                is_wanted = (
                    not is_any_left or name in useful or any(matches(n, [name]) for n in named)
                )
                if fault == _NO_NUMBER or (fault and not is_wanted):
                    title = f"{device.key}: {name}" if device.key and name in useful else name
                    self._not_signals.add(title, fault)
                    values = device.values.pop(name)
                    if fault == _CONSTANT:
                        self._constants[f"{device.key}: {name}" if device.key else name] = values


def _fault(values: Array, seconds: Array, form: TimeForm) -> str | None:
    is_read = ~np.isnan(values)
    if not is_read.any():
        return _NO_NUMBER
    values, seconds = values[is_read], seconds[is_read]
    if len(values) < _FEWEST_JUDGED:
        return None
    if values.min() == values.max():
        return _CONSTANT
    if form.kind == "rows" or seconds[0] == seconds[-1]:
        return None
    slope = (values[-1] - values[0]) / (seconds[-1] - seconds[0])
    distance = np.abs(values - values[0] - slope * (seconds - seconds[0])).max()
    is_copy = distance <= 0.01 * abs(values[-1] - values[0]) / len(values)
    return "a copy of the time" if is_copy else None


def _joined_by_key(devices: list[Device]) -> list[Device]:
    """A key's signals make one device if they are read together."""
    devices = sorted((d for d in devices if d.values), key=lambda device: device.key or "")
    groups = (list(group) for _, group in groupby(devices, lambda device: device.key))
    return [device for group in groups for device in _joined_if_together(group)]


def _joined_if_together(devices: list[Device]) -> list[Device]:
    if not 1 < len(devices) <= MOST_SENSORS:
        return devices
    places = np.concatenate([device.places for device in devices])
    if not are_read_together(len(np.unique(places)), len(devices), len(places)):
        return devices
    sizes = [len(device.places) for device in devices]
    signals = np.repeat(np.arange(len(devices)), sizes)
    wide = pivot(np.zeros(len(places), np.int8), signals, places, [True] * len(devices))
    seconds = np.concatenate([device.seconds for device in devices])
    whole = Device(devices[0].key, seconds[wide.leaders], places[wide.leaders], {}, {})
    for signal, (device, end) in enumerate(zip(devices, accumulate(sizes), strict=True)):
        start = end - len(device.places)
        whole.values |= {
            name: wide.column(signal, cells, start) for name, cells in device.values.items()
        }
        whole.texts |= {
            name: wide.column(signal, cells, start) for name, cells in device.texts.items()
        }
        whole.units |= device.units
        whole.words |= device.words
    return [whole]


def _carried_on(counts: Array, keys: Any) -> Any:
    """Times from a counter that may start again, as if it had not."""
    dated = np.flatnonzero(~np.isnan(counts))
    steps = np.diff(counts[dated], prepend=np.nan)
    is_restart = (steps < 0) & (np.diff(keys[dated], prepend=-1) == 0)
    if is_restart.any():
        counts[dated] += np.cumsum(np.where(is_restart, np.nanmedian(np.abs(steps)) - steps, 0))
    return counts
