"""A service's TOML file. Each mistake is reported with its key."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .._errors import OptionError, Phrase, UsageError
from . import rules
from .declaring import Config, in_group
from .job import RUN, SERVICE, JobConfig

_service = in_group(SERVICE)
_SHORTEST_TOKEN = 16


class ServiceConfig(Config, frozen=True):
    """The keys at the top of the file."""

    state: Path = _service(
        rules.PATH, "The folder for the watches' states and journals.", Path("state")
    )
    metrics: tuple[str, int] | None = _service(
        rules.ADDRESS,
        "Serve /metrics for Prometheus at this HOST:PORT. A bare port is on loopback.",
    )
    web: tuple[str, int] | None = _service(rules.ADDRESS, "Serve the live page at this HOST:PORT.")
    save_every: float = JobConfig.declared["save_every"]  # type: ignore[assignment]


def given_token() -> str | None:
    token = os.environ.get("STREAMBLR_WEB_TOKEN")
    if token and len(token) < _SHORTEST_TOKEN:
        raise OptionError(
            "web", f"needs a STREAMBLR_WEB_TOKEN of {_SHORTEST_TOKEN} characters or more"
        )
    return token


def as_key(name: str, value: str) -> str:
    if name == "afresh":
        return "give the watch a new name to start afresh"
    return f"{name} = {value if value.isdigit() else json.dumps(value)}" if value else name


def watch_keys() -> list[str]:
    """The service itself sets a job's state and pace."""
    return [name for name, option in JobConfig.options().items() if option.group != RUN]


def escaped(name: str) -> str:
    """As one level of a topic, or one file's name. No two names become the same."""

    def percent(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    return re.sub(r"[^\w .:@-]", percent, name)


@contextmanager
def within(place: object) -> Iterator[None]:
    """A mistake in the block is said to be in this place."""
    try:
        yield
    except ValueError as error:
        raise UsageError(Phrase("{}: {}", place, error)) from None


def read_toml(path: Path) -> tuple[ServiceConfig, dict[str, JobConfig]]:
    """The service, and its jobs by name. Paths are taken from the file's folder."""
    top = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    tables, folder, keys = top.pop("watch", None), path.absolute().parent, watch_keys()
    with within("[defaults]"):
        if not isinstance(shared := top.pop("defaults", {}), dict):
            raise UsageError("it is a table of the keys that the watches share")
        _check_keys(shared, keys, ServiceConfig.declared, "there; put it at the top")
    _check_keys(top, ServiceConfig.declared, keys, "at the top; put it under a [[watch]]")
    if not (tables and isinstance(tables, list) and all(type(t) is dict for t in tables)):
        raise UsageError("there is no [[watch]]")
    service = ServiceConfig.of(top)
    service, jobs = replace(service, state=folder / service.state), dict[str, JobConfig]()
    for number, table in enumerate(tables, 1):
        with within(f"watch {table.get('name', number)!r}"):
            advice = "in a watch; put it above the first [[watch]]"
            _check_keys(table, keys, [*ServiceConfig.declared, "watch"], advice)
            job = _job(shared | table, folder, service.state)
            if jobs.setdefault(job.name.casefold(), job) is not job:
                raise OptionError("name", "is that of an earlier watch")
    return service, {job.name: job for job in jobs.values()}


def _check_keys(
    table: dict[str, Any], known: Collection[str], elsewhere: Collection[str], advice: str
) -> None:
    for key in (key for key in table if key not in known):
        near = difflib.get_close_matches(key, known, 1)
        guess = f" {advice}" if key in elsewhere else f"; did you mean {near[0]!r}?" if near else ""
        if key in ("min", "max"):
            guess = "; 'above' and 'below' raise events, and 'bounds' is the possible range"
        raise UsageError(f"there is no key {key!r}{guess}")


def _job(table: dict[str, Any], folder: Path, states: Path) -> JobConfig:
    needed = "name", "source", "all" if "all" in table else "target"
    for key in (key for key in needed if key not in table):
        raise OptionError(key, "is missing")
    job = JobConfig.of(table)
    source = job.input.source
    files = {name: folder / getattr(job, name) for name in job.declared if _is_path(job, name)}
    return replace(
        job,
        future=job.future and (job.future if is_address(job.future) else str(folder / job.future)),
        input=replace(job.input, source=source if is_address(source) else str(folder / source)),
        state=states / f"{escaped(job.name)}.state",
        **files,
    )


def _is_path(job: JobConfig, name: str) -> bool:
    return isinstance(getattr(job, name), Path)


def is_address(source: str) -> bool:
    """Whether it is no path."""
    return source == "-" or "://" in source
