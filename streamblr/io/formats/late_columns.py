"""Columns that have their first values after the features were chosen."""

from collections.abc import Iterable
from itertools import chain, compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..._errors import Phrase
from ..._types import ABSENT, INTERCEPT
from .block import Block, Messages
from .bookkeeping import is_bookkeeping
from .frames import as_list
from .inference import SAMPLE_ROWS, SchemaInference
from .names import listed, matches, normal, visible

# Messages whose names keep changing must not grow the models, or the state, without end.
_MOST_LATE, _MOST_PASSED_OVER = 64, 1000


def settled_names(inference: SchemaInference) -> set[str]:
    """The names, as rows spell them, whose part is known."""
    config, schema = inference.config, inference.schema
    used = [config.target_name, *config.key, *inference.time_columns, *(schema.features or ())]
    spelt = map(inference.spellings.usual.get, used, used)
    return {*used, *spelt, *(schema.passed_over or ())}


def take_up_late_columns(inference: SchemaInference, block: Block, room: int) -> None:
    """Add each column whose first value is a number to the features, up to `room` in all."""
    if inference.schema.features is None:
        return
    if inference.schema.passed_over is None:
        # These are the rows that the features were chosen by.
        passed_over = _first_values(inference, block.part(0, SAMPLE_ROWS))
        inference.adopt(replace(inference.schema, passed_over=tuple(passed_over)))
        # A machine's records have fields for each sensor, which a CSV file's header must know.
        has_empty = not settled_names(inference).issuperset(visible(block.names()))
        look_ahead = inference.source.look_ahead
        if inference.config.all and has_empty and look_ahead and not inference.source.live:
            for later in look_ahead():
                _take_up(inference, later, room)
    _take_up(inference, block, room)


def _take_up(inference: SchemaInference, block: Block, room: int) -> None:
    schema = inference.schema
    features, passed_over = schema.features or (), schema.passed_over or ()
    if len(passed_over) >= _MOST_PASSED_OVER or not (found := _first_values(inference, block)):
        return
    known = list(filter(None, [inference.config.target_name, *inference.config.key, *features]))
    numeric = [
        name
        for name, is_number in found.items()
        if is_number and not _is_taken(name, known) and not is_bookkeeping(name, ())
    ]
    late = numeric[: max(min(room - len(features), _MOST_LATE - len(schema.late)), 0)]
    inference.adopt(
        replace(
            schema,
            features=(*features, *late) if late else features,
            late=(*schema.late, *late),
            is_text=schema.is_text | dict.fromkeys(late, False),
            passed_over=(*passed_over, *(name for name in found if name not in late)),
        )
    )
    if late:
        role = "sensors" if inference.config.all else "features"
        inference.notices.append(f"more {role}, which have their first values: {listed(late)}")
    if left := numeric[len(late) :]:
        advice = "there is no room for {}; choose the columns with "
        advice += "{target}" if inference.config.all else "{features}"
        inference.notices.append(Phrase(advice, listed(left)))


def _is_taken(name: str, known: list[str]) -> bool:
    """Whether it is another spelling of a column that has a part already."""
    return normal(name) == INTERCEPT or any(matches(other, [name]) for other in known)


def _first_values(inference: SchemaInference, block: Block) -> dict[str, bool]:
    """For each unsettled column that has a value here, whether its first is a number."""
    settled = settled_names(inference)
    if isinstance(block, Messages) and settled.issuperset(chain.from_iterable(block.rows)):
        return {}
    found = {}
    for name in visible(block.names())[:_MOST_PASSED_OVER]:
        if name not in settled:
            kinds = map(inference.is_number, _cells(inference, block, name))
            if (is_number := next((kind for kind in kinds if kind is not None), None)) is not None:
                found[name] = is_number
    return found


def _cells(inference: SchemaInference, block: Block, name: str) -> Iterable[Any]:
    """Those that may hold a value. A message with no target is about something else."""
    cells = block.column(name, lambda _: None)
    if isinstance(cells, np.ndarray):
        return as_list(cells[~np.isnan(cells)][:1])
    cells, config = as_list(cells), inference.config
    if isinstance(block, Messages) and not (config.all or config.hold):
        targets = inference.spellings.column(block, config.target_name)
        cells = compress(cells, (target is not ABSENT for target in targets))
    return (cell for cell in cells if type(cell) is not str or cell)
