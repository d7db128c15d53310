"""An export with a row for each sensor's reading, as Home Assistant's, made into columns."""

import csv
from pathlib import Path

from msgspec.structs import replace

from ..._log import log
from ..._text import label
from ...checkpoint.states import Schema
from ...config.monitor import MonitorConfig
from ..formats.block import Block
from ..formats.bookkeeping import NAMING, VALUE
from ..formats.names import matches, visible
from ..formats.time_columns import find_time
from .joining import Texts


def long_columns(block: Block, config: MonitorConfig) -> tuple[str, str] | None:
    """The columns of the names and of the values, if the targets may be among those names."""
    names = visible(block.names())
    if not config.targets or config.key or any(matches(own, names) for own in config.targets):
        return None
    naming, values = ([*filter(own.fullmatch, names)] for own in (NAMING, VALUE))
    return (naming[0], values[0]) if naming and values else None


def write_wide(texts: Texts, columns: tuple[str, str], config: MonitorConfig, path: Path) -> bool:
    """A row for each reading of a target, with the latest of each feature. Returns whether the
    targets were there."""
    times = config.time or find_time(next(texts.blocks()))
    wanted, rows = [*config.targets, *(config.features or ()), *config.categories], []
    timed = replace(
        MonitorConfig(columns[1], features=()), time=times, time_format=config.time_format
    )
    if not times or not (stamps := texts.stamps(timed, Schema(features=()))):
        return False
    seconds = iter(stamps.seconds.tolist())
    for block in texts.blocks():
        found = ((matches(name, block.names()) or [name])[0] for name in (*columns, *times))
        cells = zip(*(block.column(name, lambda _: None) for name in found), strict=True)
        rows += [(t, own) for own, t in zip(cells, seconds, strict=False) if own[0] in wanted]
    if not {own[0] for _, own in rows}.issuperset(config.targets):
        return False
    wanted = [name for name in dict.fromkeys(wanted) if any(own[0] == name for _, own in rows)]
    log.info(f"each {columns[0]} is read as a column, and a feature holds until its next reading")
    latest = dict.fromkeys(wanted, "")
    with path.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow([*times, *wanted])
        rows = [row for row in rows if row[0] == row[0]]
        for _, (name, value, *time) in sorted(
            rows, key=lambda r: (r[0], r[1][0] in config.targets)
        ):
            latest[name] = label(value)
            if name in config.targets:
                writer.writerow([*time, *latest.values()])
                latest[name] = ""
    return True
