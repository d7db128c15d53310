"""What is down or short, in words that name it."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._text import counted

_MOST_NAMED = 3


class Trouble(NamedTuple):
    """`since` is by the monotonic clock."""

    text: str
    since: float
    watches: tuple[str, ...] = ()

    def in_words(self) -> str:
        named = ", ".join(self.watches[:_MOST_NAMED])
        if (more := len(self.watches) - _MOST_NAMED) > 0:
            named += f" and {more:,} more"
        noun = "watch" if len(self.watches) == 1 else "watches"
        whose = f" This affects the {noun} {named}." if self.watches else ""
        age = time.monotonic() - self.since
        lasted = f" It has been so for {length_in_words(age)}." if age >= 60 else ""
        return f"{self.text[0].upper()}{self.text[1:]}.{whose}{lasted}"


def gathered(problems: Iterable[Trouble]) -> list[Trouble]:
    """Watches that have the same problem share it."""
    alike: dict[str, list[Trouble]] = {}
    for problem in problems:
        alike.setdefault(problem.text, []).append(problem)
    return [_joined(group) for group in alike.values()]


def _joined(group: Sequence[Trouble]) -> Trouble:
    watches = tuple(watch for problem in group for watch in problem.watches)
    return Trouble(group[0].text, min(problem.since for problem in group), watches)


def length_in_words(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    units = ("day", 86400), ("hour", 3600), ("minute", 60)
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), units[-1])
    return counted(round(seconds / size), unit)
