"""Bytes into whole lines."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator

from .._reading import Problem
from .base import MAX_LINE, TOO_LONG

# These stand in for a line, so that line numbers stay true.
_TOO_LONG, _CUT_SHORT = "\0too long", "\0cut short"
FAULTS = {_TOO_LONG: TOO_LONG, _CUT_SHORT: Problem("cut short", "its source ended mid-line")}


def _encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    end = sample.rfind(b"\n") + 1 or len(sample)
    sample = sample[: end + end % 2 * (b"\0" in sample)]
    allowed = ["utf_8", "utf_16", "cp1252"]
    best = from_bytes(sample, cp_isolation=allowed, threshold=1, preemptive_behaviour=False).best()
    return best.encoding if best else "utf_8"


def split_lines(chunks: Iterable[bytes], ends_whole: bool) -> Iterator[list[str]]:
    """The lines that each chunk completes. `ends_whole` trusts a last line with no line end."""
    decoder, rest = None, ""
    after_return = discarding = False
    for chunk in chunks:
        if not chunk:
            yield []
            continue
        decoder = decoder or codecs.getincrementaldecoder(_encoding(chunk))("backslashreplace")
        text = decoder.decode(chunk).replace("\ufeff", "")
        if after_return:
            text = text.removeprefix("\n")
        after_return = text.endswith("\r")
        *lines, rest = (rest + text.replace("\r\n", "\n").replace("\r", "\n")).split("\n")
        if discarding and lines:
            discarding = False
            del lines[0]
        if lines and len(lines[0]) > MAX_LINE:  # chunks are short, so no other line can be
            lines[0] = _TOO_LONG
        if len(rest) > MAX_LINE:
            lines += [_TOO_LONG] * (not discarding)
            rest, discarding = "", True
        yield lines
    if rest.strip("\x1a") and not discarding:
        yield [rest if ends_whole else _CUT_SHORT]
