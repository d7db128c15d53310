"""Prometheus metrics. They are worked out at each scrape, so a row pays nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import require
from .._text import printable
from ..detection.events import CAUSES
from ..runner.throttle import Throttle
from .status import JobStatus
from .store import Store

_MOST_REASONS, _SHARE_OF_TIME = 20, 0.3
# Names without their prefix. One that ends in _total is a counter.
_HELP = {
    "up": "Whether the watch is running and its source is connected.",
    "lag_seconds": "How long the rows in hand have waited since they arrived.",
    "save_age_seconds": "Time since the watch's state was last saved.",
    "undelivered_events": "Events that a receiver or a broker has yet to take.",
    "keys": "Keys that have a model.",
    "rows_total": "Rows, by what became of them.",
    "skipped_rows_total": "Skipped rows, by reason.",
    "coverage_ratio": "The share of all scored rows that lay within their interval.",
    "scored_rows_total": "Learned rows whose forecast had an interval.",
    "covered_rows_total": "Scored rows that lay within their interval.",
    "open_events": "Events that are open, by cause.",
    "events_total": "Events that have opened.",
    "key_open_events": "A key's open events.",
    "value": "A key's latest reading.",
    "forecast": "The forecast of a key's latest row.",
    "forecast_lower": "The lower end of its interval.",
    "forecast_upper": "The upper end of its interval.",
    "ahead": "The forecast for the last step of a key's horizon.",
    "ahead_lower": "The lower end of its interval.",
    "ahead_upper": "The upper end of its interval.",
}
_FIELDS = {"forecast": "mean", "forecast_lower": "lower", "forecast_upper": "upper"}
_FIELDS |= {"ahead": "ahead_mean", "ahead_lower": "ahead_lower", "ahead_upper": "ahead_upper"}

_Sample = tuple[str, dict[str, str], float | None]


def _samples(status: JobStatus, store: Store) -> Iterator[_Sample]:
    runner, job = status.runner, status.job
    yield "up", {}, status.is_up() and not status.is_refused
    yield "lag_seconds", {}, runner.lag() if runner else None
    yield "save_age_seconds", {}, time.monotonic() - job.saved_at if job else None
    if not job:
        return
    scores, skipped = job.summary.scores, job.summary.scores.skipped
    yield "keys", {}, job.summary.keys
    counts = {"learned": scores.learned, "predicted": scores.predicted}
    for outcome, count in (counts | {"skipped": sum(skipped.values())}).items():
        yield "rows_total", {"status": outcome}, count
    reasons = Counter[str]()
    for place, (reason, count) in enumerate(skipped.items()):
        reasons[printable(reason) if place < _MOST_REASONS else "other"] += count
    for reason, count in reasons.items():
        yield "skipped_rows_total", {"reason": reason}, count
    yield "coverage_ratio", {}, scores.coverage if scores.scored else None
    yield "scored_rows_total", {}, scores.scored
    yield "covered_rows_total", {}, scores.covered
    if status.config.monitor.alarms:
        causes = Counter(event.state.cause for event in store.events.all_open([status.config.name]))
        for cause in filter(None, CAUSES):
            yield "open_events", {"cause": cause}, causes[cause]
        yield "events_total", {}, sum(scores.events.values())
    # Two keys that read the same would make one series twice, which fails a whole scrape.
    for shown, key in {printable(key or ""): key for key in status.listed_keys}.items():
        labels = {} if key is None else {"key": shown}
        yield "value", labels, status.readings.get(key)
        for name, field in _FIELDS.items():
            yield name, labels, getattr(status.records.get(key), field, None)
        if status.config.monitor.alarms:
            yield (
                "key_open_events",
                labels,
                len(store.events.open_of(status.config.name).get(key, ())),
            )


class Metrics:
    """A server of /metrics, and the collector behind it."""

    def __init__(
        self, address: tuple[str, int], jobs: Callable[[], list[JobStatus]], store: Store
    ) -> None:
        self._prometheus = prometheus = require("prometheus_client", "serve")
        self._jobs, self._store = jobs, store
        registry = prometheus.CollectorRegistry()
        registry.register(self)
        host, port = address
        try:
            self._server, _ = prometheus.start_http_server(port, host, registry)
        except OSError as error:
            raise OSError(f"metrics: cannot listen on {host}:{port}: {error.strerror}") from None
        self.url = (
            f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_port}/metrics"
        )

    def collect(self) -> Iterator[Any]:
        families, throttle = {}, Throttle(_SHARE_OF_TIME)
        for name, text in _HELP.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            family = f"streamblr_{name.removesuffix('_total')}"
            families[name] = self._prometheus.Metric(family, text, kind)
        waiting = self._store.outbox.counts_by_watch()
        for status in self._jobs():
            watch = status.config.name
            undelivered: _Sample = "undelivered_events", {}, waiting.get(watch, 0)
            for name, labels, value in [*_samples(status, self._store), undelivered]:
                if value is not None:
                    families[name].add_sample(f"streamblr_{name}", {"watch": watch} | labels, value)
            throttle.give_way()
        for family in families.values():
            if family.samples:
                yield family  # writing it out is most of a scrape's cost
                throttle.give_way()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
