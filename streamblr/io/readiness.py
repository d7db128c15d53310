"""Waiting for a descriptor, however high its number."""

import selectors
from typing import Any

READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
# Unlike the default, these take plain files too.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def ready(file: Any, events: int, seconds: float) -> int:
    """Those of the events that it is ready for within this time."""
    with _Selector() as selector:
        selector.register(file, events)
        return sum(events for _, events in selector.select(seconds))
