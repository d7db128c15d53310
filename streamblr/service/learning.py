"""A watch's job from its state, its history and its recent readings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from .._errors import Phrase, UsageError
from .._log import about, log
from ..checkpoint import archive
from ..checkpoint.model import DETECTOR, FORECASTER
from ..checkpoint.states import Checkpoint, KeyCheckpoint, Schema
from ..config.job import JobConfig
from ..config.monitor import MonitorConfig
from ..config.service import as_key
from ..monitor._loop import Counts
from ..monitor.changes import fitted
from ..monitor.components import ForecastAlarm
from ..monitor.engine import Engine, empty_checkpoint
from ..monitor.past import Past, learned
from ..runner.building import build_job, new_model
from ..runner.job import Job
from ..signals.signal import SIGNAL
from .store.readings import ReadingTable

_FORECASTING = {FORECASTER, ForecastAlarm.name}
# The past must hold most of what was learned, or at least so many readings of each key.
_ENOUGH_SHARE, _ENOUGH_READINGS = 0.9, 500


def load_job(config: JobConfig, readings: ReadingTable) -> Job:
    """Raises UsageError if what the state has learned can be neither kept nor learned again."""
    assert config.state
    try:
        try:
            job = build_job(config, as_key, may_grow=True)
        except UsageError as refusal:
            job = build_job(config, as_key, Engine(_relearned(config, readings, refusal)))
        if config.history and not job.was_trained and not job.summary.scores.rows:
            made = learned(_empty(config), _pasts(config, None, readings))
            job = build_job(config, as_key, Engine(made))
    except UsageError as error:
        raise UsageError(Phrase("watch {}: {}", repr(config.name), error)) from None
    return job


def _empty(config: JobConfig, saved: Checkpoint | None = None) -> Checkpoint:
    empty = empty_checkpoint(config.monitor, new_model(config.estimator))
    if saved and saved.monitor and empty.monitor:
        empty.monitor = replace(empty.monitor, model=saved.monitor.model)
        if config.monitor.named_features is None:  # so its source chose them
            empty.monitor = replace(empty.monitor, schema=Schema(saved.monitor.schema.features))
    return empty


def _pasts(
    config: JobConfig, saved: Checkpoint | None, readings: ReadingTable, *only_key: str | None
) -> Iterator[Past]:
    """The history, and then the recent readings that came after it. Those of a part that has been
    replaced, and those that were withdrawn, are left out."""
    assert config.state
    ends: dict[str | None, float] = {}
    left_out = saved.monitor.left_out if saved and saved.monitor else ()

    def kept(past: Past, places: Any, is_wanted: Any) -> Past:
        for key, first, last in left_out:
            is_own = np.array(past.keys, object) == key if past.keys else True
            is_wanted = is_wanted & ~(is_own & (first <= places) & (places <= last))
        return past.taken(np.flatnonzero(is_wanted))

    if config.history and (config.history.exists() or not saved):
        from .history import read_history

        for past in read_history(config):
            ends[past.keys[0] if past.keys else None] = past.seconds[-1]
            yield kept(past, np.nan_to_num(past.seconds), np.ones(len(past.seconds), bool))
    if saved and saved.monitor:
        for rows in readings.up_to(config.name, saved.monitor.last_row, *only_key):
            past = rows.past()
            known = np.array([ends.get(key, np.nan) for key in past.keys or [None]])
            yield kept(past, rows.places, ~(past.seconds <= known))


def _count(saved_key: KeyCheckpoint | None) -> int:
    return (
        int(saved_key.parts["counts"].params["learned"])
        if saved_key and "counts" in saved_key.parts
        else 0
    )


def _is_enough(made: Checkpoint, former: list[KeyCheckpoint]) -> bool:
    now = {saved_key.key: _count(saved_key) for saved_key in made.keys}
    needed = {
        saved_key.key: min(_ENOUGH_SHARE * _count(saved_key) - 30, _ENOUGH_READINGS)
        for saved_key in former
    }
    return sum(now.get(key, 0) < count for key, count in needed.items()) <= len(needed) // 10


def _relearned(config: JobConfig, readings: ReadingTable, refusal: UsageError) -> Checkpoint:
    """Relearn a state that does not fit the config, from the history and recent readings. If only
    the forecasters do not fit, the other components are kept."""
    assert config.state
    saved, new = archive.read(config.state), config.monitor
    if not (monitor := saved.monitor) or config.estimator.kind not in (None, monitor.model[0]):
        raise refusal
    old = monitor.config
    is_lost = (old.horizon and not new.horizon) or (old.alarms and not new.alarms)
    if is_lost or {"target", "all", "key"} & {*old.differences(new)} or not old.differences(new):
        raise refusal
    made = learned(_empty(config, saved), _pasts(config, saved, readings))
    if not (made.monitor and made.keys and _is_enough(made, saved.keys)):
        raise UsageError(Phrase("{}; or give it a {history} to learn again from", refusal))
    fresh = {saved_key.key: saved_key.parts for saved_key in made.keys}
    for saved_key in saved.keys:
        saved_key.parts = {
            name: saved_key.parts[name] for name in saved_key.parts.keys() - _FORECASTING
        }
    try:
        saved = fitted(saved, new, may_grow=True)
        for saved_key in saved.keys:
            saved_key.parts |= {
                n: part for n, part in fresh.get(saved_key.key, {}).items() if n == FORECASTER
            }
    except UsageError:
        known = {(event.key, event.slot) for event in monitor.events if event.end is None}
        unheard = [e for e in made.monitor.events if e.answer and (e.key, e.slot) not in known]
        now = replace(
            monitor, config=new, schema=made.monitor.schema, events=monitor.events + unheard
        )
        saved = Checkpoint(_with_every_key(made.keys, saved.keys, old, new), now, saved.position)
    with about(config.name):
        log.info(f"{', '.join(old.differences(new))} changed, so its past has been learned again")
    return saved


def _with_every_key(
    made: list[KeyCheckpoint], former: list[KeyCheckpoint], old: MonitorConfig, new: MonitorConfig
) -> list[KeyCheckpoint]:
    """A key whose readings are no longer stored keeps what does not depend on the features, so that
    its silence or its limit is still an event."""
    learned_again = {key.key: key for key in made}
    keys = []
    for key in former:
        if key.key not in learned_again:
            kept = {SIGNAL, Counts.name, *([DETECTOR] if old.cycle == new.cycle else [])}
            keys.append(replace(key, parts={n: key.parts[n] for n in key.parts.keys() & kept}))
        else:
            keys.append(replace(learned_again.pop(key.key), text=key.text, place=key.place))
    return keys + list(learned_again.values())


def withdraw(job: Job, readings: ReadingTable, key: str | None, first: float, last: float) -> None:
    """The key's forecaster learns its past again, without the readings of this span."""
    saved = job.engine.checkpoint(key)
    assert saved.monitor

    def pasts() -> list[Past]:
        return [
            past.taken(np.flatnonzero(np.array(past.keys, object) == key)) if past.keys else past
            for past in _pasts(job.config, saved, readings, key)
        ]

    count = sum(len(past.seconds) for past in pasts())
    saved.monitor = replace(saved.monitor, left_out=(*saved.monitor.left_out, (key, first, last)))
    left = pasts()
    if count == sum(len(past.seconds) for past in left):
        raise ValueError("the watch has kept no reading of that time")
    made = learned(_empty(job.config, saved), left)
    if not (made.keys and _is_enough(made, saved.keys) and FORECASTER in made.keys[0].parts):
        raise ValueError("too few of its readings are kept to learn its forecast again")
    job.engine.take_forecaster(key, made.keys[0].parts[FORECASTER], (first, last))
