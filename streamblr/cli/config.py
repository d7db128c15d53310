"""A service's TOML file as a plan. Each mistake is reported with its key."""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from .._errors import SpecError, UsageError, flag_of, require
from ..io.sources.mqtt_session import Address, parse_address
from ..io.sources.opening import SourceSpec, is_connection
from ..monitor.changes import ADVICE
from ..monitor.spec import Spec, make_spec
from ..runner.resuming import open_monitor
from ..service.notifications import sender_for
from ..service.plan import Plan, WatchPlan, escaped
from ..time.durations import duration
from .options import RunOptions
from .setup import hints_of, refuse_overwriting

_Text = Annotated[str, msgspec.Meta(min_length=1)]
_TOP_KEYS = {"state": _Text, "metrics": str | int, "save_every": str | float, "watch": list[dict]}  # type: ignore[type-arg]
# Those that say how a source is read, which its watches share.
_READING_KEYS = {
    "follow": bool,
    "format": Literal["csv", "json", "influx", "pairs"],
    "columns": str | list[str],
    "delimiter": str,
    "encoding": str,
    "tag": str,
    "baud": int,
}
_MODEL_KEYS = {
    "model": Literal["adaptive", "exact"],
    "alpha": float,
    "beta": float,
    "intercept": bool,
    "solver": Literal["factored", "sherman-morrison", "diagonal"],
    "forgetting": float,
    "half_life": str | float,
    "window": str | int,
    "drift": float | dict[str, float],
    "drift_per": str | float,
    "robust": bool,
}
_OWN_KEYS = {
    "name": _Text,
    "source": _Text,
    "output": _Text,
    "events": _Text,
    "publish": _Text,
    "discovery": _Text | bool,
    "notify": _Text | list[_Text],
    "listed_keys": Annotated[int, msgspec.Meta(ge=0)],
}
_WATCH_KEYS = dict.fromkeys(Spec.__struct_fields__, Any) | _READING_KEYS | _MODEL_KEYS | _OWN_KEYS
_KEY_OF_FLAG = {flag_of(key): key for key in _WATCH_KEYS}
_LONGEST_NAME = 64


def in_keys(message: str) -> str:
    """A message that names flags, for someone who writes the file's keys."""
    afresh = "or give the watch a new name to start afresh"
    message = message.replace(ADVICE, f"Put that back, {afresh}")
    message = message.replace("or another --state", afresh).replace("these flags", "these keys")
    return re.sub(r"(?<![\w'-])--[a-z-]+", lambda f: _KEY_OF_FLAG.get(f[0], f[0]), message)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{place}{in_keys(str(error))}") from None


def _typed(table: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
    typed = {}
    for key, value in table.items():
        if key not in kinds:
            raise UsageError(f"there is no key {key!r}{_guess(key, kinds)}")
        try:
            typed[key] = msgspec.convert(value, kinds[key])
        except msgspec.ValidationError as error:
            raise UsageError(f"{key}: {error}") from None
    return typed


def _guess(key: str, known: Collection[str]) -> str:
    if key in _TOP_KEYS:
        return " in a watch; put it above the first [[watch]]"
    if key in _WATCH_KEYS:
        return " at the top; put it under a [[watch]]"
    if key in ("min", "max"):
        return "; 'above' and 'below' raise events, and 'bounds' is the possible range"
    near = difflib.get_close_matches(key, known, 1)
    return f"; did you mean {near[0]!r}?" if near else ""


def read_plan(path: Path) -> Plan:
    with _within(f"{path}: "):
        top = _typed(tomllib.loads(path.read_text(encoding="utf-8-sig")), _TOP_KEYS)
        if not top.get("watch"):
            raise UsageError("there is no [[watch]]")
        folder = path.absolute().parent
        state, watches = folder / top.get("state", "state"), dict[str, WatchPlan]()
        for number, table in enumerate(top["watch"], 1):
            with _within(f"watch {table.get('name', number)!r}: "):
                watch = _watch(_typed(table, _WATCH_KEYS), folder, state)
                if watch.name.casefold() in map(str.casefold, watches):
                    raise UsageError("name is that of an earlier watch")
                watches[watch.name] = watch
        _check_together(list(watches.values()), path)
        metrics = _listening_address(top["metrics"]) if "metrics" in top else None
        return Plan(state, metrics, duration("save_every", top.get("save_every", 30)), watches)


def _listening_address(given: str | int) -> tuple[str, int]:
    require("prometheus_client", "serve")
    found = re.fullmatch(r"(?:\[(.+)\]:|([^:/]*):)?(\d{1,5})", str(given))
    if not found or int(found[3]) > 65535:
        raise SpecError("metrics", f'is an address such as "127.0.0.1:9108"; got {given!r}')
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _watch(given: dict[str, Any], folder: Path, state: Path) -> WatchPlan:
    for key in "name", "source", "target":
        if key not in given:
            raise UsageError(f"{key} is missing")
    name, source = given["name"], given["source"]
    if not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise UsageError(f"name is printable text of at most {_LONGEST_NAME} bytes")
    arguments = {key: given[key] for key in Spec.__struct_fields__ if key in given}
    if given.keys() & {"events", "event_rate", "notify"}:
        arguments.setdefault("alarms", True)
    spec, options = make_spec(**arguments), _run_options(given)
    options.check()
    params = options.exact_params()
    template = open_monitor(None, spec, options.model, params).fleet.template
    with _within("source: "):
        source = source if source == "-" or "://" in source else str(folder / source)
        connects = is_connection(source)
    if not (connects or options.follow or spec.time) and (argument := spec.needing_time(template)):
        raise SpecError(argument, "needs each row's time; name its column with time")
    urls = given.get("notify", [])
    urls = tuple(dict.fromkeys([urls] if isinstance(urls, str) else urls))
    for number, url in enumerate(urls, 1):
        with _within(f"notify {number} "):
            sender_for(url)
    output, events = (folder / given[key] if key in given else None for key in ("output", "events"))
    discovery = given.get("discovery", True)
    return WatchPlan(
        name,
        spec,
        options.model,
        params,
        SourceSpec(source, options.follow, options.baud, options.encoding, bool(spec.time)),
        connects,
        hints_of(spec, options),
        state / f"{escaped(name)}.state",
        output,
        events,
        _broker(given["publish"]) if "publish" in given else None,
        "homeassistant" if discovery is True else _prefix("discovery", discovery or None),
        urls,
        given.get("listed_keys", 100),
    )


def _run_options(given: dict[str, Any]) -> RunOptions:
    """The keys that are no part of the spec, as `run` would have got them."""
    flags = {key: given[key] for key in given.keys() & {*_READING_KEYS, *_MODEL_KEYS}}
    if isinstance(flags.get("columns"), list):
        flags["columns"] = ",".join(flags["columns"])
    if "window" in flags:
        flags["window"] = str(flags["window"])
    if (drift := flags.pop("drift", None)) is not None:
        by_name = isinstance(drift, dict)
        flags["drift"] = [f"{name}={v}" for name, v in drift.items()] if by_name else [str(drift)]
    return RunOptions(target="", no_intercept=not flags.pop("intercept", True), **flags)


def _broker(url: str) -> Address:
    require("paho.mqtt.client", "serve")
    with _within("publish: "):
        if not re.match(r"mqtts?://[^/]+/.", url):
            raise UsageError("it looks like mqtt://[user@]host[:port]/prefix")
        address = parse_address(url)
    return address._replace(filter=_prefix("publish", address.filter) or "")


def _prefix(key: str, topic: str | None) -> str | None:
    if topic and (re.search(r"[+#]|^\$", topic) or not topic.isprintable() or not topic.strip("/")):
        raise SpecError(
            key, f"needs a plain topic to publish under, with no wildcard; got {topic!r}"
        )
    return topic and topic.rstrip("/")


def _check_together(watches: list[WatchPlan], path: Path) -> None:
    written = {
        f"{key} of watch {watch.name!r}": getattr(watch, key)
        for watch in watches
        for key in ("output", "events", "state")
    }
    refuse_overwriting(written | {"this file": path})
    for source in {watch.source.name for watch in watches if not watch.is_connection}:
        refuse_overwriting(written | {"a source": Path(source)})
    for first, second in combinations((watch for watch in watches if watch.is_connection), 2):
        ours, theirs = ({**w.source._asdict(), **w.hints._asdict()} for w in (first, second))
        differing = [key for key in _READING_KEYS if ours[key] != theirs[key]]
        if ours["name"] == theirs["name"] and differing:
            raise UsageError(
                f"watch {second.name!r}: {differing[0]} must be as in watch {first.name!r}, "
                "whose source it shares"
            )
    brokers = [parse_address(s).broker for s in {w.source.name for w in watches} if s[:4] == "mqtt"]
    if os.environ.get("STREAMBLR_MQTT_CLIENT_ID") and len(set(brokers)) < len(brokers):
        raise UsageError("STREAMBLR_MQTT_CLIENT_ID cannot name two sources on one broker")
