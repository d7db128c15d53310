"""Whatever an older release stored, as this one would have stored it.

Each `versionN` module turns that version's plain data into the next one's. They describe stored
files, so they never change, and use none of today's classes.
"""

from ..._types import Json
from ..model import check_version
from . import version1, version2, version3

_STEPS = version1, version2, version3


def stored_values(entry: Json, version: int) -> tuple[str | None, int | None]:
    """The archive's member that has a model's values, and their count if it is no table."""
    return ("values", entry["size"]) if version == 1 else (entry.get("table"), None)


def upgraded_header(header: Json) -> Json:
    for step in _STEPS[header["version"] - 1 :]:
        header = step.upgraded_header(
            header | {"models": map(step.upgraded_model, header["models"])}
        )
    return header


def upgraded_model(pickled: Json) -> Json:
    for step in _STEPS[check_version(pickled.get("version"), "this pickle") - 1 :]:
        pickled = step.upgraded_model(pickled)
    return pickled
