"""All that a report says of some files."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._errors import Phrase, UsageError
from ..checkpoint.states import EventState
from ..config.job import JobConfig
from ..io.formats.names import listed, matches, no_such_column
from ..io.tables.devices import Recording, read_devices
from ..io.tables.reader import Files, TableReader
from ..time.zones import ZoneName, zone_of
from .outlook import ScoredForecast, outlook_of
from .watching import RecordingWatcher, Series

MOST_CHARTS = 60
Progress: TypeAlias = Callable[[str, float], None]  # a stage, and the share of it that is done


@dataclass
class Findings:
    recording: Recording
    signals: list[Series]
    events: list[EventState]  # worst first
    charted: list[tuple[Series, ScoredForecast | None]]  # the blamed ones first
    zone: ZoneName | None = None  # that the user has given

    def choices(self) -> list[Phrase]:
        """What it chose, and how to choose otherwise."""
        recording, form = self.recording, self.recording.form
        names = list(dict.fromkeys(series.name for series in self.signals))
        time = listed(recording.time) or "none, so rows are counted"
        choices = [Phrase("time: {} (choose with {time})", time)]
        if form.kind == "zoned":
            choices.append(Phrase("zone: {} (choose with {tz})", zone_of(form.zone or 0.0)))
        if recording.key:
            choices.append(Phrase("devices: by {} (choose with {key})", listed(recording.key)))
        choices.append(Phrase("signals: {} (choose with {target})", listed(names)))
        if recording.not_signals:
            choices.append(Phrase("not signals: {}", recording.not_signals.told()))
        return choices


def _read(config: JobConfig, progress: Progress) -> Recording:
    targets = config.monitor.targets
    with closing(Files(config.input, targets)) as files:
        reader = TableReader(files, config.monitor, search="any")
        recording = read_devices(reader, lambda share: progress("reading", share))
    names = list({name: None for device in recording.devices for name in device.values})
    others = recording.not_signals
    for name in (name for name in targets if not matches(name, names)):
        if matches(name, others.names()):
            raise ValueError(f"there is no number in {name!r}")
        raise UsageError(no_such_column(name, [*names, *others.names()]))
    if not names:
        told = others.told() or "none"
        raise ValueError(Phrase("no column holds readings; choose one of {} with {target}", told))
    return recording


def study(config: JobConfig, progress: Progress, forecasts: bool = True) -> Findings:
    recording, done = _read(config, progress), 0
    readings = sum(len(device.seconds) * len(device.values) for device in recording.devices)

    def count(more: int) -> None:
        nonlocal done
        done += more
        progress("watching", done / readings)

    watcher, signals, events = RecordingWatcher(config.monitor, recording.form, count), [], []
    for device in recording.devices:
        of_device, found = watcher.watch(device)
        events += found
        for series in of_device:
            if np.isnan(series.values).all():
                recording.not_signals.add(series.title, "only a code for no reading")
            else:
                signals.append(series)
    if not signals:
        raise ValueError(Phrase("there is no reading: {}", recording.not_signals.told()))
    events.sort(key=lambda event: -event.severity)
    findings = Findings(recording, signals, events, [], config.monitor.tz)
    chosen = _to_chart(findings) if forecasts else []
    for k, series in enumerate(chosen):
        progress("forecasting", k / len(chosen))
        findings.charted.append((series, outlook_of(series, recording.form, config.monitor)))
    return findings


def _to_chart(findings: Findings) -> list[Series]:
    ranks: dict[tuple[str | None, str], int] = {}
    for event in findings.events:
        ranks.setdefault((event.key, event.signals[0]), len(ranks))
    varying = [series for series in findings.signals if series.varies] or findings.signals[:1]
    return sorted(varying, key=lambda series: ranks.get((series.key, series.name), len(ranks)))[
        :MOST_CHARTS
    ]
