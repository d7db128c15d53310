"""Format version 3's detectors and machines, whose views were other than those of version 4.

The slow regressions, the paces and the events carry over. The new tails start wide, from the sizes
of the errors, so that gross faults are found at once. Some hundred rows then replace them.
"""

import math
from typing import Any

import numpy as np

from ..._types import Json

_Arrays = dict[str, Any]
_SLOTS, _STUCK, _NOISE = 6, 5, 4
_KEPT_MAXIMA, _RING, _SEEDED_BLOCKS = 15, 64, 9
_HIGH_DEVIATIONS, _FIRST_ROWS = 4.0, 20


def upgraded_event(event: Json) -> Json:
    size = event["observed"] - event["expected"]
    if event["cause"] in ("noise", "silent"):
        size = event["observed"] * (3 if event["cause"] == "noise" else 1)
    lasted = (event["end"] or event["opened"]) - event["start"]
    if event["message"].endswith("it was marked as fine"):  # while it went on
        lasted = 1e300
    return event | {"severity": _severity(event["peak"]), "size": size, "lasted": lasted}


def _severity(peak: float) -> float:
    return round(math.log10(1 + math.sqrt(min(max(peak, 0), 1e6) / 9.21)), 2)


def detector_params(params: Json) -> Json:
    if not params.get("blamed"):
        return params | {"blamed": [None, None]}
    blamed = dict(zip(("subject", "expected", "observed"), params["blamed"], strict=True))
    return params | {"blamed": [blamed, None]}


def detector_arrays(stored: _Arrays) -> _Arrays:
    gone = "step.", "extremes.", "suspicion.", "daily.", "weekly.", "floor.", "watching.", "blame."
    arrays = {name: values for name, values in stored.items() if not name.startswith(gone)}
    arrays["running.former_level"] = stored["watching.former_level"]
    arrays["running.returnable"] = stored["watching.returnable"]
    origin, tails = stored["running.origin"] + stored["running.level"], stored["running.start"]
    # The quick regression starts afresh, so its error is the residual at first.
    deviation = np.maximum(1.25 * stored["running.usual_residual"], max(tails[:4]) / 4)
    deviation *= np.maximum(stored["running.gain"], 1)
    reach = _HIGH_DEVIATIONS * deviation
    up, down = np.maximum(tails[4], reach), np.maximum(tails[5], reach)
    low, high = stored.get("running.low", origin - down), stored.get("running.high", origin + up)
    arrays |= _tails([deviation] * 3, up, down, stored["running.count"])
    arrays |= {"past.low": low, "past.high": high, "past.quantum": stored["running.quantum"]}
    arrays |= _paces(stored, lambda values: np.tile(values, 2))
    arrays["pace.run"][1] = 0
    arrays |= _events(stored, 0, stored["pace.value"], stored["running.count"])
    blame = {name[6:]: values for name, values in stored.items() if name.startswith("blame.")}
    if blame:
        count = len(blame["sensor.origin"])
        arrays |= {f"blame.{name}": part for name, part in machine_arrays(blame, count).items()}
    signal = {name: arrays.pop(name) for name in stored if name.startswith("signal.")}
    return arrays | signal  # which comes last


def machine_arrays(stored: _Arrays, watched: int) -> _Arrays:
    arrays = {name: values for name, values in stored.items() if not name.startswith("views.")}
    joint, alone, residual = np.sqrt(stored["sensor.variances"].reshape(-1, 3).T)
    arrays["sensor.variance"] = joint**2
    count, centre = len(joint), stored["still.centres"]
    spread = np.sqrt(stored["prior.squares"][-count:] / max(stored["prior.weight"][0], 1))
    reach = _HIGH_DEVIATIONS * np.maximum(spread, alone)
    deviations = [deviation[:watched] for deviation in (alone, joint, residual)]
    up, down = (centre + reach)[:watched], (reach - centre)[:watched]
    arrays |= _tails(deviations, up, down, stored["sensor.judged"][:watched])
    origin = stored["sensor.origin"][:watched]
    arrays |= {"past.low": origin - down, "past.high": origin + up}
    arrays["past.quantum"] = stored["sensor.quantum"][:watched]
    arrays["smoothed.slow_value"] = centre[:watched]
    arrays |= _paces(stored, lambda values: np.append(values[:watched], values[-1]))
    rows = (stored["machine.rows"] - _FIRST_ROWS).clip(0)
    culprit = int(stored["sensor.blame"][:watched].argmax())
    return arrays | _events(stored, culprit, stored["sensor.value"][:watched], rows)


def _paces(stored: _Arrays, arranged: Any) -> _Arrays:
    """Each watched sensor's, and then that of the rows."""
    paces = {name: arranged(values) for name, values in stored.items() if name.startswith("pace.")}
    return paces | {"pace.moves": paces["pace.rows"] - paces["pace.run"]}


def _tails(deviations: list[Any], up: Any, down: Any, rows: Any) -> _Arrays:
    alone, joint, residual = (_HIGH_DEVIATIONS * deviation for deviation in deviations)
    local = np.full(len(alone), 8.0)
    errors = [alone, alone, joint, joint, residual, residual, residual, residual, up + down]
    errors += [local, local, joint / 2, joint / 2]
    high = np.column_stack([*errors, up, up, up, up, down, down, down])
    width = np.column_stack([*errors, *[up + down] * 7]) / 3 + 1e-100
    # A stream too young to have shown its errors starts afresh.
    is_known = (rows >= 25) & (alone > 0)
    blocks = _SEEDED_BLOCKS * is_known
    arrays = {
        "rows": rows * is_known,
        "blocks": blocks,
        "span_blocks": np.column_stack([blocks, 0 * blocks]),
        "high": high,
        "usual": high - width,
        "pending": high - width,
        "most": high - width,
        "width": width,
        "per_width": is_known[:, None] / width,
        "record": np.tile(high, 2),
        "largest": np.tile(high.repeat(_KEPT_MAXIMA, axis=1), 2),
        "usual_error": deviations[0] / 1.25,
        "usual_step": deviations[2],
    }
    tails = {f"tails.{name}": values.ravel().astype(float) for name, values in arrays.items()}
    return tails | {"smoothed.local_size": tails["tails.usual_error"]}


def _events(stored: _Arrays, culprit: int, latest: Any, rows: Any) -> _Arrays:
    """An open fault goes on from where it was."""
    names = (name for name in stored if name.startswith("event."))
    arrays = {name: np.append(stored[name], np.zeros(_SLOTS - 3)) for name in names}
    cause, expected, observed = (
        arrays[f"event.{name}"] for name in ("cause", "expected", "observed")
    )
    arrays["event.rows"][0] = max(arrays["event.rows"][0], _RING) * (cause[0] > 0)
    arrays["event.observed_at"] = arrays["event.start"]
    arrays["event.size"] = size = observed - expected
    arrays["event.severity"] = np.array(list(map(_severity, arrays["event.peak"])))
    arrays["fault.sensor"] = np.array([culprit, 0.0])
    arrays["fault.age"], arrays["fault.burst"] = np.array([[_RING, 0], [1e6, 0.0]])
    arrays["fault.size"] = np.array([observed[0] if cause[0] == _NOISE else size[0] / 2, 0])
    share = {"blame": 1, "expected": expected[0], "observed": observed[0], "moved": size[0]}
    share |= {"observed_at": arrays["event.start"][0], "furthest": abs(size[0])}
    share |= {"observed": latest[culprit]} if cause[0] == _STUCK else {}
    is_culprit = np.arange(2 * len(latest)) == culprit
    arrays |= {f"share.{name}": value * is_culprit * 1.0 for name, value in share.items()}
    arrays["watch.stamps"] = stored["pace.stamp"][-1:].repeat(_RING)
    return arrays | {"past.readings": latest.repeat(_RING), "watch.rows": rows}
