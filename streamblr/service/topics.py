"""The MQTT topics that the service publishes, and Home Assistant's discovery messages."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import __version__
from .._text import printable
from ..config.service import escaped
from ..detection.events import CAUSES
from ..forecasting.describing import total_unit
from ..signals.signal import SignalFacts
from .status import JobStatus

AVAILABILITY = "availability"
OVER = "over"  # the type of the message that closes an event
_NODE = "streamblr"
_DISCOVERY = rf".+/[a-z_]+/{_NODE}/[^/]+/config"
_SENSORS = {"mean": "Forecast", "lower": "Lower bound", "upper": "Upper bound"}
_BUTTONS = {
    "ack": "Acknowledge",
    "mute": "Mute for a day",
    "unmute": "Unmute",
    "fine": "This was fine",
    "undo": "Undo the answer",
    "replaced": "Part replaced",
}
_CLASSES = {
    "temperature": "°C °F K", "power": "W kW MW GW mW", "energy": "Wh kWh MWh GWh kJ MJ GJ",
    "voltage": "V mV kV", "current": "A mA", "frequency": "Hz", "illuminance": "lx",
    "pressure": "Pa hPa kPa bar mbar psi inHg mmHg", "volume": "mL L m³ gal ft³ CCF",
    "volume_flow_rate": "L/min L/h L/s m³/h gal/min", "speed": "m/s km/h mph kn", "duration": "h",
}  # fmt: skip
_CLASS_OF = {unit: name for name, units in _CLASSES.items() for unit in units.split()}
_HORIZON_SENSORS = {
    "ahead_mean": "Forecast ahead",
    "total": "Total ahead",
    "total_lower": "Total's lower bound",
    "total_upper": "Total's upper bound",
}


def topic(status: JobStatus, key: str | None, leaf: str) -> str:
    assert status.broker
    levels = [status.config.name] if key is None else [status.config.name, key]
    return "/".join([status.broker.filter, *map(escaped, levels), leaf])


def is_discovery(name: str) -> bool:
    return bool(re.fullmatch(_DISCOVERY, name, re.DOTALL))


def own_topics(jobs: Iterable[JobStatus]) -> Callable[[str], object]:
    """Knows them under any watch's name, since a retained message outlives its watch."""
    patterns = {_DISCOVERY}
    for prefix in {re.escape(job.broker.filter) for job in jobs if job.broker}:
        patterns.add(rf"{prefix}(/[^/]+)?/{AVAILABILITY}")
        patterns.add(rf"{prefix}(/[^/]+){{1,2}}/(forecast|horizon|event|answer)")
    return re.compile("|".join(patterns), re.DOTALL).fullmatch


def discovery(
    status: JobStatus, key: str | None, signal: SignalFacts
) -> Iterator[tuple[str, dict[str, Any] | str]]:
    """The topic and configuration of each entity of a key's device. An empty one removes it."""
    assert status.broker
    name = printable(status.config.name if key is None else f"{status.config.name} {key}")
    prefix = "homeassistant" if status.config.discovery is True else status.config.discovery
    forecasts = topic(status, key, "forecast")
    # An ID takes only ASCII letters, digits, _ and -, so a digest keeps names apart.
    digest = hashlib.sha256(forecasts.encode()).hexdigest()[:10]
    device = f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40].strip('_')}_{digest}"
    statuses = f"{status.broker.filter}/{AVAILABILITY}", topic(status, None, AVAILABILITY)
    common = {
        "device": {"identifiers": [f"{_NODE}_{device}"], "name": name, "model": "streamblr watch"},
        "origin": {"name": "streamblr", "sw_version": __version__},
        "availability": [{"topic": topic} for topic in statuses],
        "availability_mode": "all",
        "state_topic": forecasts,
    }
    entities: list[tuple[str, str, dict[str, Any]]] = []
    monitor = status.config.monitor
    shown = {} if monitor.is_machine else _SENSORS | (_HORIZON_SENSORS if monitor.horizon else {})
    total = total_unit(signal.kind, signal.unit)
    for field, title in shown.items():
        sensor = {"name": title, "value_template": f"{{{{ value_json.{field} }}}}"}
        # There is no state class, since Home Assistant keeps those for what was measured.
        unit = (total[0] if total else "") if "total" in field else signal.unit
        sensor |= {"unit_of_measurement": unit} if unit else {}
        sensor |= {"device_class": _CLASS_OF[unit]} if unit in _CLASS_OF else {}
        entities.append(("sensor", field, sensor if total or "total" not in field else {}))
    state = {"name": "Status", "value_template": "{{ value_json.state }}"}
    entities.append(("sensor", "state", state | {"entity_category": "diagnostic"}))
    for verb, title in _BUTTONS.items() if status.config.buttons else ():
        button = {"name": title, "command_topic": topic(status, key, "answer"), "qos": 1}
        entities.append(("button", verb, button | {"payload_press": verb}))
    if status.config.monitor.alarms:
        template = "{{ 'ON' if value_json.open else 'OFF' }}"
        problem = {"name": "Trouble", "device_class": "problem", "value_template": template}
        event = {"name": "Event", "event_types": [*filter(None, CAUSES), OVER], "qos": 1}
        event |= {"state_topic": topic(status, key, "event")}
        entities += [("binary_sensor", "problem", problem), ("event", "event", event)]
    for component, field, details in entities:
        config = common | details | {"unique_id": f"{_NODE}_{device}_{field}"}
        if component == "button":
            del config["state_topic"]
        yield f"{prefix}/{component}/{_NODE}/{device}_{field}/config", config if details else ""
