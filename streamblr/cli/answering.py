"""`streamblr status`, and the commands that answer a service's alarms."""

import sys
from pathlib import Path
from typing import Any

import msgspec

from .._errors import UsageError, worded
from .._text import number, printable
from ..config.service import as_key
from ..service.desk import Answer
from ..service.plan import read_plan
from ..service.requests import ask


def _ask(path: Path, answer: Answer | None) -> Any:
    try:
        return ask(read_plan(path, checks=False), answer)
    except UsageError as error:
        raise UsageError(worded(error, as_key)) from None


def send(path: Path, *answer: Any) -> None:
    print(printable(_ask(path, Answer(*answer))))


def show_status(path: Path, as_json: bool) -> None:
    status = _ask(path, None)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(status) + b"\n")
        return
    lines = {
        own["watch"]: [f"{own['watch']}: {own['state']}, {own['rows']:,} rows"]
        for own in status["watches"]
    }
    for own in status["keys"]:
        told = [f"{own['key']}: " * (own["key"] is not None) + own["state"]]
        reading = (
            "" if own["reading"] is None else f"{number(own['reading'])} {own['unit']}".strip()
        )
        told += [f"{reading or 'read'} at {own['time']}"] * (own["time"] is not None)
        told += [f"muted until {own['muted_until']}"] * bool(own["muted_until"])
        lines[own["watch"]].append("  " + ", ".join(told))
        for event in own["events"]:
            lines[own["watch"]].append(
                f"    {'acked' if event['acked'] else 'OPEN'}: {event['message']}"
            )
    print(*(printable(line) for own in lines.values() for line in own), sep="\n")
