"""From readings to a model's rows: held values, categories, lags and seasons."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from .._reading import Problem, Reading

_HARMONICS = 1, 2, 3
_MAX_LABEL = 200


@dataclass(frozen=True)
class Recipe:
    target: str
    lags: Sequence[int] = ()
    seasons: Sequence[float] = ()  # periods in seconds
    hold: float | None = None
    dedupe: float | None = None
    dedupe_by_features: bool = False
    max_categories: int = 100

    def lag_names(self) -> list[str]:
        return [f"{self.target}_lag{lag}" for lag in self.lags]

    def waves(self) -> list[tuple[str, str, float, int]]:
        """The names of the sine and the cosine, the period, and the harmonic."""
        return [
            (f"sin({_period(period)}/{k})", f"cos({_period(period)}/{k})", period, k)
            for period in self.seasons
            for k in _HARMONICS
        ]

    def derived_names(self) -> list[str]:
        return self.lag_names() + [name for wave in self.waves() for name in wave[:2]]


def _period(seconds: float) -> str:
    units = ("d", 86400), ("h", 3600), ("m", 60)
    unit, size = next((unit for unit in units if seconds % unit[1] == 0), ("s", 1))
    return f"{seconds / size:g}{unit}"


class Memory(msgspec.Struct):
    """What one key's earlier readings leave for its later ones."""

    targets: deque[float | None]  # the newest last
    held: dict[str, tuple[float | str, float]] = {}  # value and time
    waiting: tuple[float, float] | None = None  # a held target that no row has used yet
    previous: tuple[list[Any], float] | None = None  # for de-duplication


class TooMany(Exception):
    """A limit that more rows will only run into again."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class Builder:
    def __init__(self, recipe: Recipe, levels: dict[str, dict[str, str]]) -> None:
        self.recipe = recipe
        self.levels = levels  # by column: each category's feature name, by its folded text
        self.features: list[str] = []
        self._lags = list(zip(recipe.lags, recipe.lag_names(), strict=True))
        self._waves = recipe.waves()

    def new_memory(self, targets: Sequence[float | None] = ()) -> Memory:
        return Memory(deque(targets, max(self.recipe.lags, default=-1) + 1))

    def build(self, reading: Reading, memory: Memory, has_text: bool) -> Problem | None:
        """Complete `reading.x` and `reading.y` in place, or say what they lack."""
        recipe = self.recipe
        if recipe.dedupe is not None and self._repeats(reading, memory):
            return Problem("a duplicate")
        # Under --hold, only a reading of the target counts as a row.
        own = reading.y is not None or (recipe.hold is None and not reading.aside)
        if own:
            memory.targets.append(reading.y)
        if reading.problem:
            return reading.problem
        if recipe.hold is not None:
            self._join(reading, memory, recipe.hold)
        x = reading.x
        if len(x) < len(self.features):
            lacking = next(name for name in self.features if name not in x)
            return Problem(f"{lacking} is missing")
        own = own or reading.y is not None  # a held target is among the lags already
        for lag, name in self._lags:
            value = memory.targets[-lag - own] if lag + own <= len(memory.targets) else None
            if value is None:
                return Problem(f"lag {lag} is missing")
            x[name] = value
        for sine, cosine, period, harmonic in self._waves:
            angle = math.tau * harmonic * ((reading.seconds or 0) % period / period)
            x[sine], x[cosine] = math.sin(angle), math.cos(angle)
        if has_text:
            self._encode(x)
        memory.waiting = None
        return None

    def _repeats(self, reading: Reading, memory: Memory) -> bool:
        if reading.y is None or reading.seconds is None:
            return False
        values: list[Any] = [reading.y]
        if self.recipe.dedupe_by_features:
            values += map(reading.x.get, self.features)
        if memory.previous:
            earlier, then = memory.previous
            if values == earlier and abs(reading.seconds - then) <= (self.recipe.dedupe or 0):
                return True
        memory.previous = values, reading.seconds
        return False

    def _join(self, reading: Reading, memory: Memory, hold: float) -> None:
        now = reading.seconds or 0.0
        memory.held |= {name: (value, now) for name, value in reading.x.items()}
        fresh = {
            name: value for name, (value, then) in memory.held.items() if abs(now - then) <= hold
        }
        reading.x = {name: fresh[name] for name in self.features if name in fresh}
        if reading.y is not None:
            memory.waiting = reading.y, now
        elif memory.waiting and abs(now - memory.waiting[1]) <= hold:
            reading.y = memory.waiting[0]

    def _encode(self, x: dict[str, float | str]) -> None:
        for column, text in list(x.items()):
            if not isinstance(text, str):
                continue
            levels, text = self.levels.setdefault(column, {}), " ".join(text[:_MAX_LABEL].split())
            if text.casefold() not in levels:
                if len(levels) >= self.recipe.max_categories:
                    kind = f"{column} has more than {len(levels)} categories"
                    raise TooMany(Problem(kind, "leave it out, or raise --max-categories"))
                levels[text.casefold()] = f"{column}={text}"
            del x[column]
            x[levels[text.casefold()]] = 1.0
