"""Matching the names that a user types to the columns that a source has."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..._errors import UsageError
from ..._text import as_seen
from .block import HIDDEN

_LONGEST = 1000


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """Without case, and with spaces and underscores left out."""
    return re.sub(r"[\s_]+", "", as_seen(name[:_LONGEST]).casefold())


def _abbreviates(wanted: str, name: str) -> bool:
    """A logger's name without its unit and serial number, or the end of an MQTT topic."""
    short = normal(re.split(r",| \(| \[", name)[0])
    wanted, name = (normal(text).removesuffix("/state") for text in (wanted, name))
    return wanted in (short, name) or name.endswith(f"/{wanted}") or wanted.endswith(f"/{name}")


def visible(names: Iterable[str]) -> list[str]:
    return [name for name in names if name and not name.startswith(HIDDEN)]


def matches(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that fit best: exactly, else but for case and spacing, else in short."""
    names = visible(names)
    return (
        [name for name in names if name == wanted]
        or [name for name in names if normal(name) == normal(wanted)]
        or [name for name in names if _abbreviates(wanted, name)]
    )


def find(wanted: str, names: Sequence[str]) -> str | None:
    found = matches(wanted, names)
    if len(found) > 1:
        raise UsageError(f"{wanted!r} could be any of the columns {listed(found)}")
    return found[0] if found else None


def listed(names: Iterable[str], most: int = 30) -> str:
    shown = [repr(name[:80]) for name in names]
    return ", ".join(shown[:most]) + f" and {len(shown) - most} more" * (len(shown) > most)


def no_such_column(wanted: str, names: Sequence[str]) -> str:
    names = visible(names)
    spelling = {normal(name[:200]): name for name in names}
    near = [key for key in spelling if normal(wanted) in key]
    near += difflib.get_close_matches(normal(wanted), spelling, cutoff=0.6)
    guess = f" Did you mean {listed(dict.fromkeys(spelling[key] for key in near), 5)}?" * bool(near)
    return f"there is no column {wanted!r}.{guess} The columns are {listed(names)}"
