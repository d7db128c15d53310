"""How a row's features are made from it and from its key's earlier rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...io.formats.labels import category_identity
from ...time.durations import shown_duration

HARMONICS = 1, 2, 3
_MAX_LABEL = 200


class FeatureSpec(NamedTuple):
    target: str
    lags: Sequence[int] = ()
    seasons: Sequence[float] = ()  # periods in seconds
    hold: float | None = None
    dedupe: float | None = None
    dedupe_by_features: bool = False
    max_categories: int = 100
    time_lags: Sequence[float] = ()  # in seconds
    counts_gaps: bool = False  # rows with no target matter even without lags

    def waves(self) -> list[tuple[float, int]]:
        """The period and harmonic of each pair of a sine and a cosine."""
        return [(period, harmonic) for period in self.seasons for harmonic in HARMONICS]

    def shown_time_lags(self) -> list[str]:
        return list(map(shown_duration, self.time_lags))

    def derived_names(self) -> list[str]:
        lags = [f"{self.target}_lag{lag}" for lag in (*self.lags, *self.shown_time_lags())]
        waves = [(_period(period), k) for period, k in self.waves()]
        return lags + [f"{wave}({period}/{k})" for period, k in waves for wave in ("sin", "cos")]


def _period(seconds: float) -> str:
    units = ("d", 86400), ("h", 3600), ("m", 60)
    unit, size = next((unit for unit in units if seconds % unit[1] == 0), ("s", 1))
    return f"{seconds / size:g}{unit}"


def category(column: str, text: str) -> tuple[str, str]:
    """What all spellings of a category share, and its feature's name by this one."""
    text = " ".join(text[:_MAX_LABEL].split())
    return category_identity(text), f"{column}={text}"


def category_of(column: str, name: str) -> str:
    """What the spellings share, from a feature's name."""
    return category_identity(name[len(column) + 1 :])
