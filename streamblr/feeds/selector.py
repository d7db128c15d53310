"""Picking the target, features, key and time out of rows."""

from __future__ import annotations

import math
import time

from .._reading import Problem, Reading
from .base import Cells, Feed, Notify, Row
from .cells import LARGEST, label
from .names import matches
from .survey import Findings, Selection, Survey, quoted
from .times import shown


class Selector:
    def __init__(
        self, selection: Selection, findings: Findings, feed: Feed, notify: Notify
    ) -> None:
        self.survey = Survey(selection, findings, feed, notify)
        self._feed, self._notify = feed, notify
        self._latest: float | None = -math.inf  # None once a step back has been reported

    def read(self, rows: list[Row]) -> list[Reading]:
        survey = self.survey
        survey.study(rows)
        plain = not (survey.unsure or any(survey.findings.is_text.values()))
        placed = bool(survey.selection.key or survey.times or survey.stamps_arrivals)
        readings = []
        for line, cells in rows:
            if isinstance(cells, Problem):
                readings.append(Reading(line, None, {}, problem=cells))
                continue
            reading = (plain and self._read_quickly(line, cells)) or self._read_carefully(
                line, cells
            )
            if placed:
                self._place(reading, cells)
            readings.append(reading)
        return readings

    def _read_quickly(self, line: int, cells: Cells) -> Reading | None:
        """Most rows are nothing but ordinary numbers. None for any other."""
        survey = self.survey
        if survey.plain is None:
            return None
        try:
            texts = survey.plain(cells)
            joined, values = "".join(texts), list(map(float, texts))
        except (KeyError, TypeError, ValueError):
            return None
        # Python's float also takes 2017_04, other scripts' digits, nan and inf.
        if "_" in joined or not joined.isascii() or not math.hypot(*values) <= LARGEST:
            return None
        if survey.numbers.missing_values and not survey.numbers.missing_values.isdisjoint(values):
            return None
        return Reading(line, values[-1], dict(zip(survey.findings.features or (), values)))  # noqa: B905

    def _read_carefully(self, line: int, cells: Cells) -> Reading:
        survey = self.survey
        reading, target = Reading(line, None, {}), survey.selection.target
        if survey.findings.features is None:
            reading.problem = Problem(f"no {target} yet")
        is_text = survey.findings.is_text
        for name in target, *(survey.findings.features or ()):
            cell = survey.cell(cells, name)
            if name in survey.unsure and not survey.numbers.is_missing(cell):
                survey.weigh_kind(name, cell)
            try:
                if name is target:
                    reading.y = survey.numbers.read(cell)
                elif is_text.get(name):
                    if not survey.numbers.is_missing(cell):
                        reading.x[name] = label(cell)
                elif (value := survey.numbers.read(cell)) is not None:
                    reading.x[name] = value
            except ValueError as error:
                reading.problem = reading.problem or Problem(f"{name} {error}", quoted(cell))
        if reading.y is None and not reading.x and not self._feed.columns:
            reading.aside = not matches(target, list(cells))
        return reading

    def _place(self, reading: Reading, cells: Cells) -> None:
        """Fill in the key and the time."""
        survey = self.survey
        if survey.selection.key:
            parts = [survey.cell(cells, name) for name in survey.selection.key]
            # Radios of different makes leave out different parts of a compound key.
            labels = ["" if part is None else label(part) for part in parts]
            if any(labels):
                reading.key = "/".join(labels)
            else:
                reading.problem = Problem(f"{survey.selection.key[0]} is missing")
        if survey.stamps_arrivals:
            reading.seconds = time.time()
            reading.time = shown(reading.seconds)
        elif survey.times:
            text = survey.time_text(cells)
            try:
                reading.seconds, reading.time = survey.clock.read(text)
            except ValueError as error:
                problem = Problem(f"the time {error}", quoted(text))
                reading.problem = reading.problem or (problem if text else Problem("no time"))
                return
            if self._latest is not None and not survey.selection.key:
                if reading.seconds < self._latest:
                    self._notify(f"time steps back at {reading.time}; rows are taken as they come")
                self._latest = reading.seconds if reading.seconds >= self._latest else None
