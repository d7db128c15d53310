"""What a service is to run: its TOML file, checked against what it needs before anything starts."""

import os
import re
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .._errors import OptionError, Phrase, UsageError, option, require
from ..config.job import JobConfig, refuse_overwriting
from ..config.rules import TOPIC
from ..config.service import ServiceConfig, given_token, read_toml, within
from ..io.formats.inference import lacking_time
from ..io.sources.mqtt_session import Address, parse_address
from ..io.sources.opening import is_connection
from ..monitor.engine import Engine
from ..runner.building import new_model
from .notifications import receivers_of


class Plan(NamedTuple):
    service: ServiceConfig
    jobs: dict[str, JobConfig]


def read_plan(path: Path, checks: bool = True) -> Plan:
    """Without the `checks`, it needs no secret."""
    with within(path):
        service, jobs = read_toml(path)
        if not checks:
            return Plan(service, jobs)
        if service.web:
            given_token()
        for name, job in jobs.items():
            with within(f"watch {name!r}"):
                _check(job)
        _check_together(list(jobs.values()), path)
    if service.metrics:
        require("prometheus_client", "serve")
    if service.web:
        require("uvicorn", "serve")
    return Plan(service, jobs)


def broker_of(job: JobConfig) -> Address | None:
    """Its filter is the prefix of the job's topics."""
    if not job.publish:
        return None
    with within(option("publish")):
        if not re.match(r"mqtts?://[^/]+/.", job.publish):
            raise UsageError("the address must look like mqtt://[user@]host[:port]/prefix")
        address = parse_address(job.publish)
    return address._replace(filter=TOPIC.check("publish", address.filter))


def _check(job: JobConfig) -> None:
    model = new_model(job.estimator)
    Engine.empty(job.monitor, model)
    with within(option("source")):
        has_arrivals = is_connection(job.input.source) or job.input.follow
    if not (has_arrivals or job.monitor.time) and (name := job.monitor.needing_time(model)):
        raise lacking_time(name)
    for number, url in enumerate(job.notify, 1):
        receivers_of(url, f"notify {number}")
    if job.buttons and not job.publish:
        raise OptionError("buttons", Phrase("go over MQTT, so they need {publish}"))
    if broker_of(job):
        require("paho.mqtt.client", "serve")


def _check_together(jobs: list[JobConfig], path: Path) -> None:
    written = {
        Phrase("{} of watch {}", name, repr(job.name)): file
        for job in jobs
        for name, file in job.files().items()
    }
    sources = {job.input.source for job in jobs}
    read = {Path(source).resolve() for source in sources if not is_connection(source)}
    read |= {job.history.resolve() for job in jobs if job.history}
    inodes = {
        (path.stat().st_dev, path.stat().st_ino) if path.exists() else path: path for path in read
    }
    names = (f"source {number}" if number else "a source" for number in count())
    refuse_overwriting(
        written | {"this file": path} | dict(zip(names, inodes.values(), strict=False))
    )
    firsts: dict[str, JobConfig] = {}
    for job in (job for job in jobs if is_connection(job.input.source)):
        first = firsts.setdefault(job.input.source, job)
        if differing := first.input.differences(job.input):
            with within(f"watch {job.name!r}"):
                raise OptionError(
                    differing[0], f"must be as in watch {first.name!r}, whose source it shares"
                )
    brokers = [parse_address(source).broker for source in sources if source[:4] == "mqtt"]
    if os.environ.get("STREAMBLR_MQTT_CLIENT_ID") and len(set(brokers)) < len(brokers):
        raise UsageError(
            "two sources on one broker cannot share STREAMBLR_MQTT_CLIENT_ID; leave it unset"
        )
