"""The kernel's account of an event, put into words."""

import math
from typing import NamedTuple

from .._text import printable
from .._types import Json
from ..checkpoint.states import EventState
from ..time.durations import DAY
from ..time.stamps import TimeForm
from ..time.zones import ZoneName
from .events import CAUSES, NOW_NORMAL

_MOST_TOLD = 3  # of the further sensors in a message
_MOST_DIGITS = 7  # of a sensor. A reading with more has been worked out, and is rounded


def _decimals(value: float) -> int | None:
    """The fewest that write it, if it has no more digits than a sensor does."""
    text = f"{value:.{_MOST_DIGITS - 1}e}"
    if abs(float(text) - value) > 1e-9 * abs(value) and value % 1:
        return None
    digits, exponent = text.split("e")
    return max(len(digits.strip("-0")) - 2 - int(exponent), 0) if value else 0


class Figures(NamedTuple):
    """A reading, and what was expected in its place, to the sensor's own digits."""

    observed: float
    expected: float
    decimals: int

    @classmethod
    def of(cls, observed: float, expected: float, quantum: float = 0.0) -> "Figures":
        written, step = _decimals(observed), _decimals(float(f"{quantum:.6g}")) or 0
        # A reading that ends in 0 has more decimals than it shows, as the sensor's step tells.
        if written is not None and step <= written + 3:
            decimals = max(written, step)
            is_coarse = quantum > 1.5 * 10.0**-decimals and abs(expected) < 1e9 * quantum
            if is_coarse and abs(math.remainder(observed, quantum)) < 1e-6 * quantum:
                expected = quantum * round(expected / quantum)
        else:  # three digits of the difference, or of the reading if it is less
            telling = min(filter(None, (abs(observed - expected), abs(observed))), default=1)
            place = math.floor(math.log10(max(telling, 1e-9 * abs(expected))))
            decimals = max(2 - place, written or 0)
        return cls(observed, round(expected, decimals) + 0.0, decimals)

    def shown(self, value: float) -> str:
        if abs(value) >= 1e15 or self.decimals > 12:
            return f"{value:.4g}"
        return f"{round(value, self.decimals) + 0.0:,.{self.decimals}f}"

    @property
    def differ(self) -> bool:
        return self.shown(self.observed) != self.shown(self.expected)


class Narrator(NamedTuple):
    """Puts a key's events into words."""

    key: str | None
    target: str
    unit: str
    form: TimeForm
    zone: ZoneName | None
    is_count: bool = False  # so its faults are in its rate
    is_of_several: bool = False  # sensors, which say what the target should read

    def moment(self, seconds: float) -> str:
        return self.form.in_words(seconds, self.zone)

    def span(self, seconds: float) -> str:
        if self.form.kind == "numbers":
            return f"{seconds:.3g}"
        units = ("days", DAY), ("h", 3600), ("min", 60)
        unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
        return f"{seconds / size:{',.0f' if seconds >= 100 * size else '.3g'}} {unit}"

    def _amount(self, figures: Figures, value: float) -> str:
        return f"{figures.shown(value)} {self.unit}".rstrip()

    def event(self, slot: int, facts: Json, is_over: bool, now: float) -> EventState:
        """If it is new, it opens `now`."""
        cause = str(CAUSES[int(facts["cause"])])
        expected, observed = facts["expected"], facts["observed"]
        figures = Figures.of(observed, expected, facts.get("quantum", 0.0))
        message = f"{self.key}: " * (self.key is not None) + self._what(cause, facts, figures)
        message += self._others(cause, facts) + (self._ending(cause, facts) if is_over else "")
        if cause in ("spike", "shift", "drift", "stuck"):
            expected = figures.expected
        if cause == "noise" or (self.is_count and cause not in ("limit", "forecast", "silent")):
            expected, observed = figures.expected, round(observed, figures.decimals)  # worked out
        times = facts["start"], now, facts["end"] if is_over else None
        return EventState(
            *(self.key, slot, cause, self.form, *times, facts["peak"], expected, observed),
            message=printable(message),
            signals=tuple(facts.get("signals", [self.target])),
            severity=round(facts["severity"], 2),
            size=facts.get("size", 0.0),
            lasted=facts["end"] - facts["start"],
        )

    def _ending(self, cause: str, facts: Json) -> str:
        if facts["lasting"]:
            return NOW_NORMAL
        if cause == "silent":
            return "; readings have resumed"
        has_lasted = facts["end"] != facts["start"]
        return f"; it lasted until {self.moment(facts['end'])}" if has_lasted else ""

    def _others(self, cause: str, facts: Json) -> str:
        others, said = facts.get("others", []), ""
        if facts.get("has_twin"):
            twin, *others = others
            said = f"; it may be {twin['subject']} instead, since the two nearly copy each other"
        if others:
            said += "; also " + ", ".join(_other(cause, part) for part in others[:_MOST_TOLD])
            said += f" and {len(others) - _MOST_TOLD} more" * (len(others) > _MOST_TOLD)
        return said

    def _what(self, cause: str, facts: Json, figures: Figures) -> str:
        expected, observed, when = facts["expected"], facts["observed"], self.moment(facts["start"])
        usual, seen = self._amount(figures, expected), self._amount(figures, observed)
        side = "above" if observed > expected else "below"
        if cause == "silent" and not expected:
            return f"no {self.target} since {when}, while the other sensors go on"
        if cause == "silent":
            wait, pace = self.span(observed), self.span(expected)
            return f"no {self.target} for {wait} after {when}; it usually comes every {pace}"
        if cause == "forecast":
            limit, by = f"{expected:,.15g} {self.unit}".rstrip(), self.moment(facts["by"])
            return f"{self.target} is likely ({facts['chance']:.0%}) to go {side} {limit} by {by}"
        if cause == "limit":
            limit = f"its limit of {expected:,.15g}"
            return f"{self.target} went {side} {limit} at {when}, and reached {seen}"
        subject = self.target
        if self.is_count:
            if observed < 0:
                return f"{subject} fell by {self._amount(figures, -observed)} at {when}"
            if cause == "stuck" and not observed:
                return f"{subject} stood still from {when}"
            subject = f"the {'hourly ' * self.form.has_dates}rise of {subject}"
        if cause == "stuck":
            return f"{subject} stuck at {seen} from {when}"
        if cause == "noise":
            return f"{subject} grew noisy at {when}, varying by {seen} where {usual} is usual"
        return f"{subject} {self._departure(cause, facts, figures)}"

    def _departure(self, cause: str, facts: Json, figures: Figures) -> str:
        """Its direction is always that of the readings themselves."""
        start, peak = facts["start"], facts.get("observed_at") or facts["start"]
        usual, seen = (
            self._amount(figures, figures.expected),
            self._amount(figures, figures.observed),
        )
        expectation = f"the others imply {usual}" if self.is_of_several else f"{usual} was expected"
        where = f", where {expectation}" * figures.differ
        away, moved = facts["observed"] - facts["expected"], facts.get("moved", 0.0)
        when, then = self.moment(start), f" at {self.moment(peak)}" * (peak != start)
        if figures.differ and moved * away <= 0 and "moved" in facts:
            side = "above" if away > 0 else "below"
            return f"was {side} its usual course from {when}, and read {seen}{then}{where}"
        way = "up" if (away if figures.differ else moved) > 0 else "down"
        if cause == "spike":
            return f"spiked {way} to {seen} at {self.moment(peak)}{where}"
        went = f"shifted {way} at" if cause == "shift" else f"had drifted {way} by"
        return f"{went} {when}, and read {seen}{then}{where}"


def _other(cause: str, part: Json) -> str:
    figures = Figures.of(part["observed"], part["expected"], part["quantum"])
    if cause in ("noise", "silent"):
        return str(part["subject"])
    said = f"{part['subject']} at {figures.shown(figures.observed)}"
    return said + f" for {figures.shown(figures.expected)}" * (figures.differ and cause != "stuck")
