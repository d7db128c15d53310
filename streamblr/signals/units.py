"""Units: finding one in a column's name, what it says of the readings, and converting them."""

import re
from functools import lru_cache

from ._signal import Measure

# For each quantity, its units and their sizes in the first.
_PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}
_SIZES: dict[str, dict[str, float]] = {
    "energy": {f"{prefix}Wh": size for prefix, size in _PREFIXES.items()}
    | {"kJ": 1 / 3.6, "MJ": 1e3 / 3.6, "GJ": 1e6 / 3.6}
    | {"BTU": 0.29307107, "therms": 29307.107, "kcal": 4.184 / 3.6},
    "apparent energy": {"kVAh": 1},
    "reactive energy": {"kvarh": 1},
    "volume": {"L": 1, "mL": 1e-3, "m³": 1e3, "gal": 3.785411784}
    | {"ft³": 28.316846592, "CCF": 2831.6846592},
    "power": {f"{prefix}W": size for prefix, size in _PREFIXES.items()} | {"mW": 1e-3},
    "apparent power": {"VA": 1, "kVA": 1e3},
    "reactive power": {"var": 1, "kvar": 1e3},
    "temperature": {"°C": 1, "°F": 5 / 9, "K": 1},
    "voltage": {"V": 1, "mV": 1e-3, "kV": 1e3},
    "current": {"A": 1, "mA": 1e-3},
    "pressure": {"Pa": 1, "hPa": 100, "kPa": 1e3, "MPa": 1e6, "bar": 1e5, "mbar": 100}
    | {"psi": 6894.757293, "inHg": 3386.389, "mmHg": 133.322387},
    "share": {"%": 1, "‰": 0.1},
    "concentration": {"ppm": 1, "ppb": 1e-3},
    "length/duration": {"mph": 0.44704, "kn": 1852 / 3600},
    "length": {"m": 1, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "mi": 1609.344, "ft": 0.3048},
    "mass": {"g": 1, "kg": 1e3, "t": 1e6, "lb": 453.59237},
    "duration": {"s": 1, "ms": 1e-3, "min": 60, "h": 3600},
    "charge": {"Ah": 1, "mAh": 1e-3},
    "data": {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
}
_SIZES |= {unit: {unit: 1.0} for unit in ("°", "Hz", "rpm", "pH", "lx", "dB")}
_QUANTITIES = {unit: quantity for quantity, sizes in _SIZES.items() for unit in sizes}
_FREEZING = {"°F": 32.0, "K": 273.15}
_ADDING_UP = "energy", "apparent energy", "reactive energy", "volume"
_POWERS = "power", "apparent power", "reactive power"
# A length may be a level or a distance travelled, and so on.
_EITHER = "length", "mass", "duration", "charge", "data"
_SPELLINGS = {unit.casefold(): unit for unit in _QUANTITIES} | {"mw": "MW", "mwh": "MWh"}
_SPELLINGS |= {"m3": "m³", "ft3": "ft³", "%rh": "%", "pct": "%", "percent": "%", "lux": "lx"}
_SPELLINGS |= dict.fromkeys(["c", "degc", "deg c", "celsius", "℃"], "°C")
_SPELLINGS |= dict.fromkeys(["f", "degf", "deg f", "fahrenheit"], "°F")
_SPELLINGS |= dict.fromkeys(["litres", "liters", "litre", "liter"], "L")
_SPELLINGS |= {"watt": "W", "watts": "W", "volts": "V", "amps": "A", "gallons": "gal", "deg": "°"}
_SPELLINGS |= {"hr": "h", "lbs": "lb", "kph": "km/h", "kmh": "km/h"}
# As the last word of a name, these more often mean something else.
_WORDS = {"var", "bar", "min", "ms", "ft", "ml", "mi", "ma", "pa", "db", "deg", "ph", "lb", "ah"}
_WORDS |= {"hr"}
_PERIODS = {"s": 1.0, "min": 60.0, "h": 3600.0, "hr": 3600.0, "d": 86400.0, "day": 86400.0}
_RATE = re.compile(r"[^\s/]{1,6}/[^\s/]{1,6}")


def as_unit(text: str) -> str:
    """In its usual spelling, or "" if the text is no unit."""
    text = re.sub("^o(?=[CF]$)", "°", text.strip())
    if text in _QUANTITIES:
        return text
    top, _, bottom = text.partition("/")
    if _RATE.fullmatch(text) and (bottom in _PERIODS or bottom.casefold() in _SPELLINGS):
        return f"{_SPELLINGS.get(top.casefold(), top)}/{bottom}"
    is_area = bottom in ("m2", "m²", "m^2")
    return text if is_area else _SPELLINGS.get(text.casefold(), "")


@lru_cache(maxsize=4096)
def unit_in_name(name: str) -> str:
    """As in "Power (kW)", "Temp, °F", "energy_kwh_total" or "kWh"."""
    head, *asides = re.split(r"[][(),]", name)
    for aside in asides:
        if (unit := as_unit(aside)) and not _is_phase(aside.strip(), head):
            return unit
    return _unit_at_end(name) or _unit_at_end(head)


def _is_phase(aside: str, head: str) -> bool:
    """In "Voltage (A)" and "Energy Wh (C)", the letter is a phase of the supply."""
    if aside not in ("A", "C"):
        return False
    named = _QUANTITIES.get(_unit_at_end(head))
    named = named or next((word for word in _SIZES if word in head.casefold().split()), None)
    return named not in (None, _QUANTITIES[as_unit(aside)])


def _unit_at_end(name: str) -> str:
    words = re.split(r"[\s_.:-]+", re.sub(r"(?i)[\s_](total|today|sum)$", "", name.strip()))
    word = words[-1].casefold()
    if word in ("c", "f") and "temp" in name.casefold():
        return as_unit(word)
    is_unclear = word in _WORDS or (len(word) < 2 and word not in ("w", "%"))
    return "" if is_unclear or "per" in map(str.casefold, words) else as_unit(words[-1])


def measure_of(unit: str) -> Measure:
    quantity = _QUANTITIES.get(unit := as_unit(unit) or unit)
    if quantity in _ADDING_UP:
        return Measure.QUANTITY
    is_level = "/" in unit or (quantity and quantity not in _EITHER)
    return Measure.LEVEL if is_level else Measure.UNKNOWN


def _size_of(unit: str) -> tuple[str, float]:
    """Its quantity, and its size in that quantity's first unit."""
    top, _, bottom = unit.partition("/")
    if bottom:
        (above, size), (below, per) = _size_of(top), _size_of(as_unit(bottom) or bottom)
        return f"{above}/{below}", size / per
    if unit in _PERIODS:
        return "duration", _PERIODS[unit]
    quantity = _QUANTITIES.get(unit)
    return (quantity, _SIZES[quantity][unit]) if quantity else (unit, 1.0)


@lru_cache(maxsize=256)
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and then the shift that turn a value into the target unit, or None if the two
    measure different things."""
    source, target = as_unit(source) or source, as_unit(target) or target
    (quantity, size), (wanted, wanted_size) = _size_of(source), _size_of(target)
    if quantity != wanted:
        return None
    factor = size / wanted_size
    return factor, _FREEZING.get(target, 0) - factor * _FREEZING.get(source, 0)


def has_sign(unit: str) -> bool:
    """Whether its 0 is only a mark on the scale, which readings may pass."""
    return as_unit(unit) in ("°C", "°F", "dB", "var", "kvar")


def integral_of(unit: str) -> tuple[str, float] | None:
    """For a power or a flow: the unit of its value times time, and that time in seconds."""
    unit = as_unit(unit) or unit
    top, _, bottom = unit.partition("/")
    if _QUANTITIES.get(unit) in _POWERS:
        return f"{unit}h", 3600.0
    is_speed = top in ("m", "km", "mi", "ft")
    return (top, _PERIODS[bottom]) if bottom in _PERIODS and not is_speed else None


def with_unit(name: str, unit: str) -> str:
    """For a chart's label."""
    return name if unit in ("", unit_in_name(name)) else f"{name} ({unit})".strip()
