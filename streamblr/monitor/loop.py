"""Forecast each row, score it, then learn it, with one model per key."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

import msgspec

from .._reading import Problem, Reading
from ..stored import Model
from .features import Builder, Memory, Recipe, TooMany
from .records import Record, Scores

_MAX_KEY = 200


@dataclass(frozen=True)
class Policy:
    level: float = 0.95
    alarm_rate: float = 0.001
    keyed: bool = False
    max_keys: int = 20_000
    live: bool = False  # a limit then skips rows, since nobody is there to restart the feed
    unit: str = "line"


@dataclass(slots=True)
class Track:
    """One key's model and history."""

    model: Model
    memory: Memory
    learned: int = 0
    anomalies: int = 0


class Monitor:
    def __init__(self, template: Model, recipe: Recipe, policy: Policy) -> None:
        self.template, self.policy = template, policy
        self.builder = Builder(recipe, {})
        self.tracks: dict[str | None, Track] = {}
        self.scores = Scores()
        self.has_text = False
        self.first_reasons: dict[str, str] = {}  # of each kind of problem, in this process
        self.refusal: str | None = None  # why `process` stopped early

    def process(self, readings: Iterable[Reading]) -> list[Record]:
        records = []
        policy, scores, tracks, build = self.policy, self.scores, self.tracks, self.builder.build
        for reading in readings:
            record = Record(scores.rows + 1, reading.time, reading.key, reading.y)
            try:
                track = tracks.get(reading.key) or self._new_track(reading)
                problem = build(reading, track.memory, self.has_text) if track else reading.problem
                if track and not problem:
                    self._step(track, reading, record)
            except TooMany as limit:
                problem = limit.problem
                if not policy.live:
                    self.refusal = self._reason(reading, problem)
                    break
            except (ValueError, FloatingPointError) as error:
                problem = Problem("refused by the model", str(error))
                record = Record(record.row, reading.time, reading.key, reading.y)
            if problem:
                record.reason = self._reason(reading, problem)
                self.first_reasons.setdefault(problem.kind, record.reason)
                scores.skipped[problem.kind] = scores.skipped.get(problem.kind, 0) + 1
            scores.rows += 1
            records.append(record)
        return records

    def _reason(self, reading: Reading, problem: Problem) -> str:
        detail = f": {problem.detail}" if problem.detail else ""
        return f"{self.policy.unit} {reading.line}: {problem.kind}{detail}"

    def _new_track(self, reading: Reading) -> Track | None:
        if self.policy.keyed and reading.key is None:
            return None
        if len(reading.key or "") > _MAX_KEY:
            reading.problem = Problem(f"a key longer than {_MAX_KEY} characters")
            return None
        if len(self.tracks) >= self.policy.max_keys:
            kind = f"more than {self.policy.max_keys:,} keys"
            raise TooMany(Problem(kind, "check --key, or raise --max-keys"))
        track = self.tracks[reading.key] = Track(self.template.clone(), self.builder.new_memory())
        return track

    def _step(self, track: Track, reading: Reading, record: Record) -> None:
        scores, y = self.scores, reading.y
        forecast = track.model.predict_dist_one(reading.x, reading.seconds)
        lower, upper = forecast.interval(self.policy.level)
        mean = record.mean = forecast.mean
        if upper < inf:
            record.lower, record.upper = lower, upper
        bounded = (std := forecast.std) < inf
        if bounded:
            record.std = std
        if y is None:
            record.status = "predicted"
            scores.predicted += 1
            return
        track.model.learn_one(reading.x, y, 1.0, reading.seconds)
        record.y, record.status = y, "learned"
        scores.learned += 1
        track.learned += 1
        if upper < inf:
            record.p_value = forecast._p_value(y)
        if bounded:
            scores.scored += 1
            scores.covered += lower <= y <= upper
            scores.absolute_error += abs(y - mean)
            if record.p_value is not None and record.p_value < self.policy.alarm_rate:
                record.anomaly = True
                scores.anomalies += 1
                track.anomalies += 1

    def snapshot(self) -> dict[str, Any]:
        """Everything but the models, as JSON. Tracks are in the order of the models."""
        tracks = [
            msgspec.structs.asdict(track.memory)
            | {"targets": list(track.memory.targets)}
            | {"learned": track.learned, "anomalies": track.anomalies}
            for track in self.tracks.values()
        ]
        scores = msgspec.structs.asdict(self.scores)
        return {"scores": scores, "levels": self.builder.levels, "tracks": tracks}

    def restore(self, models: dict[str | None, Model], snapshot: dict[str, Any]) -> None:
        self.scores = msgspec.convert(snapshot.get("scores", {}), Scores)
        self.builder.levels = snapshot.get("levels", {})
        saved_tracks = snapshot.get("tracks") or [{}] * len(models)
        for (key, model), saved in zip(models.items(), saved_tracks, strict=True):
            memory = self.builder.new_memory(saved.get("targets", ()))
            memory.held = saved.get("held", {})
            memory.waiting, memory.previous = saved.get("waiting"), saved.get("previous")
            self.tracks[key] = Track(
                model, memory, saved.get("learned", 0), saved.get("anomalies", 0)
            )
