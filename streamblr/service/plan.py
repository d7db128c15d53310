"""What a service is to run, already checked. Equal plans need no change on a reload."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from ..io.formats.reader import Hints
from ..io.sources.mqtt_session import Address
from ..io.sources.opening import SourceSpec
from ..monitor.spec import Spec


def escaped(name: str) -> str:
    """As one level of a topic, or one file's name. No two names become the same."""

    def percent(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    return re.sub(r"[^\w .:@-]", percent, name)


class WatchPlan(NamedTuple):
    name: str
    spec: Spec
    kind: str | None  # of model
    params: dict[str, Any]
    source: SourceSpec
    is_connection: bool  # its source cannot be read twice
    hints: Hints
    state: Path
    output: Path | None
    events: Path | None
    publish: Address | None  # whose filter is the topics' prefix
    discovery: str | None  # Home Assistant's prefix
    notify: tuple[str, ...]  # apprise URLs, with ${NAME} for each secret
    listed_keys: int


class Plan(NamedTuple):
    state: Path
    metrics: tuple[str, int] | None
    save_every: float
    watches: dict[str, WatchPlan]
