"""Messages for the person at the terminal."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .._text import printable

if TYPE_CHECKING:
    from ..monitor.records import Scores


def say(message: str) -> None:
    with suppress(OSError):  # a feed may outlive its terminal
        print(f"streamblr: {printable(message)}", file=sys.stderr, flush=True)


def summary(scores: Scores, level: float) -> list[str]:
    lines = [
        f"{scores.rows:,} rows: {scores.learned:,} learned, {scores.predicted:,} predicted, "
        f"{sum(scores.skipped.values()):,} skipped"
    ]
    lines += [f"skipped {count:,}: {kind}" for kind, count in scores.reasons()[:8]]
    if scores.scored:
        lines.append(
            f"mean error {scores.mean_error:.4g}; the {100 * level:g}% interval covered "
            f"{scores.coverage:.1%}; anomalies: {scores.anomalies:,}"
        )
    return lines
