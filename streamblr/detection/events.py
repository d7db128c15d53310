"""An event, and its message."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import msgspec

from .._text import printable
from ..forecasting.times import TimeForm, shown_time
from ..time.durations import DAY
from ..time.zones import ZoneName, local_time

# By the kernel's numbers.
CAUSES = None, "spike", "shift", "drift", "noise", "stuck", "silent", "limit", "forecast"
NOW_NORMAL = "; this is now taken as normal"


class Event(msgspec.Struct):
    """One fault. Times are as records show them or, for rows with none, are rows' numbers."""

    key: str | None
    cause: str
    start: str | float
    end: str | float | None  # None while it is open
    peak: float
    expected: float
    observed: float
    message: str


class Wording(NamedTuple):
    """What a key's messages need to know."""

    key: str | None
    target: str
    unit: str
    form: TimeForm
    zone: ZoneName | None

    def stamp(self, seconds: float) -> str | float:
        return int(seconds) if self.form.kind == "rows" else shown_time(seconds, self.form)

    def moment(self, seconds: float) -> str:
        kind, zone = self.form
        if kind in ("rows", "numbers"):
            return f"{'row' if kind == 'rows' else 'time'} {seconds:,.15g}"
        time = local_time(seconds, (self.zone or zone or 0.0) if kind == "zoned" else 0.0)
        text = f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
        return f"{text} {time:%Z}" if kind == "zoned" else text

    def span(self, seconds: float) -> str:
        if self.form.kind == "numbers":
            return f"{seconds:.3g}"
        units = ("days", DAY), ("h", 3600), ("min", 60)
        unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
        return f"{seconds / size:{',.0f' if seconds >= 100 * size else '.3g'}} {unit}"

    def amount(self, value: float, beside: float = 0.0) -> str:
        """With the digits that tell it from the other value."""
        apart = abs(value - beside) or abs(value) or 1
        digits = min(max(math.ceil(math.log10(abs(value) or apart) - math.log10(apart)) + 2, 3), 15)
        text = f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:,.{digits}g}"
        return f"{text} {self.unit}".rstrip()

    def event(self, facts: dict[str, Any], is_over: bool) -> Event:
        """From the kernel's account of one."""
        cause = str(CAUSES[int(facts["cause"])])
        message = f"{self.key}: " * (self.key is not None) + self._what(cause, facts)
        if is_over and facts["lasting"]:
            message += NOW_NORMAL
        elif is_over and cause == "silent":
            message += "; readings have resumed"
        elif is_over and facts["end"] != facts["start"]:
            message += f"; it lasted until {self.moment(facts['end'])}"
        start, end = self.stamp(facts["start"]), self.stamp(facts["end"]) if is_over else None
        figures = facts["peak"], facts["expected"], facts["observed"]
        return Event(self.key, cause, start, end, *figures, printable(message))

    def _what(self, cause: str, facts: dict[str, Any]) -> str:
        expected, observed, when = facts["expected"], facts["observed"], self.moment(facts["start"])
        usual, seen = self.amount(expected, observed), self.amount(observed, expected)
        way, side = ("up", "above") if observed > expected else ("down", "below")
        if cause == "silent":
            wait, pace = self.span(observed), self.span(expected)
            return f"no {self.target} for {wait} after {when}; it usually comes every {pace}"
        if cause == "forecast":
            by = self.moment(facts["by"])
            return f"{self.target} is likely ({facts['chance']:.0%}) to go {side} {usual} by {by}"
        return (
            f"{self.target} "
            + {
                "spike": f"spiked {way} to {seen} at {when}, where {usual} was expected",
                "shift": f"shifted {way} at {when}, and read {seen} where {usual} was expected",
                "drift": f"had drifted {way} by {when}, to {seen} where {usual} was expected",
                "noise": f"grew noisy at {when}, varying by {seen} where {usual} is usual",
                "stuck": f"stuck at {self.amount(observed, observed * 0.9999)} from {when}",
                "limit": f"went {side} its limit of {expected:,.15g} at {when}, and reached {seen}",
            }[cause]
        )
