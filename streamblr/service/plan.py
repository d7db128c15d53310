"""What a service is to run: its TOML file, checked against what it needs before anything starts."""

import os
import re
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from .._errors import OptionError, Phrase, UsageError, option, require
from ..config.job import JobConfig, refuse_overwriting
from ..config.rules import TOPIC
from ..config.service import ServiceConfig, read_toml, within
from ..io.formats.inference import lacking_time
from ..io.sources.mqtt_session import Address, parse_address
from ..io.sources.opening import is_connection
from ..monitor.monitor import Monitor, empty_checkpoint
from ..runner.building import new_model
from .notifications import sender_for


class Plan(NamedTuple):
    service: ServiceConfig
    jobs: dict[str, JobConfig]


def read_plan(path: Path) -> Plan:
    with within(path):
        service, jobs = read_toml(path)
        for name, job in jobs.items():
            with within(f"watch {name!r}"):
                _check(job)
        _check_together(list(jobs.values()), path)
    if service.metrics:
        require("prometheus_client", "serve")
    return Plan(service, jobs)


def broker_of(job: JobConfig) -> Address | None:
    """Its filter is the prefix of the job's topics."""
    if not job.publish:
        return None
    with within(option("publish")):
        if not re.match(r"mqtts?://[^/]+/.", job.publish):
            raise UsageError("it looks like mqtt://[user@]host[:port]/prefix")
        address = parse_address(job.publish)
    return address._replace(filter=TOPIC.check("publish", address.filter))


def _check(job: JobConfig) -> None:
    model = new_model(job.estimator)
    Monitor._open(empty_checkpoint(job.monitor, model))
    with within(option("source")):
        has_arrivals = is_connection(job.input.source) or job.input.follow
    if not (has_arrivals or job.monitor.time) and (name := job.monitor.needing_time(model)):
        raise lacking_time(name)
    for number, url in enumerate(job.notify, 1):
        sender_for(url, f"notify {number}")
    if broker_of(job):
        require("paho.mqtt.client", "serve")


def _check_together(jobs: list[JobConfig], path: Path) -> None:
    written = {
        Phrase("{} of watch {}", name, repr(job.name)): file
        for job in jobs
        for name, file in job.files().items()
    }
    refuse_overwriting(written | {"this file": path})
    sources = {job.input.source for job in jobs}
    for source in (source for source in sources if not is_connection(source)):
        refuse_overwriting(written | {"a source": Path(source)})
    for first, second in combinations((job for job in jobs if is_connection(job.input.source)), 2):
        if (differing := first.input.differences(second.input)) and "source" not in differing:
            with within(f"watch {second.name!r}"):
                raise OptionError(
                    differing[0], f"must be as in watch {first.name!r}, whose source it shares"
                )
    brokers = [parse_address(source).broker for source in sources if source[:4] == "mqtt"]
    if os.environ.get("STREAMBLR_MQTT_CLIENT_ID") and len(set(brokers)) < len(brokers):
        raise UsageError("STREAMBLR_MQTT_CLIENT_ID cannot name two sources on one broker")
