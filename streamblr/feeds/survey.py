"""Working out from a feed's first rows which columns are which, and how they are written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from .._errors import UsageError
from .base import Cells, Feed, Notify, Row
from .cells import AMBIGUOUS, AmbiguousNumber, Label, Numbers, decimal_mark, label, looks_missing
from .names import find, listed, matches, no_such_column, normal
from .times import COUNTER, Clock

_SAMPLE_ROWS = 1000
# A live feed gets a warning about a name that this many rows have lacked.
_PATIENCE_ROWS = 50
_SURE_CELLS = 5


@dataclass(frozen=True)
class Selection:
    """The columns as the user named them. With `features=None` every numeric column is one."""

    target: str
    features: Sequence[str] | None = None
    categories: Sequence[str] = ()
    key: Sequence[str] = ()
    time: Sequence[str] = ()
    time_format: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    needs_time: str | None = None  # the flag that does
    joined: bool = False  # a row's values may arrive apart


@dataclass
class Findings:
    """What the first rows showed. It is saved, so a resumed run reads rows the same way."""

    features: list[str] | None = None
    is_text: dict[str, bool] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None


class Survey:
    def __init__(
        self, selection: Selection, findings: Findings, feed: Feed, notify: Notify
    ) -> None:
        self.selection, self.findings = selection, findings
        self._feed, self._notify = feed, notify
        self.numbers = Numbers(selection.missing, selection.decimal or findings.decimal)
        self.clock = Clock(selection.time_format, findings.date_order)
        self.times = list(selection.time)
        self._column: dict[str, str] = {}  # the source's spelling of each name
        self._seen: dict[str, None] = {}
        self._unseen = {selection.target, *selection.key, *self.times}
        self._unseen |= set(findings.features or selection.features or ())
        self.unsure: dict[str, int] = {}  # features whose kind is open, and their text cells
        self._rows_seen = 0
        self._settled = self.stamps_arrivals = False
        self.plain: Callable[[Cells], tuple[Any, ...]] | None = None

    def never_seen(self) -> str | None:
        """What to say of a name that no row has had."""
        if self._unseen and self._seen:
            return no_such_column(min(self._unseen), list(self._seen))
        return None

    def cell(self, cells: Cells, name: str) -> Any:
        column = self._column.get(name, name)
        if column in cells:
            return cells[column]
        other = _respelt(name, tuple(cells))
        return None if other is None or other in self._column.values() else cells[other]

    def weigh_kind(self, name: str, cell: Any) -> None:
        """One "ERR" as a live feed starts must not turn its numbers into categories."""
        is_number = self._is_number(cell)
        self.findings.is_text[name] = not is_number
        self.unsure[name] += 1
        if is_number or self.unsure[name] >= _SURE_CELLS:
            del self.unsure[name]
            self._note_kind(name)

    def _note_kind(self, name: str) -> None:
        if self.findings.is_text[name]:
            self._notify(f"{name!r} holds text, so its values are categories")

    def time_text(self, cells: Cells) -> str:
        parts = [self.cell(cells, name) for name in self.times]
        texts = [label(part) for part in parts]  # --missing 99 is not meant for a year
        return "" if any(map(looks_missing, texts)) else " ".join(texts)

    def _is_number(self, cell: Any) -> bool:
        try:
            self.numbers.read(cell)
        except ValueError as error:
            return isinstance(error, AmbiguousNumber)
        return not isinstance(cell, Label)

    def _ahead(self, sample: list[Cells]) -> Iterable[Cells]:
        return chain(sample, (c for _, c in self._feed.look_ahead() if isinstance(c, dict)))

    def study(self, rows: list[Row]) -> None:
        """Look at these rows, unless all is settled."""
        if not rows or (self._settled and not self._unseen):
            return
        sample = [cells for _, cells in rows[:_SAMPLE_ROWS] if isinstance(cells, dict)]
        self._note_names([dict.fromkeys(self._feed.columns or ()), *sample])
        if self._unseen and not self._feed.columns and not self._feed.live:
            for cells in self._ahead([]):
                self._note_names([cells])
                if not self._unseen:
                    break
        complete = self._feed.columns or (self._feed.replayable and not self._feed.live)
        if complete and (message := self.never_seen()):
            stored = "the state was made with other columns: " * bool(self.findings.features)
            raise UsageError(stored + message)
        before, self._rows_seen = self._rows_seen, self._rows_seen + len(sample)
        if before < _PATIENCE_ROWS <= self._rows_seen and (message := self.never_seen()):
            self._notify(f"so far {message}")
        if sample and not self._settled:
            self._settle(sample)

    def _note_names(self, sample: list[Cells]) -> None:
        if len(self._seen) > 1000:
            self._seen.clear()
        count = len(self._seen)
        self._seen |= {name: None for cells in sample for name in cells if name}
        if len(self._seen) == count:
            return
        for name in list(self._unseen):
            # Each device has a topic of its own for the same quantity.
            found = matches(name, list(self._seen))
            if found and (self._feed.unit != "line" or find(name, list(self._seen))):
                self._column[name] = found[0] if len(found) == 1 else name
                self._unseen.remove(name)

    def _settle(self, sample: list[Cells]) -> None:
        selection, findings = self.selection, self.findings
        if not self.times and self._feed.time_column in sample[0]:
            self.times = [str(self._feed.time_column)]
        if not self.times:
            if selection.needs_time and self._feed.replayable and not self._feed.live:
                raise UsageError(f"{selection.needs_time} needs each row's time; give --time COL")
            if selection.needs_time and not self.stamps_arrivals:
                self._notify(f"no --time, so {selection.needs_time} goes by when rows arrive")
            self.stamps_arrivals = bool(selection.needs_time) or self._feed.live
        elif any(self.clock.needs_order(self.time_text(cells)) for cells in sample):
            self.clock.settle(map(self.time_text, self._ahead(sample)))
            findings.date_order = self.clock.order
        elif self.clock.counts(self.time_text(sample[0])) and not findings.features:
            self.clock.order = findings.date_order = COUNTER
        if self.times and selection.needs_time and not findings.features:
            self.clock.refuse_day_numbers(self.time_text(sample[0]))
        if findings.features is None:
            findings.features = self._choose_features(sample)
        if findings.features is None:
            return
        self._settle_kinds(findings.features, sample)
        self._settle_decimal(sample)
        columns = [self._column.get(name, name) for name in (*findings.features, selection.target)]
        if len(set(columns)) < len(columns):
            raise UsageError("a column is named twice among --target and --feature")
        if self.numbers.mark != ",":
            self.plain = itemgetter(*columns, *columns[:1] * (len(columns) == 1))
        self._settled = True

    def _settle_kinds(self, features: list[str], sample: list[Cells]) -> None:
        is_text = self.findings.is_text
        for name in features:
            if name in is_text:
                continue
            share = self._numeric_share(sample, name)
            if matches(name, self.selection.categories):
                is_text[name] = True
            elif share is None or (share < 0.5 and len(sample) < _SURE_CELLS):
                self.unsure[name] = 0
            else:
                is_text[name] = share < 0.5
                self._note_kind(name)

    def _numeric_share(self, sample: list[Cells], name: str) -> float | None:
        cells = [self.cell(cells, name) for cells in sample]
        kinds = [self._is_number(cell) for cell in cells if self._is_present(cell)]
        return sum(kinds) / len(kinds) if kinds else None

    def _is_present(self, cell: Any) -> bool:
        try:
            return self.numbers.read(cell) is not None
        except ValueError:
            return True

    def _choose_features(self, sample: list[Cells]) -> list[str] | None:
        selection = self.selection
        if selection.features is not None:
            for name in selection.features:  # prefer the source's spelling
                self._column[self._column.get(name, name)] = self._column.get(name, name)
            spelt = [self._column.get(name, name) for name in selection.features]
            return [
                b if normal(a) == normal(b) else a
                for a, b in zip(selection.features, spelt, strict=True)
            ]
        with_target = [cells for cells in sample if self.cell(cells, selection.target) is not None]
        if not with_target:
            return None
        used = [selection.target, *selection.key, *self.times]
        if selection.joined:
            names = list(self._seen)
        else:  # where messages differ, only what comes with every target
            names = [n for n in with_target[0] if n and all(n in cells for cells in with_target)]
        taken = {column for name in used for column in matches(name, names)}
        features = [
            name
            for name in names
            if name not in taken
            and (
                matches(name, selection.categories)
                or (self._numeric_share(sample, name) or 0) >= 0.5
            )
        ]
        self._notify(
            f"features: {listed(features, 100)} (choose with --feature or --lag)"
            if features
            else "no other numeric column, so there are no features (add some with --lag)"
        )
        return features

    def _settle_decimal(self, sample: list[Cells]) -> None:
        findings, delimiter = self.findings, self._feed.delimiter
        numeric = [name for name in findings.features or () if not findings.is_text.get(name)]
        used = {
            name: [self.cell(cells, name) for cells in sample]
            for name in (self.selection.target, *numeric)
        }
        if delimiter and not self.selection.decimal:
            # Versions and times of day have points too, so other columns rarely prove one.
            others = decimal_mark(cell for cells in sample[:200] for cell in cells.values())
            others = others if "," in (others, delimiter) else None
            proven = decimal_mark(chain.from_iterable(used.values())) or others
            self.numbers.mark = findings.decimal = proven or findings.decimal
        for name, cells in used.items():
            if cell := self.numbers.first_ambiguous(cells, points_too=delimiter == ";"):
                raise UsageError(f"{name} is {quoted(cell)}, which {AMBIGUOUS}")


@lru_cache(maxsize=1024)
def _respelt(name: str, columns: tuple[str, ...]) -> str | None:
    found = matches(name, columns)
    return found[0] if len(found) == 1 else None


def quoted(cell: Any) -> str:
    return repr(str(cell)[:40])
