"""Where to carry on in a file and in the files that it was rotated to."""

import re
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ..._errors import Phrase
from ..._log import log
from ...checkpoint.position import FileFingerprint, Position
from .fingerprints import Comparison, compare
from .opened import OpenFile, Truncated

# A shorter fingerprint could fit another file by chance.
_DISTINCTIVE_LINES = 16
# Up to here, a new log may repeat all of the last one by chance, as on a night of zeros.
_QUIET_LINES = 1000
# logrotate counts its files from 1, the newest. Longer numbers are dates.
_COUNT_DIGITS = 4


class Start(NamedTuple):
    path: Path
    fingerprint: FileFingerprint | None = None  # what the state knows of it
    skip: int = 0


class Rotation:
    """Matches a state's fingerprints to the files that bear a source's name, or once did."""

    def __init__(
        self,
        path: Path,
        fingerprints: list[FileFingerprint],
        encoding: str | None,
        dated: bool,
        by_clock: bool,
        name: str,
    ) -> None:
        """`dated`: rows carry their own times, so the same line is the same reading. With
        `by_clock`, the state passes over rows that it has had, so an overlap does no harm."""
        self._path, self._fingerprints, self._encoding = path, fingerprints, encoding
        self._dated, self._by_clock, self._name = dated, by_clock, name

    def plan(self, live: OpenFile, drained: set[int], was_watched: bool) -> list[Start]:
        """The files to finish, oldest first, and last the one that has the source's name now.

        Files with the `drained` inodes are being read already. A file that `was_watched` has
        been seen to start again.
        """
        if not self._fingerprints:
            return [Start(self._path)]
        of_path = [known for known in self._fingerprints if known.name in (self._path.name, "")]
        recent = _since_last_target(of_path)
        family = _family(self._path)
        start = self._recognise(live, recent, family)
        if any(start.fingerprint is known for known in recent):
            recent = []
        earlier = [
            known
            for known in of_path
            if known is not start.fingerprint and known.inode not in drained
        ]
        starts = [found for known in earlier if (found := self._find(known, family, recent))]
        if recent and not self._overlaps(live, recent[-1]):
            starts += self._rotated_since(recent[-1], starts, family, of_path, drained)
        if not start.fingerprint and not starts and not drained and not self._by_clock:
            self._explain_new(live, recent, was_watched)
        return [*starts, start]

    def _overlaps(self, live: OpenFile, known: FileFingerprint) -> bool:
        """Whether it is a later export that has the last known row, so that none is missed."""
        return self._by_clock and bool(compare(live.scan(), [known], whole=True)[0].last_at)

    def rotated_unread(self, known: FileFingerprint, drained: set[int]) -> list[Start]:
        """What has been rotated away since a file was opened, of which no row was handled."""
        return self._rotated_since(known, [], _family(self._path), [], drained)

    def _compare(
        self, path: Path, fingerprints: list[FileFingerprint], whole: bool = False
    ) -> list[Comparison]:
        with (
            suppress(OSError, ValueError, Truncated),
            closing(OpenFile(path, self._encoding)) as file,
        ):
            return compare(file.scan(), fingerprints, whole)
        return []

    def _recognise(
        self, live: OpenFile, recent: list[FileFingerprint], family: list[Path]
    ) -> Start:
        """The fingerprint that the file under the source's name goes on from, if any."""
        latest = _since_last_target(self._fingerprints)
        names = {known.name for known in self._fingerprints}
        others = [m for name in names for m in _since_last_target(self._named(name))]
        fingerprints = [
            known
            for known in others
            if known.lines >= _DISTINCTIVE_LINES or any(known is m for m in recent + latest)
        ]
        fitting = [
            found for found in compare(live.scan(), fingerprints, False) if found.resume_after()
        ]
        fitting = [found for found in fitting if not self._moved_away(found.fingerprint, family)]
        if not fitting:
            return self._edited(live, recent)
        best = max(fitting, key=Comparison.resume_after)
        log.info(f"resuming after line {best.resume_after():,} of {self._name}")
        if best.half_written:
            log.info(
                Phrase(
                    "that line was learned half written, as {}; {follow} waits for line ends",
                    repr(best.fingerprint.last),
                )
            )
        return Start(self._path, best.fingerprint, best.resume_after())

    def _named(self, name: str) -> list[FileFingerprint]:
        return [known for known in self._fingerprints if known.name == name]

    def _moved_away(self, known: FileFingerprint, family: list[Path]) -> bool:
        """Whether the known file now has a rotated name, so the live file only starts alike."""
        if known.lines > _QUIET_LINES or known.name != self._path.name:
            return False
        moved = [
            path for path in family if _inode(path) == known.inode and _number(path, self._path)
        ]
        return any(found.resume_after() for path in moved for found in self._compare(path, [known]))

    def _edited(self, live: OpenFile, recent: list[FileFingerprint]) -> Start:
        """Resume a file that was edited in place. If rows have times, and the last handled row is
        still on the same line, this is the same file with corrections."""
        dated = [m for m in recent[:1] if self._dated or m.layout == {"format": "influx"}]
        for found in compare(live.scan(), dated, True) if dated else ():
            if found.last_at == found.fingerprint.lines:
                log.info(
                    f"{self._name} has changed after line {found.agrees:,}, which the model cannot "
                    f"take back; resuming after line {found.last_at:,}"
                )
                return Start(self._path, found.fingerprint, found.last_at)
        return Start(self._path)

    def _find(
        self, known: FileFingerprint, family: list[Path], recent: list[FileFingerprint]
    ) -> Start | None:
        """The fullest copy of a file that was rotated away, if it may have more to read."""
        is_recent = any(known is other for other in recent)
        if not is_recent:  # a writer may have gone on with it since
            family = [p for p in family if _inode(p) == known.inode and _size(p) != known.size]
        copies = [(p, found) for p in family for found in self._compare(p, [known])]
        copies = [(path, found) for path, found in copies if found.resume_after()]
        if not copies:
            return None
        path, found = copies[0]
        if len(copies) > 1:
            lengths = [c.length for p, _ in copies for c in self._compare(p, [known], whole=True)]
            ranks = [
                (n, _inode(p) == known.inode) for n, (p, _) in zip(lengths, copies, strict=False)
            ]
            path, found = copies[ranks.index(max(ranks))]
        log.info(f"{self._name} was rotated to {path.name}; finishing that first")
        return Start(path, known, found.resume_after())

    def _rotated_since(
        self,
        known: FileFingerprint,
        found: list[Start],
        family: list[Path],
        fingerprints: list[FileFingerprint],
        drained: set[int],
    ) -> list[Start]:
        """The files that were rotated away after the `known` file, oldest first."""
        anchors = [start.path for start in found if start.fingerprint is known]
        anchors += [path for path in family if _inode(path) == known.inode in drained]
        anchor = anchors[0] if anchors and _number(anchors[0], self._path) else None
        if known.first and not anchors and known.inode not in drained:
            log.info(
                f"what was read as {self._path.name} up to line {known.lines:,} is gone or has "
                "changed; any rows that followed it there are missed"
            )
        if anchor:
            pattern = re.sub(r"\d+", r"\\d+", re.escape(_suffix(anchor, self._path)))
        else:
            pattern = re.escape(self._path.suffix) + r"[-._]\d[-\d_]*"
        numbered = [p for p in family if re.fullmatch(pattern, _suffix(p, self._path))]
        origin = _number(anchor, self._path) if anchor else ""
        since = known.modified or (anchor.stat().st_mtime_ns if anchor else None)
        newer = [
            path
            for path in numbered
            if path != anchor
            and since is not None
            and _inode(path) not in drained
            and (
                _is_newer(path, _number(path, self._path), since, origin)
                or (not known.first and _inode(path) == known.inode)
            )
            and not any(other.resume_after() for other in self._compare(path, fingerprints))
        ]
        numbers = {path: _number(path, self._path) for path in numbered}
        counts_down = all(
            len(numbers[p]) < _COUNT_DIGITS for p in newer + [anchor] * bool(anchor) if p
        )
        counts_down &= not (origin and any(int(numbers[path]) > int(origin) for path in newer))
        newer.sort(key=lambda path: int(numbers[path]), reverse=counts_down)
        gone = set(range(1, int(origin))) if origin and counts_down else set()
        if gone := gone - set(map(int, numbers.values())):
            log.info(
                f"{self._name} was rotated again, but {len(gone)} of the files newer than "
                f"{anchors[0].name} are gone; their rows are missed"
            )
        for path in newer:
            log.info(f"{path.name} was rotated since; reading it first")
        return [Start(path) for path in newer]

    def _explain_new(
        self, live: OpenFile, recent: list[FileFingerprint], was_watched: bool
    ) -> None:
        """Say what a file that is read from its start seems to repeat."""
        known = (recent or _since_last_target(self._fingerprints))[0]
        found = compare(live.scan(), [known], whole=True)[0]
        shares_rows = found.agrees >= known.first > 0
        is_shorter_copy = found.differs is None and shares_rows and known.settled > found.length
        if is_shorter_copy and not was_watched:
            fault = f"{self._name} starts like the file that the state has read up to line "
            fault += f"{known.lines:,}, but that line is gone"
            raise ValueError(Phrase("{}. Restore the file, or {afresh}", fault))
        log.info(f"{self._name} is new to this state; reading it from the start")
        if repeated := max(found.last_at or 0, found.agrees * shares_rows):
            log.info(
                f"its line {repeated:,} was in the file read before; if the two overlap, the rows "
                "up to that line are learned twice"
            )
        if known.size is None and not recent:
            log.info(f"{known.name} was left after line {known.lines:,}; run it again to finish")


def is_begun(path: Path, position: Position, encoding: str | None) -> bool:
    """Whether a state has read lines of this file, or of one that it has been rotated from."""
    known = [fingerprint for fingerprint in position.files if fingerprint.first]
    if any(fingerprint.name == path.name for fingerprint in known) and rotated_files(path):
        return True
    with closing(OpenFile(path, encoding)) as file:
        return any(found.resume_after() for found in compare(file.scan(), known, False))


def _family(source: Path) -> list[Path]:
    with suppress(OSError):
        others = sorted(p for p in source.parent.iterdir() if p.name.startswith(source.stem))
        return [path for path in others if path != source and path.is_file()]
    return []


def rotated_files(source: Path) -> set[tuple[int | None, int | None]]:
    """Changes when the source is rotated."""
    rotated = (path for path in _family(source) if re.match(r"[-._].*\d", _suffix(path, source)))
    return {(_inode(path), _size(path)) for path in rotated}


def _since_last_target(fingerprints: list[FileFingerprint]) -> list[FileFingerprint]:
    """Files that only asked for forecasts do not take the place of the one before them."""
    places = [k for k, known in enumerate(fingerprints) if known.settled]
    return fingerprints[max(places, default=0) :]


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def _suffix(path: Path, source: Path) -> str:
    return path.name.removeprefix(source.stem).removesuffix(".gz")


def _number(path: Path, source: Path) -> str:
    """The digits that rotation has added to the source's name."""
    return re.sub(r"\D", "", _suffix(path, source).replace(source.suffix, "", 1), flags=re.ASCII)


def _is_newer(path: Path, number: str, since: int, origin: str) -> bool:
    modified = path.stat().st_mtime_ns
    if modified != since or not origin:
        return modified > since
    # Clocks tick in milliseconds, so the names decide.
    return int(number) < int(origin) if len(origin) < _COUNT_DIGITS else int(number) > int(origin)
