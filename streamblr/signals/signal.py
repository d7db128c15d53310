"""A signal as the models' owners make, describe and store it."""

from typing import NamedTuple

import numpy as np

from .._types import Bounds, Json, open_ended
from ..checkpoint.model import ModelState
from ..config.rules import KINDS
from ._signal import Signal
from .units import measure_of

SIGNAL = "signal"
_PREFIX = f"{SIGNAL}."


class SignalFacts(NamedTuple):
    """What a signal has made of its readings so far."""

    kind: str
    unit: str
    rows: float
    late: float  # of those, the ones stamped earlier than the latest
    interval: float
    is_regular: bool
    suspect: float  # the first time that is still in doubt, or NaN
    may_count: bool  # it has never fallen, and no kind was given
    # For a counter: its latest reading, and the times before and after its last two resets.
    latest: float
    resets: list[float]


def new_signal(
    kind: str | None, unit: str | None, bounds: Bounds | None = None, has_target: bool = True
) -> Signal:
    signal = Signal(KINDS.index(kind) if kind else None, *open_ended(bounds), has_target)
    signal.use_measure(measure_of(unit or ""))
    return signal


def facts_of(signal: Signal, unit: str | None) -> SignalFacts:
    return SignalFacts(KINDS[signal.kind], unit or "", *signal.facts())


def signal_state(signal: Signal) -> ModelState:
    labels, fields, values = signal.dump()
    return ModelState(SIGNAL, {"width": signal.width, "labels": labels}, (), fields, values)


def load_signal(signal: Signal, state: ModelState) -> None:
    """Restore a signal. A state with no arrays means that the models learned without a signal."""
    params = state.params
    if state.fields:
        signal.load(state.fields, state.values, params["width"], params["labels"])
    else:
        signal.take_over(*params.get("clock") or ())


def with_signal(model: ModelState, signal: Signal) -> ModelState:
    """For a model that is stored alone."""
    state = signal_state(signal)
    return model._replace(
        params=model.params | {SIGNAL: state.params},
        fields={**model.fields, **{_PREFIX + name: size for name, size in state.fields.items()}},
        values=np.concatenate([model.values, state.values]),
    )


def split_signal(state: ModelState) -> tuple[ModelState, ModelState]:
    """The model's state, and its signal's."""
    params: Json = dict(state.params)
    of_model, of_signal = {}, {}
    for name, size in state.fields.items():
        if name.startswith(_PREFIX):
            of_signal[name.removeprefix(_PREFIX)] = size
        else:
            of_model[name] = size
    values, signal_values = np.split(state.values, [sum(of_model.values())])
    signal = ModelState(SIGNAL, params.pop(SIGNAL, {}), (), of_signal, signal_values)
    return state._replace(params=params, fields=of_model, values=values), signal
