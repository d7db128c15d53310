"""What passes from a feed to the monitor."""

from typing import NamedTuple

import msgspec


class Problem(NamedTuple):
    """Why a row cannot be used. Problems are counted by kind."""

    kind: str
    detail: str = ""


class Reading(msgspec.Struct, gc=False):
    """One input row, typed."""

    line: int
    y: float | None
    x: dict[str, float | str]  # the features that it has; text is a category
    key: str | None = None
    seconds: float | None = None
    time: str | float | None = None  # as records show it
    problem: Problem | None = None
    aside: bool = False  # a message about something else, which is no row of the target's
