"""Finding a saved place in a file, by the first and the last line that were handled."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .base import Notify
from .lines import split_lines
from .transports import File, GrowingFile


def mark_text(line: str) -> str:
    """The line's start, in ASCII alone: a file's encoding may only show once it has grown."""
    return re.sub(r"\\x..|[^\0-\x7f]", "", line[:1000])[:200]


def _marked_lines(path: Path, place: dict[str, Any]) -> list[str]:
    """The file's lines at the first and the last mark, as far as they agree with the marks."""
    marks, passed = [place["first"], place["last"]], 0
    found: list[str] = []
    for segment in File(path).segments():
        for lines in split_lines(segment, ends_whole=True):
            while marks and marks[0][0] <= passed + len(lines):
                number, text = marks.pop(0)
                if not (line := mark_text(lines[number - passed - 1])).startswith(text):
                    return found
                found.append(line)
            if not marks:
                return found
            passed += len(lines)
    return found


def lines_handled(path: Path, place: dict[str, Any]) -> int:
    """0 unless this is the marked file, or a copy of it."""
    with suppress(OSError, ValueError):
        if "last" in place and len(_marked_lines(path, place)) == 2:
            return int(place["last"][0])
    return 0


def resume(file: File, place: dict[str, Any], notify: Notify) -> int:
    """How many lines of the first file that `file` yields have been handled already."""
    if "last" not in place:
        return 0
    found, (line, text) = _marked_lines(file.path, place), place["last"]
    if len(found) == 2:
        notify(f"resuming after line {line:,} of {file.name}")
        if text and found[1] != text:
            notify(f"that line was learned half written, as {text!r}; --follow waits for line ends")
        return int(line)
    if isinstance(file, GrowingFile):
        for other in sorted(file.path.parent.iterdir()):
            if (
                other.name.startswith(file.path.stem)
                and other.is_file()
                and lines_handled(other, place)
            ):
                notify(f"{file.name} was rotated to {other.name}; finishing that first")
                file.unfinished = other
                return int(line)
    if found:
        raise ValueError(
            f"{file.name} starts like the file that the state has read up to line {line:,}, "
            "but that line is gone or has changed. Restore the file, or use a new --state"
        )
    notify(f"{file.name} is new to this state; reading it from the start")
    return 0
