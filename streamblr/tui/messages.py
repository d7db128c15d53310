"""Messages for the person at the terminal."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .._text import printable

if TYPE_CHECKING:
    from ..checkpoint.states import Scores

_MOST_REASONS = 8


def say(message: str) -> None:
    with suppress(OSError):  # a feed may outlive its terminal
        print(f"streamblr: {printable(message)}", file=sys.stderr, flush=True)


def summary(scores: Scores, level: float, alarms: bool) -> list[str]:
    from ..runner.job import commonest_reasons

    lines = [
        f"{scores.rows:,} rows: {scores.learned:,} learned, {scores.predicted:,} predicted, "
        f"{sum(scores.skipped.values()):,} skipped"
    ]
    if scores.headings:
        lines[0] += f"; {scores.headings:,} heading line{'s' * (scores.headings > 1)}"
    reasons = commonest_reasons(scores)
    lines += [f"skipped {count:,}: {kind}" for kind, count in reasons[:_MOST_REASONS]]
    if others := sum(count for _, count in reasons[_MOST_REASONS:]):
        lines.append(f"skipped {others:,} for other reasons")
    if scores.scored:
        lines.append(
            f"mean error {scores.mean_error:.4g}; the {100 * level:g}% interval covered "
            f"{scores.coverage:.1%}; anomalies: {scores.anomalies:,}"
        )
    if alarms:
        counts = sorted(scores.events.items(), key=lambda item: -item[1])
        lines.append("events: " + (", ".join(f"{n:,} {cause}" for cause, n in counts) or "none"))
    return lines
