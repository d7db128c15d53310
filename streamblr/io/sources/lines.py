"""Bytes into whole lines."""

import codecs
import re

MAX_LINE = 1 << 20
# These stand in for a line, so that line numbers stay true.
TOO_LONG, CUT_SHORT = "\0too long", "\0cut short"
FAULTS = {
    TOO_LONG: ("too long", f"more than {MAX_LINE:,} characters"),
    CUT_SHORT: ("cut short", "its source ended mid-line"),
}

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_ASCII = bytes(range(128))
_CONTEXT = 1000  # bytes before the first one that is not ASCII


def _encoding(sample: bytes) -> str:
    from chardet import detect

    start = 0 if b"\0" in sample else max(len(sample) - len(sample.lstrip(_ASCII)) - _CONTEXT, 0)
    found = detect(sample[start:], include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def decoded(content: bytes | bytearray, encoding: str | None) -> str:
    if content.isascii() and b"\0" not in content and not encoding:
        return content.decode("ascii")
    encoding = encoding or _encoding(bytes(content))
    return content.decode(encoding, "backslashreplace").removeprefix("\ufeff")


class LineSplitter:
    """With no `encoding`, the first lines that are not plain ASCII show it."""

    def __init__(self, encoding: str | None = None) -> None:
        self._decoder = (
            codecs.getincrementaldecoder(encoding)("backslashreplace") if encoding else None
        )
        self._undecided = b""
        self.rest = ""  # of a line that has not ended
        self._after_return = self._discarding = False
        self._is_array: bool | None = None

    def _decode(self, chunk: bytes, final: bool) -> str:
        if self._decoder is None:
            chunk, self._undecided = self._undecided + chunk, b""
            if chunk.isascii() and b"\0" not in chunk:
                return chunk.decode("ascii")
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if chunk[:end].isascii() and b"\0" not in chunk and not final and len(chunk) < MAX_LINE:
                self._undecided = chunk[end:]  # half a character would mislead
                return chunk[:end].decode("ascii")
            self._decoder = codecs.getincrementaldecoder(_encoding(chunk))("backslashreplace")
        return self._decoder.decode(chunk, final).replace("\ufeff", "")

    def feed(self, chunk: bytes, final: bool = False) -> list[str]:
        """The lines that this chunk completes."""
        if not (text := self._decode(chunk, final)):
            return []
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if self._is_array is None and (start := (self.rest + text[:100]).lstrip(" \n"))[1:]:
            self._is_array = bool(re.match(r"\[ *\{", start))
        if self._is_array:  # a whole JSON array is often one line, far too long to hold
            text = text.replace("{", "\n{")
        lines = text.split("\n")
        lines[0] = self.rest + lines[0]
        self.rest = lines.pop()
        if self._discarding and lines:
            self._discarding = False
            del lines[0]
        if lines and len(lines[0]) > MAX_LINE:  # chunks are no longer, so no other line can be
            lines[0] = TOO_LONG
        if len(self.rest) > MAX_LINE:
            lines += [TOO_LONG] * (not self._discarding)
            self._discarding = True
        if self._discarding:
            self.rest = ""
        return lines

    @property
    def mid_line(self) -> bool:
        return bool(self.rest.strip("\x1a") or self._undecided)

    def finish(self, whole: bool) -> list[str]:
        """A last line with no line end. Unless it is trusted to be `whole`, it is cut short,
        and if the rest of it comes after all, that is dropped."""
        lines = self.feed(b"", final=True)
        if self.mid_line:
            lines.append(self.rest if whole else CUT_SHORT)
            self.rest, self._discarding = "", True
        return lines
