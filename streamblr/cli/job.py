"""From flags and a saved state to a feed, a monitor and a record writer, and back to a state."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any

from .. import _checkpoint
from .._errors import UsageError
from .._types import INTERCEPT, Name
from ..adaptive import AdaptiveRegression
from ..feeds.base import Feed, Notify
from ..feeds.cells import label
from ..feeds.mqtt import MqttFeed
from ..feeds.names import listed, matches, normal
from ..feeds.selector import Selector
from ..feeds.survey import Findings, Selection
from ..feeds.text import Hints, TextFeed
from ..feeds.transports import open_transport
from ..monitor.features import Recipe
from ..monitor.loop import Monitor, Policy
from ..regression import BayesianLinearRegression
from ..stored import Model, _read, _write
from ..views.writers import RecordWriter
from .options import RunOptions, duration


def refuse_overwriting(paths: dict[str, Path | None]) -> None:
    given = [(flag, path) for flag, path in paths.items() if path is not None]
    for (flag, path), (other_flag, other) in combinations(given, 2):
        linked = path.is_file() and other.is_file() and path.samefile(other)
        if linked or (path.resolve() == other.resolve() and not path.is_char_device()):
            raise UsageError(f"{flag} and {other_flag} are the same file, {path}")


@contextmanager
def holding(state: Path) -> Iterator[None]:
    """An advisory lock, which the system releases however this process ends."""
    import fcntl

    real = state.resolve()
    try:
        lock = real.with_name(f".{real.name}.lock").open("a")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(state)) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"{state} is in use by another running streamblr") from None
        _checkpoint.remove_leftovers(state)
        yield


class Job:
    def __init__(self, source: str, options: RunOptions, notify: Notify) -> None:
        self.options = options
        features = list(dict.fromkeys(options.feature + options.category))
        explicit = features if options.feature or options.lag else None
        self._recipe = Recipe(
            options.target,
            sorted(set(options.lag)),
            sorted({duration("--season", season) for season in options.season}),
            duration("--hold", options.hold) if options.hold else None,
            duration("--dedupe", options.dedupe) if options.dedupe else None,
            dedupe_by_features=explicit is not None,
            max_categories=options.max_categories,
        )
        # What a model's coefficients mean depends on these, so a state is tied to them.
        self._columns = {
            "--target": [options.target],
            "--feature": options.feature,
            "--category": options.category,
            "--lag": [str(lag) for lag in self._recipe.lags],
            "--season": [f"{period:.15g}s" for period in self._recipe.seasons],
            "--key": options.key,
        }
        self.resumed = options.state is not None and options.state.exists()
        models, run = _read(options.state) if options.state and self.resumed else ({}, None)
        self._saved: dict[str, Any] = run or {}
        if self.resumed:
            findings = self._check_run(run) if run else self._adopt(models, explicit)
        else:
            findings = Findings()
        models, template = self._settle_models(models, may_convert="input" not in self._saved)

        self.feed = self._open_feed(source, notify)
        timed = {"--season": options.season, "--hold": options.hold, "--dedupe": options.dedupe}
        timed["--half-life"] = "yes" if getattr(template, "half_life", None) else None
        selection = Selection(
            options.target,
            explicit,
            options.category,
            options.key,
            options.time,
            options.time_format,
            options.missing,
            options.decimal,
            needs_time=next((flag for flag, given in timed.items() if given), None),
            joined=bool(options.hold),
        )
        self.selector = Selector(selection, findings, self.feed, notify)
        policy = Policy(
            options.level,
            options.alarm_rate,
            bool(options.key),
            options.max_keys,
            self.feed.live,
            self.feed.unit,
        )
        by_text = {key_text(key): model for key, model in models.items()}
        if len(by_text) < len(models):
            raise ValueError(f"{options.state} has keys that are the same as text, like 1 and '1'")
        self.monitor = Monitor(template, self._recipe, policy)
        with _checkpoint.reading(options.state or ""):
            self.monitor.restore(by_text, self._saved)
        if self._saved.get("level", options.level) != options.level:
            self.monitor.scores.restart_scoring()
        self.writer: RecordWriter | None = None

    def _check_run(self, run: dict[str, Any]) -> Findings:
        with _checkpoint.reading(self.options.state or ""):
            saved = {flag: list(run["columns"][flag]) for flag in self._columns}
            findings = Findings(**run["findings"])
        for flag, now in self._columns.items():
            gather = list if flag == "--key" else set  # only a key's parts have an order
            if gather(map(normal, saved[flag])) != gather(map(normal, now)):
                raise UsageError(
                    f"{self.options.state} was made with other columns: {flag} was "
                    f"{listed(saved[flag]) or 'absent'} and is now {listed(now) or 'absent'}. "
                    "Use the same flags, or another --state"
                )
        return findings

    def _adopt(self, models: dict[Name, Model], explicit: list[str] | None) -> Findings:
        """Carry on with models that Python saved: their feature names are the columns."""
        state = self.options.state
        if (list(models) == [None]) == bool(self.options.key):
            has = "a single model, so leave out --key" if self.options.key else "keys: give --key"
            raise UsageError(f"{state} has {has}")
        names = list(dict.fromkeys(name for model in models.values() for name in model._names()))
        columns = [name for name in names if isinstance(name, str)]
        if len(columns) < len(names):
            raise UsageError(f"{state} has features that are not named by text, so no column fits")
        derived = self._recipe.derived_names()
        columns = [name for name in columns if name not in derived]
        wanted = columns if explicit is None else explicit
        fits = len(wanted) == len(columns) and all(matches(name, columns) for name in wanted)
        if names and not (fits and set(derived) <= set(names)):
            raise UsageError(
                f"{state} was made with other columns: its features are {listed(map(str, names))}, "
                f"but these flags give {listed([*wanted, *derived])}"
            )
        if not names:
            return Findings()
        return Findings(columns, dict.fromkeys(columns, False))

    def _settle_models(
        self, models: dict[Name, Model], may_convert: bool
    ) -> tuple[dict[Name, Model], Model]:
        """The saved models under the flags' parameters, and an empty one for new keys."""
        params = self.options.exact_params()
        kind = self.options.model or ("exact" if params else None)
        saved = next(iter(models.values()), None)
        if saved is not None and kind not in (None, saved._kind):
            raise UsageError(f"{self.options.state} holds the {saved._kind} model, not the {kind}")
        changed = [name for name in params if saved and getattr(saved, name) != params[name]]
        if changed and not may_convert:
            raise UsageError(
                f"{self.options.state} was made with {changed[0]}={getattr(saved, changed[0])}. "
                "Use the same flags, or another --state"
            )
        try:
            if saved is None:
                return {}, BayesianLinearRegression(
                    **params
                ) if kind == "exact" else AdaptiveRegression()
            if changed:
                models = {
                    k: model.clone(params, include_attributes=True) for k, model in models.items()
                }
            return models, saved.clone(params)
        except ValueError as error:
            raise UsageError(str(error)) from None

    def _open_feed(self, source: str, notify: Notify) -> Feed:
        options, position = self.options, self._saved.get("input", {})
        if source.startswith(("mqtt://", "mqtts://")):
            if not options.key and {"+", "#"} & set(source):
                notify("all topics feed one model; --key topic keeps one for each device")
            session = str(options.state.resolve()) if options.state else None
            return MqttFeed(source, session, "topic" in map(normal, options.key), position, notify)
        names = [name.strip() for name in options.columns.split(",")] if options.columns else []
        hints = Hints(options.target, options.format, names, options.separator)
        transport = open_transport(source, options.follow, options.baud, notify)
        return TextFeed(transport, hints, position, notify)

    def share_findings(self) -> None:
        """Tell the monitor what the selector has learned of the columns."""
        findings, builder = self.selector.survey.findings, self.monitor.builder
        self.monitor.has_text |= any(findings.is_text.values())
        if findings.features is not None and builder.features is not findings.features:
            builder.features = findings.features
            taken = self._recipe.derived_names()
            taken += [INTERCEPT] * getattr(self.monitor.template, "intercept", True)
            if clash := set(taken) & set(findings.features):
                raise UsageError(
                    f"the column {min(clash)!r} has a name that streamblr uses itself; "
                    "rename it, or choose other columns with --feature"
                )

    def open_writer(self) -> None:
        """Not before the first rows have shown that the flags fit, so a typo costs no file."""
        output, saved = self.options.output, self._saved.get("output") or {}
        keep: int | None = None if self.resumed else 0
        # Rows after the last save come again from a file, so their records must go.
        if output and self.feed.replayable and saved.get("name") == output.name:
            keep = saved["size"] if saved["tail"] == _tail(output, saved["size"]) else None
        self.writer = RecordWriter(output, keep)
        if output and keep is None and self.feed.replayable:
            self.save()  # or a kill would leave no trace of where this run's records begin

    def save(self) -> None:
        options, written = self.options, self._saved.get("output")
        if options.state is None:
            return
        if self.writer and options.output:
            self.writer.sync()
            size = self.writer.size()
            written = {
                "name": options.output.name,
                "size": size,
                "tail": _tail(options.output, size),
            }
        run = self.monitor.snapshot() | {
            "columns": self._columns,
            "findings": dataclasses.asdict(self.selector.survey.findings),
            "level": options.level,
            "input": self.feed.position(),
            "output": written,
        }
        _write(options.state, {key: track.model for key, track in self.monitor.tracks.items()}, run)


def key_text(key: Name) -> str | None:
    """As a feed would spell it."""
    if key is None:
        return None
    return "/".join(map(label, key)) if isinstance(key, tuple) else label(key)


def _tail(path: Path, size: int) -> str:
    """What comes before this position, to tell our own file from another in its place."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        start = file.seek(max(size - 200, 0))
        return file.read(size - start).decode(errors="replace")
