"""A watch's history: any file that a report reads, as the watch's own columns and keys."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._errors import OptionError, Phrase, worded
from .._log import about, log
from ..config.job import JobConfig, SourceConfig
from ..config.monitor import MonitorConfig
from ..config.service import as_key
from ..io.exports.source import Workroom
from ..io.formats.names import find, listed, normal
from ..monitor.past import Past
from ..report.devices import Device, arrange
from ..report.loading import Columns, Loader
from ..time.stamps import TimeForm
from ..time.zones import offsets_at


def read_history(job: JobConfig) -> Iterator[Past]:
    assert job.history
    config = job.monitor
    try:
        columns, devices = _devices(job)
    except (OSError, ValueError) as error:
        raise OptionError("history", f"cannot be read: {worded(error, as_key)}") from None
    names = list(dict.fromkeys(name for device in devices for name in device.values))
    wanted = [*config.targets, *(config.named_features or ())]
    if config.key and not (job.entities or any(find(name, names) for name in wanted)):
        job = replace(job, entities=tuple(zip(names, names, strict=True)))  # they name the keys
    by_key: dict[str | None, dict[str, tuple[Any, Any]]] = {}
    for device in devices:
        for name, values in device.values.items():
            if found := _placed(name, device.key, job, wanted):
                by_key.setdefault(found[0], {})[found[1]] = device.seconds, values
    by_key = {key: own for key, own in by_key.items() if config.all or own.keys() & config.targets}
    if not by_key:
        advice = "has no readings of {}; it has {}, which {entities} can match to this watch"
        raise OptionError("history", Phrase(advice, listed(config.targets), listed(names)))
    found_columns = {name for own in by_key.values() for name in own}
    lacking = [name for name, _ in job.entities if name not in names]
    with about(job.name):
        if lacking := lacking + [name for name in wanted if name not in found_columns]:
            log.info(
                f"its history has no {listed(lacking)}, so less is learned; it has {listed(names)}"
            )
    for key, own in by_key.items():
        yield _on_live_clock(_aligned(key, own, config, columns.form), config)


def _on_live_clock(past: Past, config: MonitorConfig) -> Past:
    """Times of arrival have a zone, and so has a watch with `tz`, where a history may have none."""
    if np.isnan(past.seconds + past.offsets).all() and not np.isnan(past.seconds).any():
        zone = config.tz or (None if config.time else float(time.localtime().tm_gmtoff))
        if zone is not None:
            offsets = (
                offsets_at(past.seconds - offsets_at(past.seconds, zone), zone) + 0 * past.seconds
            )
            return past._replace(seconds=past.seconds - offsets, offsets=offsets)
    return past


def _devices(job: JobConfig) -> tuple[Columns, list[Device]]:
    """By the watch's own key and time if the file has them, and else by those that it finds."""
    given = replace(MonitorConfig(all=True), missing=job.monitor.missing)
    own = replace(given, key=job.monitor.key, time=job.monitor.time)
    own = replace(own, time_format=job.monitor.time_format, decimal=job.monitor.decimal)
    with closing(Workroom()) as room:
        files, source = room.unpack(source := SourceConfig(str(job.history))), source
        loader = Loader(files, JobConfig(source, given))
        names = first.names() if (first := next(loader.texts.blocks(), None)) else []
        if not all(find(name, names) for name in own.time):
            own = replace(own, time=(), time_format=None)
        if not all(find(name, names) for name in own.key):
            own = replace(own, key=())
        columns = Loader(files, JobConfig(source, own)).load(lambda _: None)
    return columns, arrange(columns, own).devices


def _placed(
    name: str, key: str | None, job: JobConfig, wanted: list[str]
) -> tuple[str | None, str] | None:
    """The watch's key and column for a signal of the history."""
    config, matched = job.monitor, dict(job.entities).get(name)
    if not config.key and key is not None:
        return None
    if matched and config.key:  # a key, or a key and a column
        head, _, tail = matched.rpartition("/")
        column = next((own for own in wanted if normal(own) == normal(tail)), None)
        return (
            (head, column or tail)
            if head and (column or config.all)
            else (matched, config.target_name)
        )
    column = next((own for own in wanted if find(own, [matched or name])), None)
    if column or config.all:
        return (key, column or matched or name) if key is not None or not config.key else None
    return None


def _aligned(
    key: str | None, own: dict[str, tuple[Any, Any]], config: MonitorConfig, form: TimeForm
) -> Past:
    """A row for each time of a target, with each feature's latest reading."""
    targets = [name for name in own if config.all or name in config.targets]
    seconds, columns = np.unique(np.concatenate([own[name][0] for name in targets])), {}
    for name, (times, values) in own.items():
        latest = np.searchsorted(times, seconds, "right") - 1
        is_known = times[latest] == seconds if name in targets else latest >= 0
        columns[name] = np.where(is_known, values[latest], np.nan)
    offset = form.stamp(seconds[0])[1]
    seconds = seconds + (np.nan if form.kind == "rows" else 0)
    return Past(
        seconds, np.full(len(seconds), offset), [key] * len(seconds) if key else None, columns
    )
