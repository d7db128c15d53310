"""A watch's history: any file that a report reads, as the watch's own columns and keys."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from .._errors import OptionError, Phrase, worded
from .._log import about, log
from ..config.job import JobConfig, SourceConfig
from ..config.monitor import MonitorConfig
from ..config.service import as_key
from ..io.formats.names import find, listed, normal
from ..io.tables.devices import Device, Recording, read_devices
from ..io.tables.layouts import pivot
from ..io.tables.reader import Files, TableReader
from ..monitor.past import Past
from ..time.stamps import TimeForm
from ..time.zones import offsets_at


class _Column(NamedTuple):
    device: Device
    cells: Any


def read_history(job: JobConfig) -> Iterator[Past]:
    assert job.history
    config = job.monitor
    try:
        recording, has_own_time = _read(job)
    except (OSError, ValueError) as error:
        raise OptionError("history", f"cannot be read: {worded(error, as_key)}") from None
    devices = recording.devices
    names = list(dict.fromkeys(name for device in devices for name in device.values))
    wanted = [*config.targets, *(config.named_features or ())]
    if config.key and not (job.entities or any(find(name, names) for name in wanted)):
        job = replace(job, entities=tuple(zip(names, names, strict=True)))  # they name the keys
    by_key: dict[str | None, dict[str, _Column]] = {}
    for device in devices:
        for name, cells in (device.values | device.texts).items():
            if found := _placed(name, device.key, job, wanted):
                by_key.setdefault(found[0], {})[found[1]] = _Column(device, cells)
    by_key = {
        key: found for key, found in by_key.items() if config.all or found.keys() & config.targets
    }
    if not by_key and not config.key and (keys := [d.key for d in devices if d.key]):
        raise OptionError(
            "history", Phrase("has several devices, {}, and this watch has no {key}", listed(keys))
        )
    if not by_key:
        advice = "has no readings of {}; it has {}, which {entities} can match to this watch"
        raise OptionError("history", Phrase(advice, listed(config.targets), listed(names)))
    found_columns = {name for columns in by_key.values() for name in columns}
    lacking = [name for name, _ in job.entities if name not in names]
    lacking += [name for name in wanted if name not in found_columns]
    with about(job.name):
        for remark in recording.remarks:
            log.info(Phrase("in its history, {}", remark))
        if lacking:
            log.info(
                f"its history has no {listed(lacking)}, so less is learned; it has {listed(names)}"
            )
    for key, columns in by_key.items():
        past = _aligned(key, columns, config, recording.form)
        yield past if has_own_time else _on_live_clock(past, config)


def _on_live_clock(past: Past, config: MonitorConfig) -> Past:
    """Times of arrival have a zone, and so has a watch with `tz`, where a history may have none."""
    if np.isnan(past.seconds + past.offsets).all() and not np.isnan(past.seconds).any():
        zone = config.tz or (None if config.time else float(time.localtime().tm_gmtoff))
        if zone is not None:
            offsets = offsets_at(past.seconds - offsets_at(past.seconds, zone), zone)
            return past._replace(seconds=past.seconds - offsets, offsets=offsets)
    return past


def _read(job: JobConfig) -> tuple[Recording, bool]:
    """By the watch's own key and time if the file has them, and else by those that it finds. Also
    whether it has that time."""
    watched = job.monitor
    config = replace(MonitorConfig(all=True), missing=watched.missing, decimal=watched.decimal)
    with closing(Files(SourceConfig(str(job.history)), ())) as files:
        names = TableReader(files, config, search="nowhere").names()

        def has(given: Sequence[str]) -> bool:
            return all(find(name, names) for name in given)

        if has(watched.time):
            config = replace(config, time=watched.time, time_format=watched.time_format)
        if has(watched.key):
            config = replace(config, key=watched.key)
        if has(watched.targets):  # or else the entities say which signals are wanted
            named = [*watched.targets, *(watched.features or ())]
            config = replace(config, features=tuple(named), categories=watched.categories)
        return read_devices(TableReader(files, config, search="any")), bool(config.time)


def _placed(
    name: str, key: str | None, job: JobConfig, wanted: list[str]
) -> tuple[str | None, str] | None:
    """The watch's key and column for a signal of the history."""
    config, matched = job.monitor, dict(job.entities).get(name)
    if not config.key and key is not None:
        return None
    if matched and config.key:  # a key, or a key and a column
        head, _, tail = matched.rpartition("/")
        column = next(
            (candidate for candidate in wanted if normal(candidate) == normal(tail)), None
        )
        return (
            (head, column or tail)
            if head and (column or config.all)
            else (matched, config.target_name)
        )
    column = next((candidate for candidate in wanted if find(candidate, [matched or name])), None)
    if column or config.all:
        return (key, column or matched or name) if key is not None or not config.key else None
    return None


def _aligned(
    key: str | None, columns: dict[str, _Column], config: MonitorConfig, form: TimeForm
) -> Past:
    """A row for each time of a target, with each feature's latest reading."""
    devices = [column.device for column in columns.values()]
    places = np.concatenate([device.places for device in devices])
    signals = np.repeat(np.arange(len(devices)), [len(device.places) for device in devices])
    leads = [config.all or name in config.targets for name in columns]
    wide = pivot(np.zeros(len(places), np.int8), signals, places, leads)
    starts = np.searchsorted(signals, np.arange(len(devices)))
    aligned = {}
    for signal, name in enumerate(columns):
        cells = wide.column(signal, columns[name].cells, starts[signal])
        aligned[name] = cells.tolist() if cells.dtype == object else cells
    seconds = np.concatenate([device.seconds for device in devices])[wide.leaders]
    offsets = np.full(len(seconds), form.stamp(seconds[0])[1])
    if form.kind == "rows":
        seconds = np.full(len(seconds), np.nan)
    return Past(seconds, offsets, [key] * len(seconds) if key else None, aligned)
