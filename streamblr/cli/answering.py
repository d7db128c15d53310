"""`streamblr status`, and the commands that answer a service's alarms."""

import sys
from pathlib import Path
from typing import Any

import msgspec

from .._errors import UsageError, worded
from .._text import counted, number, printable
from .._types import Json
from ..config.service import as_key
from ..service.answers import Answer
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
    link = status.pop("link", None)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(status) + b"\n")
        return
    lines = [f"PROBLEM: {problem}" for problem in status["problems"]]
    by_watch: dict[str, list[str]] = {}
    for key in status["keys"]:
        by_watch.setdefault(key["watch"], []).extend(_key_lines(key))
    for watch in status["watches"]:
        lines.append(f"{watch['watch']}: {watch['state']}, {watch['rows']:,} rows")
        lines += by_watch.get(watch["watch"], [])
    if ended := status["ended"]:
        more = f", of which these are the worst {len(ended)}" * (status["ended_count"] > len(ended))
        lines.append(f"{counted(status['ended_count'], 'event')} ended in the last day{more}:")
        lines += [f"  {event['watch']}: {event['message']}" for event in ended]
    if link:
        lines.append(f"the page, with a sign-in that holds for an hour: {link}")
    print(*map(printable, lines), sep="\n")


def _key_lines(key: Json) -> list[str]:
    told = [f"{key['key']}: " * (key["key"] is not None) + key["state"]]
    if key["time"] is not None:
        reading = "read" if key["reading"] is None else f"{number(key['reading'])} {key['unit']}"
        told.append(f"{reading.strip()} at {key['time']}")
    if key["muted_until"]:
        told.append(f"muted until {key['muted_until']}")
    events = (f"    {'acked' if e['acked'] else 'OPEN'}: {e['message']}" for e in key["events"])
    return ["  " + ", ".join(told), *events]
